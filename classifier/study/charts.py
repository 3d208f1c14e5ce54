"""Charts and formulae. They need the extra "plots"; without it UnavailableError says so."""

import io
import warnings
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from itertools import cycle
from typing import TYPE_CHECKING, Any, NamedTuple

from classifier.errors import UnavailableError
from classifier.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FORMATS = ("svg", "png", "pdf")
_STYLE: Any = {
    "text.parse_math": False,  # "$5 or $6" is a sender's text, and no formula
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.hashsalt": "hamwise",  # so that the same chart gives the same file
    "pdf.fonttype": 42,
}
# Okabe and Ito's, which stay apart for colour-blind readers.
_COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"
_MOST_NUMBERED, _MOST_NAMED = 25, 60  # classes in a confusion matrix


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

    def image(self, kind: str, dpi: int = 130) -> bytes:
        words = str([(line.name, [x for x, _ in line.points]) for line in self.series])
        return _image(lambda f: self.draw(f.subplots()), (6.2, 2.8), self.across + words, kind, dpi)


class Confusion(NamedTuple):
    classes: Sequence[str]
    counts: Sequence[Sequence[int]]  # a row for each true class

    def draw(self, figure: "Figure") -> None:
        """Shaded by the share of each row, or the largest class would be all that shows."""
        axes, size = figure.subplots(), len(self.classes)
        shares = [[100 * count / (sum(row) or 1) for count in row] for row in self.counts]
        shades = axes.imshow(shares, cmap="Blues", vmin=0, vmax=100, interpolation="nearest")
        figure.colorbar(shades, label="Share of the true class (%)", shrink=0.8)
        axes.set(xlabel="Guessed class", ylabel="True class")
        style: Any = {"fontsize": min(9, 135 / size) if size <= _MOST_NUMBERED else 4}
        if size <= _MOST_NAMED:
            names = [printable(name)[:30] for name in self.classes]
            axes.set_yticks(range(size), names, **style)
            axes.set_xticks(
                range(size), names, rotation=45, ha="right", rotation_mode="anchor", **style
            )
        for true, row in enumerate(self.counts if size <= _MOST_NUMBERED else ()):
            for guess, count in enumerate(row):
                colour = "white" if shares[true][guess] > 55 else "black"
                shown = f"{count:,}" if count or size < 6 else ""
                axes.text(guess, true, shown, ha="center", va="center", color=colour, **style)

    def image(self, kind: str, dpi: int = 130) -> bytes:
        height = min(2.2 + 0.22 * len(self.classes) + 0.04 * max(map(len, self.classes)), 5.8)
        return _image(self.draw, (height + 0.9, height), "".join(self.classes), kind, dpi)


def formula(tex: str, kind: str, dpi: int = 130) -> bytes:
    def draw(figure: "Figure") -> None:
        figure.text(0, 0, f"${tex}$", size=11, parse_math=True, math_fontfamily="cm")

    return _image(draw, None, "", kind, dpi)


def require(*more: str) -> None:
    """Call it before the long work that the charts are to show."""
    for library in "matplotlib", *more:
        if find_spec(library) is None:
            raise UnavailableError(
                f"plots and reports need {library}", "run `pip install '.[plots]'` in the clone"
            )


def _image(
    draw: Callable[["Figure"], None],
    inches: tuple[float, float] | None,
    words: str,
    kind: str,
    dpi: int,
) -> bytes:
    """With no size given, it is cut to what was drawn."""
    require()
    import matplotlib
    from matplotlib.figure import Figure

    from classifier.study import fonts

    # An SVG chart leaves its words to the viewer's fonts, but a formula needs its own shapes.
    style = _STYLE | {"font.family": [*fonts.families(words), "sans-serif"]}
    style["svg.fonttype"] = "none" if inches else "path"
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure, file = Figure(inches, layout="constrained" if inches else None), io.BytesIO()
        draw(figure)
        unstamped = {"Date": None, "Creator": None} if kind == "svg" else None
        cut = None if inches else "tight"
        figure.savefig(
            file, format=kind, dpi=dpi, metadata=unstamped, bbox_inches=cut, pad_inches=0.03
        )
    return file.getvalue()
