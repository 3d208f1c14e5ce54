"""An SMTP or LMTP server on loopback that keeps what it gets, and misbehaves to order.

`script(stage, text)` is asked before each reply. The stages are CONNECT, each verb, BODY (after
the 354) and DOT (with a recipient, once for each reply). It returns None for the usual reply,
bytes to say instead, or a Fault.
"""

import enum
import socketserver
import threading
from contextlib import contextmanager, suppress
from typing import NamedTuple

OFFERS = ("8BITMIME", "SMTPUTF8", "DSN", "ENHANCEDSTATUSCODES", "XFORWARD NAME ADDR HELO IDENT")


class Fault(enum.Enum):
    DROP = "hang up"
    STALL = "say nothing until the client leaves"
    KEEP_AND_DROP = "take the message, and hang up before saying so"


class Received(NamedTuple):
    sender: bytes  # the whole MAIL command
    recipients: list[bytes]
    message: bytes


class _Conversation(socketserver.StreamRequestHandler):
    def handle(self):
        self.hop = hop = self.server.hop
        with suppress(ConnectionError):
            self.say("CONNECT", b"", b"220 hop.example.org")
            sender, recipients = None, []
            for line in self.rfile:
                line = line.removesuffix(b"\r\n")
                verb = line.split(b" ")[0].decode().upper()
                hop.heard(line)
                if verb == ("LHLO" if hop.lmtp else "EHLO"):
                    offers = "".join(f"250-{offer}\r\n" for offer in ("hop", *hop.offers))
                    self.say(verb, line, f"{offers}250 HELP".encode())
                elif verb == "MAIL" and not sender:
                    sender = line if self.say(verb, line, b"250 2.1.0 hop sender") else None
                elif verb == "RCPT" and sender:
                    if self.say(verb, line, b"250 2.1.5 hop recipient"):
                        recipients.append(line.partition(b"<")[2].rpartition(b">")[0])
                elif verb == "DATA" and recipients:
                    if self.say(verb, line, b"354 go on", good=b"354"):
                        self.take(sender, recipients)
                        sender, recipients = None, []
                elif verb == "XFORWARD" and not sender:
                    self.say(verb, line, b"250 ok")
                elif verb == "QUIT":
                    return
                else:
                    self.wfile.write(b"503 5.5.1 hop did not expect that\r\n")

    def take(self, sender, recipients):
        self.obey(self.hop.script("BODY", b""))
        message, at_start = bytearray(), True
        for line in self.rfile:
            if at_start and (line == b".\r\n" or (self.hop.lax and line == b".\n")):
                break
            message += line.removeprefix(b".") if at_start else line
            at_start = self.hop.lax or line.endswith(b"\r\n")
        else:
            raise ConnectionError
        for group in [[one] for one in recipients] if self.hop.lmtp else [recipients]:
            reply = self.hop.script("DOT", group[0]) or b"250 2.0.0 hop has it for " + group[0]
            if reply is Fault.KEEP_AND_DROP or (isinstance(reply, bytes) and reply[:1] == b"2"):
                self.hop.keep(Received(sender, group, bytes(message)))
            self.obey(reply)

    def say(self, stage, text, usual, good=b"2"):
        reply = self.hop.script(stage, text) or usual
        self.obey(reply)
        return reply.startswith(good)

    def obey(self, reply):
        if reply is Fault.STALL:
            while self.connection.recv(1 << 16):
                pass
        if isinstance(reply, Fault):
            raise ConnectionError
        if reply:
            self.wfile.write(reply + b"\r\n")


class NextHop:
    def __init__(self, lmtp, offers, lax):
        self.lmtp, self.offers = lmtp, offers
        self.lax = lax  # takes a bare LF for a line end
        self.script = lambda stage, text: None
        self.commands, self.received = [], []
        self.heard, self.keep = self.commands.append, self.received.append
        self.url = ""

    def on(self, stage, reply, containing=b""):
        self.script = lambda now, text: reply if now == stage and containing in text else None

    def behave(self):
        self.on(None, None)

    @property
    def messages(self):
        return [received.message for received in self.received]


@contextmanager
def next_hop(*, lmtp=False, offers=OFFERS, lax=False, path=None):
    """It listens on a free port, or on the Unix socket `path`. Its `url` is a value for `relay`."""
    base = socketserver.ThreadingUnixStreamServer if path else socketserver.ThreadingTCPServer

    class Server(base):
        daemon_threads = True
        request_queue_size = 1024

    class Conversation(_Conversation):
        disable_nagle_algorithm = not path

    with Server(str(path) if path else ("127.0.0.1", 0), Conversation) as server:
        server.hop = hop = NextHop(lmtp, offers, lax)
        place = path or "{}:{}".format(*server.server_address)
        hop.url = f"{'lmtp' if lmtp else 'smtp'}://{place}"
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield hop
        finally:
            server.shutdown()
