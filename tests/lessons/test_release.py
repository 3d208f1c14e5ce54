"""What commit 7df0ca7 wrote, from the mail beside it. Never regenerate the archive."""

import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from msgspec import msgpack

from classifier import loading
from classifier.lessons.opening import open_store
from classifier.scoring.scorer import Scorer
from tests.support.lessons import lesson, letter, logs

TAUGHT = {
    "": [("spam", "You have won"), ("ham", "Water is off")],
    "bob": [
        ("ham", "Verify your account"),
        ("ham", "Rehearsal on Tuesday"),
        ("spam", "Quick question"),
        ("spam", "Following up"),
    ],
}


@pytest.fixture(autouse=True)
def unpacked(state):
    with tarfile.open(Path(__file__).with_name("data") / "made-by-7df0ca7.tar.xz") as archive:
        archive.extractall(filter="data")


def assert_whole(state, read_only=False):
    store = open_store(state)
    found = {u: [(o.label, o.message().subject) for o in log] for u, log in logs(store).items()}
    assert {user: found[user] for user in TAUGHT} == TAUGHT
    assert store.damaged() == []
    scorer = Scorer(loading.load("none"), str(state), read_only=read_only)
    scorer.refresh()
    for path in Path("mail").glob("*/*"):
        assert scorer.verdicts([path.read_bytes()], "bob")[0].verdict == path.parent.name
    follow_up = letter("Someone else <sales@leadgen.example>")
    assert scorer.verdicts([follow_up], "bob")[0].verdict == "spam"
    assert scorer.verdicts([follow_up], "ann")[0].verdict != "spam"


def test_the_state_folder_is_read_without_a_change(state, run):
    before = {path: path.read_bytes() for path in state.rglob("*") if path.is_file()}
    assert_whole(state, read_only=True)
    run("lessons", "export", "--output", "again.jsonl")
    assert {path: path.read_bytes() for path in state.rglob("*") if path.is_file()} == before
    run("lessons", "import", "again.jsonl", "--state", "copy")
    assert_whole("copy")


def test_the_first_write_migrates_the_state_folder(state):
    assert_whole(state)
    store = open_store(state)
    before = store.heads()
    store.teach([lesson(1, user="ann")])
    with closing(sqlite3.connect(state / "lessons.db")) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (2,)
    assert store.heads()["bob"] == before["bob"]
    assert_whole(state)
    assert store.erase("bob") == 4
    assert list(store.versions()) == ["", "ann"]


def test_the_backup_is_imported(run):
    assert run("lessons", "import", "backup.jsonl", "--state", "new").startswith("6 imported")
    assert_whole("new")


def test_the_backup_reverses_no_later_correction(state, run):
    run("learn", "--spam", "--user", "bob", "mail/ham/choir.eml")
    found = json.loads(run("lessons", "import", "backup.jsonl", "--json"))
    assert found == {"imported": 0, "known": 5, "outdated": 1}
    assert open_store(state).counts()["bob"][:2] == (1, 3)


def test_what_it_left_in_redis_is_fetched(state, server):
    with closing(sqlite3.connect(state / "lessons.db")) as db:
        for stamp, *change in db.execute("SELECT * FROM changes"):
            server.ask("HSET", "hamwise:changes", stamp, msgpack.encode((1, change)))
    for name in "new", state:
        with closing(open_store(name, server.url)) as store:
            store.sync()
        assert_whole(name)


def test_the_model_gives_its_verdicts():
    scorer = Scorer(loading.load("own.model"))
    for path in Path("mail").glob("*/*"):
        assert scorer.verdicts([path.read_bytes()])[0].verdict == path.parent.name
