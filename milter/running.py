"""A running daemon's note in its state folder, from which `status` and `doctor` learn its doors.

The daemon holds a lock on the note, so one that was left by a crash tells no lie.
"""

import fcntl
import json
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from classifier import files
from classifier.private import hand_over

log = logging.getLogger(__name__)

_FILE = "daemon-1.json"  # the number is the format's version


class Daemon(NamedTuple):
    pid: int
    doors: dict[str, list[str]]  # each door's addresses
    relay: str
    maildir: list[str]
    model: str
    move_spam: bool = True
    dry_run: bool = False
    accounts: Sequence[str] = ()

    def __str__(self) -> str:
        doors = [f"{door} on {where}" for door, places in self.doors.items() for where in places]
        return ", ".join(doors + [f"watching {path}" for path in (*self.maildir, *self.accounts)])


def announce(state: str, daemon: Daemon) -> int | None:
    """Returns the descriptor that holds the lock. A full disk must not stop the daemon."""
    path = Path(state, _FILE)
    try:
        files.replace(path, [json.dumps(daemon._asdict()).encode()], 0o600)
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    except OSError as error:
        log.warning("cannot write %s: %s", path, error.strerror)
        return None
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    hand_over(descriptor, path.parent)
    return descriptor


def daemon(state: str) -> Daemon | None:
    """The daemon that uses this state folder, if one does."""
    try:
        with Path(state, _FILE).open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return Daemon(**json.load(file))
    except (OSError, ValueError, TypeError):
        pass
    return None
