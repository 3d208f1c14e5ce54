"""Replaying mail in arrival order: each message is scored, and then learned.

It scores and learns with the code that the daemon uses, but in memory: no store is touched.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from classifier.corpus.batches import process
from classifier.corpus.document import Document
from classifier.layers.base import Base
from classifier.layers.batch import Batch
from classifier.layers.learner import Learner
from classifier.lessons.identity import identity
from classifier.mail.message import read
from classifier.model import HAM_SPAM, Model
from classifier.scorer import GTUBE_LOG_ODDS, is_gtube


class _Prepared(NamedTuple):
    below: list[float]
    batch: Batch
    identities: list[bytes]
    is_gtube: list[bool]


def replay(
    model: Model,
    documents: Iterable[Document],
    jobs: int = 1,
    *,
    authserv_id: str = "",
    teaches: Callable[[Document, float], bool] = lambda document, log_odds: True,
) -> Iterator[tuple[Document, float]]:
    """Each document, with its log odds before it was learned.

    One that is neither ham nor spam is only scored, as is one that `teaches` turns down. A repeat
    is no news. A repeat with the other label is learned on top of the first, which a store drops.
    """
    learner = Learner()
    labels: dict[bytes, str | None] = {}
    for mail, prepared in process(partial(_prepare, Base(model, authserv_id)), documents, jobs):
        for row, (document, name) in enumerate(zip(mail, prepared.identities, strict=True)):
            below, batch = [prepared.below[row]], prepared.batch.only(row)
            (log_odds,) = learner.layer().log_odds(below, batch)
            log_odds = GTUBE_LOG_ODDS if prepared.is_gtube[row] else log_odds
            is_news = document.label in HAM_SPAM and labels.get(name) != document.label
            if is_news and teaches(document, log_odds):
                labels[name] = document.label
                learner.learn(below, batch, [document.label == "spam"])
            yield document, log_odds


def _prepare(base: Base, raws: list[bytes]) -> _Prepared:
    messages = [read(raw) for raw in raws]
    below, batch = base.for_layers(messages, raws)
    return _Prepared(below, batch, [*map(identity, raws)], [*map(is_gtube, messages)])
