"""The public Python interface. It reads no settings file."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from classifier.errors import StoreError, UsageError
from classifier.labels import Evidence
from classifier.lessons.users import SITE, Users
from classifier.scoring.verdict import DEFAULT_THRESHOLD, Verdict

if TYPE_CHECKING:
    from classifier.scoring.scorer import Scorer


class Filter:
    """Scores messages as the daemon does. Threads may share one."""

    def __init__(
        self, model: str | Path, state: str | Path | None, threshold: float, authserv_id: str = ""
    ) -> None:
        # Not at the top: the command line must set numpy's environment before it is imported.
        from classifier.loading import load as load_model
        from classifier.scoring.scorer import Scorer

        if not 0.5 <= threshold <= 1:
            raise UsageError(
                f"a threshold is a probability from 0.5 to 1, not {threshold!r}",
                "write 95% as 0.95",
            )
        self._users = Users()
        folder = str(state) if state else None
        self._scorer = Scorer(
            load_model(model), folder, threshold=threshold, authserv_id=authserv_id, read_only=True
        )

    def classify(self, message: bytes, user: str = "") -> Verdict:
        return self._current().verdicts([_checked(message)], self._user(user))[0]

    def classify_all(self, messages: Iterable[bytes], user: str = "") -> Iterator[Verdict]:
        """In order, and several times as fast as one at a time."""
        stream = map(_checked, messages)
        while batch := list(islice(stream, 64)):
            yield from self._current().verdicts(batch, self._user(user))

    def explain(self, message: bytes, user: str = "") -> list[Evidence]:
        """Terms that add up to the log odds, the heaviest first."""
        evidence = self._current().explain(_checked(message), self._user(user))
        return sorted(evidence, key=lambda term: -abs(term.weight))

    def _user(self, spelling: str) -> str:
        return self._users.name(spelling) if spelling else SITE

    def _current(self) -> "Scorer":
        if self._scorer.is_behind():
            with suppress(StoreError):  # as at the doors, a bad store leaves the mail to the model
                self._scorer.refresh()
        return self._scorer


def load(
    model: str | Path = "",
    *,
    state: str | Path | None = None,
    threshold: float = DEFAULT_THRESHOLD,
    authserv_id: str = "",
) -> Filter:
    """A filter with a model file (default: the shipped one) and the lessons in `state`, if any.

    `authserv_id` names the server whose Authentication-Results headers are to be believed.
    Raises HamwiseError if the model is missing or damaged, or the threshold is out of range.
    """
    return Filter(model, state, threshold, authserv_id)


def _checked(message: bytes) -> bytes:
    if not isinstance(message, bytes | bytearray | memoryview):
        raise TypeError(f"a message is bytes, not {type(message).__name__}; read it in binary mode")
    return bytes(message)
