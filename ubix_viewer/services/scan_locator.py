"""Finding a stored scan's file, which may have been moved, extended or overwritten since it was stored."""

from typing import TYPE_CHECKING

from ubix_engine import ReadError, list_series
from ubix_engine.io import Series
from ubix_engine.io.demo import create_demo_series
from ubix_viewer.records.scans import Scan, compute_file_stamp

if TYPE_CHECKING:
    from ubix_viewer.services.record_service import RecordService


def locate_series(scan_id: str, records: RecordService) -> Series:
    """Return the series of ``scan_id``, with its stored series number. Raise :class:`ReadError` if it is gone."""
    for history in records.load_histories([scan_id]):
        return find_current_series(history.scan).replace_info(series=history.scan.series)
    raise ReadError("The scan is no longer on record.")


def find_current_series(scan: Scan) -> Series:
    """Return the series of ``scan`` with its current number, which changes when files are added to its directory."""
    if not scan.source:
        raise ReadError("The record has no path for this scan.")
    if scan.synthetic:
        return create_demo_series()
    candidates = [series for series in list_series(scan.source) if Scan.from_series(series).matches_header(scan)]
    candidates.sort(key=lambda series: _get_differences(series, scan))
    for series in candidates:
        if not scan.digest or _is_unchanged(series, scan) or series.load().digest == scan.digest:
            return series
    raise ReadError("The file no longer holds this scan. To see its current content, open it or add its folder.")


def _get_differences(series: Series, scan: Scan) -> tuple[bool, bool]:
    return series.info.label != scan.label, (series.info.series or 1) != (scan.series or 1)


def _is_unchanged(series: Series, scan: Scan) -> bool:
    """All series in one file have the same file stamp, so the label and the number must match too."""
    return not any(_get_differences(series, scan)) and compute_file_stamp(series.info) == scan.file_stamp
