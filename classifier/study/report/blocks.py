"""The pieces of a report. Their text is plain: whoever renders it must escape it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from classifier.study.charts import Chart, Confusion


class Heading(NamedTuple):
    text: str
    level: int  # 1 for the title, 2 for a part, 3 for a section


class Paragraph(NamedTuple):
    text: str


class Formula(NamedTuple):
    tex: str  # always our own, and never a document's
    spoken: str


class Table(NamedTuple):
    caption: str
    rows: Sequence[Sequence[str]]  # the first names the columns
    left: int = 1  # columns of words, before those of numbers


class Figure(NamedTuple):
    caption: str
    chart: Chart | Confusion


Block = Heading | Paragraph | Formula | Table | Figure


def numbered(blocks: Iterable[Block]) -> Iterator[Block]:
    counts: Counter[str] = Counter()
    for block in blocks:
        if isinstance(block, Table | Figure):
            counts[kind := type(block).__name__] += 1
            block = block._replace(caption=f"{kind} {counts[kind]}. {block.caption}")
        yield block
