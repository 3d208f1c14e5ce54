"""Times the daemon's doors beside rspamd and bogofilter, and weighs its memory.

    python -m benchmarks.doors CORPUS [--only PART ...] [--clients N]

Milter and SMTP clients keep their connections, and the SMTP door
relays to a sink whose time is not counted.

It runs in a namespace that has only loopback. It needs unshare, ip, rspamd, redis-server,
bogofilter, spamc and Postfix's smtp-sink.
"""

import os
import re
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks import harness, load, rspamd
from classifier.mail.head import fields_span, span
from tests.support import clients, signing
from tests.support.dns import dns_server
from tests.support.programs import free_port

Address = tuple[str, int]
Sender = Callable[[Sequence[bytes]], None]

_LESSONS = 1500
# Both make every door use the lessons of the user that the clients name.
_SETTINGS = 'local_domains = ["example.net"]\nspamd_tell_over_tcp = true\n'
_SETTLING = 1.1  # seconds in which the history is written, which counts too
_SINK = ("127.0.0.1", 10026)


class Daemon(NamedTuple):
    processes: list[psutil.Process]
    milter: Address
    spamd: Address
    smtp: Address


class Bench:
    def __init__(self, corpus: Path, folder: Path, stack: ExitStack, senders: int) -> None:
        self.folder, self.senders = folder, senders
        self.lessons = harness.sample(corpus, harness.LESSONS, _LESSONS)
        self.files = {
            "small": [mail.path for mail in harness.sample(corpus, harness.SMALL, 400)],
            "modern HTML": [mail.path for mail in harness.sample(corpus, harness.MODERN, 200)],
        }
        for size, copies in ((1, 48), (25, 2)):
            (folder / f"{size}.eml").write_bytes(harness.large_message(size))
            self.files[f"{size} MB"] = [folder / f"{size}.eml"] * copies
        self.mail = {
            kind: [clients.crlf(path.read_bytes()) for path in paths]
            for kind, paths in self.files.items()
        }
        sink = ["/usr/sbin/smtp-sink", "-u", "root", "{}:{}".format(*_SINK), 1000]
        stack.enter_context(harness.background(sink, _SINK, folder / "sink.log"))
        (folder / "hamwise.toml").write_text(_SETTINGS)
        # Both layers have lessons: the site's, and those of the user that all mail is sent to.
        for user, lessons in (([], self.lessons), (["--user", "user"], self.lessons[:300])):
            index = folder / "lessons.index"
            index.write_text("".join(f"{label} {path}\n" for label, path in lessons))
            harness.run([harness.HAMWISE, "learn", *self._state("lessons"), *user, index])

    def _state(self, name: str) -> list[object]:
        return ["--config", self.folder / "hamwise.toml", "--state", self.folder / name]

    @contextmanager
    def daemon(
        self, state: str, workers: int = 1, spamd: Path | None = None, settings: str = ""
    ) -> Iterator[Daemon]:
        (self.folder / "hamwise.toml").write_text(_SETTINGS + settings)
        ports = {door: free_port() for door in ("milter", "spamd", "smtp")}
        command = [harness.HAMWISE, "serve", *self._state(state), f"--workers={workers}"]
        command += [f"--{door}={port}" for door, port in ports.items()]
        command += ["--relay=smtp://{}:{}".format(*_SINK), f"--metrics={free_port()}"]
        command += [f"--spamd={spamd}"] if spamd else []
        addresses = [("127.0.0.1", port) for port in ports.values()]
        log = self.folder / f"{ports['milter']}.log"
        with harness.background(command, addresses[0], log) as pid:
            while "ready:" not in log.read_text():
                if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                    sys.exit(log.read_text())
                time.sleep(0.05)
            yield Daemon(harness.family(pid), *addresses)
        if "verdict=unscored" in log.read_text():
            sys.exit("a message went unscored, so the figures do not count")


def _milter(address: Address, mail: Sequence[bytes]) -> None:
    with clients.Milter(address) as client:
        for raw in mail:
            assert client.send(raw).command in (b"a", b"c")


def _spamd(address: Address, mail: Sequence[bytes]) -> None:
    for raw in mail:
        request = clients.spamd_request("CHECK", raw, {"User": "user"})
        assert b"Spam: " in clients.exchange(address, request)


def _smtp(address: Address, mail: Sequence[bytes]) -> None:
    with clients.Smtp(address) as client:
        for raw in mail:
            assert client.send(raw)[0].startswith(b"250")


_SENDERS = {"milter": _milter, "spamd": _spamd, "smtp": _smtp}


def _per_cpu_second(
    processes: list[psutil.Process], send: Sender, mail: list[bytes], senders: int
) -> float:
    shares = [mail[start::senders] for start in range(min(senders, len(mail)))]
    before = harness.cpu_seconds(processes)
    with ThreadPoolExecutor(senders) as pool:
        list(pool.map(send, shares))
    time.sleep(_SETTLING)
    return len(mail) / (harness.cpu_seconds(processes) - before)


def doors(bench: Bench) -> str:
    rows = []
    with (
        rspamd.trained(bench.folder / "rspamd", bench.lessons) as pids,
        bench.daemon("empty") as shipped,
        bench.daemon("lessons") as taught,
    ):
        peer = harness.family(*pids)
        contenders = {"peer": (peer, partial(_spamd, rspamd.SCANNER))}
        for name, daemon in (("shipped", shipped), ("taught", taught)):
            for door, send in _SENDERS.items():
                contenders[f"{door} {name}"] = (
                    daemon.processes,
                    partial(send, getattr(daemon, door)),
                )
        for kind, mail in bench.mail.items():
            turns = {
                name: partial(_per_cpu_second, *c, mail, bench.senders)
                for name, c in contenders.items()
            }
            rates = harness.in_turns(turns)
            for door in _SENDERS:
                ours = [rates[f"{door} {name}"] for name in ("shipped", "taught")]
                ratios = [f"{rate:,.0f} ({rate / rates['peer']:.1f}×)" for rate in ours]
                rows.append([kind, door, f"{rates['peer']:,.0f}", *ratios])
        weight = harness.pss_mib(peer)
    header = ["Mail", "Door", "rspamd and Redis", "hamwise", "hamwise with lessons"]
    return (
        f"Messages per CPU second, {bench.senders} clients at once\n\n"
        f"{harness.table(header, rows)}\n"
        f"rspamd and Redis then held {weight:.0f} MiB (PSS).\n"
    )


def dns(bench: Bench) -> str:
    """Each message is signed with 2048 bits, by a domain with SPF and DMARC."""
    connect = [(b"C", b"out\x004\x00\x19192.0.2.1\x00"), (b"H", b"out.bank.example\x00")]
    zones = '[{zone = "hosts.example"}, {zone = "links.example", lists = "domains"}]'

    def microseconds(daemon: Daemon, mail: list[bytes], proof: bytes) -> float:
        before = harness.cpu_seconds(daemon.processes)
        with clients.Milter(daemon.milter) as client:
            client.write(connect)
            for raw in mail:
                client.write(clients.milter_events(raw, sender="a@bank.example"))
                assert proof in client.reply().added
        return 1e6 * (harness.cpu_seconds(daemon.processes) - before) / len(mail)

    rows = []
    with ExitStack() as stack:
        daemons = {"off": stack.enter_context(bench.daemon("empty"))}
        for name, ttl in ("cached", 3600), ("uncached", 0):
            server = stack.enter_context(dns_server())
            server.ttl = ttl
            signing.publish(server, "bank.example", "ip4:192.0.2.1 -all", "p=reject", bits=2048)
            server.add("1.2.0.192.hosts.example", "A", "127.0.0.99")
            settings = f'dns = "{server.address}"\nblocklists = {zones}\n'
            daemons[name] = stack.enter_context(bench.daemon(name, settings=settings))
        for kind in ("small", "modern HTML", "1 MB"):
            sound = [raw for raw in bench.mail[kind] if span(raw) == fields_span(raw) != (0, 0)]
            mail = [_from_the_bank(raw) for raw in sound[:60]]
            turns = {
                name: partial(microseconds, one, mail, b"" if name == "off" else b"=verified")
                for name, one in daemons.items()
            }
            rows.append([kind, *(f"{cost:,.0f}" for cost in harness.in_turns(turns).values())])
    header = ["Mail", "`dns` off", "Answers cached", "Four queries"]
    return (
        f"CPU microseconds per message at the milter, one client\n\n{harness.table(header, rows)}"
    )


def _from_the_bank(raw: bytes) -> bytes:
    head, _, body = raw.partition(b"\r\n\r\n")
    head = re.sub(rb"(?im)^(?:from|dkim-signature):.*\n(?:[ \t].*\n)*", b"", head + b"\r\n")
    raw = b"From: a@bank.example\r\n" + head + b"\r\n" + body
    signed: bytes = signing.signed(raw, "bank.example", 2048, canonicalize=(b"relaxed", b"relaxed"))
    return signed


def spamc(bench: Bench) -> str:
    bogofilter = ["bogofilter", "-C", "-d", bench.folder / "bogofilter"]
    harness.train_bogofilter(bench.folder / "bogofilter", bench.lessons)

    def milliseconds(command: list[object], paths: list[Path]) -> float:
        total = 0.0
        for path in paths:
            with path.open("rb") as message:
                total += harness.run(command, stdin=message).wall
        return 1000 * total / len(paths)

    rows, socket = [], bench.folder / "spamd.sock"
    commands = {
        "peer": [*bogofilter, "-p", "-e"],
        "ours": ["spamc", "-x", "-s", 2**28, "-u", "user", "-U", socket],
    }
    with bench.daemon("lessons", spamd=socket):
        for kind, paths in bench.files.items():
            turns = {name: partial(milliseconds, c, paths[:60]) for name, c in commands.items()}
            theirs, ours = harness.in_turns(turns).values()
            rows.append([kind, f"{theirs:.2f}", f"{ours:.2f}", f"{theirs / ours:.2f}×"])
    header = ["Mail", "`bogofilter -p`", "`spamc` to hamwise", "Speed"]
    return f"One process per message, wall milliseconds\n\n{harness.table(header, rows)}"


def workers(bench: Bench) -> str:
    rows = []
    with bench.daemon("lessons") as one, bench.daemon("lessons", workers=2) as two:
        for kind in ("small", "modern HTML"):
            mail = [load.encoded(raw) for raw in bench.mail[kind]]

            def rate(daemon: Daemon, mail: list[bytes] = mail) -> float:
                return len(load.latencies(daemon.milter, mail, connections=32, seconds=1))

            turns = {"one": partial(rate, one), "two": partial(rate, two)}
            single, double = harness.in_turns(turns).values()
            rows.append([kind, f"{single:,.0f}", f"{double:,.0f}", f"{double / single:.2f}×"])
    cores = len(os.sched_getaffinity(0))
    return (
        f"Milter messages per second, on {cores} cores that the client shares\n\n"
        + harness.table(["Mail", "One worker", "Two workers", "Ratio"], rows)
    )


def memory(bench: Bench) -> str:
    with bench.daemon("lessons", workers=2) as daemon:
        rows = [["At start", f"{harness.pss_mib(daemon.processes):.0f}"]]
        for kind, mail in bench.mail.items():
            for door, send in _SENDERS.items():
                to_door = partial(send, getattr(daemon, door))
                _per_cpu_second(daemon.processes, to_door, mail * 2, bench.senders)
            time.sleep(1)
            rows.append([f"A second after {kind} mail", f"{harness.pss_mib(daemon.processes):.0f}"])
    title = "Two workers, three doors, metrics and lessons"
    return f"{title}\n\n{harness.table(['When', 'Total PSS, MiB'], rows)}"


def latency(bench: Bench) -> str:
    mail = [load.encoded(raw) for raw in bench.mail["small"] + bench.mail["modern HTML"]]
    large, rows = load.encoded(bench.mail["25 MB"][0]), []
    with bench.daemon("lessons") as daemon:
        for pace, pause in (("500 a second", 0.4), ("Flat out", 0)):
            for beside in (None, large):
                with _in_flight(daemon.milter, beside):
                    times = load.latencies(daemon.milter, mail, 200, seconds=4, pause=pause)
                cuts = statistics.quantiles(times, n=100)
                figures = [f"{1000 * cuts[at]:.1f}" for at in (49, 98)]
                rows.append([pace, "yes" if beside else "no", *figures])
    header = ["Load", "25 MB messages in flight", "p50, ms", "p99, ms"]
    return f"Milter latency at 200 connections, one worker\n\n{harness.table(header, rows)}"


@contextmanager
def _in_flight(address: Address, message: bytes | None) -> Iterator[None]:
    """Send this message over and over while the block runs."""
    done = threading.Event()

    def send() -> None:
        with clients.Milter(address) as client:
            while message and not done.is_set():
                client.socket.sendall(message)
                client.reply()

    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(send)
        try:
            yield
        finally:
            done.set()
        sending.result()


PARTS = {part.__name__: part for part in (doors, dns, spamc, workers, memory, latency)}


def main(argv: list[str] | None = None) -> int:
    parser = harness.parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--clients", type=int, default=8, help="how many send at once (8)")
    args = parser.parse_args(argv)
    if not harness.is_isolated():
        again = [sys.executable, "-m", "benchmarks.doors", args.corpus.absolute(), "--only"]
        return harness.isolated([*again, *args.only, "--clients", args.clients])
    with tempfile.TemporaryDirectory(prefix="hamwise-") as folder, ExitStack() as stack:
        bench = Bench(args.corpus, Path(folder), stack, args.clients)
        for part in args.only:
            print(PARTS[part](bench), flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
