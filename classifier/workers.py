"""Running work on several cores. Workers are forked, so they share memory and closures do."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Future

Job = TypeVar("Job")
Result = TypeVar("Result")

_work: Callable[[Any], Any]


@contextmanager
def forked(work: Callable[[Job], Result], jobs: int) -> Iterator[Callable[[Job], "Future[Result]"]]:
    """Gives a call that hands one job to a worker."""
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    with ProcessPoolExecutor(jobs, get_context("fork"), _start, (work,)) as pool:
        yield lambda job: pool.submit(_run, job)


def each(work: Callable[[int], Result], count: int, jobs: int) -> list[Result]:
    """work(0) to work(count - 1)."""
    if min(count, jobs) == 1:
        return [work(number) for number in range(count)]
    with forked(work, min(count, jobs)) as submit:
        return [future.result() for future in list(map(submit, range(count)))]


def _start(work: Callable[[Any], Any]) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # stop at once and quietly; the parent reports it


def _run(job: Any) -> Any:
    return _work(job)
