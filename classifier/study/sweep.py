"""Grids of settings, from ranges as users write them."""

import math
import re
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

from classifier.errors import UsageError
from classifier.study import setup
from classifier.study.charts import Chart, Series
from classifier.study.setup import Choices, Setup

MAX_POINTS = 2000
_NUMBER = r"(\d*\.?\d+(?:e-?\d+)?)"
_RANGE = re.compile(f"{_NUMBER}:{_NUMBER}(?::(x?){_NUMBER})?")
_OF_VOCABULARY = ("keep", "drop_rare", "drop_common", "min_length", "max_length")


class Point(NamedTuple):
    values: dict[str, str]  # the varied settings, as typed
    setup: Setup

    def phrase(self, without: str = "") -> str:
        pairs = [f"{name}={value}" for name, value in self.values.items() if name != without]
        return " ".join(pairs)


def grid(shared: Choices, ranges: Sequence[str]) -> list[Point]:
    """Every combination. A range is SETTING=A,B,C or SETTING=FROM:TO:STEP or FROM:TO:xFACTOR."""
    axes: dict[str, list[str]] = {}
    for text in ranges:
        name, equals, values = text.partition("=")
        if not (equals and values):
            raise UsageError(f"{text!r} is no range", "write smoothing=0.1,1 or keep=100:6400:x2")
        listed = [value for part in values.split(",") for value in _expanded(part.strip())]
        axes.setdefault(name.strip().replace("_", "-"), []).extend(listed)
    if math.prod(map(len, axes.values())) > MAX_POINTS:
        raise UsageError(f"a sweep has at most {MAX_POINTS:,} points", "use fewer values")
    points = []
    for values_at in product(*axes.values()):
        typed = dict(zip(axes, values_at, strict=True))
        chosen = dict(setup.parse(name, value) for name, value in typed.items())
        points.append(Point(typed, setup.resolve(setup.combined(shared, chosen))))
    setups = [point.setup for point in points]
    setup.check_used([*shared, *(name.replace("-", "_") for name in axes)], setups)
    return points


def chart(points: Sequence[Point], results: Sequence[dict[str, Any]]) -> Chart:
    """Accuracy against the first setting, with a line for each combination of the others."""
    across = next(iter(points[0].values))
    key = across.replace("-", "_")
    by_vocabulary = key in _OF_VOCABULARY and all(result["vocabulary"] for result in results)
    lines: dict[str, list[tuple[Any, float]]] = {}
    for point, result in zip(points, results, strict=True):
        value = getattr(point.setup, key, None)
        x = value if type(value) in (int, float) else point.values[across]
        for figure, name in ("accuracy", "validation"), ("test_accuracy", "test"):
            if figure in result:
                label = f"{point.phrase(across)} {name * ('test_accuracy' in result)}".strip()
                place = result["vocabulary"] if by_vocabulary else x
                lines.setdefault(label, []).append((place, 100 * result[figure]))
    title = f"Words in the vocabulary, by {across}" if by_vocabulary else across
    return Chart(title, "Accuracy (%)", [Series(name, line) for name, line in lines.items()])


def _expanded(text: str) -> list[str]:
    if not (match := _RANGE.fullmatch(text)):
        return [text]
    value, last, step = float(match[1]), float(match[2]), float(match[4] or 1)
    values: list[str] = []
    while value <= last * (1 + 1e-9) and len(values) <= MAX_POINTS:
        values.append(f"{value:.10g}")
        value = value * step if match[3] else value + step
    if not 0 < len(values) <= MAX_POINTS:
        raise UsageError(f"the range {text} must rise to its end in 1 to {MAX_POINTS:,} steps")
    return values
