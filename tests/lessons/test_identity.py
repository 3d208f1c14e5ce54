import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from classifier.mail.identity import identity
from milter.filtering.tagging import Outcome, tag

MAIL = (
    b"From: Accounts <accounts@example.org>\nTo: office@example.net\n"
    b"Subject: The invoice\n for March\nMessage-ID: <1@example.org>\n"
    b"Content-Type: text/plain\n\nPlease pay.\nFrom now on, monthly.\n"
)
OURS = [("X-Spam-Flag", "YES"), ("X-Hamwise", "spam; probability=1")]
SEPARATOR = b"From a@example.org Mon Jan  4 10:00:00 2021\n"


@pytest.mark.parametrize(
    "copy",
    [
        *(
            tag(MAIL, Outcome(None, "deliver", OURS, mark))
            for mark in ("", "[SPAM]", "***SPAM***", "** Spam 7.5 **", "{Spam?}", "SPAM:", "[Junk]")
        ),
        b"Return-Path: <>\nDelivered-To: b@example.net\nReceived: by a\n\tfor b\n" + MAIL,
        MAIL.replace(b"\n\n", b"\nStatus: RO\nX-Keywords: a\nX-TUID: b\nContent-Length: 9\n\n"),
        SEPARATOR + MAIL.replace(b"\nFrom now", b"\n>From now"),
        SEPARATOR + MAIL.replace(b"\n", b"\r\n"),
        b"\xef\xbb\xbf" + MAIL,
        MAIL + b"\n\n",
        MAIL.rstrip(),
        MAIL.replace(b"Subject: The invoice\n for", b"SUBJECT :The\n\tinvoice for"),
    ],
    ids=lambda copy: str(len(copy)),
)
def test_identity_survives_the_way_to_the_mailbox(copy):
    assert copy != MAIL
    assert identity(copy) == identity(MAIL)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"Please pay", b"Please pay twice"),
        (b"Accounts <", b"Bank <"),
        (b"Subject: ", b"Subject: [see example.com] "),
        (b"office@", b"sales@"),
        (b"text/plain", b"text/html"),
        (b"\n\n", b"\nReply-To: other@example.com\n\n"),
        (b"\n\n", b"\nSubject: another\n\n"),
        (b"\n\n", b"\na line that some clients show\n\n"),
    ],
)
def test_mails_that_share_a_message_id_stay_apart(old, new):
    assert identity(MAIL.replace(old, new)) != identity(MAIL)


def test_nothing_hides_behind_a_long_head_or_body():
    padding = b"X-Padding: %b\n" % (b"a" * 900) * 2000
    assert identity(padding + MAIL) == identity(MAIL)
    crowd = b"To: a@example.org\n" * 2000
    assert identity(crowd + MAIL) != identity(crowd + MAIL.replace(b"March", b"May"))
    long = MAIL + b"line\n" * 1_000_000
    assert identity(long + b"a") != identity(long + b"b")


def test_a_long_body_keeps_its_identity_wherever_its_blocks_are_cut():
    long = MAIL + b"From here\n" * 30_000
    quoted = long.replace(b"\nFrom ", b"\n>From ").replace(b"\n", b"\r\n")
    assert identity(quoted + b"\r\n" * 5000) == identity(long)


def test_headers_below_a_title_keep_their_identity_when_tagged():
    titled = b"Saved message\n" + MAIL.replace(b"To:", b"X-Spam-Flag: NO\nTo:")
    assert identity(tag(titled, Outcome(None, "deliver", OURS, ""))) == identity(titled)


def test_identities_never_change():
    assert (
        identity(MAIL).hex() == "c47a426a2905033d43b212b8323a6a60afe7dd745f2773f276da236ccf31e7d0"
    )


LINES = st.sampled_from(
    [b"", b"Subject: a", b"To: b", b" fold", b"text", b"X-Spam-Flag: NO", b"X-Other: c", b"From d"]
)


@settings(max_examples=300)
@given(st.lists(LINES, max_size=8), st.sampled_from([b"\n", b"\r\n"]))
def test_tagging_and_line_ends_keep_the_identity_of_any_message(lines, newline):
    raw = b"".join(line + newline for line in lines)
    assert identity(tag(raw, Outcome(None, "deliver", OURS, ""))) == identity(raw)
    assert identity(raw.replace(b"\r", b"")) == identity(raw)
