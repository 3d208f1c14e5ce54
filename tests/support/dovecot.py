"""A real Dovecot in a temporary folder, on loopback: IMAP, LMTP and Sieve.

    with dovecot() as server:
        deliver to server.lmtp_port or server.lmtp_socket
        server.messages("bob@example.org")

Any user exists, with any password, unless `users` lists the ones that do.
"""

import imaplib
import os
import pwd
import shutil
import smtplib
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.programs import ROOT, free_port, need, need_root, wait_until

CONFIG = """
base_dir = {folder}/run
state_dir = {folder}/state
log_path = {folder}/log
protocols = imap lmtp
listen = 127.0.0.1
hostname = mail.example.org
postmaster_address = postmaster@example.org
ssl = no
disable_plaintext_auth = no
auth_failure_delay = 0
mail_uid = {uid}
mail_gid = {gid}
mail_home = {folder}/mail/%Ld/%Ln
mail_location = maildir:~/Maildir{layout}
mail_max_userip_connections = 100
mail_plugins = {plugins}
lda_mailbox_autocreate = yes
passdb {{
  driver = static
  args = nopassword=y
}}
userdb {{
  {userdb}
}}
namespace inbox {{
  inbox = yes
  separator = /
}}
service anvil {{
  chroot =
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {imap_port}
  }}
}}
service lmtp {{
  inet_listener lmtp {{
    port = {lmtp_port}
  }}
}}
protocol lmtp {{
  mail_plugins = $mail_plugins sieve
}}
plugin {{
  sieve = ~/user.sieve
  sieve_after = {folder}/sieve
}}
{extra}
"""


class Dovecot:
    def __init__(self, folder):
        self.folder = folder
        self.mail = folder / "mail"  # holds DOMAIN/NAME/Maildir
        self.config = folder / "dovecot.conf"
        self.imap_port, self.lmtp_port = free_port(), free_port()
        self.lmtp_socket = folder / "run" / "lmtp"
        owner = pwd.getpwnam("nobody")
        self.uid, self.gid = owner.pw_uid, owner.pw_gid

    def maildir(self, user):
        name, _, domain = user.lower().partition("@")
        return self.mail / domain / name / "Maildir"

    @contextmanager
    def imap(self, user):
        with imaplib.IMAP4("127.0.0.1", self.imap_port, timeout=60) as client:
            client.login(user, "any")
            yield client

    def deliver(self, user, raw):
        with smtplib.LMTP("127.0.0.1", self.lmtp_port, "localhost", timeout=60) as client:
            client.sendmail("sender@example.net", [user], crlf(raw))

    def messages(self, user, folder="INBOX"):
        """Each message of the folder as IMAP serves it, oldest UID first, and left unread."""
        with self.imap(user) as client:
            status, count = client.select(folder, readonly=True)
            if status != "OK" or count == [b"0"]:
                return []
            _, parts = client.fetch("1:*", "(BODY.PEEK[])")
            return [part[1] for part in parts if isinstance(part, tuple)]

    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def complaints(self):
        """What Dovecot logged as a warning or worse."""
        ranks = ("Warning:", "Error:", "Fatal:", "Panic:")
        return [line for line in self.log().splitlines() if any(rank in line for rank in ranks)]


def crlf(raw):
    return raw.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")


@contextmanager
def dovecot(*, users=None, sieve=None, nested=False, plugins="", extra=""):
    """`sieve` is run for all users, after their own. `nested` keeps folders as directories."""
    program = need("dovecot")
    need_root()
    # Not under tmp_path: other accounts must enter it, and socket paths are short.
    folder = Path(tempfile.mkdtemp(prefix="dovecot-"))
    folder.chmod(0o755)
    server = Dovecot(folder)
    for owned in server.mail, folder / "sieve":
        owned.mkdir()
        os.chown(owned, server.uid, server.gid)
    if sieve:
        (folder / "sieve" / "site.sieve").write_text(sieve)
    if "/etc/dovecot/" in extra:  # the shipped settings, with the scripts that they name
        shutil.copytree(ROOT / "config/sieve", folder / "etc")
        os.chown(folder / "etc", server.uid, server.gid)
        extra = extra.replace("/etc/dovecot/", f"{folder}/etc/")
    userdb = "driver = static\n  args = allow_all_users=yes"
    if users is not None:
        (folder / "users").write_text("".join(f"{user}:::::::\n" for user in users))
        userdb = f"driver = passwd-file\n  args = {folder}/users"
    layout = ":LAYOUT=fs" if nested else ""
    server.config.write_text(
        CONFIG.format(**vars(server), userdb=userdb, layout=layout, plugins=plugins, extra=extra)
    )
    process = subprocess.Popen([program, "-F", "-c", server.config])
    try:
        wait_until(lambda: process.poll() is not None or _listens(server.imap_port))
        assert process.poll() is None, "Dovecot did not start"
        yield server
    finally:
        process.terminate()
        process.wait()
        shutil.rmtree(folder, ignore_errors=True)


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
