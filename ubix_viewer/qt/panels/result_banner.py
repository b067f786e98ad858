"""The headline result on the colour of its urgency, or the progress of the analysis."""

import re

from PySide6.QtWidgets import QFrame, QProgressBar

from ubix_engine import Analysis, Status, Urgency
from ubix_viewer.presentation import findings
from ubix_viewer.presentation.eye_history import format_known_mnv
from ubix_viewer.presentation.formatting import SEPARATOR
from ubix_viewer.qt.shell.loader import Activity, ScanLoader
from ubix_viewer.qt.widgets import STRETCH, ElidedLabel, TextLabel, create_button, create_column, create_row, set_role
from ubix_viewer.services.eye_history import EyeHistory

_MAX_LARGE_HEADLINE_LENGTH = 27  # characters that fit one line of the narrowest sidebar


class ResultBanner(QFrame):
    """For an eye with known MNV, that is the headline, and ``model_result`` gives the model's result for this scan."""

    def __init__(self, loader: ScanLoader) -> None:
        super().__init__()
        self._loader, self._scan_state = loader, loader.session.scan_state
        self._headline = ""
        self.caption, self.status = ElidedLabel(role="caption"), TextLabel(role="chip")
        self.headline = TextLabel("", "headline", wrap=True)
        self.model_result, self.findings = TextLabel("", "strong", wrap=True), TextLabel("", "caption", wrap=True)
        self.progress = QProgressBar(textVisible=False)
        self.progress.setAccessibleName("Progress")
        self.button = create_button("Cancel", clicked=self._cancel_or_analyse)
        top_row = create_row(self.caption, STRETCH, self.status, self.button, spacing=4)
        rows = (top_row, self.headline, self.model_result, self.findings, self.progress)
        self.setObjectName("banner")
        self.setLayout(layout := create_column(*rows, spacing=1))
        layout.setContentsMargins(9, 5, 9, 7)
        loader.progressed.connect(self._show_progress)

    def show_result(self, history: EyeHistory | None) -> None:
        """Show the visible analysis, in the context of the eye's ``history``."""
        result, analysis = self._scan_state.result, self._scan_state.analysis
        urgency_role = findings.get_urgency_role(analysis.urgency) if analysis else "routine"
        set_role(self, urgency_role)
        self.status.show_text(_format_status(analysis) if analysis else "", f"{urgency_role}_chip")
        self.findings.show_text(_prevent_breaks(result.findings) if result else "")
        caption, self._headline, model_lines = "Model", "", []
        if analysis and result:
            is_edited = bool(analysis.departures)
            caption = "Model, with your changes" if is_edited else f"Model{SEPARATOR}{analysis.model.scale.name}"
            self._headline = result.headline
            if history and history.known_mnv:
                caption = f"Graded MNV: {history.known_mnv.scan_date or 'undated scan'}"
                self._headline = format_known_mnv(history, analysis)
                model_lines.append(f"Model, this scan: {result.model_run.headline}")
                if is_edited:
                    model_lines.append(f"With your changes: {result.headline}")
            elif result.headline != result.model_run.headline:
                model_lines.append(f"Model alone: {result.model_run.headline}")
        self.caption.setText(caption)
        self.model_result.show_text("\n".join(model_lines))
        self._show_progress()

    def _show_progress(self) -> None:
        loader = self._loader
        headline = self._headline or loader.activity or self._get_idle_text()
        self.headline.show_text(headline, "long_headline" if len(headline) > _MAX_LARGE_HEADLINE_LENGTH else "headline")
        self.progress.setVisible(bool(loader.activity))
        self.progress.setRange(0, loader.total_count)
        self.progress.setValue(loader.completed_count)
        self.button.setText("Cancel" if loader.activity else "Analyse")
        self.button.setAccessibleName(self.button.text())
        self.button.setVisible(bool(loader.activity) or self._needs_analysis())

    def _get_idle_text(self) -> str:
        if self._scan_state.is_masked:
            return "Masked"
        return Activity.ANALYSING if self._scan_state.is_analysed and not self._needs_analysis() else "Not analysed"

    def _needs_analysis(self) -> bool:
        scan_state = self._scan_state
        return bool(scan_state.volume) and (scan_state.has_failed_update or not scan_state.is_analysed)

    def _cancel_or_analyse(self) -> None:
        if self._loader.activity:
            self._loader.cancel_loading()
        else:
            self._loader.start_analysis()


def _format_status(analysis: Analysis) -> str:
    """Return the urgency, followed by "review" if a flag is raised that the urgency does not already imply."""
    urgency, review = findings.get_urgency_label(analysis.urgency), findings.get_urgency_label(Urgency.REVIEW)
    return f"{urgency} · {review.lower()}" if analysis.status is Status.REVIEW and urgency != review else urgency


def _prevent_breaks(finding_states: str) -> str:
    """Allow a line break only between findings, and not inside "IRF: not assessable."."""
    return re.sub(r"(?<!\.) ", "\N{NO-BREAK SPACE}", finding_states)
