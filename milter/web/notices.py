"""The news of a change, which the next page shows, and the way to undo that change.

Both are kept in memory alone: an undo holds the lessons that it would put back, and those must not
outlive `lessons erase` in a file of their own.
"""

import secrets
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

UNDO_SECONDS = 15 * 60
_MOST_PER_SESSION = 10

Undo = Callable[[], str]  # says what it did


class Notice(NamedTuple):
    title: str
    text: str
    id: str
    undo: Undo | None
    expires: float


class Notices:
    def __init__(self) -> None:
        self._kept: dict[str, list[Notice]] = {}  # by session, the latest last
        self._unseen: set[str] = set()
        self._lock = threading.Lock()

    def leave(self, session: str, title: str, text: str = "", undo: Undo | None = None) -> None:
        now = time.monotonic()
        notice = Notice(title, text, secrets.token_hex(8), undo, now + UNDO_SECONDS)
        with self._lock:
            self._kept = {key: kept for key, kept in self._kept.items() if kept[-1].expires > now}
            self._kept[session] = [*self._kept.get(session, []), notice][-_MOST_PER_SESSION:]
            self._unseen = self._unseen & self._kept.keys() | {session}

    def take(self, session: str) -> Notice | None:
        """The latest, once."""
        with self._lock:
            if session not in self._unseen:
                return None
            self._unseen.remove(session)
            return self._kept[session][-1]

    def take_undo(self, session: str, id: str) -> Undo | None:
        """Once, and only for the session that made the change."""
        with self._lock:
            kept = self._kept.get(session, [])
            for place, notice in enumerate(kept):
                if notice.id == id and notice.expires > time.monotonic():
                    kept[place] = notice._replace(undo=None)
                    return notice.undo
        return None
