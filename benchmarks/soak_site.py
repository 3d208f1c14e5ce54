"""The soak's site: three daemons, next hops, DNS, a hosted account, a small disk, and faults."""

import os
import random
import re
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks import harness
from benchmarks.soak_mail import BLOCKED, UNKNOWN, Ledger, message
from classifier import files, loading
from classifier.lessons.rules import Rule
from milter.filtering.screening import scorer_for
from milter.mailboxes.maildir import writing
from milter.settings import Settings
from milter.teaching.teacher import Teacher
from tests.support.daemon import daemon
from tests.support.dns import dns_server
from tests.support.hosted import hosted
from tests.support.next_hop import Fault, NextHop, Received, next_hop
from tests.support.programs import ROOT, free_port, hamwise, wait_until

Trouble = Callable[[], AbstractContextManager[None]]

RELAY_TIMEOUT = 1.5
_MISHAPS = 0.004  # the chance of a drop or a 4xx at each step, all through the run
_STAGES = ("CONNECT", "MAIL", "RCPT", "DATA", "BODY", "DOT")

# `hamwise`, but on SIGUSR1 a worker writes down how many asyncio tasks it has.
_COUNTING = """
import asyncio, os, pathlib, signal, sys
from hamwise.cli import main
def count(*_):
    pathlib.Path(os.environ["COUNTS"], str(os.getpid())).write_text(f"{len(asyncio.all_tasks())}")
signal.signal(signal.SIGUSR1, count)
sys.exit(main())
"""


class Usage(NamedTuple):
    mib: float  # with each page that processes share counted once
    unshared_mib: float  # as if they shared none
    descriptors: int
    tasks: int


class Site:
    """It mounts a file system, so it must run in a namespace of its own."""

    def __init__(self, folder: Path, stack: ExitStack, ledger: Ledger) -> None:
        self.folder, self.ledger, self.chance = folder, ledger, random.Random(1)
        self.disk = folder / "disk"  # holds the state and both Maildirs
        self.disk.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=512m", "soak", self.disk], check=True)
        stack.callback(subprocess.run, ["umount", "--lazy", self.disk])
        self.stored, self.watched = self.disk / "stored", self.disk / "watched"
        self.filler, self.model = self.disk / "filler", folder / "current.model"
        writing.create(self.watched)
        self.models = [(ROOT / "model/hamwise.model").read_bytes(), self._small_model()]
        files.replace(self.model, self.models[:1])
        self.impatient = self._down = False
        self._stalls: list[str] = []

        smtp = self._unreliable(stack.enter_context(next_hop()))
        lmtp = self._unreliable(stack.enter_context(next_hop(lmtp=True, path=folder / "hop")))
        self.dns, self.hosted = (
            stack.enter_context(dns_server()),
            stack.enter_context(hosted(folder)),
        )
        self.appending = threading.Lock()
        self.states = [self.disk / f"state-{target}" for target in ("smtp", "lmtp", "Maildir")]
        for teacher in self._teachers():
            teacher.add_rules("", [Rule.of("block", BLOCKED)])
        for domain in "example.net", BLOCKED:
            self.dns.add(f"_dmarc.{domain}", "TXT", "v=DMARC1; p=none")
            self.dns.add(domain, "TXT", "v=spf1 ?all")
        watched = {"maildir": [self.watched], "imap": [self.hosted.account]}
        self.addresses: dict[str, tuple[str, int]] = {}
        self.daemons = []
        for target, doors, settings in (
            ("smtp", ("smtp", "lmtp", "milter", "spamd"), {"relay": smtp.url}),
            ("lmtp", ("smtp", "lmtp"), {"relay": lmtp.url}),
            ("Maildir", ("smtp",), {"relay": self.stored, **watched}),
        ):
            for door in doors:
                settings[door] = port = free_port()
                route = f"{door} to {target}" if door.endswith("mtp") else door
                self.addresses[route] = "127.0.0.1", port
            settings |= {"workers": 2, "relay_timeout": RELAY_TIMEOUT, "rescan_interval": 5}
            settings |= {"state": self.disk / f"state-{target}", "model": self.model}
            settings |= {"dns": self.dns.address, "max_history_mb": 96, "learn_settled": False}
            settings |= {"blocklists": [{"zone": "list.example", "lists": "domains"}]}
            options = {
                "command": [sys.executable, "-c", _COUNTING],
                "env": os.environ | {"COUNTS": str(folder)},
            }
            self.daemons.append(stack.enter_context(daemon(settings=settings, **options)))
        self.daemons[-1].wait_for("which teaches the user")

    def _teachers(self) -> Iterator[Teacher]:
        for state in self.states:
            settings = Settings(state=str(state))
            yield Teacher(settings, scorer_for(settings, loading.load("none")))

    def _small_model(self) -> bytes:
        (mail := self.folder / "lessons").mkdir()
        for number in range(1, 61):
            (mail / f"{'ham' if number % 5 else 'spam'}{number}").write_bytes(message(number))
        hamwise("train", mail, "--jobs", 1, "--output", self.model)
        return self.model.read_bytes()

    def _unreliable(self, hop: NextHop) -> NextHop:
        """It drops and defers now and then, and reports what it takes to the ledger."""
        swallowed = set()

        def script(stage: str, text: bytes) -> Fault | bytes | None:
            if self._down:
                return Fault.DROP
            with suppress(ValueError):
                self._stalls.remove(stage)
                self.ledger.note("next hop stalled")
                return Fault.STALL
            if stage == "RCPT" and UNKNOWN.encode() in text:
                return b"550 5.1.1 hop knows no such user"
            if stage not in _STAGES or self.chance.random() > _MISHAPS:
                return None
            mishaps = [Fault.DROP] + [b"451 4.3.0 later", b"421 4.3.2 bye"] * (stage != "BODY")
            mishap = self.chance.choice(mishaps + [Fault.KEEP_AND_DROP] * (stage == "DOT"))
            self.ledger.note(f"next hop {'dropped' if isinstance(mishap, Fault) else 'refused'}")
            if mishap is Fault.KEEP_AND_DROP:
                swallowed.add(text)
            return mishap

        def keep(received: Received) -> None:
            for recipient in received.recipients:
                self.ledger.arrive(received.message.replace(b"\r\n", b"\n"), recipient.decode())
                if received.recipients[0] in swallowed:
                    number = int(recipient.partition(b"-")[0])
                    self.ledger.count(self.ledger.in_doubt, (number, recipient.decode()))
            swallowed.discard(received.recipients[0])

        hop.script, hop.keep, hop.heard = script, keep, lambda command: None
        return hop

    @contextmanager
    def kill(self, during: Trouble) -> Iterator[None]:
        """One child of each daemon: a worker, or the keeper that runs the watcher."""
        with during():
            for running in self.daemons:
                self.chance.choice(wait_until(psutil.Process(running.pid).children)).kill()
                self.ledger.note("process killed")
            yield

    @contextmanager
    def stall(self) -> Iterator[None]:
        self._stalls += _STAGES
        yield
        self._stalls.clear()

    @contextmanager
    def outage(self) -> Iterator[None]:
        self.ledger.note("both next hops down")
        hidden = (self.folder / "hop").rename(self.folder / "hidden")
        self._down = True
        self.hosted.relay.cut()
        yield
        self._down = False
        hidden.rename(self.folder / "hop")

    @contextmanager
    def new_model(self) -> Iterator[None]:
        """First a damaged file, which must be refused, and then a good one."""
        self.models.reverse()
        self._put_model(self.models[0][:-100])
        yield
        self._put_model(self.models[0])

    def _put_model(self, content: bytes) -> None:
        self.ledger.note("model replaced")
        files.replace(self.model, [content])
        for running in self.daemons:
            running.process.send_signal(signal.SIGHUP)

    @contextmanager
    def full_disk(self) -> Iterator[None]:
        self.ledger.note("disk filled")
        with self.filler.open("ab", buffering=0) as file:
            with suppress(OSError):
                os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(self.disk).free - 2**22)
            with suppress(OSError):
                while True:
                    file.write(bytes(2**16))
        yield
        self.filler.unlink()

    @contextmanager
    def failing_dns(self) -> Iterator[None]:
        self.dns.faults[""] = fault = self.chance.choice(["silent", "servfail", "refused"])
        self.ledger.note(f"DNS server failed: {fault}")
        yield
        self.dns.faults.clear()
        self.dns.asked.clear()

    @contextmanager
    def new_rules(self) -> Iterator[None]:
        self.ledger.note("rules changed")
        for teacher in self._teachers():
            teacher.add_rules("", [Rule.of("allow", "other.example")])
        yield
        for teacher in self._teachers():
            teacher.remove_rule("", "other.example")

    @contextmanager
    def hang_ups(self) -> Iterator[None]:
        self.impatient = True
        yield
        self.impatient = False

    def mailbox(self, root: Path) -> list[Path]:
        return [path for part in ("new", "cur") for path in root.glob(f"**/{part}/*")]

    def usage(self) -> Usage:
        """Of all three daemons together, once each has both its workers and its keeper."""
        for running in self.daemons:
            wait_until(lambda d=running: len(d.workers()) == 2 and d.children("keeper"))
        tasks = 0
        for pid in (pid for running in self.daemons for pid in running.workers()):
            (note := self.folder / str(pid)).write_text("")
            tasks += int(
                wait_until(lambda p=pid, n=note: n.read_text() or os.kill(p, signal.SIGUSR1))
            )
        family = harness.family(*(running.pid for running in self.daemons))
        heaps = (sum(_mib(one, kind) for one in family) for kind in ("Pss_Anon", "Anonymous"))
        return Usage(*heaps, sum(process.num_fds() for process in family), tasks)


def _mib(process: psutil.Process, kind: str) -> float:
    """Anonymous memory leaves out libraries, whose share depends on what else is running."""
    totals = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
    return int(re.search(rf"{kind}:\s*(\d+)", totals)[1]) / 1024
