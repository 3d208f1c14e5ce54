"""Line charts. Drawing needs matplotlib, the extra "plots"; without it UnavailableError says so."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import cycle
from typing import TYPE_CHECKING, Any, NamedTuple

from classifier.errors import UnavailableError
from classifier.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FORMATS = ("svg", "png", "pdf")
_STYLE: Any = {
    "text.parse_math": False,  # "$5 or $6" is a sender's text, and no formula
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "hamwise",  # so that the same chart gives the same file
    "pdf.fonttype": 42,
}
# Okabe and Ito's, which stay apart for colour-blind readers.
_COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"


class Series(NamedTuple):
    name: str
    points: Sequence[tuple[Any, float]]  # x is a number or a name


class Chart(NamedTuple):
    across: str
    up: str
    series: Sequence[Series]
    diagonal: bool = False

    def draw(self, axes: "Axes") -> None:
        from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

        xs = [x for line in self.series for x, _ in line.points]
        named = any(isinstance(x, str) for x in xs)
        if self.diagonal:
            axes.plot([0, 1], [0, 1], ":", color="grey")
        for line, colour, marker in zip(self.series, cycle(_COLOURS), cycle("os^Dv")):
            points = [(printable(x), y) for x, y in line.points] if named else sorted(line.points)
            style: Any = {"color": colour, "marker": marker, "linestyle": "" if named else "-"}
            axes.plot(*zip(*points, strict=True), ms=4, label=printable(line.name), **style)
        if not named:
            if not self.diagonal and 0 < 30 * min(xs) <= max(xs):
                axes.set_xscale("log")
                narrow = max(xs) < 2000 * min(xs)
                axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if narrow else (1,)))
                axes.xaxis.set_minor_formatter(NullFormatter())
            elif all(isinstance(x, int) for x in xs):
                axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
            axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:,.10g}"))
        axes.set(xlabel=self.across, ylabel=self.up)
        axes.grid(alpha=0.25)
        if any(line.name for line in self.series):
            axes.legend(fontsize=8, framealpha=0.7, edgecolor="none")

    def image(self, kind: str) -> bytes:
        with drawing():
            from matplotlib.figure import Figure

            figure, file = Figure((6.2, 3.2), layout="constrained"), io.BytesIO()
            self.draw(figure.subplots())
            unstamped = {"Date": None, "Creator": None} if kind == "svg" else None
            figure.savefig(file, format=kind, dpi=130, metadata=unstamped)
        return file.getvalue()


def require() -> None:
    """Call it before the long work that the charts are to show."""
    if find_spec("matplotlib") is None:
        raise UnavailableError("plots need matplotlib", "run `pip install '.[plots]'` in the clone")


@contextmanager
def drawing() -> Iterator[None]:
    require()
    import matplotlib

    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield
