"""What a stage of scoring is, and the simplest ones. `Scorer.stages` puts them in order."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from classifier.features.extract import Features, named
from classifier.labels import Evidence
from classifier.layers.base import Base
from classifier.layers.batch import Batch
from classifier.mail.message import Message
from classifier.models.model import Model
from classifier.scoring.authentication import Checks

if TYPE_CHECKING:
    from classifier.layers.layer import Layer

# The string that spam filters agree to call spam, so that a setup can be tested.
GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
GTUBE_LOG_ODDS = 100.0


class Mail(NamedTuple):
    """Messages, read once for all the stages."""

    raws: Sequence[bytes]
    messages: Sequence[Message]
    checks: Sequence[Checks]
    features: Features
    by_model: list[float]  # log odds
    batch: Batch | None  # the features as layers read them, if there are any layers

    def only(self, row: int) -> "Mail":
        one = slice(row, row + 1)
        batch = self.batch and self.batch.only(row)
        return Mail(
            self.raws[one],
            self.messages[one],
            self.checks[one],
            self.features.only(row),
            self.by_model[one],
            batch,
        )


class Stage(Protocol):
    """It is pure: it never waits, and changes nothing."""

    def log_odds(self, below: list[float], mail: Mail) -> list[float]:
        """From those of the stages before it."""

    def evidence(self, below: float, mail: Mail) -> list[Evidence]:
        """For one message: terms that add up to what `log_odds` adds."""


class ByModel(NamedTuple):
    model: Model

    def log_odds(self, below: list[float], mail: Mail) -> list[float]:
        return mail.by_model

    def evidence(self, below: float, mail: Mail) -> list[Evidence]:
        return self.model.explain(mail.raws[0])


class ByLessons(NamedTuple):
    whose: str  # "site" or "user"
    layer: "Layer"
    base: Base
    threshold: float

    def log_odds(self, below: list[float], mail: Mail) -> list[float]:
        assert mail.batch
        return self.layer.log_odds(below, mail.batch, self._sure())

    def evidence(self, below: float, mail: Mail) -> list[Evidence]:
        assert mail.batch
        features = list(named(mail.messages[0], self.base.groups))
        return self.layer.evidence(self.whose, below, mail.batch, features, self._sure())

    def _sure(self) -> float:
        """A correction must get past the threshold, however high that is set."""
        return 1 - math.log(max(1 - self.threshold, 1e-17))


class ByChecks:
    def log_odds(self, below: list[float], mail: Mail) -> list[float]:
        return [
            log_odds + sum(term.weight for term in checks.terms) if checks.terms else log_odds
            for checks, log_odds in zip(mail.checks, below, strict=True)
        ]

    def evidence(self, below: float, mail: Mail) -> list[Evidence]:
        return list(mail.checks[0].terms)


class ByTestString:
    def log_odds(self, below: list[float], mail: Mail) -> list[float]:
        return [
            GTUBE_LOG_ODDS if GTUBE in message.text or GTUBE in message.subject else log_odds
            for message, log_odds in zip(mail.messages, below, strict=True)
        ]

    def evidence(self, below: float, mail: Mail) -> list[Evidence]:
        added = self.log_odds([below], mail)[0] - below
        return [Evidence("test", "GTUBE", added)] if added else []
