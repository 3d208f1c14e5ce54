"""Three daemons on one Redis: how soon a lesson counts elsewhere, and whether they agree after
Redis (which loses all it has) and one daemon were killed under load. Exits with 1 if not.
"""

import statistics
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import cycle
from pathlib import Path

from benchmarks import harness
from classifier import loading
from classifier.lessons.opening import open_store
from classifier.mail.identity import identity
from classifier.scoring.scorer import Scorer
from tests.support import lessons
from tests.support.clients import probability, spamd
from tests.support.daemon import daemon
from tests.support.programs import free_port, wait_until
from tests.support.redis import redis_server

USERS = ("", "sales", "office", "support")


class Host:
    def __init__(self, state: Path, url: str, stack: ExitStack) -> None:
        self.state, self.url, self.stack = state, url, stack
        self.address = "127.0.0.1", free_port()
        self.store = open_store(state)
        self.start()

    def start(self) -> None:
        settings = {"state": self.state, "store": self.url}
        settings |= {"spamd": "{}:{}".format(*self.address), "spamd_tell_over_tcp": True}
        self.daemon = self.stack.enter_context(daemon(settings=settings))
        self.stack.callback(self.daemon.log_file.write_text, "")  # or its end would be printed

    def teach(self, user: str, label: str, raw: bytes) -> bool:
        headers = {"Message-class": label, "Set": "local"} | ({"User": user} if user else {})
        return "DidSet" in spamd(self.address, "TELL", raw, headers)[1]

    def score(self, user: str, raw: bytes) -> float:
        return probability(spamd(self.address, "HEADERS", raw, {"User": user} if user else {}).body)


def main(argv: list[str] | None = None) -> int:
    parser = harness.parser(__doc__)
    parser.add_argument("--seconds", type=float, default=20, help="of load")
    args = parser.parse_args(argv)
    mail = harness.sample(args.corpus, harness.LESSONS, 4000)
    probes = [one.path.read_bytes() for one in harness.sample(args.corpus, harness.SMALL, 250)]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        redis = stack.enter_context(redis_server(Path(folder, "redis"), tls=True))
        hosts = [Host(Path(folder, name), redis.url, stack) for name in "abc"]
        delays = [_delay(hosts, number) for number in range(30)]
        stop = threading.Event()
        with ThreadPoolExecutor() as pool:
            loads = [pool.submit(_load, h, mail[n::3], stop) for n, h in enumerate(hosts)]
            try:
                for step in redis.kill, redis.start, hosts[1].daemon.kill, hosts[1].start:
                    time.sleep(args.seconds / 5)
                    step()
                time.sleep(args.seconds / 5)
            finally:
                stop.set()
        taught = [lesson for load in loads for lesson in load.result()]
        wait_until(lambda: _settled(hosts), timeout=300)
        lost = sum(host.store.label_of(*one) is None for host in hosts for one in taught)
        differing = sum(
            len({host.score(user, raw) for host in hosts}) > 1 for user in USERS for raw in probes
        )
    rows = [
        ("A lesson counts on both other hosts, median", f"{statistics.median(delays):.2f} s"),
        (f"The slowest of {len(delays)}", f"{max(delays):.2f} s"),
        ("Lessons acknowledged under load", f"{len(taught):,}"),
        ("Missing on any host", lost),
        (f"Scores that differ between hosts, of {len(USERS) * len(probes):,}", differing),
    ]
    print(harness.table(("What", "Measured"), rows))
    return int(bool(lost or differing))


def _delay(hosts: list[Host], number: int) -> float:
    raw, teacher = lessons.mail(number), hosts[number % 3]
    others = [host for host in hosts if host is not teacher]
    user = f"user{number}"
    before = others[0].score(user, raw)
    started = time.perf_counter()
    teacher.teach(user, "spam" if before < 0.5 else "ham", raw)
    wait_until(lambda: all((host.score(user, raw) < 0.5) != (before < 0.5) for host in others))
    return time.perf_counter() - started


def _load(host: Host, mail: list[harness.Mail], stop: threading.Event) -> list[tuple[str, bytes]]:
    """Scores and teaches until told to stop, and returns what was acknowledged."""
    taught = []
    for user, (label, path) in zip(cycle(USERS), mail):
        if stop.wait(0.02):
            break
        raw = path.read_bytes()
        with suppress(OSError):  # this daemon is down
            host.score(user, raw)
            if host.teach(user, label, raw):
                taught.append((user, identity(raw)))
    return taught


def _settled(hosts: list[Host]) -> bool:
    time.sleep(1)
    first, base = lessons.logs(hosts[0].store), loading.load("")
    return all(
        not host.store.waiting()
        and lessons.logs(host.store) == first
        and not Scorer(base, str(host.state)).is_behind()
        for host in hosts
    )


if __name__ == "__main__":
    raise SystemExit(main())
