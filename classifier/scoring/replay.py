"""Replaying mail in arrival order: each message is scored, and then learned.

It scores and learns with the code that the daemon uses, but in memory: no store is touched.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from classifier.corpus.batches import process
from classifier.corpus.document import Document
from classifier.labels import HAM_SPAM
from classifier.layers.learner import Learner, Prepared
from classifier.layers.order import Mixed, mixed_part
from classifier.mail.identity import identity
from classifier.scoring.known import Remembered
from classifier.scoring.scorer import Scorer
from classifier.scoring.stages import Mail

# Lessons that are held, to be learned again in another order. Later ones are taken as they come.
_HELD = 2000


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
    pupil = Pupil(scorer)
    for some, (mail, identities) in process(partial(read, scorer), documents, jobs):
        for row, (document, name) in enumerate(zip(some, identities, strict=True)):
            one = mail.only(row)
            log_odds = pupil.log_odds(one)
            if document.label in HAM_SPAM and teaches(document, log_odds):
                pupil.learn(one, name, str(document.label))
            yield document, log_odds


class Pupil:
    """A scorer's stages with lessons that are kept in memory. Each Mail holds one message."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self._learner, self._known = scorer, Learner(), Remembered()
        self._labels: dict[bytes, str] = {}
        self._log: list[str] = []
        self._held: list[Prepared] = []
        self._mixed = Mixed()

    def log_odds(self, mail: Mail) -> float:
        layers = [("site", self._learner.layer())]
        return self._scorer.through(mail, layers, [self._known]).verdicts[0].log_odds

    def learn(self, mail: Mail, name: bytes, label: str, *, inferred: bool = False) -> None:
        if not mail.batch or self._labels.get(name) == label:
            return
        self._known.learn(mail.messages[0], label, inferred, name)
        due = [Prepared(mail.by_model, mail.batch, [label == "spam"], [inferred], [len(self._log)])]
        self._labels[name] = label
        self._log.append(label)
        if len(self._log) <= _HELD:
            self._held += due
            if (mixed := mixed_part(self._log)) != self._mixed:
                self._learner, self._mixed = Learner(), mixed
                due = [self._held[place] for place in mixed.places(self._log)]
        for lesson in due:
            self._learner.learn(lesson)


def read(scorer: Scorer, raws: list[bytes]) -> tuple[Mail, list[bytes]]:
    """With their identities."""
    mail = scorer.read(raws, for_layers=True)
    return mail, [identity(raw) for raw in mail.raws]
