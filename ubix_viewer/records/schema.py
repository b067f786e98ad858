"""The record's tables. A row's ``facts`` column holds its dataclass as JSON; the other columns are lookup keys.

Table and column names are part of the stored format. Format 3 only adds to format 2.
"""

from sqlite3 import Connection

FORMAT_VERSION = 3

# The value of scan.listed for a scan that is known only from an earlier release. 1 is on the worklist; 0 is not.
LEGACY_ONLY = -1

_FORMAT_2_STATEMENTS = (
    # place: the location ID of the file. person: the hash of the patient ID and birth date.
    # origin: the patient key that follows from the scan's identity. patient: the key after manual joins.
    # apart: the scan was separated manually, so other scans do not join its patient automatically.
    # inherited: the row was migrated from format 1. words: the search text. rank: the stage index.
    """CREATE TABLE scan (
        id TEXT NOT NULL UNIQUE, digest TEXT NOT NULL, place TEXT NOT NULL,
        patient TEXT NOT NULL, origin TEXT NOT NULL, person TEXT, apart INTEGER NOT NULL DEFAULT 0,
        listed INTEGER NOT NULL DEFAULT 0, inherited INTEGER NOT NULL DEFAULT 0,
        name TEXT NOT NULL, acquired TEXT NOT NULL, words TEXT NOT NULL,
        run TEXT, urgency INTEGER NOT NULL DEFAULT -1, rank INTEGER NOT NULL DEFAULT -1,
        facts TEXT NOT NULL)""",
    "CREATE INDEX scan_digest ON scan (digest)",
    "CREATE INDEX scan_place ON scan (place)",
    "CREATE INDEX scan_person ON scan (person) WHERE person IS NOT NULL",
    "CREATE INDEX scan_inherited ON scan (inherited) WHERE inherited",
    "CREATE TABLE thumbnail (scan TEXT PRIMARY KEY REFERENCES scan (id) ON DELETE CASCADE, jpeg BLOB NOT NULL)",
    """CREATE TABLE run (
        scan TEXT NOT NULL REFERENCES scan (id) ON DELETE CASCADE, id TEXT NOT NULL,
        facts TEXT NOT NULL, outputs BLOB NOT NULL, UNIQUE (scan, id))""",
    # One row for each version of a grading.
    """CREATE TABLE reading (
        scan TEXT NOT NULL REFERENCES scan (id) ON DELETE CASCADE, id TEXT NOT NULL,
        at REAL NOT NULL, facts TEXT NOT NULL, UNIQUE (scan, id))""",
    # The scans on which each grader's latest version has a grade.
    """CREATE TABLE graded (
        reader TEXT, scan TEXT REFERENCES scan (id) ON DELETE CASCADE, PRIMARY KEY (reader, scan)) WITHOUT ROWID""",
    "CREATE INDEX graded_scan ON graded (scan)",
    # One row for each exposure.
    """CREATE TABLE seen (
        scan TEXT REFERENCES scan (id) ON DELETE CASCADE, reader TEXT, what TEXT,
        PRIMARY KEY (scan, reader, what)) WITHOUT ROWID""",
    "CREATE TABLE reader (name TEXT PRIMARY KEY, facts TEXT NOT NULL)",
    # Tombstones: a hash of each ID that an erased scan can have in any record.
    "CREATE TABLE erased (mark TEXT PRIMARY KEY) WITHOUT ROWID",
    # A single row: a random key for this record, and the number of committed transactions.
    "CREATE TABLE about (key TEXT NOT NULL, revision INTEGER NOT NULL)",
    "INSERT INTO about VALUES (hex(randomblob(8)), 0)",
    "CREATE TRIGGER run_stays BEFORE UPDATE ON run BEGIN SELECT RAISE(ABORT, 'runs are immutable'); END",
    "CREATE TRIGGER reading_stays BEFORE UPDATE ON reading BEGIN SELECT RAISE(ABORT, 'gradings are immutable'); END",
)

_FORMAT_3_TABLES = (
    # One row for each version of a treatment. It refers to scan.origin, so it follows joins and separations.
    "treatment (origin TEXT NOT NULL, id TEXT NOT NULL UNIQUE, facts TEXT NOT NULL)",
    # The location IDs of de-identified files that the user has linked to a scan.
    """scan_link (
        scan TEXT REFERENCES scan (id) ON DELETE CASCADE, location TEXT, PRIMARY KEY (scan, location)) WITHOUT ROWID""",
)
_EYE_FROM_JSON = """iif(json_valid(facts),
    coalesce(json_extract(facts, '$.stated_eye'), json_extract(facts, '$.corrections.eye')), NULL)"""
_FORMAT_3_STATEMENTS = (
    *(f"CREATE TABLE {table}" for table in _FORMAT_3_TABLES),
    "CREATE INDEX treatment_origin ON treatment (origin)",
    "ALTER TABLE scan ADD COLUMN eye TEXT",
    f"UPDATE scan SET eye = {_EYE_FROM_JSON}",
    "DROP INDEX IF EXISTS scan_patient",
    "DROP INDEX IF EXISTS scan_search",
    "CREATE INDEX scan_origin ON scan (origin)",
    "CREATE INDEX scan_visit ON scan (patient, eye, acquired, listed, digest)",
    # A covering index for worklist searches, at a fraction of the table's size.
    "CREATE INDEX scan_worklist ON scan (listed, patient, words, urgency, rank, acquired, eye, name, id)",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


def upgrade_tables(connection: Connection, version: int = 0) -> None:
    """Add what a record of format ``version`` lacks; 0 is an empty file. The caller's transaction stays open."""
    for statement in (*(_FORMAT_2_STATEMENTS if version < 2 else ()), *_FORMAT_3_STATEMENTS):
        connection.execute(statement)


def emulate_format_3(connection: Connection) -> None:
    """Let ``connection`` query a record of format 2 as format 3, through temporary objects that leave it unchanged."""
    for table in _FORMAT_3_TABLES:
        connection.execute(f"CREATE TEMP TABLE {table}")
    connection.execute(f"CREATE TEMP VIEW scan AS SELECT rowid AS rowid, *, {_EYE_FROM_JSON} AS eye FROM main.scan")
