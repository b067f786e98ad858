"""Trains the segmentation network.

Most B-scans have only some of the labels. The rest are pseudo-labels: what the network itself predicts with confidence
on the same B-scan without the appearance augmentation, in a band without jitter. That also trains it to give the same
output under both.
"""

from pathlib import Path

import msgspec
import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool1d, binary_cross_entropy_with_logits, interpolate

from ubix_engine.anatomy.layers import Boundary, Fluid
from ubix_engine.anatomy.segmentation import COLUMN_STRIDE
from ubix_engine.model.bundle import compute_checksum
from ubix_training.data.segmentation_labels import SegmentationLabels
from ubix_training.fitting.loop import TrainingSchedule, train_network
from ubix_training.fitting.segmentation_batches import INPUT_ROWS, SegmentationBatch, SegmentationBatches
from ubix_training.models.layers import enable_mixed_precision
from ubix_training.models.onnx_weights import load_onnx_weights
from ubix_training.models.segmentation import (
    BAND_ROWS,
    COARSE_BOUNDARIES,
    COARSE_STRIDE,
    MEMBRANE_ROW,
    BandGeometry,
    BandLogits,
    CoarseLogits,
    SegmentationModule,
    decode_boundaries,
    fit_band_geometry,
    normalize_images,
)
from ubix_training.synthesis.labelled_bscan import UNKNOWN_FLUID

_MAX_COARSE_ONLY_STEPS = 150
_PSEUDO_LABEL_CONFIDENCE, _PSEUDO_LABEL_WEIGHT = 0.9, 0.3
_MIN_VISIBLE_LIGHT, _MAX_HIDDEN_LIGHT = 0.35, 0.08  # between them, a shadowed column has no loss
_MIN_DRUSE_ROWS, _DRUSE_WEIGHT = 3.4, 3.0  # RPE this far above Bruch's membrane is rare, and is weighted up


class SegmentationTrainer(nn.Module):
    """Computes the loss terms of both passes."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = SegmentationModule()

    def forward(self, batch: SegmentationBatch, ramp: float) -> dict[str, Tensor]:
        """Until ``ramp`` reaches 1, only the coarse pass is trained, because its bands do not yet hold the retina."""
        coarse_runs = self.backbone.coarse(batch.pixels.float(), batch.levels)
        is_visible = (batch.light > _MIN_VISIBLE_LIGHT)[:, None]

        def compute_coarse_loss(rows: Tensor, weights: Tensor) -> Tensor:
            return torch.stack([_compute_coarse_loss(each, rows, weights, batch) for each in coarse_runs]).mean()

        if ramp < 1:
            return {"coarse": compute_coarse_loss(batch.boundaries, (batch.confident * is_visible).float())}

        with torch.no_grad():
            clean_geometry = fit_band_geometry(coarse_runs[1])
            clean_logits = self.segment_band(batch.clean_pixels, batch.clean_levels, clean_geometry)
            rows, weights = _complete_boundary_labels(clean_logits.boundaries, clean_geometry, batch)
            geometry = _jitter_geometry(clean_geometry)
            clean_fluid_logits = _move_to_band(clean_logits.fluid, clean_geometry, geometry)
        logits, weights = self.segment_band(batch.pixels, batch.levels, geometry), weights * is_visible
        lesion_weights = batch.lesion_weights * is_visible[..., ::2]
        return {
            "coarse": compute_coarse_loss(rows, weights),
            **_compute_band_boundary_losses(logits.boundaries, rows, weights, geometry, batch),
            **_compute_fluid_losses(logits.fluid, clean_fluid_logits, geometry, batch),
            "lesions": 6 * binary_cross_entropy_with_logits(logits.lesions, batch.lesions.float(), lesion_weights),
        }

    def segment_band(self, pixels: Tensor, levels: Tensor, geometry: BandGeometry) -> BandLogits:
        bands = normalize_images(geometry.sample_band(pixels.float()), levels)
        with enable_mixed_precision(pixels.device):
            logits: BandLogits = self.backbone.band(bands)
        return logits

    def load_graph(self, graph: bytes, batch: SegmentationBatch) -> None:
        """Start from the layers of an exported network. ``batch`` supplies the batch normalisation statistics."""
        has_labels = batch.confident[:, Boundary.BM].any(1)
        membrane = interpolate(batch.boundaries[has_labels, Boundary.BM, None], scale_factor=COLUMN_STRIDE)
        geometry = BandGeometry(membrane - MEMBRANE_ROW, torch.ones(len(membrane), 1, 1))

        def run_both_passes() -> None:
            self.backbone.coarse(batch.pixels.float(), batch.levels)
            self.segment_band(batch.pixels[has_labels], batch.levels[has_labels], geometry)

        load_onnx_weights(self.backbone, graph, "", run_both_passes)


def fit_segmentation(
    labels: SegmentationLabels,
    steps: int,
    batch_size: int,
    seed: int,
    checkpoint_directory: Path,
    initial_graph: bytes | None = None,
) -> SegmentationModule:
    """Return the trained network, on the CPU and in evaluation mode. With an ``initial_graph``, fine-tune that."""
    schedule = TrainingSchedule(
        seed=seed,
        steps=steps,
        learning_rate=2e-3 if initial_graph else 4e-3,
        weight_decay=0.02,
        optimiser="muon",
        ramp=min(_MAX_COARSE_ONLY_STEPS, 1 + steps // 10),
    )
    run_hash = compute_checksum(msgspec.json.encode([schedule, batch_size, labels.digest, initial_graph]))
    batches = SegmentationBatches(labels, batch_size, seed)

    def create_trainer(is_new: bool) -> SegmentationTrainer:
        trainer = SegmentationTrainer()
        if is_new and initial_graph:
            trainer.load_graph(initial_graph, SegmentationBatches(labels, 48, seed)[0])
        return trainer

    path = checkpoint_directory / "anatomy.pt"
    return train_network(create_trainer, batches, schedule, path, run_hash, "Segmentation").backbone


def _complete_boundary_labels(
    logits: Tensor, geometry: BandGeometry, batch: SegmentationBatch
) -> tuple[Tensor, Tensor]:
    """Return the rows and the loss weights (N, boundary, column / 2) of the labels, completed by pseudo-labels."""
    band_rows, confidence = decode_boundaries(logits, COLUMN_STRIDE)
    rows = batch.boundaries.where(batch.confident, geometry.get_boundary_top() + band_rows * geometry.row_step)
    return rows, torch.where(batch.confident, 1, _PSEUDO_LABEL_WEIGHT * (confidence > _PSEUDO_LABEL_CONFIDENCE))


def _move_to_band(values: Tensor, source: BandGeometry, target: BandGeometry) -> Tensor:
    """Resample ``values`` (N, channel, band row, column) from the band ``source`` to the band ``target``."""
    indices = ((target.get_row_centres() - source.top) / source.row_step).long().clamp(0, BAND_ROWS - 1)
    return values.gather(2, indices[:, None].expand_as(values))


def _jitter_geometry(geometry: BandGeometry) -> BandGeometry:
    """Shift, bend and stretch each band, so that the output does not depend on the coarse pass's errors."""
    batch_size, _, column_count = geometry.top.shape
    device = geometry.top.device
    knots = torch.randn(batch_size, 1, 6, device=device) * 3 * torch.rand(batch_size, 1, 1, device=device).square()
    shifts = interpolate(knots, column_count, mode="linear") + 1.5 * torch.randn(batch_size, 1, 1, device=device)
    row_step = (geometry.row_step * (1 + 0.05 * torch.randn_like(geometry.row_step))).clamp(min=1)
    return BandGeometry(geometry.top + shifts - MEMBRANE_ROW * (row_step - geometry.row_step), row_step)


def _is_in_image(rows: Tensor, batch: SegmentationBatch) -> Tensor:
    return (rows > batch.in_image[:, :1, None] + 1) & (rows < batch.in_image[:, 1:, None] - 1)


def _compute_coarse_loss(coarse: CoarseLogits, rows: Tensor, weights: Tensor, batch: SegmentationBatch) -> Tensor:
    """``rows`` and ``weights`` are (N, boundary, column / 2), and are pooled to the coarse pass's columns."""
    logits, factor = coarse.logits.float(), COARSE_STRIDE // COLUMN_STRIDE
    cells = (avg_pool1d(rows[:, COARSE_BOUNDARIES], factor) - coarse.top) / COARSE_STRIDE - 0.5
    weights = torch.unflatten((weights * _is_in_image(rows, batch))[:, COARSE_BOUNDARIES], 2, (-1, factor)).amin(3)
    weights = weights * ((cells > -1) & (cells < logits.shape[2]))
    is_hidden = avg_pool1d(batch.light[:, None], factor) < _MAX_HIDDEN_LIGHT
    cross_entropy, offset = _compute_boundary_errors(logits, cells.clamp(0, logits.shape[2] - 1))
    return ((cross_entropy + offset.abs()) * weights + _compute_kl_from_uniform(logits) * is_hidden).mean()


def _compute_band_boundary_losses(
    logits: Tensor, rows: Tensor, weights: Tensor, geometry: BandGeometry, batch: SegmentationBatch
) -> dict[str, Tensor]:
    """A boundary in a deep shadow, or outside the image or the band, gets a uniform target, so low confidence."""
    band_rows = (rows - geometry.get_boundary_top()) / geometry.row_step
    is_inside = _is_in_image(rows, batch) & (band_rows >= 1) & (band_rows <= BAND_ROWS - 1)
    is_hidden = (batch.light < _MAX_HIDDEN_LIGHT)[:, None] | (batch.confident & ~is_inside)
    weights = weights * is_inside
    is_elevated = rows[:, Boundary.BM] - rows[:, Boundary.RPE] > _MIN_DRUSE_ROWS
    weights[:, Boundary.RPE :] *= torch.where(
        is_elevated[:, None] & batch.confident[:, Boundary.RPE :], _DRUSE_WEIGHT, 1
    )
    cross_entropy, offset = _compute_boundary_errors(logits, band_rows / COLUMN_STRIDE - 0.5)
    # Drusen are measured by the elevation, and the loss on its slope penalises smoothing narrow ones away.
    elevation_error = offset[:, Boundary.BM] - offset[:, Boundary.RPE]
    elevation_weights = (weights * batch.confident)[:, Boundary.RPE :].amin(1)
    return {
        "elevation": 1.5 * (elevation_error.abs() * elevation_weights).mean(),
        "slope": 2 * (elevation_error.diff().abs() * elevation_weights[:, 1:] * (elevation_weights[:, :-1] > 0)).mean(),
        "boundaries": 1.5 * (cross_entropy * weights).mean(),
        "offset": 3 * (offset.abs() * weights).mean(),
        "hidden": 0.5 * (_compute_kl_from_uniform(logits) * is_hidden).mean(),
    }


def _compute_boundary_errors(logits: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
    """Return the cross-entropy on the two cells around each label, and the expected cell's signed error."""
    distance = torch.arange(logits.shape[2], device=logits.device)[:, None] - cells[:, :, None]
    cross_entropy = -((1 - distance.abs()).clamp(min=0) * logits.log_softmax(2)).sum(2)
    nearby = logits.masked_fill(distance.abs() > 3, -1e4).softmax(2)
    return cross_entropy, (nearby * distance).sum(2)


def _compute_kl_from_uniform(logits: Tensor) -> Tensor:
    return -logits.log_softmax(2).mean(2) - torch.tensor(logits.shape[2]).log()


def _compute_fluid_losses(
    logits: Tensor, clean_logits: Tensor, geometry: BandGeometry, batch: SegmentationBatch
) -> dict[str, Tensor]:
    """Cross-entropy, with pseudo-labels for unknown pixels, and the batch's Dice loss over the known pixels."""
    labels = batch.fluid.gather(1, geometry.get_row_centres().long().clamp(0, INPUT_ROWS - 1))[:, None]
    light = batch.light.repeat_interleave(COLUMN_STRIDE, dim=1)[:, None, None]
    is_visible, is_hidden = light > _MIN_VISIBLE_LIGHT, light < _MAX_HIDDEN_LIGHT
    is_known = ((labels != UNKNOWN_FLUID) & is_visible) | is_hidden
    truth = (torch.cat([labels == kind for kind in Fluid], dim=1) & is_visible).float()
    weights = (_PSEUDO_LABEL_WEIGHT * is_visible).where(~is_known, 1)
    cross_entropy = binary_cross_entropy_with_logits(logits, truth.where(is_known, clean_logits.sigmoid()), weights)
    predicted, axes = logits.sigmoid() * is_known, (0, 2, 3)
    dice = (2 * (predicted * truth).sum(axes) + 100) / (predicted.sum(axes) + truth.sum(axes) + 100)
    return {"fluid": 15 * cross_entropy, "dice": (1 - dice).mean()}
