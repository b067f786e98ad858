"""Loads a series into a session in stages: a preview B-scan, the images, each B-scan's layers, and the analysis."""

import threading
from collections.abc import Callable
from enum import StrEnum
from functools import partial

from PySide6.QtCore import QObject, QTimer, Signal

from ubix_engine import Analysis, ReadError
from ubix_engine.io import Series
from ubix_viewer.presentation import scan_metadata
from ubix_viewer.qt.task_runner import Post, TaskRunner, connect_throttled
from ubix_viewer.services.analysis_pipeline import OpenedScan, analyze_scan, open_scan
from ubix_viewer.services.ensemble_loader import EnsembleLoader
from ubix_viewer.services.scan_locator import locate_series
from ubix_viewer.session import ViewerSession
from ubix_viewer.session.display_data import DisplayImages

_FIRST_PAINT_DELAY_MS, _FIRST_PAINT_TIMEOUT_SECONDS = 10, 0.1


class Activity(StrEnum):
    """What the loader is doing. Each value is its label, so ``IDLE`` is falsy."""

    IDLE = ""
    READING = "Reading"
    ANALYSING = "Analysing"


class ScanLoader(QObject):
    """Opening a scan cancels the loading of the previous one, whose results are then dropped.

    Attributes
    ----------
    progressed
        Emitted when ``activity``, ``completed_count`` or ``total_count`` changes. The counts are 0 while unknown.
    task_runner
        Runs the loading task. Starting another task on it cancels the loading.
    """

    progressed = Signal()
    failed = Signal(str)

    def __init__(self, session: ViewerSession, model: EnsembleLoader, parent: QObject) -> None:
        super().__init__(parent)
        self.session, self.model = session, model
        self.activity, self.completed_count, self.total_count = Activity.IDLE, 0, 0
        self._scan_state, self._records = session.scan_state, session.record_service
        self.task_runner, self._update_runner = TaskRunner(self), TaskRunner(self)
        self.task_runner.failed.connect(self._on_failed)
        self._update_runner.failed.connect(self.failed)
        self._scan_state.defer = self._update_runner.submit_task
        self._scan_state.outdated.connect(self._reopen_scan)
        connect_throttled(self._records.write_queue.changed, self._scan_state.reload_history, self)

    def open_series(self, series: Series, prepare: Callable[[], object] | None = None) -> None:
        """Close the current scan and load ``series``. ``prepare`` runs in between, on the worker thread."""

        def read_scan(post: Post) -> OpenedScan:
            if prepare:
                prepare()
            return self._read_series(series, post)

        self._load_scan(read_scan)

    def open_recorded_scan(self, scan_id: str) -> None:
        self._load_scan(lambda post: self._read_series(locate_series(scan_id, self._records), post))

    def begin_loading(self) -> None:
        """Close the current scan immediately, so that it cannot be mistaken for the next one."""
        self.task_runner.cancel_tasks()
        self._scan_state.close_scan()
        self._set_progress(Activity.READING)

    def start_analysis(self) -> None:
        """Discard the open scan's analysis, and run :attr:`model` on it."""
        if scan := self._scan_state.scan:
            self._scan_state.set_analysis(None)
            self._set_progress(Activity.ANALYSING)
            self.task_runner.start_task(partial(self._analyze_scan, scan))

    def cancel_loading(self) -> None:
        if self.activity:
            self.task_runner.cancel_tasks()
            self._reset_progress()

    def close_scan(self) -> None:
        """Close the scan, and cancel all tasks for it."""
        self.task_runner.cancel_tasks()
        self._update_runner.cancel_tasks()
        self._scan_state.close_scan()
        self._set_progress(Activity.IDLE)

    def _reopen_scan(self, scan: OpenedScan) -> None:
        self._load_scan(lambda _: scan.with_history(scan.history, self._records.grader))

    def _read_series(self, series: Series, post: Post) -> OpenedScan:
        if (preview := series.decode_central_bscan()) is not None:
            post(self._scan_state.close_scan, preview)
        return open_scan(series, self._records)

    def _load_scan(self, read_scan: Callable[[Post], OpenedScan]) -> None:
        def run_stages(post: Post) -> None:
            try:
                scan = read_scan(post)
            except ReadError as error:
                if not self._records.policy.shows_identity:  # the message can name a file
                    raise ReadError(scan_metadata.UNREADABLE) from error
                raise
            post(self._scan_state.open_scan, scan, DisplayImages.from_volume(scan.volume))
            # Inference occupies every core, so wait until the images have been painted.
            is_painted = threading.Event()
            post(self._set_after_paint, is_painted)
            is_painted.wait(_FIRST_PAINT_TIMEOUT_SECONDS)
            self._analyze_scan(scan, post)

        self.begin_loading()
        self.task_runner.start_task(run_stages)

    def _set_after_paint(self, event: threading.Event) -> None:
        # Given a bound method, PySide would disconnect when the worker thread frees `event`, and crash there.
        QTimer.singleShot(_FIRST_PAINT_DELAY_MS, self.task_runner, lambda: event.set())

    def _analyze_scan(self, scan: OpenedScan, post: Post) -> None:
        report_progress = partial(post, self._set_progress, Activity.ANALYSING)
        report_progress()
        ensemble = self.model.get_ensemble()
        post(self.session.editor.set_scale, ensemble.manifest.scale)
        on_layers = partial(post, self._scan_state.add_provisional_boundaries)
        analysis = analyze_scan(scan, ensemble, self._records, progress=report_progress, on_layers=on_layers)
        post(self._on_analysis_finished, analysis)

    def _on_analysis_finished(self, analysis: Analysis) -> None:
        self._scan_state.set_analysis(analysis)
        self._set_progress(Activity.IDLE)

    def _set_progress(self, activity: Activity, completed_count: int = 0, total_count: int = 0) -> None:
        self.activity, self.completed_count, self.total_count = activity, completed_count, total_count
        self.progressed.emit()

    def _reset_progress(self) -> None:
        if self._scan_state.preview is not None:
            self._scan_state.close_scan()
        self._scan_state.clear_provisional_boundaries()
        self._set_progress(Activity.IDLE)

    def _on_failed(self, message: str) -> None:
        self._reset_progress()
        self.failed.emit(message)
