"""The pieces of a report. Their text is plain: whoever renders it must escape it."""

from collections.abc import Sequence
from typing import NamedTuple

from classifier.study.charts import Chart


class Heading(NamedTuple):
    text: str
    level: int  # 1 for the title, 2 for a part, 3 for a section


class Paragraph(NamedTuple):
    text: str


class Table(NamedTuple):
    rows: Sequence[Sequence[str]]  # the first names the columns
    left: int = 1  # columns of words, before those of numbers


Block = Heading | Paragraph | Table | Chart
