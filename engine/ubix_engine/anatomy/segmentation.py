"""Runs the segmentation network, and decodes its outputs into one result per B-scan."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ubix_engine.anatomy.layers import Boundary
from ubix_engine.anatomy.signal_loss import find_artifact_columns, find_empty_margins
from ubix_engine.arrays import Floats, Mask
from ubix_engine.model.bundle import compute_checksum
from ubix_engine.model.discontinuity import compute_discontinuity
from ubix_engine.model.flattening import smooth_membrane
from ubix_engine.model.onnx_session import Device, NamedArrays, OnnxSession
from ubix_engine.model.resampling import ResampledBScan
from ubix_engine.threads import map_batch

COLUMN_STRIDE = 2
"""The resampled columns in one column of the boundary outputs."""
MIN_CONFIDENCE = 0.8
"""A boundary with a lower confidence is unknown."""
MAX_FLUID_LOGIT, FLUID_LOGIT_STEPS = 4.0, 16
"""Fluid logits are clipped to the first, and multiplied by the second, to fit int8."""
DRY_LOGIT = -int(MAX_FLUID_LOGIT * FLUID_LOGIT_STEPS)

_ROW_STEPS, _CONFIDENCE_STEPS = 32, 64  # quantised outputs compress well in the record
_UNFLATTENED_INPUT = "frames"  # the input of a network from a bundle of format 3 or lower

type FluidLogits = NDArray[np.int8]


@dataclass(frozen=True, eq=False)
class BScanSegmentation:
    """The network's outputs for one B-scan, in the coordinates of its :class:`ResampledBScan`.

    Attributes
    ----------
    rows, confidence
        (:class:`Boundary`, column / 2): each boundary's most probable row, and the probability within five rows of it.
    atrophy, ez_loss
        (column / 2,). ``ez_loss`` is None if the network has no such output.
    artifact_mask
        (column / 2,): the columns that show no retina, as under a shadow or an eyelid.
    fluid
        (kind, row, column): logits from the row ``fluid_top`` down, positive in fluid. None if there is no fluid.
    discontinuity
        See :func:`ubix_engine.model.discontinuity.compute_discontinuity`.
    """

    rows: Floats
    confidence: Floats
    atrophy: Mask
    artifact_mask: Mask
    fluid: FluidLogits | None = None
    fluid_top: int = 0
    ez_loss: Mask | None = None
    discontinuity: float = 0.0

    @cached_property
    def mean_confidence(self) -> float:
        """The boundaries' mean confidence, outside the artifact columns and the empty margins."""
        counted = ~self.artifact_mask & self.confidence.any(axis=0)
        return float(self.confidence[:, counted].mean()) if counted.any() else 0.0

    @property
    def confident_thickness(self) -> Floats:
        """The retinal thickness in rows, for each column in which every boundary is confident."""
        thickness = self.rows[Boundary.BM] - self.rows[Boundary.ILM]
        return np.asarray(thickness[(self.confidence >= MIN_CONFIDENCE).all(axis=0)])

    def get_smoothed_membrane(self, column_count: int) -> Floats:
        """Return the row of a smooth fit to Bruch's membrane in ``column_count`` columns, hidden ones included."""
        return smooth_membrane(self.rows[Boundary.BM], self.confidence[Boundary.BM] * ~self.artifact_mask, column_count)


class SegmentationNetwork(OnnxSession):
    """The session of a bundle's ``anatomy.onnx``. Its ``fingerprint`` is the start of that file's checksum."""

    def __init__(self, graph: bytes, device: Device = "auto") -> None:
        super().__init__(graph, device)
        self.fingerprint = compute_checksum(graph)[:12]

    def segment_bscans(self, bscans: Sequence[ResampledBScan]) -> list[BScanSegmentation]:
        """Segment B-scans of any sizes. Those of one volume have one input shape, and run as one batch."""
        is_unflattened = _UNFLATTENED_INPUT in self.input_names
        input_rows = [bscan.window if is_unflattened else bscan.input_rows for bscan in bscans]
        shapes = [(len(rows), bscan.pixels.shape[1]) for rows, bscan in zip(input_rows, bscans, strict=True)]
        segmentations: dict[int, BScanSegmentation] = {}
        for shape in set(shapes):
            indices = [index for index, each in enumerate(shapes) if each == shape]
            batch = [bscans[index] for index in indices]
            outputs = self._run_unflattened(batch) if is_unflattened else self.run(create_feed(batch))
            tops = [input_rows[index].start for index in indices]
            segmentations |= dict(zip(indices, _decode_outputs(outputs, batch, tops), strict=True))
        return [segmentations[index] for index in range(len(bscans))]

    def _run_unflattened(self, bscans: Sequence[ResampledBScan]) -> NamedArrays:
        """Run a network that takes the tissue window as it is, and convert its outputs to the current ones."""
        outputs = self.run({_UNFLATTENED_INPUT: np.stack([bscan.normalized_window for bscan in bscans])[:, None]})
        logits = np.clip(outputs["fluid"], -MAX_FLUID_LOGIT, MAX_FLUID_LOGIT) * FLUID_LOGIT_STEPS
        return outputs | {
            "fluid": logits.astype(np.int8).repeat(COLUMN_STRIDE, axis=-1),
            "band_top": np.zeros((len(bscans), bscans[0].pixels.shape[1]), np.float32),
            "row_step": np.full(len(bscans), COLUMN_STRIDE, np.float32),
        }


def create_feed(bscans: Sequence[ResampledBScan]) -> NamedArrays:
    """Return the network's inputs for B-scans of one shape."""
    return {
        "pixels": np.stack([bscan.get_rows(bscan.input_rows) for bscan in bscans]),
        "levels": np.stack([bscan.levels for bscan in bscans]),
    }


def _decode_outputs(outputs: NamedArrays, bscans: Sequence[ResampledBScan], tops: list[int]) -> list[BScanSegmentation]:
    """``tops`` has each B-scan's row at which its input starts."""
    confidence = np.rint(np.nan_to_num(outputs["confidence"]) * _CONFIDENCE_STEPS) / _CONFIDENCE_STEPS
    rows = np.rint(np.nan_to_num(outputs["rows"]) * _ROW_STEPS) / _ROW_STEPS
    is_unsegmented = confidence.max(axis=1) < MIN_CONFIDENCE
    masks = {name: (outputs[name] > 0.5).repeat(2, axis=1) for name in ("atrophy", "ez_loss") if name in outputs}

    def decode_bscan(index: int) -> BScanSegmentation:
        bscan, top = bscans[index], tops[index]
        confidence[index][:, find_empty_margins(bscan.peak_intensities)] = 0
        fluid, fluid_top = _unflatten_fluid(*(outputs[name][index] for name in ("fluid", "band_top", "row_step")))
        return BScanSegmentation(
            rows[index] + top,
            confidence[index],
            masks["atrophy"][index],
            find_artifact_columns(bscan.peak_intensities, is_unsegmented[index]),
            fluid,
            top + fluid_top,
            masks["ez_loss"][index] if "ez_loss" in masks else None,
            compute_discontinuity(bscan.normalized_window),
        )

    return map_batch(decode_bscan, range(len(bscans)))


def _unflatten_fluid(band_logits: FluidLogits, band_top: Floats, row_step: Floats) -> tuple[FluidLogits | None, int]:
    """Resample ``band_logits`` (kind, band row, column) to the input's rows, cropped to those that have fluid.

    Returns the logits, or None if none is positive, and their first row. A pixel keeps only its more probable kind.
    """
    if band_logits.max() <= 0:
        return None, 0
    band_rows, columns = np.nonzero(band_logits.max(axis=0) > 0)
    fluid_rows = band_top[columns] + band_rows * row_step
    first_row, end_row = int(np.floor(fluid_rows.min() - row_step)) - 1, int(fluid_rows.max() + 2 * row_step) + 2
    span = slice(max(columns.min() - 1, 0), columns.max() + 2)
    row_centres = np.arange(first_row, end_row, dtype=np.float32)[:, None] + 0.5
    padded = np.pad(band_logits[..., span], ((0, 0), (1, 2), (0, 0)), constant_values=DRY_LOGIT)
    positions = np.clip((row_centres - band_top[span]) / row_step + 0.5, 0, padded.shape[1] - 2)[None]
    indices = positions.astype(np.intp)
    upper, lower = (np.take_along_axis(padded, indices + offset, axis=1).astype(np.float32) for offset in (0, 1))
    values = np.rint(upper + (positions - np.floor(positions)) * (lower - upper))
    is_less_probable = np.arange(len(values))[:, None, None] != values.argmax(axis=0)
    logits = np.full((len(values), end_row - first_row, len(band_top)), DRY_LOGIT, np.int8)
    logits[..., span] = np.where(is_less_probable, -np.abs(values), values)
    return logits, first_row
