"""Where a message entered the site, and whether our own people wrote it. Nothing here asks DNS.

Received lines are read from the top, for as long as a host that we trust wrote them.
"""

import os
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from classifier.features.domains import owner
from classifier.mail import route
from classifier.mail.route import Hop
from classifier.scoring.results import is_internal
from milter.settings import Settings

_AUTHENTICATED = re.compile(rb"with\s(?:ESMTPS?A|esmtps?a|UTF8SMTPS?A|utf8smtps?a)")
_TOP = 4096  # bytes, which hold the Received lines of the site's own servers
_MBOX_SENDER = re.compile(rb"From (\S{1,320}@\S{1,255}) ")


class Envelope(NamedTuple):
    """What a door knows of a message besides its bytes."""

    client: Hop | None = None  # as the mail server named it
    sender: str | None = None  # "" for a bounce
    login: str = ""  # of an authenticated submission
    stamped: bool = True  # the server's own Received line is in the message; a milter is shown none
    trusted: bool = True  # whoever handed it over is one of the site's servers
    leaving: Sequence[bool] = ()  # for each recipient, if the server has said where the mail goes
    outbound: bool = False  # this door also sees mail on its way out
    whole: bool = True  # we have all of it, and not just its start


NO_ENVELOPE = Envelope()


class Client(NamedTuple):
    address: str
    helo: str


def client_of(headers: route.Fields, envelope: Envelope, settings: Settings) -> Client | None:
    """The outside host that handed the message to the site, if that is known."""
    for hop in _believed(headers, envelope, settings):
        if hop.local or within(hop.address, settings.trusted_networks):
            continue
        if _is_address(hop.address) and not (hop.on_lan or hop.fetched or is_internal(hop)):
            return Client(hop.address, hop.helo)
    return None


def return_address(raw: bytes, headers: route.Fields, envelope: Envelope) -> str | None:
    if envelope.sender is not None:
        return envelope.sender
    for name, value in headers:
        if name == b"return-path":
            return route.text(value).strip("<> ")
    return found[1].decode(errors="replace") if (found := _MBOX_SENDER.match(raw)) else None


def submitter(raw: bytes, envelope: Envelope, settings: Settings) -> str | None:
    """If one of our people logged in to send it: the login name, or "" where that is not told."""
    if envelope.login:
        return envelope.login
    if not _AUTHENTICATED.search(raw, 0, _TOP):
        return None
    for hop in _believed(route.fields(raw), envelope, settings):
        # Mail in a mailbox may have been fetched from a provider, whose customers are not ours.
        if hop.authenticated and (envelope.sender is not None or is_ours(hop.by, settings)):
            return hop.login
    return None


def is_outgoing(
    raw: bytes, recipients: Sequence[str], envelope: Envelope, settings: Settings
) -> bool:
    """Whether it was written inside the site, as by a program, for someone outside."""
    if not envelope.outbound or (envelope.client and not _at_home(envelope.client, settings)):
        return False
    if envelope.leaving and not any(envelope.leaving):
        return False
    steps = _steps_at_home(route.hops(route.each_field(raw)), envelope, settings)
    server = next((hop.by for hop in steps if hop.by), "")
    abroad = [
        not is_ours(to.rpartition("@")[2], settings, server) and "@" in to for to in recipients
    ]
    if not steps or envelope.leaving:
        return bool(steps) and any(map(all, zip(abroad, envelope.leaving, strict=True)))
    # The server has not said which domains it hosts, so mail to any may be for a mailbox here.
    domain = (envelope.sender or "").rpartition("@")[2].lower()
    others = [not to.lower().endswith(f"@{domain}") for to in recipients]
    from_here = steps[0].local or is_ours(domain, settings, server)
    return from_here and any(map(all, zip(abroad, others, strict=True)))


def is_homemade(domain: str, headers: route.Fields, envelope: Envelope, settings: Settings) -> bool:
    """Whether it is from the site's own `domain`, and has never been outside."""
    steps = _steps_at_home(route.hops(headers), envelope, settings)
    return any(is_ours(domain, settings, hop.by) for hop in steps)


def is_ours(domain: str, settings: Settings, server: str = "") -> bool:
    """Whether the domain is the site's, as far as the settings and its hosts' names say."""
    names = (*settings.local_domains, settings.hostname or os.uname().nodename, server)
    return bool(domain) and owner(domain.lower())[0] in {owner(name.lower())[0] for name in names}


@lru_cache(maxsize=1024)
def within(host: str, networks: tuple[str, ...]) -> bool:
    from ipaddress import IPv6Address, ip_address, ip_network

    if not _is_address(host):
        return False
    address = ip_address(host)
    if isinstance(address, IPv6Address) and address.ipv4_mapped:
        address = address.ipv4_mapped
    return any(address in ip_network(network, strict=False) for network in networks)


@lru_cache(maxsize=1024)
def _is_address(host: str) -> bool:
    from ipaddress import ip_address

    try:
        ip_address(host)
    except ValueError:
        return False
    return True


def _steps_at_home(hops: Iterator[Hop], envelope: Envelope, settings: Settings) -> list[Hop]:
    """Its whole way, or nothing if one step was outside, as for relayed and fetched mail."""
    steps = []
    for hop in chain([envelope.client], hops) if envelope.client else hops:
        if not (envelope.trusted and _at_home(hop, settings)):
            return []
        steps.append(hop)
    return steps


def _at_home(hop: Hop, settings: Settings) -> bool:
    return not hop.fetched and (hop.nearby or within(hop.address, settings.trusted_networks))


def _believed(headers: route.Fields, envelope: Envelope, settings: Settings) -> Iterator[Hop]:
    """The steps that our own hosts tell of, back to the first client that is none of them."""
    if not envelope.trusted:
        return
    steps: Iterator[Hop] = route.hops(headers)
    if client := envelope.client:
        top = next(route.hops(headers), None) if envelope.stamped else None
        if top and top.address == client.address:  # the line says more of the same step
            next(steps)
            client = client._replace(protocol=top.protocol, login=top.login)
        steps = chain([client], steps)
    for hop in steps:
        yield hop
        if not (hop.local or within(hop.address, settings.trusted_networks)):
            return
