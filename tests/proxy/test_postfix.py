"""The three ways of docs/proxy.md, with the real daemon, Postfix and Dovecot."""

import base64
import smtplib
import subprocess
from contextlib import contextmanager

import dkim
import pytest

from tests.support.clients import crlf
from tests.support.daemon import daemon
from tests.support.doors import HAM, SPAM, forged
from tests.support.dovecot import dovecot
from tests.support.postfix import postfix
from tests.support.programs import ROOT, free_port, need, wait_until

ALICE, BOB, CAROL = (f"{name}@example.org" for name in ("alice", "bob", "carol"))
AWKWARD = (
    b"From:   office@example.net \nTo:alice@example.org\nSubject:\tFolded  \n\t twice \n"
    b"Date: Mon, 4 Jan 2027 09:00:00 +0000\nMessage-ID: <awkward@example.net>\n"
    b"MIME-Version: 1.0\nContent-Type: text/plain; charset=utf-8\n"
    b"Content-Transfer-Encoding: 8bit\n\n"
    b".\n..\n.x\ntrailing \t\nFrom here\ncaf\xc3\xa9\n" + b"long " * 600 + b"\n\n\n"
)
SIZE_LIMIT = 20_000


@pytest.fixture(scope="module")
def signer():
    """A message signed simple/simple, and a check of its signature."""

    def openssl(*arguments, key=None):
        command = [need("openssl"), *arguments]
        return subprocess.run(command, input=key, capture_output=True, check=True).stdout

    key = openssl("genrsa", "-traditional", "1024")
    record = b"v=DKIM1; p=" + base64.b64encode(openssl("rsa", "-pubout", "-outform=DER", key=key))
    message = crlf(AWKWARD)
    signature = dkim.sign(message, b"s", b"example.net", key, canonicalize=(b"simple", b"simple"))
    return signature + message, lambda copy: dkim.verify(copy, dnsfunc=lambda *a, **k: record)


@contextmanager
def hamwise_at(port, door, relay, **settings):
    # The same name as Postfix has, as on a real host.
    settings = {"model": "none", "hostname": "mx.example.org", **settings}
    with daemon(f"--{door}", f"127.0.0.1:{port}", "--relay", relay, settings=settings) as running:
        yield running


@contextmanager
def filtering(snippet):
    ours, back = free_port(), free_port()
    main = f"message_size_limit = {SIZE_LIMIT}"
    with postfix(snippet, ports={10025: ours, 10026: back}, main=main) as mta:
        yield (
            mta,
            lambda **settings: hamwise_at(ours, "smtp", f"smtp://127.0.0.1:{back}", **settings),
        )


@pytest.mark.parametrize("snippet", ["before-queue", "after-queue"])
def test_mail_comes_back_tagged_and_otherwise_untouched(snippet, signer):
    signed, verifies = signer
    with filtering(snippet) as (mta, hamwise), hamwise() as running:
        options = {
            "mail_options": ["BODY=8BITMIME", "RET=HDRS"],
            "rcpt_options": ["NOTIFY=SUCCESS"],
        }
        refused = mta.send(signed, [ALICE, "unknown@example.org", BOB], **options)
        assert list(refused) == ["unknown@example.org"]
        mta.send(crlf(forged(SPAM)), [CAROL], sender="")
        mta.send(crlf(HAM), ["büro@example.org"], mail_options=["SMTPUTF8"])

        for user in "alice", "bob":
            [copy] = mta.wait_for(1, user)
            assert b"\nX-Spam-Status: No," in copy and copy.endswith(AWKWARD)
            assert verifies(copy) and not verifies(copy.replace(b"Folded ", b"Folded"))
        [copy] = mta.wait_for(1, "carol")
        assert copy.startswith(b"Return-Path: <>") and b"forged" not in copy
        assert copy.count(b"X-Spam-Flag") == 1 and b"\nX-Spam-Flag: YES\n" in copy
        assert "Delivered-To: büro@example.org".encode() in mta.wait_for(1, "other")[0]
        assert b"Action: delivered" in mta.wait_for(1, "bounces")[0], "DSN was not passed on"
        assert "orig_client=" in mta.log(), "XFORWARD was not passed on"
        assert running.log().count("door=smtp") == 3
        assert "warning" not in mta.log()


@pytest.mark.parametrize("snippet", ["before-queue", "after-queue"])
def test_a_message_at_the_size_limit_still_fits_with_our_headers(snippet):
    with filtering(snippet) as (mta, hamwise), hamwise(), mta.connect() as client:
        accepted = 0
        for size in range(SIZE_LIMIT - 1200, SIZE_LIMIT, 100):
            try:
                message = crlf(HAM).ljust(size, b"x") + b"\r\n"
                client.sendmail("sender@example.net", [ALICE], message)
                accepted += 1
            except smtplib.SMTPDataError as refusal:
                assert b"too big" in refusal.smtp_error or b"too large" in refusal.smtp_error
        # After the queue, Postfix's own records count towards its limit before we see the message.
        assert accepted == 12 if snippet == "before-queue" else 0 < accepted < 12
        assert all(b"X-Hamwise: ham" in copy for copy in mta.wait_for(accepted, "alice"))
        assert not mta.delivered("bounces")


@pytest.mark.parametrize("snippet", ["before-queue", "after-queue"])
def test_mail_from_afar_is_not_rewritten_as_local_mail_on_its_way_back(snippet):
    with filtering(snippet) as (mta, hamwise), hamwise():
        afar = {"local_hostname": "client.example.net", "source_address": ("127.0.0.2", 0)}
        with smtplib.SMTP("127.0.0.1", mta.port, **afar) as client:
            client.sendmail("sender@example.net", [ALICE], b"From: office\r\n\r\ntext\r\n")
        assert mta.wait_for(1, "alice")[0].endswith(b"\nFrom: office\n\ntext\n")


def test_before_the_queue_senders_wait_for_hamwise_and_hear_its_refusal():
    with filtering("before-queue") as (mta, hamwise):
        with pytest.raises(smtplib.SMTPRecipientsRefused, match="451"):
            mta.send(crlf(HAM))
        with hamwise(reject_above=0.99), pytest.raises(smtplib.SMTPDataError, match=r"550.*spam"):
            mta.send(crlf(SPAM))
        assert not mta.delivered() and not mta.delivered("bounces")


def test_after_the_queue_mail_waits_for_hamwise():
    with filtering("after-queue") as (mta, hamwise):
        mta.send(crlf(HAM))
        wait_until(lambda: mta.queued("deferred"))
        with hamwise():
            mta.flush()
            assert b"X-Hamwise: ham" in mta.wait_for(1)[0]


@pytest.mark.parametrize("together", ["", "lmtp_destination_recipient_limit = 50"])
def test_lmtp_in_front_of_dovecot(signer, together):
    signed, verifies = signer
    port, sieve = free_port(), (ROOT / "config/sieve/hamwise.sieve").read_text()
    with (
        dovecot(users=[ALICE, BOB], sieve=sieve) as store,
        hamwise_at(port, "lmtp", f"lmtp://{store.lmtp_socket}"),
        postfix("lmtp", ports={10024: port}, main=together) as mta,
    ):
        mta.send(signed, [ALICE, CAROL, BOB], mail_options=["BODY=8BITMIME"])
        mta.send(crlf(SPAM), [BOB])
        wait_until(lambda: mta.log().count("status=sent") == 3 and "status=bounced" in mta.log())
        assert f"<{CAROL}> User doesn't exist" in mta.log()
        for user in ALICE, BOB:
            [copy] = store.messages(user)
            assert b"\r\nX-Spam-Status: No," in copy and verifies(copy)
        assert len(store.messages(BOB, "Junk")) == 1
        assert not store.complaints()
