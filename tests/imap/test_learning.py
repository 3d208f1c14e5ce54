"""What people's handling of hosted mail teaches."""

import json
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from classifier.scoring.stages import GTUBE
from milter import settings
from milter.filtering import activity
from milter.filtering.history.reading import History
from milter.mailboxes import moving
from milter.mailboxes.imap.record import path_of
from tests.imap.following import caught_up, entries, following, lesson, lessons, letter, spam
from tests.support.dns import dns_server
from tests.support.hosted import JUNK, USER, hosted
from tests.support.programs import hamwise, wait_until
from tests.support.signing import publish, signed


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
