"""Writing verdicts into the history at once. The pipe filter imports this, so it stays light."""

from collections.abc import Sequence

from milter.filtering.history import notes, writing
from milter.filtering.screening import Screened, Screener


def record(
    screener: Screener, screened: Screened, *, when: float | None = None, patience: float = 0.2
) -> None:
    """For a process with no daemon behind it. Raises StoreError."""
    if screener.settings.history_days:
        write(screener, [notes.of_verdict(screened, when)], patience)
    writing.trim(screener.settings, patience)


def write(screener: Screener, some: Sequence[bytes], patience: float) -> None:
    news = notes.news(some, screener.scorer.model, screener.users)
    writing.add(screener.settings, news, patience)
