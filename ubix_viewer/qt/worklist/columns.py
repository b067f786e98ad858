"""The columns of the worklist and of the reading centre's list of disagreements."""

from collections.abc import Callable
from dataclasses import dataclass

from ubix_viewer.presentation import reading_centre, worklist
from ubix_viewer.presentation.worklist import ListedScan
from ubix_viewer.records.scan_history import ScanView
from ubix_viewer.records.worklist import SortOrder


@dataclass(frozen=True)
class TableColumn:
    """A click on the title sorts by ``order``. The columns that ``stretch`` share the width left by the others.

    A column that ``is_per_patient`` is muted after the first row of each patient.
    """

    title: str
    width: int
    format_cell: Callable[[ScanView, ListedScan], object]
    order: SortOrder | None = None
    stretch: bool = False
    is_per_patient: bool = False


URGENCY = TableColumn("Urgency", 92, worklist.format_urgency, SortOrder.URGENCY)
PATIENT = TableColumn(
    "Patient", 140, lambda view, _: worklist.format_patient(view), SortOrder.PATIENT, stretch=True, is_per_patient=True
)
PATIENT_ID = TableColumn("ID", 96, lambda view, _: view.scan.patient.id, is_per_patient=True)
SCAN_COUNT = TableColumn("Scans", 50, lambda _, listed: listed.is_first_of_patient and listed.patient_scan_count)
EYE = TableColumn("Eye", 40, lambda view, _: view.scan.eye)
DATE = TableColumn("Scanned", 92, lambda view, _: view.scan.acquired, SortOrder.DATE)
MODEL_RESULT = TableColumn(
    "Model's result", 210, lambda view, _: worklist.format_model_result(view), SortOrder.STAGE, stretch=True
)
FINDINGS = TableColumn(
    "Findings", 214, lambda view, listed: worklist.format_findings(view, listed.is_known_mnv), stretch=True
)
THICKNESS = TableColumn("CST", 92, lambda view, _: worklist.format_central_thickness(view))
GRADE = TableColumn("Your grade", 154, worklist.format_grade)
REMARKS = TableColumn("Remarks", 90, lambda view, _: worklist.format_remarks(view), stretch=True)
DISPUTED_FIELDS = TableColumn(
    "Disagree on", 150, lambda _, listed: reading_centre.format_fields(listed.disputed_fields)
)
DISPUTED_VALUES = TableColumn(
    "Masked gradings",
    380,
    lambda view, listed: reading_centre.format_disputed_values(view, listed.disputed_fields),
    stretch=True,
)

WORKLIST_COLUMNS = (
    URGENCY,
    PATIENT,
    PATIENT_ID,
    SCAN_COUNT,
    EYE,
    DATE,
    MODEL_RESULT,
    FINDINGS,
    THICKNESS,
    GRADE,
    REMARKS,
)
DISAGREEMENT_COLUMNS = (PATIENT, PATIENT_ID, EYE, DATE, DISPUTED_FIELDS, DISPUTED_VALUES)
