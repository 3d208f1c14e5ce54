"""What lessons do to scores."""

import pytest

from classifier import loading
from classifier.corpus.document import Document
from classifier.labels import HAM_SPAM
from classifier.layers import deriving, learner
from classifier.models.mail_model import MailModel
from classifier.models.model import Model
from classifier.scoring.replay import replay
from classifier.scoring.scorer import Scorer
from classifier.scoring.stages import GTUBE
from tests.layers.mailbox import Site, base_model, mail, many, near_copy

PROBES = many("work", 5, 700) + many("pills", 5, 700) + many("loans", 5, 700)


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path, base_model())


@pytest.mark.parametrize(("topic", "label"), [("work", "spam"), ("pills", "ham")])
@pytest.mark.parametrize("earlier", [0, 100])
def test_one_correction_flips_its_near_copies_and_little_else(site, topic, label, earlier):
    site.teach_both(many("work", earlier, 100), many("pills", earlier, 100))
    wrong, *others = many(topic, 40)
    (before,) = site.verdicts([wrong, near_copy(wrong), *others])
    assert before != label
    site.teach(label, [wrong])
    assert site.verdicts([wrong, near_copy(wrong)]) == {label}
    assert site.verdicts(others) == {before}


@pytest.mark.parametrize("raw", [b"", b"Subject: hi\n\n", b"\n" + b"x" * 40_000], ids=len)
def test_a_message_with_hardly_any_features_is_learned(site, raw):
    for label in "spam", "ham":
        site.teach(label, [raw])
        assert site.verdicts([raw]) == {label}
        assert site.verdicts(many("work", 5)) == {"ham"}


def test_a_correction_beats_a_sure_model_and_a_high_threshold(tmp_path):
    base = base_model()
    sure = MailModel(base.groups, base.codes, base.levels, -500.0, base.trained_on)
    site = Site(tmp_path, sure, threshold=0.999999)
    site.teach("spam", [mail("work", 0)])
    assert site.verdicts([mail("work", 0)]) == {"spam"}


def test_near_copies_keep_their_own_labels(site):
    first = mail("loans", 0)
    site.teach("spam", [first])
    site.teach("ham", [near_copy(first)])
    assert site.verdicts([first]) == {"spam"}
    assert site.verdicts([near_copy(first)]) == {"ham"}


@pytest.mark.parametrize("blank", [False, True])
@pytest.mark.parametrize("rescued", [0, 2])
def test_500_spam_reports_junk_no_ordinary_mail(tmp_path, blank, rescued):
    site = Site(tmp_path, None if blank else base_model())
    site.teach("ham", many("club", rescued))
    site.teach("spam", many("loans", 400) + many("pills", 100, words=5))
    assert "spam" not in site.verdicts(many("work", 50) + many("work", 20, 50, words=15))
    assert site.verdicts(many("loans", 5, 395)) == {"spam"}


def test_a_blank_model_leans_to_the_only_class_that_it_has_met(tmp_path):
    site = Site(tmp_path)
    site.teach("spam", many("loans", 60))
    assert site.verdicts(many("loans", 10, 500)) == {"unsure"}


@pytest.mark.parametrize(
    ("ham", "spam"), [(0, 0), (500, 0), (500, 5), (0, 200), (3, 200), (50, 50)]
)
def test_one_report_hardly_moves_other_senders_mail(tmp_path, ham, spam):
    """The model puts the shops' mail at even odds, and no good lesson is like it."""
    site, shops = Site(tmp_path, base_model()), many("shops", 200)
    site.teach("ham", many("work", ham))
    site.teach("spam", many("pills", spam))
    before = site.scorer.verdicts(shops)
    site.teach("spam", [mail("shops", 900)])
    pairs = list(zip(before, site.scorer.verdicts(shops), strict=True))
    assert sum((one.verdict == "spam") != (then.verdict == "spam") for one, then in pairs) <= 4
    assert max(then.log_odds - one.log_odds for one, then in pairs) < 0.5
    assert site.verdicts([mail("shops", 900)]) == {"spam"}


def test_one_report_hardly_moves_mail_like_it_once_the_weights_are_trusted(site):
    site.teach_both(many("club", 100), many("loans", 100))
    shops = many("shops", 50)
    before = site.scores(shops)
    site.teach("spam", [mail("shops", 900)])
    moved = max(then - one for one, then in zip(before, site.scores(shops), strict=True))
    assert moved < 1.5


def test_a_few_mistakes_of_both_kinds_do_not_turn_the_base_upside_down(site):
    site.teach_both(many("pills", 2), many("work", 2))
    assert site.verdicts(many("work", 30, 100)) == {"ham"}
    assert site.verdicts(many("pills", 30, 100)) == {"spam"}


def test_many_reports_and_few_rescues_catch_what_the_base_suspects(tmp_path):
    blank = loading.load("none")
    site = Site(tmp_path, MailModel(blank.groups, blank.codes, blank.levels, 1.5, blank.trained_on))
    site.teach("spam", many("loans", 150))
    assert site.verdicts(many("loans", 10, 500)) == {"unsure"}
    site.teach("ham", many("club", 5))
    assert site.verdicts(many("loans", 10, 500)) == {"spam"}


@pytest.mark.parametrize("label", HAM_SPAM)
def test_lessons_of_one_class_hardly_move_other_mail(site, label):
    before = site.scores(PROBES)
    site.teach(label, many("club", 500))
    assert site.scores(PROBES) == pytest.approx(before, abs=0.15)


@pytest.mark.parametrize("order", [("ham", "spam"), ("spam", "ham")])
def test_folders_taught_one_after_the_other_generalise(tmp_path, order):
    site = Site(tmp_path)
    for label in order:
        site.teach(label, many("club" if label == "ham" else "loans", 150))
    assert site.verdicts(many("club", 30, 500)) == {"ham"}
    assert site.verdicts(many("loans", 30, 500)) == {"spam"}


def test_twice_equals_once_and_forgetting_restores_the_scores(site):
    untaught = site.scores(PROBES)
    ham, spam, extra = many("work", 20), many("loans", 20), many("pills", 2)
    site.teach_both(ham, spam)
    taught = site.scores(PROBES)
    site.teach("spam", spam)
    assert site.scores(PROBES) == taught != untaught
    site.teach("ham", extra)
    assert site.scores(PROBES) != taught
    site.forget(extra)
    assert site.scores(PROBES) == taught
    site.forget(ham + spam)
    assert site.scores(PROBES) == untaught


def test_users_start_from_the_site_and_cannot_spoil_each_other(site):
    site.teach_both(many("news", 40), many("loans", 40))
    issues = many("news", 10, 500)
    shared = site.scores(issues)
    site.teach("ham", many("work", 30), "sales")
    site.teach("spam", many("news", 100, 100), "sales")
    site.teach("ham", many("club", 1), "office")
    assert site.verdicts(issues, "sales") == {"spam"}
    assert site.verdicts(issues, "office") == {"ham"}
    assert site.scores(issues, "newcomer") == site.scores(issues) == shared


def test_a_users_lesson_outranks_the_sites(site):
    raw = mail("pills", 0)
    site.teach("spam", [raw], "office")
    site.teach("ham", [raw])
    assert site.verdicts([raw], "office") == {"spam"}
    assert site.verdicts([raw], "sales") == {"ham"}


def test_hosts_agree_however_the_lessons_reached_them(tmp_path, monkeypatch):
    monkeypatch.setattr(deriving, "_QUICK", 100)  # so that it takes several turns
    monkeypatch.setattr(deriving, "_UNSAVED", 100)
    monkeypatch.setattr(learner, "_MOST", 20)  # and counts are halved
    at_once, in_steps = Site(tmp_path / "a", base_model()), Site(tmp_path / "b", base_model())
    ham, spam, folder = many("club", 330), many("loans", 330), many("news", 20, 50)
    in_steps.teach_both(many("news", 5), many("pills", 5), "office")
    for start, end in (0, 1), (1, 260), (260, 261), (261, 330):
        in_steps.teach_both(ham[start:end], spam[start:end])
        if end == 260:
            for raw in folder:
                in_steps.teach("ham", [raw])
        if end != 260:
            in_steps = Site(in_steps.state, base_model())
    at_once.teach_both(ham[:260], spam[:260])
    at_once.teach("ham", folder)
    at_once.teach_both(ham[260:], spam[260:])
    at_once.teach_both(many("news", 5), many("pills", 5), "office")
    for user in "", "office":
        assert at_once.scores(PROBES, user) == in_steps.scores(PROBES, user)


def test_replay_gives_the_scores_of_the_daemon(site):
    mailbox = [("ham", mail("club", 0)), ("spam", mail("loans", 0))] * 2  # the repeats are no news
    for number in range(1, 6):
        mailbox += [("ham", mail("club", number)), ("spam", mail("loans", number))]
    mailbox += [("ham", raw) for raw in many("news", 12)]  # a run, which is mixed with the spam
    mailbox += [("spam", near_copy(mail("loans", 1))), ("spam", b"\n" + GTUBE.encode())]
    expected = []
    for label, raw in mailbox:
        expected += site.scores([raw])
        site.teach(label, [raw])
    documents = [Document("-", label, raw) for label, raw in mailbox]
    assert [log_odds for _, log_odds in replay(Scorer(base_model()), documents)] == expected


def test_a_message_scores_the_same_alone_and_in_a_batch(site):
    site.teach_both(many("club", 10), many("loans", 10))
    raws = many("loans", 40)
    assert site.scores(raws) == [site.scores([raw])[0] for raw in raws]


@pytest.mark.parametrize("user", ["", "office"])
def test_the_explanation_adds_up(site, user):
    site.teach_both(many("club", 20), many("loans", 20))
    site.teach("ham", many("pills", 2), "office")
    site.teach("spam", many("work", 30), "office")
    for raw in [*PROBES, mail("pills", 0), near_copy(mail("work", 0)), b""]:
        terms = site.scorer.explain(raw, user)
        assert sum(term.weight for term in terms) == pytest.approx(site.scores([raw], user)[0])
    groups = {term.group for term in site.scorer.explain(mail("loans", 99), user)}
    assert "site body" in groups


def test_gtube_is_spam_whatever_was_taught(tmp_path):
    site, raw = Site(tmp_path), f"Subject: test\n\n{GTUBE}\n".encode()
    assert Scorer(loading.load("none")).verdicts([raw])[0].verdict == "spam"
    site.teach("ham", [raw])
    assert site.verdicts([raw]) == {"spam"}
    assert [sum(term.weight for term in site.scorer.explain(raw))] == pytest.approx(
        site.scores([raw])
    )


def test_lessons_correct_another_kind_of_model(tmp_path):
    class Wrapped(Model):
        kind, classes = "wrapped", HAM_SPAM
        scores, explain, contents = base_model().scores, base_model().explain, base_model().contents
        restore = None

    site = Site(tmp_path, Wrapped())
    site.teach_both(many("pills", 60), many("work", 60))
    assert site.verdicts(many("work", 5, 100)) == {"spam"}
    terms = site.scorer.explain(mail("work", 100))
    assert sum(term.weight for term in terms) == pytest.approx(site.scores([mail("work", 100)])[0])
