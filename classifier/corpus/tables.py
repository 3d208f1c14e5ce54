"""Documents from CSV, TSV and .xlsx files, and from files with one document a line.

The separator, the header and the text and label columns are found where they are obvious.
Where they are not, or a row is malformed, an error names the place and the flag that settles it.
"""

import csv
import io
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from classifier.corpus.document import Document, text_document
from classifier.errors import DataError, UsageError

_SEPARATORS = "\t,;|"
_TITLE_ROWS = 10  # the header is looked for this far down
_MOST_CLASSES = 50  # in a column that is to be taken for the labels without being named
# In order of preference.
_LABEL_NAMES = "label class category target posttype sentiment polarity topic isspam spam type v1"
_TEXT_NAMES = "text message body content tweet sms review comment sentence document title v2"
_YES_NO = {"1": "spam", "true": "spam", "yes": "spam", "0": "ham", "false": "ham", "no": "ham"}
_TOTAL = re.compile(
    r"(?i)(?:grand |sub-?)?(?:totals?|sum|count|rows|records|average|totale|totaal|totalt|gesamt"
    r"|summe|somme|suma|razem|итого|всего|合计|总计|合計|합계)(?: \w+)?[:.]?"
)
_FIGURE = re.compile(r"[\d\s.,'%()-]*|\d+ \w+|=.*")
_CONDITION = re.compile(r"(.+?)(!?=)(.*)", re.DOTALL)
# Most TSV has no quoting, so a quote counts only if it closes the cell and swallows no other row.
_TSV_CELL = re.compile(r'(?:"((?>(?:[^"\n]+|""|\n(?![^\n"]*\t))*))"|([^\t\n]*))(\t|\n|\Z)')


class _Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column].strip() if column < len(self.cells) else ""

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())


@dataclass(frozen=True)
class Layout:
    """What the user said of a table. A column is a name, or a number from 1."""

    text_columns: tuple[str, ...] = ()
    label_column: str = ""
    where: tuple[str, ...] = ()  # COLUMN=A,B or COLUMN!=A,B
    header: bool | None = None
    encoding: str = "utf-8"
    sheet: str = ""


def rows(path: str, layout: Layout | None = None) -> Iterator[Document]:
    """A document for each row. It has no label if no column is plainly the labels."""
    table = _Table(path, layout or Layout())
    texts = table.text_columns()
    labels = table.label_column(texts)
    yes_no = labels is not None and table.name(labels) in ("spam", "isspam")
    spellings = {"ham": "ham", "spam": "spam", **(_YES_NO if yes_no else {})}
    found = []
    for row in table.chosen_rows():
        label = "" if labels is None else row.cell(labels)
        label = spellings.setdefault(_value(label), label)
        found.append((row.line, label, "\n".join(table.text(row, column) for column in texts)))
    # A row with neither text nor a real class is a footer or a note. So is one at the very end
    # that has a number for its text and a class of its own.
    sizes = Counter(label for _, label, _ in found)
    while len(found) > len(sizes) and sizes[found[-1][1]] == 1 and _FIGURE.fullmatch(found[-1][2]):
        del sizes[found.pop()[1]]
    real = {label for _, label, text in found if text.strip()}
    if not real:
        raise DataError(f"{path}: the text column is empty", "name another with --text-column")
    for line, label, text in found:
        if text.strip() or (label and label in real):
            yield text_document(f"{path}:{line}", label if any(real) else None, text)


def lines(path: str, encoding: str = "utf-8") -> Iterator[Document]:
    """A document for each line, labelled with the file's name: "positive" for positive.txt."""
    label = os.path.splitext(os.path.basename(path))[0]
    label = label.lower() if label.lower() in ("ham", "spam") else label
    for number, line in enumerate(read_text(path, encoding).split("\n"), 1):
        if line.strip():
            yield text_document(f"{path}:{number}", label, line.strip())


def read_text(path: str, encoding: str = "utf-8") -> str:
    try:
        with open(path, encoding=encoding) as file:
            return file.read().removeprefix("\ufeff")
    except LookupError as error:
        raise UsageError(f"{encoding!r} is not an encoding", "try cp1252 or utf-16") from error
    except UnicodeError as error:
        raise DataError(
            f"{path} is not {encoding} text",
            "save it as UTF-8, or name its encoding, as in --encoding cp1252 or --encoding utf-16",
        ) from error


class _Table:
    def __init__(self, path: str, layout: Layout) -> None:
        self.path, self.layout = path, layout
        self.conditions = [_condition(text) for text in layout.where]
        self.separator, found = _read(path, layout)
        self.header, self.rows = self._part_header(found)
        while len(self.rows) > 2 and _is_total(self.rows[-1]):
            self.rows.pop()
        if not self.rows:
            raise DataError(f"{path} has no rows")
        widths = [len(row.cells) for row in self.rows if row.filled > 1] or [1]
        self.width = len(self.header) or min(widths)
        self.last = max((i for i, name in enumerate(self.header) if name), default=self.width - 1)

    def name(self, column: int) -> str:
        return _plain(self.header[column]) if column < len(self.header) else ""

    def column(self, wanted: str) -> int:
        matches = [i for i in range(self.width) if self.name(i) == (_plain(wanted) or None)]
        if len(matches) > 1:
            raise DataError(f"{self.path} has {len(matches)} columns {wanted!r}", "give a number")
        if matches:
            return matches[0]
        if wanted.isdecimal() and 1 <= int(wanted) <= self.width:
            return int(wanted) - 1
        known = ", ".join(filter(None, self.header)) or f"numbered 1 to {self.width}"
        raise UsageError(f"{self.path} has no column {wanted!r}", f"its columns are {known}")

    def text_columns(self) -> list[int]:
        if self.layout.text_columns:
            return [self.column(wanted) for wanted in self.layout.text_columns]
        subject, named = self._named("subject"), self._named(_TEXT_NAMES)
        if subject is not None or named is not None:
            return [column for column in (subject, named) if column is not None]
        sample = self.rows[:: len(self.rows) // 500 + 1]
        variety = Counter(
            {
                column: len({word for row in sample for word in row.cell(column).split()})
                for column in range(self.width)
            }
        )
        (best, most), (_, next_most) = [*variety.most_common(2), (0, 0)][:2]
        if most <= 1.5 * next_most:
            raise UsageError(f"{self.path}: no column is plainly the text", "give --text-column")
        return [best]

    def label_column(self, texts: Sequence[int]) -> int | None:
        if self.layout.label_column:
            return self.column(self.layout.label_column)
        if (named := self._named(_LABEL_NAMES)) is not None and named not in texts:
            return named
        others = {
            column: {_value(row.cell(column)) for row in self.rows}
            for column in range(self.width)
            if column not in texts and _is_filled(column, self.rows)
        }
        mail = [column for column, values in others.items() if values <= {"ham", "spam", ""}]
        most = min(_MOST_CLASSES, len(self.rows) // 2)
        few = [column for column, values in others.items() if 1 < len(values) <= most]
        candidates = mail or few or [c for c in others if len(others[c]) <= max(most, 2)]
        return candidates[0] if len(candidates) == 1 else None

    def chosen_rows(self) -> list[_Row]:
        chosen = self.rows
        for wanted, equal, values in self.conditions:
            column = self.column(wanted)
            chosen = [row for row in chosen if (_value(row.cell(column)) in values) == equal]
        if not chosen:
            raise DataError(f"{self.path}: no row has {' and '.join(self.layout.where)}")
        return chosen

    def text(self, row: _Row, column: int) -> str:
        """The last column runs on: its writer may not have quoted the separators in it."""
        if column == self.last:
            cells = row.cells[column:]
            while cells and not cells[-1].strip():
                cells.pop()
            return self.separator.join(cells).strip()
        if self.header and any(cell.strip() for cell in row.cells[len(self.header) :]):
            raise DataError(
                f"{self.path}:{row.line} has more cells than the header",
                f"quote any text that holds {self.separator!r}",
            )
        return row.cell(column)

    def _named(self, names: str) -> int | None:
        present = [self.name(column) for column in range(self.width)]
        return next((self.column(name) for name in names.split() if name in present), None)

    def _part_header(self, found: list[_Row]) -> tuple[list[str], list[_Row]]:
        """The column names, if any, and the rows below them. A title above them is dropped."""
        usual = Counter(row.filled for row in found[:200]).most_common(1)[0][0] if found else 0
        top = [at for at, row in enumerate(found[:_TITLE_ROWS]) if row.filled >= min(usual, 2)]
        start = top[0] if top else 0
        if self.layout.header is False or not found:
            return [], found[start:]
        named = next((at for at in top if self._names_columns(found[at])), None)
        if named is None and not (self.layout.header or _heads(found[start], found[start + 1 :])):
            return [], found[start:]
        start = start if named is None else named
        header = found[start].cells
        # Files that were joined repeat their header.
        return [name.strip() for name in header], [r for r in found[start:] if r.cells != header]

    def _names_columns(self, row: _Row) -> bool:
        layout = self.layout
        given = [*layout.text_columns, layout.label_column, *(c[0] for c in self.conditions)]
        names = {_plain(name) for name in given if name and not name.isdecimal()}
        names |= {*_LABEL_NAMES.split(), *_TEXT_NAMES.split(), "subject"}
        cells = [_plain(cell) for cell in row.cells if cell.strip()]
        return len(names.intersection(cells)) >= min(2, len(cells))


def _read(path: str, layout: Layout) -> tuple[str, list[_Row]]:
    """The separator, and the rows that are not empty."""
    if path.lower().endswith((".xlsx", ".xlsm")):
        from classifier.corpus import sheets

        numbered = enumerate(sheets.cells(path, layout.sheet), 1)
        return ",", [_Row(line, cells) for line, cells in numbered if "".join(cells).strip()]
    text = read_text(path, layout.encoding)
    if text[:100].count("\0") > 10:
        raise DataError(f"{path} is not UTF-8 text", "save it as CSV, or give --encoding")
    separator = _separator(text[:200_000])
    try:
        return separator, [row for row in _parse(text, separator) if "".join(row.cells).strip()]
    except csv.Error as error:
        raise DataError(f"{path}:{error}", 'a quote inside a quoted cell is written ""') from None


def _is_total(row: _Row) -> bool:
    first, *others = (cell.strip() for cell in row.cells if cell.strip())
    return bool(_TOTAL.fullmatch(first)) and all(map(_FIGURE.fullmatch, others))


def _heads(first: _Row, below: list[_Row]) -> bool:
    """Whether short cells stand above a column of few values, and are none of them."""
    if any(len(cell.split()) > 4 for cell in first.cells):
        return False
    for column in range(len(first.cells)):
        values = {row.cell(column).casefold() for row in below}
        if len(values) <= min(_MOST_CLASSES, len(below) // 2) and _is_filled(column, below):
            cell = first.cell(column).casefold()
            if cell and cell not in values and cell not in ("ham", "spam"):
                return True
    return False


def _is_filled(column: int, rows: list[_Row]) -> bool:
    return 2 * sum(1 for row in rows if row.cell(column)) > len(rows)


def _separator(start: str) -> str:
    """The one that most rows have the same number of. Text has commas too, but unevenly."""

    def evenness(separator: str) -> float:
        parsed = islice(_parse(start, separator, strict=False), 200)
        filled = [row for row in parsed if "".join(row.cells).strip(_SEPARATORS + ' "')]
        widths = Counter(len(row.cells) for row in filled if len(row.cells) > 1)
        if widths.total() <= len(filled) / 2:
            return 0
        # A label is short, which tells it from the first clause of a sentence.
        short = sum(min(len(cell.split()) for cell in row.cells) <= 2 for row in filled)
        return (widths.total() + max(widths.values()) / 2 + short) / len(filled)

    return max(_SEPARATORS, key=evenness)


def _parse(text: str, separator: str, strict: bool = True) -> Iterator[_Row]:
    line = 1
    if separator == "\t":
        cells: list[str] = []
        for cell in _TSV_CELL.finditer(text):
            quoted, bare, end = cell.groups()
            cells.append(bare if quoted is None else quoted.replace('""', '"'))
            if end != "\t":
                yield _Row(line, cells)
                line, cells = line + 1 + "".join(cells).count("\n"), []
        return
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    padded = f'{separator} "' in text[:2000]  # typed by hand, with a space before each quote
    reader = csv.reader(
        io.StringIO(text), delimiter=separator, skipinitialspace=padded, strict=strict
    )
    try:
        for cells in reader:
            yield _Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(f"{line}: {error}") from error


def _condition(text: str) -> tuple[str, bool, set[str]]:
    if not (match := _CONDITION.fullmatch(text)):
        raise UsageError(f"{text!r} is no row filter", "write COLUMN=VALUE or COLUMN!=VALUE")
    return match[1].strip(), match[2] == "=", {_value(value) for value in match[3].split(",")}


@lru_cache(maxsize=1024)
def _value(cell: str) -> str:
    """The same for spellings that people mean alike. Spreadsheets write 2018 as 2018.0."""
    plain = unicodedata.normalize("NFKC", cell).strip().casefold()
    return re.sub(r"^(\d+)[.,]0{1,2}$", r"\1", plain).removesuffix(".")


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
