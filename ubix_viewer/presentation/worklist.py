"""The rows of the worklist, grouped by patient, and the text of their cells.

A :class:`ScanView` already has the masking policy applied, so every value in it may be shown.
"""

from collections.abc import Iterator, Sequence, Set
from itertools import groupby, islice
from pathlib import PurePath
from typing import NamedTuple

from ubix_engine.anatomy.measurements import Measurements
from ubix_engine.text import format_count
from ubix_viewer.presentation import findings, grading_labels
from ubix_viewer.presentation.eye_history import KNOWN_MNV
from ubix_viewer.presentation.quantities import CENTRAL_THICKNESS, INTRARETINAL_FLUID, NO_NUMBER, SUBRETINAL_FLUID
from ubix_viewer.records.scan_history import ScanView
from ubix_viewer.records.worklist import WorklistEntry

ERROR, GRADED, SUPERSEDED = "Error", "Graded", "Superseded"
FLUID_NOT_ASSESSABLE = "Fluid volume not assessable"
DIFFERS_FROM_MODEL = "Differs from the model's result."


class ListedScan(NamedTuple):
    """The properties of a table row that are not in the scan's :class:`ScanView`.

    Attributes
    ----------
    is_first_of_patient
        Whether the row starts a patient's group.
    patient_scan_count
        The number of the patient's scans that match the query, including collapsed ones.
    is_known_mnv
        Whether the eye has been graded neovascular. It is set when the row becomes visible.
    disputed_fields
        "grade" and the names of the findings on which graders disagree.
    """

    scan_id: str
    is_first_of_patient: bool = True
    patient_scan_count: int = 1
    is_superseded: bool = False
    is_known_mnv: bool = False
    disputed_fields: tuple[str, ...] = ()


def group_by_patient(entries: Sequence[WorklistEntry], include_superseded: bool) -> Iterator[ListedScan]:
    """Yield the rows for ``entries``, in which each patient's scans are contiguous.

    Without ``include_superseded`` a patient has only the latest scan of each eye, but always at least one row.
    """
    for _, group in groupby(entries, key=lambda entry: entry.patient_key):
        patient_entries = list(group)
        shown_entries = [entry for entry in patient_entries if include_superseded or not entry.is_superseded]
        for index, entry in enumerate(shown_entries or patient_entries[:1]):
            yield ListedScan(entry.scan_id, index == 0, len(patient_entries), entry.is_superseded)


def expand_selection(rows: Sequence[ListedScan], matching_ids: Sequence[str], selected_ids: Set[str]) -> list[str]:
    """Return ``selected_ids``, with the unlisted earlier visits of each patient all of whose ``rows`` are selected.

    ``matching_ids`` are the IDs of the entries from which :func:`group_by_patient` made ``rows``.
    """
    listed_ids, remaining_ids, expanded_ids = {row.scan_id for row in rows}, iter(matching_ids), []
    for row in rows:
        if row.is_first_of_patient:
            patient_ids = list(islice(remaining_ids, row.patient_scan_count))
            is_fully_selected = listed_ids.intersection(patient_ids) <= selected_ids
            expanded_ids += [scan_id for scan_id in patient_ids if is_fully_selected or scan_id in selected_ids]
    return expanded_ids


def format_patient(view: ScanView) -> str:
    """Return the patient's name, or the file name if there is none."""
    return view.scan.patient.name or format_file_name(view)


def format_file_name(view: ScanView) -> str:
    name = PurePath(view.scan.source).name
    return f"{name}, series {view.scan.series}" if name and view.scan.series else name


def format_urgency(view: ScanView, listed: ListedScan) -> str:
    """A graded or superseded scan has no urgency, and says why."""
    if view.scan.error:
        return ERROR
    if view.is_graded:
        return GRADED
    if listed.is_superseded:
        return SUPERSEDED
    return "" if view.urgency is None else findings.get_urgency_label(view.urgency)


def format_model_result(view: ScanView) -> str:
    """Return the model's own result, without any grader's edits."""
    if view.scan.error:
        return "Could not be read"
    if view.is_masked:
        return grading_labels.HIDDEN
    return view.run.headline if view.run else "Not analysed yet"


def format_findings(view: ScanView, is_known_mnv: bool = False) -> str:
    """Return the model's findings or, if a grader has edited the scan, who did and the result after the edits."""
    if not (run := view.run):
        return ""
    if grading := view.edited_grading:
        editor = f"Edited by {grading_labels.format_grader_name(grading.grader)}"
        text = f"{editor}: {view.edited_result}" if view.edited_result else editor
    else:
        text = findings.format_findings(findings.omit_headline_finding(run.findings, run.headline))
    not_assessable = (view.measurements or {}).get("not_assessable", ())
    has_unknown_fluid = INTRARETINAL_FLUID.key in not_assessable or SUBRETINAL_FLUID.key in not_assessable
    parts = KNOWN_MNV if is_known_mnv else "", FLUID_NOT_ASSESSABLE if has_unknown_fluid else "", text
    return ". ".join(filter(None, parts))


def format_central_thickness(view: ScanView) -> str:
    """Return the value after graders' edits, as in the report."""
    if not view.measurements:
        return ""
    values = Measurements.from_json(view.measurements)
    return NO_NUMBER if values.central_thickness_um is None else CENTRAL_THICKNESS.format_measurement(values)


def differs_from_model(view: ScanView, listed: ListedScan) -> bool:
    """Return whether the current grader's grade differs from the model's result."""
    return view.run is not None and grading_labels.differs_from_model(view.grading, view.run, listed.is_known_mnv)


def format_grade(view: ScanView, listed: ListedScan) -> str:
    return f"≠ {view.grading.grade}" if differs_from_model(view, listed) else view.grading.grade


def format_other_grades(view: ScanView) -> str:
    if view.is_masked:
        return grading_labels.HIDDEN
    return "; ".join(grading_labels.format_grader_and_grade(each) for each in view.other_gradings if each.grade)


def format_remarks(view: ScanView) -> str:
    return view.scan.error or (" ".join(view.run.reasons) if view.run else "")


def format_counts(patient_count: int, match_count: int, listed_count: int, pending_count: int) -> str:
    """Such as "5 patients, 12 of 240 scans, 30 to analyse"."""
    scans = format_count(listed_count, "scan")
    parts = [
        format_count(patient_count, "patient"),
        scans if match_count == listed_count else f"{match_count:,} of {scans}",
    ]
    return ", ".join([*parts, f"{pending_count:,} to analyse"] if pending_count else parts)
