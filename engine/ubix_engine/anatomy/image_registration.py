"""Similarity registration of two images of one fundus, with SimpleITK.

The images are band-pass filtered to the scale of vessels and normalized by local contrast, because the fovea, shading
and large lesions look alike in different eyes or change between visits. An exhaustive coarse search initializes a fit.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import SimpleITK

from ubix_engine.arrays import Floats

_FINE_PIXEL_UM, _COARSE_PIXEL_UM = 40.0, 120.0
_DETAIL_SIGMA_UM, _SHADING_SIGMA_UM, _CONTRAST_SIGMA_UM = 50.0, 180.0, 450.0
_SEARCH_ANGLES_DEG = (0, -4, 4, -8, 8, -12, 12)
_MIN_SIDE_UM, _MAX_SIDE_UM = 1000.0, 25_000.0
_FIT_SAMPLE_COUNT = 8000
_FIT_UNIT_UM = 2000.0
"""The fit's unit of length, in which equal steps of the shift and the angle move a typical point equally far."""
_INDEPENDENT_AREA_UM2 = 250.0**2
"""The area of one statistically independent sample. Unrelated images correlate by about 1 / sqrt(samples)."""
_MIN_INDEPENDENT_SAMPLES = 16
_MIN_CORRELATION = 0.3
_MIN_Z_SCORE = 8.0  # The best chance match of the whole search has 4 to 5.
_MAX_SCALE_CHANGE = 0.15


@dataclass(frozen=True, eq=False)
class FundusImage:
    """A (row, column) image with NaN where unknown, and its pixel size. Its plane is in µm from its center."""

    values: Floats
    x_um: float
    y_um: float


class ImageMatch(NamedTuple):
    """The 3 x 3 matrix from the source's plane to the target's, and the correlation that it achieves."""

    matrix: Floats
    correlation: float


class _MaskedImage(NamedTuple):
    """A SimpleITK image with square pixels, and the mask of its valid pixels."""

    image: Any
    mask: Any


def register_images(source: FundusImage, target: FundusImage, mirrors: Sequence[bool]) -> ImageMatch | None:
    """Return the transform from ``source`` to ``target``; ``None`` if no match is better than chance.

    ``mirrors`` lists the variants of ``source`` to try: ``False`` for itself, ``True`` for its rows reversed.
    """
    sides_um = np.array([np.multiply(image.values.shape, (image.y_um, image.x_um)) for image in (source, target)])
    if sides_um.min() < _MIN_SIDE_UM or sides_um.max() > _MAX_SIDE_UM:
        return None
    fixed, moving = _extract_vessel_detail(source), _extract_vessel_detail(target)
    valid_pixel_count = min(SimpleITK.GetArrayViewFromImage(detail.mask).sum() for detail in (fixed, moving))
    if valid_pixel_count * _FINE_PIXEL_UM**2 <= _MIN_INDEPENDENT_SAMPLES * _INDEPENDENT_AREA_UM2:
        return None
    initial_matrix, is_mirrored = _search_transform(fixed, moving, mirrors)
    mirror = _create_mirror_matrix(is_mirrored)
    fixed = _resample_image(fixed, mirror, fixed.image)
    matrix = _refine_transform(fixed, moving, initial_matrix)
    if matrix is None or abs(np.hypot(*matrix[:2, 0]) - 1) > _MAX_SCALE_CHANGE:
        return None
    correlation, area_um2 = _compute_correlation(fixed, _resample_image(moving, matrix, fixed.image))
    z_score = correlation * np.sqrt(area_um2 / _INDEPENDENT_AREA_UM2)
    is_significant = correlation >= _MIN_CORRELATION and z_score >= _MIN_Z_SCORE
    return ImageMatch(matrix @ mirror, correlation) if is_significant else None


def _extract_vessel_detail(image: FundusImage) -> _MaskedImage:
    """Band-pass filter ``image`` and divide it by its local contrast, giving unknown pixels zero weight."""
    is_known = np.isfinite(image.values)
    planes = [_create_image(plane, image.x_um, image.y_um) for plane in (np.where(is_known, image.values, 0), is_known)]
    shrink_factors = [max(1, round(_FINE_PIXEL_UM / step_um - 0.4)) for step_um in (image.x_um, image.y_um)]
    reference = _create_reference_image(planes[0], _FINE_PIXEL_UM)
    values, weights = (SimpleITK.Resample(SimpleITK.BinShrink(plane, shrink_factors), reference) for plane in planes)

    def blur_image(weighted: Any, sigma_um: float) -> Any:
        total, weight = (SimpleITK.SmoothingRecursiveGaussian(plane, sigma_um) for plane in (weighted, weights))
        return SimpleITK.Divide(total, SimpleITK.Maximum(weight, 0.02))

    detail = blur_image(values, _DETAIL_SIGMA_UM) - blur_image(values, _SHADING_SIGMA_UM)
    contrast = SimpleITK.Sqrt(SimpleITK.Maximum(blur_image(detail * detail * weights, _CONTRAST_SIGMA_UM), 0.01))
    return _MaskedImage(SimpleITK.Divide(detail, contrast), weights > 0.6)


def _search_transform(fixed: _MaskedImage, moving: _MaskedImage, mirrors: Sequence[bool]) -> tuple[Floats, bool]:
    """Cross-correlate at each angle. Return the best matrix, which applies after the mirroring, and the mirroring."""
    fixed, moving = (
        detail._replace(image=SimpleITK.SmoothingRecursiveGaussian(detail.image, _COARSE_PIXEL_UM / 2))
        for detail in (fixed, moving)
    )
    target = _resample_image(moving, np.eye(3), _create_reference_image(moving.image, _COARSE_PIXEL_UM))
    reference = _create_reference_image(fixed.image, _COARSE_PIXEL_UM)
    best_score, best_transform = -np.inf, (np.eye(3), mirrors[0])
    for is_mirrored in mirrors:
        for angle in np.radians(_SEARCH_ANGLES_DEG):
            matrix = np.array([[np.cos(angle), -np.sin(angle), 0], [np.sin(angle), np.cos(angle), 0], [0, 0, 1]])
            source = _resample_image(fixed, _create_mirror_matrix(is_mirrored) @ matrix.T, reference)
            scores = _cross_correlate(target, source)
            if scores.max() > best_score:
                peak = np.unravel_index(scores.argmax(), scores.shape)
                matrix[:2, 2] = (np.array(peak) - (np.array(scores.shape) - 1) / 2)[::-1] * _COARSE_PIXEL_UM
                best_score, best_transform = float(scores.max()), (matrix, is_mirrored)
    return best_transform


def _cross_correlate(target: _MaskedImage, source: _MaskedImage) -> Floats:
    """Return the sum of products for every shift. At unit contrast it is the correlation times the overlap."""
    first, second = (SimpleITK.GetArrayFromImage(SimpleITK.Mask(*detail)) for detail in (target, source))
    shape = tuple(np.add(first.shape, second.shape) - 1)
    return np.fft.irfft2(np.fft.rfft2(first, shape) * np.fft.rfft2(second[::-1, ::-1], shape), shape)


def _refine_transform(fixed: _MaskedImage, moving: _MaskedImage, initial_matrix: Floats) -> Floats | None:
    """Fit the shift, the rotation and the magnification, which varies with the scanner and its focus."""
    fixed, moving = (_MaskedImage(*map(_convert_to_fit_units, detail)) for detail in (fixed, moving))
    angle = float(np.arctan2(initial_matrix[1, 0], initial_matrix[0, 0]))
    transform = SimpleITK.Similarity2DTransform(1.0, angle, (initial_matrix[:2, 2] / _FIT_UNIT_UM).tolist())
    pixel_count = min(detail.image.GetNumberOfPixels() for detail in (fixed, moving))
    method = SimpleITK.ImageRegistrationMethod()
    method.SetMetricAsCorrelation()
    method.SetMetricFixedMask(fixed.mask)
    method.SetMetricMovingMask(moving.mask)
    method.SetMetricSamplingStrategy(method.REGULAR)
    method.SetMetricSamplingPercentage(min(1.0, _FIT_SAMPLE_COUNT / pixel_count), 1)
    method.SetInterpolator(SimpleITK.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(_FINE_PIXEL_UM / _FIT_UNIT_UM, 0.5 / _FIT_UNIT_UM, 60)
    method.SetInitialTransform(transform, inPlace=True)
    method.SetNumberOfWorkUnits(1)
    try:
        method.Execute(fixed.image, moving.image)
    except RuntimeError:  # ITK raises this when the images no longer overlap.
        return None
    shift_um = np.multiply(transform.GetTranslation(), _FIT_UNIT_UM)
    return np.vstack([np.column_stack([np.reshape(transform.GetMatrix(), (2, 2)), shift_um]), (0, 0, 1)])


def _convert_to_fit_units(image: Any) -> Any:
    scaled = SimpleITK.Image(image)
    scaled.SetSpacing(np.divide(image.GetSpacing(), _FIT_UNIT_UM))
    scaled.SetOrigin(np.divide(image.GetOrigin(), _FIT_UNIT_UM))
    return scaled


def _compute_correlation(first: _MaskedImage, second: _MaskedImage) -> tuple[float, float]:
    """Return the correlation of two images on the same pixel grid, and the area of their overlap in µm²."""
    is_valid = SimpleITK.GetArrayFromImage(first.mask & second.mask) > 0
    first_values, second_values = (SimpleITK.GetArrayFromImage(detail.image)[is_valid] for detail in (first, second))
    norm = float(np.sqrt(np.square(first_values).sum() * np.square(second_values).sum()))
    return float((first_values * second_values).sum()) / max(norm, 1e-9), first_values.size * _FINE_PIXEL_UM**2


def _create_image(values: Any, x_um: float, y_um: float) -> Any:
    image = SimpleITK.GetImageFromArray(values.astype(np.float32))
    image.SetSpacing((x_um, y_um))
    image.SetOrigin((-x_um * (values.shape[1] - 1) / 2, -y_um * (values.shape[0] - 1) / 2))
    return image


def _create_reference_image(image: Any, pixel_um: float) -> Any:
    """Return a blank image with the extent of ``image`` and square pixels of ``pixel_um``."""
    width, height = np.rint(np.multiply(image.GetSize(), image.GetSpacing()) / pixel_um).astype(int)
    return _create_image(np.zeros((height, width)), pixel_um, pixel_um)


def _create_mirror_matrix(is_mirrored: bool) -> Floats:
    return np.diag([1.0, -1.0 if is_mirrored else 1.0, 1.0])


def _resample_image(detail: _MaskedImage, matrix: Floats, reference: Any) -> _MaskedImage:
    """Resample ``detail`` on the pixels of ``reference``; ``matrix`` maps from the reference's plane."""
    transform = SimpleITK.AffineTransform(matrix[:2, :2].ravel().tolist(), matrix[:2, 2].tolist())
    mask = SimpleITK.Resample(detail.mask, reference, transform, SimpleITK.sitkNearestNeighbor)
    return _MaskedImage(SimpleITK.Resample(detail.image, reference, transform), mask)
