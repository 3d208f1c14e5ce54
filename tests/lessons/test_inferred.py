"""Lessons that nobody gave: they hold no text, and give way to all that were given."""

import zlib
from contextlib import closing

import pytest

from classifier import loading
from classifier.errors import UsageError
from classifier.lessons import changes
from classifier.lessons.opening import open_store
from classifier.scoring.scorer import Scorer
from milter.settings import Settings
from milter.teaching.teacher import Teacher
from tests.support.lessons import lesson, logs, mail


def teacher_in(folder, **settings):
    return Teacher(
        Settings(state=str(folder), **settings), Scorer(loading.load("none"), str(folder))
    )


def on_disk(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_it_keeps_no_text_and_is_counted_apart(tmp_path):
    teacher = teacher_in(tmp_path)
    assert teacher.infer("bob", "ham", [mail(1), mail(2), mail(1)]) == 2
    teacher.teach("bob", "spam", [mail(3)])
    count = teacher.store.counts()["bob"]
    assert (count.ham, count.spam, count.inferred) == (0, 1, 2)
    assert [one.is_hashed for one in teacher.store.lessons("bob")] == [True, True, False]
    assert b"sender1" not in on_disk(tmp_path)
    assert mail(1).split()[-1] not in on_disk(tmp_path)
    with pytest.raises(UsageError):
        teacher.store.teach([lesson(4)._replace(inferred=True)])


@pytest.mark.parametrize("label", ["ham", "spam"])
def test_a_move_replaces_it_for_good(tmp_path, label):
    teacher, name = teacher_in(tmp_path), lesson(1).identity
    teacher.infer("", "ham", [mail(1)])
    assert (teacher.label_of("", name), teacher.label_of("", name, inferred=True)) == (None, "ham")
    assert teacher.teach("", label, [mail(1)]) == 1
    assert teacher.infer("", "ham", [mail(1)]) + teacher.infer("", "spam", [mail(1)]) == 0
    assert logs(teacher.store) == {"": [lesson(1, label)]}
    teacher.forget("", [mail(1)])
    assert teacher.infer("", "ham", [mail(1)]) == 0


@pytest.mark.parametrize("first", [0, 1])
def test_it_loses_to_an_earlier_correction_on_another_host(tmp_path, server, first):
    hosts = [teacher_in(tmp_path / name, store=server.url) for name in "ab"]
    hosts[0].teach("", "ham", [mail(1)])
    hosts[1].infer("", "spam", [mail(1), mail(2)])
    for host in (hosts * 3)[first:]:
        host.store.sync()
    for host in hosts:
        with closing(host):
            assert [(o.label, o.inferred) for o in host.store.lessons("")] == [
                ("ham", False),
                ("spam", True),
            ]


def test_the_latest_are_kept_and_dropped_seldom(tmp_path, monkeypatch):
    monkeypatch.setattr(changes, "MAX_INFERRED", 30)
    teacher, rewrites = teacher_in(tmp_path, max_lessons_per_user=2), set()
    teacher.teach("", "spam", [mail(1000), mail(1001)])
    for number in range(60):
        teacher.infer("", "ham", [mail(number)])
        rewrites.add(teacher.store.heads()[""].rewrites)
        assert teacher.store.counts()[""].inferred <= 30
    log = logs(teacher.store)[""]
    assert log[:2] == [lesson(1000), lesson(1001)]
    assert [one.identity for one in log[-20:]] == [lesson(n).identity for n in range(40, 60)]
    assert (len(rewrites), teacher.store.dropped) == (4, 0)


def test_a_full_store_gives_up_no_given_lesson_for_them(tmp_path):
    teacher = teacher_in(tmp_path, max_store_mb=1)
    teacher.teach("ann", "spam", (mail(number, 400) for number in range(100)))
    for start in range(0, 600, 100):
        teacher.infer("bob", "ham", (mail(number, 400) for number in range(start, start + 100)))
    counts = open_store(tmp_path).counts()
    assert teacher.store.size() <= 2**20
    assert counts["ann"].spam == 100
    assert 0 < counts["bob"].inferred < 600


def test_no_lesson_keeps_an_attachments_text(tmp_path):
    raw = (
        b"From: a@example.org\nContent-Type: multipart/mixed; boundary=b\n\n--b\n\nThe figures.\n"
        b"--b\nContent-Type: text/csv\nContent-Disposition: attachment; filename=pay.csv\n\n"
        b"name,salary\nQuentin,51000\n--b--\n"
    )
    kept = zlib.decompress(teacher_in(tmp_path).lesson("", "ham", raw).excerpt[1:])
    assert b"The figures." in kept
    assert b"Quentin" not in kept
