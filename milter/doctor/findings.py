"""What a check is given, and what it reports."""

from typing import Literal, NamedTuple

from classifier.errors import HamwiseError
from milter.settings import Settings
from milter.settings.addresses import Address


class Site(NamedTuple):
    """The set-up as it is in force: a running daemon's doors count before the settings file's."""

    settings: Settings
    doors: dict[str, list[Address]]
    pid: int  # the daemon's, or 0


class Finding(NamedTuple):
    level: Literal["ok", "warn", "fail"]
    text: str
    remedy: str = ""


def ok(text: str) -> Finding:
    return Finding("ok", text)


def warn(text: str, remedy: str) -> Finding:
    return Finding("warn", text, remedy)


def fail(text: str, remedy: str) -> Finding:
    return Finding("fail", text, remedy)


def from_error(error: Exception) -> Finding:
    if isinstance(error, HamwiseError) and error.remedy:
        return fail(error.cause, error.remedy)
    return fail(str(error), "mend the file or the setting")


def is_loopback(host: str) -> bool:
    return host in ("localhost", "::1") or host.startswith("127.")


def reaches(target: Address, listener: Address) -> bool:
    """Whether a client on this host that connects to `target` comes to `listener`."""
    if isinstance(target, str) or isinstance(listener, str):
        return target == listener
    hosts = {target[0], listener[0]}
    by_name = "localhost" in hosts and all(map(is_loopback, hosts))
    to_any = listener[0] in ("0.0.0.0", "::") and is_loopback(target[0])
    return target[1] == listener[1] and (len(hosts) == 1 or by_name or to_any)
