"""From a file to a result. The window, the worklist, a cohort and a report all use this pipeline, so they agree.

:func:`analyze_series` runs all of it. The window calls :func:`open_scan`, displays the images, and then calls
:func:`analyze_scan`.
"""

import io
import time
import zlib
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from sqlite3 import Connection
from typing import TYPE_CHECKING, Self
from zipfile import BadZipFile

from PIL import Image

from ubix_engine import Analysis, Ensemble, Settings, Volume
from ubix_engine.ensemble import LayersCallback
from ubix_engine.io import Series
from ubix_engine.model.ensemble_session import ProgressCallback
from ubix_engine.volume_inference import VolumeInference
from ubix_viewer.records import worklist
from ubix_viewer.records.database import RecordError
from ubix_viewer.records.gradings import Grader
from ubix_viewer.records.masking import MaskingPolicy
from ubix_viewer.records.model_runs import ModelRun, compute_input_hash
from ubix_viewer.records.scan_history import ScanHistory
from ubix_viewer.records.scans import Corrections, Scan

if TYPE_CHECKING:
    from ubix_viewer.services.record_service import RecordService

THUMBNAIL_SIZE = (160, 96)


@dataclass(frozen=True, eq=False)
class OpenedScan:
    """A decoded scan and its history.

    Attributes
    ----------
    raw_volume
        As decoded.
    volume
        For display: with the stored corrections, and without the identity if the grader hides names.
    record_error
        Why the record could not be read; otherwise empty.
    """

    series: Series
    raw_volume: Volume
    volume: Volume
    history: ScanHistory
    read_seconds: float = 0.0
    record_error: str = ""

    def with_history(self, history: ScanHistory, grader: Grader) -> Self:
        """Recompute ``volume`` after a correction or a change of grader, without decoding the file again."""
        volume = history.scan.corrections.apply_to(self.raw_volume)
        return replace(self, volume=MaskingPolicy(grader).redact_volume(volume, history.scan), history=history)


@dataclass(frozen=True, eq=False)
class AnalyzedScan:
    """An opened scan, and its analysis under the requested settings."""

    opened: OpenedScan
    analysis: Analysis


def analyze_series(
    series: Series,
    ensemble: Ensemble,
    records: RecordService | None,
    settings: Settings | None = None,
    progress: ProgressCallback | None = None,
    corrections: Corrections | None = None,
) -> AnalyzedScan:
    """Decode and analyze ``series`` with its stored corrections. An unavailable record does not prevent that.

    Without ``records``, as on a cluster, the caller supplies the ``corrections``.
    """
    start_time = time.perf_counter()
    volume, partial_outputs = ensemble.load_volume(series)
    opened = _create_opened_scan(series, volume, start_time, records, corrections or Corrections())
    return AnalyzedScan(opened, analyze_scan(opened, ensemble, records, settings, progress, None, partial_outputs))


def open_scan(series: Series, records: RecordService) -> OpenedScan:
    """Decode ``series``, find its history, and queue its registration in the record."""
    start_time = time.perf_counter()
    return _create_opened_scan(series, series.load(), start_time, records, Corrections())


def analyze_scan(
    opened: OpenedScan,
    ensemble: Ensemble,
    records: RecordService | None,
    settings: Settings | None = None,
    progress: ProgressCallback | None = None,
    on_layers: LayersCallback | None = None,
    partial_outputs: VolumeInference | None = None,
) -> Analysis:
    """Run the networks, unless their outputs are cached, and store the model's own result.

    ``settings`` default to the model's. For the last three parameters, see :meth:`Ensemble.analyze`.
    """
    settings = settings.restrict_to_model(ensemble.manifest) if settings else Settings(ensemble.manifest.measure)
    run_networks = partial(
        ensemble.analyze, opened.volume, progress=progress, on_layers=on_layers, partial_outputs=partial_outputs
    )
    if not records:
        return run_networks(settings)
    input_hash = compute_input_hash(opened.history.scan, opened.volume, ensemble.fingerprint)
    cached_outputs = records.load_network_outputs(opened.history.scan.digest, input_hash)
    restored = _restore_analysis(ensemble, opened.volume, cached_outputs)
    analysis = restored or run_networks()
    if not records.database.read_only:
        _queue_result(records, opened.history, analysis, input_hash, store_outputs=not restored)
    return analysis if settings == analysis.settings else replace(analysis, settings=settings)


def _create_opened_scan(
    series: Series, volume: Volume, start_time: float, records: RecordService | None, corrections: Corrections
) -> OpenedScan:
    read_seconds = time.perf_counter() - start_time
    scan = Scan.from_volume(volume)
    opened = OpenedScan(series, volume, volume, ScanHistory(scan), read_seconds)
    if not records:
        return opened.with_history(ScanHistory(replace(scan, corrections=corrections)), Grader())
    try:
        history = records.repository.find_volume_history(series, volume)
    except RecordError as error:
        history = records.repository.apply_unsaved_changes(opened.history, records.write_queue.unsaved_changes)
        opened = replace(opened, record_error=str(error))
    register_scan = partial(worklist.register_opened_scan, history=history, found=scan)
    records.queue_write(register_scan, history.scan.id, expendable=True)
    return opened.with_history(history, records.grader)


def _queue_result(
    records: RecordService, history: ScanHistory, analysis: Analysis, input_hash: str, store_outputs: bool
) -> None:
    run = ModelRun.from_analysis(analysis).with_storage_keys(history.scan, analysis.volume, input_hash)
    thumbnail = _encode_thumbnail(analysis.volume)

    def write_result(connection: Connection) -> None:
        outputs = analysis.outputs.to_bytes() if store_outputs else b""
        worklist.add_result(
            connection, history, run.with_remeasured_gradings(history.gradings, analysis), outputs, thumbnail
        )

    records.queue_write(write_result, history.scan.id, expendable=True)


def _restore_analysis(ensemble: Ensemble, volume: Volume, cached_outputs: bytes | None) -> Analysis | None:
    """Return ``None`` if ``cached_outputs`` are missing or corrupt."""
    with suppress(BadZipFile, zlib.error, EOFError, KeyError, ValueError):
        return ensemble.restore(volume, cached_outputs) if cached_outputs else None
    return None


def _encode_thumbnail(volume: Volume) -> bytes:
    image = Image.fromarray(volume.pixels[len(volume) // 2]).resize(THUMBNAIL_SIZE, Image.Resampling.BOX)
    image.save(jpeg := io.BytesIO(), "JPEG", quality=70)
    return jpeg.getvalue()
