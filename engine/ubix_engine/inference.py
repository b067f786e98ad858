"""Runs both networks on a chunk of B-scans: each is resampled once, segmented, flattened and scored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ubix_engine.anatomy.segmentation import BScanSegmentation, SegmentationNetwork
from ubix_engine.anatomy.signal_loss import find_dim_columns
from ubix_engine.arrays import Floats, Ints, Mask, Pixels
from ubix_engine.model.ensemble_session import EnsembleSession
from ubix_engine.model.flattening import blank_columns, flatten_bscan, get_tile_columns
from ubix_engine.model.onnx_session import Device
from ubix_engine.model.preprocessing import Preprocessing, prepare_network_input
from ubix_engine.model.resampling import ResampledBScan, get_resampled_column_count
from ubix_engine.model.sampling import SamplingConfig
from ubix_engine.model.scores import Scores
from ubix_engine.scan.volume import Volume
from ubix_engine.staging.outputs import MAX_ARTIFACT_FRACTION, NetworkOutputs
from ubix_engine.threads import map_batch

_SHADOW_SEARCH_THRESHOLD = 0.15  # the artifact score above which a partial shadow is looked for
_RECOVERED_THRESHOLD = 0.3  # the artifact score under which blanking that shadow has recovered the B-scan
_EVIDENCE_STRIDE = 32  # band columns per column of an evidence map


class BScanInput(NamedTuple):
    """One of ``volume``'s B-scans, or an altered copy of any size, and the depth in µm that its rows span."""

    volume: Volume
    pixels: Pixels
    depth_um: float

    def resample(self) -> ResampledBScan:
        axial_um = self.depth_um / len(self.pixels)
        return ResampledBScan.from_bscan(self.pixels, axial_um, get_resampled_column_count(self.volume))


@dataclass(frozen=True)
class InferencePipeline:
    """The sessions of both networks, and the description of the ensemble's input."""

    segmentation_network: SegmentationNetwork
    ensemble_session: EnsembleSession
    preprocessing: Preprocessing

    @classmethod
    def from_graphs(
        cls,
        segmentation_graph: bytes,
        ensemble_graph: bytes,
        preprocessing: Preprocessing,
        sampling: SamplingConfig,
        device: Device = "auto",
    ) -> Self:
        ensemble_session = EnsembleSession(ensemble_graph, device, sampling)
        return cls(SegmentationNetwork(segmentation_graph, ensemble_session.device), ensemble_session, preprocessing)

    def run(self, inputs: Sequence[BScanInput]) -> NetworkOutputs:
        """Return the uncalibrated outputs for ``inputs``, which must have the same width once resampled."""
        bscans, depth_um = map_batch(BScanInput.resample, inputs), inputs[0].depth_um
        segmentations = self.segmentation_network.segment_bscans(bscans)
        if not self.preprocessing.is_flat:
            bands = map_batch(lambda each: prepare_network_input(*each, self.preprocessing), inputs)
            scores = self.ensemble_session.score_bands(bands)
            return NetworkOutputs(scores, scores, tuple(segmentations), depth_um)

        bands = map_batch(
            lambda index: extract_flat_band(bscans[index], segmentations[index], self.preprocessing), range(len(bscans))
        )
        whole_scores = self._score_tiles(bands)
        artifact_masks = {
            index: each.artifact_mask for index, each in enumerate(segmentations) if each.artifact_mask.any()
        }
        scores = self._rescore_without_artifacts(whole_scores, bands, artifact_masks)

        # Under a partial shadow the boundaries stay confident. It is blanked too, if that recovers the B-scan.
        shadow_masks = {}
        for index in np.flatnonzero(scores.artifact > _SHADOW_SEARCH_THRESHOLD).tolist():
            is_dim = find_dim_columns(bscans[index].peak_intensities)
            if (is_dim & ~segmentations[index].artifact_mask).any():
                shadow_masks[index] = is_dim | segmentations[index].artifact_mask
        unshadowed_scores = self._rescore_without_artifacts(scores, bands, shadow_masks)
        is_recovered = unshadowed_scores.artifact < np.minimum(scores.artifact, _RECOVERED_THRESHOLD)
        for index in np.flatnonzero(is_recovered).tolist():
            segmentations[index] = replace(segmentations[index], artifact_mask=shadow_masks[index])
        scores = unshadowed_scores.merge_by_mask(is_recovered, scores)
        return NetworkOutputs(scores, whole_scores, tuple(segmentations), depth_um)

    def _rescore_without_artifacts(self, scores: Scores, bands: list[Floats], masks: dict[int, Mask]) -> Scores:
        """Score the bands at the keys of ``masks`` again with those columns blanked, unless too little is left."""
        indices = [index for index, mask in masks.items() if mask.mean() <= MAX_ARTIFACT_FRACTION]
        if not indices:
            return scores
        new_scores = self._score_tiles([blank_columns(bands[index], masks[index]) for index in indices])
        order = np.arange(len(bands))
        order[indices] = len(bands) + np.arange(len(indices))
        return Scores.concatenate([scores, new_scores]).select_bscans(order)

    def _score_tiles(self, bands: list[Floats]) -> Scores:
        """A wide B-scan takes the logits of its most severe tile, and the other scores of its central tile."""
        width = bands[0].shape[1]
        if width == self.preprocessing.columns:
            return self.ensemble_session.score_bands(bands)
        tiles = get_tile_columns(width, self.preprocessing.columns)
        scores = self.ensemble_session.score_bands([band[:, columns] for band in bands for columns in tiles])
        indices = np.arange(len(scores.logits)).reshape(len(bands), len(tiles))
        central = scores.select_bscans(indices[:, len(tiles) // 2])
        severity = scores.probabilities @ np.arange(scores.logits.shape[-1])
        severity[scores.artifact > np.maximum(central.artifact, 0.5).repeat(len(tiles))] = -1
        worst = scores.select_bscans(indices[:, 0] + severity[indices].argmax(axis=1))
        has_evidence = scores.evidence.size > 0
        evidence = _stitch_evidence_maps(scores.evidence[indices], tiles, width) if has_evidence else worst.evidence
        return replace(central, logits=worst.logits, embeddings=worst.embeddings, evidence=evidence)


def extract_flat_band(bscan: ResampledBScan, segmentation: BScanSegmentation, preprocessing: Preprocessing) -> Floats:
    """Return the ensemble's input (row, column), flattened along the segmented Bruch's membrane."""
    return flatten_bscan(bscan, segmentation.get_smoothed_membrane(bscan.pixels.shape[1]), preprocessing)


def _stitch_evidence_maps(evidence: Floats, tiles: Ints, width: int) -> Floats:
    """Join ``evidence`` (B-scan, tile, stage, row, column), taking each column from the nearest tile."""
    positions = np.arange(_EVIDENCE_STRIDE // 2, width, _EVIDENCE_STRIDE)
    centre_distance = np.abs(np.arange(tiles.shape[1]) - tiles.shape[1] / 2)
    cost = np.where(tiles == positions[:, None, None], centre_distance, np.inf).reshape(len(positions), -1)
    tile, column = np.divmod(cost.argmin(axis=1), tiles.shape[1])
    return np.moveaxis(evidence[:, tile, :, :, column * evidence.shape[-1] // tiles.shape[1]], 0, -1)
