"""Training the kind of model that suits some documents, and saving it."""

from collections.abc import Iterable, Sequence
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from classifier.corpus.document import Document, labelled_only
from classifier.models.mail_model import MailModel
from classifier.models.model import Model
from classifier.study.evaluation import folds
from classifier.study.setup import Setup, is_default
from classifier.training import from_documents, overlap


class Built(NamedTuple):
    model: Model
    fingerprints: np.ndarray | None  # of the documents that it saw

    def save(self, path: Path) -> None:
        """A vocabulary holds words of the documents, so it is for its owner alone."""
        mode = 0o644 if isinstance(self.model, MailModel) else 0o600
        if self.fingerprints is None:
            self.model.save(path, mode)
        else:
            overlap.save_with(self.model, self.fingerprints, path, mode)


def build(
    documents: Iterable[Document], setup: Setup, unlabelled: Sequence[Document] = (), jobs: int = 1
) -> Built:
    documents = list(labelled_only(documents))
    if is_default(setup) and not unlabelled and from_documents.suits(documents):
        labels = np.array([document.label == "spam" for document in documents], int)
        kept = folds.sample(labels, setup.training_fraction, setup.seed)
        return Built(*from_documents.train(list(compress(documents, kept)), jobs))
    from classifier.study import experiment  # the study kit is slow to import
    from classifier.study.corpus import Corpus

    corpus = Corpus(documents, None, unlabelled, jobs)
    model, rows = experiment.train(corpus, setup)
    return Built(model, corpus.fingerprints[rows])
