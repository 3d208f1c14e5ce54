"""The report as an A4 PDF. Lengths are in points."""

import io
import logging
from collections.abc import Sequence

from fpdf import FPDF, Align, FontFace
from PIL import Image

from classifier.corpus.document import note
from classifier.study import charts, fonts
from classifier.study.report.blocks import Block, Figure, Formula, Heading, Paragraph, Table
from classifier.text import printable

_MARGIN = 62
_TEXT_SIZE, _SMALL_SIZE, _HEADING_SIZES = 9.5, 8.5, {1: 18, 2: 13.5, 3: 10.5}
_LEADING = 1.45
_GAP = 8
_DPI = 220
_PADDING = 4
_ROWS_KEPT_TOGETHER = 25


def render(title: str, blocks: Sequence[Block]) -> bytes:
    logging.getLogger("fontTools").setLevel(logging.ERROR)  # it names each table that it drops
    pages = _Pages(fonts.for_text("".join(map(_words_of, blocks))))
    pages.set_title(printable(title))
    pages.set_creator("hamwise")
    pages.set_lang("en")
    for block in blocks:
        pages.add(block)
    if pages.missing:
        note(
            f"no installed font has {len(pages.missing):,} characters, such as "
            f"{min(pages.missing)}, so the PDF gives their codes; the HTML page shows them, and so "
            "will the PDF with the Noto fonts (on Debian, fonts-noto-cjk and fonts-noto-core)"
        )
    return bytes(pages.output())


def _words_of(block: Block) -> str:
    if isinstance(block, Table):
        return block.caption + "".join(cell for row in block.rows for cell in row)
    return "" if isinstance(block, Formula) else block[0]


class _Pages(FPDF):
    def __init__(self, choice: fonts.Choice) -> None:
        super().__init__(unit="pt", format="A4")
        self.missing = choice.missing
        self._headings: list[Heading] = []  # they wait, so as to stay with what follows them
        self.alias_nb_pages("")  # or a document's own "{nb}" would become a number
        self.add_font("main", "", fonts.MAIN)
        self.add_font("main", "B", fonts.BOLD)
        names = [f"extra{number}" for number in range(len(choice.extra))]
        for name, path in zip(names, choice.extra, strict=True):
            self.add_font(name, "", path)
        self.set_fallback_fonts(["main", *names], exact_match=False)
        self.set_margins(_MARGIN, _MARGIN)
        self.set_auto_page_break(True, _MARGIN)
        self.add_page()

    def footer(self) -> None:
        self.set_y(-_MARGIN / 1.5)
        self.set_font("main", size=8)
        self.cell(0, 10, str(self.page_no()), align="C")

    def add(self, block: Block) -> None:
        if isinstance(block, Heading):
            self._headings.append(block)
            return
        if isinstance(block, Paragraph):
            self._make_room(4 * _TEXT_SIZE * _LEADING)
            self._lines(block.text, _TEXT_SIZE)
        elif isinstance(block, Formula):
            self._picture(charts.formula(block.tex, "png", _DPI), block.spoken, 0)
        elif isinstance(block, Figure):
            self._picture(block.chart.image("png", _DPI), printable(block.caption), 3 * _SMALL_SIZE)
            self._lines(block.caption, _SMALL_SIZE)
        else:
            self._table(block)
        self.ln(_GAP)

    def _make_room(self, height: float) -> None:
        if self.will_page_break(height + sum(3 * _HEADING_SIZES[h.level] for h in self._headings)):
            self.add_page()
        for text, level in self._headings:
            self.ln(0.6 * _HEADING_SIZES[level] * (self.y > _MARGIN))
            self.start_section(printable(text), max(level - 2, 0))
            self._lines(text, _HEADING_SIZES[level], "B")
            self.ln(_GAP / 2)
        self._headings = []

    def _lines(self, text: str, size: float, style: str = "") -> None:
        self.set_font("main", style, size)
        self.multi_cell(0, size * _LEADING, self._shown(text), align="L", new_x="LMARGIN")

    def _picture(self, png: bytes, about: str, below: float) -> None:
        picture = Image.open(io.BytesIO(png)).convert("RGB")
        width = min(picture.width * 72 / _DPI, self.epw)
        self._make_room(width * picture.height / picture.width + below)
        self.image(picture, x=Align.C, w=width, alt_text=about)

    def _table(self, block: Table) -> None:
        rows = [[self._shown(cell) for cell in row] for row in block.rows]
        self.set_font("main", "B", _SMALL_SIZE)
        widths = [
            max(map(self.get_string_width, column)) + 3 * _PADDING
            for column in zip(*rows, strict=True)
        ]
        # Columns of words give way and wrap, so that no number is ever broken.
        numbers = sum(widths[block.left :])
        room = max(self.epw - numbers, self.epw / 4)
        while sum(widths[: block.left]) > room:
            widths[widths.index(max(widths[: block.left]))] *= 0.95
        size = _SMALL_SIZE * min(1, self.epw / sum(widths))
        height = size * _LEADING + _PADDING / 2
        self._make_room((min(len(rows), _ROWS_KEPT_TOGETHER) + 3) * height)
        self._lines(block.caption, _SMALL_SIZE)
        self.ln(2)
        self.set_font("main", size=size)
        with self.table(
            rows,
            align="LEFT",
            width=min(sum(widths), self.epw),
            col_widths=widths,
            text_align=["LEFT"] * block.left + ["RIGHT"] * (len(widths) - block.left),
            line_height=size * _LEADING,
            padding=(_PADDING / 4, _PADDING * size / _SMALL_SIZE),
            borders_layout="SINGLE_TOP_LINE",
            cell_fill_color=(240, 242, 245),
            cell_fill_mode="EVEN_ROWS",
            headings_style=FontFace(emphasis="BOLD", fill_color=(255, 255, 255)),
        ):
            pass
        self.ln(_GAP / 2)

    def _shown(self, text: str) -> str:
        """A character that no font has is spelt as its code, and not left as an empty box."""
        return "".join(f"U+{ord(c):04X} " if c in self.missing else c for c in printable(text))
