"""Every door's verdicts are on record, can be found, and go when they should."""

import json
import sqlite3
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from classifier.errors import StoreError
from milter import settings
from milter.filtering.history import writing
from milter.filtering.history.entry import Entry
from milter.filtering.history.reading import DAY, History
from milter.filtering.history.ring import Ring
from milter.mailboxes.maildir import writing as maildir
from tests.support import clients
from tests.support.daemon import daemon
from tests.support.programs import ROOT, hamwise, wait_until
from tests.support.service import address, letter

PHISH = (ROOT / "samples/spam-phishing.eml").read_bytes()
BLANK = Entry(0, 0, "", b"", "milter", "", "", "", "", "", "", "ham", -3.0, "deliver", "", [], [])


def listed(*flags):
    return list(map(json.loads, hamwise("history", "--json", *flags).stdout.splitlines()))


def add(chosen, *entries, features=b""):
    filled = (
        entry._replace(time=entry.time or time.time(), identity=number.to_bytes(32, "little"))
        for number, entry in enumerate(entries)
    )
    writing.add(chosen, [writing.Judged([entry], features) for entry in filled])


@pytest.fixture
def chosen():
    return settings.load()


def test_each_door_records_its_verdict_for_each_user(tmp_path):
    doors = {name: address() for name in ("milter", "smtp", "lmtp", "spamd")}
    recipients = ["Office+a@example.org", "sales@example.org"]
    with daemon(settings=doors | {"relay": tmp_path / "Maildir", "workers": 2}):
        with clients.Milter(doors["milter"]) as client:
            client.send(letter(1), recipients=recipients)
        with clients.Smtp(doors["smtp"]) as client:
            client.send(clients.crlf(letter(2)))
        with clients.Smtp(doors["lmtp"], lmtp=True) as client:
            client.send(clients.crlf(letter(3)))
        clients.spamd(doors["spamd"], "CHECK", letter(4))
    hamwise("filter", "--user", "office@example.org", stdin=letter(5))
    found = sorted((entry["subject"][-1], entry["door"]) for entry in listed())
    assert found == list(zip("112345", ["milter", *doors, "filter"], strict=True))
    own = listed("--user", "OFFICE@example.org")
    assert [entry["subject"] for entry in own] == ["Note 5", "Note 1"]


def test_it_keeps_the_reasons_of_the_day_the_later_correction_and_no_body(chosen):
    secret = b"the quiet zebra 739204 grazes"
    raw = PHISH.replace(b"\n\n", b"\n\n" + secret + b"\n", 1)
    score = json.loads(hamwise("classify", "--json", "-", stdin=raw).stdout)
    hamwise("filter", "--user", "office", stdin=raw)
    stored = Path(chosen.state, "history.sqlite").read_bytes()
    assert b"quiet zebra" not in stored and b"739204" not in stored
    hamwise("learn", "--ham", "--user", "office", "-", stdin=raw)
    (entry,) = listed()
    assert (entry["log_odds"], entry["corrected"]) == (score["log_odds"], True)
    assert sum(r["weight"] for r in entry["reasons"]) == pytest.approx(score["log_odds"], abs=0.01)
    assert entry["words"] and all(word.encode() in raw for word in entry["words"])
    assert b"corrected to ham" in hamwise("history").stdout
    figures = json.loads(hamwise("status", "--json").stdout)["users"]["office"]
    assert (figures["messages"], figures["rescued"], figures["taught"]) == (1, 1, 1)
    hamwise("learn", "--forget", "--user", "office", "-", stdin=raw)
    assert History(chosen).users(1)["office"].rescued == 0


def test_a_message_that_the_watcher_files_stands_once(tmp_path):
    maildir.create(box := tmp_path / "Maildir")
    with daemon("--smtp", door := address(), "--relay", box, "--maildir", box):
        with clients.Smtp(door) as client:
            client.send(clients.crlf(PHISH))
        wait_until(lambda: list(box.glob(".Junk/new/*")))
    assert [(entry["door"], entry["action"]) for entry in listed()] == [("smtp", "junk")]


def test_search(chosen):
    add(
        chosen,
        BLANK._replace(subject="Ihre MobilfunkRECHNUNG", user="a", time=time.time() - 5 * DAY),
        BLANK._replace(sender='"Straße" <x@shop.example>', queue_id="4F2A81", verdict="spam"),
        BLANK._replace(subject='会议通知 100% " OR *', message_id="<m.7@b>", user="a"),
    )

    def ids(*text, **more):
        return [entry.id for entry in History(chosen).search(*text, **more)]

    assert ids() == [3, 2, 1]
    assert ids("rechnung") == ids("ihre rechnung", user="a") == ids(user="a", before=3) == [1]
    assert ids("STRASSE") == ids("4f2a81") == ids("@shop.ex") == ids(verdict="spam") == [2]
    assert ids("通知") == ids("%") == ids('" OR') == ids("<m.7@b>") == ids(user="a", days=1) == [3]
    assert ids("rechnung", user="") == ids("rechnung", verdict="spam") == ids("_") == []


@given(st.text(st.characters(exclude_categories=["Cs"]), max_size=12), st.integers(0, 12))
def test_any_text_is_found_by_any_part_of_it(tmp_path_factory, text, start):
    chosen = settings.Settings(state=str(tmp_path_factory.getbasetemp() / "searched"))
    add(chosen, BLANK._replace(subject=text))
    assert History(chosen).search(text[start:], limit=1)[0].subject == text


def test_a_senders_text_cannot_steer_the_terminal():
    hamwise("filter", stdin=b"Subject: =?utf-8?q?a=1B[2J=0Ab?=\n\ntext")
    assert rb"Subject  a\x1b[2J\nb" in hamwise("history").stdout


def test_old_entries_go_and_zero_days_keeps_none(chosen):
    add(chosen, BLANK._replace(subject="outdated", time=time.time() - 31 * DAY), BLANK)
    assert len(History(chosen).search()) == 1
    assert [writing.trim(chosen), writing.trim(chosen)] == [True, False]
    assert b"outdated" not in (path := Path(chosen.state, "history.sqlite")).read_bytes()
    writing.trim(replace(chosen, history_days=0))
    assert not path.exists()


def test_the_size_cap_takes_old_features_first_and_then_old_entries(chosen):
    chosen = replace(chosen, max_history_mb=1)
    for count, expected in (400, range(400, 401)), (6000, range(500, 6000)):
        add(chosen, *[BLANK._replace(subject="words " * 10)] * count, features=bytes(3000))
        while writing.trim(chosen):
            pass
        kept = History(chosen).search(limit=10**4)
        assert len(kept) in expected
        assert Path(chosen.state, "history.sqlite").stat().st_size <= 2**20
        assert History(chosen).features(kept[0].id) and not History(chosen).features(kept[-1].id)


def test_erasing_a_user_leaves_no_trace_and_no_id_comes_back(chosen):
    hamwise("filter", "--user", "sales", stdin=letter(1))
    hamwise("filter", "--user", "office", stdin=letter(2).replace(b"Note", b"xqzjv"))
    hamwise("lessons", "erase", "--user", "office")
    stored = Path(chosen.state, "history.sqlite").read_bytes()
    assert b"xqz" not in stored and b"office" not in stored
    hamwise("filter", "--user", "sales", stdin=letter(3))
    assert [entry["id"] for entry in listed()] == [3, 1]


def test_a_locked_or_damaged_history_holds_up_no_mail(chosen):
    add(chosen, BLANK)
    path = Path(chosen.state, "history.sqlite")
    with daemon("--milter", door := address()), clients.Milter(door) as client:
        with closing(sqlite3.connect(path)) as db:
            db.execute("BEGIN EXCLUSIVE")
            assert b"probability" in client.send(letter(1)).added
            assert b"probability" in hamwise("filter", stdin=letter(2)).stdout
        wait_until(lambda: History(chosen).search("Note 1"))
        path.write_bytes(b"rubbish" * 1000)
        assert b"probability" in client.send(letter(3)).added
        wait_until(lambda: path.exists() and b"Note 3" in path.read_bytes())


def test_a_later_format_is_left_alone(chosen):
    add(chosen, BLANK)
    with closing(sqlite3.connect(Path(chosen.state, "history.sqlite"))) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(StoreError, match="upgrade"):
        add(chosen, BLANK)


@given(st.lists(st.integers(0, 50_000) | st.none(), max_size=60))
def test_a_ring_gives_back_what_it_took_in_order(steps):
    ring, inside = Ring(4 * 65536), []
    for number, size in enumerate(steps):
        if size is None:
            taken = ring.waiting(3)
            assert taken == inside[:3]
            ring.drop(taken)
            del inside[:3]
        elif ring.put(item := bytes([number + 1]) * size):
            inside.append(item)
        else:
            assert sum(map(len, inside)) > 2 * 65536
    assert ring.waiting(100) == inside


def test_a_lesson_that_overtakes_its_entry_is_still_a_correction(chosen):
    judged = BLANK._replace(time=time.time())
    writing.note_lessons(chosen, "", [bytes(32)], "spam")
    add(chosen, judged)
    add(chosen, BLANK)  # delivered again, after the lesson
    assert [entry.corrected for entry in History(chosen).search()] == [False, True]
