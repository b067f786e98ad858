"""Exports of the whole record: the tables of gradings, consensus grades and treatments, and a copy of the record."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from scipy.cluster.hierarchy import DisjointSet

from ubix_engine import UbixError
from ubix_engine.scan.volume import Spacing
from ubix_engine.text import fold_text
from ubix_viewer.export import output_files
from ubix_viewer.export.csv_writer import Cells, write_table
from ubix_viewer.export.scan_table import (
    MEASUREMENT_COLUMNS,
    SCAN_COLUMNS,
    get_grading_cells,
    get_measurement_cells,
    get_scan_cells,
)
from ubix_viewer.presentation.reading_centre import format_excluded_counts
from ubix_viewer.records import merging, treatments
from ubix_viewer.records.gradings import FINDING_NAMES, Grading
from ubix_viewer.records.identity import get_real_id
from ubix_viewer.records.scan_history import ScanView
from ubix_viewer.records.scans import Scan
from ubix_viewer.services.reading_centre import ConsensusSet, ReadingCentreService
from ubix_viewer.services.record_service import RecordService

GRADING_COLUMNS = (
    *("case", *SCAN_COLUMNS),
    *("grader", "version", "latest", "saved_at"),
    *("scale", "grade", "graded_at", "graded_blind", "saw_model", "saw_grade", "settles"),
    *FINDING_NAMES,
    *("note", "overrides", "layer_edits", "calipers", "key_images", "caution", "model", "model_answer"),
    *MEASUREMENT_COLUMNS,
    *("caliper_lengths_um", "caliper_lengths_px"),
    *("masked_grade", *(f"masked_{name}" for name in FINDING_NAMES)),
)
TRAINING_COLUMNS = ("path", "series", "patient", "grade", "scanner", "eye", "date", "case", *FINDING_NAMES)
TREATMENT_COLUMNS = (
    *("patient_id", "eye", "date", "drug", "acuity", "interval_weeks"),
    *("etdrs_letters", "patient", "birth_date", "case"),
)


def write_gradings_table(path: Path, centre: ReadingCentreService, latest_only: bool = False) -> int:
    """Write one row for each visible version of each grading, and return the row count."""
    rows = (cells for view in centre.iter_views() for cells in _iter_version_rows(view, centre))
    return write_table(path, GRADING_COLUMNS, (cells for cells in rows if cells["latest"] or not latest_only))


def write_consensus_table(
    path: Path, centre: ReadingCentreService, min_graders: int = 2, scale: str = ""
) -> ConsensusSet:
    """Write the consensus grades and findings as a table for ``ubix-train build``, with a code for each patient."""
    output_files.validate_output_path(path)
    consensus_set = centre.build_consensus_set(min_graders, scale)
    if not consensus_set.cases:
        raise UbixError(f"There is no consensus grade to write. {format_excluded_counts(consensus_set)}".strip())
    patient_codes = _assign_patient_codes([case.scan for case in consensus_set.cases])
    rows = (
        get_scan_cells(scan)
        | {"path": scan.source, "patient": code, "grade": grade, "case": scan.code}
        | asdict(findings)
        for (scan, grade, findings), code in zip(consensus_set.cases, patient_codes, strict=True)
    )
    write_table(path, TRAINING_COLUMNS, rows)
    return consensus_set


def write_treatments_table(path: Path, records: RecordService) -> int:
    """Write all treatments as a table that ``ubix record import-treatments`` reads, and return the row count."""
    records.require_treatment_access()
    records.write_queue.flush()
    with records.database.begin_read() as connection:
        scan_ids = treatments.list_treated_scan_ids(connection)
    scans = sorted(records.load_scans(scan_ids), key=lambda scan: bool(get_real_id(scan.patient)))
    rows = (
        {
            "patient_id": scan.patient.id,
            "eye": treatment.eye,
            "date": treatment.day,
            "drug": treatment.drug,
            "acuity": treatment.acuity.text if treatment.acuity else None,
            "interval_weeks": f"{treatment.interval_weeks:g}" if treatment.interval_weeks else None,
            "etdrs_letters": _format_number(treatment.acuity.letters if treatment.acuity else None),
            "patient": scan.patient.name,
            "birth_date": scan.patient.born,
            "case": scan.code,
        }
        for scan in {scan.patient_key: scan for scan in scans}.values()  # each patient's last scan with an ID
        for treatment in records.list_treatments(scan.id)
    )
    return write_table(path, TREATMENT_COLUMNS, rows)


def write_record_copy(path: Path, centre: ReadingCentreService) -> None:
    """Copy the record for a backup or a merge. An existing file is not replaced, as an older copy can hold more."""
    output_files.validate_new_path(path)
    centre.records.write_queue.flush()
    merging.copy_record(centre.records.database, path)


def _iter_version_rows(view: ScanView, centre: ReadingCentreService) -> Iterator[Cells]:
    has_calipers = any(version.calipers for version in view.versions)
    spacing = centre.find_spacing(view.scan.id) if has_calipers else Spacing()
    masked_gradings = {grading.grader: grading for grading in view.masked_gradings}
    for grader_name in dict.fromkeys(version.grader for version in view.versions):
        versions = [version for version in view.versions if version.grader == grader_name]
        for number, version in enumerate(versions, 1):
            exposure_cells = {"saw_model": version.saw_model, "saw_grade": version.saw_grade}
            is_same_orientation = version.orientation.axes == view.scan.corrections.axes
            yield {
                "case": view.scan.code,
                **get_scan_cells(view.scan),
                **get_grading_cells(version),
                "version": number,
                "latest": number == len(versions),
                "saved_at": version.saved_at,
                "scale": version.scale,
                **(exposure_cells | {"settles": version.is_adjudication} if version.grade else {}),
                **asdict(version.findings),
                **_get_masked_cells(masked_gradings.get(grader_name)),
                "layer_edits": len(version.settings.edits) or None,
                **_get_caliper_cells(version, spacing if is_same_orientation else Spacing()),
                "key_images": ", ".join(f"B-scan {index + 1}" for index in version.key_images),
                "caution": version.caution,
                **({} if view.is_masked else _get_model_cells(view, version)),
            }


def _get_masked_cells(masked_grading: Grading | None) -> Cells:
    if not masked_grading:
        return {}
    values = {"grade": masked_grading.grade, **asdict(masked_grading.findings)}
    return {f"masked_{name}": value for name, value in values.items()}


def _get_caliper_cells(version: Grading, spacing: Spacing) -> Cells:
    """A length is "unknown" without a spacing, and is prefixed with "about" if the spacing is estimated."""
    prefix = "about " if spacing.estimated & {"axial", "lateral"} else ""
    lengths_um = [caliper.compute_length_um(spacing) for caliper in version.calipers]
    return {
        "calipers": "; ".join(
            f"B-scan {caliper.bscan + 1}: ({caliper.x0:g}, {caliper.y0:g}) to ({caliper.x1:g}, {caliper.y1:g})"
            for caliper in version.calipers
        ),
        "caliper_lengths_um": "; ".join("unknown" if um is None else f"{prefix}{um:.1f}" for um in lengths_um),
        "caliper_lengths_px": "; ".join(f"{caliper.length_px:.1f}" for caliper in version.calipers),
    }


def _get_model_cells(view: ScanView, version: Grading) -> Cells:
    """Measurements are omitted if the spacing, eye or orientation has been corrected since they were made."""
    if view.run and view.run.model_fingerprint == version.model_fingerprint:
        measurements = view.run.get_measurements(version)
    else:
        measurements = version.measurements if version.corrections_hash == view.scan.corrections.analysis_hash else None
    return {
        "model": version.model_fingerprint,
        "model_answer": version.model_result,
        **get_measurement_cells(measurements),
    }


def _format_number(value: float | None) -> str:
    return "" if value is None else f"{value:g}"


def _assign_patient_codes(scans: Sequence[Scan]) -> list[str]:
    """Give one code to scans that may be one person's, even if they are not joined, so that no data split leaks."""
    patient_keys = DisjointSet(scan.patient_key for scan in scans)
    first_key_by_identifier: dict[tuple[object, ...], str] = {}
    for scan in scans:
        patient = scan.patient
        identifiers: list[tuple[object, ...]] = [("pixels", scan.digest)]
        if patient_id := get_real_id(patient):
            identifiers.append(("id", patient_id))
        if patient.name and patient.born:
            identifiers.append(("name", fold_text(patient.name), patient.born))
        for identifier in identifiers:
            patient_keys.merge(first_key_by_identifier.setdefault(identifier, scan.patient_key), scan.patient_key)
    return [f"P{patient_keys[scan.patient_key]}" for scan in scans]
