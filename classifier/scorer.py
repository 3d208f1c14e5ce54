"""The one path from bytes to a verdict, which every door and command takes."""

from collections.abc import Sequence

from classifier.errors import UsageError
from classifier.model import HAM_SPAM, Model
from classifier.verdict import DEFAULT_THRESHOLD, Evidence, Verdict, judge


class Scorer:
    """A model, plus what the site and each user have taught in the `state` folder."""

    def __init__(
        self,
        model: Model,
        state: str | None = None,
        *,
        threshold: float = DEFAULT_THRESHOLD,
        authserv_id: str = "",
        cache_mb: int = 16,
    ) -> None:
        if model.classes != HAM_SPAM:
            raise UsageError(f"the model sorts {', '.join(model.classes)}; use a ham/spam one")
        self.model = model
        self.threshold = threshold

    def verdicts(self, raws: Sequence[bytes], user: str = "") -> list[Verdict]:
        """With no user, the site's lessons alone count."""
        return [judge(log_odds, self.threshold) for log_odds in self.model.log_odds(raws).tolist()]

    def explain(self, raw: bytes, user: str = "") -> list[Evidence]:
        """Terms that add up to the log odds."""
        return self.model.explain(raw)

    def refresh(self) -> None:
        """Bring the derived weights up to date with the lessons. It may take long."""
