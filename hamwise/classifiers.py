"""The Python interface to training, and to models of any classes."""

import math
import os
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from classifier.errors import UsageError

if TYPE_CHECKING:
    from classifier.corpus.document import Document
    from classifier.study.building import Built

Text = str | bytes  # plain text, or a message with its headers


class Prediction(NamedTuple):
    label: str  # the likeliest class
    probabilities: dict[str, float]


class Classifier:
    """A model alone, with no lessons. Threads may share one."""

    def __init__(self, built: "Built") -> None:
        self._built = built
        self.classes = built.model.classes

    def predict(self, document: Text) -> Prediction:
        return next(self.predict_all([document]))

    def predict_all(self, documents: Iterable[Text]) -> Iterator[Prediction]:
        """In order, and several times as fast as one at a time."""
        stream = (document.read() for document in _documents(documents))
        while batch := list(islice(stream, 256)):
            for scores in self._built.model.scores(batch).tolist():
                chances = dict(zip(self.classes, map(math.exp, scores), strict=True))
                yield Prediction(self.classes[scores.index(max(scores))], chances)

    def save(self, path: str | Path) -> None:
        """Writes a file for `load_classifier` and for any command's --model."""
        self._built.save(Path(path))


def train(
    documents: Iterable[Text] | os.PathLike[str] | str,
    labels: Iterable[object] | None = None,
    **settings: object,
) -> Classifier:
    """From documents and a label for each, or from the path of any labelled SOURCE.

    `settings` are the set-up flags of `hamwise train`, as in learner="softmax", strip=["digits"].
    Raises HamwiseError for a setting or a corpus that makes no sense.
    """
    from classifier.corpus.sources import Sources
    from classifier.study import building, setup

    choices = dict(setup.parse(name, _as_typed(value)) for name, value in settings.items())
    chosen = setup.resolve(choices)
    setup.check_used(choices, [chosen])
    if labels is None:
        if not isinstance(documents, str | os.PathLike):
            raise UsageError("documents need labels", "give them as the second argument")
        return Classifier(building.build(Sources().documents([os.fspath(documents)]), chosen))
    if isinstance(documents, os.PathLike):
        raise UsageError("a path brings its own labels", "leave out the second argument")
    given, names = list(_documents(documents)), list(labels)
    if len(given) != len(names):
        raise UsageError(f"{len(given):,} documents cannot have {len(names):,} labels")
    # None and NaN are how a data frame spells an empty cell.
    spelt = ("" if name is None or name != name else str(name) for name in names)
    labelled = (one._replace(label=name) for one, name in zip(given, spelt, strict=True))
    return Classifier(building.build(labelled, chosen))


def load_classifier(path: str | Path) -> Classifier:
    """Raises HamwiseError if the file is missing or damaged."""
    from classifier import loading
    from classifier.study.building import Built
    from classifier.training import overlap

    return Classifier(Built(loading.load(path), overlap.saved_in(Path(path))))


def _documents(texts: Iterable[Text]) -> Iterator["Document"]:
    from classifier.corpus.document import Document, text_document

    if isinstance(texts, str | bytes):
        raise TypeError("expected several documents, and got one; put it in a list")
    for number, text in enumerate(texts, 1):
        if isinstance(text, str):
            yield text_document(f"document {number}", None, text)
        elif isinstance(text, bytes):
            yield Document(f"document {number}", None, text)
        else:
            raise TypeError(f"document {number} is {type(text).__name__}, not str or bytes")


def _as_typed(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return ",".join(value) or "none" if isinstance(value, list | tuple | set) else str(value)
