"""Checks of the IMAP accounts. Each is signed in to once, and nothing is changed."""

import os
from collections.abc import Iterator
from shlex import quote

from classifier.corpus.folders import Role
from classifier.errors import HamwiseError
from milter.doctor.findings import Finding, Site, fail, from_error, ok, warn
from milter.doctor.local import account as daemon_account
from milter.doctor.local import may
from milter.mailboxes.imap import connection
from milter.mailboxes.imap.server import Server
from milter.settings.accounts import Account


def check(site: Site) -> Iterator[Finding]:
    for account in site.settings.imap:
        try:
            yield from _check(site, account)
        except HamwiseError as error:
            yield from_error(error)


def _check(site: Site, account: Account) -> Iterator[Finding]:
    client = connection.signed_in(account)
    try:
        with connection.explained(account.server):
            server = Server(client)
            junk = [one.name for one in server.folders(site.settings) if one.role is Role.JUNK]
            moves = client.has_capability("MOVE") or client.has_capability("UIDPLUS")
    finally:
        connection.close(client)
    how = "at once" if server.can_idle else "by polling"
    yield ok(f"{account.server}: mail is judged {how}, and spam goes to {(*junk, 'a new Junk')[0]}")
    if not moves:
        text = f"{account.server} cannot move mail, so spam is copied and marked as deleted"
        yield warn(text, "have your mail program hide or expunge deleted mail")
    if file := account.password_file:
        if not may(site, "-r", file):
            name = daemon_account(site).pw_name
            yield fail(f"{name} cannot read {file}", f"chgrp {name} and chmod g+r the file")
        if os.stat(file).st_mode & 0o004:
            yield warn(f"anyone may read {file}", f"chmod o-r {quote(file)}")
