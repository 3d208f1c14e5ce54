import re
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from classifier.features import domains, tokens
from classifier.features.extract import body_words, extract, named, slot_of_name
from classifier.features.first_signs import first_signs
from classifier.features.groups import ALL, FITTED, GROUPS, OPENING
from classifier.features.sentences import SENTENCES
from classifier.features.signs import signs
from classifier.mail.message import read
from classifier.recipe import recipe, written

PINNED = (
    "From: Shop <news@mail.shop.co.uk>\nTo: buyer@example.org\nSubject: Größe 42!\nX-Mailer: m\n"
    "Received: from relay.example.net ([192.0.2.1])\nMessage-ID: <1@shop.co.uk>\n"
    'Content-Type: text/html\n\n<p>Extraordinarily 发票 <a href="http://bit.ly/x">offers</a></p>\n'
).encode()


def split(text, alphabet=tokens.WORDS):
    return [text[start:end] for start, end in zip(*tokens.spans(text, alphabet), strict=True)]


def test_stored_models_can_rely_on_each_group():
    """If this fails, add a group instead of changing one."""
    pinned = (*FITTED, "signs")
    found = {group: zlib.crc32(extract([read(PINNED)], (group,)).slots) for group in pinned}
    assert found == {
        "body": 2105246016,
        "subject": 114888114,
        "opening": 3645065111,
        "signs": 3367072804,
        "traits": 3624066022,
        "origin": 1683202997,
        "headers": 3923217839,
    }


@given(st.binary())
def test_tokens_match_their_definition(text):
    word = rb"[\xe2-\xffA-Za-z0-9\x80-\xe1][A-Za-z0-9\x80-\xe1]*|[!-\x7f]"
    assert split(text) == re.findall(word, text)
    assert split(text, tokens.UNSPACED) == text.split()


@given(
    st.lists(st.sampled_from(["word", "é", " ", "\n", "\t ", " " * 40]), min_size=100, max_size=400)
)
def test_the_opening_counts_each_run_of_white_space_as_one(pieces):
    message = read(b"")._replace(text="".join(pieces) * 3)
    assert GROUPS["opening"].take(message) == b" ".join(message.text.encode().split())[:OPENING]


def test_case_counts_and_scripts_without_spaces_are_cut_into_characters():
    text = "Free free 发票".encode()
    assert split(text) == [word.encode() for word in ("Free", "free", "发", "票")]
    assert len(set(tokens.hashes(text, *tokens.spans(text)))) == 4


@given(st.lists(st.sampled_from([b"", b"one", PINNED, b"Subject: a b a b\n\n"]), max_size=6))
def test_a_message_scores_the_same_in_any_batch(raws):
    weights = np.sin(np.arange(997))

    def shares(batch):
        features = extract([read(raw) for raw in batch], ALL)
        return features.sums(weights[features.slots % 997]).tolist()

    assert shares(raws) == [shares([raw])[0] for raw in raws]


def test_a_batch_larger_than_one_sort_is_whole():
    one = extract([read(PINNED)], ALL).slots.tolist()
    assert extract([read(PINNED)] * 500, ALL).slots.tolist() == one * 500


def test_named_features_are_the_extracted_ones():
    found = list(named(read(PINNED), ALL))
    assert sorted(slot for _, _, slot, _ in found) == sorted(extract([read(PINNED)], ALL).slots)
    assert {("subject", "Größe 42"), ("traits", "link-shortener")} <= {f[:2] for f in found}


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ("a.b.shop.com", ("shop.com", False)),
        ("mail.shop.co.uk", ("shop.co.uk", False)),
        ("someone.github.io", ("someone.github.io", True)),
        ("localhost", ("localhost", False)),
    ],
)
def test_owner_follows_the_public_suffix_list(host, expected):
    assert domains.owner(host) == expected


@pytest.mark.parametrize(
    ("head", "body", "expected"),
    [
        ("From: PayPal <a@pay-help.top>", "", {"name-borrowed-brand", "from-cheap-ending"}),
        ("From: PayPal <a@mail.paypal.com>", "", {"name-in-subdomain"}),
        ("From: bank.com <a@other.org>", "", {"name-other-domain"}),
        ("From: a@firm.org\nReply-To: b@gmail.com", "", {"reply-to-free"}),
        ("From: a@firm.org\nDKIM-Signature: v=1; d=mail.firm.org;", "", {"signed-by-home"}),
        ("To: a@firm.org\nSubject: firm.org quota", "", {"recipient-in-subject"}),
        ("From: Acme via Chat <a@chat.com>\nTo: b@acme.com", "", {"name-in-domain"}),
        ("From: <>\nTo: undisclosed-recipients:;", "", {"to-nobody"}),
        ("From: a@firm.org", "see http://www.firm.org/a", {"link-home"}),
        ("From: a@firm.org", "see http://firm.org@192.0.2.1/", {"link-away", "link-numeric"}),
        ('Content-Type: application/x-a; name="a.pdf.exe"', "", {"file-runnable", "no-text"}),
        (
            "Content-Type: text/html",
            '<a href="https://a.org/">https://b.org</a>',
            {"link-names-other-domain", "links-1", "no-text"},
        ),
    ],
)
def test_the_first_releases_signs(head, body, expected):
    assert set(first_signs(read(f"{head}\n\n{body}".encode()))) == expected


@pytest.mark.parametrize(
    ("head", "body", "sign", "fires"),
    [
        ("From: Wells Fargo <a@other.org>", "", "name-impostor", True),
        ("From: PayPal <postmaster@other.org>", "", "name-impostor", True),
        ("From: PayPal <a@paypal-help.top>", "", "name-impostor", True),
        ("From: Microsoft <someone@outlook.com>", "", "name-impostor", True),
        ("From: Microsoft <postmaster@outlook.com>", "", "name-impostor", False),
        ("From: イオンカード <a@other.cn>", "", "name-impostor", True),
        ("From: Chase Miller <chase@other.org>", "", "name-impostor", False),
        ("From: Ikea via Chat <a@chat.com>", "", "name-impostor", False),
        ("From: Billing Desk <ann@other.org>", "", "name-official", True),
        ("From: Acme Billing <ann@acme.org>", "", "name-official", False),
        ("From: a@deals.top", "", "from-throwaway", True),
        ("From: a@tax.service.gov.uk", "", "from-throwaway", False),
        ("From: a@b.org", "https://pub-1.r2.dev/a", "link-throwaway", True),
        ("From: a@b.org", "https://docs.google.com/a", "link-throwaway", False),
        ("From: a@b.org\nTo: c@d.org", "Dear c@d.org,", "greets-address", True),
        ("From: a@b.org\nTo: c@d.org", "Reply for c@d.org", "greets-address", False),
        ("From: a@b.org", "Paid $399.99. Call +1 (8OO) 555-0100", "charge-and-telephone", True),
        ("Subject: Your 1OO.OO reward", "", "subject-disguised", True),
    ],
)
def test_signs(head, body, sign, fires):
    assert (sign in signs(read(f"{head}\n\n{body}".encode()))) == fires


@pytest.mark.parametrize(
    "claim",
    [
        "In-Reply-To: <1@b.org>",
        "List-Post: <mailto:a@b.org>",
        "DKIM-Signature: v=1; d=b.org;",
        "Feedback-ID: 1:2",
        "List-Unsubscribe-Post: List-Unsubscribe=One-Click",
    ],
)
def test_what_a_sender_asserts_changes_no_sign(claim):
    raw = b"From: Bank <a@b.org>\nTo: c@d.org\nReply-To: e@f.org\n\nHi c@d.org https://bit.ly/a"
    expected = {"name-unrelated", "name-official", "reply-to-other", "greets-address"}
    assert set(signs(read(raw))) == expected | {"link-shortener", "link-away"}
    assert set(signs(read(f"{claim}\n".encode() + raw))) == set(signs(read(raw)))


def test_every_sign_has_a_sentence_and_a_slot_of_its_own():
    package = Path(tokens.__file__).parents[1]
    files = [*package.glob("features/*signs.py"), package / "mail/disguises.py"]
    source = "".join(path.read_text() for path in files)
    spelt = set(re.findall(r'(?:append|add)\("([\w/-]+)"', source))
    spelt |= set(re.findall(r'"((?:name|link|file|from|signed)-[a-z-]+)"', source))
    counted = {f"{thing}-{size}" for thing in ("links", "images") for size in range(1, 6)}
    whole = (recipe.SHIPPED.parents[1] / "examples/whole").glob("*.txt")
    messages = [read(raw) for path in whole for raw, _ in written.messages(path)]
    seen = {name for message in messages for name in (*signs(message), *first_signs(message))}
    assert len(spelt) > 30
    assert {*spelt, *counted, *seen, *recipe.load(recipe.SHIPPED).signs} <= SENTENCES.keys()
    assert len({slot_of_name(name.encode()) for name in SENTENCES}) == len(SENTENCES)


def test_body_words_have_the_slots_of_the_body():
    text, starts, ends, numbers, slots = body_words([b"one two", b"", b"three"])
    assert [text[a:b] for a, b in zip(starts, ends, strict=True)] == [b"one", b"two", b"three"]
    assert numbers.tolist() == [0, 0, 2]
    assert slots[2:].tolist() == extract([read(b"\nthree")], ("body",)).slots.tolist()
