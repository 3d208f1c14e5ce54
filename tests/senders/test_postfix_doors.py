"""Each way in from real Postfix learns who the client was, and whose mail is our own."""

from contextlib import ExitStack, closing

import pytest

from milter.filtering.screening import Screener
from milter.servers.milter.server import open_milter
from milter.servers.proxy.server import open_lmtp, open_smtp
from milter.settings import Settings
from milter.settings.blocklists import Blocklist
from milter.teaching.teacher import Teacher
from tests.senders.world import BANK, BANK_HOST, STRANGER_HOST, letter, received
from tests.support.doors import GTUBE, open_door
from tests.support.next_hop import next_hop
from tests.support.postfix import postfix
from tests.support.programs import free_port, wait_until
from tests.support.signing import signed

ALICE, BOB, FRIEND = "alice@example.org", "bob@example.org", "friend@far.example"
SPAMMY = letter(ALICE, GTUBE.decode())


class Site:
    """Postfix with one door of ours. Mail to far.example leaves for `outside`."""

    def __init__(self, stack, way, dns):
        back, zones = free_port(), (Blocklist("hosts.example"),)
        self.outside, self.store = (stack.enter_context(next_hop(lmtp=b)) for b in (False, True))
        relay = self.store.url if way == "lmtp" else f"smtp://127.0.0.1:{back}"
        screener = Screener(Settings(model="none", dns=dns.address, blocklists=zones, relay=relay))
        self.way, self.seen = way, []
        screener.observers.append(self.seen.append)
        teacher = stack.enter_context(closing(Teacher(screener.settings, screener.scorer)))
        self.wrote, teacher.wrote = [], lambda user, raws: self.wrote.append(user)
        opener = {"milter": open_milter, "lmtp": open_lmtp}.get(way, open_smtp)
        door = stack.enter_context(open_door(opener, screener, *[teacher] * (way != "lmtp")))
        ports = dict.fromkeys((10024, 10025, 10027), door.address[1]) | {10026: back}
        far = self.outside.url.replace("//127.0.0.1", "[127.0.0.1]")
        main = (
            f"transport_maps = inline:{{far.example={far}}}\nnon_smtpd_milters = $smtpd_milters\n"
        )
        self.mta = stack.enter_context(postfix(way, ports=ports, main=main))

    def inbox(self, count):
        if self.way != "lmtp":
            return self.mta.wait_for(count, "bob")
        wait_until(lambda: len(self.store.received) >= count)
        return [one.message for one in self.store.received]

    def left(self, count):
        wait_until(lambda: len(self.outside.received) >= count)
        return [one.message for one in self.outside.received]


@pytest.fixture(params=["milter", "before-queue", "after-queue", "lmtp"])
def site(request, dns):
    with ExitStack() as stack:
        yield Site(stack, request.param, dns)


def test_the_client_is_checked(site, dns):
    dns.add("66.2.0.192.hosts.example", "A", "127.0.0.2")
    simply = {"canonicalize": (b"simple", b"simple")}
    folded = signed(letter(subject=" Two\n\tlines", text=".\n  dots "), "bank.example", **simply)
    forged = ("forged", "dmarc=fail", "spf=fail", "192.0.2.66 in hosts.example")
    cases = [
        (BANK_HOST, letter(), ("verified", "dmarc=pass", "spf=pass")),
        ("192.0.2.99", folded, ("verified", "dmarc=pass", "dkim=pass")),
        (STRANGER_HOST, received(BANK_HOST, how="ESMTPSA") + letter(), forged),
        ("127.0.0.1", received(STRANGER_HOST) + letter(), forged),  # a relay of ours
    ]
    for count, (client, raw, expected) in enumerate(cases, 1):
        site.mta.send_from(client, raw, [BOB], BANK)
        site.inbox(count)
        proof, terms = site.seen[-1].scores.mail.checks[0]
        assert (proof, *(term.text for term in terms)) == expected
    assert sum(b"; sender=forged" in copy for copy in site.inbox(4)) == 2


def test_our_own_peoples_mail_is_not_flagged_and_relayed_mail_is(site):
    site.mta.send_from(STRANGER_HOST, SPAMMY, [BOB], ALICE, login=ALICE)
    [copy] = site.inbox(1)
    assert b"X-Hamwise: ham; seal=" in copy and b"X-Spam" not in copy
    if site.way == "milter":
        assert wait_until(lambda: site.wrote) == [ALICE]

    site.mta.send(SPAMMY, [FRIEND], ALICE)
    site.mta.sendmail(SPAMMY, FRIEND, sender="www-data")
    assert not any(b"X-Spam" in copy for copy in site.left(2))

    fetched = b"Received: from imap.example.com [10.0.0.7] by home with IMAP (fetchmail)\r\n"
    for lines in received(STRANGER_HOST), fetched, b"":
        site.mta.send(lines + SPAMMY, [BOB], ALICE)
    assert sum(b"X-Spam-Flag: YES" in copy for copy in site.inbox(4)) == 3
    if site.way == "milter":
        site.mta.sendmail(received(STRANGER_HOST) + SPAMMY, BOB, sender=BANK)
        assert sum(b"X-Spam-Flag: YES" in copy for copy in site.inbox(5)) == 4
