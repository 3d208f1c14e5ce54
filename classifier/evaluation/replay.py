"""Replaying mail in arrival order: each message is scored, and then learned.

It scores and learns with the code that the daemon uses, but in memory: no store is touched.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from classifier.corpus.batches import process
from classifier.corpus.document import Document
from classifier.features.extract import Features
from classifier.layers.base import Base
from classifier.layers.copies import sketch
from classifier.layers.learner import Learner
from classifier.mail.message import read
from classifier.model import HAM_SPAM, Model


def replay(
    model: Model,
    documents: Iterable[Document],
    jobs: int = 1,
    *,
    authserv_id: str = "",
    teaches: Callable[[Document, float], bool] = lambda document, log_odds: True,
) -> Iterator[tuple[Document, float]]:
    """Each document, with its log odds before it was learned.

    One that is neither ham nor spam is only scored, as is one that `teaches` turns down.
    """
    base, learner = Base(model, authserv_id), Learner()

    def prepare(raws: list[bytes]) -> tuple[np.ndarray, Features, np.ndarray]:
        messages = [read(raw) for raw in raws]
        features = base.features(messages)
        return base.log_odds(messages, raws, features), features, sketch(features)

    for batch, (below, features, sketches) in process(prepare, documents, jobs):
        offsets = features.offsets()
        for row, document in enumerate(batch):
            rows = slice(row, row + 1)
            slots = features.slots[offsets[row] : offsets[row + 1]]
            one = (
                below[rows],
                Features(features.groups, slots, features.sizes[rows]),
                sketches[rows],
            )
            log_odds = float(learner.layer().log_odds(*one)[0])
            if document.label in HAM_SPAM and teaches(document, log_odds):
                learner.learn(*one, np.array([document.label == "spam"]))
            yield document, log_odds
