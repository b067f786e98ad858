"""Importing a clinic's table of injections and acuity into the record. Importing a table twice adds nothing."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple

from ubix_engine.scan.volume import Patient
from ubix_engine.text import format_count
from ubix_viewer.records import patients, scan_store, treatments
from ubix_viewer.records.acuity import AcuityNotation
from ubix_viewer.records.changes import order_after
from ubix_viewer.records.date_parsing import DateOrder
from ubix_viewer.records.gradings import get_current_time
from ubix_viewer.records.identity import get_real_id
from ubix_viewer.records.patients import IdentifiedScan
from ubix_viewer.records.treatment_table import RowError, RowErrorCode, TreatmentRow, read_treatment_table
from ubix_viewer.records.treatments import Treatment, TreatmentVersion
from ubix_viewer.services.record_service import RecordService


@dataclass(frozen=True)
class TreatmentImport:
    """The numbers of treatments by effect, and the rows that were not imported."""

    added_count: int = 0
    updated_count: int = 0
    unchanged_count: int = 0
    row_errors: tuple[RowError, ...] = ()


class _Target(NamedTuple):
    """A scan of the patient of a row, and the row's folded patient ID."""

    scan_id: str
    patient_id: str


def import_treatments(
    records: RecordService,
    path: Path,
    date_order: DateOrder | None = None,
    acuity_notation: AcuityNotation | None = None,
) -> TreatmentImport:
    """Import the valid rows of the table at ``path`` in one transaction, and block until they are saved.

    A row updates the stored treatment with the same eye, date and drug. An empty cell keeps the stored value.
    """
    records.require_treatment_access()
    rows, errors = read_treatment_table(path, date_order, acuity_notation)
    records.write_queue.flush()
    counts: Counter[str] = Counter()
    with records.database.begin_write() as connection:
        scans_by_id = patients.index_scans_by_patient_id(connection)
        rows_by_target = defaultdict(list)
        for row in rows:
            target = _find_target(row, scans_by_id)
            if isinstance(target, RowError):
                errors.append(target)
            else:
                rows_by_target[target].append(row)
        for target, target_rows in rows_by_target.items():
            counts += _save_treatments(connection, target, _combine_rows(target_rows, errors), records.grader.name)
    return TreatmentImport(**counts, row_errors=tuple(sorted(set(errors))))


def format_import_summary(result: TreatmentImport) -> str:
    """Return the counts of ``result`` as one line."""
    summary = (
        f"Added: {result.added_count}. Updated: {result.updated_count}. Already on record: {result.unchanged_count}."
    )
    rejected_count = len({error.row_number for error in result.row_errors})
    return f"{summary} Not imported: {format_count(rejected_count, 'row')}." if rejected_count else summary


def _find_target(row: TreatmentRow, scans_by_id: dict[str, list[IdentifiedScan]]) -> _Target | RowError:
    patient_id = get_real_id(Patient(id=row.patient_id))
    if patient_id not in scans_by_id:
        patient_id = re.sub(r"^(\d+)[.,]0$", r"\1", patient_id)  # a numeric column that was saved as floating point
    scans = [
        scan
        for scan in scans_by_id.get(patient_id, [])
        if None in (row.birth_date, scan.born) or scan.born == row.birth_date
    ]
    if not scans:
        message = _describe_unknown_patient(row, patient_id, scans_by_id)
        return RowError(row.row_number, RowErrorCode.UNKNOWN_PATIENT, message)
    if (patient_count := len({scan.patient_key for scan in scans})) > 1:
        message = (
            f"{patient_count} patients on record have the ID '{row.patient_id}'. "
            "Join them if they are one person, or add a birth_date column."
        )
        return RowError(row.row_number, RowErrorCode.AMBIGUOUS_PATIENT, message)
    return _Target(scans[0].scan_id, patient_id)


def _describe_unknown_patient(row: TreatmentRow, patient_id: str, scans_by_id: dict[str, list[IdentifiedScan]]) -> str:
    if not patient_id:
        return "The patient ID is missing."
    if patient_id in scans_by_id:
        return f"The patient '{row.patient_id}' has another birth date on record."
    has_padded_id = any("0" * zero_count + patient_id in scans_by_id for zero_count in range(1, 12))
    hint = "A spreadsheet may have removed its leading zeros." if has_padded_id else "Add one of their scans first."
    return f"No patient on record has the ID '{row.patient_id}'. {hint}"


def _combine_rows(rows: Iterable[TreatmentRow], errors: list[RowError]) -> list[Treatment]:
    """Combine one patient's rows that have equal keys. Rows that contradict each other are added to ``errors``."""
    rows_by_key = defaultdict(list)
    for row in rows:
        rows_by_key[row.treatment.key].append(row)
    combined = []
    for group in rows_by_key.values():
        acuities = {row.treatment.acuity for row in group} - {None}
        intervals = {row.treatment.interval_weeks for row in group} - {None}
        if len(acuities) > 1 or len(intervals) > 1:
            numbers = ", ".join(str(row.row_number) for row in group[:10])
            message = f"Rows {numbers} have the same patient, eye, date and drug, but another acuity or interval."
            errors += [RowError(row.row_number, RowErrorCode.CONFLICTING_ROWS, message) for row in group]
        else:
            acuity, interval_weeks = next(iter(acuities), None), next(iter(intervals), None)
            combined.append(replace(group[0].treatment, acuity=acuity, interval_weeks=interval_weeks))
    return combined


def _save_treatments(
    connection: Connection, target: _Target, imported: Iterable[Treatment], grader_name: str
) -> Counter[str]:
    versions = treatments.load_treatment_versions(connection, target.scan_id)
    current = treatments.select_current_treatments(versions, patients.load_patient_scans(connection, target.scan_id))
    stored_by_key = {treatment.key: treatment for treatment in current}
    saved_at = order_after(get_current_time(), (version.saved_at for version in versions))
    counts: Counter[str] = Counter()
    for treatment in imported:
        stored = stored_by_key.get(treatment.key)
        updated = replace(
            stored or treatment,
            acuity=treatment.acuity or (stored or treatment).acuity,
            interval_weeks=treatment.interval_weeks or (stored or treatment).interval_weeks,
        )
        counts["added_count" if not stored else "unchanged_count" if updated == stored else "updated_count"] += 1
        if updated != stored:
            version = TreatmentVersion(
                id=scan_store.generate_key(),
                treatment=updated,
                saved_at=saved_at,
                grader=grader_name,
                patient_id=target.patient_id,
            )
            treatments.append_treatment_version(connection, target.scan_id, version)
    return counts
