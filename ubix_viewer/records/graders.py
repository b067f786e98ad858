"""Storage of the graders at this workstation."""

from dataclasses import replace
from sqlite3 import Connection

from ubix_engine.text import fold_text
from ubix_viewer.records.gradings import Grader
from ubix_viewer.records.serialization import decode_entry, encode_entry


def list_graders(connection: Connection) -> list[Grader]:
    """Return all graders, the most recently selected first."""
    return [
        decode_entry(text, Grader) for (text,) in connection.execute("SELECT facts FROM reader ORDER BY rowid DESC")
    ]


def resolve_grader(name: str, known_graders: list[Grader]) -> Grader:
    """Return the known grader with ``name``, ignoring case and whitespace, or else a new grader."""
    matches = (grader for grader in known_graders if fold_text(grader.name) == fold_text(name))
    return next(matches, Grader(_normalize_name(name)))


def register_grader(connection: Connection, grader: Grader) -> Grader:
    """Return the stored grader with the name of ``grader``. An unknown one is stored, at the end of the list."""
    grader = resolve_grader(
        grader.name, [*list_graders(connection), replace(grader, name=_normalize_name(grader.name))]
    )
    connection.execute(
        "INSERT OR IGNORE INTO reader (rowid, name, facts) SELECT coalesce(min(rowid), 0) - 1, ?, ? FROM reader",
        (grader.name, encode_entry(grader)),
    )
    return grader


def save_current_grader(connection: Connection, grader: Grader) -> None:
    """Store the options of ``grader``, and move the grader to the start of the list."""
    connection.execute("INSERT OR REPLACE INTO reader VALUES (?, ?)", (grader.name, encode_entry(grader)))


def _normalize_name(name: str) -> str:
    return " ".join(name.encode(errors="replace").decode().split())
