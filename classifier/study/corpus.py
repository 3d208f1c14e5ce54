"""The documents of a study, read and tokenised once however many set-ups are tried on them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np

from classifier.corpus import batches
from classifier.corpus.document import Document, labelled_only
from classifier.errors import DataError
from classifier.features.extract import Features, join
from classifier.study import terms, words
from classifier.study.reading import Reading
from classifier.study.setup import Setup
from classifier.training import from_documents
from classifier.training.overlap import fingerprints

Result = TypeVar("Result")


class Corpus:
    """The labelled documents come first, then the test set if it is apart, then the unlabelled."""

    def __init__(
        self,
        labelled: Iterable[Document],
        test: Iterable[Document] | None = None,
        unlabelled: Iterable[Document] = (),
        jobs: int = 1,
    ) -> None:
        parts = (
            list(labelled_only(labelled)),
            [] if test is None else list(labelled_only(test)),
            [document._replace(label=None) for document in unlabelled],
        )
        trained, tested = ({str(one.label) for one in part} for part in parts[:2])
        if tested and trained.isdisjoint(tested):
            raise DataError(
                f"training has the classes {', '.join(sorted(trained)[:5])}, but the test "
                f"documents are labelled {', '.join(sorted(tested)[:5])}",
                f"say which is which, as in --relabel {min(tested)}={min(trained)}",
            )
        self.documents = [document for part in parts for document in part]
        ends = np.cumsum([len(part) for part in parts])
        self.labelled, self.test, self.unlabelled = np.split(np.arange(ends[-1]), ends[:2])
        self.classes = tuple(sorted({one.label for one in self.documents if one.label}))
        numbers = {label: number for number, label in enumerate(self.classes)}
        self.labels = np.array([numbers.get(one.label or "", -1) for one in self.documents])
        self.jobs = jobs
        self.shows_progress = True
        self._words: dict[Reading, words.Words] = {}
        self._terms: dict[object, terms.Terms] = {}
        self._fingerprints: np.ndarray | None = None

    def terms(self, setup: Setup) -> terms.Terms:
        key = counted_by(setup)
        if key not in self._terms:
            self._terms.clear()  # counts are large, and quick to make again from the tokens
            self._terms[key] = terms.count_terms(self._tokenised(Reading.of(setup)), setup)
        return self._terms[key]

    @cached_property
    def is_mail(self) -> bool:
        return from_documents.is_mail(self.documents)

    @cached_property
    def mail_features(self) -> Features:
        return join(list(self._each_batch(from_documents.features_of)))

    @property
    def fingerprints(self) -> np.ndarray:
        if self._fingerprints is None:
            self._fingerprints = np.concatenate(list(self._each_batch(fingerprints)))
        return self._fingerprints

    def _tokenised(self, reading: Reading) -> words.Words:
        def work(raws: Sequence[bytes]) -> words.Words:
            return words.tokenise([reading.text(raw) for raw in raws], reading.alphabet)

        if reading not in self._words:
            self._words[reading] = words.join(self._each_batch(work))
        return self._words[reading]

    def _each_batch(self, work: Callable[[Sequence[bytes]], Result]) -> Iterator[Result]:
        """Takes the fingerprints on the way, which saves reading the files again."""
        shown, prints = batches.with_progress(self.documents, "Reading"), []
        documents = shown if self.shows_progress else self.documents
        done = batches.process(lambda raws: (work(raws), fingerprints(raws)), documents, self.jobs)
        for _, (result, own) in done:
            prints.append(own)
            yield result
        self._fingerprints = np.concatenate(prints)


def counted_by(setup: Setup) -> tuple[object, ...]:
    """Set-ups that agree in this have the same counts."""
    return Reading.of(setup), terms.settings_of(setup)
