"""Small blocking clients for each network door, for tests and benchmarks.

An address is a (host, port) pair, "host:port" or a socket's path. A door that hangs up too
soon raises ConnectionError. They share no code with the doors that they check.
"""

import re
import socket
import struct
import zlib
from typing import NamedTuple

SENDER, RECIPIENT = "sender@example.org", "user@example.net"


def connect(address, timeout=60):
    if not isinstance(address, tuple) and "/" not in str(address):
        host, _, port = address.rpartition(":")
        address = host, int(port)
    if isinstance(address, tuple):
        connection = socket.create_connection(address, timeout)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.settimeout(timeout)
        connection.connect(str(address))
    except OSError:
        connection.close()
        raise
    return connection


def crlf(raw):
    """The message as an MTA holds it: no mbox From line, and CRLF after every line."""
    raw = re.sub(rb"\AFrom .*\n", b"", raw).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return (raw if raw.endswith(b"\n") or not raw else raw + b"\n").replace(b"\n", b"\r\n")


def probability(tagged):
    """The probability in the X-Hamwise header of a message or a reply."""
    return float(re.search(rb"X-Hamwise[:\0] ?\w+; probability=([\d.]+)", tagged)[1])


class _Client:
    def __init__(self, address):
        self.socket = connect(address)
        self.file = self.socket.makefile("rb")

    def close(self):
        self.file.close()
        self.socket.close()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()


class Smtp(_Client):
    """SMTP or LMTP, a command at a time."""

    def __init__(self, address, lmtp=False):
        super().__init__(address)
        self.lmtp = lmtp
        self.greeting = self.reply()
        self.offers = self.command(("LHLO" if lmtp else "EHLO") + " client.example.org")

    def reply(self):
        lines = [self.file.readline()]
        while lines[-1][3:4] == b"-":
            lines.append(self.file.readline())
        if not lines[-1].endswith(b"\n"):
            raise ConnectionError("the server hung up")
        return b"".join(lines)

    def command(self, line):
        self.socket.sendall((line.encode() if isinstance(line, str) else line) + b"\r\n")
        return self.reply()

    def send(self, raw, recipients=(RECIPIENT,), sender=SENDER):
        """The replies to the final dot, or the first refusal. `raw` has been through `crlf`."""
        for line in f"MAIL FROM:<{sender}>", *(f"RCPT TO:<{r}>" for r in recipients), "DATA":
            if not (reply := self.command(line)).startswith((b"250", b"354")):
                self.command("RSET")
                return [reply]
        self.socket.sendall((b"\n" + raw).replace(b"\n.", b"\n..")[1:] + b".\r\n")
        return [self.reply() for _ in (recipients if self.lmtp else [0])]


def frame(command, data=b""):
    return struct.pack(">I", len(data) + 1) + command + data


def milter_events(raw, recipients=(RECIPIENT,), sender=SENDER, macros=None):
    """The commands, with their data, in which Postfix shows a message to a milter."""
    raw = crlf(raw)
    head = re.match(rb"(?:[!-9;-~]+[ \t]*:.*\n(?:[ \t].*\n)*)*", raw)[0]
    body = raw[len(head) :].removeprefix(b"\r\n")
    fields = re.findall(rb"([!-9;-~]+)[ \t]*:(.*(?:\n[ \t].*)*)\n", head.replace(b"\r", b""))
    pairs = b"".join(name + b"\0" + value + b"\0" for name, value in (macros or {}).items())
    return [
        (b"D", b"M" + pairs),
        (b"M", f"<{sender}>\0".encode()),
        *[(b"R", f"<{recipient}>\0".encode()) for recipient in recipients],
        *[(b"L", name + b"\0" + value + b"\0") for name, value in fields],
        *[(b"B", body[at : at + 65535]) for at in range(0, len(body), 65535)],
        (b"E", b""),
    ]


class MilterReply(NamedTuple):
    edits: list  # of (command, data)
    command: bytes  # b"c" or b"a" to deliver, b"y" with an SMTP reply in `data`
    data: bytes

    @property
    def added(self):
        """The inserted headers, as they will stand in the message."""
        fields = [data[4:-1] for command, data in reversed(self.edits) if command == b"i"]
        return b"".join(field.replace(b"\0", b":") + b"\r\n" for field in fields)


class Milter(_Client):
    """An MTA that offers all of protocol 6, and relies on the door to waive the replies."""

    OFFER = frame(b"O", struct.pack(">III", 6, 0x1FF, 0x1FFFFF))

    def __init__(self, address):
        super().__init__(address)
        self.socket.sendall(self.OFFER)
        self.options = struct.unpack(">III", self.read()[1][:12])

    def read(self):
        length = int.from_bytes(self.file.read(4))
        data = self.file.read(length)
        if not data or len(data) < length:
            raise ConnectionError("the milter hung up")
        return data[:1], data[1:]

    def write(self, events):
        self.socket.sendall(b"".join(frame(*event) for event in events))

    def reply(self):
        edits = []
        while (read := self.read())[0] in b"himq":
            edits.append(read)
        return MilterReply(edits, *read)

    def send(self, raw, recipients=(RECIPIENT,), sender=SENDER, macros=None):
        self.write(milter_events(raw, recipients, sender, macros))
        return self.reply()


class SpamdReply(NamedTuple):
    code: int  # from sysexits
    headers: dict
    body: bytes


def spamd_request(verb, raw=b"", headers=None, compress=False):
    raw = zlib.compress(raw) if compress else raw
    fields = {"Content-length": len(raw), **({"Compress": "zlib"} if compress else {})}
    lines = [f"{name}: {value}\r\n" for name, value in (fields | (headers or {})).items()]
    return f"{verb} SPAMC/1.5\r\n{''.join(lines)}\r\n".encode() + raw


def exchange(address, request):
    """Send, half-close and read to the end, as spamc does."""
    with connect(address) as connection, connection.makefile("rb") as file:
        connection.sendall(request)
        connection.shutdown(socket.SHUT_WR)
        return file.read()


def spamd(address, verb, raw=b"", headers=None, compress=False):
    reply = exchange(address, spamd_request(verb, raw, headers, compress))
    head, _, body = reply.partition(b"\r\n\r\n")
    if not head:
        raise ConnectionError("the server hung up")
    status, *lines = head.decode().splitlines()
    fields = dict(line.split(": ", 1) for line in lines)
    if len(body) != int(fields.get("Content-length", 0)):
        raise ConnectionError("the reply is cut short")
    return SpamdReply(int(status.split()[1]), fields, body)
