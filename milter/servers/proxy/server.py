"""Opening the SMTP and LMTP doors. A missing or unusable `relay` raises SettingsError."""

import os
import socket
from pathlib import Path

from classifier.errors import SettingsError
from milter.filtering.screening import Screener
from milter.mailboxes.maildir import writing
from milter.servers.connections import Listening
from milter.servers.door import Door
from milter.servers.proxy.delivery import MaildirTarget
from milter.servers.proxy.relay import Relay
from milter.servers.proxy.session import LmtpSession, Session, SmtpSession
from milter.servers.proxy.target import Target
from milter.settings import Settings
from milter.settings.addresses import Hop, parse_relay
from milter.teaching.teacher import Teacher


class Proxy(Listening):
    def __init__(self, name: str, screener: Screener, teacher: Teacher | None) -> None:
        super().__init__(name, screener, teacher)
        self._settings = screener.settings
        self._target = target_for(self._settings)

    def target(self) -> Target:
        """The target under the settings now in force."""
        if (settings := self.screener.settings) is not self._settings:
            old, self._target, self._settings = self._target, target_for(settings), settings
            old.close()
        return self._target

    async def close(self) -> None:
        try:
            await super().close()
        finally:
            self._target.close()


async def open_smtp(
    listener: socket.socket, screener: Screener, teacher: Teacher | None = None
) -> Door:
    """The `teacher` hears whom users write to."""
    return await _open(Proxy("smtp", screener, teacher), SmtpSession, listener)


async def open_lmtp(listener: socket.socket, screener: Screener) -> Door:
    return await _open(Proxy("lmtp", screener, None), LmtpSession, listener)


async def _open(proxy: Proxy, session: type[Session], listener: socket.socket) -> Door:
    name, own = proxy.name, listener.getsockname()
    place = parse_relay(proxy.screener.settings.relay)
    # Only a certain loop stops the start; `hamwise doctor` finds the likely ones too.
    if isinstance(place, Hop) and place.address == (own[:2] if isinstance(own, tuple) else own):
        raise SettingsError(f"relay: {place} is hamwise's own {name} door", "name the next server")
    return await proxy.open(listener, lambda door: session(door, door.target))


def target_for(settings: Settings) -> Target:
    """Raises SettingsError if `relay` is missing, malformed or a Maildir that we cannot use."""
    if not settings.relay:
        raise SettingsError("relay is not set", "say where tagged mail goes with --relay TARGET")
    try:
        place = parse_relay(settings.relay)
    except ValueError as error:
        raise SettingsError(f"relay {error}, not {settings.relay!r}") from error
    if isinstance(place, Hop):
        return Relay(place, settings.hostname, settings.relay_timeout)
    _check_maildir(place)
    return MaildirTarget(place)


def _check_maildir(folder: Path) -> None:
    try:
        writing.create(folder)
    except OSError as error:
        raise SettingsError(f"relay: cannot make the Maildir {folder}: {error.strerror}") from error
    if not all(os.access(folder / part, os.W_OK | os.X_OK) for part in ("tmp", "new")):
        raise SettingsError(f"relay: cannot write to {folder}", "run hamwise as its owner")
