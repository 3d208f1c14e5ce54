"""Getting past a message that breaks its fetch, so that it cannot stop an account for good."""

import logging
from collections import Counter

from classifier.text import printable
from milter.mailboxes.imap import connection, fetching
from milter.mailboxes.imap.fetching import Fetched
from milter.mailboxes.imap.server import Server

log = logging.getLogger(__name__)

# After one failure a message is fetched alone; after so many, plainly; and then not at all.
_PLAINLY, _GIVEN_UP = 2, 5


class Stumbles:
    """It outlives the connections, since a failure ends one."""

    def __init__(self) -> None:
        self._failures = Counter[tuple[str, int]]()
        self._too_much: set[tuple[str, int]] = set()

    def messages(self, server: Server, folder: str, uids: list[int]) -> dict[int, Fetched]:
        """From that folder, which is open."""
        suspects = [uid for uid in uids if self._failures[folder, uid]]
        found = self._fetch(server, folder, [uid for uid in uids if uid not in suspects])
        for uid in suspects:
            if (failures := self._failures[folder, uid]) < _GIVEN_UP:
                found |= self._fetch(server, folder, [uid], plain=failures >= _PLAINLY)
            else:
                log.error("%s;UID=%d cannot be fetched, and is left alone", printable(folder), uid)
        for uid in found:
            del self._failures[folder, uid]
        return found

    def in_full(self, server: Server, folder: str, uid: int, limit: int) -> Fetched | None:
        """A large message of that folder, which is open. None after one failure."""
        if (folder, uid) in self._too_much:
            return None
        self._too_much.add((folder, uid))
        fetched = fetching.in_full(server.client, uid, limit)
        self._too_much.remove((folder, uid))
        return fetched

    def _fetch(
        self, server: Server, folder: str, uids: list[int], *, plain: bool = False
    ) -> dict[int, Fetched]:
        try:
            return dict(server.messages(uids, plain=plain))
        except Exception as error:
            if not connection.is_busy(error):
                self._failures.update((folder, uid) for uid in uids)
            raise
