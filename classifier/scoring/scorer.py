"""The one path from bytes to a verdict, which every door, command and replay takes.

Scoring reads the files of layers and digests and never the store, and goes on without one that it
cannot read. Threads may share a Scorer.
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
    from classifier.scoring.known import Known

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
        self._learned, self._digests = None, None
        if state:
            from classifier.layers.learned import Learned  # filter.py has no time to spare
            from classifier.scoring.digests import Digests

            self._learned = Learned(state, self._base, cache_mb, read_only)
            self._digests = Digests(state, read_only)

    def stages(self, layers: Layers, known: Sequence["Known"] = ()) -> list[Stage]:
        """`known` has the user's senders and rules before the site's."""
        threshold = self._threshold(known)
        return [
            ByModel(self.model),
            *(ByLessons(whose, layer, self._base, threshold) for whose, layer in layers),
            ByChecks(),
            *(_by_sender(known, threshold) if known else ()),
            ByTestString(),
        ]

    def read(
        self, raws: Sequence[bytes], looked_up: Sequence[Checks] = (), *, for_layers: bool
    ) -> Mail:
        if self._subject_tag:
            raws = [verdicts.untagged(raw, self._subject_tag) for raw in raws]
        messages, checks = [read(raw) for raw in raws], looked_up or [UNCHECKED] * len(raws)
        if looked_up or self._authserv_id:
            pairs = zip(raws, checks, strict=True)
            checks = [checks_of(raw, found, self._authserv_id) for raw, found in pairs]
            messages = [m._replace(proof=c.proof) for m, c in zip(messages, checks, strict=True)]
        features = self._base.features(messages, for_layers=for_layers)
        batch = None
        if for_layers:
            batch = Batch.of(features, [m.sender for m in messages], [m.proof for m in messages])
        by_model = self._base.log_odds(features, messages, raws)
        return Mail(raws, messages, checks, features, by_model, batch)

    def through(self, mail: Mail, layers: Layers, known: Sequence["Known"] = ()) -> Scores:
        steps, log_odds = [], [0.0] * len(mail.messages)
        for stage in self.stages(layers, known):
            steps.append(Step(stage, log_odds, log_odds := stage.log_odds(log_odds, mail)))
        threshold = self._threshold(known)
        return Scores(mail, steps, [judge(one, threshold) for one in log_odds], threshold)

    def score(
        self, raws: Sequence[bytes], user: str = "", looked_up: Sequence[Checks] = ()
    ) -> Scores:
        """With no user, the site's lessons alone count. `looked_up` lies beside `raws`."""
        layers = self._layers(user)
        mail = self.read(raws, looked_up, for_layers=bool(layers))
        return self.through(mail, layers, self._known(user))

    def verdicts(self, raws: Sequence[bytes], user: str = "") -> list[Verdict]:
        return self.score(raws, user).verdicts if raws else []

    def explain(self, raw: bytes, user: str = "") -> list[Evidence]:
        return self.score([raw], user).evidence(0)

    def knows_forwarder(self, user: str, domain: str) -> bool:
        """Whether the latest lesson on mail with that domain's ARC seal called it good."""
        from classifier.scoring.known import trusts_forwarder

        return trusts_forwarder(self._known(user), domain)

    def hashed(self, messages: Sequence[Message]) -> list[bytes]:
        """All that layers can learn from the messages, with no readable text."""
        from classifier.lessons import hashed

        features = self._base.features(messages, for_layers=True)
        return hashed.pack(features, [m.proof for m in messages], [m.sender for m in messages])

    def proof_of(self, raw: bytes) -> Proof:
        """By the site's own Authentication-Results."""
        return checks_of(raw, UNCHECKED, self._authserv_id).proof if self._authserv_id else ""

    def refresh(self, jobs: int = 1) -> None:
        """Bring the digests and the derived weights up to date with the store. It may take long.

        Raises StoreError if the store or the state folder cannot be used.
        """
        if self._learned and self._digests:
            try:
                self._digests.refresh()
            finally:  # the layers have their own answer to a damaged store
                self._learned.refresh(jobs)

    def is_behind(self) -> bool:
        """Whether `refresh` may have work, as after a change of model. It takes microseconds."""
        return any(one and one.is_behind() for one in (self._learned, self._digests))

    def _layers(self, user: str) -> Layers:
        return self._learned.layers(user) if self._learned else []

    def _known(self, user: str) -> Sequence["Known"]:
        return self._digests.known(user) if self._digests else ()

    def _threshold(self, known: Sequence["Known"]) -> float:
        for one in known:
            if one.threshold is not None:
                return one.threshold
        return self.threshold


def _by_sender(known: Sequence["Known"], threshold: float) -> list[Stage]:
    from classifier.scoring.known import ByRules, ByStanding  # filter.py knows no senders

    has_rules = any(one.rules for one in known)
    return [ByStanding(known, threshold), *([ByRules(known)] if has_rules else [])]
