"""A scripted user corrects the watcher by IMAP while the daemon is killed again and again.

    python -m benchmarks.watcher_stream CORPUS [--model none] [--kills 50]

Needs root and Dovecot. Each message is delivered by LMTP. The user waits for its tag, or if the
daemon is down sometimes acts without it, and moves whatever is in the wrong folder. It exits
with 1 unless every message ends up whole, once and in the right folder, every correction is a
lesson, and Dovecot has logged nothing.
"""

import os
import random
import re
import signal
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from benchmarks import harness
from benchmarks.watcher_lived import stream
from classifier.lessons.opening import open_store
from classifier.mail.identity import identity
from tests.support.dovecot import dovecot
from tests.support.programs import wait_until

USER = "user@example.org"
FOLDERS = {"ham": "INBOX", "spam": "Junk"}
NUMBER = re.compile(rb"X-Number: (\d+)")


class Result(NamedTuple):
    filed: list[str | None]  # where hamwise put each message; None if the user was first
    kills: int
    kills_in_a_swap: int
    faults: list[str]


class Daemon:
    """Killed by SIGKILL a random few milliseconds into a delivery, and started again."""

    def __init__(self, arguments, state):
        self.command = [harness.HAMWISE, "serve", "--state", state, *arguments]
        self.state = state
        self.kills = self.kills_in_a_swap = 0
        self.start()

    def start(self):
        self.ready = threading.Event()
        self.process = subprocess.Popen(
            self.command, stderr=subprocess.PIPE, start_new_session=True
        )
        threading.Thread(target=self._read, args=(self.process, self.ready), daemon=True).start()

    def kill(self):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.kills += 1
        self.kills_in_a_swap += self.is_swapping()

    def is_swapping(self):
        with closing(sqlite3.connect(self.state / "watcher.sqlite", timeout=30)) as db:
            return bool(db.execute("SELECT 1 FROM swaps").fetchall())

    def _read(self, process, ready):
        with process.stderr:
            for line in process.stderr:
                if b"ready:" in line:
                    ready.set()
                if b"Traceback" in line or b"will try again" in line:
                    print(line.decode(errors="replace"), end="", file=sys.stderr)


class User:
    def __init__(self, client):
        self.client = client
        self.passed = dict.fromkeys(FOLDERS.values(), 0)  # the last UID that is done with

    def look(self):
        """The folder, UID, number and headers of each message that is not done with."""
        for folder, passed in self.passed.items():
            self.client.select(folder)
            wanted = "(BODY.PEEK[HEADER.FIELDS (X-Number X-Hamwise)])"
            for part in self.client.uid("FETCH", f"{passed + 1}:*", wanted)[1]:
                if isinstance(part, tuple) and part[1] and (number := NUMBER.search(part[1])):
                    uid = int(re.search(rb"UID (\d+)", part[0])[1])
                    if uid > passed:
                        yield folder, uid, int(number[1]), part[1]

    def file(self, labels, filed, *, patient):
        """Corrects what is new. Returns whether anything awaits its tag."""
        waiting = False
        for folder, uid, number, headers in list(self.look()):
            right = FOLDERS[labels[number]]
            tagged = b"X-Hamwise" in headers
            if number not in filed:
                if not tagged and patient:
                    waiting = True
                    continue
                filed[number] = folder if tagged else None
            if folder != right:
                self.client.select(folder)
                self.client.uid("MOVE", str(uid), right)
            self.passed[folder] = (
                max(uid, self.passed[folder]) if not waiting else self.passed[folder]
            )
        return waiting


def run(mail, kills, model, seed=1):
    """`mail` is a list of (label, bytes)."""
    chance = random.Random(seed)
    doomed = set(chance.sample(range(1, len(mail)), kills))
    labels, filed = [label for label, _ in mail], {}
    with (
        dovecot() as server,
        server.imap(USER) as client,
        tempfile.TemporaryDirectory() as folder,
    ):
        client.create("Junk")
        client.select("INBOX")
        user, state = User(client), Path(folder)
        daemon = Daemon(["--maildir", server.maildir(USER), "--model", model], state)
        try:
            for number, (_, raw) in enumerate(mail):
                assert daemon.ready.wait(120), "the daemon did not start"
                server.deliver(USER, b"X-Number: %d\n" % number + raw)
                if number in doomed:
                    time.sleep(chance.uniform(0, 0.008))
                    daemon.kill()
                    if chance.random() < 0.5:
                        user.file(labels, filed, patient=False)
                    daemon.start()
                deadline = time.monotonic() + 120
                while user.file(labels, filed, patient=True) or number not in filed:
                    assert time.monotonic() < deadline, f"message {number} was never tagged"
                    time.sleep(0.005)
            assert daemon.ready.wait(120), "the daemon did not start"
            wait_until(lambda: not daemon.is_swapping())
            time.sleep(1)
            user.file(labels, filed, patient=True)
            with suppress(AssertionError):
                wait_until(lambda: not _untaught(mail, filed, state), timeout=10)
            faults = _misplaced(mail, server) + _untaught(mail, filed, state) + server.complaints()
        finally:
            daemon.process.terminate()
            daemon.process.wait()
    places = [filed[number] for number in range(len(mail))]
    return Result(places, daemon.kills, daemon.kills_in_a_swap, faults)


def _misplaced(mail, server):
    found = Counter(
        (int(NUMBER.search(raw)[1]), folder, identity(raw))
        for folder in FOLDERS.values()
        for raw in server.messages(USER, folder)
    )
    expected = Counter(
        (number, FOLDERS[label], identity(raw)) for number, (label, raw) in enumerate(mail)
    )
    return [
        f"message {number} is {fault} {folder}"
        for fault, wrong in (("missing from", expected - found), ("extra in", found - expected))
        for number, folder, _ in wrong
    ]


def _untaught(mail, filed, state):
    with closing(open_store(state)) as store:
        taught = store.labels_of("", [identity(raw) for _, raw in mail])
    return [
        f"message {number}, {label} that was in {filed[number]}, is taught as {lesson}"
        for number, ((label, _), lesson) in enumerate(zip(mail, taught, strict=True))
        if lesson != label and (lesson or filed[number] not in (None, FOLDERS[label]))
    ]


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--model", default="none")
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--messages", type=int, help="only the first so many")
    args = parser.parse_args()
    mail = stream(args.corpus / "classic/spamassassin/stream.index", args.messages)
    result = run(mail, args.kills, args.model)
    rows = []
    for start in [*range(0, len(mail) - 1000, 1000), max(len(mail) - 1000, 0)]:
        span = slice(start, start + 1000)
        seen = Counter(zip((label for label, _ in mail[span]), result.filed[span], strict=True))
        spam = sum(label == "spam" for label, _ in mail[span])
        errors = seen["ham", "Junk"], seen["spam", "INBOX"]
        rows.append([f"{start + 1} to {start + seen.total()}", spam, *errors, sum(errors)])
    print(harness.table(["Messages", "Spam", "Ham in Junk", "Spam in inbox", "Errors"], rows))
    print(f"{result.kills} kills, {result.kills_in_a_swap} of them in the middle of a swap")
    print(f"{result.filed.count(None)} messages were filed by the user before they had a tag")
    print(*result.faults or [f"each of {len(mail)} messages is present once"], sep="\n")
    sys.exit(bool(result.faults))


if __name__ == "__main__":
    main()
