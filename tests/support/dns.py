"""A DNS server on loopback that knows only what it is told, and can be made to fail.

with dns_server() as server:
    server.add("example.net", "TXT", "v=spf1 -all")
    server.faults["example.org"] = "silent"   # or "servfail" or "refused"; "" for all names
    Settings(dns=server.address)
"""

import socketserver
import threading
from contextlib import ExitStack, contextmanager

import dns.flags
import dns.message
import dns.rcode
import dns.rdatatype
import dns.rrset

from tests.support.programs import free_port

_CODES = {"servfail": dns.rcode.SERVFAIL, "refused": dns.rcode.REFUSED}


class DnsServer:
    def __init__(self, port):
        self.address = f"127.0.0.1:{port}"
        self.records = {}  # (name, type): texts
        self.faults = {}  # for a name and all below it
        self.asked = []  # (name, type)
        self.ttl = 300

    def add(self, name, kind, *values):
        self.records[name.lower(), kind] = values

    def answer(self, wire, limit):
        query = dns.message.from_wire(wire)
        [question] = query.question
        name = question.name.to_text(omit_final_dot=True).lower()
        kind = dns.rdatatype.to_text(question.rdtype)
        self.asked.append((name, kind))
        response = dns.message.make_response(query)
        faults = [f for top, f in [*self.faults.items()] if f".{name}.".endswith(f"{top}.")]
        if faults == ["silent"]:
            return None
        if faults:
            response.set_rcode(_CODES[faults[0]])
        elif values := self.records.get((name, kind)):
            texts = [_quoted(value) if kind == "TXT" else value for value in values]
            response.answer.append(dns.rrset.from_text(f"{name}.", self.ttl, "IN", kind, *texts))
        elif not any(known == name for known, _ in [*self.records]):
            response.set_rcode(dns.rcode.NXDOMAIN)
        if len(response.to_wire(max_size=65535)) > limit:
            response.answer.clear()
            response.flags |= dns.flags.TC
        return response.to_wire(max_size=65535)


def _quoted(text):
    return " ".join(f'"{text[at : at + 255]}"' for at in range(0, len(text), 255))


@contextmanager
def dns_server():
    port = free_port()
    server = DnsServer(port)

    class Udp(socketserver.BaseRequestHandler):
        def handle(self):
            wire, connection = self.request
            if reply := server.answer(wire, 1232):
                connection.sendto(reply, self.client_address)

    class Tcp(socketserver.StreamRequestHandler):
        def handle(self):
            if reply := server.answer(self.rfile.read(int.from_bytes(self.rfile.read(2))), 65535):
                self.wfile.write(len(reply).to_bytes(2) + reply)

    with ExitStack() as stack:
        for kind, handler in (socketserver.UDPServer, Udp), (socketserver.TCPServer, Tcp):
            listener = stack.enter_context(kind(("127.0.0.1", port), handler))
            threading.Thread(target=listener.serve_forever, args=[0.01], daemon=True).start()
            stack.callback(listener.shutdown)
        yield server
