"""Writes the reports of many scans to one directory. No file is replaced, and one failure does not stop the batch."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from ubix_engine import Ensemble, ReadError
from ubix_engine.text import format_count
from ubix_viewer.export.report.scan_report import load_scan_report
from ubix_viewer.presentation import scan_metadata
from ubix_viewer.records.masking import MaskedError
from ubix_viewer.services.error_log import describe_error
from ubix_viewer.services.record_service import RecordService
from ubix_viewer.services.scan_locator import locate_series


@dataclass(frozen=True)
class ExportOptions:
    suffix: str = ".pdf"
    paper: str = "a4"
    anonymous: bool = False


@dataclass
class BatchResult:
    """``masked_count`` scans were skipped as masked from the grader, and ``errors`` has a message per failed scan."""

    written_paths: list[Path] = field(default_factory=list)
    masked_count: int = 0
    errors: list[str] = field(default_factory=list)
    font_warning: str = ""

    @property
    def error_message(self) -> str:
        """A summary for the user; empty if every report was written without a warning."""
        messages = [self.font_warning]
        if self.masked_count:
            messages.append(f"Skipped, as they are masked until you grade: {format_count(self.masked_count, 'scan')}.")
        if self.errors:
            messages.append(f"{format_count(len(self.errors), 'report')} could not be written. {self.errors[0]}")
        return " ".join(filter(None, messages))


def write_batch(
    scan_ids: Sequence[str],
    output_directory: Path,
    options: ExportOptions,
    ensemble: Ensemble,
    records: RecordService,
    progress: Callable[[int], None] = lambda completed_count: None,
) -> BatchResult:
    """Write a report for each of ``scan_ids``. ``progress`` receives the completed count, and may raise to cancel."""
    result = BatchResult()
    for completed_count, scan_id in enumerate(scan_ids):
        progress(completed_count)
        try:
            for history in records.load_histories([scan_id]):
                records.require_unmasked(history)
            report = load_scan_report(locate_series(scan_id, records), ensemble, records)
            report = report.with_options(options.paper, options.anonymous)
            report.save(path := _find_unused_path(output_directory / report.suggest_file_name(options.suffix)))
        except MaskedError:
            result.masked_count += 1
        except Exception as error:
            could_name_file = records.grader.hide_names and isinstance(error, ReadError)
            result.errors.append(scan_metadata.UNREADABLE if could_name_file else describe_error(error))
        else:
            result.written_paths.append(path)
            result.font_warning = result.font_warning or report.warning
    return result


def _find_unused_path(path: Path) -> Path:
    candidates = (path if number == 1 else path.with_stem(f"{path.stem}_{number}") for number in count(1))
    return next(candidate for candidate in candidates if not os.path.lexists(candidate))
