"""The recipes in config/, run by the real programs in a home of their own."""

import os
import subprocess
from pathlib import Path

import pytest

from milter.mailboxes.maildir import writing
from milter.servers.spamd.server import open_spamd
from tests.support.doors import GTUBE, HAM, SPAM, forged, open_door, untagged
from tests.support.dovecot import dovecot
from tests.support.programs import HAMWISE, ROOT, need

USER = "user@example.org"


class Home:
    def __init__(self, folder):
        self.folder = folder
        writing.create(folder / "Maildir")
        writing.create(folder / "Maildir/.Junk")
        self.program = folder / ".local/bin/hamwise"
        self.program.parent.mkdir(parents=True)
        # maildrop and procmail drop the environment, which holds the test's settings and state.
        self.install(
            f"XDG_STATE_HOME={folder} exec {HAMWISE} $1 --model none"
            f" --config {os.environ['HAMWISE_CONFIG']}"
        )

    def install(self, script):
        self.program.write_text(f"#!/bin/sh\n{script}\n")
        self.program.chmod(0o755)

    def recipe(self, name, before="", **changes):
        text = before + (ROOT / "config" / name).read_text()
        homes = dict.fromkeys(("$HOME", "%h", "~"), self.folder)
        for old, new in (homes | changes).items():
            text = text.replace(old, str(new))
        path = self.folder / "recipe"
        path.write_text(text)
        path.chmod(0o600)
        return path

    def run(self, *command, stdin=b""):
        path = f"{self.program.parent}:/usr/bin:/bin"
        environment = {"PATH": path, "HOME": str(self.folder)}
        return subprocess.run(command, input=stdin, env=environment, cwd=self.folder).returncode

    def mail(self, name="Maildir"):
        return [path.read_bytes() for path in (self.folder / name).glob("new/*")]


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path)


def procmail(home, raw):
    return home.run(need("procmail"), "-m", home.recipe("procmail/procmailrc"), stdin=raw)


def procmail_spamc(home, raw, socket=None):
    need("spamc")
    changes = {"/run/hamwise/spamd.sock": socket or home.folder / "no-daemon"}
    recipe = home.recipe("procmail/procmailrc-spamc", **changes)
    return home.run(need("procmail"), "-m", recipe, stdin=raw)


def maildrop(home, raw):
    return home.run(need("maildrop"), home.recipe("maildrop/mailfilter"), stdin=raw)


def fetched(raw, fetch):
    """As a mail server would see it: 75 if `fetch(port)` left the message on the server."""
    with dovecot() as server:
        writing.create(inbox := server.maildir(USER))
        writing.deliver(inbox, raw)
        subprocess.run(["chown", "-R", "nobody", server.mail], check=True)
        fetch(server.imap_port)
        return 75 if server.messages(USER) else 0


def fdm(home, raw):
    def fetch(port):
        account = f'imap server "127.0.0.1" port {port} user "{USER}" pass "any" no-cram-md5'
        before = f'set lock-file "%h/lock"\nset no-received\naccount "test" {account}\n'
        home.run(
            need("fdm"), "-q", "-u", "root", "-f", home.recipe("fdm/fdm.conf", before), "fetch"
        )

    return fetched(raw, fetch)


def getmail(home, raw):
    def fetch(port):
        retriever = f"[retriever]\ntype = SimpleIMAPRetriever\nserver = 127.0.0.1\nport = {port}\n"
        retriever += f"username = {USER}\npassword = any\n[options]\ndelete = true\n"
        # getmail will not deliver as root, so the copy goes through a command.
        changes = {
            "ignore_stderr": "allow_root_commands = true\nignore_stderr",
            f"type = Maildir\npath = {home.folder}/Maildir/": "type = MDA_external\n"
            "allow_root_commands = true\npath = /bin/sh\n"
            f"arguments = ('-c', 'cat >{home.folder}/Maildir/new/1')",
        }
        recipe = home.recipe("getmail/getmailrc", retriever, **changes)
        home.run(need("getmail"), "--getmaildir", home.folder, "--rcfile", recipe)

    return fetched(raw, fetch)


FILERS = [procmail, procmail_spamc, maildrop, fdm]


@pytest.mark.parametrize("deliver", FILERS)
def test_spam_is_filed_by_our_flag_alone(home, deliver):
    assert (deliver(home, forged(HAM)), deliver(home, forged(SPAM))) == (0, 0)
    [ham], [spam] = home.mail(), home.mail("Maildir/.Junk")
    assert (untagged(ham), untagged(spam)) == (HAM, SPAM)
    assert ham.startswith(b"X-Spam-Level: ")


@pytest.mark.parametrize("deliver", [*FILERS, getmail])
@pytest.mark.parametrize("script", ["cat >/dev/null; exit 75", "head -c 20; kill -9 $$"])
def test_when_the_filter_fails_the_mail_waits(home, deliver, script):
    home.install(script)
    assert deliver(home, HAM) == 75
    assert home.mail() == home.mail("Maildir/.Junk") == []


@pytest.mark.parametrize("deliver", FILERS)
def test_unscored_mail_is_delivered(home, deliver):
    Path(os.environ["HAMWISE_CONFIG"]).write_text("no settings")
    assert deliver(home, forged(HAM)) == 0
    assert home.mail() == [b"X-Hamwise: unscored\n" + HAM]


def test_procmail_sends_large_mail_to_the_daemon(home, screener_with):
    home.install("exit 1")
    raw = SPAM + b"padding\n" * 200_000
    with open_door(open_spamd, screener_with(), None, unix=True) as door:
        assert procmail_spamc(home, raw, door.address) == 0
    assert list(map(untagged, home.mail("Maildir/.Junk"))) == [raw]


@pytest.mark.parametrize(
    ("settings", "mark"), [("", b"X-Spam-Flag: YES"), ("no settings", b"X-Hamwise: unscored")]
)
def test_getmail_tags(home, settings, mark):
    Path(os.environ["HAMWISE_CONFIG"]).write_text(settings)
    assert getmail(home, b"X-Spam-Flag: forged\n" * 5 + SPAM) == 0
    [copy] = home.mail()
    assert mark in copy and b"forged" not in copy and copy.endswith(GTUBE + b"\n")
