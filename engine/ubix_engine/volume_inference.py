"""Schedules the B-scans of one volume through the inference pipeline."""

from collections.abc import Callable

import numpy as np

from ubix_engine.anatomy.depth_estimation import estimate_depth_um
from ubix_engine.arrays import Ints
from ubix_engine.errors import ReadError
from ubix_engine.inference import BScanInput, InferencePipeline
from ubix_engine.model.ensemble_session import MAX_CONCURRENT_BSCANS, ProgressCallback, map_chunks
from ubix_engine.model.preprocessing import get_input_shape
from ubix_engine.scan.volume import Volume
from ubix_engine.staging.outputs import NetworkOutputs

MAX_BATCH_PIXELS = 64_000_000

type ChunkCallback = Callable[[Ints, NetworkOutputs], None]


class VolumeInference:
    """The network outputs of one volume, which can be started while the volume is still being decoded."""

    def __init__(self, pipeline: InferencePipeline, volume: Volume, chunk_size: int | None = None) -> None:
        """Raise ReadError if the B-scans that run together have more than ``MAX_BATCH_PIXELS`` once resampled."""
        self._pipeline, self._volume = pipeline, volume
        self._uses_volume_statistics = pipeline.ensemble_session.sampling.volume_statistics
        # The blank image of a missing B-scan would shift the volume statistics.
        self._indices = np.flatnonzero(volume.present) if self._uses_volume_statistics else np.arange(len(volume))
        self._chunk_size = pipeline.ensemble_session.get_chunk_size(len(self._indices), chunk_size)
        rows, columns = get_input_shape(volume, pipeline.preprocessing)
        concurrent_count = len(self._indices) if self._uses_volume_statistics else MAX_CONCURRENT_BSCANS
        if rows * columns * concurrent_count > MAX_BATCH_PIXELS:
            raise ReadError(
                f"{len(self._indices)} B-scans of {rows} x {columns} pixels, once resampled, are too much for this "
                f"model, which takes {MAX_BATCH_PIXELS // 10**6} million pixels at a time."
            )
        self._depth_um = estimate_depth_um(volume, pipeline.segmentation_network)
        self._early_outputs: list[NetworkOutputs] = []  # of the first chunks, in index order

    @staticmethod
    def can_start_early(pipeline: InferencePipeline, volume: Volume) -> bool:
        """Return whether a B-scan's outputs are independent of the pixels of the other B-scans."""
        needs_all_pixels = pipeline.ensemble_session.sampling.volume_statistics or pipeline.preprocessing.whole
        return bool(volume.spacing.axial) and not needs_all_pixels

    def is_valid_for(self, pipeline: InferencePipeline, volume: Volume) -> bool:
        """Return whether this work holds for ``volume``, which may since have been reoriented or rescaled."""
        same_input = volume.pixels is self._volume.pixels and volume.spacing == self._volume.spacing
        return pipeline is self._pipeline and same_input

    def run_decoded_chunk(self, decoded_count: int) -> None:
        """Run the next chunk in index order on this thread, if it lies within the first ``decoded_count`` B-scans."""
        start = len(self._early_outputs) * self._chunk_size
        if start + self._chunk_size <= decoded_count:
            self._early_outputs.append(self._run_bscans(self._indices[start : start + self._chunk_size]))

    def finish(self, progress: ProgressCallback | None = None, on_chunk: ChunkCallback | None = None) -> NetworkOutputs:
        """Run the remaining B-scans, the central ones first, and return the uncalibrated outputs of all.

        ``on_chunk(bscan_indices, outputs)`` and ``progress(done_count, count)`` are called on this thread.
        """
        early, remaining = np.split(self._indices, [len(self._early_outputs) * self._chunk_size])
        if on_chunk and len(early):
            on_chunk(early, NetworkOutputs.concatenate(self._early_outputs))
        if not self._uses_volume_statistics:
            remaining = remaining[np.argsort(np.abs(remaining - len(self._volume) // 2), kind="stable")]

        def report_chunk(chunk: range, outputs: NetworkOutputs) -> None:
            if on_chunk:
                on_chunk(remaining[chunk], outputs)
            if progress:
                progress(len(early) + chunk.stop, len(self._indices))

        late_outputs = map_chunks(
            lambda chunk: self._run_bscans(remaining[chunk]), len(remaining), self._chunk_size, on_result=report_chunk
        )
        positions = np.argsort(np.concatenate([early, remaining]))
        # A missing B-scan that was not run takes the next one's outputs, which are never used.
        positions = positions[np.searchsorted(self._indices[:-1], np.arange(len(self._volume)))]
        return NetworkOutputs.concatenate(self._early_outputs + late_outputs).select_bscans(positions)

    def _run_bscans(self, indices: Ints) -> NetworkOutputs:
        volume = self._volume
        return self._pipeline.run([BScanInput(volume, volume.pixels[index], self._depth_um) for index in indices])
