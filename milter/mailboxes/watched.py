"""The mailboxes that the settings name, of every kind, for reading each of them once."""

import pwd
from collections.abc import Callable, Iterator
from contextlib import suppress
from difflib import get_close_matches
from functools import partial
from typing import NamedTuple

from classifier.corpus.document import Document
from classifier.corpus.sources import Sources
from classifier.errors import SettingsError, UsageError
from milter.mailboxes.maildir import homes
from milter.settings import Settings
from milter.settings.accounts import Account


class Watched(NamedTuple):
    name: str
    user: str
    documents: Callable[[], Iterator[Document]]
    authserv_id: str = ""  # of the provider that hosts it


def mailboxes(settings: Settings, user: str | None = None) -> list[Watched]:
    """All of them, or one user's. Raises HamwiseError if there are none."""
    homes.check(settings)
    if not (found := _all(settings)):
        raise SettingsError("the settings name no mailbox that exists", "set maildir, or [[imap]]")
    if user is None:
        return found
    name = settings.users().name(user)
    if own := [mailbox for mailbox in found if mailbox.user == name]:
        return own
    raise UsageError(f"no watched mailbox maps to the user {name!r}", _hint(name, found))


def account_at(settings: Settings, url: str) -> Watched:
    from milter.mailboxes.imap.documents import account_named

    return _of_account(settings, account_named(settings, url))


def doubt_about(settings: Settings, user: str) -> str:
    """Why lessons for this user may never count, or "" if they will."""
    users, found = settings.users(), _all(settings)
    name = users.name(user)
    if name in {mailbox.user for mailbox in found} | set(map(users.name, settings.aliases)):
        return ""
    if not found:
        if "@" in name or settings.local_domains:
            return ""
        with suppress(KeyError, ValueError):
            pwd.getpwnam(name)  # as spamc and procmail name their users
            return ""
    what = "no watched mailbox or alias" if found else "no address, alias or account"
    return (
        f"{what} maps to the user {name!r}, so these lessons count only where that very name is "
        f"given; {_hint(name, found)}"
    )


def _hint(name: str, found: list[Watched]) -> str:
    if not found:
        return "give the whole address, or set local_domains"
    known = sorted({mailbox.user for mailbox in found} - {""})
    if not known:
        return "the watched mailbox teaches the site, so leave out --user"
    return f"the nearest that does is {get_close_matches(name, known, 1, 0)[0]!r}"


def _all(settings: Settings) -> list[Watched]:
    return [
        Watched(home.path, home.user, partial(_in_maildir, settings, home))
        for home in homes.find(settings).values()
    ] + [_of_account(settings, account) for account in settings.imap]


def _of_account(settings: Settings, account: Account) -> Watched:
    def documents() -> Iterator[Document]:
        from milter.mailboxes.imap import documents  # imapclient is slow to import

        for one in documents.documents(settings, account):
            yield one._replace(filed=one.filed and one.filed._replace(hosted=True))

    return Watched(
        str(account.server), settings.users().name(account.owner), documents, account.authserv_id
    )


def _in_maildir(settings: Settings, home: homes.Home) -> Iterator[Document]:
    from milter.mailboxes.maildir.disk import Disk

    Disk(home).close()  # it refuses a link that a user has laid to somebody else's mail
    return Sources(settings.junk_folders, settings.trash_folders).documents([home.path])
