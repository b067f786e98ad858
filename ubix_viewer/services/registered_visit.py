"""An earlier visit, registered to the open scan so that it can be shown along the open scan's B-scans."""

from dataclasses import dataclass

from ubix_engine import Analysis, Ensemble, ReadError, Volume
from ubix_engine.anatomy.change import compare
from ubix_engine.anatomy.reslice import reslice_bscan
from ubix_engine.anatomy.transform import RegistrationFailure, ScanTransform
from ubix_engine.arrays import Pixels
from ubix_engine.model.ensemble_session import ProgressCallback
from ubix_viewer.services.analysis_pipeline import OpenedScan, analyze_scan
from ubix_viewer.services.record_service import RecordService
from ubix_viewer.services.scan_locator import locate_series


@dataclass(frozen=True, eq=False)
class RegisteredVisit:
    """It exposes only pixels, which masking does not hide.

    Attributes
    ----------
    registration
        The transform from the earlier scan to the current one, or the reason why there is none.
    """

    _earlier: Analysis
    _current: Analysis
    registration: ScanTransform | RegistrationFailure

    @property
    def volume(self) -> Volume:
        return self._earlier.volume

    @property
    def is_registered(self) -> bool:
        return isinstance(self.registration, ScanTransform)

    def get_bscan(self, index: int) -> Pixels | None:
        """Reslice the earlier volume along the current B-scan ``index``, aligned on Bruch's membrane.

        Returns an array with that B-scan's shape (depth, A-scan), or ``None`` if the scans are not registered.
        """
        if not isinstance(self.registration, ScanTransform):
            return None
        earlier = self._earlier
        return reslice_bscan(earlier.volume, earlier.anatomy, self._current.anatomy, index, self.registration.invert())


def load_registered_visit(
    scan_id: str,
    current: Analysis,
    ensemble: Ensemble,
    records: RecordService,
    progress: ProgressCallback | None = None,
) -> RegisteredVisit:
    """Read the recorded scan ``scan_id`` and register it to ``current``. The scan is not added to the worklist.

    ``progress`` is also called before each step, so that it can cancel. Raises :class:`ReadError` if the file is
    missing or has changed.
    """
    report_progress = progress or (lambda _completed, _total: None)
    report_progress(0, 0)
    series = locate_series(scan_id, records)
    volume = series.load()
    for history in records.load_histories([scan_id]):
        opened = OpenedScan(series, volume, volume, history).with_history(history, records.grader)
        report_progress(0, 0)
        earlier = analyze_scan(opened, ensemble, records, progress=progress)
        report_progress(0, 0)
        return RegisteredVisit(earlier, current, compare(earlier, current).registration)
    raise ReadError("The scan is no longer on record.")
