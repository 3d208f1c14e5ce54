"""Lessons that were inferred from mail left where it was."""

import re

import pytest

from classifier.layers import deriving, preparing
from tests.layers.mailbox import Site, base_model, mail, many, near_copy

PROBES = many("work", 5, 700) + many("pills", 5, 700) + many("loans", 5, 700)


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path, base_model())


def leaning(site, topic, count, side):
    """Mail of a topic that the model does not know, on one side of even odds."""
    raws = many(topic, 10 * count)
    return [raw for raw, score in zip(raws, site.scores(raws), strict=True) if score * side > 0][
        :count
    ]


def test_good_mail_left_alone_lets_reports_carry_over_to_new_spam(site):
    kept, new = leaning(site, "club", 60, -1), many("loans", 20, 900)
    site.teach("spam", many("loans", 60))
    assert site.verdicts(new) != {"spam"}
    site.infer("ham", kept)
    assert site.verdicts(new) == {"spam"}
    assert site.verdicts(many("club", 20, 900)) == {"ham"}


@pytest.mark.parametrize(("topic", "label"), [("work", "spam"), ("pills", "ham")])
def test_silence_does_not_overturn_a_score(site, topic, label):
    site.teach_both(many("work", 20), many("pills", 20))
    before = site.scores(PROBES)
    site.infer(label, many(topic, 100, 100))
    assert site.scores(PROBES) == pytest.approx(before, abs=0.5)


def test_mail_that_only_lessons_junked_is_not_confirmed_by_lying_in_junk(site):
    junked = many("work", 5, 300)  # too few to change the order of learning
    site.teach_both(many("club", 80), many("work", 80))
    assert site.verdicts(junked) == {"spam"}
    before = site.scores(PROBES)
    site.infer("spam", junked)
    assert site.scores(PROBES) == before


@pytest.mark.parametrize(
    ("topic", "inferred", "given"), [("work", "ham", "spam"), ("pills", "spam", "ham")]
)
def test_no_number_of_inferred_lessons_outranks_a_correction(site, topic, inferred, given):
    raw = mail(topic, 0)
    site.teach(given, [raw])
    site.infer(inferred, [near_copy(raw), *many(topic, 200, 1)])
    assert site.verdicts([raw, near_copy(raw)]) == {given}


@pytest.mark.parametrize(("label", "side"), [("ham", -1), ("spam", 1)])
def test_where_nobody_ever_objects_a_close_verdict_is_not_confirmed(site, label, side):
    close, before = leaning(site, "loans", 40, side), site.scores(PROBES)
    site.infer(label, close)
    assert site.scores(PROBES) == before


def test_one_rescue_frees_a_newsletter_that_lay_in_junk_for_weeks(site):
    rescued, *issues = (re.sub(b"From: .*", b"From: a@news.example", m) for m in many("pills", 40))
    site.teach_both(many("work", 20), many("loans", 20))
    site.infer("spam", issues[:30])
    assert site.verdicts(issues[30:]) == {"spam"}
    site.teach("ham", [rescued])
    assert "spam" not in site.verdicts(issues[30:])


def test_a_later_move_undoes_an_inferred_lesson(tmp_path):
    site, never = Site(tmp_path / "a", base_model()), Site(tmp_path / "b", base_model())
    (raw,) = leaning(site, "loans", 1, -1)
    for one in site, never:
        one.teach_both(many("work", 10), many("pills", 10))
    site.infer("ham", [raw])
    assert site.scores(PROBES) != never.scores(PROBES)
    for one in site, never:
        one.teach("spam", [raw])
    assert site.scores(PROBES) == never.scores(PROBES)


def test_new_lessons_are_added_without_reading_the_old_ones(site, monkeypatch):
    monkeypatch.setattr(deriving, "_UNSAVED", 20)
    site.infer("spam", many("pills", 30, 100), "office")
    site.infer("ham", many("work", 100), "office")
    read, unpack = [], preparing.unpack
    monkeypatch.setattr(preparing, "unpack", lambda *args: read.append(1) or unpack(*args))
    Site(site.state, base_model()).infer("spam", many("pills", 3), "office")
    assert len(read) == 3
