"""Reconciles a job's result with the record, which a cluster worker or a checkpoint may not have seen."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ubix_engine.scan.orientation import Orientation
from ubix_viewer.cli.cohort.checkpoint import Checkpoint, compute_job_key
from ubix_viewer.cli.cohort.jobs import AnalysisJob, JobResult
from ubix_viewer.records.database import RecordError
from ubix_viewer.records.scan_history import ScanHistory
from ubix_viewer.records.scans import Corrections
from ubix_viewer.services.record_service import RecordService


@dataclass(frozen=True)
class JobRunner:
    """Runs jobs through `execute`, from any thread. `orientation` is the command line's, and overrides a stored one."""

    execute: Callable[[AnalysisJob], JobResult]
    records: RecordService
    checkpoint: Checkpoint | None
    orientation: Orientation | None

    def run_job(self, job: AnalysisJob) -> tuple[JobResult, ScanHistory]:
        """Return the result of `job` with the stored corrections applied, and the scan's history.

        A scan is identified by its pixels, so its corrections are known only after it has been read. If they differ
        from those that were applied, the job runs again.
        """
        job_key = compute_job_key(job) if self.checkpoint else b""
        cached = self.checkpoint.load_result(job, job_key) if self.checkpoint else None
        result = cached or self.execute(replace(job, corrections=self._apply_orientation(Corrections())))
        history, warnings = self._find_history(result)
        corrections = self._apply_orientation(history.scan.corrections)
        if corrections != result.scan.corrections and not result.scan.error:
            result = self.execute(replace(job, options=replace(job.options, record_path=None), corrections=corrections))
        if self.checkpoint and result is not cached and not result.scan.error:
            self.checkpoint.save_result(job_key, result)
        return replace(result, warnings=result.warnings + warnings), history

    def _apply_orientation(self, corrections: Corrections) -> Corrections:
        if not self.orientation:
            return corrections
        return replace(corrections, **self.orientation._asdict(), orientation_confirmed=True)

    def _find_history(self, result: JobResult) -> tuple[ScanHistory, tuple[str, ...]]:
        scan = replace(result.scan, corrections=Corrections())
        if scan.error:
            return ScanHistory(scan), ()
        try:
            return self.records.find_history(scan, result.legacy_decodings), ()
        except RecordError as error:
            return ScanHistory(scan), (f"{error} Stored corrections and grades are left out.",)
