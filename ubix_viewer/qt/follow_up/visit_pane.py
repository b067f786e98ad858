"""One visit in the Compare window: its date selector, the model's result, the grade and the B-scan."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame, QSizePolicy

from ubix_viewer.presentation import findings, grading_labels, scan_metadata, visit_labels, visits
from ubix_viewer.presentation.eye_history import KNOWN_MNV
from ubix_viewer.presentation.formatting import SEPARATOR
from ubix_viewer.qt.follow_up.flicker import FlickerOverlay, FlickerTimer
from ubix_viewer.qt.panels.bscan_pane import BScanPane
from ubix_viewer.qt.shell.loader import ScanLoader
from ubix_viewer.qt.widgets import Card, ElidedLabel, TextLabel, create_column, create_combo_box, create_row, set_role
from ubix_viewer.records.scans import Scan
from ubix_viewer.session import ViewerSession
from ubix_viewer.session.comparison_state import ComparisonState, get_scan


class VisitPane(Card):
    """``visit_selected`` carries the ID of another recorded scan of this eye, which the user wants in this pane.

    ``requested_scan_id`` is the recorded scan that the pane shows, is loading, or has failed to load.
    """

    visit_selected = Signal(str)

    def __init__(self, comparison: ComparisonState, loader: ScanLoader, flicker: FlickerTimer) -> None:
        super().__init__()
        self._comparison, self.loader, self.session = comparison, loader, loader.session
        self.requested_scan_id = ""
        self.choices: list[Scan] = []
        self.role_label, self.context_label = TextLabel(role="chip"), ElidedLabel(role="muted")
        self.visit_selector = create_combo_box("Visit ([ and ])", (), self._on_visit_activated)
        self.visit_selector.setMaxVisibleItems(20)
        self.result_label, self.findings_label = ElidedLabel(role="title"), ElidedLabel()
        self.grade_label, self.out_of_range_label = ElidedLabel(), TextLabel(role="warning")
        self.bscan_pane = BScanPane(self.session)
        self.view = self.bscan_pane.view
        self._result_banner = QFrame()
        self._result_banner.setObjectName("banner")
        FlickerOverlay(comparison, self.session, flicker, self.view)
        self._build_layout()
        comparison.changed.connect(self._refresh)
        loader.progressed.connect(self._show_result)
        for session in comparison.sessions:
            session.cursor.moved.connect(self._show_out_of_range)
        self._refresh()

    def set_active(self, is_active: bool) -> None:
        """Highlight the pane on which keys and tools act."""
        set_role(self.role_label, "active_chip" if is_active else "chip")

    def step_visit(self, offset: int) -> None:
        """Select the next later (``offset`` 1) or earlier (-1) visit that no other pane shows."""
        choice_ids = [scan.id for scan in self.choices]
        if self.requested_scan_id in choice_ids:
            self._on_visit_activated(choice_ids.index(self.requested_scan_id) - offset)

    def _build_layout(self) -> None:
        self.context_label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        result_column = create_column(self.result_label, self.findings_label, spacing=0)
        result_column.setContentsMargins(10, 3, 10, 3)
        self._result_banner.setLayout(result_column)
        self.bscan_pane.header_layout.addWidget(self.out_of_range_label)
        self.bscan_pane.header_layout.addWidget(self.grade_label)
        header = create_row(self.role_label, self.visit_selector, self.context_label, spacing=6, stretch_index=2)
        self.setLayout(
            create_column(header, self._result_banner, self.bscan_pane, margin=8, spacing=5, stretch_index=2)
        )
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)

    def _on_visit_activated(self, index: int) -> None:
        if index in range(len(self.choices)):
            self.visit_selected.emit(self.choices[index].id)

    def _refresh(self) -> None:
        if scan := get_scan(self.session):
            self.requested_scan_id = scan.id
        self.role_label.setText(get_pane_title(self._comparison, self.session))
        self._show_choices()
        self._show_context()
        self._show_result()
        self._show_out_of_range()

    def _show_choices(self) -> None:
        """List this eye's recorded scans, newest first, except those in the other panes."""
        comparison = self._comparison
        other_ids = {scan.id for each in comparison.sessions if each is not self.session and (scan := get_scan(each))}
        choices = [own_scan] if (own_scan := get_scan(self.session)) else []
        for timeline in comparison.timelines:
            if self.requested_scan_id in timeline.scan_ids:
                scans = (entry.scan for entry in reversed(timeline.entries))
                choices = [scan for scan in scans if scan.id == self.requested_scan_id or scan.id not in other_ids]
        if choices != self.choices:
            self.choices = choices
            self.visit_selector.clear()
            self.visit_selector.addItems(visits.format_scan_dates(choices))
        choice_ids = [scan.id for scan in choices]
        is_listed = self.requested_scan_id in choice_ids
        self.visit_selector.setCurrentIndex(choice_ids.index(self.requested_scan_id) if is_listed else -1)

    def _show_context(self) -> None:
        """The patient is named here only if the window's heading, which names the later scan's, may not apply."""
        volume, later_volume = self.session.scan_state.volume, self._comparison.later.scan_state.volume
        parts = []
        if volume and not (later_volume and volume.patient == later_volume.patient):
            parts.append(volume.patient.name or "Name unknown")
        if history := self._comparison.get_eye_history(self.session):
            parts.append(visit_labels.format_visit_context(history))
        self.context_label.setText(SEPARATOR.join(filter(None, parts)))

    def _show_result(self) -> None:
        """The first line is the model's own result. The second has the findings, or the result after manual edits."""
        scan_state, history = self.session.scan_state, self._comparison.get_eye_history(self.session)
        analysis, grading = scan_state.analysis, scan_state.grading
        run = scan_state.result.model_run if scan_state.result else None
        idle_text = grading_labels.HIDDEN if scan_state.is_masked else "Not analysed"
        self.result_label.setText(f"Model: {run.headline}" if run else self.loader.activity or idle_text)
        set_role(self._result_banner, findings.get_urgency_role(analysis.urgency if analysis else 0))
        details = [KNOWN_MNV if history and history.known_mnv else ""]
        if analysis:
            details.append(f"Your edits: {analysis.headline}" if grading.has_edits else "")
            details.append(findings.format_fluid_findings(analysis))
        self.findings_label.setText(SEPARATOR.join(filter(None, details)))
        differs = run and grading_labels.differs_from_model(grading, run, bool(history and history.has_prior_mnv_grade))
        grade_text = f"{'≠ ' if differs else ''}Your grade: {grading.grade}" if grading.grade else ""
        self.grade_label.show_text(grade_text, "warning" if differs else "")

    def _show_out_of_range(self) -> None:
        is_out_of_range = self.session in self._comparison.cursor_sync.out_of_range
        self.out_of_range_label.show_text("Outside this scan" if is_out_of_range else "")


def get_pane_title(comparison: ComparisonState, session: ViewerSession) -> str:
    """Return the visit's role, such as "Baseline". Scans of two eyes or two patients have no chronological role."""
    scan, later_scan, volume = get_scan(session), get_scan(comparison.later), session.scan_state.volume
    if not (scan and later_scan and volume) or comparison.identity_error:
        return f"Scan {comparison.sessions.index(session) + 1}"
    if comparison.is_both_eyes:
        return scan_metadata.format_eye(volume)
    timeline = next((each for each in comparison.timelines if {scan.id, later_scan.id} <= each.scan_ids), None)
    return visit_labels.get_visit_role(scan, later_scan, list(timeline.visits) if timeline else [])
