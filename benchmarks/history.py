"""What the history costs the doors, and how quickly a million entries are searched."""

import random
import tempfile
import time
from functools import partial
from hashlib import sha256
from pathlib import Path

from benchmarks import harness, load
from classifier.labels import Evidence
from classifier.mail.message import read
from milter.filtering.history import writing
from milter.filtering.history.entry import Entry
from milter.filtering.history.reading import DAY, History
from milter.settings import Settings
from tests.support import clients
from tests.support.daemon import daemon
from tests.support.programs import free_port


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser(__doc__)
    parser.add_argument(
        "--only", choices=("doors", "search"), nargs="+", default=["doors", "search"]
    )
    parser.add_argument("--entries", type=int, default=1_000_000)
    args = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as folder:
        if "doors" in args.only:
            print(_doors(args.corpus, Path(folder)), flush=True)
        if "search" in args.only:
            print(_search(args.corpus, Settings(state=f"{folder}/large"), args.entries))


def _doors(corpus: Path, folder: Path) -> str:
    rows, ports = [], {days: free_port() for days in (0, 30)}
    off, on = (
        daemon(
            settings={"milter": port, "history_days": days, "state": folder / str(days)}, quiet=True
        )
        for days, port in ports.items()
    )
    with off as without, on as recording:
        for kind, indexes in ("small", harness.SMALL), ("modern HTML", harness.MODERN):
            sample = harness.sample(corpus, indexes, 400)
            mail = [load.encoded(clients.crlf(path.read_bytes())) for _, path in sample]

            def rate(port: int, pids: list[int], mail: list[bytes] = mail) -> float:
                """Messages a second, or a CPU second of those processes."""
                before = harness.cpu_seconds(family := harness.family(*pids))
                count = len(load.latencies(("127.0.0.1", port), mail, connections=16, seconds=2))
                time.sleep(0.5)  # for the keeper to finish
                return count / (harness.cpu_seconds(family) - before if pids else 2)

            turns = {}
            for name, port, running in ("off", ports[0], without), ("on", ports[30], recording):
                for clock, pids in (
                    ("wall", []),
                    ("door", running.workers()),
                    ("all", [running.pid]),
                ):
                    turns[f"{clock} {name}"] = partial(rate, port, pids)
            rates = harness.in_turns(turns)
            costs = (1 - rates[f"{c} on"] / rates[f"{c} off"] for c in ("wall", "door", "all"))
            rows.append((kind, f"{rates['wall off']:,.0f}", *(f"{cost:.0%}" for cost in costs)))
        assert "cannot keep up" not in recording.log()
    header = (
        "Mail",
        "A second, with none",
        "Fewer a second",
        "Fewer for a worker's CPU",
        "For all CPU",
    )
    return harness.table(header, rows)


def _search(corpus: Path, settings: Settings, count: int) -> str:
    sample = harness.sample(corpus, (*harness.SMALL, *harness.MODERN), 4000)
    messages, chance = [read(path.read_bytes()) for _, path in sample], random.Random(0)
    reasons = [Evidence(group, "", 1.234) for group in ("body", "subject", "opening", "prior")]
    words, started = [("telling", 0.123)] * 6, time.time() - 29 * DAY
    for first in range(0, count, 10_000):
        news = []
        for number in range(first, min(first + 10_000, count)):
            message, name = chance.choice(messages), sha256(b"%d" % number).digest()
            user, odds = f"user{int(1000 * chance.random() ** 2)}@example.org", chance.gauss(-4, 5)
            when = started + 29 * DAY * number / count
            heading = message.sender, "", message.subject, f"<{name[:12].hex()}@example.net>"
            fate = "spam" if odds > 2.2 else "ham", odds, "deliver", "", reasons, words
            entry = Entry(0, when, user, name, "milter", f"{number:010X}", user, *heading, *fate)
            news.append(writing.Judged([entry], b""))
        writing.add(settings, news)
    history, oldest = History(settings), sha256(b"0").digest()[:12].hex()
    searches = {
        "The latest": history.search,
        "A common word": partial(history.search, "the"),
        "A sender's domain": partial(history.search, "@yahoo.com"),
        "Two words, for a user with little mail": partial(
            history.search, "your the", user="user999@example.org"
        ),
        "The oldest Message-ID": partial(history.search, f"<{oldest}@example.net>"),
        "A queue id": partial(history.search, f"{count // 3:010X}"),
        "A text that is nowhere": partial(history.search, "order confirmation there"),
        "Two letters that are nowhere": partial(history.search, "会议"),
        "A user's spam of a week": partial(
            history.search, user="user0@example.org", verdict="spam", days=7
        ),
        "A user's review queue": partial(history.review, "user0@example.org", 0.9),
        "Figures for each user": partial(history.users, 30),
    }

    def milliseconds(search) -> float:
        before = time.perf_counter()
        search()
        return 1000 * (time.perf_counter() - before)

    times = harness.in_turns({name: partial(milliseconds, one) for name, one in searches.items()})
    size = Path(settings.state, "history.sqlite").stat().st_size / 2**20
    command = harness.run([harness.HAMWISE, "history", "yahoo", "--state", settings.state]).wall
    rows = [(name, f"{ms:.0f}") for name, ms in times.items()]
    rows.append(("`hamwise history yahoo`, with Python's start", f"{1000 * command:.0f}"))
    return harness.table((f"{count:,} entries, {size:.0f} MiB without features", "ms"), rows)


if __name__ == "__main__":
    main()
