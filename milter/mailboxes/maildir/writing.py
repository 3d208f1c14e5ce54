"""Putting a message into a Maildir so that a crash cannot lose it or leave half of it.

When `deliver` returns, the file and its name are on disk. A failure, a full disk
included, raises OSError and leaves nothing behind.
"""

import os
import socket
import time
from pathlib import Path

from classifier.files import sync_folder

# "/" and ":" may not appear in a name, and "," starts a field.
_HOST = socket.gethostname().translate({ord(c): f"\\{ord(c):03o}" for c in "/:,"})


def create(folder: Path) -> None:
    """Make the Maildir, and the folders above it, where they are missing."""
    for part in ("tmp", "new", "cur"):
        _make_folder(folder / part)


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(0o700, exist_ok=True)
        sync_folder(folder.parent)


def unique_name(content: bytes, note: str = "") -> str:
    """A base name never used before. Dovecot trusts its sizes: as stored, and with CRLF."""
    seconds, micros = divmod(time.time_ns() // 1000, 1_000_000)
    wire_size = len(content) + content.count(b"\n") - content.count(b"\r\n")
    unique = f"M{micros:06}P{os.getpid()}R{os.urandom(8).hex()}{note}"
    return f"{seconds}.{unique}.{_HOST},S={len(content)},W={wire_size}"


def write(draft: Path, content: bytes, like: os.stat_result | None = None) -> None:
    """Make a synced file in tmp/. It has the owner, mode and times of `like`, if that is given."""
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            if like:
                _give(descriptor, like)
                os.fchmod(descriptor, like.st_mode & 0o666)
                os.utime(descriptor, ns=(like.st_atime_ns, like.st_mtime_ns))
            elif os.geteuid() == 0:  # or the Maildir's owner could not read it
                _give(descriptor, draft.parent.stat())
            os.fsync(descriptor)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def _give(descriptor: int, like: os.stat_result) -> None:
    try:
        os.fchown(descriptor, like.st_uid, like.st_gid)
    except PermissionError:
        # Users may own mail in a group that they are not in. A wrong owner is another matter.
        if like.st_uid != os.fstat(descriptor).st_uid:
            raise


def deliver(folder: Path, content: bytes) -> Path:
    """Deliver to new/, and return the file."""
    name = unique_name(content)
    draft, target = folder / "tmp" / name, folder / "new" / name
    write(draft, content)
    try:
        draft.rename(target)
        sync_folder(target.parent)
    except OSError:
        # The caller will try again, and that must not make a second copy.
        draft.unlink(missing_ok=True)
        target.unlink(missing_ok=True)
        raise
    return target
