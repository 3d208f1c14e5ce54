"""What we ask of an IMAP server, and the one thing that we do there: move a message.

Folders are opened read-only but for a move, and messages are fetched with PEEK, so nothing is
marked as read. Failures are IMAPClient's, for `connection.explained` to put into words.
"""

import select
from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import Any, NamedTuple

from imapclient import IMAPClient

from classifier.corpus.folders import Role, is_within, role
from milter.mailboxes.imap import fetching
from milter.settings import Settings

INBOX = "INBOX"
_AT_ONCE = 500  # UIDs in one command; RFC 7162, section 4, asks for lines under 8,192 bytes
_SEARCHED_AT_ONCE = 50_000  # imaplib takes no line over a megabyte
_NAMING = "BODY.PEEK[HEADER.FIELDS (MESSAGE-ID DATE FROM TO SUBJECT RECEIVED)]"


class ImapFolder(NamedTuple):
    name: str
    role: Role


class Selected(NamedTuple):
    validity: int  # when it changes, all UIDs that we know of the folder are void
    size: int
    next_uid: int  # 0 if the server does not say
    modseq: int  # 0 without CONDSTORE


class Listed(NamedTuple):
    uid: int
    key: bytes  # the same for all copies of one delivery
    flags: list[str]
    delivered: float


class Server:
    def __init__(self, client: IMAPClient) -> None:
        self.client = client
        self.can_idle: bool = client.has_capability("IDLE")
        self._counts_changes = client.has_capability("CONDSTORE")
        if self._counts_changes and client.has_capability("ENABLE"):
            client.enable("CONDSTORE")
        self._folder: str | None = None  # the one that is open
        self._selected = Selected(0, 0, 0, 0)
        self._own, self._others = ("", "/"), list[str]()
        if client.has_capability("NAMESPACE"):
            own, *others = client.namespace()
            self._own = own[0] if own else self._own
            self._others = [prefix for some in others for prefix, _ in some or () if prefix]

    def folders(self, settings: Settings) -> list[ImapFolder]:
        """The account's own: the inbox, Junk with the one to file into first, and the rest."""
        ranked = []
        for attributes, delimiter, name in self.client.list_folders():
            said = {attribute.lower() for attribute in attributes}
            if said & {b"\\noselect", b"\\nonexistent"} or name.startswith(tuple(self._others)):
                continue
            if name.upper() == INBOX:
                continue
            path = name.removeprefix(self._own[0]).replace((delimiter or b"/").decode(), "/")
            use = role(path, settings.junk_folders, settings.trash_folders, attributes)
            chosen = any(is_within(path, named) for named in settings.junk_folders[:1])
            rank = use is not Role.JUNK, not chosen, b"\\junk" not in said, len(name), name
            ranked.append((rank, ImapFolder(name, use)))
        return [ImapFolder(INBOX, Role.ORDINARY), *(folder for _, folder in sorted(ranked))]

    def make_junk(self, settings: Settings) -> None:
        prefix, delimiter = self._own
        name = prefix + (*settings.junk_folders, "Junk")[0].strip("./").replace(
            "/", delimiter or "/"
        )
        self.client.create_folder(name)
        self.client.subscribe_folder(name)

    def status(self, folder: str) -> str:
        """Changes whenever the folder does; without CONDSTORE, not with every flag."""
        items = ["MESSAGES", "UIDNEXT", "UIDVALIDITY", "UNSEEN"]
        items += ["HIGHESTMODSEQ"] * self._counts_changes
        if self._folder == folder:
            self.open(INBOX)  # RFC 3501, 6.3.10: not of the folder that is open
        return repr(sorted(self.client.folder_status(folder, items).items()))

    def open(self, folder: str, *, writing: bool = False) -> Selected:
        """Afresh, so that the server shows the folder as it is now. A large one takes a while."""
        self._folder = None
        found = self.client.select_folder(folder, readonly=not writing)
        counts = found[b"EXISTS"], found.get(b"UIDNEXT", 0), found.get(b"HIGHESTMODSEQ", 0)
        self._folder, self._selected = folder, Selected(found[b"UIDVALIDITY"], *counts)
        return self._selected

    def enter(self, folder: str) -> Selected:
        """As `open`, but a folder that is open stays so, and its counts may be out of date."""
        return self._selected if self._folder == folder else self.open(folder)

    def latest(self, opened: Selected, most: int) -> list[int]:
        """The highest UIDs of the open folder, in order."""
        starts = range(max(1, opened.size - most + 1), opened.size + 1, _SEARCHED_AT_ONCE)
        spans = (f"{start}:{min(start + _SEARCHED_AT_ONCE - 1, opened.size)}" for start in starts)
        return sorted({uid for span in spans for uid in self.client.search([span])})

    def since(self, first: int) -> list[int]:
        """The UIDs from `first` on, in order."""
        uids: list[int] = []
        last = max(self.client.search(["UID", "*"]), default=0)
        # UIDs may be sparse, so a wide span need not mean a long answer.
        step = max(_SEARCHED_AT_ONCE, (last - first) // 100)
        for start in range(first, last + 1, step):
            uids += self.client.search(["UID", f"{start}:{min(start + step - 1, last)}"])
        return sorted(uids)

    def changed(self, first: int, modseq: int) -> list[int]:
        uids: list[int] = self.client.search(["UID", f"{first}:*", "MODSEQ", str(modseq + 1)])
        return uids

    def listed(self, uids: Sequence[int]) -> Iterator[Listed]:
        for uid, items in self._fetch(uids, [_NAMING, "FLAGS", "INTERNALDATE"]):
            fields = next((v for k, v in items.items() if k.startswith(b"BODY[")), None)
            if fields is not None:  # else it has been expunged meanwhile
                # Servers fold lines in their own ways.
                key = sha256(b"".join(fields.split())).digest()[:16]
                date = items.get(b"INTERNALDATE")
                yield Listed(uid, key, _flags(items), date.timestamp() if date else 0)

    def flags(self, uids: Sequence[int]) -> dict[int, list[str]]:
        return {uid: _flags(items) for uid, items in self._fetch(uids, ["FLAGS"])}

    def headers(self, uids: Sequence[int]) -> list[bytes]:
        fetched = self._fetch(uids, [f"BODY.PEEK[HEADER]<0.{fetching.MAX_HEAD}>"])
        return [head for _, items in fetched if (head := items.get(b"BODY[HEADER]<0>"))]

    def messages(
        self, uids: Sequence[int], *, plain: bool = False
    ) -> Iterator[tuple[int, fetching.Fetched]]:
        """Those that are still there, in order."""
        sizes = {
            uid: items.get(b"RFC822.SIZE", 0) for uid, items in self._fetch(uids, ["RFC822.SIZE"])
        }
        return fetching.fetch(self.client, sizes, plain=plain)

    def move(self, uid: int, target: str, *, copied: bool = False) -> None:
        """From the folder that is open for writing. `copied`: an earlier try got that far."""
        if self.client.has_capability("MOVE") and not copied:
            self.client.move([uid], target)
            return
        if not copied:
            self.client.copy([uid], target)
        self.client.add_flags([uid], ["\\Deleted"], silent=True)
        # A plain EXPUNGE would also destroy what the user has marked and may yet want back.
        if self.client.has_capability("UIDPLUS"):
            self.client.uid_expunge([uid])

    def idle(self, seconds: float, wake: int) -> None:
        """Waits for news of the open folder, or until the descriptor `wake` can be read."""
        self.client.idle()
        if not self.client.idle_check():
            poll = select.poll()
            for descriptor in self.client.socket().fileno(), wake:
                poll.register(descriptor, select.POLLIN)
            poll.poll(1000 * seconds)
        self.client.idle_done()

    def _fetch(
        self, uids: Sequence[int], items: list[str]
    ) -> Iterator[tuple[int, dict[bytes, Any]]]:
        for at in range(0, len(uids), _AT_ONCE):
            yield from self.client.fetch(uids[at : at + _AT_ONCE], items).items()


def _flags(items: dict[bytes, Any]) -> list[str]:
    """A keyword of digits alone is parsed as a number."""
    flags = (flag for flag in items.get(b"FLAGS", ()) if isinstance(flag, bytes))
    return sorted({flag.decode(errors="replace").lower() for flag in flags} - {"\\recent"})
