"""The one path from bytes to a verdict, which every door, command and replay takes.

Scoring reads the layers' files and never the store, and goes on without a layer that it cannot
read. Threads may share a Scorer.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from classifier.errors import UsageError
from classifier.labels import HAM_SPAM, Evidence, Proof
from classifier.layers.base import Base
from classifier.layers.batch import Batch
from classifier.mail import verdicts
from classifier.mail.message import Message, read
from classifier.models.model import Model
from classifier.scoring.authentication import UNCHECKED, Checks, checks_of
from classifier.scoring.scores import Scores, Step
from classifier.scoring.stages import ByChecks, ByLessons, ByModel, ByTestString, Mail, Stage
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
            ByChecks(),
            ByTestString(),
        ]

    def read(
        self, raws: Sequence[bytes], looked_up: Sequence[Checks] = (), *, for_layers: bool
    ) -> Mail:
        if self._subject_tag:
            raws = [verdicts.untagged(raw, self._subject_tag) for raw in raws]
        messages, checks = [read(raw) for raw in raws], looked_up or [UNCHECKED] * len(raws)
        if looked_up or self._authserv_id:
            pairs = zip(messages, checks, strict=True)
            checks = [checks_of(message, found, self._authserv_id) for message, found in pairs]
            messages = [m._replace(proof=c.proof) for m, c in zip(messages, checks, strict=True)]
        features = self._base.features(messages, for_layers=for_layers)
        batch = None
        if for_layers:
            batch = Batch.of(features, [m.sender for m in messages], [m.proof for m in messages])
        by_model = self._base.log_odds(features, messages, raws)
        return Mail(raws, messages, checks, features, by_model, batch)

    def through(self, mail: Mail, layers: Layers) -> Scores:
        steps, log_odds = [], [0.0] * len(mail.messages)
        for stage in self.stages(layers):
            steps.append(Step(stage, log_odds, log_odds := stage.log_odds(log_odds, mail)))
        return Scores(mail, steps, [judge(one, self.threshold) for one in log_odds], self.threshold)

    def score(
        self, raws: Sequence[bytes], user: str = "", looked_up: Sequence[Checks] = ()
    ) -> Scores:
        """With no user, the site's lessons alone count. `looked_up` lies beside `raws`."""
        layers = self._layers(user)
        return self.through(self.read(raws, looked_up, for_layers=bool(layers)), layers)

    def verdicts(self, raws: Sequence[bytes], user: str = "") -> list[Verdict]:
        return self.score(raws, user).verdicts if raws else []

    def explain(self, raw: bytes, user: str = "") -> list[Evidence]:
        return self.score([raw], user).evidence(0)

    def threshold_for(self, user: str) -> float:
        return self.threshold

    def knows_forwarder(self, user: str, domain: str) -> bool:
        return False

    def hashed(self, messages: Sequence[Message]) -> list[bytes]:
        """All that layers can learn from the messages, with no readable text."""
        from classifier.lessons import hashed

        features = self._base.features(messages, for_layers=True)
        return hashed.pack(features, [m.proof for m in messages], [m.sender for m in messages])

    def proof_of(self, raw: bytes) -> Proof:
        """By the site's own Authentication-Results."""
        return checks_of(read(raw), UNCHECKED, self._authserv_id).proof if self._authserv_id else ""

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
