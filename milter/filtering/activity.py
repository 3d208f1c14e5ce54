"""Daily counts of verdicts and corrections, kept in the state folder for `hamwise status`.

Counting is never worth a failed delivery or lesson, so writing does not raise. The file holds
numbers only and grows by a few rows a day.
"""

import sqlite3
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from classifier.errors import StoreError
from classifier.mail import verdicts
from classifier.private import make_file

_FILE = "activity-1.sqlite"  # the number is the format's version
_SCHEMA = """CREATE TABLE IF NOT EXISTS counts (
    day INTEGER, event TEXT, count INTEGER, PRIMARY KEY (day, event)) WITHOUT ROWID"""
_ADD = (
    "INSERT INTO counts VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET count = count + excluded.count"
)


def add(state: str, counts: Mapping[str, int]) -> bool:
    """Add to today's counts. False if they could not be written."""
    rows = [(_today(), event, count) for event, count in counts.items() if count]
    if not rows:
        return True
    try:
        make_file(Path(state, _FILE))
        with _opened(Path(state, _FILE)) as database:
            database.executemany(_ADD, rows)
    except (sqlite3.Error, OSError):
        return False
    return True


def count_corrections(state: str, label: str, marks: Iterable[verdicts.Mark | None]) -> None:
    """Count the messages that we had flagged and are now ham, or had not and are now spam."""
    given = [mark.verdict for mark in marks if mark and mark.verdict != "unscored"]
    wrong = sum((verdict == "spam") != (label == "spam") for verdict in given)
    add(state, {f"corrected to {label}": wrong})


def recent(state: str, days: int | None = None) -> Counter[str]:
    """The counts of the last `days` days in UTC, today included, or else of all time."""
    path = Path(state, _FILE)
    query = "SELECT event, sum(count) FROM counts WHERE day > ? GROUP BY event"
    try:
        if not path.exists():
            return Counter()
        with _opened(path) as database:
            return Counter(dict(database.execute(query, [_today() - days if days else 0])))
    except (sqlite3.Error, OSError) as error:
        raise StoreError(f"cannot read {path}: {error}", "it may be deleted") from error


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    if path.is_symlink():  # root must not be led to write elsewhere
        raise OSError("it is a link")
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(_SCHEMA)
        yield database


def _today() -> int:
    return int(time.time() // (24 * 60 * 60))
