"""A bundle's networks, loaded and ready to analyse volumes."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ubix_engine.anatomy.postprocessing import postprocess_segmentations
from ubix_engine.arrays import Floats, Ints
from ubix_engine.errors import BundleError
from ubix_engine.inference import InferencePipeline
from ubix_engine.io.series import Series
from ubix_engine.model.bundle import Bundle, compute_checksum
from ubix_engine.model.ensemble_session import ProgressCallback
from ubix_engine.model.onnx_session import Device
from ubix_engine.scan.volume import Volume
from ubix_engine.staging.analysis import Analysis
from ubix_engine.staging.coverage_checks import MIN_SIDE_PIXELS
from ubix_engine.staging.outputs import NetworkOutputs
from ubix_engine.staging.pooling import VolumePooling
from ubix_engine.staging.settings import Settings
from ubix_engine.volume_inference import VolumeInference

type LayersCallback = Callable[[Ints, Floats], None]


class Ensemble:
    """Load it once, and use it for any number of volumes, from any thread.

    Parameters
    ----------
    model
        A bundle or its directory; by default, the shipped one.
    device
        "cpu" never uses the GPU. "auto" and "cuda" use it if it works; ``runtime.why_not_cuda`` says why not.

    Attributes
    ----------
    fingerprint
        Twelve hex digits that change with either network, or with the calibration.
    """

    def __init__(self, model: str | Path | Bundle | None = None, device: Device = "auto") -> None:
        bundle = model if isinstance(model, Bundle) else Bundle.load(model)
        self.manifest = manifest = bundle.manifest
        self.pipeline = InferencePipeline.from_graphs(
            bundle.segmentation_graph, bundle.graph, manifest.preprocessing, manifest.design, device
        )
        self.runtime, self.segmentation_network = self.pipeline.ensemble_session, self.pipeline.segmentation_network
        self.pooling = VolumePooling(manifest.pooling, bundle.pooling_graph, manifest.calibration.temperature)
        fingerprints = f"{manifest.fingerprint} {self.segmentation_network.fingerprint}"
        self.fingerprint = compute_checksum(fingerprints.encode())[:12]

    def analyze(
        self,
        volume: Volume,
        settings: Settings | None = None,
        *,
        progress: ProgressCallback | None = None,
        chunk: int | None = None,
        on_layers: LayersCallback | None = None,
        partial_outputs: VolumeInference | None = None,
    ) -> Analysis:
        """Run both networks on every B-scan, the central ones first, and apply UBIX.

        Parameters
        ----------
        progress
            Called as ``progress(done_count, bscan_count)`` on this thread. If it raises, the analysis stops.
        chunk
            How many B-scans run together; by default, what suits the device.
        on_layers
            Called as ``on_layers(bscan_indices, boundaries)`` on this thread after each chunk. ``boundaries`` is
            (B-scan, boundary, A-scan) in the scan's rows, NaN where unknown. It is provisional: it comes before
            exclusion, and without help from adjacent B-scans.
        partial_outputs
            From :meth:`load_volume`. It is ignored if ``volume`` has since been reoriented or rescaled.
        """
        start_time = time.perf_counter()
        if settings:
            settings.validate_for_model(self.manifest)
        outputs = self._run_networks(volume, progress, chunk, on_layers, partial_outputs)
        if not np.isfinite(outputs.whole_scores.logits).all(axis=(1, 2)).any():
            raise BundleError("The model's scores are not numbers, so it gives no stage. Its bundle may be damaged.")
        return self.build_analysis(volume, outputs.apply_calibration(self.manifest.calibration), settings, start_time)

    def load_volume(self, series: Series) -> tuple[Volume, VolumeInference | None]:
        """Load ``series``, and run the networks on its first B-scans while the later ones are being decompressed.

        Returns the volume, and the ``partial_outputs`` for :meth:`analyze`.
        """
        inference: VolumeInference | None = None

        def run_decoded_chunk(volume: Volume, decoded_count: int) -> None:
            nonlocal inference
            if VolumeInference.can_start_early(self.pipeline, volume):
                inference = inference or VolumeInference(self.pipeline, volume)
                inference.run_decoded_chunk(decoded_count)

        volume = series.load(run_decoded_chunk)
        return volume, inference

    def restore(self, volume: Volume, stored: bytes, settings: Settings | None = None) -> Analysis:
        """Rebuild an analysis from ``analysis.outputs.to_bytes()`` of this ``volume`` and this :attr:`fingerprint`."""
        start_time, outputs = time.perf_counter(), NetworkOutputs.from_bytes(stored)
        if len(outputs.segmentations) != len(volume):
            raise ValueError(f"the stored outputs have {len(outputs.segmentations)} B-scans; expected {len(volume)}")
        return self.build_analysis(volume, outputs, settings, start_time)

    def build_analysis(
        self, volume: Volume, outputs: NetworkOutputs, settings: Settings | None = None, start_time: float | None = None
    ) -> Analysis:
        """Post-process calibrated ``outputs``. ``start_time`` is the :func:`time.perf_counter` at which work began."""
        return Analysis(
            volume,
            outputs,
            postprocess_segmentations(outputs.segmentations, volume, outputs.depth_um),
            self.manifest,
            settings or Settings(self.manifest.measure),
            self.pooling,
            device=self.runtime.device,
            seconds=time.perf_counter() - start_time if start_time else 0.0,
            anatomy_fingerprint=self.segmentation_network.fingerprint,
        )

    def _run_networks(
        self,
        volume: Volume,
        progress: ProgressCallback | None,
        chunk_size: int | None,
        on_layers: LayersCallback | None,
        inference: VolumeInference | None,
    ) -> NetworkOutputs:
        if len(volume) > 1 and min(volume.pixels.shape[1:]) < MIN_SIDE_PIXELS:
            # A volume this small gets no stage, so its first B-scan's outputs serve for all.
            first_outputs = VolumeInference(self.pipeline, Volume(volume.pixels[:1])).finish()
            return first_outputs.select_bscans(np.zeros(len(volume), np.intp))

        def report_layers(indices: Ints, outputs: NetworkOutputs) -> None:
            if on_layers:
                chunk_volume = Volume(volume.pixels[indices])
                anatomy = postprocess_segmentations(outputs.segmentations, chunk_volume, outputs.depth_um)
                on_layers(indices, anatomy.boundaries)

        if not inference or not inference.is_valid_for(self.pipeline, volume):
            inference = VolumeInference(self.pipeline, volume, chunk_size)
        return inference.finish(progress, report_layers)
