"""Running the folds of an experiment on several cores."""

import signal
from collections.abc import Callable
from typing import Any, TypeVar

Result = TypeVar("Result")

_work: Callable[[int], Any]


def each(work: Callable[[int], Result], count: int, jobs: int) -> list[Result]:
    """work(0) to work(count - 1). Workers are forked, so they share the corpus."""
    if min(count, jobs) == 1:
        return [work(number) for number in range(count)]
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    with ProcessPoolExecutor(min(count, jobs), get_context("fork"), _start, (work,)) as pool:
        return list(pool.map(_run, range(count)))


def _start(work: Callable[[int], Any]) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a fold is long, so stop at once and quietly


def _run(number: int) -> Any:
    return _work(number)
