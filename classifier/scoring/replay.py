"""Replaying mail in arrival order: each message is scored, and then learned.

It scores and learns with the code that the daemon uses, but in memory: no store is touched.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from classifier.corpus.batches import process
from classifier.corpus.document import Document
from classifier.labels import HAM_SPAM
from classifier.layers.learner import Learner
from classifier.mail.identity import identity
from classifier.scoring.scorer import Scorer
from classifier.scoring.stages import Mail


def replay(
    scorer: Scorer,
    documents: Iterable[Document],
    jobs: int = 1,
    *,
    teaches: Callable[[Document, float], bool] = lambda document, log_odds: True,
) -> Iterator[tuple[Document, float]]:
    """Each document, with its log odds before it was learned.

    One that is neither ham nor spam is only scored, as is one that `teaches` turns down. A repeat
    is no news. A repeat with the other label is learned on top of the first, which a store drops.
    """
    learner = Learner()
    labels: dict[bytes, str | None] = {}
    for some, (mail, identities) in process(partial(_read, scorer), documents, jobs):
        for row, (document, name) in enumerate(zip(some, identities, strict=True)):
            one = mail.only(row)
            log_odds = scorer.through(one, [("site", learner.layer())]).verdicts[0].log_odds
            is_news = document.label in HAM_SPAM and labels.get(name) != document.label
            if one.batch and is_news and teaches(document, log_odds):
                labels[name] = document.label
                learner.learn(one.by_model, one.batch, [document.label == "spam"])
            yield document, log_odds


def _read(scorer: Scorer, raws: list[bytes]) -> tuple[Mail, list[bytes]]:
    mail = scorer.read(raws, for_layers=True)
    return mail, [identity(raw) for raw in mail.raws]
