"""What every store promises. With Redis, a second host must come to see the same."""

import tempfile
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from classifier.errors import UsageError
from classifier.lessons.opening import open_store
from tests.support.lessons import lesson, logs


@pytest.fixture
def opened(url, tmp_path):
    stores = []

    def open_(**caps):
        stores.append(open_store(tmp_path / "state", url, **caps))
        return stores[-1]

    yield open_
    with closing(stores[-1]), closing(open_store(tmp_path / ("b" if url else "state"), url)) as b:
        stores[-1].sync()
        b.sync()
        assert logs(b) == logs(stores[-1])
        assert stores[-1].waiting() == 0


def test_reading_creates_nothing(opened, tmp_path):
    store = opened()
    assert (store.heads(), list(store.lessons("")), store.label_of("", b"a")) == ({}, [], None)
    assert not (tmp_path / "state").exists()


def test_twice_equals_once_and_the_other_label_replaces(opened):
    store = opened()
    assert sum(store.teach([lesson(1), lesson(2), lesson(1)])) == 2
    heads = store.heads()
    store.sync()
    assert sum(store.teach([lesson(1)])) == 0
    assert store.heads() == heads
    assert sum(store.teach([lesson(1, "ham")])) == 1
    assert logs(store) == {"": [lesson(2), lesson(1, "ham")]}
    assert store.counts()[""][:2] == (1, 1)


def test_forget_touches_one_lesson_of_one_user(opened):
    store, identity = opened(), lesson(1).identity
    store.teach([lesson(1), lesson(1, "ham", "bob"), lesson(2, "ham", "bob")])
    store.sync()
    assert store.forget("bob", [identity, lesson(3).identity]) == 1
    assert store.forget("bob", [identity]) == 0
    assert (store.label_of("bob", identity), store.label_of("", identity)) == (None, "spam")
    assert sum(store.teach([lesson(1, "ham", "bob")])) == 1


def test_a_long_log_is_read_in_order_from_any_place(opened):
    store, lessons = opened(), [lesson(number, words=1) for number in range(600)]
    store.teach(lessons[:300])
    before = store.heads()[""]
    store.sync()
    store.teach(lessons[300:])
    assert store.heads()[""] == (600, before.rewrites)
    for after in 0, 1, 344, 599, 600, 601:
        assert list(store.lessons("", after)) == lessons[after:]


def test_the_lessons_of_one_label_are_read_from_any_place(opened):
    store, labels = opened(), ["ham", "spam", "spam", "ham", "spam"]
    store.teach(lesson(number, label) for number, label in enumerate(labels))
    assert store.labels("") == labels
    assert list(store.lessons("", 1, "spam")) == [lesson(2), lesson(4)]
    assert list(store.lessons("", 1, "ham")) == [lesson(3, "ham")]


def test_erasing_leaves_no_text_on_disk(opened, tmp_path):
    store = opened()
    bobs = [lesson(number, user="bob", words=30 * number) for number in range(1, 30)]
    for one in bobs:
        store.teach([one, lesson(100 + len(one.excerpt))])
    store.sync()
    kept = logs(store)[""]

    def traces():
        disk = b"".join(p.read_bytes() for p in (tmp_path / "state").rglob("*") if p.is_file())
        return sum(one.excerpt[-60:] in disk or one.identity in disk for one in bobs)

    assert traces() == 29
    assert store.erase("bob") == 29
    assert traces() == 0
    assert logs(store) == {"": kept}


def test_a_user_keeps_the_newest_lessons(opened):
    store = opened(max_lessons_per_user=20)
    store.teach([lesson(0, user="quiet")])
    for number in range(50):
        store.teach([lesson(number, user="busy")])
        assert store.heads()["busy"].position <= 20
    kept = logs(store)["busy"]
    assert len(kept) >= 18
    assert kept == [lesson(number, user="busy") for number in range(store.dropped, 50)]
    assert store.heads()["quiet"].position == 1


def test_endless_new_words_stay_under_the_cap_at_their_own_users_cost(opened):
    store = opened(max_mb=1)
    store.teach([lesson(0, user="quiet")])
    for start in range(0, 600, 50):
        store.teach(lesson(n, user="busy", words=400) for n in range(start, start + 50))
        store.sync()
        assert store.size() <= 2**20
    assert store.size() > 2**19
    assert logs(store)["busy"][-1] == lesson(599, user="busy", words=400)
    assert store.heads()["quiet"].position == 1


def test_a_bad_lesson_stores_none_of_its_batch(opened):
    store = opened()
    for bad in lesson(2, "unsure"), lesson(2, user="a" * 321):
        with pytest.raises(UsageError):
            store.teach([lesson(1), bad])
    assert store.heads() == {}


STEPS = st.tuples(st.sampled_from(["ham", "spam", "forget", "erase"]), st.integers(0, 3))


@settings(max_examples=30)
@given(st.lists(STEPS, max_size=12))
def test_a_head_tells_an_append_from_any_other_change(steps):
    with tempfile.TemporaryDirectory() as state:
        store, expected, seen = open_store(state), [], {}
        for step, number in steps:
            one = lesson(number, step)
            others = [old for old in expected if old.identity != one.identity]
            if step == "erase":
                store.erase("")
                expected = []
            elif step == "forget":
                store.forget("", [one.identity])
                expected = others
            elif sum(store.teach([one])):
                expected = [*others, one]
            assert list(store.lessons("")) == expected
            if head := store.heads().get(""):
                earlier = seen.get(head.rewrites, [])
                assert (head.position, expected[: len(earlier)]) == (len(expected), earlier)
                seen[head.rewrites] = expected
