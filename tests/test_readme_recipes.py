"""The README's three recipes, by their own commands, until mail is filed, learned from and shown.

Paths and ports are moved into the test's folder. The installers give the hamwise under test, and
a stand-in for systemctl starts it from the installed units.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import httpx
import psutil
import pytest

from milter.mailboxes.maildir import writing
from tests.support.dns import dns_server
from tests.support.doors import SPAM
from tests.support.dovecot import crlf, dovecot
from tests.support.hosted import JUNK, USER, hosted
from tests.support.postfix import postfix
from tests.support.programs import HAMWISE, ROOT, free_port, need, wait_until
from tests.support.service import letter

STAND_INS = {
    "bin/pipx": f"install -d ~/.local/bin; ln -s {HAMWISE} ~/.local/bin",
    "bin/systemctl": f'exec {sys.executable} -P {ROOT}/tests/support/systemctl.py "$@"',
    "bin/systemd-sysusers": 'test -f "$ROOT/etc/sysusers.d/$1"',
    "usr/bin/python3": f'install -D /bin/true "$3/bin/pip"; ln -s {HAMWISE} "$3/bin"',
}


@contextmanager
def followed(title, root, places, typed="", **environment):
    """Gives a call that runs a command as the reader would, and a browser that is signed in."""
    section = (ROOT / "README.md").read_text().split(f"### {title}\n")[1]
    for name, text in STAND_INS.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"#!/bin/sh\n{text}\n")
        (root / name).chmod(0o755)
    for name in "usr/local/bin", "etc/dovecot/conf.d":
        (root / name).mkdir(parents=True)
    path = f"{root}/bin:{root}/.local/bin:{root}/usr/local/bin:/usr/bin:/bin:/usr/sbin"
    environment = {"PATH": path, "HOME": str(root), "ROOT": str(root), **environment}
    environment["XDG_STATE_HOME"] = f"{root}/state"

    def run(script, stdin=""):
        done = subprocess.run(
            ["bash", "-ec", script],
            cwd=root / "clone",
            env=environment,
            input=stdin,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    with dns_server() as dns, httpx.Client(follow_redirects=True, trust_env=False) as browser:
        places = {'"system"': f'"{dns.address}"', "10030": str(free_port())} | places
        places = {f"/{top}": f"{root}/{top}" for top in ("etc/", "opt/", "usr/")} | places

        def moved(text):
            return re.sub("|".join(map(re.escape, places)), lambda found: places[found[0]], text)

        for folder in "systemd", "config":
            shutil.copytree(ROOT / folder, root / "clone" / folder)
        for unit in (root / "clone/systemd").glob("hamwise*"):
            unit.write_text(moved(unit.read_text()))
        try:
            *findings, link = run(
                moved(section.split("```")[1].removeprefix("sh")), typed
            ).splitlines()
            for duty in "tagging", "filing", "learning", "senders":
                assert any(line.split()[:2] == ["ok", duty] for line in findings), findings
            page = browser.get(link).url
            yield run, lambda: browser.get(page).text
        finally:
            with suppress(FileNotFoundError):
                print((root / "log").read_text())
                os.killpg(pid := int((root / "pid").read_text()), signal.SIGKILL)
                wait_until(lambda: not psutil.pid_exists(pid) or _is_zombie(pid))


def _is_zombie(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def reports(run):
    return json.loads(run("hamwise status --json"))["lessons"]["spam"]


def test_hosted_mail(tmp_path):
    with hosted(tmp_path, tls=True) as box:
        places = {"you@example.org@imap.example.org": f"{USER}@localhost:{box.relay.port}"}
        places["you@example.org"] = USER
        trust = {"SSL_CERT_FILE": str(tmp_path / "authority.pem")}
        with followed("Hosted mail", tmp_path, places, "secret\n", **trust) as (run, page):
            wait_until(lambda: "which teaches" in (tmp_path / "log").read_text())
            box.deliver(SPAM)
            box.deliver(letter(1))
            wait_until(lambda: box.count(JUNK) and "Note 1" in page())
            box.move("INBOX", JUNK)
            wait_until(lambda: reports(run) == 1)


@pytest.mark.parametrize("procmail", [False, True])
def test_ones_own_maildir(tmp_path, procmail):
    writing.create(maildir := tmp_path / "Maildir")
    with followed("Your own Maildir or procmail", tmp_path, {}) as (run, page):
        for raw in SPAM, letter(1):
            if procmail:
                variables = 'HOME="$HOME" XDG_STATE_HOME="$XDG_STATE_HOME"'
                run(f"{need('procmail')} -m {variables} config/procmail/procmailrc", raw.decode())
            else:
                writing.deliver(maildir, raw)
        wait_until(lambda: list(maildir.glob(".Junk/new/*")) and "Note 1" in page())
        (good,) = maildir.glob("new/*")
        assert b"X-Hamwise: ham" in good.read_bytes()
        good.rename(maildir / ".Junk/cur" / f"{good.name}:2,S")
        wait_until(lambda: reports(run) == 1)


def test_postfix_and_dovecot(tmp_path):
    (tmp_path / "etc/spamassassin").mkdir(parents=True)
    (tmp_path / "etc/spamassassin/local.cf").write_text("blacklist_from *@pest.example\n")
    user, snippet = "user@example.org", f"!include {ROOT}/config/dovecot/99-hamwise.conf"
    with dovecot(extra=snippet) as server:
        server.deliver(user, letter(0))
        with postfix(main=f"virtual_transport = lmtp:inet:127.0.0.1:{server.lmtp_port}") as mta:
            places = {"/var/vmail": str(server.mail), ":143": f":{server.imap_port}"}
            places |= {"10027": str(free_port())}
            places |= {"systemctl reload-or-restart postfix dovecot": "postfix reload"}
            own = {
                "MAIL_CONFIG": str(mta.folder),
                "HAMWISE_CONFIG": f"{tmp_path}/etc/hamwise/hamwise.toml",
            }
            title = "Postfix and Dovecot, in SpamAssassin's place"
            with followed(title, tmp_path, places, **own) as (run, page):
                for raw in letter(1), letter(2).replace(b"example.org", b"pest.example"):
                    mta.send_from("127.0.0.2", crlf(raw))
                wait_until(lambda: server.messages(user, "Junk") and "Note 1" in page())
                (junked,) = server.messages(user, "Junk")
                assert b"X-Spam-Flag: YES" in junked and b"Note 2" in junked
                assert '"door": "milter"' in run("hamwise history --json Note 2")
                with server.imap(user) as client:
                    client.select()
                    client.uid("MOVE", client.uid("SEARCH", 'SUBJECT "Note 1"')[1][0], "Junk")
                wait_until(lambda: reports(run) == 1)
