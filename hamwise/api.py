"""The public Python interface. It reads no settings file."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from classifier.verdict import DEFAULT_THRESHOLD, Evidence, Verdict


class Filter:
    """Scores messages as the daemon does. Threads may share one."""

    def __init__(self, model: str | Path, state: str | Path | None, threshold: float) -> None:
        # Not at the top: the command line must set numpy's environment before it is imported.
        from classifier.model import load as load_model
        from classifier.scorer import Scorer

        self._scorer = Scorer(load_model(model), str(state) if state else None, threshold=threshold)

    def classify(self, message: bytes, user: str = "") -> Verdict:
        return self._scorer.verdicts([_checked(message)], user)[0]

    def classify_all(self, messages: Iterable[bytes], user: str = "") -> Iterator[Verdict]:
        """In order, and several times as fast as one at a time."""
        stream = map(_checked, messages)
        while batch := list(islice(stream, 64)):
            yield from self._scorer.verdicts(batch, user)

    def explain(self, message: bytes, user: str = "") -> list[Evidence]:
        """Terms that add up to the log odds, the heaviest first."""
        evidence = self._scorer.explain(_checked(message), user)
        return sorted(evidence, key=lambda term: -abs(term.weight))


def load(
    model: str | Path = "",
    *,
    state: str | Path | None = None,
    threshold: float = DEFAULT_THRESHOLD,
) -> Filter:
    """A filter with a model file (default: the shipped one) and the lessons in `state`, if any.

    Raises HamwiseError if the model is missing or damaged.
    """
    return Filter(model, state, threshold)


def _checked(message: bytes) -> bytes:
    if not isinstance(message, bytes | bytearray | memoryview):
        raise TypeError(f"a message is bytes, not {type(message).__name__}; read it in binary mode")
    return bytes(message)
