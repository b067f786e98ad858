"""The open scan, restricted to what the masking policy lets the current grader see."""

from dataclasses import replace
from functools import partial
from typing import Any

from psygnal import Signal

from ubix_engine import Analysis, Volume
from ubix_engine.arrays import Floats, Ints, Pixels
from ubix_viewer.records.gradings import Grading
from ubix_viewer.records.scan_history import ScanHistory, ScanView
from ubix_viewer.records.scans import Corrections
from ubix_viewer.services.analysis_pipeline import OpenedScan
from ubix_viewer.services.record_service import RecordService
from ubix_viewer.session.analysis_updater import AnalysisUpdater, Defer, run_synchronously
from ubix_viewer.session.display_data import DisplayImages, DisplayResult


class ScanState:
    """Holds one scan at a time. Everything that it exposes is recorded as seen by the grader.

    Attributes
    ----------
    opened
        Emitted when a scan is opened or closed, or the grader changes. ``changed`` follows.
    changed
        Emitted when the analysis or the view changes.
    layers_received
        Emitted during the analysis, with the indices of the B-scans whose provisional boundaries have changed.
    outdated
        Emitted after the scan was closed because its corrections or the hiding of names changed. Reopen it.
    history
        The unmasked record, as a handle for the record service. Display :attr:`view` instead.
    preview
        One B-scan to display while the rest of the file is decoded.
    """

    opened = Signal()
    changed = Signal()
    layers_received = Signal(list)
    outdated = Signal(OpenedScan)

    def __init__(self, record_service: RecordService) -> None:
        self.record_service = record_service
        self.defer: Defer = run_synchronously
        self.scan: OpenedScan | None = None
        self.history: ScanHistory | None = None
        self.view: ScanView | None = None
        self.images: DisplayImages | None = None
        self.preview: Pixels | None = None
        self._provisional_boundaries: dict[int, Floats] = {}
        self._updater: AnalysisUpdater | None = None
        self._result_is_unrecorded = False
        record_service.grader_changed.connect(self._on_grader_changed)

    @property
    def volume(self) -> Volume | None:
        return self.scan.volume if self.scan else None

    @property
    def grading(self) -> Grading:
        """The current grader's own latest version."""
        return self.view.grading if self.view else Grading()

    @property
    def is_masked(self) -> bool:
        """Whether the model's output and other graders' work are hidden."""
        return bool(self.view and self.view.is_masked)

    @property
    def is_analysed(self) -> bool:
        return self._updater is not None

    @property
    def has_failed_update(self) -> bool:
        """Whether :attr:`analysis` lacks the grader's latest change, because applying it raised an error."""
        return bool(self._updater and self._updater.has_failed)

    @property
    def result(self) -> DisplayResult | None:
        return self._updater.result if self._updater and not self.is_masked else None

    @property
    def analysis(self) -> Analysis | None:
        """``None`` until it is computed, and while it is masked. It can lag behind the grader's settings."""
        return result.analysis if (result := self.result) else None

    @property
    def unmasked_analysis(self) -> Analysis | None:
        """The analysis regardless of masking, for registration only. Never display it."""
        return self._updater.result.analysis if self._updater and self._updater.result else None

    @property
    def retina_rows(self) -> list[range | None]:
        """The rows of the retina in each B-scan, or empty. They reveal no finding, so they are not masked."""
        return self._updater.result.retina_rows if self._updater and self._updater.result else []

    @property
    def fovea_position(self) -> tuple[float, float] | None:
        """The (B-scan, A-scan) of the fovea: the grader's own, or else the model's if it is visible and located."""
        if self.grading.settings.fovea:
            return self.grading.settings.fovea
        fovea = self.analysis.measurements.fovea if self.analysis else None
        return fovea.position if fovea and fovea.located else None

    def get_provisional_boundaries(self, index: int) -> Floats | None:
        """Return the (boundary, A-scan) rows of B-scan ``index`` while the analysis runs, unless they are masked."""
        return None if self.is_masked or self.result else self._provisional_boundaries.get(index)

    def add_provisional_boundaries(self, indices: Ints, boundaries: Floats) -> None:
        """Store ``boundaries``, which is (B-scan, boundary, A-scan) for the B-scans ``indices``."""
        self._provisional_boundaries.update(zip(indices.tolist(), boundaries, strict=True))
        self.layers_received.emit(indices.tolist())

    def clear_provisional_boundaries(self) -> None:
        indices = list(self._provisional_boundaries)
        self._provisional_boundaries.clear()
        self.layers_received.emit(indices)

    def get_current_analysis(self) -> Analysis | None:
        """Return the analysis with all of the grader's changes, for export. It blocks until they are applied."""
        if self._updater:
            self._updater.update_synchronously()
        return None if self.has_failed_update else self.analysis

    def open_scan(self, scan: OpenedScan, images: DisplayImages) -> None:
        self._release_scan()
        self.scan, self.history, self.images = scan, scan.history, images
        self._emit_opened()

    def close_scan(self, preview: Pixels | None = None) -> None:
        self._release_scan()
        self.preview = preview
        self._emit_opened()

    def disconnect_signals(self) -> None:
        """Stop observing the record service. Call this before the connected views are destroyed."""
        self.record_service.grader_changed.disconnect(self._on_grader_changed)

    def set_analysis(self, model_analysis: Analysis | None) -> None:
        """Set the model's analysis, or clear it with ``None``. An analysis of another volume is ignored."""
        if model_analysis is None or model_analysis.volume is self.volume:
            self._set_updater(AnalysisUpdater(model_analysis, self.defer) if model_analysis else None)
            self._update_analysis()

    def update_grading(self, **values: Any) -> None:
        """Save a version of the grader's :class:`Grading` with the fields in ``values`` replaced."""
        if self.history:
            analysis = self._updater.current if self._updater and "settings" not in values else None
            self.history = self.record_service.update_grading(self.history, analysis, **values)
            self._result_is_unrecorded = analysis is None
            self._update_analysis()

    def apply_corrections(self, corrections: Corrections) -> None:
        if self.history and corrections != self.history.scan.corrections:
            self._result_is_unrecorded = False
            self._request_reopen(self.record_service.update_corrections(self.history, corrections))

    def reload_history(self) -> None:
        """Load what other windows and processes have saved, in the background."""
        if history := self.history:
            task = partial(self.record_service.refresh_history, history)
            self.defer(task, partial(self._on_history_loaded, history), None)

    def _on_history_loaded(self, requested: ScanHistory, loaded: ScanHistory) -> None:
        if self.history is not requested:  # the scan or its grading changed during the query
            self.reload_history()
        elif loaded.scan.corrections != requested.scan.corrections:
            self._request_reopen(loaded)
        elif loaded != requested:
            self.history = loaded
            self._update_analysis()

    def _on_grader_changed(self) -> None:
        self._result_is_unrecorded = False
        self._set_updater(self._updater.create_fresh_copy() if self._updater else None)
        self._emit_opened()

    def _emit_opened(self) -> None:
        if self.scan and self.history:
            names_are_hidden = self.scan.volume.source == self.history.scan.code
            if names_are_hidden != self.record_service.grader.hide_names:
                self._request_reopen(self.history)
                return
        self._disclose_history()
        self.opened.emit()
        self._update_analysis()

    def _request_reopen(self, history: ScanHistory) -> None:
        if scan := self.scan:
            self.close_scan()
            self.outdated.emit(replace(scan, history=history))

    def _release_scan(self) -> None:
        if self._updater and self._result_is_unrecorded:
            self._updater.update_synchronously()
        self.scan = self.history = self.view = self.images = self.preview = None
        self._provisional_boundaries.clear()
        self._result_is_unrecorded = False
        self._set_updater(None)

    def _set_updater(self, updater: AnalysisUpdater | None) -> None:
        if self._updater:
            self._updater.updated.disconnect(self._emit_changed)
        self._updater = updater
        if updater:
            updater.updated.connect(self._emit_changed)

    def _disclose_history(self) -> None:
        self.view = self.record_service.disclose(self.history) if self.history else None

    def _update_analysis(self) -> None:
        if self._updater and self.history:
            self._updater.request_settings(self.history.get_grading(self.record_service.grader).settings)
        self._emit_changed()

    def _emit_changed(self) -> None:
        if self.history and self._result_is_unrecorded and self._updater and (analysis := self._updater.current):
            self._result_is_unrecorded = False
            self.history = self.record_service.update_grading(self.history, analysis)
        self._disclose_history()
        self.changed.emit()
