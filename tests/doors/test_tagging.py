import email
import email.policy
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from classifier.mail.verdicts import header_safe
from milter.filtering.tagging import Outcome, tag
from tests.fuzz.invariants import check_tagging
from tests.support.doors import FORGERIES, HAM, forged

OURS = Outcome(None, "deliver", [("X-Spam-Flag", "NO")], "")
FLAG = b"X-Spam-Flag: NO\n"
BOM = b"\xef\xbb\xbf"

PIECES = [b"\n", b"\r\n", b"\r", b" ", b"\t", b":", b"\0", b"\xff", BOM, b"From ", b">From "]
PIECES += [b"A: b", b"Subject:", b"text", b"Date:", b"X-Spam-Flag", b"x-hamwise :", b"X-Spam: y\n"]


@settings(max_examples=1000)
@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=3), max_size=14).map(b"".join))
def test_any_bytes_gain_our_headers_and_lose_only_verdicts(raw):
    check_tagging(raw)


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        (b"", FLAG),
        (b"A: b", FLAG + b"A: b"),
        (b"\nbody\n", FLAG + b"\nbody\n"),
        (b"just text\n", FLAG + b"\njust text\n"),
        (b" indented\nA: b\n", FLAG + b"\n indented\nA: b\n"),
        (b"From a@b Mon\nA: b\n\nc", b"From a@b Mon\n" + FLAG + b"A: b\n\nc"),
        (b"From a@b Mon\ntext\n", b"From a@b Mon\n" + FLAG + b"\ntext\n"),
        (b"From : a@b\n\nc", FLAG + b"From : a@b\n\nc"),
        (BOM + b"A: b\n c\nD: e\n\n", BOM + b"A: b\n c\n" + FLAG + b"D: e\n\n"),
        (BOM + b"text\n", FLAG + b"\n" + BOM + b"text\n"),
        (b"A title\nFrom: a\nX-Spam: y\n\n", FLAG + b"A title\nFrom: a\n\n"),
        (b"A: b\nX-Spam: y", FLAG + b"A: b\n"),
        (b"A: b\nstray\nX-Spam: y\n\n", FLAG + b"A: b\nstray\n\n"),
        (b"X-Spammer: y\n\nX-Spam: y\n", FLAG + b"X-Spammer: y\n\nX-Spam: y\n"),
    ],
)
def test_odd_messages(raw, expected):
    assert tag(raw, OURS) == expected


def test_our_headers_end_as_the_messages_lines_do():
    raw = HAM.replace(b"\n", b"\r\n")
    assert tag(raw, OURS) == b"X-Spam-Flag: NO\r\n" + raw
    assert tag(b"From a@b Mon\n" + raw, OURS) == b"From a@b Mon\nX-Spam-Flag: NO\r\n" + raw


@given(st.text())
def test_any_text_makes_one_short_ascii_line(text):
    assert re.fullmatch(r"[ -~]{0,900}", header_safe(text))


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_forged_verdicts_are_removed(newline):
    assert tag(forged(HAM).replace(b"\n", newline), OURS) == (FLAG + HAM).replace(b"\n", newline)


def test_padding_hides_no_forgery():
    padding = b"X-Padding: %b\n" % (b"x" * 70) * 100_000
    assert tag(padding + FORGERIES * 20_000 + HAM, OURS) == FLAG + padding + HAM


@pytest.mark.parametrize(
    ("head", "expected"),
    [
        (b"Subject: Hi\n", b"Subject: [SPAM] Hi\n"),
        (b"subject:Hi\r\n there\r\n", b"subject: [SPAM] Hi\r\n there\r\n"),
        (b"Subject:\r\n Hi\r\n", b"Subject: [SPAM]\r\n Hi\r\n"),
        (b"Subject: [SPAM] Hi\n", b"Subject: [SPAM] Hi\n"),
        (b"A: b\n\nSubject: Hi\n", b"Subject: [SPAM]\nA: b\n\nSubject: Hi\n"),
    ],
)
def test_the_subject_is_tagged_once(head, expected):
    assert tag(head, Outcome(None, "deliver", [], "[SPAM]")) == expected


def test_a_subject_tag_in_another_script_reads_back():
    tagged = tag(HAM, Outcome(None, "deliver", [], "[Нежелательная почта]"))
    message = email.message_from_bytes(tagged, policy=email.policy.default)
    assert tagged.isascii()
    assert message["subject"] == "[Нежелательная почта] Minutes"
