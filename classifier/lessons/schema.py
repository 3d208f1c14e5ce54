"""The layout of the SQLite file, and the way to it from format 1."""

FORMAT = 2
APPLICATION = int.from_bytes(b"hamw")
_RANDOM = "random() & 0x7fffffffffffffff"


def _counted(row: str, sign: str) -> str:
    return f"""
        ham = ham {sign} ({row}.kind = 0 AND {row}.label = 'ham'),
        spam = spam {sign} ({row}.kind = 0 AND {row}.label = 'spam'),
        inferred = inferred {sign} ({row}.kind = 1), sent = sent {sign} ({row}.kind = 2),
        records = records {sign} 1, bytes = bytes {sign} ({row}.kind <= 1) * length({row}.excerpt),
        version = {_RANDOM}"""


# A summary that the triggers keep. `version` changes with every record, and `rewrites` with all
# but a lesson at the end of the log. Both are random, so that neither comes back.
_USERS = """CREATE TABLE users (
    user TEXT PRIMARY KEY, ham INTEGER, spam INTEGER, bytes INTEGER, rewrites INTEGER,
    inferred INTEGER, sent INTEGER, records INTEGER, version INTEGER) WITHOUT ROWID"""
_USERS_OF_1 = "*, 0 AS inferred, 0 AS sent, ham + spam AS records, rewrites + ham + spam AS version"
_AROUND_THE_TABLES = (
    "CREATE INDEX log ON changes (user, stamp, kind, label, said, names)",
    "CREATE INDEX unfinished ON changes (stamp) WHERE checksum IS NULL",
    f"""CREATE TRIGGER added AFTER INSERT ON changes WHEN new.label IS NOT NULL BEGIN
        INSERT OR IGNORE INTO users VALUES (new.user, 0, 0, 0, {_RANDOM}, 0, 0, 0, 0);
        UPDATE users SET {_counted("new", "+")},
            rewrites = CASE WHEN new.kind <= 1 AND EXISTS (
                SELECT 1 FROM changes
                WHERE user = new.user AND stamp > new.stamp AND kind <= 1 AND label NOT NULL
            ) THEN {_RANDOM} ELSE rewrites END
        WHERE user = new.user;
    END""",
    f"""CREATE TRIGGER removed AFTER DELETE ON changes WHEN old.label IS NOT NULL BEGIN
        UPDATE users SET {_counted("old", "-")},
            rewrites = CASE WHEN old.kind <= 1 THEN {_RANDOM} ELSE rewrites END
        WHERE user = old.user;
        DELETE FROM users WHERE user = old.user AND records = 0;
    END""",
    f"PRAGMA user_version = {FORMAT}",
)

CREATE = (
    # One row per Change.
    """CREATE TABLE changes (
        stamp BLOB NOT NULL UNIQUE, user TEXT NOT NULL, identity BLOB NOT NULL,
        label TEXT, excerpt BLOB NOT NULL, kind INTEGER NOT NULL, said INTEGER, names BLOB,
        checksum INTEGER, UNIQUE (user, identity))""",
    _USERS,
    # With Redis: the changes that it still has to get or to drop, and how far we have read.
    "CREATE TABLE outbox (stamp BLOB PRIMARY KEY, obsolete INTEGER NOT NULL) WITHOUT ROWID",
    "CREATE TABLE sharing (cursor BLOB NOT NULL)",
    f"PRAGMA application_id = {APPLICATION}",
    *_AROUND_THE_TABLES,
)

# The Editor of the same transaction fills in the rows, which it knows by the missing checksum.
MIGRATE_1 = (
    "DROP TRIGGER added",
    "DROP TRIGGER removed",
    "DROP INDEX log",
    "ALTER TABLE changes ADD kind INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE changes ADD said INTEGER",
    "ALTER TABLE changes ADD names BLOB",
    "ALTER TABLE changes ADD checksum INTEGER",
    "ALTER TABLE users RENAME TO users_1",
    _USERS,
    f"INSERT INTO users SELECT {_USERS_OF_1} FROM users_1",
    "DROP TABLE users_1",
    *_AROUND_THE_TABLES,
)

# Reading changes no file, so until the first write format 1 is seen through these.
VIEW_1 = (
    """CREATE TEMP VIEW changes AS
        SELECT *, 0 AS kind, 0 AS said, NULL AS names, NULL AS checksum FROM main.changes""",
    f"CREATE TEMP VIEW users AS SELECT {_USERS_OF_1} FROM main.users",
)

RECOUNT = (
    "DELETE FROM users",
    f"""INSERT INTO users SELECT
        user, sum(kind = 0 AND label = 'ham'), sum(kind = 0 AND label = 'spam'),
        sum((kind <= 1) * length(excerpt)), {_RANDOM}, sum(kind = 1), sum(kind = 2), count(*),
        {_RANDOM}
    FROM changes WHERE label NOT NULL GROUP BY user""",
)
