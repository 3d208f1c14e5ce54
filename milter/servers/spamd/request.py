"""Reading one spamd request (spamd/PROTOCOL in SpamAssassin), with no I/O of its own.

    VERB SPAMC/1.5 | header lines | blank line | the message

A request that is malformed or too large raises Refusal, which carries the reply.
"""

import os
import re
import zlib
from typing import NamedTuple

from milter.servers.buffer import Buffer

MAX_HEAD = 8192

VERBS = ("CHECK", "SYMBOLS", "REPORT", "REPORT_IFSPAM", "PROCESS", "HEADERS", "TELL")
_BARE_VERBS = ("PING", "SKIP")
_FIRST_LINE = re.compile(rb"([A-Z_]+) SPAMC/(\d{1,3})\.(\d{1,3})\r?\n")
_BLANK_LINE = re.compile(rb"\n\r?\n")


class Refusal(Exception):
    def __init__(self, code: int, cause: str) -> None:
        super().__init__(cause)
        self.reply = f"SPAMD/1.0 {code} {cause}\r\n".encode()


class Request(NamedTuple):
    verb: str
    version: tuple[int, int]
    headers: dict[str, str]  # lower-case names
    body: bytes

    def message(self, max_bytes: int) -> bytes:
        """The body, inflated if it came compressed."""
        if "compress" not in self.headers:
            return self.body
        if self.headers["compress"].lower() != "zlib":
            raise Refusal(os.EX_PROTOCOL, "Compress must be zlib")
        inflater = zlib.decompressobj()
        try:
            raw = inflater.decompress(self.body, max_bytes + 1)
        except zlib.error as error:
            raise Refusal(os.EX_PROTOCOL, "The compressed message is damaged") from error
        _check_size(len(raw), max_bytes)
        if not inflater.eof:
            raise Refusal(os.EX_PROTOCOL, "The compressed message is cut short")
        return raw


class Reader:
    """Takes bytes until it returns a Request."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._start = b""  # what came while the head was not yet whole
        self._head: Request | None = None
        self._length: int | None = None  # without it, the message runs to the end of the stream
        self._body = Buffer()

    def feed(self, data: bytes) -> Request | None:
        if self._head is None:
            self._start += data
            self._head = self._read_head()
            if self._head is None:
                return None
            data, self._start = self._head.body, b""
        self._body.add(data if self._length is None else data[: self._length - self._body.size])
        if self._length is None:
            _check_size(self._body.size, self._max_bytes)
        elif self._body.size >= self._length:
            return self._head._replace(body=self._body.getvalue())
        return None

    def end(self) -> Request:
        """The client has sent all that it will."""
        if self._head is None or self._length is not None:
            raise Refusal(os.EX_PROTOCOL, "The request is cut short")
        return self._head._replace(body=self._body.getvalue())

    def _read_head(self) -> Request | None:
        """The request with as much of its body as has come."""
        buffer = self._start
        first = _FIRST_LINE.match(buffer, 0, MAX_HEAD)
        verb = first[1].decode() if first else ""
        if verb in _BARE_VERBS:
            self._length = 0
            return Request(verb, (1, 5), {}, b"")
        if verb not in VERBS and buffer.find(b"\n", 0, MAX_HEAD) >= 0:
            raise Refusal(os.EX_PROTOCOL, "Bad request line")
        if not first or not (blank := _BLANK_LINE.search(buffer, 0, MAX_HEAD)):
            if len(buffer) >= MAX_HEAD:
                raise Refusal(os.EX_PROTOCOL, f"The request's headers pass {MAX_HEAD} bytes")
            return None
        lines = buffer[first.end() : blank.start()].decode(errors="replace").split("\n")
        fields = (line.partition(":") for line in lines)
        headers = {name.lower(): value.strip() for name, _, value in fields}
        if (length := headers.get("content-length")) is not None:
            if not re.fullmatch("[0-9]{1,18}", length):
                raise Refusal(os.EX_PROTOCOL, "Content-length is not a number")
            self._length = int(length)
            _check_size(self._length, self._max_bytes)
        return Request(verb, (int(first[2]), int(first[3])), headers, buffer[blank.end() :])


def _check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise Refusal(os.EX_DATAERR, f"The message passes max_message_bytes ({max_bytes})")
