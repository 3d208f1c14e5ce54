"""The listening sockets: those that systemd passes, and those that the settings ask for.

A socket that cannot be had raises SettingsError, which names the door's setting.
"""

import errno
import os
import socket
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from classifier.errors import SettingsError
from milter.settings import Settings
from milter.settings.addresses import Address, parse_address
from milter.settings.schema import LISTENERS

Listeners = dict[str, list[socket.socket]]  # by door

_FIRST_PASSED = 3  # sd_listen_fds(3)
_BACKLOG = 1024
_REMEDIES = {
    errno.EADDRINUSE: "stop what listens there, or choose another address",
    errno.EACCES: "choose a port from 1024 up or a folder that you may write to, or let systemd"
    " open the socket",
    errno.ENOENT: "make its folder first",
    errno.EADDRNOTAVAIL: "choose an address of this host",
}


@contextmanager
def listening(settings: Settings) -> Iterator[Listeners]:
    """A socket from systemd takes the place of its door's setting."""
    with ExitStack() as stack:
        listeners: Listeners = {}
        for name, listener in _passed():
            stack.enter_context(listener)
            listeners.setdefault(_door_of(name, listener, settings), []).append(listener)
        for door in LISTENERS:
            text = getattr(settings, door)
            if not text or door in listeners:
                continue
            try:
                bound = _bound(parse_address(text), settings.socket_mode)
                listeners[door] = [stack.enter_context(bound)]
            except OSError as error:
                remedy = _REMEDIES.get(error.errno or 0, "choose another address")
                cause = error.strerror or error
                raise SettingsError(f"{door}: cannot listen on {text}: {cause}", remedy) from error
        yield listeners


def describe(listener: socket.socket) -> str:
    name = listener.getsockname()
    if not isinstance(name, tuple):
        return os.fsdecode(name)
    return f"[{name[0]}]:{name[1]}" if ":" in name[0] else f"{name[0]}:{name[1]}"


def _passed() -> Iterator[tuple[str, socket.socket]]:
    if os.environ.pop("LISTEN_PID", "") != str(os.getpid()):
        return
    names = dict(enumerate(os.environ.pop("LISTEN_FDNAMES", "").split(":")))
    for number in range(int(os.environ.pop("LISTEN_FDS", "0"))):
        yield names.get(number, ""), socket.socket(fileno=_FIRST_PASSED + number)


def _door_of(name: str, listener: socket.socket, settings: Settings) -> str:
    if name in LISTENERS:
        return name
    where = describe(listener)
    for door in LISTENERS:
        if (text := getattr(settings, door)) and parse_address(text) == parse_address(where):
            return door
    raise SettingsError(
        f"systemd passed a socket on {where} that belongs to no door",
        f"set its FileDescriptorName to one of {', '.join(LISTENERS)}",
    )


@contextmanager
def _bound(address: Address, mode: int) -> Iterator[socket.socket]:
    if isinstance(address, tuple):
        family, _, _, _, resolved = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)[0]
        with socket.socket(family) as listener:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(resolved)
            listener.listen(_BACKLOG)
            yield listener
        return
    _clear_stale(address)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        try:
            # Nobody can connect before listen(), so the mode is in force from the first client.
            os.chmod(address, mode)
            listener.listen(_BACKLOG)
            yield listener
        finally:
            with suppress(FileNotFoundError):
                os.unlink(address)


def _clear_stale(path: str) -> None:
    """Remove the socket that a killed daemon left, but no live one and no other kind of file."""
    if not os.path.lexists(path):
        return
    if not stat.S_ISSOCK(os.lstat(path).st_mode):
        raise FileExistsError(errno.EEXIST, "it exists and is not a socket")
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        if probe.connect_ex(path) == errno.ECONNREFUSED:
            os.unlink(path)
