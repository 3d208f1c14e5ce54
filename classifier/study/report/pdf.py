"""The report as an A4 PDF, typeset with matplotlib. Lengths are in points, from the top left."""

import io
from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from typing import Any

from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.patches import Rectangle
from matplotlib.textpath import text_to_path

from classifier.study import charts
from classifier.study.charts import Chart
from classifier.study.report.blocks import Block, Heading, Paragraph, Table
from classifier.text import printable

_WIDTH, _HEIGHT, _MARGIN = 595, 842, 60
_LINE_WIDTH = _WIDTH - 2 * _MARGIN
_FONT = "DejaVu Sans"  # it comes with matplotlib
_TEXT_SIZE, _TABLE_SIZE, _HEADING_SIZES = 9.5, 8.5, {1: 18, 2: 13.5, 3: 10.5}
_LEADING = 1.45
_CHART_HEIGHT = 190
_GAP = 9


def render(title: str, blocks: Sequence[Block]) -> bytes:
    file = io.BytesIO()
    about = {"Title": printable(title), "Creator": "hamwise", "CreationDate": None}
    with charts.drawing(), PdfPages(file, metadata=about) as pdf:
        pages = _Pages()
        for at, block in enumerate(blocks):
            pages.need(_kept_together(blocks[at:]))
            pages.add(block)
        for figure in pages.figures:
            pdf.savefig(figure)
    return file.getvalue()


def _kept_together(blocks: Sequence[Block]) -> float:
    """The height not to be parted: a heading stays with its text, and that with its chart."""
    first, rest = blocks[0], blocks[1:]
    if isinstance(first, Heading):
        return 3 * _HEADING_SIZES[first.level] + (_kept_together(rest) if rest else 0)
    if isinstance(first, Paragraph):
        chart = _CHART_HEIGHT if rest and isinstance(rest[0], Chart) else 0
        return len(_wrapped(first.text, _TEXT_SIZE)) * _TEXT_SIZE * _LEADING + _GAP + chart
    if isinstance(first, Table):
        return min(len(first.rows), 25) * _TABLE_SIZE * 1.6
    return _CHART_HEIGHT


class _Pages:
    def __init__(self) -> None:
        self.figures: list[Figure] = []
        self.y: float = _HEIGHT

    def need(self, height: float) -> bool:
        """Turns the page unless there is room, and says whether it did."""
        if self.y + height <= _HEIGHT - _MARGIN:
            return False
        self.figures.append(Figure((_WIDTH / 72, _HEIGHT / 72)))
        self.y = _HEIGHT - _MARGIN / 2
        self._text(_WIDTH / 2, str(len(self.figures)), 8, ha="center", color="grey")
        self.y = _MARGIN
        return True

    def add(self, block: Block) -> None:
        if isinstance(block, Heading):
            size = _HEADING_SIZES[block.level]
            self.y += size * 0.6 * (self.y > _MARGIN)
            self._lines(block.text, size, "bold")
            self.y -= _GAP / 2
        elif isinstance(block, Paragraph):
            self._lines(block.text, _TEXT_SIZE, "normal")
        elif isinstance(block, Table):
            self._table(block)
        else:
            self.y += _CHART_HEIGHT
            box = _box(_MARGIN + 45, self.y - 36, _LINE_WIDTH - 70, _CHART_HEIGHT - 42)
            block.draw(self.figures[-1].add_axes(box))
        self.y += _GAP

    def _lines(self, text: str, size: float, weight: str) -> None:
        for line in _wrapped(text, size * (1.15 if weight == "bold" else 1)):
            self.need(size * _LEADING)
            self.y += size * _LEADING
            self._text(_MARGIN, line, size, weight=weight)

    def _table(self, table: Table) -> None:
        rows = [[_shown(cell) for cell in row] for row in table.rows]
        widths = [
            max(_width(column[0]) * 1.15, *map(_width, column)) + 1.4
            for column in zip(*rows, strict=True)
        ]
        if table.left == len(widths):  # all words: the last column is cut to fit
            widths[-1] = max(_LINE_WIDTH / _TABLE_SIZE - sum(widths[:-1]), 20)
            rows = [[*row[:-1], _cut(row[-1], widths[-1] - 1.4)] for row in rows]
        size = min(_TABLE_SIZE, _LINE_WIDTH / sum(widths))
        edges = list(accumulate((width * size for width in widths), initial=float(_MARGIN)))
        for at, row in enumerate(rows):
            if self.need(size * 1.6) and at:
                self._row(rows[0], 0, edges, size, table.left)
            self._row(row, at, edges, size, table.left)
        self.y += _GAP / 2

    def _row(self, cells: list[str], at: int, edges: list[float], size: float, left: int) -> None:
        self.y += size * 1.6
        if at % 2 == 0:
            height, colour = (size * 1.6, "#f0f2f5") if at else (0.6, "#444444")
            x, y, across, up = _box(_MARGIN, self.y + size * 0.45, edges[-1] - _MARGIN, height)
            self.figures[-1].add_artist(Rectangle((x, y), across, up, color=colour, linewidth=0))
        for column, cell in enumerate(cells):
            x = edges[column] + size / 2 if column < left else edges[column + 1] - size / 2
            side, weight = "left" if column < left else "right", "normal" if at else "bold"
            self._text(x, cell, size, ha=side, weight=weight)

    def _text(self, x: float, text: str, size: float, **style: Any) -> None:
        place = x / _WIDTH, 1 - self.y / _HEIGHT
        self.figures[-1].text(*place, text, size=size, family=_FONT, **style)


def _box(x: float, bottom: float, width: float, height: float) -> tuple[float, float, float, float]:
    """In matplotlib's terms: shares of the page, from the bottom left."""
    return x / _WIDTH, 1 - bottom / _HEIGHT, width / _WIDTH, height / _HEIGHT


def _wrapped(text: str, size: float) -> list[str]:
    lines, room = [""], _LINE_WIDTH / size
    for word in _shown(text).split():
        if lines[-1] and _width(f"{lines[-1]} {word}") > room:
            lines.append("")
        lines[-1] = f"{lines[-1]} {_cut(word, room)}".lstrip()
    return lines


def _cut(text: str, room: float) -> str:
    fitting = sum(width <= room - 1 for width in accumulate(map(_width, text)))
    return text if _width(text) <= room else text[:fitting] + "…"


def _shown(text: str) -> str:
    """A character that the font lacks is spelt as its code, and not left as an empty box."""
    return "".join(c if ord(c) in _glyphs() else ascii(c)[1:-1] for c in printable(text))


@cache
def _glyphs() -> set[int]:
    return set(get_font(findfont(_FONT)).get_charmap())


def _width(text: str) -> float:
    """At a size of one point."""
    return sum(map(_advance, text))


@cache
def _advance(character: str) -> float:
    font = FontProperties(family=_FONT, size=100)
    between, bare = (
        text_to_path.get_text_width_height_descent(text, font, False)[0]
        for text in (f"|{character}|", "||")
    )
    return float(between - bare) / 100
