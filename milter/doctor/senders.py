"""Checks of `dns` and `blocklists`. They ask only the server that `dns` names."""

import asyncio
from collections.abc import Iterator
from typing import TYPE_CHECKING

from milter.doctor.findings import Finding, Site, fail, ok, warn
from milter.settings import Settings
from milter.settings.blocklists import Blocklist

if TYPE_CHECKING:
    from milter.senders.resolver import Resolver

# What each zone must list, and must not (RFC 5782, 5).
_TEST_ENTRIES = {"clients": ("2.0.0.127", "1.0.0.127"), "domains": ("test", "invalid")}
_OWN_RESOLVER = (
    "most lists refuse public resolvers: run your own, such as Unbound, and set dns to it"
)


def check(site: Site) -> Iterator[Finding]:
    settings = site.settings
    if settings.dns:
        yield from asyncio.run(_findings(settings))
    elif settings.blocklists:
        yield warn("blocklists are set, but with no dns they are not asked", 'set dns = "system"')


async def _findings(settings: Settings) -> list[Finding]:
    from milter.senders.resolver import NoAnswer, Resolver

    resolver = Resolver(settings.dns)
    try:
        await resolver.ask("_dmarc.example.com", "TXT")  # "no such name" is an answer too
    except NoAnswer as error:
        text = f"dns = {settings.dns!r} gives no answer: {error}"
        return [fail(text, "start that server or correct dns; senders go unverified meanwhile")]
    zones = await asyncio.gather(*(_zone(resolver, zone) for zone in settings.blocklists))
    return [ok(f"dns = {settings.dns!r} answers"), *zones]


async def _zone(resolver: "Resolver", blocklist: Blocklist) -> Finding:
    from milter.senders.blocklists import answers_for
    from milter.senders.resolver import NoAnswer

    name = f"the blocklist {blocklist.zone}"
    try:
        listed, unlisted = [
            await answers_for(resolver, blocklist, key) for key in _TEST_ENTRIES[blocklist.lists]
        ]
    except NoAnswer as error:
        return fail(f"{name} cannot be used: {error}", _OWN_RESOLVER)
    if unlisted:
        return fail(f"{name} lists what none may list", "it may have closed down: remove it")
    if not listed:
        text = f"{name} does not list its test entry for {blocklist.lists}"
        return fail(text, f"check its zone and lists; {_OWN_RESOLVER}")
    if not any(map(blocklist.counts, listed)):
        text = f"{name} answers {', '.join(listed)} for its test entry, which does not count"
        return warn(text, "compare its answers with the list's own documentation")
    return ok(f"{name} lists its test entry")
