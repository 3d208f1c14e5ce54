"""The milter door on sockets, with real Postfix and miltertest."""

import asyncio
import base64
import smtplib
import subprocess
import time

import dkim
import psutil
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from milter.servers.milter.server import open_milter
from tests.support.clients import Milter, connect, crlf, frame, milter_events
from tests.support.doors import HAM, SPAM, failing, forged, open_door
from tests.support.postfix import postfix
from tests.support.programs import free_port, need, wait_until


@pytest.fixture
def site(screener_with):
    """Postfix in front of the door, as config/postfix/ has it."""
    with (
        open_door(open_milter, screener_with()) as door,
        postfix("milter", ports={10027: door.address[1]}) as mta,
    ):
        mta.screener = door.screener
        yield mta


def delivered(mta, raw, **options):
    mta.send(crlf(raw), **options)
    [copy] = mta.wait_for(1)
    wait_until(lambda: not mta.queued())
    next(mta.maildir().glob("new/*")).unlink()
    return copy


def change(mta, screener_with, **settings):
    mta.screener.reload(screener_with(**settings).settings)


def test_postfix_delivers_the_message_with_our_headers(site):
    odd = SPAM.replace(b"Minutes", b"\xe9t\xe9 \xff\n\tfolded") + b".\n..\n.x\n"
    for raw, sender in (HAM, "a@example.net"), (odd, ""), (SPAM + b"padding\n" * 700_000, ""):
        copy = delivered(site, forged(raw), sender=sender)
        outcome = site.screener.screen(raw, ["user@example.org"], door="test")
        ours = "".join(f"{name}: {value}\n" for name, value in outcome.headers).encode()
        assert copy.endswith(raw) and ours + b"Received:" in copy and b"forged" not in copy
        assert site.screener.sealed(copy).verdict == outcome.verdict.verdict
    assert site.screener.seen[0].id + ": removed" in site.log()
    assert "warning" not in site.log()


def test_a_simple_dkim_signature_survives(site):
    key = rsa.generate_private_key(65537, 1024)
    pem, der = serialization.Encoding.PEM, serialization.Encoding.DER
    plain = serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    public = key.public_key().public_bytes(der, serialization.PublicFormat.SubjectPublicKeyInfo)
    raw = crlf(SPAM.replace(b"Subject: ", b"Subject:\t two\n  ").replace(b"To: ", b"To:"))
    private = key.private_bytes(pem, *plain)
    signature = dkim.sign(raw, b"s", b"example.net", private, canonicalize=(b"simple", b"simple"))
    copy = delivered(site, signature + raw)
    assert b"X-Spam-Flag: YES" in copy
    assert dkim.verify(copy, dnsfunc=lambda *_, **__: b"p=" + base64.b64encode(public))


def test_many_messages_and_resets_on_one_connection(site):
    with site.connect() as client:
        client.ehlo()
        for number in range(20):
            client.mail("a@example.net")
            if number % 2:
                client.rcpt("bob@example.org")
            client.rset()
            client.sendmail("a@example.net", "user@example.org", crlf((HAM, SPAM)[number % 2]))
    copies = site.wait_for(20)
    assert all((b"Flag: YES" in copy) == (b"GTUBE" in copy) for copy in copies)
    assert {seen.user for seen in site.screener.seen} == {"user@example.org"}


def test_reject_quarantine_and_subject_tag(site, screener_with):
    change(site, screener_with, subject_tag="[SPAM]")
    for raw, subject in (SPAM, b"[SPAM] Minutes"), (SPAM.replace(b"Subject", b"X"), b"[SPAM]"):
        copy = delivered(site, raw)
        assert b"\nSubject: " + subject + b"\n" in copy
        assert site.screener.sealed(copy).verdict == "spam"
    change(site, screener_with, reject_above=0.99)
    with pytest.raises(smtplib.SMTPDataError, match=r"550.*refused as spam"):
        site.send(crlf(SPAM))
    change(site, screener_with, quarantine_above=0.99)
    site.send(crlf(SPAM))
    [held] = wait_until(lambda: site.queued("hold"))
    assert b"X-Spam-Flag: YES" in held.read_bytes()


def test_a_fault_passes_or_defers(site, screener_with):
    site.screener.scorer.score = failing
    copy = delivered(site, forged(HAM))
    assert b"X-Hamwise: unscored\n" in copy and b"forged" not in copy
    change(site, screener_with, on_error="defer")
    site.screener.scorer.score = failing
    with pytest.raises(smtplib.SMTPDataError, match="451"):
        site.send(crlf(HAM))


def test_while_the_daemon_is_away_postfix_defers():
    with (
        postfix("milter", ports={10027: free_port()}) as mta,
        pytest.raises(smtplib.SMTPSenderRefused, match="451"),
    ):
        mta.send(crlf(HAM))


MILTERTEST = """
conn = mt.connect(address)
assert(mt.negotiate(conn, 6, nil, nil) == nil)
function start()
    assert(mt.mailfrom(conn, "<>") == nil)
    assert(mt.rcptto(conn, "<user@example.org>") == nil)
    assert(mt.header(conn, "X-Spam-Flag", "NO") == nil)
end
start()
mt.abort(conn)
start()
assert(mt.bodystring(conn, body) == nil)
assert(mt.eom(conn) == nil)
assert(mt.getreply(conn) == SMFIR_CONTINUE)
assert(mt.eom_check(conn, MT_HDRDELETE, "x-spam-flag"))
mt.echo("flag:" .. mt.getheader(conn, "X-Spam-Flag", 0))
mt.disconnect(conn)
"""


def test_miltertest(screener_with, tmp_path):
    (tmp_path / "script.lua").write_text(MILTERTEST)
    with open_door(open_milter, screener_with(), unix=True) as door:
        values = f"-Daddress=unix:{door.address}", f"-Dbody={SPAM.decode()}"
        command = need("miltertest"), *values, "-s", tmp_path / "script.lua"
        assert subprocess.check_output(command) == b"flag: YES\n"


def test_a_message_past_the_limit_is_scored_on_its_start(screener_with):
    screener = screener_with(max_message_bytes=1_000_000)
    with open_door(open_milter, screener) as door, Milter(door.address) as client:
        client.write(milter_events(SPAM + b"x" * 25_000_000) + milter_events(HAM))
        assert b"Flag: YES" in client.reply().added
        assert b"Status: No" in client.reply().added
    assert len(screener.seen[0].raw) == 1_000_000


def test_dropped_connections_leave_nothing_behind(screener_with):
    stream = [Milter.OFFER] + [frame(*event) for event in milter_events(b"A: b\n\nc")]
    stages = [b"".join(stream[:count]) for count in range(len(stream) + 1)] + [Milter.OFFER[:7]]
    with open_door(open_milter, screener_with(max_connections=10_000), unix=True) as door:
        with Milter(door.address) as client:
            client.send(HAM)
        wait_until(lambda: not door.connections)
        baseline = psutil.Process().num_fds()
        for stage in stages:
            for _ in range(10):
                for _ in range(100):
                    with connect(door.address) as client:
                        client.sendall(stage)
                Milter(door.address).close()  # answered only once the others were accepted
        wait_until(lambda: not door.connections and psutil.Process().num_fds() <= baseline)
        assert not asyncio.all_tasks(door.loop)


def test_a_trickle_is_dropped_but_a_silent_mta_is_not(screener_with):
    with (
        open_door(open_milter, screener_with(idle_timeout=1)) as door,
        Milter(door.address) as silent,
        Milter(door.address) as trickling,
    ):
        with pytest.raises(ConnectionError):
            for byte in frame(b"B", bytes(600)):
                trickling.socket.sendall(bytes([byte]))
                time.sleep(0.05)
        assert silent.send(HAM).command == b"c"


def test_closing_finishes_the_message_in_flight(screener_with):
    *start, end = milter_events(SPAM)
    with (
        open_door(open_milter, screener_with()) as door,
        Milter(door.address) as idle,
        Milter(door.address) as busy,
    ):
        busy.write(start)
        closed = door.shut()
        assert idle.file.read() == b""
        assert not closed.done()
        busy.write([end])
        assert b"Flag: YES" in busy.reply().added
        closed.result(30)


def test_other_networks_are_refused(screener_with):
    screener = screener_with(allowed_networks=("192.0.2.0/24",))
    with open_door(open_milter, screener) as door, connect(door.address) as client:
        assert client.recv(1) == b""
