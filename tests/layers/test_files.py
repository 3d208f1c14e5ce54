"""The layers' files: who sees them, what happens when they are damaged, and their size."""

import os
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from classifier import loading
from classifier.errors import StoreError
from classifier.labels import HAM_SPAM
from classifier.layers import deriving
from classifier.layers.base import Base
from classifier.layers.folder import file_name
from classifier.layers.learned import Learned
from classifier.lessons.lesson import Lesson
from classifier.scoring.scorer import Scorer
from tests.layers.mailbox import Site, base_model, mail, many
from tests.support.lessons import lesson

SPAM = mail("loans", 0)


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def test_with_no_lessons_nothing_is_written(site):
    site.scorer.refresh()
    assert site.verdicts([SPAM]) == {"ham"}
    assert not site.scorer.is_behind()
    assert not list(site.state.iterdir())


def test_a_running_scorer_sees_what_another_derived(site):
    other = Site(site.state)
    for label in "spam", "ham", "spam":
        other.teach(label, [SPAM])
        assert site.verdicts([SPAM]) == {label}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can write as another account")
def test_what_root_derives_belongs_to_the_state_folders_owner(site):
    os.chown(site.state, 12345, 12345)
    site.teach("spam", [SPAM], "../../office")
    for path in site.state / "layers", *(site.state / "layers").rglob("*"):
        assert (path.stat().st_uid, path.stat().st_mode & 0o077) == (12345, 0)


def test_scoring_neither_opens_nor_waits_for_the_store(site):
    site.teach("spam", [SPAM])
    program = (
        "import sys; from classifier import loading; from classifier.scoring import scorer;"
        "ours = scorer.Scorer(loading.load('none'), sys.argv[1]);"
        "print(ours.verdicts([sys.stdin.buffer.read()])[0].verdict, ours.is_behind(),"
        "*{'sqlite3', 'scipy'} & set(sys.modules))"
    )
    with closing(sqlite3.connect(site.state / "lessons.db")) as db:
        db.execute("BEGIN EXCLUSIVE")
        printed = subprocess.check_output([sys.executable, "-c", program, site.state], input=SPAM)
    assert printed.split() == [b"spam", b"False"]


def test_another_model_gets_layers_of_its_own(site):
    site.teach("spam", [mail("work", 0)])
    upgraded = Site(site.state, base_model())
    assert upgraded.scorer.is_behind()
    assert upgraded.verdicts([mail("work", 0)]) == {"ham"}
    upgraded.scorer.refresh()
    assert not upgraded.scorer.is_behind()
    assert upgraded.verdicts([mail("work", 0)]) == site.verdicts([mail("work", 0)]) == {"spam"}


def test_the_layers_of_old_bases_go(site):
    site.teach("spam", [SPAM])
    for number in range(5):
        other = loading.load("none")
        other.bias -= number
        Scorer(other, str(site.state)).refresh()
    assert len(list((site.state / "layers").iterdir())) == 3


def test_erasing_a_user_removes_their_layers_for_every_model(site):
    site.teach("spam", [SPAM], "office")
    site.teach("spam", [SPAM], "sales")
    Site(site.state, base_model()).scorer.refresh()
    site.store.erase("office")
    site.scorer.refresh()
    names = [path.name for path in site.files()]
    assert not [name for name in names if file_name("office") in name]
    assert names.count(file_name("sales")) == 2
    assert site.verdicts([SPAM], "office") == {"ham"}


@pytest.mark.parametrize("keep", [0, 10, 200])
def test_a_damaged_layer_is_passed_over_and_derived_again(site, keep):
    site.teach("spam", [SPAM])
    for path in site.files():
        if path.stat().st_size:
            path.write_bytes(path.read_bytes()[:keep])
    assert site.verdicts([SPAM]) == {"ham"}
    assert site.scorer.is_behind()
    site.scorer.refresh()
    assert site.verdicts([SPAM]) == {"spam"}


def test_a_damaged_store_is_reported_and_mail_gets_the_base_score(site):
    site.teach("spam", [SPAM])
    sound = (site.state / "lessons.db").read_bytes()
    (site.state / "lessons.db").write_bytes(b"rubbish" * 1000)
    with pytest.raises(StoreError, match="damaged"):
        site.scorer.refresh()
    assert site.verdicts([SPAM]) == {"ham"}
    (site.state / "lessons.db").write_bytes(sound)
    site.scorer.refresh()
    assert site.verdicts([SPAM]) == {"spam"}


def test_a_store_that_was_moved_away_takes_its_lessons_along(site):
    site.teach("spam", [SPAM])
    (site.state / "lessons.db").unlink()
    assert site.scorer.is_behind()
    site.scorer.refresh()
    assert not site.scorer.is_behind()
    assert site.verdicts([SPAM]) == {"ham"}


def test_a_restored_backup_gives_the_scores_of_its_own_lessons(tmp_path, monkeypatch):
    monkeypatch.setattr(deriving, "_QUICK", 40)
    site, fresh = Site(tmp_path / "a"), Site(tmp_path / "b")
    site.teach("ham", many("club", 10))
    backup = (site.state / "lessons.db").read_bytes()
    site.teach("spam", many("pills", 50))
    (site.state / "lessons.db").write_bytes(backup)
    Site(site.state).scorer.refresh()
    fresh.teach("ham", many("club", 10))
    for one in Site(site.state), fresh:
        one.teach("spam", many("loans", 55))
    assert site.scores(many("loans", 3, 99)) == fresh.scores(many("loans", 3, 99))


def test_a_damaged_lesson_is_reported_and_the_others_count(site):
    site.store.teach([lesson(1)._replace(excerpt=b"\x01rubbish"), Lesson.of("", "spam", SPAM)])
    with pytest.raises(StoreError, match="damaged"):
        site.scorer.refresh()
    assert site.verdicts([SPAM]) == {"spam"}


def test_refreshes_at_once_agree_and_clear_what_a_crash_left(tmp_path):
    site, alone = Site(tmp_path / "a"), Site(tmp_path / "b")
    site.teach("ham", many("club", 1))
    (site.files()[0].parent / "draft").write_bytes(b"half a file")

    def teach(user):
        Site(site.state).teach_both(many("work", 10), many("loans", 10), user)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(teach, "abcd"))
    alone.teach("ham", many("club", 1))
    alone.teach_both(many("work", 10), many("loans", 10), "a")
    for user in "abcd":
        assert site.scores(many("loans", 3, 50), user) == alone.scores(many("loans", 3, 50), "a")
    assert "draft" not in [path.name for path in site.files()]


@pytest.mark.parametrize("owner", ["", "office"])
@pytest.mark.parametrize("earlier", [0, 1])
def test_a_long_log_holds_up_no_correction(site, monkeypatch, owner, earlier):
    monkeypatch.setattr(deriving, "_QUICK", 40)
    site.teach_both(many("club", 100), many("loans", 100), owner)
    site.teach("spam", many("pills", earlier), "sales")
    assert site.verdicts([SPAM], owner) == {"spam"}
    site.store.teach([Lesson.of(owner, "ham", SPAM)])
    seen = []

    def between_turns(seconds):
        seen.append((site.scores([SPAM], owner)[0], site.scores([mail("club", 0)], "sales")[0]))
        site.store.teach([Lesson.of("sales", "spam", mail("club", 0))])

    monkeypatch.setattr(deriving.time, "sleep", between_turns)
    site.scorer.refresh()
    assert seen[0][0] <= -5
    assert seen[0][1] < 1 < 5 <= seen[1][1]


def test_words_that_never_repeat_stay_under_the_cap(site, monkeypatch):
    monkeypatch.setattr(deriving, "_QUICK", 300)
    sizes = []
    for start in 0, 500:
        site.store.teach(
            lesson(number, HAM_SPAM[number % 2], words=400) for number in range(start, start + 500)
        )
        site.scorer.refresh()
        sizes.append(sum(path.stat().st_size for path in site.files()))
    assert sizes[1] < 1.05 * sizes[0] < 12 * 2**20


def test_scoring_for_many_users_keeps_few_files_open(site):
    users = [f"user{number}" for number in range(100)]
    site.store.teach(Lesson.of(user, "spam", SPAM) for user in users)
    site.scorer.refresh()
    before = psutil.Process().num_fds()
    assert all(site.verdicts([SPAM], user) == {"spam"} for user in users)
    assert psutil.Process().num_fds() - before <= 64


def test_several_processes_derive_what_one_does(tmp_path, monkeypatch):
    monkeypatch.setattr(deriving, "_QUICK", 40)
    alone, helped = Site(tmp_path / "a"), Site(tmp_path / "b")
    for site, jobs in (alone, 1), (helped, 2):
        for label, topic in ("ham", "club"), ("spam", "loans"):
            site.store.teach(Lesson.of("", label, raw) for raw in many(topic, 70))
        site.store.teach([lesson(1)._replace(excerpt=b"\x01rubbish")])
        with pytest.raises(StoreError, match="damaged"):
            Learned(str(site.state), Base(site.scorer.model), 8, False).refresh(jobs)
    assert helped.scores(many("loans", 5, 99)) == alone.scores(many("loans", 5, 99))
    assert helped.verdicts(many("loans", 5, 99)) == {"spam"}
