"""Writes CSV files that spreadsheets open correctly."""

import codecs
import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path

from ubix_viewer.export import output_files

type Cells = Mapping[str, object]


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Cells]) -> int:
    """Write ``rows`` to ``path`` atomically, and return the row count."""
    output_files.validate_output_path(path)
    lines = [encode_row(columns, cells) for cells in rows]
    output_files.write_output(path, b"".join([encode_header(columns), *lines]))
    return len(lines)


def encode_header(columns: Sequence[str]) -> bytes:
    """Return the header row, preceded by the byte order mark that Excel needs to detect UTF-8."""
    return codecs.BOM_UTF8 + encode_row(columns, {column: column for column in columns})


def encode_row(columns: Sequence[str], cells: Cells) -> bytes:
    """Return one UTF-8 row. A column that is missing from ``cells``, or is None, is empty."""
    csv.writer(text := io.StringIO()).writerow(_format_cell(cells.get(column)) for column in columns)
    return text.getvalue().encode(errors="replace")


def _format_cell(value: object) -> object:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"  # a spreadsheet would run it as a formula
    return value
