"""What teaches without a move: mail that is left alone, junk keywords, and sent mail."""

import time

import pytest

from classifier.corpus.folders import Role
from classifier.scoring.verdict import judge
from milter.mailboxes.maildir import rescan
from milter.teaching import filing
from milter.teaching.filing import Flags
from tests.layers.mailbox import Site, many
from tests.support.maildirs import ham, spam, watching
from tests.support.programs import wait_until

GOOD = b"Thanks for the notes from Tuesday's meeting. I have fixed the patch; see you at lunch."
DAY = 86400


@pytest.fixture
def later(monkeypatch):
    """Puts the clock forward by some days."""
    now, ahead = time.time, [0]
    monkeypatch.setattr(time, "time", lambda: now() + sum(ahead) * DAY)
    return ahead.append


def deliver(box, raw, folder=""):
    box.put(raw)
    return box.tagged(raw, folder)


def inferred(w, *raws):
    w.rescan()
    assert not any(map(w.label, raws))
    return [w.label(raw, inferred=True) for raw in raws]


def test_what_is_left_where_it_was_put_settles_after_two_days(box, later):
    raws = kept, junked, unopened, deleted = ham(GOOD), spam(), ham(GOOD), ham(GOOD)
    with watching(box, model="") as w:
        deliver(box, junked, ".Junk")
        unread = deliver(box, unopened)
        box.move(box.flag(deliver(box, deleted), "S"), ".Trash")
        box.flag(deliver(box, kept), "S")
        w.rescan()
        later(1.9)
        assert inferred(w, *raws) == [None] * 4
    later(0.2)
    with watching(box, model="") as w:
        assert inferred(w, *raws) == ["ham", "spam", None, None]
        box.flag(unread, "S")
        assert inferred(w, unopened) == [None]
        later(2.1)
        assert inferred(w, unopened) == ["ham"]
        box.move(box.tagged(kept), ".Junk")
        box.move(box.tagged(junked, ".Junk"), "")
        wait_until(lambda: (w.label(kept), w.label(junked)) == ("spam", "ham"))


@pytest.mark.parametrize("flags", ["RS", "F", "archived"])
@pytest.mark.parametrize("learn_settled", [True, False])
def test_mail_that_is_answered_flagged_or_archived_need_not_wait(box, flags, learn_settled):
    with watching(box, model="", learn_settled=learn_settled) as w:
        file = box.flag(deliver(box, raw := ham(GOOD)), "S" if flags == "archived" else flags)
        if flags == "archived":
            file.rename(box.path / ".Archive/cur" / file.name)
        w.rescan()
        assert inferred(w, raw) == ["ham" if learn_settled else None]


def test_nothing_settles_while_nobody_looks_nor_on_the_day_of_return(box, later):
    box.make(".Lists")
    with watching(box, model="") as w:
        box.flag(deliver(box, ham()), "S")
        w.rescan()
        deliver(box, junked := spam(), ".Junk")
        box.put(filed := ham(GOOD), ".Lists", ":2,S")  # by a rule that marks it as read
        file = box.flag(deliver(box, ham()), "")  # a phone has fetched it
        w.rescan()
        later(30)
        assert inferred(w, junked, filed) == [None, None]
        box.flag(file, "S")
        assert inferred(w, junked, filed) == [None, None]
        later(2.1)
        assert inferred(w, junked, filed) == ["spam", "ham"]


@pytest.mark.parametrize("role", [Role.ORDINARY, Role.JUNK])
def test_a_close_verdict_or_one_that_lessons_have_since_changed_does_not_settle(role):
    copy, sure = filing.Copy(role, False, 1), 0.99 if role is Role.JUNK else 0.01
    assert filing.of_settled(copy, [], Flags(read=True), [sure, sure])
    assert not filing.of_settled(copy, [], Flags(read=True), [sure, 0.7])


def test_good_mail_settles_when_a_blank_model_has_met_only_spam(tmp_path):
    site = Site(tmp_path)
    site.teach("spam", many("loans", 60))
    kept = filing.Copy(Role.ORDINARY, True, 1)
    for score in site.scores(many("club", 10)):
        assert filing.of_settled(kept, [], Flags(read=True), [judge(score).probability]) == "ham"


def test_mail_from_before_the_first_start_does_not_settle(box):
    old = box.put(ham(GOOD), info=":2,S")
    with watching(box, model="", settle_after=0) as w:
        old = old.rename(box.path / ".Archive/cur" / old.name)
        assert inferred(w, old.read_bytes()) == [None]


@pytest.mark.parametrize(
    ("role", "verdict", "before", "after", "label"),
    [
        (Role.ORDINARY, "ham", "", "Junk", None),  # Thunderbird's own filter
        (Role.ORDINARY, "spam", "", "NonJunk", None),
        (Role.ORDINARY, "ham", r"\Seen", r"\Seen $NotJunk NotJunk", None),  # Apple Mail's
        (Role.ORDINARY, "ham", "$NotJunk", "$NotJunk Junk", None),  # two filters disagree
        (Role.JUNK, "spam", r"\Seen", r"\Seen $Junk", None),
        (Role.TRASH, "ham", r"\Seen", r"\Seen $Junk", None),
        (Role.ORDINARY, "ham", "NonJunk", r"\Seen NonJunk", None),
        (Role.ORDINARY, "ham", r"\Seen", r"\Seen $Junk", "spam"),
        (Role.ORDINARY, "ham", "NonJunk", "Junk", "spam"),
        (Role.ORDINARY, "ham", "NonJunk Junk", "Junk", "spam"),
        (Role.ORDINARY, "ham", "$Junk", "$NotJunk", "ham"),
        (Role.ORDINARY, "spam", r"\Seen", r"\Seen $NotJunk", "ham"),
        (Role.JUNK, "spam", "", "NonJunk", "ham"),
    ],
)
def test_a_keyword_teaches_only_where_no_filter_would_set_it(role, verdict, before, after, label):
    flags = Flags.of(before.split()), Flags.of(after.split())
    assert filing.of_keywords(*flags, role, verdict) == label


def test_mail_that_a_clients_filter_calls_junk_does_not_settle_as_good(box):
    (box.path / "dovecot-keywords").write_text("0 Junk\n")
    with watching(box, model="", settle_after=0) as w:
        file = box.flag(deliver(box, raw := ham(GOOD)), "a")
        w.rescan()
        box.flag(file, "Sa")
        assert inferred(w, raw) == [None]


def test_a_keyword_that_is_listed_only_after_its_use_still_teaches(box):
    with watching(box, model="") as w:
        file = box.flag(deliver(box, raw := ham(GOOD)), "S")
        w.rescan()
        box.flag(file, "Sa")
        time.sleep(0.3)
        (box.path / "dovecot-keywords").write_text("0 $Junk\n")
        w.learns(raw, "spam")


def test_sent_mail_names_correspondents_but_incoming_mail_in_sent_does_not(box, monkeypatch):
    monkeypatch.setattr(rescan, "_OLD_READ", 2)
    box.make(".Sent")
    old = [ham() for _ in range(3)]
    for number, raw in enumerate(old):
        box.put(raw, ".Sent", ":2,S", name=f"{number}.host")
    wrote = []
    monkeypatch.setattr(
        "milter.teaching.teacher.Teacher.wrote", lambda _, user, raws: wrote.extend(raws)
    )
    submitted = b"Received: from laptop by smtp.example.org\n with ESMTPSA id 1\n" + ham()
    with watching(box) as w:
        assert sorted(wrote) == sorted(old[1:])
        box.put(b"Received: from mx.example.net by mx.example.org with ESMTP\n" + ham(), ".Sent")
        box.put(b"Delivered-To: bob@example.org\n" + ham(), ".Sent")
        box.put(submitted, ".Sent", ":2,S")
        w.rescan()
    with watching(box) as w:
        assert wrote[2:] == [submitted]
