"""A hosted mailbox: real Dovecot over TLS, behind a relay that can cut in or meddle."""

import select
import socket
import threading
from contextlib import contextmanager, suppress

import trustme
from imapclient import IMAPClient

from tests.support.dovecot import crlf, dovecot
from tests.support.programs import free_port

USER = "office@example.org"
PASSWORD = "correct horse ü"
TLS = """
ssl = yes
ssl_cert = <{folder}/server.pem
ssl_key = <{folder}/server.pem
service imap-login {{
  inet_listener imaps {{
    port = {port}
  }}
}}
"""
FOLDERS = """
namespace inbox {
  mailbox Unwanted {
    special_use = \\Junk
    auto = subscribe
  }
  mailbox Trash {
    auto = subscribe
  }
  mailbox Sent {
    auto = subscribe
  }
}
"""
JUNK = "Unwanted"  # only its attribute says what it is


class Relay(threading.Thread):
    def __init__(self, port):
        super().__init__(daemon=True)
        self._target, self._listener = port, socket.create_server(("127.0.0.1", 0))
        self.port, self.connections, self.sent = self._listener.getsockname()[1], 0, bytearray()
        self.received = 0
        self.meddle = lambda data, client: data  # None cuts the connection
        self._open = []

    def run(self):
        with suppress(OSError):
            while client := self._listener.accept()[0]:
                self.connections += 1
                threading.Thread(target=self._carry, args=[client], daemon=True).start()

    def _carry(self, client):
        with client, suppress(OSError), socket.create_connection(("127.0.0.1", self._target)) as to:
            self._open.append(client)
            for end in client, to:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (end := select.select([client, to], [], [])[0][0]).recv(65536):
                if end is to:
                    self.received += len(data)
                    client.sendall(data)
                elif (data := self.meddle(data, client)) is None:
                    return
                else:
                    self.sent += data
                    to.sendall(data)

    def cut(self):
        while self._open:
            with suppress(OSError):
                self._open.pop().shutdown(socket.SHUT_RDWR)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()


class Hosted:
    def __init__(self, server, relay, folder, tls):
        self.server, self.relay, self.folder = server, relay, folder
        name = USER.replace("@", "%40")
        url = f"imap{'s' * tls}://{name}@localhost:{relay.port}"
        self.account = {"url": url, "password_file": str(folder / "password")}
        self.client = IMAPClient("127.0.0.1", server.imap_port, ssl=False)
        self.client.login(USER, "any")

    def deliver(self, raw):
        self.server.deliver(USER, raw)

    def append(self, folder, raw, flags=(), when=None):
        self.client.append(folder, crlf(raw), flags, when)

    def flags(self, folder):
        self.client.select_folder(folder)
        found = self.client.fetch(self.client.search(), ["FLAGS"]).values()
        return [set(items[b"FLAGS"]) - {b"\\Recent"} for items in found]

    def count(self, folder):
        return self.client.select_folder(folder)[b"EXISTS"]

    def move(self, source, target, criteria="ALL"):
        self.client.select_folder(source)
        self.client.move(self.client.search(criteria), target)

    def flag(self, folder, *flags):
        self.client.select_folder(folder)
        self.client.add_flags(self.client.search(), flags)


@contextmanager
def hosted(folder, *, tls=False, extra=FOLDERS, **options):
    """To trust the server, set SSL_CERT_FILE to folder/authority.pem."""
    authority, port = trustme.CA(), free_port()
    authority.cert_pem.write_to_path(folder / "authority.pem")
    authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(
        folder / "server.pem"
    )
    (folder / "password").write_text(f"{PASSWORD}\n")
    (folder / "password").chmod(0o600)
    with dovecot(extra=TLS.format(folder=folder, port=port) + extra, **options) as server:
        relay = Relay(port if tls else server.imap_port)
        relay.start()
        try:
            yield Hosted(server, relay, folder, tls)
        finally:
            relay.close()
