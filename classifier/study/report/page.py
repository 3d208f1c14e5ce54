"""The report as one HTML file, which loads nothing and runs nothing."""

import base64
import html
from collections.abc import Sequence

from classifier.study import charts
from classifier.study.report.blocks import Block, Formula, Heading, Paragraph, Table
from classifier.text import printable

_HEAD = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 16px/1.5 system-ui, sans-serif; max-width: 50rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #bbb }
div { overflow-x: auto; margin: .3rem 0 }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .6rem; text-align: right }
th { border-bottom: 1px solid #444 }
tr:nth-child(even) { background: #f2f4f6 }
.words { text-align: left; white-space: pre-wrap }
figure { margin: 1.5rem 0 }
figcaption { font-size: 14px; color: #444 }
img { display: block; margin: auto; max-width: 100%; zoom: 1.15 }
</style>
"""


def render(title: str, blocks: Sequence[Block]) -> bytes:
    return f"{_HEAD}<title>{_safe(title)}</title>\n{''.join(map(_block, blocks))}</html>\n".encode()


def _block(block: Block) -> str:
    if isinstance(block, Heading):
        return f"<h{block.level}>{_safe(block.text)}</h{block.level}>\n"
    if isinstance(block, Paragraph):
        return f"<p>{_safe(block.text)}</p>\n"
    if isinstance(block, Table):
        rows = [_row(row, "td" if at else "th", block.left) for at, row in enumerate(block.rows)]
        caption = f"<figcaption>{_safe(block.caption)}</figcaption>"
        return f"<figure>{caption}<div><table>\n{''.join(rows)}</table></div></figure>\n"
    if isinstance(block, Formula):
        return f"<p>{_picture(charts.formula(block.tex, 'svg'), block.spoken)}</p>\n"
    picture = _picture(block.chart.image("svg"), block.caption)
    return f"<figure>{picture}<figcaption>{_safe(block.caption)}</figcaption></figure>\n"


def _picture(svg: bytes, about: str) -> str:
    image = base64.b64encode(svg).decode()
    return f'<img alt="{_safe(about)}" src="data:image/svg+xml;base64,{image}">'


def _row(cells: Sequence[str], tag: str, left: int) -> str:
    kinds = [' class="words"' if at < left else "" for at in range(len(cells))]
    inner = (f"<{tag}{kind}>{_safe(c)}</{tag}>" for kind, c in zip(kinds, cells, strict=True))
    return f"<tr>{''.join(inner)}</tr>\n"


def _safe(text: str) -> str:
    return html.escape(printable(text))
