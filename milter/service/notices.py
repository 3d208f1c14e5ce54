"""Telling systemd how the daemon is doing: sd_notify(3). Without systemd this does nothing."""

import logging
import os
import socket

log = logging.getLogger(__name__)


def notify(*lines: str) -> None:
    path = os.environ.get("NOTIFY_SOCKET")
    if not path:
        return
    address = "\0" + path[1:] if path.startswith("@") else path
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto("\n".join(lines).encode(), socket.MSG_DONTWAIT, address)
    except OSError as error:
        log.warning("cannot notify systemd at %s: %s", path, error)


def watchdog_interval() -> float | None:
    """Seconds between the signs of life that systemd wants, if it wants any."""
    microseconds = os.environ.get("WATCHDOG_USEC")
    if not microseconds or os.environ.get("WATCHDOG_PID", str(os.getpid())) != str(os.getpid()):
        return None
    return int(microseconds) / 1e6 / 3
