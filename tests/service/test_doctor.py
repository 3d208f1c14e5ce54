import json
import os
import shutil
import socketserver
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from hamwise.cli import main
from milter.doctor import maildirs
from milter.mailboxes.maildir import writing
from tests.support.daemon import daemon, toml
from tests.support.postfix import SNIPPETS
from tests.support.programs import free_port, hamwise, need, need_root
from tests.support.service import NOBODY, address, flat_model, letter

DUTIES = ("tagging", "filing", "learning", "senders")
UNSET = ("daemon", *DUTIES)  # most tests set up one part alone


@pytest.fixture
def doctor(capsys):
    """Runs the command, and gives each finding that is not ok as one line."""

    def doctor(*arguments, **settings):
        lines = (f"{key} = {toml(value)}\n" for key, value in settings.items())
        Path(os.environ["HAMWISE_CONFIG"]).write_text("".join(lines))
        code = main(["doctor", "--json", *map(str, arguments)])
        found = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
        assert code == (78 if any(f["level"] == "fail" for f in found) else 0)
        assert all(bool(f["remedy"]) == (f["level"] != "ok") for f in found)
        troubles = (f for f in found if f["level"] != "ok" and f["topic"] not in UNSET)
        return "\n".join("{level} {topic}: {text}; {remedy}".format(**f) for f in troubles)

    return doctor


@contextmanager
def next_hop(*extensions):
    """Gives its address, and the commands that it hears."""
    heard = []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"220 hop\r\n")
            for line in self.rfile:
                heard.append(line.split()[0])
                if heard[-1] == b"QUIT":
                    return
                offers = "".join(f"250-{name}\r\n" for name in ("hop", *extensions))
                self.wfile.write(f"{offers}250 SIZE\r\n".encode())

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield "{}:{}".format(*server.server_address), heard
        finally:
            server.shutdown()


def wired(folder, snippet, *edits, back="10026"):
    """Postfix's files as the shipped snippet leaves them, and then after `postconf` edits."""
    postconf = need("postconf")
    main_cf, master_cf = (SNIPPETS / f"{snippet}.{kind}.cf" for kind in ("main", "master"))
    base = "compatibility_level = 3.6\nmyhostname = mx.example.org\n"
    (folder / "main.cf").write_text(base + (main_cf.read_text() if main_cf.exists() else ""))
    master = master_cf.read_text() if master_cf.exists() else "smtp inet n - y - - smtpd\n"
    (folder / "master.cf").write_text(master.replace("10026", back))
    for edit in (None, *edits):
        if edit:
            subprocess.run([postconf, "-c", folder, *edit.format(back=back).split()], check=True)
        for path in folder.glob("*.cf"):
            os.utime(path, (1, 1))  # else postconf waits for the file to settle
    return "--postfix", folder


def test_a_running_daemon_is_checked_as_its_flags_made_it(tmp_path):
    smtp = address()
    with (
        next_hop("SMTPUTF8") as (hop, heard),
        daemon("--smtp", smtp, "--relay", f"smtp://{hop}") as d,
    ):
        report = hamwise("doctor", *wired(tmp_path, "milter")).stdout.decode()
    assert f"ok   daemon    it is running, as process {d.pid}\n" in report
    assert f"ok   next hop  smtp://{hop} answers, with SMTPUTF8\n" in report
    assert "warn postfix   it sends no mail to the smtp door\n" in report
    assert "To mend: see config/postfix/" in report
    assert set(heard) <= {b"EHLO", b"QUIT"}
    assert b"warn daemon    it is not running" in hamwise("doctor").stdout


@pytest.mark.parametrize(
    ("settings", "finding"),
    [
        ({}, ""),
        ({"treshold": 1}, "did you mean 'threshold'"),
        ({"model": "missing"}, "fail model: cannot read the model"),
        ({"state": "hamwise.toml"}, "fail state: "),
        ({"reject_above": 0.6, "threshold": 0.8}, "warn settings: reject_above would"),
        ({"allowed_networks": ["0.0.0.0/0"]}, "the whole internet"),
        ({"spamd": "0.0.0.0:783"}, "refuses every other host"),
        ({"maildir": "missing"}, "fail maildir: there is no Maildir"),
    ],
)
def test_findings_in_the_settings(doctor, settings, finding):
    found = doctor(**settings)
    assert finding in found if finding else not found


def test_doctor_creates_nothing(doctor, tmp_path):
    assert doctor(state=tmp_path / "state", relay=tmp_path / "Maildir") == ""
    assert list(tmp_path.iterdir()) == []


def test_a_damaged_store_and_an_absent_redis_are_found(doctor, tmp_path):
    found = doctor(store=f"redis://:secret@127.0.0.1:{free_port()}")
    assert "fail lessons: " in found
    assert "anyone may read the password" in found
    assert "secret" not in found
    (tmp_path / "lessons.db").write_bytes(b"damaged" * 1000)
    assert "lessons.db is damaged" in doctor(state=tmp_path)


def test_root_is_told_what_the_daemons_account_cannot_reach(doctor, open_folder, monkeypatch):
    need_root()
    (open_folder / "hamwise.toml").touch()
    monkeypatch.setenv("HAMWISE_CONFIG", str(open_folder / "hamwise.toml"))
    state, model, mail = open_folder / "state", open_folder / "model", open_folder / "Maildir"
    (mail / "cur").mkdir(parents=True)
    state.mkdir(0o700)
    shutil.chown(state, NOBODY.pw_uid)
    hamwise("learn", "--state", state, "--ham", "-", stdin=letter(1))
    settings = {"state": state, "model": flat_model(model, -1)}
    assert doctor(**settings) == ""
    model.chmod(0o600)
    os.chown(state / "lessons.db", 0, 0)
    found = doctor(**settings, maildir=mail)
    assert f"fail model: nobody cannot read {model}" in found
    assert f"lessons.db belongs to another account; chown -R nobody: {state}" in found
    assert "fail maildir: nobody cannot write" in found


def test_too_few_inotify_watches_name_the_sysctl(doctor, tmp_path, monkeypatch):
    for folder in ("", ".Junk", ".Archive"):
        for part in ("cur", "new", "tmp"):
            (tmp_path / "Maildir" / folder / part).mkdir(parents=True)
    assert doctor(maildir=tmp_path / "Maildir") == ""
    (tmp_path / "limit").write_text("8\n")
    monkeypatch.setattr(maildirs, "WATCH_LIMIT", tmp_path / "limit")
    assert "sysctl fs.inotify.max_user_watches=18" in doctor(maildir=tmp_path / "Maildir")


def test_a_next_hop_that_is_missing_down_or_ourselves(doctor, tmp_path):
    postfix, port = wired(tmp_path, "after-queue"), free_port()
    assert "fail next hop: relay is not set" in doctor(*postfix, smtp=10025)
    assert "cannot be reached" in doctor(*postfix, smtp=10025, relay=f"smtp://127.0.0.1:{port}")
    assert "a loop" in doctor(*postfix, smtp=port, relay=f"smtp://localhost:{port}")


def test_smtputf8_that_the_next_hop_lacks_is_named(doctor, tmp_path):
    with next_hop() as (plain, _), next_hop("SMTPUTF8") as (capable, _):
        shipped = wired(tmp_path, "lmtp")
        assert doctor(*shipped, lmtp=10024, relay=f"lmtp://{plain}") == ""
        accepting = wired(tmp_path, "lmtp", "smtputf8_enable=yes")
        assert doctor(*accepting, lmtp=10024, relay=f"lmtp://{capable}") == ""
        found = doctor(*accepting, lmtp=10024, relay=f"lmtp://{plain}")
    assert found.startswith("fail postfix: it accepts SMTPUTF8 mail that the next hop cannot take")


@pytest.mark.parametrize(
    ("snippet", "edit", "finding"),
    [
        ("milter", None, ""),
        ("milter", "smtpd_milters=unix:other/socket,{{inet:localhost:10027}}", ""),
        ("milter", "smtpd_milters=inet:127.0.0.1:8891", "sends no mail to the milter door"),
        ("milter", "milter_default_action=reject", "fail postfix: while hamwise is down"),
        ("milter", "milter_protocol=2", "milter_protocol=6"),
        ("milter", "message_size_limit=0", "max_message_bytes"),
        ("milter", "recipient_delimiter=-", 'recipient_delimiter = "-"'),
        ("before-queue", None, ""),
        ("after-queue", None, ""),
        ("after-queue", "-P 127.0.0.1:{back}/inet/content_filter=x:127.0.0.1:10025", "a loop"),
        ("after-queue", "-F 127.0.0.1:{back}/inet/service={back}", "can skip the filter"),
        ("after-queue", "-PX hamwise/unix/disable_mime_output_conversion", "breaks DKIM"),
        ("after-queue", "-MX hamwise/unix", "no transport hamwise"),
    ],
)
def test_the_shipped_wiring_passes_and_each_slip_is_found(doctor, tmp_path, snippet, edit, finding):
    with next_hop("SMTPUTF8") as (hop, _):
        postfix = wired(tmp_path, snippet, edit, back=hop.split(":")[1])
        door = {"milter": 10027} if snippet == "milter" else {"smtp": 10025}
        found = doctor(*postfix, **door, relay=f"smtp://{hop}")
    assert finding in found if finding else not found


def test_lessons_of_a_login_that_no_address_leads_to_are_found(doctor, tmp_path):
    postfix = wired(tmp_path, "milter", "mydestination=example.org,hash:/etc/postfix/more")
    hamwise("learn", "--user", "bob", "--ham", "-", stdin=letter(1))
    assert 'set local_domains = ["example.org"]' in doctor(*postfix, milter=10027)
    assert doctor(*postfix, milter=10027, local_domains=["example.org"]) == ""


def test_it_says_which_duties_are_not_being_done(tmp_path, monkeypatch):
    def undone(*flags):
        found = map(json.loads, hamwise("doctor", "--json", *flags).stdout.splitlines())
        return [f["topic"] for f in found if f["topic"] in DUTIES and f["level"] != "ok"]

    monkeypatch.setenv("HOME", str(tmp_path))
    writing.create(tmp_path / "Maildir")
    assert undone() == list(DUTIES)
    with daemon("--milter", address()):
        assert undone() == ["filing", "learning", "senders"]
    with daemon("--maildir", tmp_path / "Maildir", "--dry-run"):
        assert undone() == ["filing", "learning", "senders"]
    with daemon(settings={"maildir": tmp_path / "Maildir", "authserv_id": "mx"}) as running:
        assert undone("--config", running.config) == []
    hamwise("filter", stdin=letter(1))
    shutil.copy(SNIPPETS.parent / "procmail/procmailrc", tmp_path / ".procmailrc")
    assert undone() == ["learning", "senders"]
