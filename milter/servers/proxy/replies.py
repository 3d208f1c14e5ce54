"""Replies: ours by name, and the next hop's as they are read off the wire.

Every failure of ours is a 4xx, so the client keeps the message and tries again.
"""

import re
from typing import NamedTuple

MAX_REPLY_BYTES = 64 * 1024
_LINE = re.compile(rb"([2-5]\d\d)(?:(-)| |\r*\n)")


class Reply(NamedTuple):
    code: int
    wire: bytes  # all its lines, each with its CRLF

    @property
    def ok(self) -> bool:
        return self.code < 300

    @property
    def lines(self) -> list[str]:
        """The text after the code on each line."""
        return [line[4:].decode(errors="replace") for line in self.wire.splitlines()]


def reply(code: int, *lines: str) -> Reply:
    text = "".join(f"{code}-{line}\r\n" for line in lines[:-1]) + f"{code} {lines[-1]}\r\n"
    return Reply(code, text.encode())


OK = reply(250, "2.0.0 Ok")
STORED = reply(250, "2.0.0 Ok: delivered")
GO_AHEAD = reply(354, "End data with <CR><LF>.<CR><LF>")
BUSY = reply(421, "4.3.2 Too many connections, try again later")
CLOSING = reply(421, "4.3.2 Shutting down, try again later")
DENIED = reply(421, "4.7.1 This client is not in allowed_networks")
TIMED_OUT = reply(421, "4.4.2 Timed out waiting for the client")
FAULT = reply(451, "4.3.0 Error in the mail filter, try again later")
HOP_FAILED = reply(451, "4.4.1 The next hop is not available, try again later")
NOT_STORED = reply(451, "4.3.0 The message could not be stored, try again later")
UNSCORED = reply(451, "4.3.0 The message could not be scored, try again later")
TOO_MANY = reply(452, "4.5.3 Too many recipients, send the rest in another transaction")
BAD_SYNTAX = reply(501, "5.5.4 Syntax error in the arguments")
NEED_GREETING = reply(503, "5.5.1 Send EHLO or LHLO first")
NEED_MAIL = reply(503, "5.5.1 Send MAIL first")
NEED_RECIPIENT = reply(503, "5.5.1 No recipient was accepted")
IN_TRANSACTION = reply(503, "5.5.1 A transaction is in progress")
SPAM = reply(550, "5.7.1 The message was refused as spam")
TOO_LARGE = reply(552, "5.3.4 The message is larger than the size limit")


class ReplyReader:
    """Bytes in, whole replies out. Raises ValueError for what is no reply."""

    def __init__(self) -> None:
        self._partial = b""
        self._lines = b""

    def feed(self, data: bytes) -> list[Reply]:
        *lines, self._partial = (self._partial + data).split(b"\n")
        replies = []
        for line in lines:
            if not (found := _LINE.match(line + b"\n")):
                raise ValueError(f"sent {line[:80]!r}, which is no reply")
            # A stray CR could pass for a line end at our own client.
            self._lines += line.replace(b"\r", b"") + b"\r\n"
            if not found[2]:
                replies.append(Reply(int(found[1]), self._lines))
                self._lines = b""
        if len(self._lines) + len(self._partial) > MAX_REPLY_BYTES:
            raise ValueError(f"sent a reply of over {MAX_REPLY_BYTES} bytes")
        return replies
