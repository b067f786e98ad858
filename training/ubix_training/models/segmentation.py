"""The segmentation network: a coarse pass finds Bruch's membrane, and a U-Net segments the band flattened along it.

Row coordinates are measured from an image's top edge, so the centre of pixel row ``i`` is at ``i + 0.5``.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, pixel_shuffle

from ubix_engine.anatomy.layers import Boundary, Fluid
from ubix_engine.anatomy.segmentation import COLUMN_STRIDE, FLUID_LOGIT_STEPS, MAX_FLUID_LOGIT, MIN_CONFIDENCE
from ubix_engine.model.resampling import BLANK_VALUE, MAX_VALUE
from ubix_training.models.unet import UNet, create_conv_block

BAND_ROWS, MEMBRANE_ROW = 96, 70
COARSE_BOUNDARIES = [Boundary.ILM, Boundary.BM]
COARSE_STRIDE = 8
_THUMBNAIL_STRIDE = COARSE_STRIDE // 2
_LEVELLED_ROWS, _LEVELLED_MEMBRANE_ROW = 224, 156
_PEAK_RADIUS = 2  # cells on either side of a boundary's most probable one
_SMOOTHING_COLUMNS, _OUTLIER_ROWS = 36.0, 6.0
_ILM_MARGIN_ROWS, _MAX_ROW_STEP = 10.0, 2.4


class BandLogits(NamedTuple):
    """The U-Net's logits for a flat band."""

    boundaries: Tensor  # (N, boundary, rows / 2, columns / 2), for a softmax over the rows
    fluid: Tensor  # (N, fluid kind, rows, columns)
    lesions: Tensor  # (N, 2, columns / 4): atrophy and ellipsoid zone loss


class BandGeometry(NamedTuple):
    """Band coordinate ``y`` of a column is the B-scan's ``top + y * row_step``."""

    top: Tensor  # (N, 1, columns)
    row_step: Tensor  # (N, 1, 1): above 1 where the retina is too thick for the band

    def get_row_centres(self) -> Tensor:
        """Return the B-scan row coordinate of each band pixel, as (N, band row, column)."""
        return self.top + (torch.arange(BAND_ROWS, device=self.top.device)[:, None] + 0.5) * self.row_step

    def get_boundary_top(self) -> Tensor:
        """Return ``top`` at the columns of the boundary outputs, as (N, 1, columns / 2)."""
        return (self.top[..., 0::COLUMN_STRIDE] + self.top[..., 1::COLUMN_STRIDE]) / 2

    def sample_band(self, images: Tensor) -> Tensor:
        """Return the band of float ``images`` (N, rows, columns)."""
        return _sample_rows(images, self.get_row_centres())


class CoarseLogits(NamedTuple):
    """Logits (N, 2, rows / 8, columns / 8), and the B-scan row coordinate (N, 1, columns / 8) of their top edge."""

    logits: Tensor
    top: Tensor


class CoarseNetwork(nn.Module):
    """Finds the ILM and Bruch's membrane of an unflattened B-scan, in cells of ``COARSE_STRIDE`` pixels.

    It runs twice. The first run gives a parabola, and the second sees the B-scan without that tilt and curvature.
    """

    def __init__(self) -> None:
        super().__init__()
        self.unet = UNet((16, 32, 48), (0, 0), (1, 2))
        self.head = nn.Conv2d(16, len(COARSE_BOUNDARIES), 1)

    def forward(self, images: Tensor, levels: Tensor) -> tuple[CoarseLogits, CoarseLogits]:
        """Return the results of both runs on grey values (N, rows, columns)."""
        thumbnails = normalize_images(avg_pool2d(images, _THUMBNAIL_STRIDE), levels)
        first_logits = self._compute_logits(thumbnails)
        first = CoarseLogits(first_logits, torch.zeros_like(first_logits[:, :1, 0]))
        top = _fit_membrane_parabola(first_logits, thumbnails.shape[2])[:, None] - _LEVELLED_MEMBRANE_ROW
        row_centres = torch.arange(_LEVELLED_ROWS // _THUMBNAIL_STRIDE, device=images.device)[:, None] + 0.5
        levelled = _sample_rows(thumbnails, top / _THUMBNAIL_STRIDE + row_centres)
        return first, CoarseLogits(self._compute_logits(levelled), (top[..., 0::2] + top[..., 1::2]) / 2)

    def _compute_logits(self, thumbnails: Tensor) -> Tensor:
        logits: Tensor = self.head(self.unet(thumbnails[:, None])[0])
        return logits


class BandNetwork(nn.Module):
    """Segments a flat band. Each cell of its last features gives 2 x 2 fluid logits."""

    def __init__(self) -> None:
        super().__init__()
        widths = (16, 32, 48, 64)
        self.unet = UNet(widths, (0, 1, 1), (1, 2, 3))
        self.refinement = create_conv_block(widths[0], widths[0])
        self.pixel_head = nn.Conv2d(widths[0], len(Boundary) + 4 * len(Fluid), (1, 3), padding=(0, 1))
        self.column_head = nn.Sequential(
            create_conv_block(widths[1], widths[1], (1, 5)), nn.Conv2d(widths[1], 2, (1, 3), padding=(0, 1))
        )
        with torch.no_grad():  # lesions are rare
            self.pixel_head.get_parameter("bias")[len(Boundary) :] = -5
            self.column_head[1].get_parameter("bias")[:] = -3

    def forward(self, bands: Tensor) -> BandLogits:
        """Segment normalised ``bands`` (N, rows, columns)."""
        features = self.unet(bands[:, None])
        boundaries, fluid = self.pixel_head(features[0] + self.refinement(features[0])).split(
            [len(Boundary), 4 * len(Fluid)], dim=1
        )
        lesions = self.column_head(features[1].amax(2, keepdim=True))[:, :, 0]
        return BandLogits(boundaries.float(), pixel_shuffle(fluid, 2).float(), lesions.float())


class SegmentationModule(nn.Module):
    """Both passes, as they are exported. ``docs/bundle.md`` lists the inputs and outputs."""

    def __init__(self) -> None:
        super().__init__()
        self.coarse, self.band = CoarseNetwork(), BandNetwork()

    def forward(self, pixels: Tensor, levels: Tensor) -> dict[str, Tensor]:
        images = pixels.float()
        geometry = fit_band_geometry(self.coarse(images, levels)[1])
        logits = self.band(normalize_images(geometry.sample_band(images), levels))
        rows, confidence = decode_boundaries(logits.boundaries, COLUMN_STRIDE)
        lesions = logits.lesions.sigmoid()
        return {
            "rows": geometry.get_boundary_top() + rows * geometry.row_step,
            "confidence": confidence,
            "atrophy": lesions[:, 0],
            "ez_loss": lesions[:, 1],
            "fluid": (logits.fluid.clamp(-MAX_FLUID_LOGIT, MAX_FLUID_LOGIT) * FLUID_LOGIT_STEPS).to(torch.int8),
            "band_top": geometry.top[:, 0],
            "row_step": geometry.row_step[:, 0, 0],
        }


def normalize_images(images: Tensor, levels: Tensor) -> Tensor:
    """Scale grey values (N, rows, columns) by ``levels`` (N, 2), the background and the tissue contrast."""
    return ((images - levels[:, :1, None]) / levels[:, 1:, None]).clamp(BLANK_VALUE, MAX_VALUE)


def decode_boundaries(logits: Tensor, stride: int) -> tuple[Tensor, Tensor]:
    """Return each boundary's row coordinate and the probability near it, both (N, boundary, column).

    ``logits`` is (N, boundary, cell, column), with cells of ``stride`` rows. A confident boundary lies at its peak.
    An uncertain one moves to the mean of its distribution, so that it does not jump between two similar peaks.
    """
    logits = logits.float().transpose(2, 3)
    cells = logits.argmax(3, keepdim=True) + torch.arange(-_PEAK_RADIUS, _PEAK_RADIUS + 1, device=logits.device)
    clamped, distribution = cells.clamp(0, logits.shape[3] - 1), logits.softmax(3)
    probabilities = distribution.gather(3, clamped) * (cells == clamped)
    confidence = probabilities.sum(3)
    peak = (probabilities * cells).sum(3) / confidence
    mean = distribution @ torch.arange(logits.shape[3], dtype=logits.dtype, device=logits.device)
    peak_weight = ((confidence - 0.5) / (MIN_CONFIDENCE - 0.5)).clamp(0.0, 1.0)
    return (mean + peak_weight * (peak - mean) + 0.5) * stride, confidence


def fit_band_geometry(coarse: CoarseLogits) -> BandGeometry:
    """Place the band along a smooth, robust fit of the coarse Bruch's membrane, and scale it to hold the ILM."""
    rows, confidence = decode_boundaries(coarse.logits, COARSE_STRIDE)
    # Above the B-scan its first row repeats, which looks like a thick retina where the retina is cut off.
    ilm, membrane, cell_count = rows[:, 0].maximum(-coarse.top[:, 0]), rows[:, 1], rows.shape[2]
    cell_centres = (torch.arange(cell_count, device=rows.device) + 0.5) * COARSE_STRIDE
    column_centres = torch.arange(cell_count * COARSE_STRIDE, device=rows.device) + 0.5
    weights = prior_weights = confidence[:, 1].square().square() + 1e-4
    for _ in range(2):
        smoothed = _fit_local_lines(membrane, weights, cell_centres, cell_centres)
        weights = prior_weights / (1 + ((membrane - smoothed) / _OUTLIER_ROWS).square())
    thickness = ((smoothed - ilm) * (4 * confidence[:, 0] - 2).clamp(0.0, 1.0)).amax(1)[:, None, None]
    row_step = ((thickness + _ILM_MARGIN_ROWS) / MEMBRANE_ROW).clamp(1.0, _MAX_ROW_STEP)
    curve = _fit_local_lines(membrane, weights, cell_centres, column_centres)
    curve = curve + _fit_parabola(coarse.top[:, 0], torch.ones_like(membrane), cell_count * COARSE_STRIDE)
    return BandGeometry(curve[:, None] - MEMBRANE_ROW * row_step, row_step)


def _sample_rows(images: Tensor, row_coordinates: Tensor) -> Tensor:
    """Interpolate each column of ``images`` (N, rows, columns) linearly. The first and last rows repeat."""
    positions = (row_coordinates - 0.5).clamp(min=0.0)
    indices = positions.long().clamp(max=images.shape[1] - 2)
    upper = images.gather(1, indices)
    return upper + (positions - indices).clamp(max=1.0) * (images.gather(1, indices + 1) - upper)


@torch.no_grad()
def _fit_membrane_parabola(coarse_logits: Tensor, column_count: int) -> Tensor:
    """Return the rows (N, ``column_count``) of a robust parabola through Bruch's membrane."""
    rows, confidence = (values[:, 1] for values in decode_boundaries(coarse_logits, COARSE_STRIDE))
    prior_weights = confidence.square().square() + 1e-4
    residuals = rows - _fit_parabola(rows, prior_weights, rows.shape[1])
    return _fit_parabola(rows, prior_weights / (1 + (residuals / (2 * _OUTLIER_ROWS)).square()), column_count)


def _fit_parabola(values: Tensor, weights: Tensor, output_count: int) -> Tensor:
    """Fit a parabola to ``values`` (N, position), and evaluate it at ``output_count`` positions over the same width.

    ONNX has no linear solver, so the basis is orthogonalised under ``weights`` by the Gram-Schmidt process.
    """
    count = values.shape[1]
    positions = torch.cat([(torch.arange(n, device=values.device) + 0.5) / n for n in (count, output_count)]) - 0.5
    weights = weights / weights.sum(1, keepdim=True)
    basis: list[Tensor] = []

    def project(samples: Tensor, vector: Tensor) -> Tensor:
        weighted = weights * vector[:, :count]
        return vector * (weighted * samples).sum(1, True) / ((weighted * vector[:, :count]).sum(1, True) + 1e-7)

    for power in (torch.ones_like(positions), positions, positions.square()):
        basis.append(power[None] - sum((project(power[None, :count], vector) for vector in basis), start=0.0))
    return torch.stack([project(values, vector) for vector in basis]).sum(0)[:, count:]


def _fit_local_lines(values: Tensor, weights: Tensor, positions: Tensor, queries: Tensor) -> Tensor:
    """Evaluate a weighted local linear regression of ``values`` (N, position) at ``queries``.

    Unlike a blur, it follows a tilt up to the edges. The kernel's heavy tails bridge a long shadow.
    """
    offsets = (positions[:, None] - queries) / _SMOOTHING_COLUMNS
    kernel = (1 + offsets.square()) ** -4
    total = weights @ kernel
    mean_offset, mean_value = weights @ (kernel * offsets) / total, (weights * values) @ kernel / total
    variance = weights @ (kernel * offsets.square()) / total - mean_offset.square()
    covariance = (weights * values) @ (kernel * offsets) / total - mean_offset * mean_value
    return mean_value - mean_offset * covariance / (variance + 0.01)
