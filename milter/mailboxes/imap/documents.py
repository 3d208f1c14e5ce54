"""An IMAP account as a source of documents, for `learn` and `evaluate`. It changes nothing."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, suppress

from imapclient import exceptions

from classifier.corpus.document import Document, Filed
from classifier.corpus.folders import Role
from classifier.errors import UsageError
from milter.mailboxes.imap import connection
from milter.mailboxes.imap.record import FOLLOWED, Record
from milter.mailboxes.imap.server import INBOX, ImapFolder, Server
from milter.settings import Settings
from milter.settings.accounts import Account, parse_imap
from milter.teaching.filing import Flags

_MOST = 5000  # messages; Gmail locks an account that downloads over 2,500 MB in a day
_OUR_VERDICT = b"X-Hamwise: spam\r\n"  # as in a Maildir, so that `learn` leaves it out


class _Spooled(Document):
    def read(self) -> bytes:
        assert self.span
        descriptor, offset, length = self.span
        return os.pread(int(descriptor), length, offset)


def account_named(settings: Settings, source: str) -> Account:
    """The account of the settings that has this URL."""
    with suppress(ValueError):
        wanted = parse_imap(source)
        for account in settings.imap:
            if (account.server.name, account.server.host) == (wanted.name, wanted.host):
                return account
    urls = ", ".join(account.url for account in settings.imap)
    remedy = f"name one of {urls}" if urls else "add it as [[imap]], as docs/imap.md shows"
    raise UsageError("the settings have no IMAP account with that URL", remedy)


def documents(settings: Settings, account: Account) -> Iterator[Document]:
    """Its latest mail, oldest first. Raises UnavailableError."""
    with connection.explained(account.server):
        try:
            return _visit(settings, account, plain=False)
        except exceptions.IMAPClientError as error:
            if connection.ends_all(error):
                raise
            return _visit(settings, account, plain=True)


def _visit(settings: Settings, account: Account, *, plain: bool) -> Iterator[Document]:
    client = connection.signed_in(account)
    try:
        return iter(_download(Server(client), settings, account, plain))
    finally:
        connection.close(client)


def _download(server: Server, settings: Settings, account: Account, plain: bool) -> list[Document]:
    dated: list[tuple[float, ImapFolder, int, Flags]] = []
    for folder in server.folders(settings):
        if folder.role.wanted or folder.role in (Role.JUNK, Role.SENT):
            try:
                uids = server.latest(server.open(folder.name), FOLLOWED)
            except exceptions.IMAPClientError as error:
                if connection.ends_all(error):
                    raise
                continue
            listed = (one for one in server.listed(uids) if "\\deleted" not in one.flags)
            dated += [(one.delivered, folder, one.uid, Flags.of(one.flags)) for one in listed]
    dated = sorted(dated, key=lambda one: one[0])[-_MOST:]
    with closing(Record(settings.state, account, scratch=True)) as record:
        junked = record.junked()
    found: dict[tuple[ImapFolder, int], tuple[str, int, int]] = {}
    with tempfile.TemporaryFile() as spool:  # it has no name, so no mail is ever left behind
        descriptor = str(os.dup(spool.fileno()))
        for folder in dict.fromkeys(one[1] for one in dated):
            server.open(folder.name)
            uids = [one[2] for one in dated if one[1] == folder]
            for uid, fetched in server.messages(uids, plain=plain):
                raw = _OUR_VERDICT * ((folder.name, uid) in junked) + fetched.raw
                found[folder, uid] = descriptor, spool.tell(), spool.write(raw)
    return [
        _document(account, folder, uid, flags, found[folder, uid])
        for _, folder, uid, flags in dated
        if (folder, uid) in found
    ]


def _document(
    account: Account, folder: ImapFolder, uid: int, flags: Flags, span: tuple[str, int, int]
) -> Document:
    inbox = folder.name == INBOX
    filed = Filed(folder.name, folder.role, inbox, flags.read, flags.handled, flags.junk)
    return _Spooled(f"{account.server}/{folder.name};UID={uid}", filed.label, None, filed, span)
