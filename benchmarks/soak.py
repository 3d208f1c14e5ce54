"""Sends numbered mail through every door while things go wrong, and accounts for each message.

    python -m benchmarks.soak [--messages 100000]

The sender acts as an MTA does, and tries again after a 4xx or a broken connection. Exits with 1
if mail is lost, changed, bounced or needlessly doubled, or if a daemon leaks. It runs in a
namespace that has only loopback, and needs root, Dovecot, unshare, ip and mount.
"""

import argparse
import io
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext, redirect_stdout, suppress
from functools import partial
from itertools import cycle, pairwise
from pathlib import Path

from benchmarks import harness
from benchmarks.soak_mail import UNKNOWN, Ledger, message
from benchmarks.soak_site import RELAY_TIMEOUT, Site, Trouble, Usage
from milter.filtering.history.reading import History
from milter.mailboxes.maildir import writing
from milter.settings import Settings
from tests.support import clients
from tests.support.doors import FORGERIES, GTUBE
from tests.support.hosted import JUNK, USER
from tests.support.programs import wait_until

# Of each 500 messages.
_SHARES = {
    "smtp to smtp": 110,
    "lmtp to smtp": 50,
    "smtp to lmtp": 50,
    "lmtp to lmtp": 80,
    "smtp to Maildir": 45,
    "milter": 75,
    "spamd": 50,
    "imap": 15,
    "watcher": 24,
    "pipe": 1,
}
_ROUTES = random.Random(1).sample(list(_SHARES), 500, counts=list(_SHARES.values()))
_SENDERS = 16
_ANYONE = "user@example.org"
_LOSSES = ("lost", "damaged", "untagged", "bounced", "duplicated", "unrecorded", "stuck", "leaked")
_SPARE_MEMORY = 1.25  # allocators keep some of what they free, and the watcher's index grows


def route_of(number: int) -> str:
    return _ROUTES[number % len(_ROUTES)]


def recipients_of(number: int) -> list[str]:
    if not route_of(number).endswith("mtp"):
        return [_ANYONE]
    several = [f"{number}-{letter}@example.org" for letter in "abc"[: 1 + number % 3]]
    return several + [UNKNOWN] * (number % 13 == 0)


class Queue:
    """An MTA's queue: a message stays until each of its recipients has had a final answer."""

    def __init__(self, site: Site, pool: ThreadPoolExecutor) -> None:
        self.site, self.ledger, self.pool = site, site.ledger, pool
        self.waiting: dict[int, list[str]] = {}
        self._open: dict[tuple[int, str], clients.Smtp | clients.Milter] = {}

    def run(self, numbers: range, troubles: Sequence[Trouble]) -> None:
        """Send in rounds. Each round meets one trouble, a third of the way in."""
        size = max(1, min(500, len(numbers) // len(troubles)))
        for start, trouble in zip(range(0, len(numbers), size), cycle(troubles)):
            self.waiting |= {n: recipients_of(n) for n in numbers[start : start + size]}
            self._round(trouble)
        for _ in range(100):
            if self.waiting:
                self._round(nullcontext)
        self.ledger.problems += [f"stuck: {number}" for number in self.waiting]
        self.waiting.clear()
        while self._open:
            self._open.popitem()[1].close()

    def _round(self, trouble: Trouble) -> None:
        numbers = list(self.waiting)
        third = len(numbers) // 3 + 1
        attempts = [self.pool.submit(self._attempt, number) for number in numbers[:third]]
        attempts[max(0, third - _SENDERS)].result()  # the rest are in flight as the trouble begins
        with trouble():
            attempts += [self.pool.submit(self._attempt, number) for number in numbers[third:]]
            for attempt in attempts:
                attempt.result()

    def _attempt(self, number: int) -> None:
        route, key = route_of(number), (threading.get_ident(), route_of(number))
        ways = {"milter": self._milter, "spamd": self._spamd, "watcher": self._watcher}
        try:
            (ways | {"pipe": self._pipe, "imap": self._imap}).get(route, self._smtp)(number, key)
            keep = self.site.chance.random() < 0.8
        except OSError:
            keep = False
        if not keep and key in self._open:
            self._open.pop(key).close()
        if self.waiting[number]:
            self.ledger.note("attempt deferred or cut off")
        else:
            del self.waiting[number]

    def _settle(self, number: int, recipient: str, reply: bytes = b"250") -> None:
        if reply.startswith(b"2"):
            self.ledger.count(self.ledger.acknowledged, (number, recipient))
        elif not reply.startswith(b"5"):
            if b"could not be stored" in reply:
                self.ledger.note("deferred for a full disk")
            return
        elif recipient != UNKNOWN or b"hop knows no such user" not in reply:
            self.ledger.problems.append(f"bounced: {number} with {reply!r}")
        self.waiting[number].remove(recipient)

    def _maybe_hang_up(self, client: clients.Smtp | clients.Milter, wire: bytes) -> None:
        if self.site.impatient and self.site.chance.random() < 0.5:
            self.ledger.note("client hung up in a message")
            client.socket.sendall(wire[: self.site.chance.randrange(len(wire))])
            raise ConnectionError

    def _smtp(self, number: int, key: tuple[int, str]) -> None:
        if key not in self._open:
            self._open[key] = clients.Smtp(self.site.addresses[key[1]], key[1].startswith("lmtp"))
        client, accepted = self._open[key], []
        client.socket.settimeout(4 * RELAY_TIMEOUT)  # after the dot, hamwise waits as long as we do
        reply = client.command("MAIL FROM:<sender@example.net> BODY=8BITMIME")
        began = reply.startswith(b"2")
        for recipient in list(self.waiting[number]):
            reply = client.command(f"RCPT TO:<{recipient}>") if began else reply
            if reply.startswith(b"2"):
                accepted.append(recipient)
            else:
                self._settle(number, recipient, reply)
        if not accepted:
            client.command("RSET")
            return
        assert client.command("DATA").startswith(b"354")
        wire = clients.crlf(message(number)).replace(b"\n.", b"\n..") + b".\r\n"
        self._maybe_hang_up(client, wire)
        started, unanswered = time.monotonic(), accepted
        try:
            client.socket.sendall(wire)
            for at, recipient in enumerate(accepted):
                reply = client.reply() if client.lmtp or at == 0 else reply
                self._settle(number, recipient, reply)
            timed_out = time.monotonic() - started >= RELAY_TIMEOUT
            unanswered = accepted if timed_out else []
        finally:
            for recipient in set(unanswered) & set(self.waiting[number]):
                self.ledger.count(self.ledger.in_doubt, (number, recipient))

    def _milter(self, number: int, key: tuple[int, str]) -> None:
        if key not in self._open:
            self._open[key] = clients.Milter(self.site.addresses["milter"])
        client, raw = self._open[key], message(number)
        self._maybe_hang_up(client, b"".join(clients.frame(*e) for e in clients.milter_events(raw)))
        reply = client.send(raw)
        if reply.command not in (b"a", b"c"):
            return self._settle(number, _ANYONE, b"550" if reply.command == b"r" else reply.data)
        if sum(edit == b"m" for edit, _ in reply.edits) == FORGERIES.count(b":"):
            raw = raw.replace(FORGERIES, b"")
        return self._returned(number, reply.added.replace(b"\r\n", b"\n") + raw)

    def _spamd(self, number: int, key: tuple[int, str]) -> None:
        reply = clients.spamd(self.site.addresses["spamd"], "PROCESS", message(number))
        if reply.code == 0:
            self._returned(number, reply.body)

    def _pipe(self, number: int, key: tuple[int, str]) -> None:
        command = [harness.HAMWISE, "filter", "--state", self.site.disk / "state-smtp"]
        command += ["--model", self.site.model]
        settings = {"HAMWISE_CONFIG": str(self.site.folder / "pipe.toml")}
        done = subprocess.run(
            command, input=message(number), capture_output=True, env=os.environ | settings
        )
        if done.returncode == 0:
            self._returned(number, done.stdout)
        else:
            self._settle(number, _ANYONE, b"451" if done.returncode == 75 else b"550 from the pipe")

    def _watcher(self, number: int, key: tuple[int, str]) -> None:
        raw = message(number)
        # On a full disk, make room for the message but not for its tagged copy.
        with suppress(FileNotFoundError):
            os.truncate(self.site.filler, self.site.filler.stat().st_size - len(raw))
        writing.deliver(self.site.watched, raw)
        self._settle(number, _ANYONE)

    def _imap(self, number: int, key: tuple[int, str]) -> None:
        with self.site.appending:
            self.site.hosted.append("INBOX", message(number))
        self._settle(number, _ANYONE)

    def _returned(self, number: int, copy: bytes) -> None:
        self._settle(number, _ANYONE)
        self.ledger.arrive(copy, _ANYONE)


def settled(site: Site, baseline: Usage | None = None) -> Usage:
    """What the daemons hold once their idle connections to the next hops have expired."""
    time.sleep(2.2)
    deadline = time.monotonic() + 20
    while _leaks(usage := site.usage(), baseline or usage):
        if time.monotonic() > deadline:
            site.ledger.problems.append(f"leaked: from {baseline} to {usage}")
            break
        time.sleep(0.5)
    return usage


def _leaks(usage: Usage, baseline: Usage) -> bool:
    allowed = baseline._replace(
        mib=baseline.mib * _SPARE_MEMORY, unshared_mib=baseline.unshared_mib * _SPARE_MEMORY
    )
    return any(now > then for now, then in zip(usage, allowed, strict=True))


def read_mailboxes(site: Site) -> None:
    def watcher_is_done() -> bool:
        time.sleep(0.2)
        with suppress(FileNotFoundError):
            return all(path.read_bytes()[:2] == b"X-" for path in site.mailbox(site.watched))
        return False

    with suppress(AssertionError):  # the ledger will name what is left
        wait_until(watcher_is_done, timeout=90)
        site.hosted.append("INBOX", b"Subject: last\n\n" + GTUBE)
        wait_until(partial(_last_is_filed, site), timeout=180)
    for running in site.daemons:
        if running.stop() != 0 or "Traceback" in running.log():
            fault = running.log().partition("Traceback")[2][:2000]
            site.ledger.problems.append(f"crashed: {fault}")
    for path in site.mailbox(site.stored) + site.mailbox(site.watched):
        site.ledger.arrive(path.read_bytes(), _ANYONE)
    for folder in "INBOX", JUNK:
        for copy in site.hosted.server.messages(USER, folder):
            if not copy.startswith(b"Subject: last"):
                site.ledger.lie(copy.replace(b"\r\n", b"\n"), _ANYONE, folder == JUNK)


def _last_is_filed(site: Site) -> bool:
    time.sleep(0.2)
    site.hosted.client.select_folder(JUNK)
    return bool(site.hosted.client.search(["SUBJECT", "last"]))


def read_histories(site: Site) -> None:
    """Every message that a listening door has acknowledged must be on record."""
    histories = (History(Settings(state=str(state))).search(limit=10**7) for state in site.states)
    subjects = {entry.subject for entries in histories for entry in entries}
    for number in {number for number, _ in site.ledger.acknowledged}:
        if f"Note {number}" in subjects:
            continue
        if route_of(number) in ("watcher", "imap", "pipe"):  # they act first, and record after
            site.ledger.note(
                f"left out of the history by a kill or a full disk: {route_of(number)}"
            )
        else:
            site.ledger.problems.append(f"unrecorded: {number}")


def soak(folder: Path, messages: int, ledger: Ledger) -> dict[str, Usage]:
    (folder / "pipe.toml").write_text('on_error = "defer"\n')
    with ExitStack() as stack, ThreadPoolExecutor(_SENDERS) as pool:
        site = Site(folder, stack, ledger)
        queue, warm, late = Queue(site, pool), min(2000, messages // 3), messages * 2 // 3
        troubles = [site.stall, site.outage, site.new_model, site.full_disk, site.hang_ups]
        troubles += [site.failing_dns, site.new_rules]
        queue.run(range(warm), [nullcontext])
        usage = {f"After the first {warm:,}": (baseline := settled(site))}
        # No kills yet, as a new process would hide the leaks of the old.
        for start, end in pairwise(sorted({warm, messages // 3, late})):
            queue.run(range(start, end), troubles)
            usage[f"After {end:,}, with no process killed"] = settled(site, baseline)
        queue.run(range(late, messages), [partial(site.kill, during=t) for t in troubles])
        usage["At the end"] = settled(site, baseline)
        read_mailboxes(site)
        read_histories(site)
    ledger.close()
    return usage


def report(ledger: Ledger, usage: dict[str, Usage]) -> str:
    routes = Counter(map(route_of, {number for number, _ in ledger.acknowledged}))
    found = Counter(problem.partition(":")[0] for problem in ledger.problems)
    held = [
        [when, f"{u.mib:.0f}", f"{u.unshared_mib:.0f}", u.descriptors, u.tasks]
        for when, u in usage.items()
    ]
    tables = [
        harness.table(["Way", "Messages acknowledged"], routes.most_common()),
        harness.table(["Event", "Times"], sorted(ledger.events.items())),
        harness.table(["Failure", "Times"], (dict.fromkeys(_LOSSES, 0) | found).items()),
        harness.table(["Three daemons", "Anonymous PSS, MiB", "RSS", "Descriptors", "Tasks"], held),
    ]
    return "\n".join([*tables, *ledger.problems[:20]])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=100_000)
    messages = parser.parse_args().messages
    if not harness.is_isolated():
        return harness.isolated([sys.executable, "-m", "benchmarks.soak", "--messages", messages])
    ledger = Ledger()
    # The tests' daemon() prints the end of its log.
    with tempfile.TemporaryDirectory(prefix="soak-") as folder, redirect_stdout(io.StringIO()):
        os.environ.update(HAMWISE_STATE=folder, HAMWISE_CONFIG=os.devnull)
        usage = soak(Path(folder), messages, ledger)
    print(report(ledger, usage))
    return int(bool(ledger.problems))


if __name__ == "__main__":
    sys.exit(main())
