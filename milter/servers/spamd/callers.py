"""Whose lessons a spamd client may use. Its User header is only a claim.

On a Unix socket the kernel says which account is calling. Over TCP nothing does.
"""

import os
import pwd
import socket
import struct
from typing import NamedTuple

from milter.filtering.screening import Screener

_CREDENTIALS = struct.Struct("iII")  # process, user, group


class Caller(NamedTuple):
    user: str  # whose lessons count; "" for the site's alone
    may_teach: bool
    # An account could teach itself that its own spam is ham, and send the sealed copy to others.
    # And any caller could write Received lines that prove a sender. None: no seal at all.
    seal_for: str | None = ""


def account_of(connection: socket.socket) -> int | None:
    if connection.family != socket.AF_UNIX:
        return None
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    uid: int = _CREDENTIALS.unpack(credentials)[1]
    return uid


def identify(uid: int | None, claim: str, screener: Screener) -> Caller:
    settings, users = screener.settings, screener.users
    if uid is None:
        return Caller(claim, True) if settings.spamd_tell_over_tcp else Caller("", False, None)
    if uid in (0, os.geteuid()):  # these can read the store anyway
        return Caller(claim, True)
    try:
        account = pwd.getpwuid(uid).pw_name
    except KeyError:
        return Caller("", False, None)
    if account in settings.spamd_trusted_accounts:
        return Caller(claim, True)
    # Exim and others name a user such as "nobody", so a false claim is still scored.
    own = users.name(account)
    return Caller(account, bool(own) and users.name(claim or account) == own, own or None)
