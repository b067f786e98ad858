"""The operations with which a grader changes their grading, with undo and redo."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from psygnal import Signal

from ubix_engine import Settings
from ubix_engine.anatomy.edits import Edit
from ubix_engine.model.bundle import GradingScale
from ubix_viewer.presentation.grading_labels import NOT_GRADED
from ubix_viewer.records.gradings import Caliper, get_scale_fields, list_grade_choices
from ubix_viewer.session.scan_state import ScanState

_NEXT_FINDING_STATE: dict[bool | None, bool | None] = {None: True, True: False, False: None}


class GradingEditor:
    """Every change, including an undo, saves a new version. The note is excluded: its text field has its own undo.

    Attributes
    ----------
    scale_changed
        Emitted when :attr:`grades` changes.
    grade_changed
        Emitted with a message for the user whenever the grade changes, so that a wrong key is noticed.
    """

    scale_changed = Signal()
    grade_changed = Signal(str)

    def __init__(self, scan_state: ScanState) -> None:
        self._scan_state = scan_state
        self._scale: GradingScale | None = None
        self._undo_stack: list[dict[str, Any]] = []
        self._redo_stack: list[dict[str, Any]] = []
        scan_state.opened.connect(self._clear_undo_stacks)

    @property
    def grades(self) -> tuple[str, ...]:
        return list_grade_choices(self._scale) if self._scale else ()

    @property
    def undo_count(self) -> int:
        return len(self._undo_stack)

    @property
    def can_annotate(self) -> bool:
        """Whether lesions can be outlined and the fovea placed. A masked grader does so without the model's output."""
        return self._scan_state.is_masked or self._scan_state.analysis is not None

    @property
    def can_undo(self) -> bool:
        return bool(self._undo_stack)

    @property
    def can_redo(self) -> bool:
        return bool(self._redo_stack)

    def set_scale(self, scale: GradingScale) -> None:
        if scale != self._scale:
            self._scale = scale
            self.scale_changed.emit()

    def undo(self) -> None:
        self._pop_change(self._undo_stack, self._redo_stack)

    def redo(self) -> None:
        self._pop_change(self._redo_stack, self._undo_stack)

    def set_grade(self, grade: str) -> None:
        """Set ``grade`` on the current scale. An empty string withdraws the grade."""
        if (scale := self._scale) and grade != self._scan_state.grading.grade:
            self._apply_change(grade=grade, **get_scale_fields(scale, grade))

    def cycle_finding(self, name: str) -> None:
        """Cycle the finding ``name`` through present, absent and not assessed."""
        findings = self._scan_state.grading.findings
        self._apply_change(findings=replace(findings, **{name: _NEXT_FINDING_STATE[getattr(findings, name)]}))

    def set_note(self, note: str) -> None:
        if note != self._scan_state.grading.note:
            self._scan_state.update_grading(note=note)

    def toggle_key_image(self, index: int) -> None:
        self._apply_change(key_images=tuple(sorted(set(self._scan_state.grading.key_images) ^ {index})))

    def add_caliper(self, caliper: Caliper, replaces: Caliper | None = None) -> None:
        """Add ``caliper``, and remove ``replaces`` in the same undo step."""
        others = (other for other in self._scan_state.grading.calipers if other != replaces)
        self._apply_change(calipers=(*others, caliper))

    def remove_caliper(self, index: int) -> None:
        """Remove the most recent caliper on B-scan ``index``."""
        calipers = self._scan_state.grading.calipers
        if on_bscan := [caliper for caliper in calipers if caliper.bscan == index]:
            self._apply_change(calipers=tuple(caliper for caliper in calipers if caliper is not on_bscan[-1]))

    def update_settings(self, *, merge: bool = False, **changes: Any) -> None:
        """Replace fields of the grader's :class:`Settings`. ``merge`` joins the last undo step, as during a drag."""
        if self.can_annotate:
            analysis = self._scan_state.analysis
            if analysis and changes.get("threshold") is not None:  # a threshold is valid for one measure only
                changes.setdefault("measure", analysis.settings.measure)
            self._apply_change(merge, settings=replace(self._scan_state.grading.settings, **changes))

    def override_exclusion(self, indices: Iterable[int], exclude: bool) -> None:
        """Exclude or restore the B-scans ``indices``. An override that equals the model's decision is not stored."""
        if analysis := self._scan_state.analysis:
            overrides = dict(self._scan_state.grading.settings.overrides)
            for index in indices:
                overrides[index] = exclude
                if analysis.exclusion.over_threshold[index] == exclude or index in analysis.volume.missing:
                    del overrides[index]
            self.update_settings(overrides=overrides)

    def toggle_excluded(self, index: int) -> None:
        if analysis := self._scan_state.analysis:
            excluded = self._scan_state.grading.settings.overrides.get(index, analysis.exclusion.over_threshold[index])
            self.override_exclusion([index], not excluded)

    def include_artifact_region(self, index: int) -> None:
        """Include the A-scans of B-scan ``index`` that the model excluded as an artifact."""
        self.update_settings(overrides={**self._scan_state.grading.settings.overrides, index: False})

    def place_fovea(self, bscan: float, column: float) -> None:
        """Place the fovea at these fractional indices, clamped to the scan."""
        if volume := self._scan_state.volume:
            bscan_count, _, column_count = volume.pixels.shape
            bscan, column = min(max(bscan, 0), bscan_count - 1), min(max(column, 0), column_count - 1)
            self.update_settings(fovea=(round(float(bscan), 2), round(float(column), 1)))

    def add_edit(self, edit: Edit) -> None:
        self.update_settings(edits=(*self._scan_state.grading.settings.edits, edit))

    def remove_edits(self, index: int) -> None:
        self.update_settings(
            edits=tuple(edit for edit in self._scan_state.grading.settings.edits if edit.bscan != index)
        )

    def reset_settings(self) -> None:
        """Discard the grader's overrides, edits, fovea and exclusion method."""
        self._apply_change(settings=Settings())

    def _apply_change(self, merge: bool = False, **values: Any) -> None:
        if self._scan_state.history and (previous_values := self._get_current_values(values)) != values:
            if not (merge and self._undo_stack):
                self._undo_stack.append(previous_values)
            self._redo_stack.clear()
            self._save_values(values)

    def _pop_change(self, source: list[dict[str, Any]], target: list[dict[str, Any]]) -> None:
        if source:
            values = source.pop()
            target.append(self._get_current_values(values))
            self._save_values(values)

    def _get_current_values(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: getattr(self._scan_state.grading, name) for name in names}

    def _save_values(self, values: dict[str, Any]) -> None:
        previous_grade = self._scan_state.grading.grade
        self._scan_state.update_grading(**values)
        if (grade := self._scan_state.grading.grade) != previous_grade:
            change = f"Grade changed from {previous_grade} to {grade or NOT_GRADED}."
            self.grade_changed.emit(change if previous_grade else f"Graded {grade}.")

    def _clear_undo_stacks(self) -> None:
        self._undo_stack.clear()
        self._redo_stack.clear()
