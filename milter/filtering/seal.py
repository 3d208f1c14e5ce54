"""A mark that only this site can make, which binds a verdict to one message.

The key is a private file in the state folder, made on first use. Where it cannot be kept there
is no seal: mail is tagged all the same, and the watcher scores it again.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from classifier import private
from classifier.mail.identity import identity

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


def seal(key: bytes, raw: bytes, verdict: str, holder: str) -> str:
    """The same for each copy of the message, whatever was added on the way to the mailbox."""
    sealed = identity(raw) + f"{verdict} {holder}".encode()
    return hashlib.blake2b(sealed, key=key, digest_size=12).hexdigest()


def _create(path: Path) -> None:
    draft = path.with_name(f".{path.name}.{os.urandom(6).hex()}")
    private.make_file(draft)
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_NOFOLLOW | os.O_SYNC), "wb") as file:
            file.write(os.urandom(_KEY_BYTES))
        with suppress(FileExistsError):  # of processes that start together, the first wins
            os.link(draft, path, follow_symlinks=False)
    finally:
        draft.unlink()
