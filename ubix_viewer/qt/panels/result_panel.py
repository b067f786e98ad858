"""The sidebar's result: the banner and the summary measurements, above a scrolling area of warnings and details."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QScrollArea, QWidget

from ubix_engine.text import format_count
from ubix_viewer.presentation import grading_labels, scan_metadata
from ubix_viewer.qt.panels.measurement_panel import MeasurementPanel
from ubix_viewer.qt.panels.result_banner import ResultBanner
from ubix_viewer.qt.shell.loader import ScanLoader
from ubix_viewer.qt.widgets import STRETCH, Card, ParagraphLabel, TextLabel, create_column
from ubix_viewer.session.display_data import DisplayResult
from ubix_viewer.session.eye_history_state import EyeHistoryState

_ORIENTATION_HINT = "To set the orientation, choose File > Orientation."
_MASKED = "The model's result, the eye's history and other graders' work appear after you grade. Enter findings first."
_UPDATE_FAILED = "Your last change could not be applied, so this result does not include it."


class ResultPanel(Card):
    """The summary table is outside the scroll area, so no number of warnings can move it out of view."""

    def __init__(self, loader: ScanLoader, eye_history: EyeHistoryState) -> None:
        super().__init__()
        self._scan_state, self._eye_history = loader.session.scan_state, eye_history
        self.banner, self.measurement_panel = ResultBanner(loader), MeasurementPanel()
        self.disagreement = TextLabel("", "differs", wrap=True)
        self.warning_count, self.warnings = TextLabel(role="warning_title"), ParagraphLabel("small_warning")
        self.rationale, self.summary = ParagraphLabel("caption"), ParagraphLabel("small")
        self.notes = ParagraphLabel("small")
        self._scroll_area = self._create_scroll_area()
        summary_layout = create_column(self.measurement_panel.summary)
        summary_layout.setContentsMargins(9, 4, 9, 3)
        self.setLayout(create_column(self.banner, summary_layout, self._scroll_area, spacing=0, stretch_index=2))
        self._scan_state.opened.connect(self._scroll_to_top)
        self._displayed_state: tuple[object, ...] = ()
        self._scan_state.changed.connect(self._on_scan_changed)
        eye_history.changed.connect(self._update_contents)
        self._update_contents()

    def _create_scroll_area(self) -> QScrollArea:
        warnings = create_column(self.warning_count, self.warnings, spacing=2)
        parts = (self.disagreement, warnings, self.rationale, self.measurement_panel, self.summary, self.notes, STRETCH)
        content = QWidget()
        content.setLayout(layout := create_column(*parts, spacing=7))
        layout.setContentsMargins(9, 4, 9, 9)
        scroll_area = QScrollArea(widgetResizable=True)
        scroll_area.setAccessibleName("Warnings and details")
        scroll_area.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        scroll_area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        scroll_area.setMinimumHeight(30)
        scroll_area.setWidget(content)
        return scroll_area

    def _scroll_to_top(self) -> None:
        self._scroll_area.verticalScrollBar().setValue(0)

    def _on_scan_changed(self) -> None:
        """Skip the changes that this panel does not display, such as each letter of the note."""
        scan_state = self._scan_state
        status = scan_state.is_masked, scan_state.is_analysed, scan_state.has_failed_update
        state = (scan_state.scan, scan_state.result, scan_state.grading.grade, scan_state.grading.stages, *status)
        if state != self._displayed_state:
            self._displayed_state = state
            self._update_contents()

    def _update_contents(self) -> None:
        scan_state, result, analysis = self._scan_state, self._scan_state.result, self._scan_state.analysis
        history = self._eye_history.history if result else None
        gradable_analysis = analysis if analysis and analysis.ubix else None
        self.banner.show_result(history)
        self.measurement_panel.show_measurements(gradable_analysis, history)
        disagreement, warnings = "", []
        if result:
            has_prior_mnv_grade = bool(history and history.has_prior_mnv_grade)
            disagreement = grading_labels.format_own_disagreement(
                scan_state.grading, result.model_run, has_prior_mnv_grade
            )
            warnings = self._collect_warnings(result)
        self.disagreement.show_text(disagreement)
        self.warning_count.show_text(format_count(len(warnings), "warning") if len(warnings) > 1 else "")
        self.warnings.set_paragraphs(*warnings)
        self.rationale.set_paragraphs(result.rationale if result else _MASKED if scan_state.is_masked else "")
        self.summary.set_paragraphs(result.summary if result else "")
        hide_names, volume = scan_state.record_service.grader.hide_names, scan_state.volume
        notes = scan_metadata.get_visible_notes(volume, analysis, hide_names) if volume else []
        self.notes.set_paragraphs(*notes, gradable_analysis.model.scale.limits if gradable_analysis else "")

    def _collect_warnings(self, result: DisplayResult) -> list[str]:
        scan_state, analysis = self._scan_state, result.analysis
        warnings = [_UPDATE_FAILED] if scan_state.has_failed_update else []
        warnings += [*result.warnings, _ORIENTATION_HINT if analysis.volume.orientation_doubt else ""]
        warnings += analysis.departures
        if history := scan_state.history:
            grader = scan_state.record_service.grader
            warnings.append(grading_labels.format_model_change_notice(history, grader, analysis.model.fingerprint))
        return [warning for warning in warnings if warning]
