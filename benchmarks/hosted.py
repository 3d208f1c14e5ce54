"""Hosted mail on real Dovecot over TLS: a stream under kills, a large mailbox, and a quiet one.

A scripted user reads good mail and corrects every mistake. The Maildir watcher then gets the same
user and the same mail, undisturbed. Needs root and Dovecot.
"""

import os
import random
import re
import statistics
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import psutil

from benchmarks import harness
from classifier.corpus.sources import Sources
from classifier.scoring.stages import GTUBE
from tests.support.daemon import daemon
from tests.support.dovecot import crlf
from tests.support.hosted import FOLDERS, USER, hosted
from tests.support.programs import wait_until

JUNK = "Junk"
_NUMBER = re.compile(rb"X-Number: (\d+)")
_AT_ONCE = 40  # messages that arrive between two visits of the user


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser(__doc__)
    parser.add_argument(
        "--only", choices=("stream", "scale"), nargs="+", default=["stream", "scale"]
    )
    parser.add_argument("--messages", type=int, help="of the stream (default: all)")
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--model", default="", help="(default: the shipped model)")
    args = parser.parse_args(argv)
    if "stream" in args.only:
        index = args.corpus / "classic/spamassassin/stream.index"
        mail = list(Sources().documents([str(index)]))[: args.messages]
        rows = [(way, *_stream(mail, way, args.model, args.kills)) for way in ("imap", "maildir")]
        header = "Way", "Kills", "Cuts", "Present once", "Not so", "Spam missed", "Good mail junked"
        print(harness.table(header, rows), flush=True)
    if "scale" in args.only:
        print(harness.table(("A mailbox of 100,000 messages", ""), _scale()))


def _site(stack: ExitStack):
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    os.environ["SSL_CERT_FILE"] = str(folder / "authority.pem")
    extra = FOLDERS.replace("Unwanted", JUNK) + "mail_fsync = never\n"
    return stack.enter_context(hosted(folder, tls=True, extra=extra)), str(folder / "state")


def _stream(mail, way: str, model: str, kills: int) -> tuple[int, ...]:
    chance, starts = random.Random(0), range(0, len(mail), _AT_ONCE)
    faults = min(kills, len(starts)) if way == "imap" else 0
    killed, cut = (set(chance.sample(starts, faults)) for _ in range(2))
    errors, next_uid = Counter(), {"INBOX": 1, JUNK: 1}
    with ExitStack() as stack, ExitStack() as life:
        box, state = _site(stack)
        box.count("INBOX")
        watched = {"imap": [box.account]} if way == "imap" else {way: box.server.maildir(USER)}
        settings = {
            "state": state,
            "model": model,
            "settle_after": 1,
            "rescan_interval": 2,
        } | watched

        def start():
            life.close()
            return life.enter_context(daemon(settings=settings, quiet=True))

        running = start()
        running.wait_for("which teaches")
        for first in starts:
            fault_at = chance.randrange(_AT_ONCE)
            for number, document in enumerate(mail[first : first + _AT_ONCE], first):
                raw = re.sub(rb"\AFrom .*\n", b"", document.read()).replace(b"\0", b" ")
                box.deliver(b"X-Number: %d\n" % number + raw)
                if number - first == fault_at and first in cut:
                    box.relay.cut()
            later = fault_at % 2 and first in killed  # half of the kills hit the learning
            if first in killed and not later:
                running.kill()
                running = start()
            _wait_for_marker(box)
            for folder, other in ("INBOX", JUNK), (JUNK, "INBOX"):
                numbers = _numbers(box, folder, next_uid[folder])
                next_uid[folder] = max(numbers, default=next_uid[folder] - 1) + 1
                wrong = [
                    uid
                    for uid, number in numbers.items()
                    if number >= first and (mail[number].label == "spam") != (folder == JUNK)
                ]
                errors[folder] += len(wrong)
                if folder == "INBOX":
                    box.client.add_flags([*numbers.keys() - set(wrong)], ["\\Seen"], silent=True)
                if wrong:
                    box.client.move(wrong, other)
            if later:
                time.sleep(chance.random() / 10)
                running.kill()
                running = start()
            _wait_for_marker(box)
            time.sleep(0.5)  # for the lessons to count
        copies = Counter(n for folder in next_uid for n in _numbers(box, folder, 1).values())
    once = sum(copies[number] == 1 for number in range(len(mail)))
    return len(killed), len(cut), once, len(mail) - once, errors["INBOX"], errors[JUNK]


def _numbers(box, folder: str, first: int) -> dict[int, int]:
    box.client.select_folder(folder)
    uids = [uid for uid in box.client.search(["UID", f"{first}:*"]) if uid >= first]
    found = box.client.fetch(uids, ["BODY.PEEK[HEADER.FIELDS (X-NUMBER)]"]).items()
    matches = ((uid, _NUMBER.search(v[b"BODY[HEADER.FIELDS (X-NUMBER)]"])) for uid, v in found)
    return {uid: int(match[1]) for uid, match in matches if match}


def _wait_for_marker(box) -> float:
    """Once a test message is in Junk, all before it has been judged. Returns the seconds."""
    last = box.client.select_folder(JUNK)[b"UIDNEXT"]
    name = f"marker-{time.time_ns()}"
    box.deliver(f"Subject: {name}\n\n{GTUBE}\n".encode())
    started = time.monotonic()

    def arrived():
        box.client.noop()
        return box.client.search(["UID", f"{last}:*", "SUBJECT", name])

    box.client.delete_messages(wait_until(arrived, 120), silent=True)
    seconds = time.monotonic() - started
    box.client.expunge()
    return seconds


def _scale() -> list[tuple[str, str]]:
    with ExitStack() as stack:
        box, state = _site(stack)
        box.count("INBOX")
        for number in range(100_000):
            raw = f"From: a@example.net\nSubject: Note {number}\nMessage-ID: <{number}@b>\n\n"
            path = box.server.maildir(USER) / "cur" / f"{10**9 + number}.old:2,S"
            path.write_bytes(crlf(raw.encode() + b"Some words.\n" * 100))
        assert box.count("INBOX") == 100_000  # and Dovecot has built its index
        started = time.monotonic()
        running = stack.enter_context(
            daemon(settings={"state": state, "imap": [box.account]}, quiet=True)
        )
        running.wait_for("which teaches")
        rows = [("Until it is followed", f"{time.monotonic() - started:.1f} s")]
        rows.append(("Downloaded by then", f"{box.relay.received / 1e6:.2f} MB"))
        waits = [(time.sleep(0.7), _wait_for_marker(box))[1] for _ in range(20)]
        rows.append(("From delivery to Junk, median", f"{statistics.median(waits):.2f} s"))
        rows.append(("The same, worst of 20", f"{max(waits):.2f} s"))
        time.sleep(2)
        keeper, before = psutil.Process(running.children("keeper")[0]), box.relay.received
        spent = sum(keeper.cpu_times()[:2])
        time.sleep(60)
        spent = sum(keeper.cpu_times()[:2]) - spent
        rows.append(
            ("A quiet minute", f"{box.relay.received - before:,} bytes, {spent:.2f} s of CPU")
        )
    return rows


if __name__ == "__main__":
    main()
