"""Judging hosted mail and moving spam, through the real daemon and a real Dovecot."""

import os
from datetime import UTC, datetime, timedelta
from email.message import EmailMessage

import pytest

from classifier.scoring.stages import GTUBE
from milter import settings
from milter.mailboxes import moving
from tests.imap.following import BANK, caught_up, entries, following, lesson, lessons, letter, spam
from tests.support.dns import dns_server
from tests.support.hosted import FOLDERS, JUNK, PASSWORD, USER, hosted
from tests.support.programs import hamwise, wait_until
from tests.support.signing import publish, signed


def test_over_tls_spam_is_filed_unchanged_and_moves_teach(tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    with hosted(tmp_path, tls=True) as box, following(box, rescan_interval=300) as running:
        for raw in letter(1), spam(2), letter(3):
            box.append("INBOX", raw)
        wait_until(lambda: len(entries()) == 3)
        assert [entry.action for entry in entries()] == ["deliver", "junk", "deliver"]
        assert box.server.messages(USER, JUNK) == [spam(2).replace(b"\n", b"\r\n")]
        assert box.flags("INBOX") + box.flags(JUNK) == [set()] * 3
        box.move(JUNK, "INBOX")
        wait_until(lambda: lesson(spam(2)) == "ham")
        box.move("INBOX", JUNK, ["SUBJECT", "Note 1"])
        wait_until(lambda: lesson(letter(1)) == "spam")
        assert (box.count("INBOX"), box.count(JUNK), len(entries())) == (2, 1, 3)
        assert PASSWORD not in running.log()


@pytest.mark.parametrize(("offered", "left"), [("UIDPLUS IDLE", []), ("", [{b"\\Deleted"}])])
def test_without_move_only_that_message_is_expunged(tmp_path, offered, left):
    with hosted(tmp_path, extra=f"{FOLDERS}imap_capability = IMAP4rev1 {offered}") as box:
        box.append("INBOX", letter(1), ["\\Deleted", "\\Seen"])
        cuts = [True]
        box.relay.meddle = lambda data, _: (
            None if b"STORE" in data and cuts and cuts.pop() else data
        )
        with following(box):
            box.deliver(spam(2))
            wait_until(lambda: box.flags("INBOX")[1:] == left and box.count(JUNK))
            caught_up(box)
            assert box.flags("INBOX")[0] == {b"\\Deleted", b"\\Seen"}
            assert (box.flags(JUNK), cuts, lessons()) == ([set()], [], 0)


def test_junk_is_made_where_there_is_none(tmp_path):
    with hosted(tmp_path, extra="") as box, following(box):
        box.deliver(spam(1))
        wait_until(lambda: box.client.folder_exists("Junk") and box.count("Junk"))


def test_a_large_message_is_fetched_in_part_and_its_text_is_still_read(box):
    message = EmailMessage()
    message["Subject"] = "Pictures"
    for _ in range(2):
        message.add_attachment(os.urandom(2_000_000), "image", "png", filename="a.png")
        message.add_attachment(GTUBE if _ == 0 else "The end", disposition="inline")
    with following(box):
        before = box.relay.received
        box.deliver(message.as_bytes())
        wait_until(lambda: box.count(JUNK))
        assert box.relay.received - before < 100_000


def test_a_dry_run_changes_nothing(box):
    with following(box, "--dry-run") as running:
        box.deliver(spam(1))
        running.wait_for("would move it to Junk")
        box.deliver(letter(2))
        running.wait_for("verdict=ham")
        box.move("INBOX", JUNK, ["SUBJECT", "Note 2"])
        running.wait_for("would learn as spam")
    assert (box.count("INBOX"), lessons()) == (1, 0)
    assert not os.path.exists(os.path.join(settings.load().state, "imap"))


def test_old_mail_that_the_user_fetches_back_stays_in_the_inbox(box):
    box.append("Trash", spam(1), [], datetime.now(UTC) - timedelta(days=20))
    with following(box):
        caught_up(box)
        box.move("Trash", "INBOX")
        caught_up(box)
        assert (box.count(JUNK), lessons()) == (0, 0)


def test_size_does_not_shield_a_forger_from_the_checks(box):
    def statement(number):
        raw = letter(number, "You have won a free prize.\n" * 50_000)
        return signed(raw.replace(b"friend%d@example.net" % number, b"news@bank.example"), BANK)

    hamwise("rules", "allow", BANK)
    with dns_server() as names:
        publish(names, BANK, dmarc="p=reject")
        with following(box, dns=names.address) as running:
            box.append("INBOX", statement(1).replace(b"free prize", b"fine prize"))
            box.append("INBOX", statement(2))
            wait_until(lambda: len(entries()) == 2)
            real, forged = entries()
            assert (forged.proof, real.proof, real.verdict) == ("forged", "verified", "ham")
            assert moving.move(settings.load(str(running.config)), real, True) == "moved"
