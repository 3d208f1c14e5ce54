"""The watcher and the files in config/, with the real Dovecot, mbsync, NeoMutt and notmuch."""

import os
import subprocess
import time
from pathlib import Path

import pytest

from classifier.mail.identity import identity
from milter.filtering import tagging
from milter.filtering.screening import Screener
from milter.settings import Settings
from milter.teaching.teacher import store_for
from tests.support.dovecot import crlf, dovecot
from tests.support.maildirs import Maildir, ham, spam, watching
from tests.support.programs import HAMWISE, ROOT, need, wait_until

CONFIG = ROOT / "config"
BOB = "bob@example.org"

MBSYNC = """
IMAPStore far
Host 127.0.0.1
Port {port}
User {user}
Pass any
SSLType None
AuthMechs LOGIN

MaildirStore near
Path {path}/
Inbox {path}/INBOX
SubFolders Verbatim

Channel all
Far :far:
Near :near:
Patterns *
Create Both
Expunge Both
SyncState *
"""


def identities(raws):
    return sorted(map(identity, raws))


def move(server, source, target):
    with server.imap(BOB) as client:
        client.select(source)
        assert client.uid("MOVE", "1:*", target)[0] == "OK"


def label_of(raw):
    store = store_for(Settings())
    try:
        return store.label_of("", identity(raw))
    finally:
        store.close()


@pytest.fixture
def hamwise_on_path(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", f"{Path(HAMWISE).parent}:{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.mark.parametrize(("nested", "junk"), [(False, ".Junk"), (True, "Junk")])
def test_dovecot_serves_tagged_mail_and_an_imap_move_teaches(nested, junk):
    snippet = (CONFIG / "dovecot/99-hamwise.conf").read_text()
    good, bad = ham(), spam()
    with dovecot(nested=nested, extra=snippet) as server:
        with server.imap(BOB) as client:
            client.create("Archive")
            client.append("INBOX", r"(\Flagged Work)", 1_500_000_000, crlf(good))
            client.append("INBOX", None, None, crlf(bad))
        assert len(server.messages(BOB)) == 2  # so that it has cached their sizes
        box = Maildir(server.maildir(BOB))
        for file in box.files():  # they count as waiting, however old
            file.rename(box.path / "new" / file.name)
        with watching(server.mail / "*/*") as w:
            box.tagged(good)
            box.tagged(bad, junk)
            with server.imap(BOB) as client:
                client.select("INBOX")
                (facts, body), _ = client.fetch("1:*", "(FLAGS INTERNALDATE RFC822.SIZE BODY[])")[1]
            assert body.startswith(b"X-Spam-") and body.endswith(crlf(good))
            for fact in rb"\Flagged", b"Work", b"14-Jul-2017", b"RFC822.SIZE %d " % len(body):
                assert fact in facts
            move(server, "Junk", "Archive")
            w.learns(bad, "ham")
            move(server, "INBOX", "Junk")
            w.learns(good, "spam")
            server.deliver(BOB, later := spam())
            box.tagged(later, junk)
            assert {user for user, _, _ in w.taught} == {BOB}
        assert identities(server.messages(BOB, "Junk")) == identities([good, later])
        assert server.messages(BOB) == server.complaints() == []


def test_an_imap_client_that_races_the_watcher_finds_each_message_once():
    raws = [make() for _ in range(30) for make in (ham, spam)]
    with dovecot() as server, server.imap(BOB) as client:
        client.create("Archive")
        client.select("INBOX")

        def stored():
            folders = "INBOX", "Junk", "Archive"
            return identities(raw for folder in folders for raw in server.messages(BOB, folder))

        with watching(server.maildir(BOB)):
            for number, raw in enumerate(raws):
                server.deliver(BOB, raw)
                time.sleep(number % 7 / 1000)
                client.noop()
                client.uid("MOVE", "1:*", "Archive")
            wait_until(lambda: stored() == identities(raws))
        assert not server.complaints()


def test_the_sieve_rule_files_all_that_is_flagged_and_nothing_else():
    screener = Screener(Settings(model="none", subject_tag="[SPAM]", quarantine_above=0.99))
    raws = [spam(), b"X-Spam-Flag: NO\n" + spam(), b"X-Spam-Flag: YES\n" + ham(), ham()]
    with dovecot(sieve=(CONFIG / "sieve/hamwise.sieve").read_text()) as server:
        for raw in raws:
            server.deliver(BOB, tagging.tag(raw, screener.screen(raw, door="lmtp")))
        assert identities(server.messages(BOB, "Junk")) == identities(raws[:2])
        assert identities(server.messages(BOB)) == identities(raws[2:])
        assert not server.complaints()


def test_two_syncs_leave_one_copy_and_a_move_on_the_server_teaches(tmp_path):
    good, bad, box = ham(), spam(), Maildir(tmp_path / "Mail", "INBOX")
    with dovecot() as server, watching(box) as w:
        config = tmp_path / "mbsyncrc"
        config.write_text(MBSYNC.format(port=server.imap_port, user=BOB, path=box.path))

        def sync_twice(inbox, junk):
            for _ in range(2):
                subprocess.run([need("mbsync"), "-q", "-c", config, "all"], check=True)
                w.settle()
            for folder, raws in ("INBOX", inbox), ("Junk", junk):
                assert identities(server.messages(BOB, folder)) == identities(raws)
                assert identities(file.read_bytes() for file in box.files(folder)) == identities(
                    raws
                )

        server.deliver(BOB, good)
        server.deliver(BOB, bad)
        subprocess.run([need("mbsync"), "-q", "-c", config, "all"], check=True)
        box.tagged(good, "INBOX")
        box.tagged(bad, "Junk")
        sync_twice([good], [bad])
        assert not w.taught
        move(server, "INBOX", "Junk")
        sync_twice([], [good, bad])
        w.learns(good, "spam")
        move(server, "Junk", "INBOX")
        sync_twice([good, bad], [])
        w.learns(good, "spam", "ham")
        w.learns(bad, "ham")
        assert not server.complaints()


def test_through_mbsync_neither_all_mail_nor_the_providers_filter_teaches(tmp_path):
    provider = """require ["fileinto", "mailbox"];
    if exists "X-Alert" { fileinto :create "[Gmail]/Spam"; }
    else { keep; fileinto :create "[Gmail]/All Mail"; }"""
    alert, box = b"X-Alert: 1\n" + ham(), Maildir(tmp_path / "Mail", "INBOX", "[Gmail]/Spam")
    with dovecot(sieve=provider) as server, watching(box, settle_after=0) as w:
        config = tmp_path / "mbsyncrc"
        config.write_text(MBSYNC.format(port=server.imap_port, user=BOB, path=box.path))
        for raw in alert, spam(), spam(), spam():
            server.deliver(BOB, raw)
        for _ in range(2):
            subprocess.run([need("mbsync"), "-q", "-c", config, "all"], check=True)
            w.rescan()
        assert len(server.messages(BOB, "[Gmail]/Spam")) == 4
        box.put(ham(), "INBOX", ":2,S")
        w.rescan()
        assert len(box.files("[Gmail]/All Mail")) == 3
        assert not w.taught and not w.label(alert, inferred=True)


def test_neomutt_keys_teach_and_move(tmp_path, hamwise_on_path):
    box = Maildir(tmp_path / "Mail", "INBOX", "Junk")
    box.put(raw := ham(), "INBOX")
    config = tmp_path / "neomuttrc"
    config.write_text(
        f"set folder={box.path} spoolfile=+INBOX delete=yes quit=yes\n"
        f"source {CONFIG}/neomutt/hamwise.muttrc\n"
    )
    for source, key, label, target in ("INBOX", "S", "spam", "Junk"), ("Junk", "H", "ham", "INBOX"):
        command = [need("neomutt"), "-n", "-F", config, "-f", f"+{source}", "-e", f"push {key}q"]
        ours, terminal = os.openpty()
        with open(ours), open(terminal) as tty:
            environment = os.environ | {"TERM": "vt100"}
            subprocess.run(command, stdin=tty, stdout=tty, env=environment, check=True, timeout=60)
        assert label_of(raw) == label
        assert [file.parent.parent.name for file in box.copies(raw)] == [target]


def test_notmuch_tags_follow_junk_and_its_command_teaches(
    box, tmp_path, hamwise_on_path, monkeypatch
):
    monkeypatch.setenv("NOTMUCH_CONFIG", str(tmp_path / "notmuch"))
    (tmp_path / "notmuch").write_text(
        f"[database]\npath={box.path}\nhook_dir={CONFIG}/notmuch\n[search]\nexclude_tags=spam\n"
    )

    def tagged_spam():
        subprocess.run([need("notmuch"), "new", "--quiet"], check=True)
        files = subprocess.check_output(["notmuch", "search", "--output=files", "tag:spam"])
        return identities(Path(file).read_bytes() for file in files.decode().splitlines())

    def teach(label, query):
        subprocess.run([CONFIG / "notmuch/hamwise-notmuch", label, query], check=True)

    missed, flagged, rescued = ham(b"parasols"), ham(b"invoice"), ham()
    box.put(missed)
    box.put(flagged, ".Junk")
    file = box.put(rescued, ".Junk")
    assert tagged_spam() == identities([flagged, rescued])
    box.move(file, "")
    teach("spam", "parasols")
    teach("ham", "invoice")
    assert tagged_spam() == identities([missed])
    assert (label_of(missed), label_of(flagged)) == ("spam", "ham")
