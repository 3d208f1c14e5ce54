"""`hamwise rules`, and what its rules do to a verdict."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from classifier import loading
from classifier.scoring.authentication import Checks
from classifier.scoring.scorer import Scorer
from tests.support.clients import probability, spamd
from tests.support.daemon import daemon
from tests.support.lessons import configure, letter
from tests.support.programs import ROOT, free_port, hamwise, wait_until

LOCAL_CF = """\
# Friends
required_score 7.0
whitelist_from ann@example.org *@bank.example   # and the bank
welcomelist_from old@example.org both@example.org
unwhitelist_from old@example.org
blacklist_from *@*.leads.example
blocklist_from both@example.org spam?@example.com
whitelist_auth *@signed.example
score BAYES_99 4
"""
IMPORTED = """\
threshold	0.985186	bob
allow	ann@example.org	bob
allow	*@bank.example	bob
allow	both@example.org	bob
block	*@*.leads.example	bob
block	spam?@example.com	bob
"""


@pytest.fixture
def rules(run):
    return lambda *arguments, **options: run("rules", *arguments, **options)


@pytest.fixture
def ruling(state):
    """The rule that decides a message, as one scorer that keeps running sees it."""
    scorer = Scorer(loading.load("none"), str(state))

    def ruling(sender, user="", proof="", headers=()):
        scores = scorer.score([letter(sender, 0, *headers)], user, [Checks(proof)])
        terms = scores.evidence(0)
        assert sum(term.weight for term in terms) == pytest.approx(scores.verdicts[0].log_odds)
        text = "".join(term.text for term in terms if term.group == "rule")
        assert not text or scores.verdicts[0].verdict == ("spam" if " block " in text else "ham")
        return text.partition(": ")[2]

    return ruling


@pytest.mark.parametrize(
    ("pattern", "matched", "spared"),
    [
        ("Ann <Ann@Example.org>", "ANN@example.org", "joann@example.org"),
        ("example.org", "a@mail.example.org", "a@badexample.org"),
        ("@example.org", "a@example.org", "a@example.org.example.com"),
        ("*@example.org", "a@example.org", "a@mail.example.org"),
        ("*.example.org", "a@mail.example.org", "a@example.org"),
        ("news-*", "news-1@example.com", "a-news-1@example.com"),
        ("shop?.example", "a@shop1.example", "a@shop12.example"),
        ("bücher.example", "a@xn--bcher-kva.example", "a@bucher.example"),
    ],
)
def test_what_a_pattern_matches(rules, ruling, pattern, matched, spared):
    rules("block", pattern)
    assert ruling(matched).startswith("block")
    assert ruling(spared) == ""


def test_the_user_beats_the_site_and_the_specific_the_general(rules, ruling):
    rules("block", "example.org", "eve@mail.example.org")
    rules("allow", "mail.example.org")
    rules("allow", "*.org", "--user", "Bob+x")
    assert ruling("a@example.org") == "block example.org"
    assert ruling("a@mail.example.org") == "allow mail.example.org"
    assert ruling("eve@mail.example.org", "ann") == "block eve@mail.example.org"
    assert ruling("eve@mail.example.org", "bob") == "allow *.org"


def test_a_rule_replaces_its_opposite_and_can_be_removed(rules, ruling):
    rules("block", "example.org")
    rules("allow", "EXAMPLE.org.")
    assert json.loads(rules("list", "--json")) == {
        "user": "",
        "action": "allow",
        "pattern": "example.org",
    }
    assert "has no rule" in rules("remove", "example.org", "--user", "bob", code=65)
    rules("remove", "example.org")
    assert (rules("list"), ruling("a@example.org")) == ("", "")


def test_no_allow_rule_holds_for_a_forger(rules, ruling):
    rules("allow", "a@bank.example")
    rules("block", "evil.example")
    assert ruling("a@bank.example", proof="unproven") == "allow a@bank.example"
    assert ruling("a@bank.example", proof="forged") == ""
    assert ruling('"x y"@evil.example') == "block evil.example"
    assert ruling('"a@bank.example" <x@other.example>') == ""
    assert ruling("a@bank.example", headers=["From: x@other.example"]) == ""
    assert ruling("a@bank.example", headers=["From: x@evil.example"]) == "block evil.example"


def test_a_rule_beats_a_correction(rules, run, ruling):
    Path("mail").write_bytes(letter("a@bank.example"))
    run("learn", "--spam", "mail")
    rules("allow", "bank.example")
    assert ruling("a@bank.example") == "allow bank.example"
    assert "allow bank.example" in run("explain", "mail")


def test_a_user_has_a_threshold_of_their_own(rules, state):
    scorer, raw = Scorer(loading.load("none"), str(state)), letter("a@example.org")
    rules("threshold", "0.999", "--user", "bob")
    assert [scorer.score([raw], user).threshold for user in ("bob", "ann")] == [0.999, 0.9]
    mail = scorer.read([raw], for_layers=False)._replace(by_model=[4.0])
    assert scorer.through(mail, [], scorer._known("bob")).verdicts[0].verdict == "unsure"
    rules("threshold", "default", "--user", "bob")
    assert scorer.score([b"Subject: a"], "bob").threshold == 0.9


@pytest.mark.parametrize(
    "arguments",
    [
        ("allow", "a@b@c"),
        ("allow", "two words"),
        ("allow", ""),
        ("allow", "a@example.org", "--user", ""),
        ("threshold", "95", "--user", "bob"),
        ("threshold", "nan", "--user", "bob"),
        ("threshold", "high", "--user", "bob"),
    ],
)
def test_a_bad_rule_is_refused(rules, state, arguments):
    rules(*arguments, code=64)
    assert not state.exists()


@pytest.mark.parametrize(
    "data",
    [
        LOCAL_CF.encode(),
        LOCAL_CF.replace("\n", "\r\n").encode("utf-8-sig"),
        LOCAL_CF.replace("\n", "\r").encode("utf-16"),
        LOCAL_CF.upper().replace(" ", "\t").replace("7.0", "7,0").encode(),
        LOCAL_CF.replace("org *", "org, *").replace("Friends", "Amitié").encode("cp1252"),
    ],
    ids=["plain", "windows", "utf-16", "typed", "commas"],
)
def test_spamassassins_lists_are_imported_as_people_save_them(rules, data):
    Path("user_prefs").write_bytes(data)
    found = json.loads(rules("import", "user_prefs", "--user", "bob", "--json"))
    assert [one["line"] for one in found["skipped"]] == [8, 9]
    assert rules("list") == IMPORTED
    assert "0 imported, 5 already known" in rules("import", "user_prefs", "--user", "bob")


def test_a_file_with_nothing_to_import_is_an_error(rules):
    Path("local.cf").write_text("ann@example.org\n")
    assert "welcomelist_from" in rules("import", "local.cf", code=65)


def test_rules_are_in_an_export_and_go_with_erase(rules, run):
    rules("allow", "example.org", "--user", "bob")
    rules("threshold", "0.99", "--user", "bob")
    listed = rules("list")
    run("lessons", "export", "--output", "backup")
    run("lessons", "erase", "--all")
    assert rules("list") == ""
    run("lessons", "import", "backup")
    assert rules("list") == listed


def test_a_running_daemon_has_a_new_rule(rules, url):
    """With Redis, the command runs on another host."""
    configure(store=url)
    address, raw = ("127.0.0.1", free_port()), letter("a@example.org")
    with daemon("--spamd", "{}:{}".format(*address)):
        assert probability(spamd(address, "PROCESS", raw).body) < 0.9
        rules("block", "example.org", "--state", "other" if url else "state")
        wait_until(lambda: probability(spamd(address, "PROCESS", raw).body) == 1)


def test_the_score_in_the_header_follows_the_users_threshold(rules):
    rules("threshold", "0.999", "--user", "bob")

    def score(user):
        tagged = hamwise("filter", "--user", user, stdin=letter("a@example.org")).stdout
        return float(re.search(rb"score=(\S+)", tagged)[1])

    assert score("ann") - score("bob") == pytest.approx(4.7, abs=0.11)


def test_the_automarkers_filter_loads_none_of_this():
    command = sys.executable, "-X", "importtime", "filter.py", "samples/ham-meeting.eml"
    imported = subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stderr
    assert b"scoring.scorer" in imported
    assert not re.search(rb"scoring\.(known|digests)|lessons\.(rules|sightings)|sqlite", imported)
