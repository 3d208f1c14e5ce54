"""Checks of `relay`. A server is greeted and left: it is given no sender and no recipient."""

import asyncio
import os
from collections.abc import Iterator
from pathlib import Path

from milter.doctor.findings import Finding, Site, fail, ok, reaches, warn
from milter.doctor.local import account, may
from milter.servers.proxy.client import HopError, connect
from milter.settings.addresses import Hop, parse_relay

_PATIENCE = 10  # seconds


class NextHop:
    def __init__(self) -> None:
        self.lacks_smtputf8 = False  # for the checks of Postfix

    def check(self, site: Site) -> Iterator[Finding]:
        proxies = [*site.doors.get("smtp", []), *site.doors.get("lmtp", [])]
        if not site.settings.relay:
            if proxies:
                yield fail("relay is not set", "set it to the server or Maildir for tagged mail")
            return
        place = parse_relay(site.settings.relay)
        if isinstance(place, Path):
            nearest = next(p for p in (place / "new", place, *place.parents) if os.path.exists(p))
            yield self._writable(site, nearest, f"mail goes to the Maildir {place}")
        elif any(reaches(place.address, listener) for listener in proxies):
            yield fail(f"{place} is hamwise's own door: a loop", "set relay to the return port")
        else:
            yield from self._server(site, place)

    def _server(self, site: Site, hop: Hop) -> Iterator[Finding]:
        try:
            extensions = asyncio.run(_greet(hop, site.settings.hostname))
        except HopError as error:
            yield fail(f"{hop} {error}", "start it or correct relay; mail is deferred meanwhile")
            return
        self.lacks_smtputf8 = "SMTPUTF8" not in extensions
        text = f"{hop} answers, with{'out' * self.lacks_smtputf8} SMTPUTF8"
        yield self._writable(site, hop.address, text) if isinstance(hop.address, str) else ok(text)
        if hop.lmtp and "smtp" in site.doors:
            text = "SMTP in front of LMTP takes one recipient at a time"
            yield warn(text, "use the lmtp door, or a recipient limit of 1")

    @staticmethod
    def _writable(site: Site, path: str | Path, good: str) -> Finding:
        if may(site, "-w", path):
            return ok(good)
        text = f"{account(site).pw_name} cannot write to {path}"
        return fail(text, "give it to that account or its group")


async def _greet(hop: Hop, hostname: str) -> set[str]:
    link = await connect(hop, hostname, _PATIENCE)
    link.quit()
    return set(link.extensions)
