"""Train on the first 30% of each two-class stream and score the rest, beside other filters.

A peer's scores are read from PEERS/STREAM.PEER: a line for each scored message, in order, that
starts with its true label and the peer's score.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks import harness
from classifier.corpus.document import Document
from classifier.corpus.sources import Sources
from classifier.features.extract import SLOTS, Features
from classifier.study.evaluation.metrics import auc
from classifier.training import mail_training, weighted
from classifier.training.from_documents import features_of


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--peers", type=Path, help="a folder of other filters' scores")
    args = parser.parse_args(argv)
    rows, pooled = [], []
    for index in sorted(args.corpus.glob("*/*/stream.index")):
        documents = _documents(index)
        if len({document.label for document in documents}) < 2:
            continue
        start = len(documents) * 3 // 10
        ours, plain, is_spam = _scores(documents[:start], documents[start:])
        pooled.append((ours, plain, is_spam))
        files = sorted(args.peers.glob(f"{index.parent.name}.*")) if args.peers else []
        peers = {path.suffix[1:]: _peer_scores(path) for path in files}
        rows.append((index.parent.name, *_figures(ours, plain, is_spam, list(peers.values()))))
    ours, plain, is_spam = map(np.concatenate, zip(*pooled, strict=True))
    sums = [sum(row[column] for row in rows) for column in range(1, 3 + len(peers))]
    rows.append(("all", *sums, *[""] * 2, *_calibration(ours, plain, is_spam)))
    header = "Stream", "Scored", "hamwise", *peers, "1-AUC, %", "best peer's"
    print(harness.table((*header, "Brier", "plain Bayes's", "Calibration error"), rows))

    split = [_documents(args.corpus / f"classic/spamassassin/{n}.index") for n in ("train", "test")]
    ours, _, is_spam = _scores(*split)
    print(f"spamassassin, train.index against test.index: {_fewest_errors(ours, is_spam)} errors")


def _documents(index: Path) -> list[Document]:
    return list(Sources().documents([str(index)]))


def _labelled(documents: Sequence[Document]) -> tuple[Features, np.ndarray]:
    is_spam = np.array([document.label == "spam" for document in documents])
    return features_of([document.read() for document in documents]), is_spam


def _scores(train: Sequence[Document], test: Sequence[Document]) -> tuple[np.ndarray, ...]:
    """Log odds from our learner and from plain naive Bayes on the same features, and the truth."""
    (features, is_spam), (tested, truth) = _labelled(train), _labelled(test)
    in_spam = is_spam.repeat(np.diff(features.offsets()))
    counts = [np.bincount(features.slots[side], minlength=SLOTS) for side in (~in_spam, in_spam)]
    known = counts[0] + counts[1] > 0
    ratios = np.zeros(SLOTS)
    ratios[known] = weighted.ratios(counts[0][known], counts[1][known], 1)
    plain = np.add.reduceat(ratios[tested.slots], tested.offsets()[:-1])
    prior = np.log(is_spam.sum() / (~is_spam).sum())
    return mail_training.fit(features, is_spam).weigh(tested), plain + prior, truth


def _peer_scores(path: Path) -> np.ndarray:
    return np.array([float(line.split()[1]) for line in path.read_text().splitlines()])


def _figures(
    ours: np.ndarray, plain: np.ndarray, is_spam: np.ndarray, peers: list[np.ndarray]
) -> list[object]:
    errors = [_fewest_errors(scores, is_spam) for scores in (ours, *peers)]
    areas = [100 * (1 - auc(scores, is_spam)) for scores in (ours, *peers)]
    best = f"{min(areas[1:]):.3f}" if peers else ""
    return [len(ours), *errors, f"{areas[0]:.3f}", best, *_calibration(ours, plain, is_spam)]


def _fewest_errors(scores: np.ndarray, is_spam: np.ndarray) -> int:
    cuts = np.append(np.unique(scores), np.inf)
    missed = np.sort(scores[is_spam]).searchsorted(cuts)
    flagged = (~is_spam).sum() - np.sort(scores[~is_spam]).searchsorted(cuts)
    return int((missed + flagged).min())


def _calibration(ours: np.ndarray, plain: np.ndarray, is_spam: np.ndarray) -> list[str]:
    """Both Brier scores, and our mean gap between probability and outcome over ten bins."""
    probabilities = [np.exp(-np.logaddexp(0, -log_odds)) for log_odds in (ours, plain)]
    gaps = np.bincount(np.minimum(probabilities[0] * 10, 9).astype(int), probabilities[0] - is_spam)
    briers = [f"{((probability - is_spam) ** 2).mean():.4f}" for probability in probabilities]
    return [*briers, f"{np.abs(gaps).sum() / len(is_spam):.1%}"]


if __name__ == "__main__":
    main()
