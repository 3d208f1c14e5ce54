"""One lesson: who said what of which message, with the part that the classifier reads.

An excerpt is a format byte, then a zlib stream of a MessagePack map from the names of Message's
fields to their values. A field that it lacks reads as empty and one that we lack is ignored, so
releases may add fields. A damaged excerpt raises StoreError.
"""

import zlib
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, get_origin, get_type_hints

from classifier.errors import StoreError
from classifier.labels import HAM_SPAM
from classifier.mail.identity import identity
from classifier.mail.message import Message, read

if TYPE_CHECKING:
    from msgspec.msgpack import Decoder

_FORMAT = b"\x01"
_MAX_UNPACKED = 16 * 1024 * 1024  # far above what `read` keeps
_IDENTITY_BYTES = 32


class Lesson(NamedTuple):
    user: str
    identity: bytes
    label: str  # "ham" or "spam"
    excerpt: bytes

    @classmethod
    def of(cls, user: str, label: str, raw: bytes) -> "Lesson":
        return cls(user, identity(raw), label, excerpt(read(raw)))

    def message(self) -> Message:
        import msgspec  # not above: the pipe filter starts once per message

        if self.excerpt[:1] != _FORMAT:
            raise StoreError("a lesson is damaged, or from a later release of hamwise")
        try:
            stream = zlib.decompressobj()
            fields = _decoder().decode(stream.decompress(self.excerpt[1:], _MAX_UNPACKED))
            if not stream.eof:
                raise ValueError("it is cut short")
        except (zlib.error, msgspec.DecodeError, ValueError, RecursionError) as error:
            raise StoreError(f"a lesson is damaged: {error}") from error
        return Message._make(msgspec.structs.astuple(fields))

    def check(self) -> None:
        """For a lesson from outside: raises StoreError unless it can be learned."""
        if self.label not in HAM_SPAM or len(self.identity) != _IDENTITY_BYTES:
            raise StoreError("a lesson needs the label ham or spam and an identity of 32 bytes")
        self.message()


def excerpt(message: Message) -> bytes:
    from msgspec.msgpack import encode

    try:
        packed = encode(message._asdict())
    except UnicodeEncodeError:
        packed = encode(dict(zip(message._fields, _encodable(message), strict=True)))
    return _FORMAT + zlib.compress(packed, 1)


def _encodable(value: Any) -> Any:
    """UTF-7 can spell half a surrogate pair, which UTF-8 cannot."""
    if isinstance(value, list | tuple):
        return [_encodable(item) for item in value]
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


@cache
def _decoder() -> "Decoder[Any]":
    import msgspec

    defaults = Message._field_defaults
    fields = [
        (name, kind, defaults[name] if name in defaults else (get_origin(kind) or kind)())
        for name, kind in get_type_hints(Message).items()
    ]
    return msgspec.msgpack.Decoder(msgspec.defstruct("Excerpt", fields))
