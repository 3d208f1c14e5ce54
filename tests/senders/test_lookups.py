"""Blocklists, the cache, and what a failing DNS server may cost."""

import asyncio
import subprocess
import sys

import pytest

from classifier.labels import Evidence
from classifier.scoring.authentication import sentence
from milter.doctor import senders as doctor
from milter.doctor.findings import Site
from milter.senders import blocklists, verifier
from milter.senders.checking import Senders
from milter.settings import Settings
from milter.settings.blocklists import Blocklist
from tests.senders.world import AUNT, BANK_HOST, STRANGER_HOST, arrived, letter
from tests.support.programs import ROOT
from tests.support.signing import publish, signed

ZONES = (
    Blocklist("hosts.example", answers=("127.0.0.2-127.0.0.4",)),
    Blocklist("links.example", "domains"),
)
GENUINE = arrived(signed(letter(), "bank.example"), BANK_HOST)


def listings(results):
    return [text for text in results if " in " in text]


@pytest.mark.parametrize(
    ("answers", "counts"),
    [
        (["127.0.0.3"], True),
        (["127.0.0.10"], False),
        (["127.0.0.1"], False),
        (["127.255.255.254"], False),
        (["127.0.0.2", "198.51.100.1"], False),
    ],
)
def test_only_the_listed_answers_count(found, dns, answers, counts):
    dns.add("66.2.0.192.hosts.example", "A", *answers)
    results = found(arrived(letter(), STRANGER_HOST), blocklists=ZONES)
    assert listings(results) == ["192.0.2.66 in hosts.example"] * counts


def test_a_zone_of_domains_has_one_voice(found, dns):
    for domain in "pills.example", "loans.example":
        dns.add(f"{domain}.links.example", "A", "127.0.0.2")
    raw = letter(AUNT, "See https://bank.example@a.b.pills.example/x and www.loans.example.")
    assert listings(found(raw, blocklists=ZONES)) == ["pills.example in links.example"]
    said = sentence(Evidence("blocklist", "pills.example in links.example", 3))
    assert said == "It links to pills.example, which is on the blocklist links.example."


def test_links_are_read_as_a_browser_would():
    text = '<a href="http://P&#105;lls.example:80/">x</a> http://bücher.example http://192.0.2.1/'
    raw = letter(text=text, headers="Content-Type: text/html; charset=utf-8\n")
    assert blocklists.linked_domains(raw) == ["pills.example", "xn--bcher-kva.example"]


def test_look_ups_are_bounded(found, dns):
    links = " ".join(f"http://shop{n}.example" for n in range(500))
    forged = b"".join(
        b"DKIM-Signature: v=1; d=bank.example; s=%d; b=; h=from\r\n" % n for n in range(200)
    )
    publish(dns, "bank.example", "include:bank.example " * 50)
    assert found(arrived(forged + letter(text=links), BANK_HOST), blocklists=ZONES)[0] == "forged"
    assert len(dns.asked) <= 20


def test_answers_are_cached_and_shared(screener_with, dns):
    screener = screener_with(blocklists=ZONES)
    checks = Senders(screener.settings).checks([GENUINE] * 40)
    assert {one.proof for one in checks} == {"verified"}
    assert len(dns.asked) == len(set(dns.asked)) == 4


def test_an_answer_is_not_kept_past_its_time(found, screener_with, dns):
    dns.ttl, screener, raw = 0, screener_with(), arrived(letter(), BANK_HOST)
    assert found(raw, screener)[0] == "verified"
    publish(dns, "bank.example", "-all")
    assert found(raw, screener)[0] == "forged"


@pytest.mark.parametrize("fault", ["servfail", "refused", "silent"])
def test_a_failure_is_no_evidence_and_is_not_remembered(found, screener_with, dns, fault):
    dns.faults[""], screener = fault, screener_with(blocklists=ZONES)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(verifier, "SECONDS", 0.1)
        assert (
            found(GENUINE, screener) == found(arrived(letter(), STRANGER_HOST), screener) == ("",)
        )
    dns.faults.clear()
    assert found(GENUINE, screener)[0] == "verified"


def test_a_key_that_cannot_be_fetched_does_not_make_forwarded_mail_forged(found, dns):
    dns.faults["_domainkey.bank.example"] = "servfail"
    assert found(arrived(signed(letter(), "bank.example"), STRANGER_HOST)) == ("",)


async def test_a_silent_domain_holds_up_no_other_mail(screener_with, dns):
    dns.faults["family.example"], screener = "silent", screener_with()
    slow = [screener.screen_async(letter(AUNT), door="test") for _ in range(100)]
    slow = asyncio.gather(*slow)
    assert "sender=verified" in (await screener.screen_async(GENUINE, door="test")).headers[-1][1]
    assert not slow.done()
    assert all(outcome.verdict for outcome in await slow)


def test_with_no_dns_nothing_that_could_ask_is_imported():
    script = (
        "import sys; from milter.filtering.screening import Screener, Settings\n"
        "assert Screener(Settings(model='none')).screen(sys.stdin.buffer.read(), door='').verdict\n"
        "assert not {'dns', 'dkim', 'spf', 'asyncio'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], input=GENUINE, cwd=ROOT, check=True)


@pytest.mark.parametrize(
    ("records", "level", "text"),
    [
        ({"2.0.0.127": "127.0.0.2"}, "ok", "lists its test entry"),
        ({"2.0.0.127": "127.0.0.9"}, "warn", "does not count"),
        ({}, "fail", "does not list"),
        ({"2.0.0.127": "127.255.255.254"}, "fail", "answered 127.255.255.254"),
        ({"2.0.0.127": "127.0.0.2", "1.0.0.127": "127.0.0.2"}, "fail", "none may list"),
    ],
)
def test_doctor_tries_each_zones_test_entries(dns, records, level, text):
    dns.add("test.links.example", "A", "127.0.0.2")
    for key, answer in records.items():
        dns.add(f"{key}.hosts.example", "A", answer)
    server, hosts, links = doctor.check(Site(Settings(dns=dns.address, blocklists=ZONES), {}, 0))
    assert (server.level, hosts.level, links.level) == ("ok", level, "ok") and text in hosts.text


def test_doctor_names_a_server_that_refuses(dns):
    dns.faults[""] = "refused"
    [finding] = doctor.check(Site(Settings(dns=dns.address), {}, 0))
    assert finding.level == "fail" and dns.address in finding.text
