"""Looking things up in the history. A `user` of None stands for everybody; "" is the site.

It writes nothing, and a failure is a StoreError.
"""

import json
import math
import sqlite3
import time
from collections.abc import Sequence
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

from classifier.labels import Evidence
from milter.filtering.history import database
from milter.filtering.history.entry import Entry, Figures, Score
from milter.settings import Settings

DAY = 24 * 60 * 60
_COLUMNS = ", ".join(f"entries.{name}" for name in Entry._fields)
_LATEST = 20_000  # entries that the review queue and the scores are drawn from
_SUMS = "sum(messages), sum(spam), sum(rescued), sum(reported)"


class History:
    def __init__(self, settings: Settings) -> None:
        self._path = Path(settings.state, database.FILE)
        self._days = settings.history_days

    def search(
        self,
        text: str = "",
        *,
        user: str | None = None,
        verdict: str | None = None,
        corrected: bool = False,
        days: float | None = None,
        before: int | None = None,
        limit: int = 50,
    ) -> list[Entry]:
        """The latest first, from those with a lower id than `before`.

        Each word of `text` is looked for, in any case, within the sender, recipient, subject,
        Message-ID and queue id.
        """
        words = text.encode(errors="replace").decode().replace("\0", " ").casefold().split()[:10]
        pieces = [piece for word in words for piece in database.pieces_in(word)]
        tests: list[tuple[str, object]] = [("instr(entries.text, ?)", word) for word in words]
        if verdict:
            pieces.append(database.piece_for(f"verdict {verdict}"))
            tests.append(("verdict = ?", verdict))
        if corrected:
            tests.append(("taught NOT NULL AND (taught = 'spam') != (verdict = ?)", "spam"))
        if user is not None:
            pieces += [database.piece_for(f"user {user}")] * bool(pieces)
            tests.append(("user = ?", user))
        tables, order = "entries", "id"
        if pieces:
            tables, order = "pieces CROSS JOIN entries ON id = pieces.rowid", "pieces.rowid"
            tests.append(("pieces MATCH ?", database.matching(pieces)))
        if before is not None:
            tests.append((f"{order} < ?", before))
        with database.reading(self._path) as db:
            tests += (f"{order} >= ?", self._first(db, days)), ("+time >= ?", self._since(days))
            where = " AND ".join(test for test, _ in tests)
            query = f"SELECT {_COLUMNS} FROM {tables} WHERE {where} ORDER BY {order} DESC LIMIT ?"
            return _entries(db.execute(query, [*(value for _, value in tests), limit]))

    def review(
        self, user: str | None, threshold: float, *, offset: int = 0, limit: int = 50
    ) -> list[Entry]:
        """What nobody has labelled yet, the least certain first.

        Mail that a provider put in Junk, and that we think good, comes before all.
        """
        with database.reading(self._path) as db:
            latest, values = self._latest(db, "id, log_odds, verdict, action, taught", user)
            rows = db.execute(
                f"SELECT id FROM ({latest}) WHERE taught IS NULL AND log_odds NOT NULL ORDER BY "
                "action = 'provider' AND verdict != 'spam' DESC, abs(log_odds - ?), id DESC "
                "LIMIT ? OFFSET ?",
                [*values, math.log(threshold / max(1 - threshold, 1e-16)), limit, offset],
            ).fetchall()
            query = f"SELECT {_COLUMNS} FROM entries WHERE id = ?"
            return [entry for row in rows for entry in _entries(db.execute(query, row))]

    def scores(self, user: str | None, days: float) -> list[Score]:
        """Of each entry that has one, the latest first."""
        columns = """id, log_odds, verdict, taught, instr(reasons, '["rule",') > 0"""
        with database.reading(self._path) as db:
            latest, values = self._latest(db, columns, user, days)
            return [Score(*row) for row in db.execute(latest, values) if row[1] is not None]

    def entry(self, id: int) -> Entry | None:
        with database.reading(self._path) as db:
            query = f"SELECT {_COLUMNS} FROM entries WHERE id = ? AND time >= ?"
            return next(iter(_entries(db.execute(query, (id, self._since())))), None)

    def features(self, id: int) -> bytes | None:
        """What a correction needs, unless the size cap has taken it."""
        query = "SELECT packed FROM features WHERE id = (SELECT features FROM entries WHERE id = ?)"
        with database.reading(self._path) as db:
            packed: bytes | None = (db.execute(query, [id]).fetchone() or [None])[0]
            return packed

    def daily(self, user: str | None, days: int) -> dict[date, Figures]:
        """Each of the last days in UTC, today last."""
        today = int(time.time() // DAY)
        query = f"SELECT day, {_SUMS} FROM days WHERE day > ? AND user = ifnull(?, user) GROUP BY 1"
        with database.reading(self._path) as db:
            found = {row[0]: Figures(*row[1:]) for row in db.execute(query, (today - days, user))}
        return {
            datetime.fromtimestamp(day * DAY, UTC).date(): found.get(day, Figures())
            for day in range(today - days + 1, today + 1)
        }

    def users(self, days: int) -> dict[str, Figures]:
        query = f"SELECT user, {_SUMS} FROM days WHERE day > ? GROUP BY user"
        with database.reading(self._path) as db:
            rows = db.execute(query, [time.time() // DAY - days])
            return {row[0]: Figures(*row[1:]) for row in rows}

    def _since(self, days: float | None = None) -> float:
        return time.time() - DAY * min(self._days, math.inf if days is None else days)

    def _first(self, db: sqlite3.Connection, days: float | None) -> int:
        """Below this id all is too old. Workers write in turns, so ids only nearly follow time."""
        query = "SELECT id FROM entries WHERE time >= ? ORDER BY time LIMIT 5000"
        first: int = db.execute(f"SELECT min(id) FROM ({query})", [self._since(days)]).fetchone()[0]
        return first or 2**62

    def _latest(
        self, db: sqlite3.Connection, columns: str, user: str | None, days: float | None = None
    ) -> tuple[str, Sequence[object]]:
        whose, users = ("", []) if user is None else ("AND user = ?", [user])
        chosen = f"WHERE id >= ? AND +time >= ? {whose} ORDER BY id DESC LIMIT ?"
        return f"SELECT {columns} FROM entries {chosen}", [
            self._first(db, days),
            self._since(days),
            *users,
            _LATEST,
        ]


def _entries(rows: sqlite3.Cursor) -> list[Entry]:
    def entry(row: tuple[Any, ...]) -> Entry:
        *start, reasons, words, taught = row
        terms = [Evidence(*term) for term in json.loads(reasons)]
        return Entry._make((*start, terms, list(map(tuple, json.loads(words))), taught))

    return list(map(entry, rows))
