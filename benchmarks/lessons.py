"""Disk and memory with many users: fills a store, derives the layers, and scores for everyone."""

import random
import resource
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks import harness
from classifier import loading
from classifier.lessons.lesson import Lesson
from classifier.lessons.opening import open_store
from classifier.scoring.scorer import Scorer
from tests.support.clients import spamd
from tests.support.daemon import daemon
from tests.support.programs import free_port


def main(argv: list[str] | None = None) -> int:
    parser = harness.parser(__doc__)
    parser.add_argument("--users", type=int, default=1000)
    parser.add_argument("--lessons", type=int, default=100_000)
    parser.add_argument("--max-store-mb", type=int, default=2048)
    args = parser.parse_args(argv)
    mail = harness.sample(args.corpus, harness.LESSONS + harness.MODERN, 5000)
    pool = [Lesson.of("", label, path.read_bytes()) for label, path in mail]
    users = [f"user{number}" for number in range(args.users)]
    with tempfile.TemporaryDirectory() as state:
        store = open_store(state, max_mb=args.max_store_mb)
        for user in users:
            chosen = random.Random(user).sample(pool, args.lessons // args.users)
            store.teach(lesson._replace(user=user) for lesson in chosen)
        started = time.process_time()
        Scorer(loading.load(""), state).refresh()
        deriving = time.process_time() - started
        blocks = sum(path.stat().st_blocks for path in Path(state, "layers").rglob("*"))
        fresh = (lesson._replace(user="newcomer") for lesson in pool)
        rows = [
            ("Lessons kept", f"{sum(head.position for head in store.heads().values()):,}"),
            ("lessons.db", f"{store.size() / 2**20:.0f} MiB"),
            ("Derived layers on disk", f"{blocks / 2048:.0f} MiB"),
            ("Deriving all layers afresh, CPU", f"{deriving:.0f} s"),
            ("Peak memory of filling and deriving", f"{_peak_mib():.0f} MiB"),
            ("Storing one lesson", _median_ms(lambda: store.teach([next(fresh)]))),
            ("Checking the file, once per process that writes", _median_ms(store.check)),
            ("Daemon after scoring for every user, PSS", _serving(state, users, mail)),
        ]
    print(harness.table(("What", "Measured"), rows))
    return 0


def _serving(state: str, users: list[str], mail: list[harness.Mail]) -> str:
    address = "127.0.0.1", free_port()
    settings = {"state": state, "spamd": "{}:{}".format(*address), "spamd_tell_over_tcp": True}
    with daemon(settings=settings) as running:
        for number, user in enumerate(users * 2):
            spamd(address, "CHECK", mail[number % len(mail)].path.read_bytes(), {"User": user})
        if f"user={users[-1]} " not in running.log():
            raise SystemExit("the daemon did not score for the users")
        memory = harness.pss_mib(harness.family(running.pid))
        running.log_file.write_text("")  # or its end would be printed
    return f"{memory:.0f} MiB"


def _peak_mib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def _median_ms(work: Callable[[], object]) -> str:
    times = []
    for _ in range(11):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return f"{statistics.median(times) * 1000:.1f} ms"


if __name__ == "__main__":
    raise SystemExit(main())
