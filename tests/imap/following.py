"""What the tests of hosted mail share: messages, the daemon, and what it has stored."""

import time
from contextlib import contextmanager

from classifier.lessons.opening import open_store
from classifier.mail.identity import identity
from classifier.scoring.stages import GTUBE
from milter import settings
from milter.filtering.history.reading import History
from tests.support.daemon import daemon
from tests.support.hosted import USER
from tests.support.programs import wait_until

BANK = "bank.example"


def letter(number, text="Shall we meet at noon to go over the minutes?", sender="friend"):
    head = f"From: {sender}{number}@example.net\nTo: {USER}\nSubject: Note {number}\n"
    return f"{head}Message-ID: <{sender}.{number}@example.net>\n\n{text} {number}\n".encode()


def spam(number):
    return letter(number, GTUBE, "seller")


def lesson(raw, **kind):
    return open_store(settings.load().state).label_of(USER, identity(raw), **kind)


def lessons():
    count = open_store(settings.load().state).counts().get(USER)
    return count.ham + count.spam if count else 0


def entries():
    return History(settings.load()).search(limit=1000)


@contextmanager
def following(box, *flags, **more):
    chosen = {"rescan_interval": 0.3, "imap": [box.account]} | more
    with daemon(*flags, settings=chosen) as running:
        running.wait_for("which teaches the user")
        yield running
        assert "Traceback" not in running.log()


def caught_up(box):
    """Whatever was done before has been seen, once later mail has been judged twice over."""
    for _ in range(2):
        count = len(entries())
        time.sleep(0.4)
        box.deliver(letter(time.time_ns(), sender="marker"))
        wait_until(lambda count=count: len(entries()) > count)
