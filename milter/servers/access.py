"""Who may connect to a door."""

from classifier.mail.route import Hop
from milter.senders.origin import within
from milter.settings import Settings


def allowed(peername: object, settings: Settings) -> bool:
    """Whether the peer, as `getpeername` gives it, is in `allowed_networks`.

    A Unix socket's peer is allowed, since the socket's mode let it in. None, which asyncio
    gives for a peer that has already gone, is not.
    """
    if isinstance(peername, tuple):
        return within(peername[0], settings.allowed_networks)
    return peername is not None


def is_own_server(peername: object, settings: Settings) -> bool:
    """Whether a peer that was let in is believed about where its mail came from."""
    if not isinstance(peername, tuple):
        return True
    host = peername[0].removeprefix("::ffff:")
    return Hop(host).nearby or within(host, settings.trusted_networks)
