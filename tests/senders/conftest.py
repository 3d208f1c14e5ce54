import pytest

from milter.filtering.screening import Screener
from milter.settings import Settings
from tests.senders.world import BANK_HOST, LIST_HOST, RELATIVE_HOST, STRANGER_HOST
from tests.support.dns import dns_server
from tests.support.signing import publish


@pytest.fixture
def dns():
    with dns_server() as server:
        publish(server, "bank.example", f"ip4:{BANK_HOST} -all", "p=reject")
        publish(server, "family.example", f"ip4:{RELATIVE_HOST} ~all", "p=none")
        publish(server, "lists.example", f"ip4:{LIST_HOST} -all")
        publish(server, "evil.example", f"ip4:{STRANGER_HOST} -all")
        yield server


@pytest.fixture
def screener_with(dns):
    def make(**settings):
        return Screener(Settings(**{"model": "none", "dns": dns.address, **settings}))

    return make


@pytest.fixture
def found(screener_with):
    """The proof and the terms that a mailbox door finds for a message."""

    def find(raw, screener=None, **settings):
        screened = (screener or screener_with(**settings)).judge(raw, ["bob"], door="test")
        assert screened.error is None
        proof, terms = screened.scores.mail.checks[0]
        return proof, *(term.text for term in terms)

    return find
