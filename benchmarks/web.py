"""Time each page, through the real daemon, over a large history."""

import argparse
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import harness
from milter.filtering.history import recording, writing
from milter.filtering.history.reading import DAY, History
from milter.filtering.screening import Screener
from milter.settings import Settings
from milter.web.sessions import Sessions
from scripts.demo_mail import samples
from tests.support.programs import free_port
from tests.web.serving import Visitor

USERS = 200
BUSIEST = "user0@example.org"  # who gets a twentieth of the mail
PAGES = ("", "?q=parcel", "?q=nowhere", "?verdict=corrected", "review", "strictness", "overview")


def fill(settings: Settings, rows: int) -> None:
    """The demo's mail, over and over."""
    screener, chance, now = Screener(settings), random.Random(1), time.time()
    for sample in samples(now):
        recording.record(screener, screener.judge(sample.raw, ["x"], door="lmtp"), when=sample.time)
    models = History(settings).search(limit=1000)
    writing.erase(settings, "x")
    for start in range(0, rows, 10_000):
        entries = [
            chance.choice(models)._replace(
                time=now - 29 * DAY * (1 - row / rows),
                user=BUSIEST if row % 20 == 0 else f"user{chance.randrange(1, USERS)}@example.org",
                identity=chance.randbytes(32),
                log_odds=chance.gauss(-2, 5),
            )
            for row in range(start, min(rows, start + 10_000))
        ]
        writing.add(settings, [writing.Judged([entry], b"") for entry in entries])


def milliseconds(visitor: Visitor, path: str, pid: int) -> str:
    """The daemon's CPU time for one answer."""
    processes, times = harness.family(pid), []
    for _ in range(7):
        before = harness.cpu_seconds(processes)
        visitor.get(f"/{path}").raise_for_status()
        times.append(harness.cpu_seconds(processes) - before)
    return f"{statistics.median(times) * 1000:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    with tempfile.TemporaryDirectory() as folder:
        settings, port = Settings(state=folder), free_port()
        fill(settings, parser.parse_args().rows)
        [entry] = History(settings).search(user=BUSIEST, limit=1)
        serve = [sys.executable, "-m", "hamwise", "serve", "--web", port, "--state", folder]
        with harness.background(serve, ("127.0.0.1", port), Path(folder, "log")) as pid:
            visitors = {user: Visitor(f"http://127.0.0.1:{port}") for user in (BUSIEST, "")}
            for user, visitor in visitors.items():
                visitor.get("/enter", params={"key": Sessions(folder).new_link(user)})
            rows = [
                (f"`/{path}`", *(milliseconds(one, path, pid) for one in visitors.values()))
                for path in (*PAGES, f"message/{entry.id}")
            ]
    print(harness.table(("Page", "The busiest user, ms", "The admin, ms"), rows))


if __name__ == "__main__":
    main()
