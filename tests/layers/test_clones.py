"""A copy of a message's text neither borrows nor spoils the standing of the original."""

import re

import pytest

from classifier.lessons.lesson import Lesson, excerpt
from classifier.mail.identity import identity
from classifier.mail.message import read
from classifier.scoring.authentication import Checks
from tests.layers.mailbox import Site, base_model, mail, many, near_copy


def sent_by(raw, address):
    return re.sub(b"From: .*", b"From: " + address, raw)


@pytest.fixture(params=["new", "seasoned", "hashed"])
def site(request, tmp_path):
    """A seasoned one trusts its weights in full."""
    site = Site(tmp_path, base_model())
    site.keeps_text = request.param != "hashed"
    if request.param != "new":
        site.teach_both(many("club", 80), many("loans", 80))
    return site


def teach(site, label, raw, proof):
    message = read(raw)._replace(proof=proof)
    kept = excerpt(message) if site.keeps_text else site.scorer.hashed([message])[0]
    site.store.teach([Lesson("", identity(raw), label, kept)])
    site.scorer.refresh()


def scored(site, raw, proof):
    scores = site.scorer.score([raw], "", [Checks(proof)])
    (verdict,) = scores.verdicts
    assert sum(term.weight for term in scores.evidence(0)) == pytest.approx(verdict.log_odds)
    return verdict


@pytest.mark.parametrize(
    ("address", "proof", "genuine_proof"),
    [
        (b"news@sh0p.example", "forged", "verified"),
        (b"news@shop.example", "forged", "verified"),
        (b"news@shop.example", "forged", ""),
        (b"news@shop.example", "unproven", "verified"),
        (b"news@sh0p.example", "verified", "verified"),
        (b"news@sh0p.example", "", ""),
    ],
)
def test_junking_a_clone_spares_the_genuine_mail(site, address, proof, genuine_proof):
    genuine = sent_by(mail("work", 0), b"news@shop.example")
    clone, before = sent_by(genuine, address), scored(site, genuine, genuine_proof)
    teach(site, "spam", clone, proof)
    assert scored(site, near_copy(clone), proof).verdict == "spam"
    after = scored(site, genuine, genuine_proof)
    assert after.verdict == before.verdict == "ham"
    assert after.log_odds < before.log_odds + 1


@pytest.mark.parametrize(
    ("address", "proof"),
    [
        (b"news@shop.example", "forged"),
        (b"news@shop.example", "unproven"),
        (b"news@sh0p.example", "verified"),
        (b'"news@shop.example" <news@sh0p.example>', ""),
    ],
)
def test_a_clone_of_rescued_mail_gets_no_pass(site, address, proof):
    genuine = sent_by(mail("pills", 0), b"news@shop.example")
    clone = sent_by(genuine, address)
    before = scored(site, clone, proof)
    teach(site, "ham", genuine, "verified")
    assert scored(site, near_copy(genuine), "verified").verdict == "ham"
    assert scored(site, clone, proof).log_odds > min(before.log_odds - 1, 3)


def test_forged_mail_gains_nothing_by_looking_like_good_mail(site):
    site.teach_both(many("news", 30), many("pills", 30))
    raw, untaught = mail("news", 99), Site(site.state / "none", base_model())
    assert scored(site, raw, "").log_odds < untaught.scores([raw])[0] - 1
    assert scored(site, raw, "forged").log_odds == untaught.scores([raw])[0]


def test_a_forwarded_message_that_fails_verification_can_be_rescued(site):
    raw = mail("pills", 0)
    teach(site, "ham", raw, "forged")
    assert scored(site, raw, "forged").verdict == "ham"


@pytest.mark.parametrize(("topic", "reports"), [("pills", 1), ("work", 2)])
def test_a_campaign_is_caught_whatever_domain_it_moves_to(site, topic, reports):
    """One report is enough for what the model suspects."""
    for number in range(reports):
        teach(site, "spam", sent_by(mail(topic, 0), b"a@spam%d.example" % number), "")
    scores = site.scorer.score([sent_by(near_copy(mail(topic, 0)), b"a@next.example")])
    assert scores.verdicts[0].log_odds >= 5
