"""Which Received line names the client, and what the seal says of a message."""

import pytest

from classifier.mail import route
from milter.filtering.tagging import tag
from milter.senders import origin
from milter.settings import Settings
from tests.senders.world import BANK_HOST, STRANGER_HOST, arrived, letter, received

BORDER = received(STRANGER_HOST) + received(BANK_HOST)  # the second is the sender's own work
LMTP = b"Received: from mx.example.org by mail.example.org with LMTP id x\r\n"
PICKUP = b"Received: by mx.example.org (Postfix, from userid 1000) id 1;\r\n"
FETCHMAIL = (
    b"Received: from imap.example.com [198.51.100.7]\r\n\tby home with IMAP (fetchmail-6.4.37)\r\n"
)


@pytest.mark.parametrize(
    ("lines", "client"),
    [
        (BORDER, STRANGER_HOST),
        (LMTP + received("127.0.0.1") + BORDER, STRANGER_HOST),
        (PICKUP + BORDER, STRANGER_HOST),
        (received("198.51.100.25") + BORDER, STRANGER_HOST),
        (received("IPv6:2001:db8::1"), "2001:db8::1"),
        (received(STRANGER_HOST, helo=f"[{BANK_HOST}]"), STRANGER_HOST),
        (received(STRANGER_HOST, helo="mx.example.org") + BORDER, STRANGER_HOST),
        (b"Received: from [192.0.2.66] (helo=[192.0.2.1])\n by mx with esmtp\n", STRANGER_HOST),
        (b"Received: from a.example ([192.0.2.66]:25 helo=b) by mx with esmtps\n", STRANGER_HOST),
        (received("10.0.0.1") + BORDER, None),
        (received("127.0.0.1") + FETCHMAIL + BORDER, None),
        (received("198.51.100.8", name="inner.example.org") + BORDER, None),
        (
            b"Received: from a.example.com (2001:db8::5) by b.example.com with HTTPS\n" + BORDER,
            None,
        ),
        (received("999.1.1.1"), None),
        (PICKUP, None),
    ],
    ids=range(15),
)
def test_the_client_is_the_first_host_that_is_not_ours(lines, client):
    settings = Settings(trusted_networks=("127.0.0.1/32", "198.51.100.25/32"))
    found = origin.client_of(route.fields(lines + letter()), origin.NO_ENVELOPE, settings)
    assert (found and found.address) == client


@pytest.mark.parametrize(
    ("lines", "own"),
    [
        (LMTP + received(STRANGER_HOST, how="ESMTPSA"), True),
        (received(STRANGER_HOST) + received(BANK_HOST, how="ESMTPSA"), False),
        (received(STRANGER_HOST, by="smtp.provider.example", how="ESMTPSA"), False),
        (
            received(STRANGER_HOST).replace(
                b"\tby", b'\t(CN "(by mx.example.org with ESMTPSA )") by'
            ),
            False,
        ),
    ],
    ids=range(4),
)
def test_only_a_login_at_our_own_server_makes_mail_our_own(screener_with, lines, own):
    screener = screener_with(hostname="mx.example.org", dns="")
    assert screener.judge(lines + letter(), door="watcher").own == own


def test_the_seal_covers_the_proof_and_names_whose_lessons_counted(screener_with):
    screener, raw = screener_with(), arrived(letter(), STRANGER_HOST)
    for recipients, personal in (["Bob"], True), (["bob", "carol"], False), (["sales"], False):
        copy = tag(raw, screener.screen(raw, recipients, door="test"))
        assert screener.sealed(copy, "bob")[1:] == ("forged", False, personal)
        assert screener.proof_of(copy, "bob") == "forged"
    for change in (b"=forged", b"=verified"), (b"; sender=forged", b""):
        assert screener.sealed(copy.replace(*change), "bob") is None


def test_a_sealed_verdict_cannot_be_made_to_pass_for_our_own_mail(screener_with):
    screener = screener_with(dns="")
    outcome = screener.screen(letter(), door="test")
    copy = tag(letter(), outcome)
    assert screener.sealed(copy)
    probability = f"; probability={outcome.verdict.probability:.6f}".encode()
    assert screener.sealed(copy.replace(probability, b"")) is None


def test_a_later_door_keeps_the_proof_of_the_first(found, screener_with):
    raw = arrived(letter(), BANK_HOST)
    copy = tag(raw, screener_with().screen(raw, door="test"))
    assert found(received("10.0.0.1") + copy)[0] == found(copy, dns="")[0] == "verified"
