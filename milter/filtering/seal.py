"""A mark that only this site can make, which binds a verdict to one message.

The key is a private file in the state folder, made on first use. Where it cannot be kept there
is no seal: mail is tagged all the same, and the watcher scores it again.
"""

import hashlib
import hmac
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from classifier import private
from classifier.labels import Proof
from classifier.mail import verdicts

KEY_FILE = "seal.key"
OWN = "own"  # sealed in place of a verdict
_KEY_BYTES = 32
_NEAR_THE_TOP = 64 * 1024
_OF_MESSAGE = 16  # of the 24 digits


class Sealed(NamedTuple):
    verdict: str
    proof: Proof
    own: bool  # our own people sent it, and it is never to be junked
    personal: bool  # the lessons and rules of the user who asks were applied


def load_key(state: str) -> bytes | None:
    path = Path(state, KEY_FILE)
    try:
        if not path.exists():
            _create(path)
        key = path.read_bytes()
    except OSError:
        return None
    return key if len(key) == _KEY_BYTES else None


def seal(key: bytes, identity: bytes, verdict: str, proof: Proof, holder: str, user: str) -> str:
    """It holds in the mailbox of `holder`, or in all if that is "".

    Its end names the `user` whose lessons were applied, so the rest holds for other users too.
    """
    whole = _digest(key, identity + f"{verdict}{proof} {holder}".encode())
    return whole[:_OF_MESSAGE] + _digest(key, f"{whole} {user}".encode())[:8] if user else whole


def opened(
    key: bytes | None, raw: bytes, user: str, identify: Callable[[], bytes]
) -> Sealed | None:
    """What the message's mark says, if its seal holds in the mailbox of `user`."""
    mark = verdicts.mark(raw) if raw.find(b"seal=", 0, _NEAR_THE_TOP) >= 0 else None
    if key is None or mark is None or not mark.seal:
        return None
    own, identity = mark[:2] == ("ham", None), identify()
    for holder in dict.fromkeys(("", user)):
        right = seal(key, identity, OWN if own else mark.verdict, mark.sender, holder, user)
        if hmac.compare_digest(mark.seal[:_OF_MESSAGE], right[:_OF_MESSAGE]):
            personal = own or hmac.compare_digest(mark.seal, right)
            return Sealed(mark.verdict, mark.sender, own, personal)
    return None


def _digest(key: bytes, text: bytes) -> str:
    return hashlib.blake2b(text, key=key, digest_size=12).hexdigest()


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
