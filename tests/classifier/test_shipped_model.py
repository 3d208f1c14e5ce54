"""How signs and unshown text count, in the shipped model and in the first release's."""

from pathlib import Path

import numpy as np
import pytest

from benchmarks import tricks
from classifier import loading
from classifier.errors import DataError
from classifier.features.extract import SLOTS, extract, slot_of_name
from classifier.features.groups import ALL
from classifier.mail.message import read
from classifier.models import model_file
from classifier.models.sign_rule import SignRule
from classifier.scoring.verdict import judge

SAMPLES = Path(__file__).parents[2] / "samples"
GOOD = "Thanks for the patch. I ran the tests again and the build passes, so I merged it. " * 12
PITCH = "Dear customer, your account is suspended. Verify your password now to claim your prize."
SPAM = (
    "From: Bank Security <alert@secure-login.top>\nTo: ann@firm.org\nSubject: Account suspended\n"
    f'Content-Type: text/html\n\n<body><p>{PITCH} <a href="http://bit.ly/a">Verify</a></p></body>\n'
).encode()


@pytest.fixture(scope="module")
def shipped():
    return loading.load()


def attaching(text, attached):
    return read(f"Subject: Note\n\n{text}".encode())._replace(attached=attached)


def log_odds(model, message):
    return model.weigh(extract([message], model.groups))[0]


def test_each_further_sign_counts_for_less_and_only_as_far_as_the_words_agree():
    rule = SignRule({"a": 4, "b": 2, "c": 2}, decay=0.5, doubt=-4, reach=2)
    slots = [slot_of_name(name) for name in (b"b", b"a", b"unlisted", b"c")]
    assert [rule.added(slots, words) for words in (-9, -4, -3, 0)] == [0, 0, 2, 4 + 1 + 0.5]
    assert sum(term.weight for term in rule.terms(slots, -3)) == pytest.approx(2)


def test_a_sign_cannot_give_credit(tmp_path):
    description, arrays = model_file.read(loading.SHIPPED)
    description["sign_rule"]["weights"]["in-thread"] = -2
    model_file.write(tmp_path / "m", description, arrays)
    with pytest.raises(DataError):
        loading.load(tmp_path / "m")


def test_signs_do_not_convict_ordinary_words(shipped):
    raw = SPAM.replace(PITCH.encode(), GOOD.encode()).replace(b"Account suspended", b"The patch")
    features = extract([read(raw)], shipped.groups)
    assert sum(weight for weight, _ in shipped.sign_rule.counted(features.cells("traits")[0])) > 6
    assert shipped.weigh(features)[0] < 0


@pytest.mark.parametrize("name", [*tricks.TRICKS, "together"])
def test_a_trick_gains_next_to_nothing(shipped, name):
    changed = tricks.TRICKS.get(name, tricks.together)(tricks.Mail.of(SPAM), GOOD).raw()
    before, after = shipped.log_odds([SPAM, changed])
    assert changed != SPAM
    assert judge(after).verdict == "spam"
    assert after > before - 1


def test_attached_text_convicts_and_never_acquits(shipped):
    as_shown = log_odds(shipped, attaching(PITCH, ()))
    assert log_odds(shipped, attaching(GOOD, ())) < as_shown - 5
    assert log_odds(shipped, attaching(PITCH, (GOOD,))) == pytest.approx(as_shown)
    assert log_odds(shipped, attaching(GOOD, (GOOD, PITCH, GOOD))) == pytest.approx(as_shown)


def test_terms_and_shares_add_up_in_any_batch(shipped):
    messages = [read(path.read_bytes()) for path in sorted(SAMPLES.glob("*.eml"))]
    messages += [read(SPAM), read(b""), attaching(GOOD, (GOOD, PITCH)), attaching(PITCH, (GOOD,))]
    features = extract(messages, ALL)
    expected = [sum(term.weight for term in shipped.evidence(one)) for one in messages]
    shares = shipped.shares(features)
    assert shipped.weigh(features) == pytest.approx(expected)
    assert shares.sum(axis=1) + shipped.bias == pytest.approx(expected)
    signs = shipped.sign_terms(features, shipped.shares(features).tolist())
    by_signs = [sum(term.weight for term in terms) for terms in signs]
    assert by_signs == pytest.approx(shares[:, ALL.index("traits")])


def test_a_model_of_the_first_release_keeps_its_scores(tmp_path):
    """The figure is what that release gives for this file."""
    groups = "body", "subject", "opening", "signs", "origin", "headers"
    description = {
        "kind": "mail",
        "groups": groups,
        "bias": -1,
        "trained_on": {"ham": 1, "spam": 1},
    }
    arrays = {"codes": (np.arange(SLOTS) % 251).astype(np.uint8), "levels": np.sin(np.arange(256))}
    model_file.write(tmp_path / "m", description, arrays)
    model, raw = loading.load(tmp_path / "m"), b"In-Reply-To: <1@a.org>\n" + SPAM
    assert model.log_odds([raw])[0] == pytest.approx(-0.4708916)
    assert sum(term.weight for term in model.explain(raw)) == pytest.approx(-0.4708916)
