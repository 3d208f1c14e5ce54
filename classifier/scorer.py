"""The one path from bytes to a verdict, which every door and command takes.

Log odds = base model + site layer + user layer. Scoring reads the layers' files and never the
store, and goes on without a layer that it cannot read. Threads may share a Scorer.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from classifier.errors import UsageError
from classifier.features.extract import named
from classifier.layers.base import Base
from classifier.mail.message import Message, read
from classifier.model import HAM_SPAM, Model
from classifier.verdict import DEFAULT_THRESHOLD, Evidence, Verdict, judge

if TYPE_CHECKING:
    from classifier.layers.deriving import Deriver
    from classifier.layers.layer import Layer

# The string that spam filters agree to call spam, so that a setup can be tested.
GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
GTUBE_LOG_ODDS = 100.0


class Scorer:
    """A model, plus what the site and each user have taught in the `state` folder."""

    def __init__(
        self,
        model: Model,
        state: str | None = None,
        *,
        threshold: float = DEFAULT_THRESHOLD,
        authserv_id: str = "",
        cache_mb: int = 8,
    ) -> None:
        if model.classes != HAM_SPAM:
            raise UsageError(f"the model sorts {', '.join(model.classes)}; use a ham/spam one")
        self.model = model
        self.threshold = threshold
        self._base = Base(model, authserv_id)
        self._folder = None
        if state:
            from classifier.layers.folder import Folder  # filter.py has no time to spare

            self._folder = Folder(state, self._base, cache_mb)
        self._deriver: Deriver | None = None
        # A correction must get past the threshold, however high that is set.
        self._sure = 1 - math.log(max(1 - threshold, 1e-17))

    def verdicts(self, raws: Sequence[bytes], user: str = "") -> list[Verdict]:
        """With no user, the site's lessons alone count."""
        if not raws:
            return []
        messages = [read(raw) for raw in raws]
        if layers := self._layers(user):
            scores, batch = self._base.for_layers(messages, raws)
            for _, layer in layers:
                scores = layer.log_odds(scores, batch, self._sure)
        else:
            scores = self._base.log_odds(messages, raws)
        return [
            judge(GTUBE_LOG_ODDS if is_gtube(message) else log_odds, self.threshold)
            for message, log_odds in zip(messages, scores, strict=True)
        ]

    def explain(self, raw: bytes, user: str = "") -> list[Evidence]:
        """Terms that add up to the log odds."""
        message = read(raw)
        if is_gtube(message):
            return [Evidence("test", "GTUBE", GTUBE_LOG_ODDS)]
        terms = self._base.evidence(raw, message)
        if layers := self._layers(user):
            below, batch = self._base.for_layers([message], [raw])
            features = list(named(message, self._base.groups))
            for name, layer in layers:
                terms += layer.evidence(name, below[0], batch, features, self._sure)
                below = layer.log_odds(below, batch, self._sure)
        return terms

    def refresh(self) -> None:
        """Bring the derived weights up to date with the lessons. It may take long.

        Raises StoreError if the store or the state folder cannot be used.
        """
        if self._folder:
            from classifier.layers.deriving import Deriver  # the pipe filter seldom needs SQLite

            self._deriver = self._deriver or Deriver(self._folder)
            self._deriver.refresh()

    def is_behind(self) -> bool:
        """Whether `refresh` may have work, as after a change of model. It takes microseconds."""
        return self._folder is not None and self._folder.is_behind()

    def _layers(self, user: str) -> list[tuple[str, "Layer"]]:
        return self._folder.layers(user) if self._folder else []


def is_gtube(message: Message) -> bool:
    return GTUBE in message.text or GTUBE in message.subject
