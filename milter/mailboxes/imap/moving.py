"""Moving one message of an account into or out of Junk, at a person's word."""

import time
from contextlib import closing

from classifier.corpus.folders import Role
from milter.mailboxes.imap import connection
from milter.mailboxes.imap.record import Record, Stay, path_of
from milter.mailboxes.imap.server import ImapFolder, Server
from milter.settings import Settings
from milter.settings.accounts import Account


def move(settings: Settings, account: Account, identity: bytes, to_junk: bool) -> bool | None:
    """Whether it had to be moved; None if it is not there. Raises HamwiseError.

    From Junk it goes to the inbox, or back to where an earlier call found it.
    """
    if not path_of(settings.state, account).exists():
        return None
    with closing(Record(settings.state, account)) as record:
        if not (stays := record.of_identity(identity)):
            return None
        client = connection.signed_in(account)
        try:
            with connection.explained(account.server):
                return _move(settings, Server(client), record, stays, to_junk)
        finally:
            connection.close(client)


def _move(
    settings: Settings, server: Server, record: Record, stays: list[Stay], to_junk: bool
) -> bool | None:
    """The record may be behind, as when a move is undone at once, so the server has the say."""
    folders = server.folders(settings)
    names = {folder.name for folder in folders}
    filed = [s for s in stays if s.copy.role.wanted or s.copy.role is Role.JUNK]
    found = [
        (stay, uid)
        for stay in reversed(filed)
        if stay.went is None and stay.folder in names and (uid := _uid(server, record, stay))
    ]
    if not (sources := [one for one in found if one[0].copy.role.wanted == to_junk]):
        return False if found else None
    source, uid = sources[0]
    target = _junk(settings, server, folders) if to_junk else _way_back(folders, filed, source)
    if server.open(source.folder, writing=True).validity != _validity(record, source):
        return None
    record.announce_move(source.key, target)
    server.move(uid, target.name)
    if source.uid is None:  # nobody will see it there now
        record.save(source._replace(went=time.time()))
    return True


def _uid(server: Server, record: Record, stay: Stay) -> int | None:
    if server.open(stay.folder).validity != _validity(record, stay):
        return None
    uids = [stay.uid] if stay.uid else server.since(record.folders()[stay.folder].next_uid)
    if not stay.uid:  # it may have been seen to arrive since we read the record
        uids += [s.uid for s in record.of(stay.key) if s.id == stay.id and s.uid]
    there = (one for one in server.listed(uids) if "\\deleted" not in one.flags)
    return next((one.uid for one in there if one.key == stay.key), None)


def _validity(record: Record, stay: Stay) -> int | None:
    known = record.folders().get(stay.folder)
    return known.validity if known else None


def _junk(settings: Settings, server: Server, folders: list[ImapFolder]) -> ImapFolder:
    if not any(folder.role is Role.JUNK for folder in folders):
        server.make_junk(settings)
        folders = server.folders(settings)
    return folders[1]


def _way_back(folders: list[ImapFolder], stays: list[Stay], source: Stay) -> ImapFolder:
    wanted = {folder.name: folder for folder in folders if folder.role.wanted}
    before = stays[: stays.index(source)] if source.mover == "hamwise" else []
    return next((wanted[s.folder] for s in reversed(before) if s.folder in wanted), folders[0])
