"""Changing the history: new verdicts, later corrections, and what has to go."""

import json
import sqlite3
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from classifier.errors import StoreError
from classifier.lessons.users import SITE
from milter.filtering.history import database
from milter.filtering.history.entry import MAILBOX_DOORS, Entry
from milter.filtering.history.reading import DAY
from milter.settings import Settings

_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode
_FEW, _EARLY_SECONDS = 20, 10
_AT_ONCE = 2000  # entries dropped in one transaction, so that readers need not wait long
_INSERT = f"INSERT INTO entries VALUES ({', '.join('?' * (len(Entry._fields) + 2))})"
_COUNT = (
    "INSERT INTO days VALUES (?, ?, ?, ?, 0, 0) ON CONFLICT DO UPDATE "
    "SET messages = messages + excluded.messages, spam = spam + excluded.spam"
)


class Judged(NamedTuple):
    entries: list[Entry]  # one for each user; their ids are not yet known
    features: bytes


class Moved(NamedTuple):
    """A message has been moved since its verdict."""

    user: str
    identity: bytes
    action: str


def add(settings: Settings, news: Sequence[Judged | Moved], patience: float = 30) -> None:
    """Raises StoreError."""
    with _editing(settings, patience) as db:
        fresh: list[Judged] = []
        for one in news:
            if isinstance(one, Moved) or one.entries[0].door in MAILBOX_DOORS:
                _insert(db, fresh)
                fresh = []
                if _amend(db, one):
                    continue
            if isinstance(one, Judged):
                fresh.append(one)
        _insert(db, fresh)
        _label(db, db.execute("SELECT * FROM early ORDER BY rowid").fetchall())
        db.execute("DELETE FROM early WHERE time < ?", [time.time() - _EARLY_SECONDS])


def note_lessons(
    settings: Settings, user: str, identities: Iterable[bytes], label: str | None
) -> None:
    """None is for a lesson that is forgotten. It never raises: the lesson matters more."""
    identities, whose = list(identities), None if user == SITE else user
    # A quick lesson may overtake the entry of its message. A bulk of them is about older mail.
    may_be_early = settings.history_days and 0 < len(identities) <= _FEW
    with suppress(StoreError, OSError):
        if may_be_early or database.exists(_path(settings)):
            with _editing(settings, 2) as db:
                lessons = [(whose, identity, label, time.time()) for identity in identities]
                _label(db, lessons)
                if may_be_early:
                    db.executemany("INSERT INTO early VALUES (?, ?, ?, ?)", lessons)


def erase(settings: Settings, user: str | None) -> int:
    """Removes all of a user's entries, or everybody's, and returns how many. Raises StoreError."""
    if not database.exists(_path(settings)):
        return 0
    with _editing(settings, 60) as db:
        count = _drop(db, "user = ifnull(?, user)", user)
        db.execute("DELETE FROM days WHERE user = ifnull(?, user)", [user])
        db.execute("DELETE FROM early")
        db.execute("DELETE FROM features WHERE id NOT IN (SELECT ifnull(features, 0) FROM entries)")
        db.execute("INSERT INTO pieces (pieces) VALUES ('optimize')")  # or pieces would remain
        return count


def trim(settings: Settings, patience: float = 30) -> bool:
    """Drops some of what is too old or too much, and says if it did. Raises StoreError."""
    path = _path(settings)
    if not database.exists(path):
        return False
    if not settings.history_days:
        path.unlink(missing_ok=True)
        return False
    since, cap = time.time() - settings.history_days * DAY, settings.max_history_mb * 2**20
    with database.reading(path) as db:
        old = db.execute("SELECT 1 FROM entries WHERE time < ?", [since]).fetchone()
    if not old and path.stat().st_size <= cap:
        return False
    with _editing(settings, patience) as db:
        entries, features = _span(db, "entries"), _span(db, "features")
        # Features are most of the size, and are needed only to correct recent mail.
        if old:
            chosen = "SELECT id FROM entries WHERE time < ? ORDER BY time LIMIT ?"
            _drop(db, f"id IN ({chosen})", since, _AT_ONCE)
        elif len(features) > len(entries) // 10:
            db.execute("DELETE FROM features WHERE id <= ?", [_oldest_part(features)])
        else:
            _drop(db, "id <= ?", _oldest_part(entries))
        first = "SELECT features FROM entries WHERE features NOT NULL ORDER BY id LIMIT 1"
        db.execute(f"DELETE FROM features WHERE id < ifnull(({first}), 1 << 62)")
        db.execute("DELETE FROM days WHERE day < ?", [since // DAY])
        db.execute("INSERT INTO pieces (pieces, rank) VALUES ('merge', -200)")
        # Each step of the statement frees one page, and Python takes only the first.
        for _ in range(db.execute("PRAGMA freelist_count").fetchone()[0]):
            db.execute("PRAGMA incremental_vacuum(1)")
    return bool(entries)


def _path(settings: Settings) -> Path:
    return Path(settings.state, database.FILE)


@contextmanager
def _editing(settings: Settings, patience: float) -> Iterator[sqlite3.Connection]:
    try:
        with database.writing(_path(settings), patience) as db:
            yield db
    except database.DamagedHistoryError as error:
        _path(settings).unlink(missing_ok=True)
        raise StoreError(f"{error.cause}, so the history starts afresh") from error


def _insert(db: sqlite3.Connection, news: list[Judged]) -> None:
    if not news:
        return
    last = "SELECT ifnull(max(seq), 0) FROM sqlite_sequence WHERE name = 'entries'"
    first = id = db.execute(last).fetchone()[0] + 1
    rows, messages, spam = [], Counter[tuple[int, str]](), Counter[tuple[int, str]]()
    add_features = "INSERT INTO features VALUES (NULL, ?)"
    for entries, packed in news:
        features = db.execute(add_features, [packed]).lastrowid if packed else None
        for entry in entries:
            reasons = _encode(entry.reasons), _encode(entry.words)
            rows.append((id, *entry[1:-3], *reasons, entry.taught, features, _text(entry)))
            id += 1
            messages[key := (int(entry.time // DAY), entry.user)] += 1
            spam[key] += entry.verdict == "spam"
    db.executemany(_INSERT, rows)
    db.execute(
        "INSERT INTO pieces (rowid, text) SELECT id, text FROM entries WHERE id >= ?", [first]
    )
    db.executemany(_COUNT, [(*key, count, spam[key]) for key, count in messages.items()])


def _amend(db: sqlite3.Connection, news: Judged | Moved) -> bool:
    """A message stands once, though the watcher sees it after another door. False if it is new."""
    later = news if isinstance(news, Moved) else news.entries[0]
    # A lone Maildir teaches the site, whoever the door took its mail to be for.
    copies = _copies(db, None if later.user == SITE else later.user, later.identity)
    if not copies:
        return False
    id, door = copies[0]
    if isinstance(later, Moved):
        db.execute("UPDATE entries SET action = ? WHERE id = ?", (later.action, id))
        return True
    if door == "watcher":  # it was delivered again
        return False
    (text,) = db.execute("SELECT text FROM entries WHERE id = ?", [id]).fetchone()
    db.execute("INSERT INTO pieces (pieces, rowid, text) VALUES ('delete', ?, ?)", (id, text))
    text = database.piece_for(f"verdict {later.verdict}") + text[3:]
    db.execute("INSERT INTO pieces (rowid, text) VALUES (?, ?)", (id, text))
    reasons = _encode(later.reasons), _encode(later.words)
    db.execute(
        "UPDATE entries SET verdict = ?, log_odds = ?, action = ?, reasons = ?, words = ?, "
        "text = ? WHERE id = ?",
        (later.verdict, later.log_odds, later.action, *reasons, text, id),
    )
    return True


def _label(
    db: sqlite3.Connection, lessons: Sequence[tuple[str | None, bytes, str | None, float]]
) -> None:
    """Each lesson counts for the entries that are older than it."""
    for user, identity, label, given in lessons:
        rows = [(label, id, given) for id, _ in _copies(db, user, identity)]
        db.executemany("UPDATE entries SET taught = ? WHERE id = ? AND time <= ?", rows)


def _copies(db: sqlite3.Connection, user: str | None, identity: bytes) -> list[tuple[int, str]]:
    """The id and door of each entry of the message, the latest first."""
    return db.execute(
        "SELECT id, door FROM pieces CROSS JOIN entries ON id = pieces.rowid WHERE pieces MATCH ? "
        "AND identity = ? AND user = ifnull(?, user) ORDER BY pieces.rowid DESC",
        (database.matching([database.piece_of(identity)]), identity, user),
    ).fetchall()


def _text(entry: Entry) -> str:
    """All that the entry is found by, the verdict first."""
    keys = database.piece_for(f"verdict {entry.verdict}") + database.piece_for(f"user {entry.user}")
    texts = entry.sender, entry.recipient, entry.subject, entry.message_id, entry.queue_id
    return keys + database.piece_of(entry.identity) + database.searchable(texts)


def _drop(db: sqlite3.Connection, condition: str, *values: object) -> int:
    chosen = f"FROM entries WHERE {condition}"
    db.execute(
        f"INSERT INTO pieces (pieces, rowid, text) SELECT 'delete', id, text {chosen}", values
    )
    return db.execute(f"DELETE {chosen}", values).rowcount


def _span(db: sqlite3.Connection, table: str) -> range:
    query = f"SELECT (SELECT min(id) FROM {table}), (SELECT max(id) FROM {table})"
    low, high = db.execute(query).fetchone()
    return range(low or 1, (high or 0) + 1)


def _oldest_part(ids: range) -> int:
    return ids.start + min(len(ids) // 50, _AT_ONCE)
