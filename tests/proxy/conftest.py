from contextlib import ExitStack

import pytest

from milter.filtering.screening import Screener
from milter.servers.proxy.server import open_lmtp, open_smtp
from milter.settings import Settings
from tests.support.clients import Smtp
from tests.support.doors import open_door
from tests.support.next_hop import next_hop


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def new_hop(stack):
    return lambda **options: stack.enter_context(next_hop(**options))


@pytest.fixture
def hop(new_hop):
    return new_hop()


@pytest.fixture
def proxy(stack):
    """Opens a door on the blank model, for which all mail is ham but the GTUBE string."""

    def open_proxy(relay, lmtp=False, unix=False, **settings):
        screener = Screener(Settings(model="none", relay=str(relay), **settings))
        opener = open_lmtp if lmtp else open_smtp
        door = stack.enter_context(open_door(opener, screener, unix=unix))
        door.client = lambda: stack.enter_context(Smtp(door.address, lmtp))
        door.seen = []
        screener.observers.append(door.seen.append)
        return door

    return open_proxy
