"""What a classifier made of each test document, beside the truth."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from classifier.corpus import batches
from classifier.corpus.document import Document
from classifier.errors import DataError
from classifier.labels import HAM_SPAM
from classifier.scoring.verdict import judge


@dataclass(frozen=True)
class Predictions:
    classes: tuple[str, ...]
    sources: list[str]
    truth: np.ndarray  # places in `classes`
    scores: np.ndarray  # natural-log probabilities, a column per class
    baseline: np.ndarray | None = None  # training's largest class, if known
    seen: np.ndarray | None = None  # whether each was also trained on, if known
    fold: np.ndarray | None = None
    vocabulary: int = 0

    @cached_property
    def guesses(self) -> np.ndarray:
        """The likeliest class. Even odds are spam, as in a verdict."""
        guesses: np.ndarray = self.scores.argmax(axis=1)
        return (self.log_odds >= 0).astype(int) if self.classes == HAM_SPAM else guesses

    @cached_property
    def right(self) -> np.ndarray:
        right: np.ndarray = self.guesses == self.truth
        return right

    @property
    def accuracy(self) -> float:
        return float(self.right.mean())

    @property
    def log_odds(self) -> np.ndarray:
        """Of the second class over the first."""
        log_odds: np.ndarray = self.scores[:, 1] - self.scores[:, 0]
        return log_odds

    def records(self, threshold: float) -> Iterator[dict[str, Any]]:
        """A JSON object for each document. The score of an impossible class is null."""
        rows = zip(self.sources, self.truth, self.guesses, self.scores.tolist(), strict=True)
        for source, truth, guess, scores in rows:
            record: dict[str, Any] = {"source": source, "label": self.classes[guess]}
            if self.classes == HAM_SPAM:
                record |= judge(scores[1] - scores[0], threshold)._asdict()
            finite = [score if score > -np.inf else None for score in scores]
            yield record | {
                "true_label": self.classes[truth],
                "correct": bool(truth == guess),
                "scores": dict(zip(self.classes, finite, strict=True)),
            }


def ham_spam_scores(log_odds: np.ndarray | Sequence[float]) -> np.ndarray:
    scores: np.ndarray = -np.logaddexp(0, np.outer(log_odds, [1, -1]))
    return scores


def of_model(
    score: Callable[[list[bytes]], np.ndarray],
    known: tuple[str, ...],
    documents: Iterable[Document],
    was_trained_on: Callable[[list[bytes]], np.ndarray] | None,
    jobs: int,
) -> Predictions:
    """From a model that is already trained, whose `score` has a column for each `known` class."""

    def work(raws: list[bytes]) -> tuple[np.ndarray, np.ndarray]:
        seen = was_trained_on(raws) if was_trained_on else np.zeros(0)
        return score(raws), seen

    sources, labels, results = [], [], []
    for batch, result in batches.process(work, batches.with_progress(documents, "Testing"), jobs):
        sources += [document.source for document in batch]
        labels += [document.label or "" for document in batch]
        results.append(result)
    if set(known).isdisjoint(labels):
        raise DataError(
            f"the model sorts {', '.join(known)}, but the documents are labelled "
            f"{', '.join(sorted(set(labels))[:5])}",
            "give --relabel, another --model, or --folds",
        )
    classes = tuple(sorted({*known, *labels}))
    numbers = {name: number for number, name in enumerate(classes)}
    scores = np.full((len(labels), len(classes)), -np.inf)
    scores[:, [numbers[name] for name in known]] = np.concatenate([r[0] for r in results])
    seen = np.concatenate([r[1] for r in results]) if was_trained_on else None
    return Predictions(classes, sources, np.array([numbers[x] for x in labels]), scores, seen=seen)
