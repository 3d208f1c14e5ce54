"""Redis or Valkey, as the place where hosts leave their changes for each other.

    hamwise:changes    a hash from each stamp to its change, which never alters
    hamwise:feed       a stream of the stamps most recently added and dropped

A host that finds its cursor again knows that Redis still has all that came before it.
Failures raise UnavailableError, whose text never holds the password.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from os import urandom
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from msgspec import DecodeError, Raw, msgpack

from classifier.errors import SettingsError, StoreError, UnavailableError
from classifier.lessons.change import Change

FORMAT = 2
FEED_LENGTH = 10_000  # entries; a host that falls further behind compares all stamps instead
_CHANGES, _FEED = "hamwise:changes", "hamwise:feed"
_BIRTH = b"birth"  # a random field of the hash, which shows if the hash alone was lost
_ENTRIES_AT_ONCE = 100
_PATIENCE = 5  # seconds
_Fields1 = tuple[str, bytes, str | None, bytes]
_Fields = tuple[str, bytes, str | None, bytes, int, int, bytes, int]  # and last the checksum


class News(NamedTuple):
    cursor: bytes
    added: list[bytes]
    dropped: list[bytes]


def shown(url: str) -> str:
    """The URL without its user, password and options. Raises SettingsError if it is wrong."""
    try:
        parts = urlsplit(url)
        place = parts.netloc.rpartition("@")[2]
        if parts.scheme == "unix":
            sound = parts.path and not place
        else:
            database = parts.path.removeprefix("/") or "0"
            sound = parts.scheme in ("redis", "rediss") and place and database.isdecimal()
        # After an unescaped "/", "?" or "#", a part of the password would pass for the host.
        if sound and parts.port != 0 and "@" not in parts.path + parts.query + parts.fragment:
            return f"{parts.scheme}://{place}{parts.path}"
    except ValueError:
        pass
    raise SettingsError(
        "store must look like redis://:PASSWORD@HOST:PORT/NUMBER, rediss://... or unix:///PATH",
        "in the password, write / ? # [ ] % as %2F %3F %23 %5B %5D %25",
    )


class Exchange:
    """Connects when first used, and again after a failure or a fork."""

    def __init__(self, url: str) -> None:
        self.name = shown(url)
        self._url = url
        self._client: Any = None
        if not find_spec("redis"):
            raise SettingsError("store names a Redis", "run `pip install '.[redis]'` in the clone")

    def news(self, cursor: bytes) -> News | None:
        """What came after `cursor`, or None if Redis has lost that place."""
        birth, _, place = cursor.partition(b" ")
        if not place:
            return None
        with self._together() as redis:
            redis.hget(_CHANGES, _BIRTH).xrange(_FEED, place, count=_ENTRIES_AT_ONCE)
            # As in `ping`: a host that only reads must not stay on a server that was demoted.
            found, entries, _ = redis.hdel(_CHANGES, b"").execute()
        if found != birth or not entries or entries[0][0] != place:
            return None
        news = News(birth + b" " + entries[-1][0], [], [])
        try:
            for _, entry in entries[1:]:
                news.added.extend(msgpack.decode(entry[b"added"], type=list[bytes]))
                news.dropped.extend(msgpack.decode(entry[b"dropped"], type=list[bytes]))
        except (KeyError, DecodeError):
            return None
        return news

    def everything(self) -> News:
        """All the stamps that Redis has, and a cursor to go on from."""
        with self._together() as redis:
            redis.hsetnx(_CHANGES, _BIRTH, urandom(8).hex()).hget(_CHANGES, _BIRTH).hkeys(_CHANGES)
            _announce(redis, [], [])
            _, birth, stamps, place = redis.execute()
        stamps.remove(_BIRTH)
        return News(birth + b" " + place, stamps, [])

    def fetch(self, stamps: Sequence[bytes]) -> list[Change]:
        """Those that Redis still has. A damaged one is left out, so that it holds up no other."""
        with self._together() as redis:
            (values,) = redis.hmget(_CHANGES, stamps).execute()
        changes = (self._unpacked(*pair) for pair in zip(stamps, values, strict=True) if pair[1])
        return [change for change in changes if change]

    def send(self, added: Sequence[Change], dropped: Sequence[bytes]) -> None:
        with self._together() as redis:
            if added:
                packed = {
                    new.stamp: msgpack.encode((FORMAT, (*new[1:], new.checksum()))) for new in added
                }
                redis.hset(_CHANGES, mapping=packed)
            if dropped:
                redis.hdel(_CHANGES, *dropped)
            _announce(redis, [change.stamp for change in added], dropped)
            redis.execute()

    def ping(self) -> None:
        """It deletes a field that never exists, which a read-only replica refuses."""
        with self._together() as redis:
            redis.hget(_CHANGES, _BIRTH).xrange(_FEED, count=1).hdel(_CHANGES, b"").execute()

    def close(self) -> None:
        if self._client:
            self._client.close()

    def _unpacked(self, stamp: bytes, packed: bytes) -> Change | None:
        try:
            version, fields = msgpack.decode(packed, type=tuple[int, Raw])
            if version > FORMAT:
                raise UnavailableError(f"{self.name} has the later format {version}", "upgrade")
            if version == 1:
                change = Change(stamp, *msgpack.decode(fields, type=_Fields1), names=None).dated()
                change.check(None)
            else:
                record = msgpack.decode(fields, type=_Fields)
                (change := Change(stamp, *record[:-1])).check(record[-1])
        except (DecodeError, ValueError, StoreError):
            return None
        in_range = len(stamp) >= 16 and b"\0" < stamp < b"\x80"
        return change if in_range else None

    @contextmanager
    def _together(self) -> Iterator[Any]:
        """A transaction, sent in one round trip."""
        import redis  # a tenth of a second, which workers that only teach need not spend
        from redis.backoff import NoBackoff
        from redis.retry import Retry

        try:
            self._client = self._client or redis.Redis.from_url(
                self._url,
                protocol=2,
                socket_timeout=_PATIENCE,
                socket_connect_timeout=_PATIENCE,
                retry=Retry(NoBackoff(), 0),  # the next sync is the retry
            )
            with self._client.pipeline() as pipeline:
                yield pipeline
        except (redis.RedisError, OSError, TypeError, ValueError) as error:  # or a bad option
            self.close()  # after a failover, the name leads to another server
            # redis-py quotes the failed command, which holds mail, and servers may quote AUTH.
            cause = str(error).rpartition("caused error: ")[2][:200].rstrip(". ")
            if password := unquote(urlsplit(self._url).password or ""):
                cause = cause.replace(password, "...")
            raise UnavailableError(
                f"cannot use {self.name}: {cause}",
                "lessons count on this host and wait on disk, "
                "so check the server and the setting `store`",
            ) from None


def _announce(redis: Any, added: Sequence[bytes], dropped: Sequence[bytes]) -> None:
    entry = {"added": msgpack.encode(added), "dropped": msgpack.encode(dropped)}
    redis.xadd(_FEED, entry, maxlen=FEED_LENGTH)
