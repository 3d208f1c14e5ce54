"""Who may connect to a door."""

from functools import lru_cache
from ipaddress import IPv6Address, ip_address, ip_network

from milter.settings import Settings


def allowed(peername: object, settings: Settings) -> bool:
    """Whether the peer, as `getpeername` gives it, is in `allowed_networks`.

    A Unix socket's peer is allowed, since the socket's mode let it in. None, which asyncio
    gives for a peer that has already gone, is not.
    """
    if isinstance(peername, tuple):
        return _within(peername[0], settings.allowed_networks)
    return peername is not None


@lru_cache(maxsize=1024)
def _within(host: str, networks: tuple[str, ...]) -> bool:
    address = ip_address(host)
    if isinstance(address, IPv6Address) and address.ipv4_mapped:
        address = address.ipv4_mapped
    return any(address in ip_network(network, strict=False) for network in networks)
