"""Dialogs that change which B-scans are excluded: manually, or through the uncertainty measure and threshold."""

from PySide6.QtWidgets import QDoubleSpinBox, QSpinBox, QWidget

from ubix_engine import Analysis
from ubix_engine.scan.numbering import find_runs
from ubix_viewer.qt.dialogs.base import Dialog, create_form
from ubix_viewer.qt.widgets import TextLabel, create_combo_box
from ubix_viewer.session import ViewerSession

_HINT = "A changed measure, mode or threshold is stated in the window and in the report."


class RangeDialog(Dialog):
    """Excludes or restores a range of B-scans. If the current B-scan is excluded, it proposes to restore that run."""

    def __init__(self, session: ViewerSession, analysis: Analysis, parent: QWidget) -> None:
        self._editor, cursor = session.editor, session.cursor.index
        run = next((run for run in find_runs(analysis.excluded) if cursor in run), range(cursor, cursor + 1))
        self.first, self.last = (QSpinBox(minimum=1, maximum=len(analysis.volume)) for _ in range(2))
        self.first.setValue(run.start + 1)
        self.last.setValue(run.stop)
        self.action = create_combo_box("Action", ["Exclude", "Restore"])
        self.action.setCurrentIndex(int(analysis.excluded[cursor]))
        fields = create_form({"From B-scan": self.first, "To B-scan": self.last, "Action": self.action})
        super().__init__("Exclude or restore a range", parent, fields, accept_text="Apply")
        self.accepted.connect(self._apply_override)

    def _apply_override(self) -> None:
        first, last = sorted((self.first.value(), self.last.value()))
        self._editor.override_exclusion(range(first - 1, last), exclude=self.action.currentIndex() == 0)


class MethodDialog(Dialog):
    """Selects among the uncertainty measures, UBIX modes and ensemble members that the model supports."""

    def __init__(self, session: ViewerSession, analysis: Analysis, parent: QWidget) -> None:
        self._session, self._analysis, model = session, analysis, analysis.model
        self.measure = create_combo_box("Measure", [measure.label for measure in model.measures])
        self.measure.setCurrentIndex(model.measures.index(analysis.settings.measure))
        self.mode = create_combo_box("UBIX", ["Hard", "Soft"])
        self.mode.setCurrentIndex(int(analysis.settings.mode == "soft"))
        self.mode.setEnabled(model.allows_soft)
        self.threshold = QDoubleSpinBox(decimals=4, minimum=-1000, maximum=1000, singleStep=0.01)
        noun, member = "Member" if model.design.passes == 1 else "Pass", session.display.member
        self.member = create_combo_box(
            "Logits", ["Mean", *(f"{noun} {n + 1}" for n in range(analysis.scores.logits.shape[1]))]
        )
        self.member.setCurrentIndex(0 if member is None else member + 1)
        fields = {
            "Uncertainty measure": self.measure,
            "Threshold": self.threshold,
            "UBIX mode": self.mode,
            "Plotted logits": self.member,
        }
        super().__init__(
            "Exclusion method", parent, create_form(fields), TextLabel(_HINT, "muted", wrap=True), accept_text="Apply"
        )
        self._reset_threshold(analysis.settings.threshold)
        self.measure.currentIndexChanged.connect(lambda: self._reset_threshold(None))
        self.accepted.connect(self._apply_settings)

    def _reset_threshold(self, custom_threshold: float | None) -> None:
        model = self._analysis.model
        calibrated = model.calibration.ubix[model.measures[self.measure.currentIndex()]].threshold
        self.threshold.setValue(calibrated if custom_threshold is None else custom_threshold)
        self._custom_threshold, self._initial_threshold = custom_threshold, self.threshold.value()

    def _apply_settings(self) -> None:
        """An unmodified threshold keeps its exact value, which the spin box has rounded."""
        member, threshold = self.member.currentIndex(), self.threshold.value()
        self._session.display.update_settings(member=member - 1 if member else None)
        settings = self._analysis.settings
        measure = self._analysis.model.measures[self.measure.currentIndex()]
        mode = self.mode.currentText().lower()
        new_threshold = self._custom_threshold if threshold == self._initial_threshold else threshold
        if (measure, mode, new_threshold) != (settings.measure, settings.mode, settings.threshold):
            self._session.editor.update_settings(measure=measure, mode=mode, threshold=new_threshold)
