"""The digests of one state folder: a bounded cache of them for scoring, and keeping them fresh.

A digest that cannot be read counts as absent. Threads may share the cache.
"""

import os
import threading
from contextlib import suppress
from typing import TYPE_CHECKING

from classifier.lessons import digest
from classifier.lessons.digest import Digest
from classifier.lessons.users import SITE

if TYPE_CHECKING:
    from classifier.lessons.publishing import Publisher

_ROOM = 2 * 1024 * 1024  # bytes of files


class Digests:
    """If it is `read_only`, those that the state folder lacks are made in memory."""

    def __init__(self, state: str, read_only: bool) -> None:
        self._state, self._read_only = state, read_only
        self._folder = os.path.join(state, digest.FOLDER)
        self._cached: dict[str, tuple[str, tuple[int, int], Digest]] = {}  # least recent first
        self._size = 0
        self._unpublished: dict[str, Digest] = {}
        self._publisher: Publisher | None = None
        self._lock = threading.Lock()

    def known(self, user: str) -> list[Digest]:
        """Those that exist, the user's before the site's."""
        with self._lock:
            return list(filter(None, map(self._digest, (SITE,) if user == SITE else (user, SITE))))

    def is_behind(self) -> bool:
        taught = digest.changed(os.path.join(self._state, "lessons.db"))
        return taught != digest.changed(os.path.join(self._folder, digest.CHECKED))

    def refresh(self) -> None:
        from classifier.lessons.publishing import Publisher  # the pipe filter seldom needs SQLite
        from classifier.lessons.records import Records

        self._publisher = self._publisher or Publisher(Records(self._state))
        if self._read_only:
            self._unpublished = {
                user: Digest(user, data) for user, data in self._publisher.missing()
            }
        else:
            self._publisher.publish()

    def _digest(self, user: str) -> Digest | None:
        """As it is on disk now, whichever process wrote it."""
        if user in self._unpublished:
            return self._unpublished[user]
        path, version, found = self._cached.pop(user, None) or ("", None, None)
        self._size -= found.size if found else 0
        path = path or f"{self._folder}/{digest.file_name(user)}"
        if not (found or os.access(path, os.F_OK, effective_ids=True)):
            return None  # a failed stat would cost far more
        try:
            facts = os.stat(path)
            if not found or version != (facts.st_ino, facts.st_mtime_ns):
                with open(path, "rb") as file:
                    found = Digest(user, file.read())
        except OSError:
            return None
        except ValueError:  # so that the next refresh makes it again
            for damaged in () if self._read_only else (path, f"{self._folder}/{digest.CHECKED}"):
                with suppress(OSError):
                    os.unlink(damaged)
            return None
        # The last one stays in any case, or a large site's would be read for each message.
        while len(self._cached) > 1 and self._size + found.size > _ROOM:
            self._size -= self._cached.pop(next(iter(self._cached)))[2].size
        self._cached[user] = path, (facts.st_ino, facts.st_mtime_ns), found
        self._size += found.size
        return found
