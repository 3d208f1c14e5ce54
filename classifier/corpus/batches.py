"""Working through a stream of documents in batches, on several cores, in order."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, TypeVar

from classifier import workers
from classifier.corpus.document import Document

if TYPE_CHECKING:
    from concurrent.futures import Future

Result = TypeVar("Result")

# Batches start small, so that a short job is spread over the cores too. In a long one they grow,
# so that the tables of weights are fetched into the cache less often.
BATCH, _LARGEST = 96, 672
_BATCH_BYTES = 8 * 1024 * 1024


def process(
    work: Callable[[list[bytes]], Result],
    documents: Iterable[Document],
    jobs: int,
    read: Callable[[Document], bytes] = Document.original,
) -> Iterator[tuple[list[Document], Result]]:
    """Each batch, with what `work` makes of its bytes."""
    # Once it has freed a large block, glibc keeps smaller ones instead of giving each batch's
    # arrays back to the kernel (mallopt(3), M_MMAP_THRESHOLD). That saves a sixth of the time.
    bytes(30_000_000)
    run = partial(_run, work, read)
    batches = _batches(iter(documents), jobs)
    first = list(islice(batches, 4))
    batches = chain(first, batches)
    runs: Iterator[tuple[list[Document], list[tuple[int, Result]]]]
    if jobs == 1 or len(first) < 4:
        runs = ((batch, run(batch)) for batch in batches)
    else:
        runs = _in_workers(run, batches, jobs)
    for batch, results in runs:
        at = 0
        for count, result in results:
            yield batch[at : at + count], result
            at += count


def with_progress(documents: Iterable[Document], doing: str) -> Iterator[Document]:
    """Shows a bar on a terminal, once the job has proved long enough to need one."""
    documents = iter(documents)
    yield from islice(documents, 4 * BATCH)
    if not sys.stderr.isatty():
        yield from documents
        return
    from rich import console, progress

    # A stream's length is not known, so the bar pulses beside a count.
    columns = doing, progress.BarColumn(), "{task.completed:,} read", progress.TimeElapsedColumn()
    terminal = console.Console(stderr=True)
    with progress.Progress(
        *columns, console=terminal, transient=True, redirect_stdout=False, auto_refresh=False
    ) as bar:
        task = bar.add_task(doing, total=None)
        for count, document in enumerate(documents, 4 * BATCH):
            if count % (4 * BATCH) == 0:  # no refresh thread, since we fork
                bar.update(task, completed=count, refresh=True)
            yield document


def _batches(documents: Iterator[Document], jobs: int) -> Iterator[list[Document]]:
    batch, size, most = [], 0, BATCH
    for count, document in enumerate(documents):
        batch.append(document)
        size += len(document.data or b"")
        if len(batch) == most or size > _BATCH_BYTES:
            yield batch
            batch, size, most = [], 0, min(max(count // (8 * jobs), BATCH), _LARGEST)
    if batch:
        yield batch


def _run(
    work: Callable[[list[bytes]], Result], read: Callable[[Document], bytes], batch: list[Document]
) -> list[tuple[int, Result]]:
    """In several steps where the files are large, to bound the memory."""
    results, raws, size = [], [], 0
    for document in batch:
        raws.append(raw := read(document))
        size += len(raw)
        if size > _BATCH_BYTES or document is batch[-1]:
            results.append((len(raws), work(raws)))
            raws, size = [], 0
    return results


def _in_workers(
    run: Callable[[list[Document]], list[tuple[int, Result]]],
    batches: Iterator[list[Document]],
    jobs: int,
) -> Iterator[tuple[list[Document], list[tuple[int, Result]]]]:
    waiting: deque[tuple[list[Document], Future[list[tuple[int, Result]]]]] = deque()
    with workers.forked(run, jobs) as submit:
        for batch in batches:
            waiting.append((batch, submit(batch)))
            if len(waiting) > 4 * jobs:
                done, future = waiting.popleft()
                yield done, future.result()
        for done, future in waiting:
            yield done, future.result()
