"""A mark that only this site can make, which binds a verdict to one message.

The key is a private file in the state folder, made on first use. Where it cannot be kept there
is no seal: mail is tagged all the same, and the watcher scores it again.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from classifier.lessons.identity import identity

from classifier import files

KEY_FILE = "seal.key"
_KEY_BYTES = 32


def load_key(state: str) -> bytes | None:
    path = Path(state, KEY_FILE)
    try:
        if not path.exists():
            _create(path)
        key = path.read_bytes()
    except OSError:
        return None
    return key if len(key) == _KEY_BYTES else None


def seal(key: bytes, raw: bytes, verdict: str) -> str:
    """The same for each copy of the message, whatever was added on the way to the mailbox."""
    return hashlib.blake2b(identity(raw) + verdict.encode(), key=key, digest_size=12).hexdigest()


def _create(path: Path) -> None:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(6).hex()}")
    files.replace(draft, [os.urandom(_KEY_BYTES)], 0o600)
    try:
        if os.geteuid() == 0:  # root must not lock the daemon's account out of its own key
            owner = path.parent.stat()
            os.chown(draft, owner.st_uid, owner.st_gid, follow_symlinks=False)
        with suppress(FileExistsError):  # of processes that start together, the first wins
            os.link(draft, path, follow_symlinks=False)
    finally:
        draft.unlink()
