"""How soon the watcher tags new mail: at rest, during a bulk move, and among many users.

    python -m benchmarks.watcher_scale CORPUS

The delay runs from the rename into new/ until the file has been replaced by its tagged copy.
Memory (PSS), threads and CPU time are those of the daemon's process that holds the watcher.
"""

import os
import statistics
import tempfile
import time
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path

import psutil

from benchmarks import harness
from classifier.lessons.opening import open_store
from tests.support.daemon import daemon
from tests.support.maildirs import Maildir

HEADER = [
    "Case",
    "Start, s",
    "Work, s",
    "Watcher's CPU, s",
    "Median delay, ms",
    "95%",
    "Worst",
    "Peak MiB",
    "Threads",
]


class Trial:
    def __init__(self, folder, samples):
        self.folder, self.samples, self.numbers = folder, samples, count()
        self.delays, self.memory, self.threads = [], [], []

    def message(self):
        number = next(self.numbers)
        return b"Sender: %d@example.net\n" % number + self.samples[number % len(self.samples)]

    @contextmanager
    def serving(self, maildir):
        started = time.perf_counter()
        with daemon("--maildir", maildir, "--state", self.folder / "state") as running:
            self.keeper = psutil.Process(*running.children("keeper"))
            busy = None
            while busy != (busy := _watcher_cpu(self.keeper)):  # the first rescan goes on
                self.start = time.perf_counter() - started
                time.sleep(0.3)
            self.began = time.perf_counter()
            yield
            self.work = time.perf_counter() - self.began
            # The process also derives weights from the lessons, on another thread.
            self.cpu = _watcher_cpu(self.keeper)
            running.log_file.write_text("")

    def deliver(self, box):
        file = box.put(self.message())
        started = time.perf_counter()
        while file.exists():
            assert time.perf_counter() - started < 120, "it was never tagged"
            time.sleep(0.0005)
        self.delays.append(1000 * (time.perf_counter() - started))
        self.memory.append(harness.pss_mib([self.keeper]))
        self.threads.append(self.keeper.num_threads())
        time.sleep(0.02)

    def lessons(self):
        with closing(open_store(self.folder / "state")) as store:
            return sum(map(sum, (each[:2] for each in store.counts().values())))

    def row(self, case):
        delays = sorted(self.delays)
        times = [self.start, self.work, self.cpu, statistics.median(delays)]
        figures = [*times, delays[len(delays) * 95 // 100], delays[-1], max(self.memory)]
        return [case, *(f"{figure:.1f}" for figure in figures), max(self.threads)]


def _watcher_cpu(keeper):
    # The watcher's thread is the first that the process starts.
    thread = sorted(keeper.threads())[1]
    return thread.user_time + thread.system_time


def at_rest(trial, size):
    box = Maildir(trial.folder / "Maildir", ".Junk")
    for number in range(size):
        (box.path / f"cur/{number}.old.host:2,S").write_bytes(b"Subject: old\n\n")
    os.sync()
    with trial.serving(box.path):
        for _ in range(300):
            trial.deliver(box)
    return trial.row(f"300 deliveries to an inbox of {size:,}")


def bulk_move(trial, size):
    box = Maildir(trial.folder / "Maildir", ".Junk")
    files = [box.put(trial.message(), info=":2,S") for _ in range(size)]
    os.sync()
    with trial.serving(box.path):
        for file in files:
            file.rename(box.path / ".Junk/cur" / file.name)
        while not trial.delays or trial.lessons() < size:
            trial.deliver(box)
    return trial.row(f"{size:,} messages moved to Junk")


def many_users(trial, size):
    folders = [".Junk", *(f".Folder{number}" for number in range(18))]
    boxes = [Maildir(trial.folder / f"example.org/user{n}", *folders) for n in range(size)]
    os.sync()
    with trial.serving(trial.folder / "example.org/*"):
        for number in range(500):
            trial.deliver(boxes[number % size])
    return trial.row(f"500 deliveries to {size} users with 20 folders each")


CASES = {
    "rest": (at_rest, (10_000, 100_000)),
    "move": (bulk_move, (1000, 10_000)),
    "users": (many_users, (50, 500)),
}


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--only", choices=CASES, action="append")
    args = parser.parse_args()
    # The first line may be an mbox From line, which would not be first any more.
    mail = harness.sample(args.corpus, harness.SMALL, 1000)
    samples = [each.path.read_bytes().partition(b"\n")[2].lstrip() for each in mail]
    rows = []
    for case, sizes in map(CASES.get, args.only or CASES):
        for size in sizes:
            with tempfile.TemporaryDirectory() as folder:
                rows.append(case(Trial(Path(folder), samples), size))
    print(harness.table(HEADER, rows))


if __name__ == "__main__":
    main()
