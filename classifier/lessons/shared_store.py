"""A store that several hosts keep alike through Redis.

Each host has all the lessons on its own disk, and Redis only carries changes between them. So a
Redis that is down delays the others' lessons, and one that loses data is filled again. A change
leaves the outbox only once it has come back in the feed, which proves that Redis had it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from classifier.lessons.changes import COLUMNS, Caps
from classifier.lessons.exchange import Exchange, News
from classifier.lessons.records import whole
from classifier.lessons.store import Store
from classifier.private import locked, make_file

_AT_ONCE = 256  # changes in one request to Redis


class SharedStore(Store):
    shared = True

    def __init__(self, state: str | Path, caps: Caps, url: str) -> None:
        super().__init__(state, caps)
        self._exchange = Exchange(url)
        self._joined = False

    def sync(self) -> None:
        """Raises UnavailableError if Redis fails. What was exchanged by then is kept."""
        with self._alone():
            self._join()
            self._receive()
            if self._send():
                self._receive()
        self.publisher.publish()

    def ping(self) -> None:
        self._exchange.ping()

    def close(self) -> None:
        self._exchange.close()

    def _join(self) -> None:
        """Before Redis is asked, so that what is erased from now on is erased here too."""
        if not self._joined:
            with self._transaction():
                self._joined = True

    def _receive(self) -> None:
        with self.database.reading() as db:
            (cursor,) = db.execute("SELECT cursor FROM sharing").fetchone() or [b""]
        while news := self._exchange.news(cursor):
            if news.cursor == cursor:
                return
            self._take(news, is_everything=False)
            cursor = news.cursor
        self._take(self._exchange.everything(), is_everything=True)

    def _take(self, news: News, is_everything: bool) -> None:
        if news.dropped:  # first, since a host that was behind may have added one of them again
            with self._transaction() as editor:
                sql = "DELETE FROM outbox WHERE stamp = ? AND obsolete"
                editor.db.executemany(sql, zip(news.dropped))
        for stamps in _pages(sorted(news.added)):
            with self.database.reading() as db:
                held = "SELECT 1 FROM changes WHERE stamp = ?"
                unknown = [stamp for stamp in stamps if not db.execute(held, [stamp]).fetchone()]
            if unknown and (changes := self._exchange.fetch(unknown)):
                with self._transaction() as editor:
                    for change in changes:
                        editor.merge(change)
        with self._transaction() as editor:
            if is_everything:  # whatever Redis lacks stays in the outbox
                editor.db.execute("INSERT OR IGNORE INTO outbox SELECT stamp, 0 FROM changes")
            sql = "DELETE FROM outbox WHERE stamp = ? AND NOT obsolete"
            editor.db.executemany(sql, zip(news.added))
            editor.db.execute("UPDATE sharing SET cursor = ?", [news.cursor])

    def _send(self) -> bool:
        """Returns whether there was anything."""
        with self.database.reading() as db:
            outbox = db.execute("SELECT stamp, obsolete FROM outbox ORDER BY stamp").fetchall()
        for stamps in _pages([stamp for stamp, obsolete in outbox if not obsolete]):
            with self.database.reading() as db:
                marks = ",".join("?" * len(stamps))
                query = f"SELECT {COLUMNS}, checksum FROM changes WHERE stamp IN ({marks})"
                changes = [one for row in db.execute(query, stamps) if (one := whole(row))]
            self._exchange.send(changes, [])
        # Last, so that Redis never drops a change before it has the one that overrules it.
        for stamps in _pages([stamp for stamp, obsolete in outbox if obsolete]):
            self._exchange.send([], stamps)
        return bool(outbox)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """The daemon and a command must not move the cursor at once."""
        path = self.database.path.with_suffix(".lock")
        with self.database.explained():
            make_file(path)
            with locked(path):
                yield


def _pages(stamps: Sequence[bytes]) -> Iterator[Sequence[bytes]]:
    return (stamps[at : at + _AT_ONCE] for at in range(0, len(stamps), _AT_ONCE))
