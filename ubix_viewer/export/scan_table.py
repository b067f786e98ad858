"""The CSV table with one row per scan, for the worklist and ``ubix analyze``."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ubix_engine.anatomy.measurements import ETDRS_FIELDS
from ubix_viewer.export.csv_writer import write_table
from ubix_viewer.presentation.findings import get_urgency_label
from ubix_viewer.presentation.quantities import FLUID_ZONES_MM
from ubix_viewer.records.gradings import Grading
from ubix_viewer.records.model_runs import ModelRun
from ubix_viewer.records.scan_history import ScanView
from ubix_viewer.records.scans import Scan

SCAN_COLUMNS = ("source", "series", "patient", "patient_id", "eye", "date", "scanner", "bscans")
# A column named GROUP_KEY holds measurements[GROUP][KEY]. New columns are appended, so that positions are stable.
MEASUREMENT_COLUMNS = (
    *(f"thickness_{field}_um" for field in ETDRS_FIELDS),
    *("foveal_thickness_um", "macular_volume_mm3", "fovea_bscan", "fovea_column", "fovea_found"),
    *("drusen_count", "drusen_volume_mm3", "drusen_volume_3mm_mm3", "drusen_volume_5mm_mm3"),
    *("drusen_largest_height_um", "drusen_largest_width_um"),
    *("atrophy_area_mm2", "atrophy_central", "atrophy_distance_from_fovea_um"),
    *("fluid_intraretinal_nl", "fluid_subretinal_nl", "spacing_estimated"),
    *(f"fluid_{kind}_{zone}mm_nl" for kind in ("intraretinal", "subretinal") for zone in FLUID_ZONES_MM),
    *("ped_volume_nl", "ped_max_height_um", "ped_max_width_um", "ez_loss_area_mm2"),
    *("fovea_located", "not_assessable"),
)
_MEASUREMENT_GROUPS = ("fovea", "drusen", "atrophy", "fluid", "ped", "ez_loss")
COLUMNS = (
    *SCAN_COLUMNS,
    *("status", "stage", "probability", "stage_without_exclusion", "excluded", "reasons", "model"),
    *("grade", "grader", "graded_at", "graded_blind", "note", "overrides"),
    *("headline", "ground", "urgency", "findings"),
    *MEASUREMENT_COLUMNS,
)


def write_scan_table(path: Path, views: Iterable[ScanView]) -> int:
    """Write a row for each of ``views`` to ``path``, and return the row count."""
    return write_table(path, COLUMNS, map(get_row_cells, views))


def get_row_cells(view: ScanView) -> dict[str, object]:
    """Return the cells of ``view`` by column: the model's own result and measurements, and the grading."""
    result_cells = _get_run_cells(view.run) if view.run else {}
    if view.scan.error:
        result_cells = {"status": "error", "reasons": view.scan.error}
    return get_scan_cells(view.scan) | result_cells | get_grading_cells(view.grading)


def get_scan_cells(scan: Scan) -> dict[str, object]:
    return {
        "source": scan.source,
        "series": scan.series,
        "patient": scan.patient.name,
        "patient_id": scan.patient.id,
        "eye": scan.eye,
        "date": scan.acquired,
        "scanner": scan.scanner,
        "bscans": scan.bscan_count or None,
    }


def get_grading_cells(grading: Grading) -> dict[str, object]:
    overrides = sorted(grading.settings.overrides.items())
    return {
        "grade": grading.grade,
        "grader": grading.grader if grading.id else "",
        "graded_at": grading.graded_at,
        "graded_blind": grading.is_blind if grading.grade else None,
        "note": grading.note,
        "overrides": ", ".join(f"{'exclude' if excluded else 'restore'} {index + 1}" for index, excluded in overrides),
    }


def get_measurement_cells(measurements: dict[str, Any] | None) -> dict[str, object]:
    """Return the ``MEASUREMENT_COLUMNS`` cells from the JSON form of ``Measurements``, which may lack newer keys."""
    if not measurements:
        return {}
    groups = {group: measurements.get(group, {}) for group in _MEASUREMENT_GROUPS}
    cells = {
        **{f"thickness_{field}_um": value for field, value in measurements["thickness_um"].items()},
        "foveal_thickness_um": measurements["foveal_thickness_um"],
        "macular_volume_mm3": measurements["macular_volume_mm3"],
        **{f"{group}_{name}": value for group, values in groups.items() for name, value in values.items()},
        "spacing_estimated": ", ".join(measurements["estimated"]),
        "not_assessable": ", ".join(measurements.get("not_assessable", ())),
    }
    return {column: cells.get(column) for column in MEASUREMENT_COLUMNS}


def _get_run_cells(run: ModelRun) -> dict[str, object]:
    return {
        "status": run.status,
        "stage": run.stage,
        "probability": run.probability,
        "stage_without_exclusion": run.stage_without_exclusion,
        "excluded": f"B-scans {run.excluded}" if run.excluded else "",  # spreadsheets parse a bare "9-12" as a date
        "reasons": " ".join(run.reasons),
        "model": run.model_fingerprint,
        "headline": run.headline,
        "ground": run.rationale,
        "urgency": get_urgency_label(run.urgency).lower(),
        "findings": ", ".join(run.findings),
        **get_measurement_cells(run.measurements),
    }
