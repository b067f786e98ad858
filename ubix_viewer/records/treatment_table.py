"""Parsing a clinic's table of injections and acuity. An invalid row is reported and does not affect the others."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from ubix_engine import UbixError
from ubix_engine.csv_table import parse_number, read_table
from ubix_engine.scan.volume import Laterality
from ubix_engine.text import fold_text, join_text
from ubix_viewer.records.acuity import AcuityNotation, AmbiguousAcuityError, find_notation, parse_acuity
from ubix_viewer.records.date_parsing import AmbiguousDateError, DateOrder, infer_date_order, parse_date
from ubix_viewer.records.treatments import Treatment

REQUIRED_COLUMNS = ("patient_id", "eye", "date", "drug", "acuity")
_COLUMN_PATTERNS = {
    "patient_id": r"patient ?(id|no|number)|id|mrn|hospital (id|no|number)",
    "birth_date": r"birth ?date|date of birth|dob|born",
    "eye": r"eye|laterality|side",
    "date": r"((visit|injection|treatment) )?date",
    "drug": r"drug( name)?|medication|agent",
    "acuity": r"((visual )?acuity|va|bcva)( (logmar|decimal|snellen|etdrs|letters))*",
    "interval_weeks": r"(planned )?interval( weeks)?",
}
_EYE_PATTERNS: dict[tuple[Laterality, ...], str] = {
    ("OD",): r"od|r|re|rt|right( eye)?|od \(right\)",
    ("OS",): r"os|l|le|lt|left( eye)?|os \(left\)",
    ("OD", "OS"): r"ou|both( eyes)?|bilateral",
}
_NO_VALUE = re.compile(r"\W*|#?n/?a|nan|null|nil|none|n/?[dt]|not (done|tested|recorded|measured)")
_NO_INJECTION = re.compile(r"0|(no|not|none|nil|observ\w+|monitor\w*|deferred|declined|cancell?ed)\b.*")


class RowErrorCode(StrEnum):
    """Why a row was not imported."""

    UNKNOWN_PATIENT = "unknown_patient"
    AMBIGUOUS_PATIENT = "ambiguous_patient"
    AMBIGUOUS_DATE = "ambiguous_date"
    AMBIGUOUS_ACUITY = "ambiguous_acuity"
    CONFLICTING_ROWS = "conflicting_rows"
    INVALID_VALUE = "invalid_value"


class RowError(NamedTuple):
    """``row_number`` is as in a spreadsheet: from 1, and counting the header."""

    row_number: int
    code: RowErrorCode
    message: str


@dataclass(frozen=True)
class TreatmentRow:
    """A valid row. A row for both eyes yields two."""

    row_number: int
    patient_id: str
    birth_date: date | None
    treatment: Treatment


def read_treatment_table(
    path: Path, date_order: DateOrder | None = None, acuity_notation: AcuityNotation | None = None
) -> tuple[list[TreatmentRow], list[RowError]]:
    """Return the valid rows and the errors of the others. Raise :class:`UbixError` if the file has no such table.

    By default, ``date_order`` is inferred from the dates, and ``acuity_notation`` from the column's title.
    """
    table = read_table(path, REQUIRED_COLUMNS, get_column_name=_get_column_name)
    date_order = date_order or infer_date_order(
        cells[column] for cells in table.rows.values() for column in ("date", "birth_date")
    )
    if not acuity_notation:
        acuity_notation = find_notation(table.titles[table.columns.index("acuity")].replace("_", " "))
    rows: list[TreatmentRow] = []
    errors: list[RowError] = []
    for row_number, cells in table.rows.items():
        with _collect_row_error(row_number, errors):
            if row_number in table.overlong_rows:
                raise UbixError("The row has more cells than the header. Quote any value that contains a separator.")
            rows += _parse_row(row_number, cells, date_order, acuity_notation)
    return rows, errors


def parse_interval_weeks(text: str) -> float | None:
    """Parse an interval such as "8", "8 weeks", "q8w" or "8/52". Return ``None`` if ``text`` has no value."""
    if _NO_VALUE.fullmatch(folded_text := fold_text(text)):
        return None
    weeks = parse_number(re.sub(r"^q| ?(weeks?|wks?|w|/52)$", "", folded_text))
    if weeks is None:
        raise UbixError(f"The interval '{text}' is not a number of weeks.")
    return weeks or None


def _get_column_name(title: str) -> str:
    """Return an empty name for a column that is not used."""
    words = " ".join(re.findall(r"[^\W_]+", fold_text(title)))
    return next((name for name, pattern in _COLUMN_PATTERNS.items() if re.fullmatch(pattern, words)), "")


@contextmanager
def _collect_row_error(row_number: int, errors: list[RowError]) -> Iterator[None]:
    try:
        yield
    except AmbiguousDateError as error:
        errors.append(RowError(row_number, RowErrorCode.AMBIGUOUS_DATE, str(error)))
    except AmbiguousAcuityError as error:
        errors.append(RowError(row_number, RowErrorCode.AMBIGUOUS_ACUITY, str(error)))
    except UbixError as error:
        errors.append(RowError(row_number, RowErrorCode.INVALID_VALUE, str(error)))


def _parse_row(
    row_number: int, cells: dict[str, str], date_order: DateOrder | None, notation: AcuityNotation | None
) -> list[TreatmentRow]:
    eyes = _parse_eyes(cells["eye"])
    day = parse_date(cells["date"], date_order)
    birth_date = parse_date(cells["birth_date"], date_order) if cells["birth_date"] else None
    acuity = None if _NO_VALUE.fullmatch(fold_text(cells["acuity"])) else parse_acuity(cells["acuity"], notation)
    if acuity and len(eyes) > 1:
        raise UbixError("An acuity belongs to one eye. Use one row for each eye.")
    drug, interval_weeks = _parse_drug(cells["drug"]), parse_interval_weeks(cells["interval_weeks"])
    treatments = [Treatment(eye, day, drug, acuity, interval_weeks) for eye in eyes]
    treatments[0].validate()
    patient_id = _strip_text_marker(cells["patient_id"])
    return [TreatmentRow(row_number, patient_id, birth_date, treatment) for treatment in treatments]


def _parse_eyes(text: str) -> tuple[Laterality, ...]:
    for eyes, pattern in _EYE_PATTERNS.items():
        if re.fullmatch(pattern, fold_text(text).replace(".", "")):
            return eyes
    raise UbixError(f"The eye '{text}' is not recognized. Write OD, OS or OU." if text else "The eye is missing.")


def _parse_drug(text: str) -> str:
    drug = (join_text(_strip_text_marker(text)) or "").removesuffix(".")
    if re.fullmatch(r"#.*[!?]", drug):
        raise UbixError(f"The drug '{text}' is a spreadsheet error.")
    return "" if _NO_VALUE.fullmatch(fold_text(drug)) or _NO_INJECTION.fullmatch(fold_text(drug)) else drug


def _strip_text_marker(text: str) -> str:
    """Remove the notation with which a spreadsheet cell is forced to be text: 'value or ="value"."""
    return re.sub(r'^="(.*)"$', r"\1", text).removeprefix("'")
