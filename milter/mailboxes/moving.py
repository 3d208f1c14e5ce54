"""Moving the message of a history entry to Junk or to the inbox, wherever hamwise can reach it.

The web page's process has no rights to anyone's mail, so in the daemon it asks the keeper.
"""

import json
import logging
import socket
from contextlib import suppress
from functools import partial
from typing import Literal, get_args

from classifier.errors import HamwiseError
from classifier.text import printable
from milter.filtering.history.entry import Entry
from milter.filtering.screening import Screener
from milter.settings import Settings

log = logging.getLogger(__name__)

Result = Literal["moved", "there", "unreachable", "failed"]
_PATIENCE = 90  # seconds


class Errands:
    """The way from the web page to the keeper. Made before the fork."""

    def __init__(self) -> None:
        self._asking, self._answering = socket.socketpair(type=socket.SOCK_DGRAM)

    def use(self) -> None:
        """From now on, `move` in this process asks the keeper."""
        global _errands
        _errands = self

    def ask(self, user: str, identity: bytes, to_junk: bool) -> Result:
        # A line of its own for each answer, so that a late one is never taken for the next.
        ours, theirs = socket.socketpair()
        with ours, suppress(OSError):
            with theirs:
                errand = json.dumps([user, identity.hex(), to_junk]).encode()
                socket.send_fds(self._asking, [errand], [theirs.fileno()])
            ours.settimeout(_PATIENCE)
            answer = ours.recv(20).decode()
            return next((one for one in get_args(Result) if one == answer), "failed")
        return "failed"

    def answer(self, screener: Screener) -> None:
        """Waits for one errand, and runs it."""
        errand, (descriptor,), _, _ = socket.recv_fds(self._answering, 8192, 1)
        user, identity, to_junk = json.loads(errand)
        with socket.socket(fileno=descriptor) as asker:
            asker.sendall(_move(screener.settings, user, bytes.fromhex(identity), to_junk).encode())


_errands: Errands | None = None


def move(settings: Settings, entry: Entry, to_junk: bool) -> Result:
    """It teaches nothing, and may wait on a server."""
    if _errands:
        return _errands.ask(entry.user, entry.identity, to_junk)
    return _move(settings, entry.user, entry.identity, to_junk)


def _move(settings: Settings, user: str, identity: bytes, to_junk: bool) -> Result:
    # A daemon that never moves mail need not hold these in memory.
    from milter.mailboxes.imap import moving as imap
    from milter.mailboxes.maildir import moving as maildir

    if settings.dry_run:
        return "unreachable"
    users = settings.users()
    accounts = [one for one in settings.imap if users.name(one.owner) == user]
    tries = [partial(imap.move, settings, account) for account in accounts]
    try:
        for attempt in *tries, partial(maildir.move, settings, user):
            if (moved := attempt(identity, to_junk)) is not None:
                return "moved" if moved else "there"
    except (HamwiseError, OSError) as error:
        log.error("cannot move a message: %s", printable(str(error)))
        return "failed"
    return "unreachable"
