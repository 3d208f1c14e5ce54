"""Signing in to a hosted account, and outlasting a server's troubles."""

import base64
import re
import time
import urllib.error
import urllib.request

from tests.imap.following import caught_up, entries, following, lessons, letter, spam
from tests.support.daemon import daemon
from tests.support.hosted import JUNK, USER, hosted
from tests.support.programs import free_port, hamwise, wait_until


def test_a_certificate_from_nobody_trusted_is_refused(tmp_path):
    with hosted(tmp_path, tls=True) as box, daemon(settings={"imap": [box.account]}) as running:
        running.wait_for("certificate")
        assert b"certificate" in hamwise("doctor", "--config", running.config, code=78).stdout
        assert box.server.log().count("Login:") == 1  # the test's own


def test_a_refused_login_backs_off_and_shows_in_doctor_and_health(box):
    account = box.account | {"url": box.account["url"].replace("office", "no!body")}
    port = free_port()
    with daemon(settings={"metrics": port, "log_level": "debug", "imap": [account]}) as running:
        running.wait_for("refused the login")

        def complaint():
            try:
                urllib.request.urlopen(f"http://127.0.0.1:{port}/health")
            except urllib.error.HTTPError as error:
                return error.read()

        assert b"refused a login" in wait_until(complaint)
        time.sleep(1)
        assert box.relay.connections == 1
        said = hamwise("doctor", "--config", running.config, code=78).stdout.decode()
        assert "refused the login" in said
        assert "horse" not in said + running.log()


def test_passwords_and_tokens_come_from_commands(tmp_path):
    with hosted(tmp_path, extra="auth_mechanisms = plain xoauth2") as box:
        for key, expected in ("password_command", b"\0secret"), ("token_command", b"Bearer secret"):
            box.relay.sent.clear()
            with following(box, imap=[{"url": box.account["url"], key: "echo secret"}]):
                lines = bytes(box.relay.sent).split(b"\r\n")
            at = next(n for n, line in enumerate(lines) if b"AUTHENTICATE" in line)
            assert expected in base64.b64decode(lines[at + 1])


def test_new_uids_lose_and_repeat_nothing(box):
    with following(box):
        box.deliver(letter(1))
        box.deliver(spam(2))
        wait_until(lambda: box.count(JUNK))
        box.move(JUNK, "INBOX")
        wait_until(lessons)
    box.deliver(spam(3))
    box.client.logout()
    root = box.server.maildir(USER)
    for path in [*root.glob("dovecot*"), *root.glob(".*/dovecot*")]:
        path.unlink()
    time.sleep(1.1)  # Dovecot takes a new UIDVALIDITY from the clock
    with following(box):
        wait_until(lambda: len(entries()) == 3)
        counts = [len(box.server.messages(USER, folder)) for folder in ("INBOX", JUNK)]
        assert (counts, lessons(), entries()[0].action) == ([2, 1], 1, "junk")


def test_a_refused_move_leaves_the_message_and_is_tried_again(box):
    def over_quota(data, client):
        if b" MOVE " not in data:
            return data
        client.sendall(data.split()[0] + b" NO [OVERQUOTA] Quota exceeded\r\n")
        return b""

    box.relay.meddle = over_quota
    with following(box) as running:
        box.deliver(spam(1))
        running.wait_for("OVERQUOTA")
        caught_up(box)
        assert box.count(JUNK) == 0
        box.relay.meddle = lambda data, _: data
        box.relay.cut()
        wait_until(lambda: [e.action for e in entries() if e.verdict == "spam"] == ["junk"])
        assert (box.count(JUNK), lessons()) == (1, 0)


def test_it_waits_as_long_as_a_throttling_server_asks(box):
    times = []

    def throttle(data, client):
        if b"FETCH" in data:
            times.append(time.monotonic())
        if b"FETCH" not in data or len(times) > 1:
            return data
        text = b" BAD Request is throttled. Suggested Backoff Time: 2000 milliseconds\r\n"
        client.sendall(data.split()[0] + text)
        return b""

    with following(box):
        box.relay.meddle = throttle
        box.deliver(spam(1))
        wait_until(lambda: box.count(JUNK))
        assert times[1] - times[0] >= 2


def test_a_message_of_very_many_parts_stops_nothing(box):
    part = f'--b\nContent-Type: application/x-note; name="{"n" * 200}"\n\nx\n'
    many = b"Content-Type: multipart/mixed; boundary=b\n" + letter(1, part * 6000 + "--b--\n")
    with following(box) as running:
        box.deliver(b"MIME-Version: 1.0\n" + many)
        box.deliver(spam(2))
        wait_until(lambda: len(entries()) == 2 and box.count(JUNK))
        assert "got more than" in running.log()
        hamwise("learn", "--all", "--dry-run", "--config", running.config)


def test_a_message_that_the_server_will_not_give_is_passed_over(box):
    def refuse(data, client):
        asked = re.search(rb"UID FETCH (\S+) \(BODY.PEEK\[\]", data)
        return None if asked and b"1" in asked[1].split(b",") else data

    with following(box) as running:
        box.relay.meddle = refuse
        box.deliver(spam(1))
        box.deliver(spam(2))
        running.wait_for("cannot be fetched")
        wait_until(lambda: box.count(JUNK) == 1)
        assert box.count("INBOX") == 1
