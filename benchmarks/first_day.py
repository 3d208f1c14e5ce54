"""How the shipped model's recipe does on sources that it has not seen, at the default threshold.

By default each modern source is left out in turn, and scored by a model of all the others. Those
are the figures to tune on: the sources that the recipe sets aside play no part in them.
"""

import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import harness
from classifier import loading
from classifier.corpus.sources import Sources
from classifier.features.extract import extract
from classifier.mail.message import read
from classifier.models.mail_model import MailModel
from classifier.recipe import cleaning, examples, recipe
from classifier.recipe.building import Builder
from classifier.scoring.verdict import DEFAULT_THRESHOLD, line_of
from classifier.study.evaluation.metrics import wilson

CUT = line_of(DEFAULT_THRESHOLD)
# The averages weigh these kinds of ham equally, however many messages each has.
HAM_KINDS = {
    "shop mail": ("promotions",),
    "newsletters": ("rebuilt-news", "rebuilt-marketing"),
    "discussion": ("lists", "received/CaliOpen"),
    "receipts and notices": ("",),
}


class Scored(NamedTuple):
    source: str
    is_spam: bool
    log_odds: float


class Bench:
    def __init__(self, corpus: Path) -> None:
        self.corpus = corpus.absolute()
        self.recipe = recipe.load(recipe.SHIPPED)
        self.examples = examples.gather(self.recipe, self.corpus, recipe.SHIPPED.parent)
        self.builder = Builder(self.recipe, self.examples)
        paths = [source.paths[0] for source in self.recipe.sources]
        self.indexes = [self.corpus / path for path in paths if path.startswith("modern/")]

    def aside(self, path: str) -> str:
        """The folder set aside that holds this file, if any."""
        return next((name for name in self.recipe.set_aside if f"/modern/{name}/" in path), "")

    def fold(self, path: str) -> str:
        """The source to leave out with this file. Mixed sources go by repository."""
        if "/modern/" not in path or self.aside(path):
            return ""
        source, repository = path.split("/modern/")[1].split("/")[:2]
        if repository.startswith("moralmunky"):
            return "parcel-notices"
        if source in ("commercial", "received"):
            return f"repositories {zlib.crc32(repository.encode()) % 3}"
        return source.removesuffix("-es")

    def without(self, is_left_out: Callable[[examples.Example], object]) -> MailModel:
        return self.builder.build(np.array([not is_left_out(one) for one in self.examples]))

    def in_turn(self) -> Iterator[Scored]:
        for fold in sorted({self.fold(one.path) for one in self.examples} - {""}):
            yield from self._left_out(fold)

    def _left_out(self, fold: str) -> Iterator[Scored]:
        model = self.without(lambda one: self.aside(one.path) or self.fold(one.path) == fold)
        for index in self.indexes:
            name = index.parent.name
            yield from scored(model, index, lambda path: name * (self.fold(path) == fold))  # noqa: B023

    def set_aside(self) -> Iterator[Scored]:
        model = self.without(lambda one: self.aside(one.path))
        for index in self.indexes:
            yield from scored(model, index, self.aside)


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser(__doc__)
    parser.add_argument(
        "--set-aside",
        action="store_true",
        help="score the sources set aside, and phishing-pot; a choice made by them spoils them",
    )
    parser.add_argument("--models", type=Path, help="only save a model for each stream, without it")
    args = parser.parse_args(argv)
    bench, shipped = Bench(args.corpus), loading.load()
    assert isinstance(shipped, MailModel)
    if args.models:
        args.models.mkdir(exist_ok=True)
        for stream in (index.parent.name for index in args.corpus.glob("*/*/stream.index")):
            model = bench.without(lambda one: stream.startswith(one.source.name))  # noqa: B023
            model.save(args.models / f"{stream}.model")
        return
    unseen = list(bench.set_aside() if args.set_aside else bench.in_turn())
    if args.set_aside:
        pot = args.corpus / "modern/phishing-pot/all.index"
        unseen += scored(shipped, pot, lambda _: "phishing-pot")
    print(_by_source(unseen))
    print(_by_threshold(unseen))
    for name in "spamassassin", "lingspam":
        tested = list(scored(shipped, args.corpus / f"classic/{name}/test.index", str))
        wrong = sum((one.log_odds >= 0) != one.is_spam for one in tested)
        print(f"{name}/test.index: {wrong} of {len(tested)} wrong, {wrong / len(tested):.2%}")


def scored(model: MailModel, index: Path, source_of: Callable[[str], str]) -> Iterator[Scored]:
    """The messages of an index for whose path `source_of` gives a name."""
    for document in Sources().documents([str(index)]):
        if source := source_of(document.source):
            features = extract([cleaning.as_sent(read(document.read()))], model.groups)
            yield Scored(source, document.label == "spam", float(model.weigh(features)[0]))


def _share(own: list[Scored]) -> str:
    if not own:
        return ""
    count, total = sum(one.log_odds >= CUT for one in own), len(own)
    low, high = wilson(count, total)
    return f"{count:,} of {total:,}: {count / total:.1%} ({low:.1%} to {high:.1%})"


def _by_source(results: list[Scored]) -> str:
    names = sorted({one.source for one in results})
    groups = {name: [one for one in results if one.source == name] for name in names}
    rows = [
        (name, *(_share([one for one in own if one.is_spam == c]) for c in (True, False)))
        for name, own in (groups | {"all": results}).items()
    ]
    return harness.table(("Source left out", "Spam caught", "Ham flagged"), rows)


def _kind(one: Scored) -> str:
    if one.is_spam:
        return one.source.partition("/")[0]
    return next(kind for kind, sources in HAM_KINDS.items() if one.source.startswith(sources))


def _by_threshold(results: list[Scored]) -> str:
    """Each source of spam, and each kind of ham, has an equal part in its class's average."""
    _, is_spam, log_odds = map(np.array, zip(*results, strict=True))
    kinds, weights = np.array(list(map(_kind, results))), np.zeros(len(results))
    for members in is_spam, ~is_spam:
        _, kind, counts = np.unique(kinds[members], return_inverse=True, return_counts=True)
        weights[members] = 1 / counts[kind] / len(counts)
    rows = []
    for threshold in 0.5, 0.7, 0.8, 0.9, 0.95, 0.99:
        flagged = log_odds >= line_of(threshold)
        rows.append((threshold, *(f"{weights @ (flagged & c):.1%}" for c in (is_spam, ~is_spam))))
    return harness.table(("Threshold", "Spam caught", "Ham flagged"), rows)


if __name__ == "__main__":
    main()
