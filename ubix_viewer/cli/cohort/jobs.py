"""The analysis of one scan in a worker process. Its input and its result are picklable."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Self

from ubix_engine import Analysis, Ensemble, Settings, UbixError, __version__
from ubix_engine.io import Series
from ubix_engine.io.legacy_digests import LegacyDecoding, iterate_legacy_decodings
from ubix_engine.json_result import serialize_analysis, serialize_error
from ubix_engine.model.onnx_session import Device
from ubix_engine.staging.messages import RESEARCH_USE
from ubix_viewer.cli.cohort.worker_pool import WorkerCrashedError, WorkerPool
from ubix_viewer.cli.options import describe_cpu_fallback
from ubix_viewer.export.label_volumes import write_label_volumes
from ubix_viewer.presentation import scan_metadata
from ubix_viewer.presentation.findings import get_urgency_label
from ubix_viewer.presentation.quantities import SUMMARY_QUANTITIES
from ubix_viewer.records.database import RecordDatabase
from ubix_viewer.records.model_runs import ModelRun
from ubix_viewer.records.scans import Corrections, Scan
from ubix_viewer.services.analysis_pipeline import analyze_series
from ubix_viewer.services.error_log import describe_error
from ubix_viewer.services.record_service import RecordService

CRASH_MESSAGE = "Reading or analysing this scan crashed the process twice. The file may be damaged, or too large."
_MAX_ATTEMPTS = 2  # a worker can also be killed from outside


@dataclass(frozen=True)
class JobOptions:
    """The options that all jobs of one command share.

    Attributes
    ----------
    fingerprint, software_version
        Of the command's model and release. A worker with others refuses the job.
    working_directory
        The directory that relative paths refer to.
    record_path
        The record in which the worker looks up corrections; None if the job carries them.
    include_legacy_decodings
        Whether to compute the digests under which earlier releases stored the scan.
    """

    model: Path | None
    device: Device
    fingerprint: str
    settings: Settings
    working_directory: Path
    include_json: bool = False
    layers_directory: Path | None = None
    record_path: Path | None = None
    include_legacy_decodings: bool = False
    software_version: str = __version__


@dataclass(frozen=True)
class AnalysisJob:
    """`output_stem` names the label volume. `corrections` apply if `options` has no record."""

    options: JobOptions
    series: Series
    output_stem: str
    corrections: Corrections = field(default_factory=Corrections)


@dataclass(frozen=True)
class JobResult:
    """`scan` has the path as the user gave it, and either the corrections that were applied or an error."""

    scan: Scan
    text: str
    json: str
    run: ModelRun | None = None
    layer_paths: tuple[str, ...] = ()
    legacy_decodings: tuple[LegacyDecoding, ...] = ()
    warnings: tuple[str, ...] = ()

    @classmethod
    def from_error(cls, series: Series, message: str) -> Self:
        """Return the result for a `series` that failed with `message`."""
        info = series.info
        if info.series and info.label:
            message = f"Series {info.series}, {info.label}: {message}"
        scan = replace(Scan.from_series(series), source=info.source, error=message)
        return cls(scan, f"{info.source}: {message}", json.dumps(serialize_error(info.source, message)))


def run_job_in_pool(pool: WorkerPool, job: AnalysisJob) -> JobResult:
    """Run `job` in a worker of `pool`. A job that crashes every attempt gets an error result."""
    for _ in range(_MAX_ATTEMPTS):
        with suppress(WorkerCrashedError), pool.lease_worker() as worker:
            return worker.call(run_job, job)
    return JobResult.from_error(job.series, CRASH_MESSAGE)


def resolve_model(model: Path | None, device: Device, measure: str | None, mode: str) -> tuple[str, Settings]:
    """Load `model` in this process, and return its fingerprint and the validated settings."""
    ensemble = _load_ensemble(model, device)
    settings = Settings(measure or ensemble.manifest.measure, mode)  # type: ignore[arg-type]
    settings.validate_for_model(ensemble.manifest)
    return ensemble.fingerprint, settings


def run_job(job: AnalysisJob) -> JobResult:
    """Analyze one scan in this process. An error in the scan is returned; one that would affect every job is raised."""
    options, ensemble = job.options, _prepare_worker(job)
    records = open_worker_records(options.record_path) if options.record_path else None
    try:
        analyzed = analyze_series(job.series, ensemble, records, options.settings, corrections=job.corrections)
        opened, analysis = analyzed.opened, analyzed.analysis
        serialized = serialize_analysis(analysis, opened.read_seconds)
        text, run = _format_analysis(analysis), ModelRun.from_analysis(analysis)
        legacy_decodings = tuple(
            iterate_legacy_decodings(job.series, opened.raw_volume, include_v0_4=options.include_legacy_decodings)
        )
    except Exception as error:
        return JobResult.from_error(job.series, describe_error(error))
    layer_paths: tuple[str, ...] = ()
    if options.layers_directory:
        layer_paths = tuple(map(str, write_label_volumes(analysis, options.layers_directory, job.output_stem)))
        serialized |= {"layers": layer_paths}
    scan = Scan.from_volume(opened.raw_volume)
    return JobResult(
        replace(scan, source=job.series.info.source, corrections=opened.history.scan.corrections),
        "\n  ".join([text, *(f"Wrote {path}" for path in layer_paths)]),
        json.dumps(serialized) if options.include_json else "",
        run,
        layer_paths,
        legacy_decodings,
        tuple(filter(None, [describe_cpu_fallback(ensemble, options.device)])),
    )


@lru_cache(maxsize=1)
def open_worker_records(path: Path) -> RecordService:
    """Open the record once per process, because opening one of an earlier format migrates it in memory."""
    return RecordService(RecordDatabase(path, read_only=True))


@lru_cache(maxsize=1)
def _load_ensemble(model: Path | None, device: Device) -> Ensemble:
    return Ensemble(model, device)


def _prepare_worker(job: AnalysisJob) -> Ensemble:
    """Check that this process, which may be on a cluster, matches the command, and return the model."""
    options = job.options
    if options.software_version != __version__:
        raise UbixError(f"A worker has UBIX Viewer {__version__}. Install {options.software_version} on all workers.")
    if options.working_directory.is_dir():
        os.chdir(options.working_directory)
    elif not all(Path(path).is_absolute() for path in (job.series.info.source, options.layers_directory) if path):
        raise UbixError(f"A worker does not have the directory {options.working_directory}. Give absolute paths.")
    if _load_ensemble(options.model, options.device).fingerprint != options.fingerprint:
        _load_ensemble.cache_clear()  # the bundle may have been replaced since an earlier command
    ensemble = _load_ensemble(options.model, options.device)
    if ensemble.fingerprint != options.fingerprint:
        raise UbixError(
            f"A worker has the model {ensemble.fingerprint}; expected {options.fingerprint}. Check --model."
        )
    return ensemble


def _format_analysis(analysis: Analysis) -> str:
    volume, urgency = analysis.volume, get_urgency_label(analysis.urgency)
    lines = [
        f"{volume.source}, series {volume.series}" if volume.series else volume.source,
        f"{analysis.headline} [{urgency}], {scan_metadata.format_eye(volume)}, on {analysis.device.upper()}",
        *([f"{analysis.ground}.", _format_measurements(analysis)] if analysis.ubix else []),
        analysis.summary,
        *analysis.reasons,
        *analysis.departures,
        *analysis.notes,
        f"{analysis.model.scale.limits} {RESEARCH_USE}".strip(),
    ]
    return "\n  ".join(filter(None, lines))


def _format_measurements(analysis: Analysis) -> str:
    measurements = analysis.measurements
    return "; ".join(f"{quantity.label} {quantity.format_measurement(measurements)}" for quantity in SUMMARY_QUANTITIES)
