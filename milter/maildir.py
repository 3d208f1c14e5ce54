"""Putting a message into a Maildir so that a crash cannot lose it or leave half of it.

When `deliver` or `publish` returns, the file and its name are on disk. A failure, a full disk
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


def unique_name(content: bytes) -> str:
    """A base name never used before. Dovecot trusts its sizes: as stored, and with CRLF."""
    seconds, micros = divmod(time.time_ns() // 1000, 1_000_000)
    wire_size = len(content) + content.count(b"\n") - content.count(b"\r\n")
    unique = f"M{micros:06}P{os.getpid()}R{os.urandom(8).hex()}"
    return f"{seconds}.{unique}.{_HOST},S={len(content)},W={wire_size}"


def stage(folder: Path, content: bytes, like: os.stat_result | None = None) -> Path:
    """A synced draft in tmp/, with the owner, mode and times of `like` if that is given."""
    draft = folder / "tmp" / unique_name(content)
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            if like:
                if os.geteuid() == 0:
                    os.fchown(descriptor, like.st_uid, like.st_gid)
                os.fchmod(descriptor, like.st_mode & 0o666)
                os.utime(descriptor, ns=(like.st_atime_ns, like.st_mtime_ns))
            os.fsync(descriptor)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    return draft


def publish(draft: Path, target: Path) -> Path:
    """Move a draft to its place in new/ or cur/."""
    try:
        draft.rename(target)
    except OSError:
        draft.unlink(missing_ok=True)
        raise
    try:
        sync_folder(target.parent)
    except OSError:
        # The caller will try again, and that must not make a second copy.
        target.unlink(missing_ok=True)
        raise
    return target


def deliver(folder: Path, content: bytes) -> Path:
    """Deliver to new/, and return the file."""
    draft = stage(folder, content)
    return publish(draft, folder / "new" / draft.name)
