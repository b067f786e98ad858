"""Background import into the worklist: discovers the scans in a directory, then analyzes each."""

import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from ubix_engine import walk
from ubix_engine.errors import CancelledError
from ubix_engine.io import Series
from ubix_viewer.records import worklist
from ubix_viewer.records.scans import Scan
from ubix_viewer.services.analysis_pipeline import analyze_series
from ubix_viewer.services.ensemble_loader import EnsembleLoader
from ubix_viewer.services.error_log import describe_error
from ubix_viewer.services.executor import Executor, TaskContext
from ubix_viewer.services.record_service import RecordService
from ubix_viewer.services.scan_locator import locate_series

_BATCH_SECONDS = 0.2


class WorklistImporter:
    """Stores each scan when it is discovered and again when it is analyzed. ``write_queue.changed`` signals both."""

    def __init__(self, records: RecordService, ensemble_loader: EnsembleLoader) -> None:
        self.records, self.ensemble_loader = records, ensemble_loader
        self.executor = Executor("worklist import")
        self._series_by_id: dict[str, Series] = {}

    def add_directory(self, directory: Path) -> None:
        """List and analyze all scans under ``directory``."""
        self.add_series(walk(directory))

    def add_series(self, discovered: Iterable[Series]) -> None:
        """List ``discovered``, which is iterated in the background, before any further scan is analyzed."""
        self.executor.submit(partial(self._list_series, discovered), first=True)

    def resume_analysis(self) -> None:
        """Analyze the listed scans that have no current result. Call this at start-up and after a change of model."""
        self.executor.submit(self._submit_unanalyzed_scans, first=True)

    def _list_series(self, discovered: Iterable[Series], context: TaskContext) -> None:
        batch, batch_start = [], time.monotonic()
        for series in discovered:
            context.check_cancelled()
            batch.append(scan := Scan.from_series(series))
            self._series_by_id[scan.id] = series
            if time.monotonic() - batch_start > _BATCH_SECONDS:
                self.records.queue_write(partial(worklist.add_unread_scans, found=batch))
                batch, batch_start = [], time.monotonic()
        self.records.queue_write(partial(worklist.add_unread_scans, found=batch))
        self._submit_unanalyzed_scans(context)

    def _submit_unanalyzed_scans(self, context: TaskContext) -> None:
        self.records.write_queue.flush()
        if not self.records.has_worklist():
            return  # without loading the ensemble
        ensemble = self.ensemble_loader.get_ensemble()
        with self.records.database.begin_read() as connection:
            scan_ids = worklist.list_unanalyzed_scan_ids(
                connection, ensemble.manifest.fingerprint, ensemble.segmentation_network.fingerprint
            )
        for scan_id in scan_ids:
            context.check_cancelled()
            self.executor.submit(partial(self._analyze_scan, scan_id), key=scan_id)

    def _analyze_scan(self, scan_id: str, context: TaskContext) -> None:
        ensemble, series = self.ensemble_loader.get_ensemble(), self._series_by_id.pop(scan_id, None)
        try:
            if self.records.load_histories([scan_id]):  # otherwise it has been opened, removed or erased since
                series = series or locate_series(scan_id, self.records)
                analyze_series(series, ensemble, self.records, progress=context.check_cancelled)
        except CancelledError:
            raise
        except Exception as error:
            message = describe_error(error)
            self.records.queue_write(partial(worklist.mark_failed, scan_id=scan_id, error=message), scan_id)
