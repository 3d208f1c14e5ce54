"""Postfix, the daemon and Dovecot together: trust goes to a sender, and never to a forger.

The model is blank, and a blocklist names most hosts. So their mail is junked unless the sender's
standing or a rule speaks for it, and mail from CLEAN_HOST is kept unless they speak against it.
"""

from itertools import count

import pytest

from tests.senders.world import BANK, BANK_HOST, LIST_HOST, STRANGER_HOST, letter
from tests.support.daemon import daemon
from tests.support.dns import dns_server
from tests.support.doors import GTUBE
from tests.support.dovecot import dovecot
from tests.support.postfix import postfix
from tests.support.programs import free_port, hamwise, wait_until
from tests.support.signing import arc_sealed, publish

CLEAN_HOST = "192.0.2.80"
ALICE, BOB, CAROL = (f"{name}@example.org" for name in ("alice", "bob", "carol"))


class Site:
    def __init__(self, mta, store, served):
        self.mta, self.store, self.served = mta, store, served
        self.numbers = count()

    def rules(self, *arguments):
        hamwise("rules", *arguments, "--config", self.served.config)

    def send(self, author, host, to=(BOB,), through=None, login="", **content):
        """The folder in which the watcher leaves it, for each recipient."""
        self.name = f"<{next(self.numbers)}@mail.example>"
        headers = f"Message-ID: {self.name}\n" + content.pop("headers", "")
        raw = letter(author, headers=headers, **content).replace(BOB.encode(), to[0].encode(), 1)
        sender = author.rpartition("<")[2].strip(">")
        self.mta.send_from(host, through(raw) if through else raw, to, sender, login)
        return " ".join([self.settled(user) for user in to])

    def settled(self, user):
        """The watcher takes mail in order, so it has seen this once it has junked a later one."""
        wait_until(lambda: self.folder(user, self.name))
        later = f"<{next(self.numbers)}@mail.example>"
        self.store.deliver(user, f"Message-ID: {later}\nSubject: Later\n\n".encode() + GTUBE)
        wait_until(lambda: self.folder(user, later) == "Junk")
        return wait_until(lambda: self.folder(user, self.name))

    def folder(self, user, name):
        for path in self.store.maildir(user).glob("**/[nc][eu][wr]/*"):
            try:
                if f"Message-ID: {name}".encode() in path.read_bytes():
                    return "Junk" if ".Junk" in path.parts else "INBOX"
            except FileNotFoundError:
                return None
        return None

    def move(self, source, target, user=BOB):
        with self.store.imap(user) as client:
            client.select(source)
            [uid] = client.uid("SEARCH", "HEADER", "Message-ID", self.name)[1]
            assert client.uid("MOVE", uid, target)[0] == "OK"


@pytest.fixture
def site():
    port = free_port()
    with dns_server() as dns, dovecot() as store:
        for domain, host in ("bank", BANK_HOST), ("friend", BANK_HOST), ("shop", CLEAN_HOST):
            publish(dns, f"{domain}.example", f"ip4:{host} -all", "p=reject")
        publish(dns, "lists.example")
        for host in BANK_HOST, STRANGER_HOST:
            dns.add(f"{host.rpartition('.')[2]}.2.0.192.hosts.example", "A", "127.0.0.2")
        for user in ALICE, BOB, CAROL:
            with store.imap(user) as client:
                client.create("Junk")
        settings = {
            "model": "none",
            "dns": dns.address,
            "local_domains": ["example.org"],
            "maildir": [f"{store.mail}/example.org/*/Maildir"],
            "blocklists": [{"zone": "hosts.example", "weight": 4}],
        }
        main = f"virtual_transport = lmtp:inet:127.0.0.1:{store.lmtp_port}\n"
        main += (
            "relay_domains = friend.example\ntransport_maps = inline:{friend.example=discard:}\n"
        )
        with (
            daemon("--milter", port, settings=settings) as served,
            postfix("milter", ports={10027: port}, main=main) as mta,
        ):
            yield Site(mta, store, served)
        assert not store.complaints()


def test_rules_hold_for_the_sender_and_not_for_a_forger(site):
    assert site.send(BANK, BANK_HOST) == "Junk"
    site.rules("allow", "bank.example", "--user", "bob")
    wait_until(lambda: site.send(BANK, BANK_HOST) == "INBOX")
    assert site.send(BANK, STRANGER_HOST) == "Junk"
    assert site.send(BANK, STRANGER_HOST, headers="List-Post: <mailto:a@b.example>\n") == "Junk"
    # The milter gave one verdict for both, with neither's rules.
    assert site.send(BANK, BANK_HOST, (BOB, CAROL)) == "INBOX Junk"


def test_our_own_mail_is_kept_and_whom_we_write_to_is_trusted(site):
    friend = "pat@friend.example"
    assert site.send(ALICE, STRANGER_HOST, login="alice", text=GTUBE.decode()) == "INBOX"
    assert site.send(friend, BANK_HOST, [ALICE]) == "Junk"
    sent = letter(ALICE, headers="Message-ID: <sent@example.org>\n").replace(
        b"bob@example.org", friend.encode()
    )
    site.mta.send_from(STRANGER_HOST, sent, [friend], ALICE, "alice")
    wait_until(lambda: site.send(friend, BANK_HOST, [ALICE]) == "INBOX")
    assert site.send(friend, STRANGER_HOST, [ALICE]) == "Junk"
    assert site.send(friend, BANK_HOST, [CAROL]) == "Junk"
    reply = "In-Reply-To: <sent@example.org>\n"
    assert site.send(BANK, BANK_HOST, [ALICE], headers=reply) == "INBOX"


def test_one_rescue_keeps_a_sender_out_and_two_reports_keep_one_in(site):
    assert site.send(f"Alerts <{BANK}>", BANK_HOST) == "Junk"
    site.move("Junk", "INBOX")
    other = {"subject": "Card", "text": "We have sent you a new one."}
    wait_until(lambda: site.send(f"Cards <{BANK}>", BANK_HOST, **other) == "INBOX")
    assert site.send(f"Alerts <{BANK}>", STRANGER_HOST) == "Junk"

    for subject, text in ("Quick call", "Are you free on Monday?"), ("Leads", "Grow with us."):
        if site.send("sam@shop.example", CLEAN_HOST, subject=subject, text=text) == "INBOX":
            site.move("INBOX", "Junk")
    wait_until(
        lambda: site.send("sam@shop.example", CLEAN_HOST, subject="Hi", text="So?") == "Junk"
    )


def test_reporting_a_forgery_does_not_junk_the_genuine_mail(site):
    offer = {"subject": "Your order", "text": "Your parcel of garden tools is on its way. " * 5}
    listed = "List-Post: <mailto:a@b.example>\n"  # by which the forgery reaches the inbox
    assert site.send("orders@shop.example", LIST_HOST, headers=listed, **offer) == "INBOX"
    site.move("INBOX", "Junk")
    wait_until(
        lambda: site.send("orders@shop.example", LIST_HOST, headers=listed, **offer) == "Junk"
    )
    assert site.send("orders@shop.example", CLEAN_HOST, **offer) == "INBOX"


def test_a_rescue_teaches_the_forwarder(site):
    def forwarded(raw):
        return arc_sealed(raw, "lists.example", "dmarc=pass header.from=friend.example")

    site.rules("allow", "friend.example", "--user", "bob")
    assert site.send("pat@friend.example", STRANGER_HOST, through=forwarded) == "Junk"
    site.move("Junk", "INBOX")
    other = {"subject": "Picnic", "text": "Bring plates.", "through": forwarded}
    wait_until(lambda: site.send("kim@friend.example", STRANGER_HOST, **other) == "INBOX")
    other.pop("through")
    assert site.send("kim@friend.example", STRANGER_HOST, **other) == "Junk"
