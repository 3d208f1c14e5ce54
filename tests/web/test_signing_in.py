import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from milter.web import attempts, sessions
from milter.web.attempts import Attempts
from tests.support import dovecot
from tests.support.programs import free_port, hamwise
from tests.web.serving import ANN, BOB, listed, serving

PASSWORD = "grüne-Tür"
NO_PENALTY = "service anvil {\n unix_listener anvil-auth-penalty {\n mode = 0\n }\n}"


def is_signed_in(visitor):
    return visitor.get("/", follow_redirects=False).status_code == 200


def later(monkeypatch, seconds):
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + seconds)


def test_a_link_works_once(web):
    link = f"/enter?key={web.sessions.new_link(ANN)}"
    first, second = web.visitor(), web.visitor()
    assert "Recent mail" in first.get(link).text
    assert "has been used" in second.get(link).text
    assert (is_signed_in(first), is_signed_in(second)) == (True, False)


def test_of_many_who_race_for_a_link_one_wins(web):
    key = web.sessions.new_link(ANN)
    with ThreadPoolExecutor(8) as pool:
        users = list(pool.map(lambda _: web.sessions.use_up("link", key), range(8)))
    assert [user for user in users if user is not None] == [ANN]


def test_links_and_sessions_expire(web, monkeypatch):
    key, secret = web.sessions.new_link(ANN), web.visitor(ANN).cookies["hamwise_session"]
    later(monkeypatch, sessions.LINK_SECONDS + 1)
    assert web.visitor().get("/enter", params={"key": key}).status_code == 403
    assert web.sessions.user_of("session", secret) == ANN
    later(monkeypatch, sessions.SESSION_SECONDS)
    assert web.sessions.user_of("session", secret) is None


@pytest.mark.parametrize(
    ("method", "headers"),
    [
        ("HEAD", {}),
        ("GET", {"Sec-Purpose": "prefetch"}),
        ("GET", {"Sec-Fetch-Site": "cross-site"}),
        ("GET", {"User-Agent": "Slackbot-LinkExpanding 1.0"}),
    ],
)
def test_a_preview_or_another_site_does_not_use_a_link_up(web, method, headers):
    key, visitor = web.sessions.new_link(ANN), web.visitor()
    assert visitor.request(method, f"/enter?key={key}", headers=headers).status_code == 200
    assert not is_signed_in(visitor)
    visitor.post("/enter", data={"key": key})
    assert is_signed_in(visitor)


def test_a_link_is_no_session(web):
    cookie = {"Cookie": f"hamwise_session={web.sessions.new_link(ANN)}"}
    assert web.visitor().get("/", headers=cookie, follow_redirects=False).status_code == 303


def test_signing_out_ends_the_session_on_the_server(web):
    ann = web.visitor(ANN)
    secret = ann.cookies["hamwise_session"]
    assert "Sign in" in ann.submit("/signout").text
    assert web.sessions.user_of("session", secret) is None


def test_revoking_signs_one_user_out_everywhere(web):
    ann, bob, key = web.visitor(ANN), web.visitor(BOB), web.sessions.new_link(ANN)
    hamwise("link", "--revoke", "--user", "Ann+x@Example.org", "--state", web.settings.state)
    assert (is_signed_in(ann), is_signed_in(bob)) == (False, True)
    assert web.sessions.user_of("link", key) is None


def test_the_store_is_private_and_holds_no_secret(web):
    secrets = web.sessions.new_link(ANN), web.visitor(ANN).cookies["hamwise_session"]
    stored = web.sessions.path.read_bytes()
    assert not any(secret.encode() in stored for secret in secrets)
    assert web.sessions.path.stat().st_mode & 0o777 == 0o600


def test_a_session_of_format_1_opens(tmp_path):
    digest = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"  # of "abc"
    with closing(sqlite3.connect(tmp_path / "sessions-1.db")) as db, db:
        db.execute("CREATE TABLE secrets (hash, kind, user, expires)")
        db.execute(f"INSERT INTO secrets VALUES (x'{digest}', 'session', 'ann', 1e12)")
    assert sessions.Sessions(str(tmp_path)).user_of("session", "abc") == "ann"


def test_link_says_why_it_prints_none():
    assert b"serve --web" in hamwise("link", code=78).stderr
    assert b"--user is empty" in hamwise("link", "--user", "", code=64).stderr


@pytest.fixture(scope="module")
def imap_url():
    """A real Dovecot at which everybody has PASSWORD, and which does not slow guessers down."""
    with pytest.MonkeyPatch.context() as patch:
        config = dovecot.CONFIG.replace("nopassword=y", f"password={PASSWORD}")
        patch.setattr(dovecot, "CONFIG", config)
        with dovecot.dovecot(extra=NO_PENALTY) as server:
            yield f"imap://127.0.0.1:{server.imap_port}"


@pytest.fixture
def login(tmp_path, imap_url):
    with serving(tmp_path, web_login=imap_url) as served:
        yield served


def sign_in(visitor, name=ANN, password=PASSWORD, headers=None, **fields):
    return visitor.post(
        "/signin", data={"name": name, "password": password, **fields}, headers=headers
    )


def test_the_mail_password_signs_in_and_is_not_kept(login, caplog):
    login.receive(ANN, subject="For Ann")
    login.receive(BOB, subject="For Bob")
    page = sign_in(login.visitor(), " Ann@Example.org ", back="review")
    assert (page.url.path, listed(page)) == ("/review", ["For Ann"])
    files = [file for file in Path(login.settings.state).rglob("*") if file.is_file()]
    assert not any(PASSWORD.encode() in file.read_bytes() for file in files)
    assert PASSWORD not in caplog.text


def test_an_account_whose_name_looks_tagged_is_not_taken_for_another(tmp_path, imap_url):
    marie, old = "ann-marie@example.org", "ann-old@example.org"
    chosen = {"web_login": imap_url, "recipient_delimiter": "-", "aliases": {marie: marie}}
    with serving(tmp_path, **chosen) as web:
        web.receive(ANN, subject="For Ann")
        web.receive(marie, subject="For Marie")
        assert sign_in(visitor := web.visitor(), old).status_code == 403
        assert not is_signed_in(visitor)
        assert listed(sign_in(visitor, marie)) == ["For Marie"]


def test_other_passwords_do_not(login):
    visitor = login.visitor()
    for name, password in (ANN, "wrong"), (ANN, ""), ("", PASSWORD), (f"a\0{ANN}", PASSWORD):
        assert sign_in(visitor, name, password).status_code in (400, 403)
    assert not is_signed_in(visitor)


def test_guessing_is_stopped_even_with_the_right_password(login):
    visitor = login.visitor()
    # With no reverse proxy named, a client cannot pass for several.
    tries = [
        sign_in(visitor, ANN[:n].upper() + ANN[n:], "x", {"X-Forwarded-For": f"192.0.2.{n}"})
        for n in range(6)
    ]
    assert [one.status_code for one in tries] == [403] * 5 + [429]
    assert sign_in(visitor).status_code == 429
    assert is_signed_in(login.visitor(ANN))


def test_behind_a_proxy_a_guesser_does_not_lock_the_owner_out(tmp_path, imap_url):
    with serving(tmp_path, web_login=imap_url, web_url="http://localhost/") as web:
        for n in range(6):
            last = sign_in(web.visitor(), ANN, "\t", {"X-Forwarded-For": f"10.0.0.{n}, 192.0.2.1"})
        assert last.status_code == 429
        assert sign_in(web.visitor(), headers={"X-Forwarded-For": "192.0.2.2"}).status_code == 200


def test_the_limits_hold_for_a_name_and_for_a_client_and_then_pass(monkeypatch):
    tried = Attempts()
    assert sum(bool(tried.begin("ann", f"client {n}")) for n in range(30)) == 20
    assert sum(bool(tried.begin(f"name {n}", "one")) for n in range(30)) == 20
    now = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: now() + attempts.WINDOW_SECONDS)
    assert tried.begin("ann", "one")


def test_a_mail_server_that_is_down_is_not_a_wrong_password(tmp_path):
    with serving(tmp_path, web_login=f"imap://127.0.0.1:{free_port()}") as web:
        assert {sign_in(web.visitor()).status_code for _ in range(7)} == {503}


def test_without_web_login_no_password_is_asked_or_taken(web):
    visitor = web.visitor()
    assert 'type="password"' not in visitor.get("/").text
    assert sign_in(visitor).status_code == 403
