"""Moving one message of an account to Junk or to the inbox, at a person's word."""

from contextlib import closing

from classifier.corpus.folders import Role
from milter.mailboxes.imap import connection
from milter.mailboxes.imap.record import Record, path_of
from milter.mailboxes.imap.server import Server
from milter.settings import Settings
from milter.settings.accounts import Account


def move(settings: Settings, account: Account, identity: bytes, to_junk: bool) -> bool | None:
    """Whether it had to be moved; None if it is not there. Raises HamwiseError."""
    if not path_of(settings.state, account).exists():
        return None
    with closing(Record(settings.state, account)) as record:
        stays = [stay for stay in record.of_identity(identity) if stay.uid and stay.went is None]
        junk = [stay for stay in stays if stay.copy.role is Role.JUNK]
        wanted = [stay for stay in stays if stay.copy.role.wanted]
        if not (sources := wanted if to_junk else junk):
            return False if junk or wanted else None
        source, known = sources[0], record.folders().get(sources[0].folder)
        client = connection.signed_in(account)
        try:
            with connection.explained(account.server):
                server = Server(client)
                inbox, *others = server.folders(settings)
                if to_junk and not (others and others[0].role is Role.JUNK):
                    server.make_junk(settings)
                    inbox, *others = server.folders(settings)
                valid = (
                    known and server.open(source.folder, writing=True).validity == known.validity
                )
                if not (valid and source.uid and server.flags([source.uid])):
                    return None
                target = others[0] if to_junk else inbox
                record.announce_move(source.key, target)
                server.move(source.uid, target.name)
        finally:
            connection.close(client)
    return True
