"""Hosted mail, through the real daemon and a real Dovecot."""

import base64
import json
import os
import re
import sqlite3
import time
import urllib.error
import urllib.request
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from email.message import EmailMessage

import pytest

from classifier.lessons.opening import open_store
from classifier.mail.identity import identity
from classifier.scoring.stages import GTUBE
from milter import settings
from milter.filtering import activity
from milter.filtering.history.reading import History
from milter.mailboxes import moving
from milter.mailboxes.imap.record import path_of
from tests.support.daemon import daemon
from tests.support.dns import dns_server
from tests.support.hosted import FOLDERS, JUNK, PASSWORD, USER, hosted
from tests.support.programs import free_port, hamwise, wait_until
from tests.support.signing import publish, signed

BANK = "bank.example"


def letter(number, text="Shall we meet at noon to go over the minutes?", sender="friend"):
    head = f"From: {sender}{number}@example.net\nTo: {USER}\nSubject: Note {number}\n"
    return f"{head}Message-ID: <{sender}.{number}@example.net>\n\n{text} {number}\n".encode()


def spam(number):
    return letter(number, GTUBE, "seller")


def lesson(raw, **kind):
    return open_store(settings.load().state).label_of(USER, identity(raw), **kind)


def lessons():
    count = open_store(settings.load().state).counts().get(USER)
    return count.ham + count.spam if count else 0


def entries():
    return History(settings.load()).search(limit=1000)


@contextmanager
def following(box, *flags, **more):
    chosen = {"rescan_interval": 0.3, "imap": [box.account]} | more
    with daemon(*flags, settings=chosen) as running:
        running.wait_for("which teaches the user")
        yield running
        assert "Traceback" not in running.log()


def caught_up(box):
    """Whatever was done before has been seen, once later mail has been judged twice over."""
    for _ in range(2):
        count = len(entries())
        time.sleep(0.4)
        box.deliver(letter(time.time_ns(), sender="marker"))
        wait_until(lambda count=count: len(entries()) > count)


@pytest.fixture
def box(tmp_path):
    with hosted(tmp_path) as made:
        yield made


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


def test_a_certificate_from_nobody_trusted_is_refused(tmp_path):
    with hosted(tmp_path, tls=True) as box, daemon(settings={"imap": [box.account]}) as running:
        running.wait_for("certificate")
        assert b"certificate" in hamwise("doctor", "--config", running.config, code=78).stdout
        assert box.server.log().count("Login:") == 1  # the test's own


def test_a_refused_login_backs_off_and_shows_in_doctor_and_health(box):
    account = box.account | {"url": box.account["url"].replace("office", "no!body")}
    port = free_port()
    with daemon(settings={"metrics": port, "log_level": "debug", "imap": [account]}) as running:
        running.wait_for("refused the login")

        def complaint():
            try:
                urllib.request.urlopen(f"http://127.0.0.1:{port}/health")
            except urllib.error.HTTPError as error:
                return error.read()

        assert b"refused a login" in wait_until(complaint)
        time.sleep(1)
        assert box.relay.connections == 1
        said = hamwise("doctor", "--config", running.config, code=78).stdout.decode()
        assert "refused the login" in said
        assert "horse" not in said + running.log()


def test_passwords_and_tokens_come_from_commands(tmp_path):
    with hosted(tmp_path, extra="auth_mechanisms = plain xoauth2") as box:
        for key, expected in ("password_command", b"\0secret"), ("token_command", b"Bearer secret"):
            box.relay.sent.clear()
            with following(box, imap=[{"url": box.account["url"], key: "echo secret"}]):
                lines = bytes(box.relay.sent).split(b"\r\n")
            at = next(n for n, line in enumerate(lines) if b"AUTHENTICATE" in line)
            assert expected in base64.b64decode(lines[at + 1])


def test_what_the_provider_junked_teaches_nothing_and_heads_the_review(box):
    with following(box, settle_after=0):
        box.deliver(letter(1, "Click here to claim your prize"))
        box.append(JUNK, alert := letter(2))
        box.flag("INBOX", "\\Seen")
        caught_up(box)
        assert lesson(alert, inferred=True) is None
        first = History(settings.load()).review(USER, 0.9)[0]
        assert (first.subject, first.action) == ("Note 2", "provider")
        box.move(JUNK, "INBOX")
        wait_until(lambda: lesson(alert) == "ham")


@pytest.mark.parametrize("act", ["trash", "unknown bin", "rename", "copy", "expunge"])
def test_getting_rid_of_junk_teaches_nothing(box, act):
    for number in range(12):
        box.append(JUNK, letter(number))
    box.client.create_folder("Poubelle verte")
    box.client.create_folder("Kept")
    with following(box):
        box.client.select_folder(JUNK)
        uids = box.client.search()
        if act == "rename":
            box.client.rename_folder(JUNK, "Odds and ends")
        elif act == "copy":
            box.client.copy(uids, "Kept")
        elif act == "expunge":
            box.client.delete_messages(uids)
            box.client.expunge()
        else:
            box.client.move(uids, "Trash" if act == "trash" else "Poubelle verte")
        time.sleep(1)
        caught_up(box)
        assert lessons() == 0


def test_a_rescue_into_a_folder_of_ones_own_and_a_keyword_teach(box):
    box.append(JUNK, letter(1))
    box.append("INBOX", letter(2), ["\\Seen"])
    with following(box):
        box.client.create_folder("Family")
        box.move(JUNK, "Family")
        box.flag("INBOX", "$Junk")
        wait_until(lambda: (lesson(letter(1)), lesson(letter(2))) == ("ham", "spam"))


def test_a_rules_second_copy_is_no_rescue(tmp_path):
    sieve = 'require "fileinto"; keep; fileinto "Archive";'
    with hosted(tmp_path, sieve=sieve) as box:
        box.client.create_folder("Archive")
        with following(box, rescan_interval=300):
            box.deliver(spam(1))
            wait_until(lambda: box.count(JUNK))
            time.sleep(6)  # longer than a delivery takes
            box.move(JUNK, "Trash")
            box.deliver(spam(2))
            wait_until(lambda: box.count(JUNK))
            caught_up(box)
            assert lessons() == 0


def test_read_mail_settles_and_unread_mail_does_not(box):
    with following(box, settle_after=0.5):
        box.deliver(letter(1))
        wait_until(entries)
        box.flag("INBOX", "\\Seen")
        box.deliver(letter(2))
        wait_until(lambda: lesson(letter(1), inferred=True) == "ham")
        caught_up(box)
        assert (lesson(letter(2), inferred=True), lessons()) == (None, 0)


def test_people_written_to_are_known(box):
    offer = letter(1, "You have won a free prize. Click here to claim it now!")
    box.append("Sent", f"From: {USER}\nTo: friend1@example.net\nMessage-ID: <a@b>\n\nHi".encode())
    with following(box):

        def terms():
            said = hamwise("explain", "--json", "--user", USER, "-", stdin=offer).stdout
            return [term for term in json.loads(said)["evidence"] if term["group"] == "sender"]

        assert wait_until(terms)[0]["weight"] < 0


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


def test_new_uids_lose_and_repeat_nothing(box):
    with following(box):
        box.deliver(letter(1))
        box.deliver(spam(2))
        wait_until(lambda: box.count(JUNK))
        box.move(JUNK, "INBOX")
        wait_until(lessons)
    box.deliver(spam(3))
    box.client.logout()
    root = box.server.maildir(USER)
    for path in [*root.glob("dovecot*"), *root.glob(".*/dovecot*")]:
        path.unlink()
    time.sleep(1.1)  # Dovecot takes a new UIDVALIDITY from the clock
    with following(box):
        wait_until(lambda: len(entries()) == 3)
        counts = [len(box.server.messages(USER, folder)) for folder in ("INBOX", JUNK)]
        assert (counts, lessons(), entries()[0].action) == ([2, 1], 1, "junk")


def test_a_refused_move_leaves_the_message_and_is_tried_again(box):
    def over_quota(data, client):
        if b" MOVE " not in data:
            return data
        client.sendall(data.split()[0] + b" NO [OVERQUOTA] Quota exceeded\r\n")
        return b""

    box.relay.meddle = over_quota
    with following(box) as running:
        box.deliver(spam(1))
        running.wait_for("OVERQUOTA")
        caught_up(box)
        assert box.count(JUNK) == 0
        box.relay.meddle = lambda data, _: data
        box.relay.cut()
        wait_until(lambda: [e.action for e in entries() if e.verdict == "spam"] == ["junk"])
        assert (box.count(JUNK), lessons()) == (1, 0)


def test_it_waits_as_long_as_a_throttling_server_asks(box):
    times = []

    def throttle(data, client):
        if b"FETCH" in data:
            times.append(time.monotonic())
        if b"FETCH" not in data or len(times) > 1:
            return data
        text = b" BAD Request is throttled. Suggested Backoff Time: 2000 milliseconds\r\n"
        client.sendall(data.split()[0] + text)
        return b""

    with following(box):
        box.relay.meddle = throttle
        box.deliver(spam(1))
        wait_until(lambda: box.count(JUNK))
        assert times[1] - times[0] >= 2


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


def test_the_first_start_fetches_no_bodies_and_old_mail_can_still_be_reported(box):
    box.client.create_folder("Projects")
    box.append("Projects", letter(1), ["\\Seen"], datetime.now(UTC) - timedelta(days=400))
    box.append("INBOX", spam(2))
    with following(box):
        assert b"BODY.PEEK[]" not in box.relay.sent
        caught_up(box)
        box.move("Projects", JUNK)
        wait_until(lambda: lesson(letter(1)) == "spam")
        assert box.count(JUNK) == 1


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


def test_a_move_from_the_web_page_is_not_taken_for_the_users_word(box):
    with following(box) as running:
        chosen = settings.load(str(running.config))
        box.deliver(letter(1))
        (entry,) = wait_until(entries)
        assert moving.move(chosen, entry, to_junk=False) == "there"
        for to_junk in True, False:
            assert moving.move(chosen, entry, to_junk) == "moved"
            assert box.count(JUNK) == to_junk
            caught_up(box)
        assert lessons() == 0
        assert moving.move(chosen, entry._replace(user="another"), True) == "unreachable"


def test_a_move_that_is_undone_at_once_ends_where_it_began(box):
    box.client.create_folder("Projects")
    with following(box, rescan_interval=300) as running:
        chosen = settings.load(str(running.config))
        box.deliver(letter(1))
        (entry,) = wait_until(entries)
        box.move("INBOX", "Projects")
    with following(box):
        caught_up(box)
    for to_junk in True, False, True, False:  # with no daemon to see them arrive
        assert moving.move(chosen, entry, to_junk) == "moved"
        assert (box.count(JUNK), box.count("Projects")) == (to_junk, not to_junk)
    with following(box):
        caught_up(box)
        assert lessons() == 0


def test_a_message_of_very_many_parts_stops_nothing(box):
    part = f'--b\nContent-Type: application/x-note; name="{"n" * 200}"\n\nx\n'
    many = b"Content-Type: multipart/mixed; boundary=b\n" + letter(1, part * 6000 + "--b--\n")
    with following(box) as running:
        box.deliver(b"MIME-Version: 1.0\n" + many)
        box.deliver(spam(2))
        wait_until(lambda: len(entries()) == 2 and box.count(JUNK))
        assert "got more than" in running.log()
        hamwise("learn", "--all", "--dry-run", "--config", running.config)


def test_a_message_that_the_server_will_not_give_is_passed_over(box):
    def refuse(data, client):
        asked = re.search(rb"UID FETCH (\S+) \(BODY.PEEK\[\]", data)
        return None if asked and b"1" in asked[1].split(b",") else data

    with following(box) as running:
        box.relay.meddle = refuse
        box.deliver(spam(1))
        box.deliver(spam(2))
        running.wait_for("cannot be fetched")
        wait_until(lambda: box.count(JUNK) == 1)
        assert box.count("INBOX") == 1


def test_old_mail_that_the_user_fetches_back_stays_in_the_inbox(box):
    box.append("Trash", spam(1), [], datetime.now(UTC) - timedelta(days=20))
    with following(box):
        caught_up(box)
        box.move("Trash", "INBOX")
        caught_up(box)
        assert (box.count(JUNK), lessons()) == (0, 0)


def test_reporting_forgeries_does_not_junk_the_sender_that_they_name(box):
    def statement(number):
        return letter(number).replace(b"friend%d@example.net" % number, b"news@bank.example")

    with dns_server() as names:
        publish(names, "bank.example", dmarc="p=reject")
        with following(box, dns=names.address):
            box.append("INBOX", statement(1))
            box.append("INBOX", statement(2))
            wait_until(lambda: [one.proof for one in entries()] == ["forged"] * 2)
            box.move("INBOX", JUNK)
            wait_until(lambda: lessons() == 2)
            caught_up(box)
            box.append("INBOX", signed(statement(3), "bank.example"))
            (genuine,) = wait_until(lambda: [one for one in entries() if one.proof == "verified"])
            assert genuine.verdict != "spam"


def test_our_own_moves_are_no_lessons_and_the_users_count_as_corrections(box):
    with following(box) as running:
        box.deliver(letter(1, "You have won a free prize. Claim it now! " + GTUBE))
        wait_until(lambda: box.count(JUNK))
        caught_up(box)
        said = hamwise("learn", "--all", "--dry-run", "--json", "--config", running.config).stdout
        assert (json.loads(said)["own_verdict"], json.loads(said)["spam"]) == (1, 0)
        box.move(JUNK, "INBOX")
        wait_until(lambda: activity.recent(settings.load().state)["corrected to ham"] == 1)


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


def test_a_report_is_undone_from_trash_without_waiting_for_the_next_round(box):
    raw = letter(1, "Our autumn catalogue of garden tools and bulbs is out.", "shop")
    with following(box, rescan_interval=300):
        box.deliver(raw)
        wait_until(entries)
        box.move("INBOX", JUNK)
        wait_until(lambda: lesson(raw) == "spam")
    box.move(JUNK, "Trash")
    with following(box, rescan_interval=300) as running:
        caught_up(box)
        assert box.count(JUNK) == 0  # filing would bring on a look at all folders
        chosen = settings.load(str(running.config))
        with closing(sqlite3.connect(path_of(chosen.state, chosen.imap[0]), timeout=30)) as db, db:
            db.execute("UPDATE stays SET came = came - 7200, went = went - 7200")
        time.sleep(1)
        box.move("Trash", "INBOX")
        wait_until(lambda: lesson(raw) == "ham")
