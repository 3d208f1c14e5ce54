"""The spamd door, with the real spamc and Exim."""

import os
import re
import shutil
import smtplib
import subprocess
import tempfile
import time
import zlib
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from classifier.lessons.rules import Rule
from classifier.mail.identity import identity
from milter.filtering.tagging import tag
from milter.servers.spamd.server import open_spamd
from milter.teaching.teacher import Teacher
from tests.fuzz.invariants import check_spamd
from tests.support.clients import connect, crlf, exchange, spamd, spamd_request
from tests.support.doors import HAM, SPAM, failing, forged, open_door, untagged
from tests.support.postfix import is_listening, postfix
from tests.support.programs import ROOT, free_port, need, need_root, wait_until


@pytest.fixture
def door_with(screener_with):
    @contextmanager
    def make(unix=False, **settings):
        screener = screener_with(**settings)
        with (
            closing(Teacher(screener.settings, screener.scorer)) as teacher,
            open_door(open_spamd, screener, teacher, unix=unix) as door,
        ):
            door.teacher = teacher
            yield door

    return make


def spamc(door, *options, stdin=b"", code=0, account=None):
    unix = isinstance(door.address, str)
    where = ["-U", door.address] if unix else ["-d", "127.0.0.1", "-p", str(door.address[1])]
    command = [need("spamc"), "-F", "/dev/null", "-x", "-s", "99999999", *where, *options]
    done = subprocess.run(command, input=stdin, capture_output=True, user=account)
    assert done.returncode == code, done
    return done.stdout


@pytest.mark.parametrize("unix", [False, True])
def test_spamc_in_every_mode(door_with, unix):
    with door_with(unix) as door:
        assert b"SPAMD/1.5 0" in spamc(door, "-K")
        assert float(spamc(door, "-c", stdin=HAM).removesuffix(b"/5.0\n")) < 5
        assert float(spamc(door, "-c", stdin=SPAM, code=1).removesuffix(b"/5.0\n")) >= 5
        assert spamc(door, "-E", stdin=HAM).startswith(b"X-Spam-Level: ")
        assert spamc(door, "-E", stdin=SPAM, code=1).startswith(b"X-Spam-Flag: YES\n")
        assert spamc(door, "-y", stdin=SPAM) == b"HAMWISE_SPAM"
        assert b"/5.0\nhamwise: ham; probability=" in spamc(door, "-R", stdin=HAM)
        assert b"/5.0\nhamwise: spam; probability=" in spamc(door, "-r", stdin=SPAM)
        assert spamc(door, "-r", stdin=HAM) == b""


@pytest.mark.parametrize("options", [[], ["--headers"]])
def test_spamc_gives_what_the_pipe_gives(door_with, options):
    odd = [b"From a@b Mon\n" + crlf(HAM), b"no headers\n\nhere\n", b"A: \xff\n\r\nmixed\n\nends"]
    with door_with(spamd_tell_over_tcp=True) as door:
        for raw in forged(HAM), SPAM + b"x" * 5_000_000, *odd:
            piped = tag(raw, door.screener.screen(raw, ["bob"], door=""))
            assert spamc(door, "-u", "bob", *options, stdin=raw) == piped


def test_a_compressed_message(door_with):
    # Debian builds spamc without -z.
    with door_with() as door:
        reply = spamd(door.address, "PROCESS", SPAM, compress=True)
    assert reply.headers["Spam"].startswith("True") and untagged(reply.body) == SPAM


def test_the_report_is_short_plain_ascii(door_with):
    raw = "Subject: \x1b[2J déjà 無料\n\n".encode() + "ж".encode() * 5000 + b" a\0b\rc"
    with door_with(model="") as door:
        report = spamd(door.address, "REPORT", raw).body
    assert re.fullmatch(rb"(?:[ -~]{1,78}\n){3,11}", report)


def test_a_fault_passes_or_defers(door_with):
    with door_with() as door:
        door.screener.scorer.explain = failing
        assert b"hamwise: spam" in spamc(door, "-R", stdin=SPAM)
        door.screener.scorer.score = failing
        assert spamc(door, "-E", stdin=forged(SPAM)) == b"X-Hamwise: unscored\n" + SPAM
    with door_with(on_error="defer") as door:
        door.screener.scorer.score = failing
        assert spamd(door.address, "PROCESS", SPAM).code == os.EX_TEMPFAIL


def test_spamc_teaches_and_forgets(door_with):
    with door_with(unix=True) as door:
        assert b"successfully" in spamc(door, "-L", "spam", "-u", "Bob", stdin=HAM)
        assert b"already" in spamc(door, "-L", "spam", "-u", "bob", stdin=HAM)
        door.teacher.keep_up()
        spamc(door, "-c", "-u", "bob", stdin=HAM, code=1)
        spamc(door, "-c", "-u", "alice", stdin=HAM, code=0)
        spamc(door, "-L", "ham", "-u", "bob", stdin=HAM)
        assert door.teacher.label_of("bob", identity(HAM)) == "ham"
        assert b"successfully" in spamc(door, "-L", "forget", "-u", "bob", stdin=HAM)
        assert door.teacher.label_of("bob", identity(HAM)) is None


@pytest.mark.parametrize("trusted", [(), ("nobody",)])
def test_an_account_can_neither_teach_nor_probe_another_user(door_with, trusted):
    need_root()
    with door_with(unix=True, spamd_trusted_accounts=trusted) as door:
        door.teacher.teach("bob", "spam", [HAM])
        door.teacher.keep_up()
        spamc(door, "-c", "-u", "bob", stdin=HAM, account="nobody", code=1 if trusted else 0)
        code = 0 if trusted else os.EX_IOERR
        spamc(door, "-L", "forget", "-u", "bob", stdin=HAM, account="nobody", code=code)
        assert door.teacher.label_of("bob", identity(HAM)) == (None if trusted else "spam")
        spamc(door, "-L", "spam", stdin=HAM, account="nobody")
        assert door.teacher.label_of("nobody", identity(HAM)) == "spam"


def test_a_report_tells_nothing_of_lessons_or_rules(door_with):
    with door_with(unix=True) as door:
        door.teacher.teach("", "spam", [HAM])
        door.teacher.add_rules("", [Rule.of("block", "office@example.net")])
        door.teacher.keep_up()
        verdict, *terms = spamc(door, "-R", stdin=HAM + b"Thanks.\n").splitlines()
        assert b"spam" in b"".join([verdict, *terms])
        assert not re.search(rb"office|site|rule|sender|lesson", b"".join(terms))


def test_a_caller_that_is_not_known_gets_no_seal(door_with):
    with door_with() as door:
        assert b"seal=" not in spamc(door, stdin=HAM)


def test_spamass_milter_refuses_spam_alone(door_with):
    port = free_port()
    with door_with() as door, postfix("milter", ports={10027: port}) as mta:
        command = [need("spamass-milter"), "-p", f"inet:{port}@127.0.0.1", "-r", "-1", "--"]
        command += ["-F", "/dev/null", "-d", "127.0.0.1", "-p", str(door.address[1])]
        with subprocess.Popen(command) as process:
            try:
                wait_until(lambda: is_listening(port))
                mta.send(crlf(HAM))
                with pytest.raises(smtplib.SMTPDataError, match="550"):
                    mta.send(crlf(SPAM))
            finally:
                process.kill()
        assert b"\nX-Spam-Status: No," in mta.wait_for(1)[0]


def test_an_accounts_seal_holds_only_for_itself(door_with):
    need_root()
    with door_with(unix=True) as door:
        tagged = spamc(door, stdin=HAM, account="nobody")
        assert door.screener.sealed(tagged, "nobody").verdict == "ham"
        assert door.screener.sealed(tagged, "bob") is None
        assert door.screener.sealed(spamc(door, "-u", "al", stdin=HAM), "bob").verdict == "ham"


@pytest.mark.parametrize("opted_in", [False, True])
def test_over_tcp_the_user_is_believed_only_by_choice(door_with, opted_in):
    with door_with(spamd_tell_over_tcp=opted_in) as door:
        door.teacher.teach("bob", "spam", [HAM])
        door.teacher.keep_up()
        spamc(door, "-c", "-u", "bob", stdin=HAM, code=1 if opted_in else 0)
        spamc(door, "-L", "ham", "-u", "bob", stdin=HAM, code=0 if opted_in else os.EX_IOERR)
        assert door.teacher.label_of("bob", identity(HAM)) == ("ham" if opted_in else "spam")


def test_bad_requests_get_their_cause(door_with):
    packed = {"Compress": "zlib"}
    lesson = {"Set": "local", "Message-class": "eggs"}
    with door_with(unix=True, max_message_bytes=1_000_000) as door:
        for request, reply in [
            (b"GET / HTTP/1.1\r\n\r\n", b"76 Bad request line"),
            (b"CHECK SPAMC/1.5\r\n" + b"A: b\r\n" * 9999, b"76 The request's headers pass"),
            (b"CHECK SPAMC/1.5\r\nContent-length: -1\r\n\r\n", b"76 Content-length is not"),
            (spamd_request("CHECK", HAM)[:-1], b"76 The request is cut short"),
            (spamd_request("CHECK", HAM, packed), b"76 The compressed message is damaged"),
            (spamd_request("CHECK", zlib.compress(HAM)[:-5], packed), b"76 The compressed"),
            (spamd_request("CHECK", bytes(5_000_000)), b"65 The message passes max_message"),
            (b"CHECK SPAMC/1.0\r\n\r\n" + bytes(5_000_000), b"65 The message passes"),
            (spamd_request("CHECK", bytes(50_000_000), compress=True), b"65 The message passes"),
            (spamd_request("TELL", HAM, lesson), b"64 Message-class must be"),
        ]:
            assert exchange(door.address, request).startswith(b"SPAMD/1.0 " + reply)


def test_a_request_without_a_length_runs_to_the_end_of_the_stream(door_with):
    with door_with() as door:
        for raw in SPAM, SPAM + bytes(1_000_000):
            assert b"Spam: True" in exchange(door.address, b"CHECK SPAMC/1.2\nX: y\n\n" + raw)


def test_connections_are_limited_and_a_trickle_is_dropped(door_with):
    with door_with(unix=True, max_connections=1, idle_timeout=1.5) as door:
        with connect(door.address) as first, connect(door.address) as second:
            assert second.recv(100).startswith(b"SPAMD/1.0 75 ")
            with pytest.raises(ConnectionError):
                for byte in spamd_request("CHECK", bytes(600)):
                    first.sendall(bytes([byte]))
                    time.sleep(0.05)
        wait_until(lambda: not door.connections)
        assert spamd(door.address, "CHECK", HAM).code == 0


def test_closing_finishes_the_request_in_flight(door_with):
    raw = SPAM + b"x" * 5_000_000
    request = spamd_request("PROCESS", raw)
    with door_with() as door, connect(door.address) as client, client.makefile("rb") as file:
        client.sendall(request[:100])
        wait_until(lambda: any(connection.in_flight for connection in list(door.connections)))
        closed = door.shut()
        time.sleep(0.2)
        client.sendall(request[100:])
        assert file.read().endswith(raw)
        closed.result(30)


LINES = [b"CHECK SPAMC/1.5\r\n", b"PING SPAMC/1.5\n", b"Content-length: 3\r\n", b"\r\n", b"\n"]


@given(st.lists(st.sampled_from(LINES) | st.binary()).map(b"".join), st.integers(1, 9))
def test_the_request_does_not_depend_on_how_the_bytes_arrive(data, step):
    check_spamd(data, step)


# With no routers and queue_only, this Exim can deliver nowhere.
EXIM = """
primary_hostname = mx.example.org
spool_directory = {folder}
log_file_path = {folder}/%slog
keep_environment =
tls_advertise_hosts =
queue_only = true
acl_smtp_rcpt = accept
domainlist local_domains = example.org
domainlist relay_to_domains =
"""


def through_exim(port, raw, to=b"user@example.org"):
    """Exim's reply to the message, and the copy in its queue."""
    need_root()
    with tempfile.TemporaryDirectory(prefix="exim-") as folder:
        exim = [need("exim4"), "-C", config := Path(folder, "exim.conf")]
        shutil.chown(folder, "Debian-exim")
        snippet = (ROOT / "config/exim/spam.conf").read_text().replace(" 783", f" {port}")
        config.write_text(EXIM.format(folder=folder) + snippet)
        envelope = b"HELO client\nMAIL FROM:<>\nRCPT TO:<%b>\nDATA\n" % to
        session = crlf(envelope + raw + b".\nQUIT\n")
        replies = subprocess.run([*exim, "-bs"], input=session, capture_output=True).stdout
        reply = replies.decode().splitlines()[-2]
        queued = reply.partition("id=")[2]
        return reply, queued and subprocess.check_output([*exim, "-Mvc", queued])


def test_exims_spam_condition(door_with):
    with door_with(model="", threshold=0.9999) as door:
        for raw, flag in (HAM, ""), (SPAM, f"X-Spam-Flag: YES\nX-Spam-Level: {'*' * 50}\n"):
            _, copy = through_exim(door.address[1], forged(raw))
            status = dict(door.screener.screen(raw, door="test").headers)["X-Spam-Status"]
            assert copy.startswith(f"{flag}X-Spam-Status: {status}\n".encode())
            assert b"forged" not in copy and untagged(copy).endswith(raw)


def test_exim_flags_no_mail_on_its_way_out(door_with):
    with door_with() as door:
        _, copy = through_exim(door.address[1], SPAM, to=b"friend@far.example")
        assert copy.endswith(SPAM) and b"X-Spam" not in copy


def test_while_the_daemon_is_away_exim_defers():
    assert through_exim(free_port(), HAM)[0].startswith("451")
