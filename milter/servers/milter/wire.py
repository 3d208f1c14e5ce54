"""The frames and flags of the milter protocol (libmilter's mfdef.h).

    length of the rest (4 bytes, big-endian) | command (1) | data

A frame that cannot be right raises ProtocolError, after which the connection is of no use.
"""

import struct

VERSION = 6
MAX_FRAME = 4 * 1024 * 1024  # a header comes in one frame; Postfix allows it 100 KB by default

# Commands of the MTA.
ABORT, BODY, CONNECT, MACROS, END_OF_MESSAGE, HELO, QUIT_AND_REUSE = b"ABCDEHK"
HEADER, MAIL, END_OF_HEADERS, NEGOTIATE, QUIT, RCPT, DATA, UNKNOWN = b"LMNOQRTU"

# Replies and edits of the filter.
ACCEPT, CONTINUE, INSERT_HEADER, CHANGE_HEADER, QUARANTINE, REPLY_CODE = b"acimqy"

# What the filter may do.
MAY_ADD_HEADERS, MAY_CHANGE_HEADERS, MAY_QUARANTINE = 0x01, 0x10, 0x20

# For each event, the flag by which the MTA leaves it out, or does not wait for its reply.
NOT_SENT = {END_OF_HEADERS: 0x40, UNKNOWN: 0x100, DATA: 0x200}
NO_REPLY = {
    HEADER: 0x80,
    CONNECT: 0x1000,
    HELO: 0x2000,
    MAIL: 0x4000,
    RCPT: 0x8000,
    DATA: 0x10000,
    UNKNOWN: 0x20000,
    END_OF_HEADERS: 0x40000,
    BODY: 0x80000,
}
LEADING_SPACE = 0x100000  # header values keep the space after the colon, both ways

OPTIONS = struct.Struct(">III")  # version, actions, flags
_START = struct.Struct(">IB")


class ProtocolError(Exception):
    """The peer is no MTA that we can work with."""


def frame(command: int, data: bytes = b"") -> bytes:
    return _START.pack(len(data) + 1, command) + data


def header_edit(command: int, index: int, name: bytes, value: bytes) -> bytes:
    return frame(command, b"%b%b\0%b\0" % (index.to_bytes(4), name, value))


class Frames:
    """Cuts a stream into frames, however it arrives."""

    def __init__(self) -> None:
        self._data = b""
        self._at = 0
        self._later = bytearray()  # held apart until it completes a frame, to copy it just once
        self._missing = 0

    @property
    def partial(self) -> bool:
        return self._at < len(self._data) or bool(self._later)

    def feed(self, data: bytes) -> None:
        if len(self._later) + len(data) < self._missing:
            self._later += data
            return
        self._data = b"".join((self._data[self._at :], self._later, data)) if self.partial else data
        self._at = self._missing = 0
        self._later.clear()

    def take(self) -> tuple[int, bytes] | None:
        """The next command and its data, if all of it is here."""
        data, at = self._data, self._at
        if len(data) - at < _START.size:
            self._data, self._at = data[at:], 0
            return None
        length, command = _START.unpack_from(data, at)
        if not 0 < length <= MAX_FRAME:
            raise ProtocolError(f"a frame of {length} bytes; is the client an MTA?")
        end = at + 4 + length
        if end > len(data):
            self._missing = end - len(data)
            return None
        self._at = end
        return command, data[at + _START.size : end]
