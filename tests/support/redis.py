"""A real redis-server on loopback, which can be killed and started again.

with redis_server(folder) as server:
    open_store(state, server.url)
"""

import subprocess
from contextlib import contextmanager, suppress
from urllib.parse import quote

import redis

from tests.support.programs import free_port, need, wait_until

PASSWORD = "s3cret/with#marks@"


class Server:
    """It saves only when told to, so a restart forgets all that came after the last `save`."""

    def __init__(self, folder, tls, options):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.port, self.process = folder, free_port(), None
        self.options = ["--port", self.port, *options]
        self.url = f"redis://:{quote(PASSWORD, safe='')}@127.0.0.1:{self.port}/0"
        if tls:
            self._certify()

    def start(self):
        command = [need("redis-server"), "--bind", "127.0.0.1", "--dir", self.folder, "--save", ""]
        command += ["--requirepass", PASSWORD, "--logfile", "redis.log", *self.options]
        self.process = subprocess.Popen(list(map(str, command)))
        wait_until(self._answers)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.kill()
        self.start()

    def ask(self, *command):
        with redis.Redis.from_url(self.url, retry=None) as client:
            return client.execute_command(*command)

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "redis.log").read_text()
        with suppress(redis.ConnectionError):
            return self.ask("PING")
        return False

    def _certify(self):
        import trustme

        authority = trustme.CA()
        self.authority, own = self.folder / "authority.pem", self.folder / "server.pem"
        authority.cert_pem.write_to_path(self.authority)
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(own)
        self.options += ["--port", 0, "--tls-port", self.port, "--tls-auth-clients", "no"]
        self.options += ["--tls-cert-file", own, "--tls-key-file", own]
        self.url = f"{self.url.replace('redis:', 'rediss:')}?ssl_ca_certs={self.authority}"


@contextmanager
def redis_server(folder, *options, tls=False):
    server = Server(folder, tls, options)
    try:
        server.start()
        yield server
    finally:
        if server.process:
            server.kill()
