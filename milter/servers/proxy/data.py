"""The text between DATA and the final dot (RFC 5321, 4.5.2), in blocks and with no I/O.

Only CRLF.CRLF ends a message, and lines may be of any length. A bare CR or LF stays as it came,
except in front of a dot: servers disagree on what that dot means, so it goes out after a CRLF.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from milter.servers.buffer import Buffer

BLOCK = 256 * 1024
END = b".\r\n"

_LINE_DOT = re.compile(rb"\n\.")
_LEADING_DOT = re.compile(rb"\.(?<=[\r\n]\.)")
_WINDOW = 4096
_FINAL_DOT = re.compile(rb"\n\.\r\n(?<=\r\n\.\r\n)")
# Clients that send bare LFs double the dots after them too. A single dot there is text.
_STUFFING = re.compile(rb"\n\.(?:(?<=\r\n\.)|(?=\.))")
_LONE_DOT_AFTER_CR = re.compile(rb"\r\.(?![^\r\n])")


class Spliced(NamedTuple):
    """A message with a new head, which is sent without being copied whole."""

    raw: bytes
    head: bytes
    rest: int  # where the unchanged part of `raw` starts

    @property
    def size(self) -> int:
        return len(self.head) + len(self.raw) - self.rest


class DataReader:
    """Collects one message. Past `limit` it keeps nothing, and only looks for the end."""

    def __init__(self, limit: int) -> None:
        self.size = 0
        self._limit = limit
        self._kept: Buffer | None = Buffer()
        self._held = b"\r\n"  # the end of the DATA line, so that the first line is like any other
        self._skip = 2

    def feed(self, block: bytes) -> bytes | None:
        """None until the message ends, and then the bytes that came after it."""
        data = self._held + block
        dot = _leading_dot(data, 0, len(data))
        if dot and (end := _FINAL_DOT.search(data, dot - 1)):
            self._keep(data[: end.start() + 1], stuffed=dot < end.start())
            return data[end.end() :]
        # A line end near the edge waits for the next block, which says what follows it.
        cut = data.rfind(b"\n", -3)
        cut = _before_cr(data, cut if cut >= 0 else len(data))
        self._held = data[cut:]
        self._keep(data[:cut], stuffed=bool(dot))
        return None

    def take(self) -> bytes | None:
        """The message, or None if it was too large. The reader lets go of it."""
        kept, self._kept = self._kept, None
        return kept.getvalue() if kept else None

    def _keep(self, text: bytes, stuffed: bool) -> None:
        if not text:
            return
        if stuffed:
            text = _STUFFING.sub(b"\n", text)
        self.size += len(text) - self._skip
        if self.size > self._limit:
            self._kept = None
        elif self._kept:
            self._kept.add(memoryview(text)[self._skip :])
        self._skip = 0


def on_the_wire(
    message: bytes, block: int = BLOCK, *, opening: bytes = b"", start: int = 0
) -> Iterator[bytes | memoryview]:
    """`opening` and message[start:] with dots doubled, in blocks. The last has the final dot."""
    end = _block_end(message, start + block)
    first = opening + message[start:end]
    text = _stuffed(first, 0, len(first))
    text = b"." + text if first.startswith(b".") else text
    ending = message if end < len(message) else first
    while end < len(message):
        yield text
        start, end = end, _block_end(message, end + block)
        text = _stuffed(message, start, end)
    yield b"".join((text, b"" if ending.endswith(b"\r\n") or not ending else b"\r\n", END))


def _block_end(message: bytes, after: int) -> int:
    """Just before a line end, so that no dot is parted from what gives it meaning."""
    end = message.find(b"\n", after + 1)
    return len(message) if end < 0 else _before_cr(message, end)


def _leading_dot(text: bytes, start: int, end: int) -> int:
    """Where the first dot after a CR or LF is, or 0. Base64 has no dots, and is skipped fast."""
    while (start := text.find(b".", start, end)) >= 0:
        if found := _LEADING_DOT.search(text, max(start - 1, 0), min(start + _WINDOW, end)):
            return found.start()
        start += _WINDOW
    return 0


def _stuffed(message: bytes, start: int, end: int) -> bytes | memoryview:
    if not _leading_dot(message, start, end):
        return memoryview(message)[start:end]
    text = message[start:end]
    *lines, last = _LINE_DOT.split(text)
    text = b"\r\n..".join([*(line.removesuffix(b"\r") for line in lines), last])
    return _LONE_DOT_AFTER_CR.sub(b"\r\n..", text)


def _before_cr(text: bytes, at: int) -> int:
    return at - text.endswith(b"\r", 0, at)
