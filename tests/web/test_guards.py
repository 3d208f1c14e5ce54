"""A user sees and changes only their own, and only from our own pages."""

import base64
import re

from starlette.requests import Request

from milter.settings import Settings
from milter.web import guards
from milter.web.app import PRIVATE
from tests.web.serving import ADMIN, ANN, BOB, SPAM, listed, serving

PAGES = [path for method, path in PRIVATE if method == "GET"]
FORMS = [path for method, path in PRIVATE if method == "POST"]


def everything(entry):
    """What would make any of the forms change something."""
    return {"spam": entry.id, "block": "example.com", "threshold": "0.5"}


def state_of(web, user):
    taught = [web.teacher.label_of(user, one.identity) for one in web.history.search(user=user)]
    return taught, web.teacher.rules(user), web.teacher.threshold(user)


def test_nobody_gets_in_without_signing_in(web):
    entry, stranger = web.receive(ANN, subject="Private"), web.visitor()
    for path in PAGES:
        page = stranger.get(path.format(id=entry.id))
        assert (page.url.path, "Private" in page.text) == ("/signin", False)
    for path in FORMS:
        fields = {**everything(entry), "token": guards.form_token("")}
        assert stranger.post(path, data=fields).status_code == 403
    assert (state_of(web, ANN), state_of(web, ADMIN)) == (([None], [], None), ([], [], None))


def test_no_page_shows_another_users_mail_or_rules(web):
    entry = web.receive(BOB, subject="Hidden subject", sender="hidden@example.net", text=SPAM)
    web.visitor(BOB).submit("/rules", allow="hidden.example")
    web.receive(ANN)
    ann = web.visitor(ANN)
    for path in PAGES:
        for query in {}, {"user": BOB}, {"user": ""}:
            text = ann.get(path.format(id=entry.id), params=query).text
            assert not re.search("Hidden subject|hidden[@.]|bob@", text), path
    assert listed(ann.get("/", params={"q": "hidden"})) == []
    assert re.findall(r"<dd>(\d+)", ann.get(f"/overview?user={BOB}").text) == ["1", "0", "0", "0"]
    assert ann.get(f"/message/{entry.id}").status_code == 404
    assert ann.get("/health").status_code == 403


def test_no_form_changes_what_is_another_users(web):
    theirs, own = web.receive(BOB), web.receive(ANN)
    ann, bob = web.visitor(ANN), web.visitor(BOB)
    done = bob.submit("/rules", allow="example.com")
    before = state_of(web, BOB), state_of(web, ADMIN)
    assert ann.submit("/correct", label="spam", id=[own.id, theirs.id]).status_code == 404
    assert "no longer" in ann.undo(done).text
    ann.submit(f"/rules?user={BOB}", remove="example.com", user=BOB)
    for path in sorted(FORMS, key="/signout".__eq__):
        ann.submit(f"{path}?user={BOB}", **everything(theirs), user=BOB)
    assert (state_of(web, BOB), state_of(web, ADMIN)) == before


def test_a_message_for_two_is_each_ones_own(web):
    entry = web.receive(ANN, BOB)
    web.visitor(ANN).submit("/correct", spam=entry.id)
    assert (state_of(web, ANN)[0], state_of(web, BOB)[0]) == (["spam"], [None])
    assert "Marked as spam" not in web.visitor(BOB).get("/").text
    assert BOB not in web.visitor(ANN).get(f"/message/{entry.id}").text


def test_the_admin_sees_all_and_acts_for_the_owner(web):
    web.receive(ANN, subject="For Ann")
    entry, admin = web.receive(BOB, subject="For Bob"), web.visitor(ADMIN)
    assert listed(admin.get("/")) == ["For Bob", "For Ann"]
    assert listed(admin.get("/", params={"user": ANN})) == ["For Ann"]
    assert all(user in admin.get("/overview").text for user in (ANN, BOB))
    admin.submit("/correct", spam=entry.id)
    admin.submit("/rules", block="site.example")
    admin.submit(f"/rules?user={ANN}", allow="ann.example")
    assert state_of(web, BOB) == (["spam"], [], None)
    assert web.teacher.rules(ADMIN) == [("block", "site.example")]
    assert web.teacher.rules(ANN) == [("allow", "ann.example")]


def test_a_form_from_another_site_changes_nothing(web):
    entry, ann = web.receive(ANN), web.visitor(ANN)
    token, other = ann.field("token"), web.visitor(BOB).field("token")
    for sent, headers in [
        ("", {}),
        ("é", {}),
        (other, {}),
        (token, {"Origin": "https://evil.example"}),
        (token, {"Origin": "null"}),
        (token, {"Origin": f"http://127.0.0.1:{web.port + 1}"}),
        (token, {"Sec-Fetch-Site": "same-site"}),
    ]:
        for path in FORMS:
            fields = {**everything(entry), "token": sent}
            assert ann.post(path, data=fields, headers=headers).status_code == 403
    for path in FORMS:
        ann.get(path, params={**everything(entry), "token": token})
    assert state_of(web, ANN) == ([None], [], None)
    key, foreign = web.sessions.new_link(BOB), {"Origin": "https://evil.example"}
    assert ann.post("/enter", data={"key": key}, headers=foreign).status_code == 403


def test_only_our_own_host_names_are_answered(tmp_path):
    with serving(tmp_path, web_url="http://Mail.example.org/") as web:

        def status(host, path="/signin"):
            return web.visitor().get(path, headers={"Host": host}).status_code

        for host in "mail.example.org", "MAIL.example.org:8443", "localhost:1", "[::1]:2":
            assert status(host) == 200
        for host in "evil.example", "localhost.evil.example", "evil@localhost", "localhost:x", "[":
            assert status(host) == status(host, "/static/style.css") == 400


def test_every_answer_has_a_strict_policy_and_the_cookie_is_guarded(tmp_path):
    with serving(tmp_path, web_url="https://mail.example.org/spam/") as web:
        link = f"/spam/enter?key={web.sessions.new_link(ANN)}"
        entered = web.visitor().get(link, follow_redirects=False).headers
        cookie = entered["set-cookie"].lower().split("; ")
        assert {"secure", "httponly", "samesite=lax", "path=/spam"} <= set(cookie)
        assert (entered["location"], entered["cache-control"]) == ("/spam/", "no-store")
        for path in "/", "/nothing", "/static/page.js", "/spam/static/page.js", "/undo":
            policy = web.visitor().get(path).headers["content-security-policy"]
            assert "default-src 'none'" in policy and "unsafe" not in policy


def test_going_back_never_leaves_the_page(web):
    ann = web.visitor(ANN)
    for back in "//evil.example", "/\\evil.example", "https://evil.example", "\r\n":
        fields = {"token": ann.field("token"), "label": "ham", "back": back}
        assert ann.post("/correct", data=fields, follow_redirects=False).headers["location"] == "/"


def test_senders_text_stays_text(web):
    markup = '"><img src=//evil.example onerror=x> {{7*7}} http://evil.example/ \u202egpj.exe'
    word = f"=?utf-8?b?{base64.b64encode(markup.encode()).decode()}?="
    entry = web.receive(ANN, subject=word, sender=f"{word} <a'b@example.com>", text=markup)
    for visitor in web.visitor(ANN), web.visitor(ADMIN):
        for path in "/", "/review", f"/message/{entry.id}":
            text = visitor.get(path, params={"q": '"><img'}).text
            assert "&lt;img src=//evil.example onerror=x&gt; {{7*7}}" in text
            assert "<img src=//" not in text and "\u202e" not in text
            assert all(re.match(r"#|/(?!/)", url) for url in re.findall('href="([^"]*)', text))


def test_a_name_cannot_pose_as_the_address(web):
    web.receive(ANN, sender='"service@bank.example" <thief@example.com>')
    text = web.visitor(ANN).get("/").text
    assert "thief@example.com" in text and "bank.example" not in text


def test_a_sender_cannot_make_a_rule_of_a_wildcard(web):
    entry = web.receive(ANN, sender="*@example.com")
    assert "Always allow" not in web.visitor(ANN).get(f"/message/{entry.id}").text


def test_odd_input_gets_a_plain_answer(web):
    web.receive(ANN)
    ann = web.visitor(ANN)
    for odd in "9" * 30, "-1", "²", "%00", "%ff", '"', "a" * 5000:
        for path in "/?before=", "/?q=", "/?verdict=", "/review?offset=", "/rules?q=":
            assert ann.get(path + odd).status_code == 200
        assert ann.get(f"/message/{odd}").status_code == 404
        assert ann.get(f"/static/{odd}").status_code == 404
        assert ann.submit("/correct", spam=odd).status_code == 404
        assert ann.submit("/strictness", threshold=odd).status_code == 400
    for zone in "../nowhere", "Europe", "", "zone.tab":
        ann.cookies["hamwise_zone"] = zone
        assert ann.get("/").status_code == 200
    assert ann.post("/rules", content=b"\xff=\xfe").status_code == 403
    assert ann.post("/rules", content=b"x" * 40_000).status_code == 413


def test_a_password_may_not_cross_a_network_in_the_clear():
    def is_private(client, **settings):
        return guards.is_private(Request({"type": "http", "client": client}), Settings(**settings))

    assert is_private(("::ffff:127.0.0.1", 1)) and is_private(None)
    assert is_private(("192.0.2.1", 1), web_url="https://mail.example.org/")
    assert not is_private(("192.0.2.1", 1))
