"""The rows of an eye's table on the patient page: one for each scan, and for each treatment date without a scan."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from enum import Enum

from ubix_viewer.presentation import grading_labels, scan_metadata, worklist
from ubix_viewer.presentation.formatting import format_list
from ubix_viewer.presentation.trend_summary import TreatmentCells, build_treatment_cells
from ubix_viewer.presentation.trends import find_discontinuities
from ubix_viewer.presentation.visits import format_scan_date, format_scan_summary
from ubix_viewer.services.timeline import Timeline, TimelineEntry


class VisitColumn(Enum):
    DATE = "Visit"
    TREATMENT = "Injection, acuity"
    MODEL = "Model"
    GRADE = "Grade"


@dataclass(frozen=True)
class VisitRow:
    """``entry`` is ``None`` for a treatment date without a scan.

    Attributes
    ----------
    discontinuity_causes
        What changed since the previous visit: "scanner", "scan area" or "model".
    has_prior_mnv_grade
        Whether an earlier scan of this eye was graded neovascular.
    is_superseded
        Whether this eye has a scan with a later date.
    """

    visit_date: date | None
    entry: TimelineEntry | None
    treatment: TreatmentCells
    discontinuity_causes: Sequence[str] = ()
    has_prior_mnv_grade: bool = False
    is_superseded: bool = False

    @property
    def key(self) -> str:
        """The scan ID, or the ISO date of a row without a scan."""
        return self.entry.scan.id if self.entry else str(self.visit_date)

    @property
    def urgency(self) -> int:
        return (self.entry.view.urgency or 0) if self.entry and not self.is_superseded else 0

    @property
    def has_disagreement(self) -> bool:
        """Whether any visible grade differs from the model's result."""
        if not (self.entry and (run := self.entry.view.run)):
            return False
        gradings = self.entry.view.grading, *self.entry.view.other_gradings
        return any(grading_labels.differs_from_model(each, run, self.has_prior_mnv_grade) for each in gradings)


def build_visit_rows(timeline: Timeline) -> list[VisitRow]:
    """Return the rows newest first, with undated scans last."""
    treatments, discontinuities = build_treatment_cells(timeline), find_discontinuities(timeline)
    latest_date, rows, has_prior_mnv_grade = max(timeline.visits, default=date.min), [], False
    for entry in timeline.entries:
        if (day := entry.scan_date) and timeline.visits.get(day) is entry:
            treatment, causes = treatments.pop(day, TreatmentCells()), discontinuities.get(day, [])
        else:
            treatment, causes = TreatmentCells(), []
        rows.append(VisitRow(day, entry, treatment, causes, has_prior_mnv_grade, bool(day and day < latest_date)))
        has_prior_mnv_grade |= bool(timeline.eye) and entry.is_graded_neovascular
    rows += [VisitRow(day, None, treatment) for day, treatment in treatments.items()]
    return sorted(rows, key=lambda row: row.visit_date or date.min)[::-1]


def format_visit_cell(row: VisitRow, column: VisitColumn) -> str:
    """Return a text of at most two lines."""
    if column is VisitColumn.TREATMENT:
        injection = ", ".join(filter(None, (row.treatment.drugs, row.treatment.interval)))
        return "\n".join(filter(None, (injection, row.treatment.acuity)))
    if row.entry is None:
        return f"{row.visit_date}\nNo scan" if column is VisitColumn.DATE else ""
    if column is VisitColumn.DATE:
        scan = row.entry.scan
        return f"{format_scan_date(scan)}\n{_format_causes(row) or scan_metadata.format_bscan_count(scan.bscan_count)}"
    if column is VisitColumn.MODEL:
        view = row.entry.view
        return f"{worklist.format_model_result(view)}\n{worklist.format_findings(view)}".strip()
    return _format_grades(row, row.entry)


def format_visit_tooltip(row: VisitRow, column: VisitColumn) -> str:
    text = format_visit_cell(row, column)
    if column is VisitColumn.DATE and row.entry:
        return f"{format_scan_summary(row.entry.scan)}\n{_format_causes(row)}"
    if column is VisitColumn.TREATMENT and row.treatment.planned_interval:
        return f"{text}\nPlanned interval: {row.treatment.planned_interval}"
    if column is VisitColumn.GRADE and row.has_disagreement:
        return f"{text}\n{worklist.DIFFERS_FROM_MODEL}"
    return text


def _format_causes(row: VisitRow) -> str:
    return f"New {format_list(row.discontinuity_causes)}" if row.discontinuity_causes else ""


def _format_grades(row: VisitRow, entry: TimelineEntry) -> str:
    """The adjudicated grade comes first, then the current grader's."""
    gradings = [grading for grading in (entry.view.grading, *entry.view.other_gradings) if grading.grade]
    gradings.sort(key=lambda grading: not grading.is_adjudication)
    if not gradings:
        return grading_labels.NOT_GRADED
    names = [grading_labels.format_grader_name(grading.grader) for grading in gradings]
    if len(gradings) == 1:
        return f"{'≠ ' if row.has_disagreement else ''}{gradings[0].grade}\n{names[0]}"
    return "\n".join(f"{grading.grade} ({name})" for grading, name in zip(gradings, names, strict=True))
