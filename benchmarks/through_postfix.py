"""Sends real mail through a real Postfix and hamwise, in each way of docs/proxy.md.

    python -m benchmarks.through_postfix SOURCE... [--ways WAY ...]

Each message must arrive once, tagged, with the score that `hamwise classify` gives the delivered
copy. Exits with 1 if one does not. It needs root, Postfix and Dovecot.
"""

import argparse
import io
import json
import os
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path

from benchmarks import harness
from classifier.corpus.document import Document
from classifier.corpus.sources import Sources
from classifier.scoring.verdict import DEFAULT_THRESHOLD, judge
from milter.filtering.outcomes import points
from tests.support import clients
from tests.support.daemon import daemon
from tests.support.dovecot import dovecot
from tests.support.postfix import Postfix, postfix
from tests.support.programs import free_port, hamwise, wait_until

WAYS = ("before-queue", "after-queue", "lmtp")
USER = "user@example.org"
_CLIENTS = 4
# Our client stands for a remote one, whose headers Postfix neither rewrites nor completes.
_MAIN = "local_header_rewrite_clients =\nmessage_size_limit = 67000000"
# The sender carries the number, so that the message itself is as it was received.
_NUMBER = re.compile(rb"Return-Path: <number-(\d+)@example.net>")
_TAGS = re.compile(
    rb"^X-Spam-Level: ?\**\nX-Spam-Status: \w+, score=(\S+) .*\n"
    rb"X-Hamwise: (\w+); probability=([\d.]+)",
    re.M,
)


@contextmanager
def mail_system(way: str) -> Iterator[tuple[Postfix, Path]]:
    """Postfix, and the Maildir in which mail ends up."""
    ours, back = free_port(), free_port()
    ports = {10024: ours, 10025: ours, 10026: back}
    with ExitStack() as stack:
        mta = stack.enter_context(postfix(way, ports=ports, main=_MAIN))
        door, relay, maildir = "--smtp", f"smtp://127.0.0.1:{back}", mta.maildir()
        if way == "lmtp":
            store = stack.enter_context(dovecot())
            door, relay, maildir = "--lmtp", f"lmtp://{store.lmtp_socket}", store.maildir(USER)
        stack.enter_context(daemon(door, ours, "--relay", relay))
        yield mta, maildir


def check(way: str, documents: Sequence[Document]) -> list[int]:
    """How many messages arrived once, how many of those were tagged, and scored alike."""
    with mail_system(way) as (mta, maildir):

        def send(first: int) -> None:
            with clients.Smtp(("127.0.0.1", mta.port)) as client:
                for number in range(first, len(documents), _CLIENTS):
                    raw = clients.crlf(documents[number].read())
                    [reply] = client.send(raw, [USER], f"number-{number}@example.net")
                    if not reply.startswith(b"250"):
                        complain(way, documents[number], f"refused with {reply!r}")

        with ThreadPoolExecutor(_CLIENTS) as pool:
            list(pool.map(send, range(_CLIENTS)))
        # Twice, as a message that moves between queues can be missed once.
        wait_until(lambda: not mta.queued() and not mta.queued(), timeout=1800)
        scores = map(json.loads, hamwise("classify", "--json", maildir).stdout.splitlines())
        copies = [(Path(score["source"]).read_bytes(), score["log_odds"]) for score in scores]
    numbers = [int(_NUMBER.match(copy)[1]) for copy, _ in copies]
    arrivals, tagged, alike = Counter(numbers), 0, 0
    for number, document in enumerate(documents):
        if arrivals[number] != 1:
            complain(way, document, f"arrived {arrivals[number]} times")
    for number, (copy, log_odds) in zip(numbers, copies, strict=True):
        tags = _TAGS.findall(copy.partition(b"\n\n")[0])
        verdict = judge(log_odds)
        wanted = f"{points(verdict, DEFAULT_THRESHOLD)} {verdict.verdict} {verdict.probability:.6f}"
        found = " and ".join(b" ".join(tag).decode() for tag in tags)
        tagged += len(tags) == 1
        alike += found == wanted
        if found != wanted:
            complain(way, documents[number], f"tagged {found or 'nothing'}; classify says {wanted}")
    return [sum(count == 1 for count in arrivals.values()), tagged, alike]


def complain(way: str, document: Document, fault: str) -> None:
    print(f"{way}: {document.source}: {fault}", file=sys.stderr)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+", metavar="SOURCE")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    args = parser.parse_args()
    rows = []
    # The tests' daemon() prints the end of its log.
    with tempfile.TemporaryDirectory() as state, redirect_stdout(io.StringIO()):
        os.environ.update(HAMWISE_STATE=state, HAMWISE_CONFIG=os.devnull)
        for source in args.sources:
            documents = list(Sources().documents([source]))
            rows += [[source, way, len(documents), *check(way, documents)] for way in args.ways]
    print(harness.table(["Source", "Way", "Sent", "Arrived once", "Tagged", "Same score"], rows))
    return int(any(len(set(row[2:])) > 1 for row in rows))


if __name__ == "__main__":
    sys.exit(main())
