"""Damage costs the damaged record alone, and a backup undoes nothing that came after it."""

import json
from contextlib import closing
from pathlib import Path

import pytest

from classifier.lessons.opening import open_store
from tests.support.lessons import configure, lesson, logs

LESSONS = [lesson(1), lesson(2, "ham"), lesson(3)]


def flip(path, part):
    data = bytearray(Path(path).read_bytes())
    data[data.index(part) + len(part) // 2] ^= 1
    Path(path).write_bytes(data)


def test_a_flipped_bit_is_found_left_out_of_the_export_and_repaired(state, run):
    store = open_store(state)
    store.teach(LESSONS)
    run("lessons", "export", "--output", "before")
    flip(state / "lessons.db", LESSONS[1].excerpt)
    assert store.damaged() == [""]
    assert "lessons repair" in run("lessons", "export", "--output", "after", code=74)
    assert run("lessons", "import", "after", "--state", "new").startswith("2 imported")
    assert run("lessons", "repair").startswith("1 removed")
    assert (store.damaged(), store.counts()[""][:2]) == ([], (0, 2))
    assert run("lessons", "import", "before").startswith("1 imported")
    assert sorted(logs(store)[""]) == sorted(LESSONS)


def test_redis_gives_a_damaged_lesson_back(state, run, server):
    configure(store=server.url)
    with closing(open_store(state, server.url)) as store:
        store.teach(LESSONS)
        store.sync()
    flip(state / "lessons.db", LESSONS[1].excerpt)
    run("lessons", "repair")
    assert logs(store) == {"": LESSONS}


@pytest.mark.parametrize("part", [LESSONS[1].identity.hex().encode(), b'"ham"', b'"ham","'])
def test_a_damaged_line_of_a_backup_costs_that_line(state, run, part):
    open_store("old").teach(LESSONS)
    run("lessons", "export", "--output", "backup", "--state", "old")
    flip("backup", part)
    assert "backup:4: " in run("lessons", "import", "backup", code=65)
    assert logs(open_store(state)) == {"": [LESSONS[0], LESSONS[2]]}


def test_the_latest_word_stands_in_any_order_of_imports(state, run):
    store = open_store(state)
    store.teach(LESSONS)
    run("lessons", "export", "--output", "older")
    store.teach([lesson(1, "ham")])
    run("lessons", "export", "--output", "newer")
    store.forget("", [LESSONS[2].identity])
    found = json.loads(run("lessons", "import", "older", "--json"))
    assert found == {"imported": 0, "known": 1, "outdated": 2}
    for order in ("older", "newer"), ("newer", "older"):
        for name in order:
            run("lessons", "import", name, "--state", f"{order[0]}-first")
        assert open_store(f"{order[0]}-first").label_of("", LESSONS[0].identity) == "ham"
