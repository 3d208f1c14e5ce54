"""The one place that asks DNS, and only the server that the `dns` setting names.

Answers are cached, and messages that want the same one share a query. Whatever goes wrong is a
NoAnswer, which callers take as no evidence.
"""

import asyncio
import threading
import time
from typing import Any

import dns.asyncresolver
import dns.exception
import dns.name
import dns.resolver

from milter.settings.addresses import parse_resolver

SECONDS = 2.0  # for all that one message needs
_RETRY_SECONDS = 0.9
_MAX_IN_FLIGHT = 400  # each holds a socket
_MAX_CACHED = 10_000
_MAX_CACHED_CHARACTERS = 2_000_000
_MAX_TTL = 3600
_MISSING_TTL = 60

Question = tuple[str, str]  # a name and a record type
Records = tuple[str, ...]  # none if the name or the type does not exist


class NoAnswer(Exception):
    """The server failed, refused or was too slow."""


class Resolver:
    """Threads may share it, each with its own event loop."""

    def __init__(self, server: str) -> None:
        self._server = server
        self._asker: dns.asyncresolver.Resolver | None = None
        self._cache: dict[Question, tuple[float, Records]] = {}
        self._characters = 0
        self._lock = threading.Lock()
        self._in_flight: dict[tuple[object, Question], asyncio.Task[Records | str]] = {}

    def cached(self, name: str, kind: str) -> Records | None:
        expires, records = self._cache.get((name.lower(), kind), (0.0, ()))
        return records if time.monotonic() < expires else None

    async def ask(self, name: str, kind: str) -> Records:
        if (records := self.cached(name, kind)) is not None:
            return records
        key = (asyncio.get_running_loop(), (name.lower(), kind))
        if not (query := self._in_flight.get(key)):
            if len(self._in_flight) >= _MAX_IN_FLIGHT:
                raise NoAnswer("too many look-ups are waiting")
            query = self._in_flight[key] = asyncio.create_task(self._query(key[1]))
            query.add_done_callback(lambda _: self._in_flight.pop(key))
        answer = await asyncio.shield(query)  # other messages may be waiting for it
        if isinstance(answer, str):
            raise NoAnswer(answer)
        return answer

    async def _query(self, question: Question) -> Records | str:
        """The records, or what went wrong."""
        try:
            name = dns.name.Name([*question[0].rstrip(".").encode("ascii").split(b"."), b""])
        except (dns.exception.DNSException, UnicodeError):
            return ()  # a sender's text that is no name
        try:
            answer = await self._configured().resolve(name, question[1], search=False)
            records, ttl = tuple(map(_text, answer)), answer.expiration - time.time()
        except (dns.resolver.NXDOMAIN, dns.resolver.NoAnswer):
            records, ttl = (), _MISSING_TTL
        except (dns.exception.DNSException, OSError) as error:
            return str(error) or repr(error)
        self._keep(question, records, min(ttl, _MAX_TTL))
        return records

    def _configured(self) -> dns.asyncresolver.Resolver:
        if not self._asker:
            asker = dns.asyncresolver.Resolver(configure=self._server == "system")
            if self._server != "system":
                host, asker.port = parse_resolver(self._server)
                asker.nameservers = [host]
            asker.timeout, asker.lifetime = _RETRY_SECONDS, SECONDS
            asker.use_edns(0, payload=1232)  # most keys then fit in one datagram
            self._asker = asker
        return self._asker

    def _keep(self, question: Question, records: Records, ttl: float) -> None:
        with self._lock:
            self._drop(question)
            self._cache[question] = (time.monotonic() + ttl, records)
            self._characters += _size(records)
            while len(self._cache) > _MAX_CACHED or self._characters > _MAX_CACHED_CHARACTERS:
                self._drop(next(iter(self._cache)))

    def _drop(self, question: Question) -> None:
        self._characters -= _size(self._cache.pop(question, (0.0, ()))[1])


def _size(records: Records) -> int:
    return sum(len(record) + 50 for record in records)  # a string takes about 50 bytes itself


def _text(record: Any) -> str:
    if hasattr(record, "strings"):
        return b"".join(record.strings).decode("latin-1")
    return str(record.to_text()).rstrip(".")
