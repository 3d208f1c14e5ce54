"""What the teacher does beside storing a lesson."""

from classifier import loading
from classifier.scoring.scorer import Scorer
from milter import settings
from milter.filtering import guard
from milter.teaching.teacher import Teacher
from tests.support.lessons import lesson, logs, mail
from tests.support.programs import hamwise


def new_teacher():
    chosen = settings.load()
    return Teacher(chosen, Scorer(loading.load("none"), chosen.state))


def test_a_message_that_killed_a_process_is_not_read_again(state, monkeypatch):
    monkeypatch.setattr(guard, "_guard", None)
    (watching := guard.Guard(str(state), 1)).enter(0)
    with guard.reading([mail(1)]):
        assert watching.blame(0, surely=True) == 1
    teacher = new_teacher()
    assert teacher.infer("", "ham", [mail(1)]) == teacher.wrote("", [mail(1)]) == 0
    assert teacher.teach("", "spam", [mail(1), mail(2)]) == 1
    assert logs(teacher.store) == {"": [lesson(2)]}


def test_the_history_shows_a_correction_and_goes_with_erase(run):
    hamwise("filter", "--user", "bob", stdin=mail(1))
    teacher = new_teacher()
    teacher.teach("bob", "spam", [mail(1)])
    assert '"taught": "spam"' in run("history", "--json")
    teacher.forget("bob", [mail(1)])
    assert '"taught": null' in run("history", "--json")
    run("lessons", "erase", "--all")
    assert "Note 1" not in run("history", "--json")
