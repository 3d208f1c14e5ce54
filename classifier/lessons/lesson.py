"""One lesson: who said what of which message, with the part that the classifier reads.

An excerpt is a format byte, then a zlib stream of a MessagePack map from the names of Message's
fields to their values. A field that it lacks reads as empty and one that we lack is ignored, so
releases may add fields. It has no attachment's text. In its place a lesson may hold hashed
features alone (see `hashed`). A damaged excerpt raises StoreError.
"""

from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, cast, get_origin, get_type_hints

from classifier.errors import StoreError
from classifier.labels import HAM_SPAM
from classifier.lessons import hashed
from classifier.lessons.sightings import Origin, Sighting, of_lesson, origin_of
from classifier.mail.identity import identity
from classifier.mail.message import Message, read

if TYPE_CHECKING:
    from msgspec.msgpack import Decoder

_FORMAT = b"\x01"
_MAX_UNPACKED = 16 * 1024 * 1024  # far above what `read` keeps
IDENTITY_BYTES = 32


class Lesson(NamedTuple):
    user: str
    identity: bytes
    label: str  # "ham" or "spam"
    excerpt: bytes
    inferred: bool = False  # from what the user did with the message, who never said so
    sender: str = ""  # the address that hashed features do not show. Only its hash is stored
    origin: Origin | None = None  # if it is at hand, the excerpt need not be read for it

    @property
    def is_hashed(self) -> bool:
        return self.excerpt[:1] == hashed.FORMAT.to_bytes()

    @classmethod
    def of(cls, user: str, label: str, raw: bytes) -> "Lesson":
        return cls(user, identity(raw), label, excerpt(read(raw, attachments=False)))

    def message(self) -> Message:
        import msgspec  # not above: the pipe filter starts once per message
        from isal import isal_zlib

        bad_stream = cast(type[Exception], isal_zlib.error)  # its stubs take it for an instance
        if self.excerpt[:1] != _FORMAT:
            raise StoreError("a lesson is damaged, or from a later release of hamwise")
        try:
            stream = isal_zlib.decompressobj()
            fields = _decoder().decode(stream.decompress(self.excerpt[1:], _MAX_UNPACKED))
            if not stream.eof:
                raise ValueError("it is cut short")
        except (bad_stream, msgspec.DecodeError, ValueError, RecursionError) as error:
            raise StoreError(f"a lesson is damaged: {error}") from error
        return Message._make(msgspec.structs.astuple(fields))

    def check(self) -> None:
        """For a lesson from outside: raises StoreError unless it can be learned."""
        if self.label not in HAM_SPAM or len(self.identity) != IDENTITY_BYTES:
            raise StoreError("a lesson needs the label ham or spam and an identity of 32 bytes")
        if self.is_hashed:
            hashed.unpack(self.excerpt, ("body",))
        else:
            self.message()

    def sightings(self) -> list[Sighting]:
        """What it says of its sender. A damaged one says nothing."""
        try:
            origin = self.origin or self._origin()
        except StoreError:
            return []
        return of_lesson(origin, self.label, self.inferred, self.identity)

    def _origin(self) -> Origin:
        if self.is_hashed:
            return Origin(self.sender, hashed.unpack(self.excerpt, ("body",))[1])
        return origin_of(self.message())


def excerpt(message: Message) -> bytes:
    from isal import isal_zlib  # zlib's format, in a third of its time
    from msgspec.msgpack import encode

    fields = message._asdict()
    del fields["attached"]
    try:
        packed = encode(fields)
    except UnicodeEncodeError:
        packed = encode({name: _encodable(value) for name, value in fields.items()})
    return _FORMAT + isal_zlib.compress(packed, 1)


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
