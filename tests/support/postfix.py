"""A real Postfix in a temporary folder, which cannot send beyond loopback.

    with postfix("after-queue", ports={10025: ours, 10026: back}, main="name = value") as mta:
        mta.send(message)
        [copy] = mta.wait_for(1)

At example.org, alice, bob, carol and user have a Maildir each, "unknown" is refused, and the rest
share "other". Senders are at example.net, whose mail goes to "bounces". No other domain exists.
"""

import os
import pwd
import re
import smtplib
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from shutil import chown

from tests.support.programs import ROOT, free_port, need, need_root, wait_until

SNIPPETS = ROOT / "config" / "postfix"

MAIN = """
compatibility_level = 3.6
queue_directory = {folder}/queue
data_directory = {folder}/data
maillog_file = {folder}/log
maillog_file_prefixes = {folder}
myhostname = mx.example.org
mydestination =
alias_maps =
alias_database =
mynetworks = 127.0.0.0/8
smtpd_authorized_xclient_hosts = 127.0.0.1
in_flow_delay = 0
smtpd_error_sleep_time = 0
virtual_mailbox_domains = example.org, example.net
virtual_mailbox_base = {folder}/mail
virtual_mailbox_maps = regexp:{folder}/mailboxes
virtual_mailbox_limit = 0
virtual_uid_maps = static:{nobody.pw_uid}
virtual_gid_maps = static:{nobody.pw_gid}
"""

# It comes last, so it wins. A socket bound to 127.0.0.1 can reach nothing but loopback.
CONFINEMENT = """
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
default_transport = error:only the test domains exist
relay_transport = error:only the test domains exist
smtp_bind_address = 127.0.0.1
lmtp_bind_address = 127.0.0.1
smtp_bind_address_enforce = yes
lmtp_bind_address_enforce = yes
smtp_dns_support_level = disabled
lmtp_dns_support_level = disabled
smtpd_peername_lookup = no
"""

MASTER = """
pickup unix n - n 60 1 pickup
cleanup unix n - n - 0 cleanup
qmgr unix n - n 300 1 qmgr
rewrite unix - - n - - trivial-rewrite
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
trace unix - - n - 0 bounce
flush unix n - n 1000? 0 flush
proxymap unix - - n - - proxymap
showq unix n - n - - showq
error unix - - n - - error
retry unix - - n - - error
discard unix - - n - - discard
virtual unix - n n - - virtual
smtp unix - - n - - smtp
lmtp unix - - n - - lmtp
anvil unix - - n - 1 anvil
scache unix - - n - 1 scache
postlog unix-dgram n - n - 1 postlogd
"""

QUEUES = ("incoming", "active", "deferred", "hold", "maildrop")
OTHER_FOLDERS = ("bounce", "defer", "trace", "flush", "corrupt", "saved", "private", "public")
USERS = ("alice", "bob", "carol", "user")


class Postfix:
    def __init__(self, folder, port):
        self.folder = folder  # also the configuration folder, for `-c`
        self.port = port

    def connect(self):
        return smtplib.SMTP("127.0.0.1", self.port, "client.example.net", timeout=120)

    def send(self, message, to=("user@example.org",), sender="sender@example.net", **options):
        """The refused recipients, as smtplib gives them. `message` has CRLF line ends."""
        with self.connect() as client:
            return client.sendmail(sender, list(to), message, **options)

    def send_from(self, address, message, to=("user@example.org",), sender="", login=""):
        """As a client at another `address`, which may have logged in."""
        with self.connect() as client:
            client.ehlo()
            assert client.docmd(f"XCLIENT ADDR={address}" + (login and f" LOGIN={login}"))[0] == 220
            client.ehlo()
            client.sendmail(sender, list(to), message)

    def sendmail(self, message, *to, sender):
        command = [need("sendmail"), "-C", self.folder, "-i", "-f", sender, *to]
        subprocess.run(command, input=message.replace(b"\r\n", b"\n"), check=True)

    def maildir(self, user="user"):
        return self.folder / "mail" / user

    def delivered(self, user="user"):
        return [path.read_bytes() for path in sorted(self.maildir(user).glob("new/*"))]

    def wait_for(self, count, user="user"):
        try:
            wait_until(lambda: len(list(self.maildir(user).glob("new/*"))) >= count)
        except AssertionError:
            raise AssertionError(f"{user} did not get {count}:\n{self.log()}") from None
        return self.delivered(user)

    def queued(self, *queues):
        """The queue files in the named queues, or in all of them."""
        paths = (p for q in queues or QUEUES for p in (self.folder / "queue" / q).rglob("*"))
        return [path for path in paths if path.is_file()]

    def flush(self):
        """Retry deferred mail now."""
        subprocess.run([need("postqueue"), "-c", self.folder, "-f"], check=True)

    def log(self):
        return (self.folder / "log").read_text(errors="replace")


@contextmanager
def postfix(*snippets, ports=None, main="", master=""):
    """Run Postfix with config/postfix/SNIPPET.main.cf and SNIPPET.master.cf, where they exist.

    `ports` maps each port, or other text, in the snippets to the test's own.
    `main` and `master` are further lines.
    """
    need_root()
    query = [need("postconf"), "-dh", "daemon_directory"]
    program = Path(subprocess.check_output(query, text=True).strip(), "master")
    # Not pytest's tmp_path, which Postfix's own user may not enter.
    with tempfile.TemporaryDirectory(prefix="postfix-") as name:
        mta = Postfix(Path(name), free_port())
        _lay_out(mta.folder)
        for snippet in snippets:
            assert any(SNIPPETS.glob(f"{snippet}.*.cf")), f"no snippet named {snippet}"
        main = _read(snippets, "main", ports) + main
        master = _read(snippets, "master", ports) + master
        if not re.search(r"^smtp\s+inet", master, re.M):
            master = "smtp inet n - n - - smtpd\n" + master
        master = re.sub(r"^smtp(?=\s+inet)", f"127.0.0.1:{mta.port}", master, flags=re.M)
        base = MAIN.format(folder=mta.folder, nobody=pwd.getpwnam("nobody"))
        (mta.folder / "main.cf").write_text(f"{base}{main}\n{CONFINEMENT}")
        (mta.folder / "master.cf").write_text(f"{master}\n{MASTER}")
        # Postfix waits for a file that was changed in the last second or two to settle.
        for path in mta.folder.glob("*.cf"):
            os.utime(path, (1, 1))
        # The master ends its whole process group when it stops, so it gets one of its own.
        process = subprocess.Popen([program, "-c", mta.folder], start_new_session=True)
        try:
            wait_until(lambda: process.poll() is not None or is_listening(mta.port))
            assert process.poll() is None, mta.log()
            yield mta
        finally:
            process.terminate()
            process.wait()


def _read(snippets, kind, ports):
    paths = (SNIPPETS / f"{snippet}.{kind}.cf" for snippet in snippets)
    text = "".join(path.read_text() + "\n" for path in paths if path.exists())
    if not ports:
        return text
    ours = {str(theirs): str(ours) for theirs, ours in ports.items()}
    return re.sub("|".join(map(re.escape, ours)), lambda found: ours[found[0]], text)


def _lay_out(folder):
    folder.chmod(0o755)
    (folder / "log").touch()
    (folder / "queue" / "pid").mkdir(parents=True)
    for path in [folder / "data", *(folder / "queue" / name for name in QUEUES + OTHER_FOLDERS)]:
        path.mkdir()
        chown(path, "postfix", "postdrop")
    (folder / "mail").mkdir()
    chown(folder / "mail", "nobody")
    # Postfix allows no $1 in this table, so each Maildir is listed.
    rules = [f"/^{user}(\\+.*)?@example\\.org$/ {user}/" for user in USERS]
    rules += ["/@example\\.net$/ bounces/", "!/^unknown@/ other/"]
    (folder / "mailboxes").write_text("\n".join(rules) + "\n")


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
