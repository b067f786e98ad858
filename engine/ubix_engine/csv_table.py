"""Reading a CSV table as spreadsheets save it: with any of three separators, title rows and empty rows."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ubix_engine.errors import UbixError

MAX_FILE_BYTES = 64 * 2**20
_MAX_HEADER_ROW = 100


class CsvTable(NamedTuple):
    """The content of a table.

    Attributes
    ----------
    columns, titles
        The column names, and the header cells from which they were derived.
    rows
        The cells of each non-empty row by column name, keyed by row number from 1. A missing cell is empty.
    overlong_rows
        The numbers of the rows that have a value beyond the last named column.
    """

    columns: list[str]
    rows: dict[int, dict[str, str]]
    titles: list[str]
    overlong_rows: frozenset[int]


def read_table(path: Path, *layouts: tuple[str, ...], get_column_name: Callable[[str], str] = str.lower) -> CsvTable:
    """Read the UTF-8 table at ``path``. Its header is the first row that has all the columns of one of ``layouts``.

    ``get_column_name`` maps a header cell to its column name. Raise :class:`UbixError` if there is no such table.
    """
    text = _read_text(path)
    try:
        for separator in ",;\t":
            reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
            rows = ((reader.line_num, [" ".join(cell.splitlines()).strip() for cell in cells]) for cells in reader)
            for row_number, titles in rows:
                columns = [get_column_name(title) for title in titles]
                if any(set(layout) <= set(columns) for layout in layouts):
                    return _create_table(path, columns, titles, dict(rows))
                if row_number >= _MAX_HEADER_ROW:
                    break
    except csv.Error as error:
        raise UbixError(f"{path} is not a CSV file: {error}.") from error
    expected_columns = "; or ".join(", ".join(layout) for layout in layouts)
    raise UbixError(
        f"{path} needs a header row, separated by commas, semicolons or tabs, with the columns {expected_columns}."
    )


def parse_number(cell: str) -> float | None:
    """Parse an unsigned number such as "2", "02", "2,5", "2.00E+00" or "'2". Return ``None`` for anything else."""
    text = cell.strip().removeprefix("'").replace(",", ".")
    return float(text) if re.fullmatch(r"\+?[0-9]{1,9}(\.[0-9]*)?([eE][+-]?[0-9]{1,2})?", text) else None


def parse_whole_number(cell: str) -> int | None:
    """Like :func:`parse_number`, but return ``None`` for a fraction too."""
    number = parse_number(cell)
    return int(number) if number is not None and number.is_integer() else None


def _read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UbixError(f"{path} is larger than {MAX_FILE_BYTES // 2**20} MiB, the limit for a table.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError as error:
        raise UbixError(f"{path} is not UTF-8 text; save it as CSV UTF-8.") from error
    except OSError as error:
        raise UbixError(f"{path} cannot be read: {error.strerror}.") from error


def _clean_cells(cells: list[str]) -> list[str]:
    return [" ".join(cell.splitlines()).strip() for cell in cells]


def _create_table(path: Path, columns: list[str], titles: list[str], body: dict[int, list[str]]) -> CsvTable:
    if duplicates := [name for name in columns if name and columns.count(name) > 1]:
        raise UbixError(f"{path} has two columns named {duplicates[0]}.")
    repeated_header = [title.lower() for title in titles]
    body = {
        number: cells for number, cells in body.items() if any(cells) and [*map(str.lower, cells)] != repeated_header
    }
    if not body:
        raise UbixError(f"{path} has no rows under its header.")
    column_count = max(index + 1 for index, title in enumerate(titles) if title)
    rows: dict[int, dict[str, str]] = {
        number: defaultdict(str, zip(columns, cells, strict=False)) for number, cells in body.items()
    }
    return CsvTable(
        columns, rows, titles, frozenset(number for number, cells in body.items() if any(cells[column_count:]))
    )
