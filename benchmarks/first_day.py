"""How the shipped model's recipe does on sources that it has not seen, at the default threshold.

Each modern source is left out in turn, and scored by a model of all the others. phishing-pot is
never trained on, so the shipped model itself scores it, and the two classic test indexes.
"""

import random
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import harness
from classifier import loading
from classifier.corpus.sources import Sources
from classifier.features.extract import extract
from classifier.features.groups import PORTABLE
from classifier.mail.message import MAX_TEXT, Message, read
from classifier.models.mail_model import MailModel
from classifier.recipe import cleaning, examples, recipe
from classifier.recipe.building import Builder
from classifier.scoring.verdict import DEFAULT_THRESHOLD
from classifier.study.evaluation.metrics import wilson
from classifier.training import calibration

CUT = np.log(DEFAULT_THRESHOLD / (1 - DEFAULT_THRESHOLD))
# The averages weigh four kinds of ham equally, however many messages each has.
HAM_KINDS = {
    "shop mail": ("promotions",),
    "receipts and notices": (
        "commercial",
        "parcel",
        "carrier",
        "sisimai",
        "chatmail",
        "rebuilt-tr",
    ),
    "newsletters": ("rebuilt-news", "rebuilt-marketing"),
    "discussion": ("lists",),
}


class Scored(NamedTuple):
    source: str
    path: str
    is_spam: bool
    log_odds: float
    padded: float  # with 200 words of good text appended
    hiding: float  # with them hidden by a style, if the message has HTML


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--plot", type=Path, help="draw spam caught against ham flagged")
    parser.add_argument("--models", type=Path, help="save a model for each stream, without it")
    args = parser.parse_args(argv)
    good = _good_texts(args.corpus)
    unseen = list(_left_out(args.corpus, good, args.models))
    shipped = loading.load()
    pot = list(_scored(shipped, args.corpus / "modern/phishing-pot/all.index", good))
    print(_by_source(unseen + pot))
    print(_summary(unseen))
    for name in "spamassassin", "lingspam":
        tested = list(_scored(shipped, args.corpus / f"classic/{name}/test.index", good))
        wrong = sum((one.log_odds >= 0) != one.is_spam for one in tested)
        print(f"{name}/test.index: {wrong} of {len(tested)} wrong, {wrong / len(tested):.2%}")
    if args.plot:
        _plot(unseen, pot, args.plot)


def _fold(path: str) -> str:
    """The source to leave out with this file. `commercial` goes by repository."""
    if "/modern/" not in path:
        return ""
    source, repository = path.split("/modern/")[1].split("/")[:2]
    if repository.startswith("moralmunky"):
        return "parcel-notices"
    if source == "commercial":
        return f"commercial {zlib.crc32(repository.encode()) % 4}"
    return source.removesuffix("-es")


def _left_out(corpus: Path, good: list[str], models: Path | None) -> Iterator[Scored]:
    chosen = recipe.load(recipe.SHIPPED)
    gathered = examples.gather(chosen, corpus.absolute(), recipe.SHIPPED.parent)
    builder, folds = Builder(chosen, gathered), np.array([_fold(one.path) for one in gathered])
    paths = [source.paths[0] for source in chosen.sources]
    indexes = [corpus.absolute() / path for path in paths if path.startswith("modern/")]
    if models:
        models.mkdir(exist_ok=True)
        for stream in (index.parent.name for index in corpus.glob("*/*/stream.index")):
            others = np.array([not stream.startswith(one.source.name) for one in gathered])
            builder.build(others).save(models / f"{stream}.model")
    for fold in sorted(set(folds) - {""}):
        built = builder.build(folds != fold)
        for index in indexes:
            yield from _scored(built, index, good, fold)


def _scored(scorer: MailModel, index: Path, good: list[str], fold: str = "") -> Iterator[Scored]:
    documents = [d for d in Sources().documents([str(index)]) if fold in ("", _fold(d.source))]
    messages = [cleaning.as_sent(read(document.read())) for document in documents]
    choose = random.Random(0).choice
    padded = [m._replace(text=f"{m.text} {choose(good)}"[:MAX_TEXT]) for m in messages]
    hiding = [m._replace(hidden=f"{m.hidden} {choose(good)}") if m.parts else m for m in messages]
    scores = (_log_odds(scorer, variant) for variant in (messages, padded, hiding))
    for document, *three in zip(documents, *scores, strict=True):
        yield Scored(index.parent.name, document.source, document.label == "spam", *three)


def _log_odds(scorer: MailModel, messages: list[Message]) -> list[float]:
    return scorer.weigh(extract(messages, PORTABLE)).tolist()


def _good_texts(corpus: Path) -> list[str]:
    """Passages of good mail that no model here was trained on."""
    mail = harness.sample(corpus, ("classic/enron2/stream.index", *harness.SMALL), 3000)
    texts = (read(path.read_bytes()).text.split() for label, path in mail if label == "ham")
    return [" ".join(words[:200]) for words in texts if len(words) >= 200]


def _share(count: int, total: int) -> str:
    if not total:
        return ""
    low, high = wilson(count, total)
    return f"{count:,} of {total:,}: {count / total:.1%} ({low:.1%} to {high:.1%})"


def _by_source(scored: list[Scored]) -> str:
    rows = []
    for source in sorted({one.source for one in scored}):
        row = [source]
        for is_spam in True, False:
            own = [one for one in scored if one.source == source and one.is_spam == is_spam]
            row.append(_share(sum(one.log_odds >= CUT for one in own), len(own)))
        rows.append(row)
    return harness.table(("Source left out", "Spam caught", "Ham flagged"), rows)


def _weights(scored: list[Scored]) -> np.ndarray:
    """Each source of spam, and each kind of ham, has an equal part of its class's total of 1."""
    kinds = np.array(
        [
            one.source
            if one.is_spam
            else next(k for k, v in HAM_KINDS.items() if one.source.startswith(v))
            for one in scored
        ]
    )
    is_spam = np.array([one.is_spam for one in scored])
    weights = np.zeros(len(scored))
    for members in is_spam, ~is_spam:
        _, kind, counts = np.unique(kinds[members], return_inverse=True, return_counts=True)
        weights[members] = 1 / counts[kind] / len(counts)
    return weights


def _summary(scored: list[Scored]) -> str:
    _, _, is_spam, log_odds, padded, hiding = map(np.array, zip(*scored, strict=True))
    weights = _weights(scored)
    rows = []
    for threshold in 0.5, 0.7, 0.8, 0.9, 0.95, 0.99:
        cut = np.log(threshold / (1 - threshold))
        chosen = (
            is_spam & (log_odds >= cut),
            ~is_spam & (log_odds >= cut),
            is_spam & (padded >= cut),
            is_spam & (hiding >= cut),
        )
        rows.append((threshold, *(f"{weights @ members:.1%}" for members in chosen)))
    drawn = np.random.default_rng(0).choice(len(scored), 20_000, p=weights / 2)
    slope, intercept = calibration.sigmoid(log_odds[drawn], is_spam[drawn])
    table = harness.table(
        (
            "Threshold",
            "Spam caught",
            "Ham flagged",
            "Caught if padded",
            "Caught if the padding is hidden",
        ),
        rows,
    )
    return (
        f"{table}\nBest calibration of these log odds: slope {slope:.2f}, intercept {intercept:.2f}"
    )


def _plot(unseen: list[Scored], pot: list[Scored], path: Path) -> None:
    from matplotlib.figure import Figure

    ham = [
        (one.log_odds, weight)
        for one, weight in zip(unseen, _weights(unseen), strict=True)
        if not one.is_spam
    ]
    cuts, weights = map(np.array, zip(*sorted(ham, reverse=True), strict=True))
    cuts, flagged = cuts[:1500:5], 100 * weights.cumsum()[:1500:5]
    figure = Figure(figsize=(6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    for source in sorted({one.source for one in unseen + pot if one.is_spam}):
        spam = np.array(
            [one.log_odds for one in unseen + pot if one.is_spam and one.source == source]
        )
        axes.plot(flagged, [100 * (spam > cut).mean() for cut in cuts], label=source)
    axes.axvline(np.interp(-CUT, -cuts, flagged), color="grey", ls=":", label="default threshold")
    axes.set(
        xlim=(0, 5), ylim=(0, 100), xlabel="Unseen ham flagged, %", ylabel="Unseen spam caught, %"
    )
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    main()
