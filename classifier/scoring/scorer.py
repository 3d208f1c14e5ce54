"""The one path from bytes to a verdict, which every door, command and replay takes.

Scoring reads the layers' files and never the store, and goes on without a layer that it cannot
read. Threads may share a Scorer.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from classifier.errors import UsageError
from classifier.labels import HAM_SPAM, Evidence
from classifier.layers.base import Base
from classifier.mail import verdicts
from classifier.mail.message import read
from classifier.models.model import Model
from classifier.scoring.authentication import ByAuthentication
from classifier.scoring.stages import ByLessons, ByModel, ByTestString, Mail, Stage
from classifier.scoring.verdict import DEFAULT_THRESHOLD, Verdict, judge

if TYPE_CHECKING:
    from classifier.layers.layer import Layer

Layers = Sequence[tuple[str, "Layer"]]  # lowest first, each with whose it is


class Scorer:
    """A model, plus what the site and each user have taught in the `state` folder."""

    def __init__(
        self,
        model: Model,
        state: str | None = None,
        *,
        threshold: float = DEFAULT_THRESHOLD,
        authserv_id: str = "",
        subject_tag: str = "",
        cache_mb: int = 8,
        read_only: bool = False,
    ) -> None:
        """If it is `read_only`, `refresh` derives into a temporary folder."""
        if model.classes != HAM_SPAM:
            raise UsageError(f"the model sorts {', '.join(model.classes)}", "use a ham/spam one")
        self.model = model
        self.threshold = threshold
        self._authserv_id, self._subject_tag = authserv_id, subject_tag
        self._base = Base(model)
        self._learned = None
        if state:
            from classifier.layers.learned import Learned  # filter.py has no time to spare

            self._learned = Learned(state, self._base, cache_mb, read_only)

    def stages(self, layers: Layers) -> list[Stage]:
        return [
            ByModel(self.model),
            *(ByLessons(whose, layer, self._base, self.threshold) for whose, layer in layers),
            *([ByAuthentication(self._authserv_id)] if self._authserv_id else []),
            ByTestString(),
        ]

    def read(self, raws: Sequence[bytes], *, features: bool) -> Mail:
        if self._subject_tag:
            raws = [verdicts.untagged(raw, self._subject_tag) for raw in raws]
        messages = [read(raw) for raw in raws]
        if features:
            return Mail(raws, messages, *self._base.for_layers(messages, raws))
        return Mail(raws, messages, self._base.log_odds(messages, raws), None)

    def log_odds(self, mail: Mail, layers: Layers) -> list[float]:
        scores: list[float] = []
        for stage in self.stages(layers):
            scores = stage.log_odds(scores, mail)
        return scores

    def verdicts(self, raws: Sequence[bytes], user: str = "") -> list[Verdict]:
        """With no user, the site's lessons alone count."""
        if not raws:
            return []
        layers = self._layers(user)
        scores = self.log_odds(self.read(raws, features=bool(layers)), layers)
        return [judge(log_odds, self.threshold) for log_odds in scores]

    def explain(self, raw: bytes, user: str = "") -> list[Evidence]:
        """Terms that add up to the log odds."""
        layers, below, terms = self._layers(user), [0.0], []
        mail = self.read([raw], features=bool(layers))
        for stage in self.stages(layers):
            terms += stage.evidence(below[0], mail)
            below = stage.log_odds(below, mail)
        return terms

    def refresh(self) -> None:
        """Bring the derived weights up to date with the lessons. It may take long.

        Raises StoreError if the store or the state folder cannot be used.
        """
        if self._learned:
            self._learned.refresh()

    def is_behind(self) -> bool:
        """Whether `refresh` may have work, as after a change of model. It takes microseconds."""
        return self._learned is not None and self._learned.is_behind()

    def _layers(self, user: str) -> Layers:
        return self._learned.layers(user) if self._learned else []
