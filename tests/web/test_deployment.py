"""The real daemon, with `hamwise link`, and behind the shipped snippet in a real nginx."""

import smtplib
import socket
import ssl
import subprocess
from contextlib import contextmanager

import trustme

from tests.support.daemon import daemon
from tests.support.programs import ROOT, free_port, hamwise, need, wait_until
from tests.web.serving import ANN, SPAM, Visitor, listed, places

NGINX = """
daemon off;
master_process off;
pid {folder}/pid;
events {{}}
http {{
    access_log {folder}/access.log;
    client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
    uwsgi_temp_path {folder}; scgi_temp_path {folder};
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate {folder}/server.pem;
        ssl_certificate_key {folder}/server.pem;
        include {folder}/hamwise.conf;
    }}
}}
"""


@contextmanager
def nginx(folder, port, upstream):
    """Gives a TLS context that trusts it."""
    program, authority, context = (
        need("nginx"),
        trustme.CA(),
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
    )
    authority.configure_trust(context)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        folder / "server.pem"
    )
    snippet = (ROOT / "config/nginx/hamwise.conf").read_text()
    (folder / "hamwise.conf").write_text(snippet.replace(":10030", f":{upstream}"))
    (folder / "nginx.conf").write_text(NGINX.format(folder=folder, port=port))

    def listens():
        assert process.poll() is None, "nginx did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([program, "-e", "stderr", "-c", folder / "nginx.conf"]) as process:
        try:
            wait_until(listens)
            yield context
        finally:
            process.terminate()


def test_mail_by_smtp_is_listed_taught_and_moved(tmp_path):
    port, maildir = free_port(), tmp_path / "Maildir"
    for part in "new", "cur", "tmp":
        (maildir / part).mkdir(parents=True)
    raw = f"From: win@lottery.example\nSubject: You won\nMessage-ID: <1@x.example>\n\n{SPAM}\n"
    doors = "--smtp", port, "--relay", maildir, "--maildir", maildir, "--user", ANN

    def verdict():
        return hamwise("classify", "--user", ANN, "-", stdin=raw.encode()).stdout.split()[0]

    with daemon(*doors, "--web", "127.0.0.1:0") as running:
        [link] = hamwise("link", "--user", ANN).stdout.decode().splitlines()
        with Visitor(link.partition("/enter")[0]) as ann:
            assert "No mail yet" in ann.get(link).text
            with smtplib.SMTP("127.0.0.1", port, "localhost") as client:
                client.sendmail("win@lottery.example", [ANN], raw)
            wait_until(lambda: listed(ann.get("/")) == ["You won"] and places(maildir) == (0, 1))
            done = ann.submit("/correct", ham=ann.field("ham", ann.get("/")))
            assert (places(maildir), verdict()) == ((1, 0), b"ham")
            ann.undo(done)
            assert (places(maildir), verdict()) == ((0, 1), b"spam")
        assert running.stop() == 0
        assert " ERROR " not in running.log()


def test_it_works_behind_nginx_under_a_sub_path(tmp_path):
    port, upstream = free_port(), free_port()
    url = f"https://127.0.0.1:{port}/hamwise"
    with (
        nginx(tmp_path, port, upstream) as context,
        daemon(settings={"web": str(upstream), "web_url": url}) as running,
        Visitor(url, context) as ann,
    ):
        link = hamwise("link", "--user", ANN, "--config", running.config).stdout.decode().strip()
        page = ann.get(link)
        assert (page.url, "Recent mail" in page.text) == (f"{url}/", True)
        assert 'href="/hamwise/static/style.css"' in page.text
        assert ann.get("/static/style.css").status_code == 200
        ann.headers["Origin"] = f"https://127.0.0.1:{port}"
        page = ann.submit("/rules", allow="example.com", back="rules")
        assert (page.url, "Always allowed." in page.text) == (f"{url}/rules", True)
    assert "key=" not in (tmp_path / "access.log").read_text()
