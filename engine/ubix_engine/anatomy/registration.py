"""Registers two visits by the vessels in their localizers or in their en face images."""

import numpy as np

from ubix_engine.anatomy.geometry import ScanGeometry
from ubix_engine.anatomy.image_registration import FundusImage, register_images
from ubix_engine.anatomy.layers import Boundary
from ubix_engine.anatomy.maps import sample_map
from ubix_engine.anatomy.retinal_maps import RetinalMaps
from ubix_engine.anatomy.slabs import compute_slab_mean
from ubix_engine.anatomy.transform import RegistrationBasis, RegistrationFailure, ScanTransform, fit_plane_to_localizer
from ubix_engine.arrays import Floats
from ubix_engine.scan.volume import Volume

MIN_OVERLAP_FRACTION = 0.4
"""The fraction of the smaller scan that the other must cover."""
_MAX_DISAGREEMENT_UM = 50.0
_PROBE_POINTS_UM = np.array([(2000, 0, 1), (-2000, 0, 1), (0, 2000, 1), (0, -2000, 1)]).T
_SHADOW_SLAB_UM = (-70, 30)  # Around the RPE, where vessel shadows have the most contrast.
_EN_FACE_PIXEL_UM, _MAX_EN_FACE_SIZE = 20.0, 600


def register_scans(
    earlier: Volume, earlier_maps: RetinalMaps, later: Volume, later_maps: RetinalMaps
) -> ScanTransform | RegistrationFailure:
    """Return the transform from the earlier scan to the later one, or the reason that there is none."""
    if {earlier.laterality, later.laterality} == {"OD", "OS"}:
        return RegistrationFailure.OTHER_EYE
    if not (earlier_maps.is_raster and later_maps.is_raster):
        return RegistrationFailure.NO_RASTER
    transform = _select_transform(
        _register_localizers(earlier, later), _register_en_face_images(earlier, earlier_maps, later, later_maps)
    )
    if transform is None:
        return RegistrationFailure.NO_MATCH
    overlap = max(direction.compute_overlap_mask().mean() for direction in (transform, transform.invert()))
    return transform if overlap >= MIN_OVERLAP_FRACTION else RegistrationFailure.LITTLE_OVERLAP


def _select_transform(by_localizers: ScanTransform | None, by_en_face: ScanTransform | None) -> ScanTransform | None:
    """Prefer the sharper localizers, unless the eye moved between a localizer and its B-scans."""
    if by_localizers is None or by_en_face is None:
        return by_localizers or by_en_face
    disagreement_um = np.linalg.norm((by_localizers.matrix - by_en_face.matrix) @ _PROBE_POINTS_UM, axis=0).mean()
    return by_localizers if disagreement_um <= _MAX_DISAGREEMENT_UM else by_en_face


def _register_localizers(earlier: Volume, later: Volume) -> ScanTransform | None:
    source, target = _create_localizer_image(earlier), _create_localizer_image(later)
    if source is None or target is None:
        return None
    return _create_transform(earlier, source, later, target, (False,), RegistrationBasis.LOCALIZERS)


def _register_en_face_images(
    earlier: Volume, earlier_maps: RetinalMaps, later: Volume, later_maps: RetinalMaps
) -> ScanTransform | None:
    """If the orientation of either scan is unknown, both B-scan orders are tried."""
    is_oriented = all(ScanGeometry.from_volume(volume).is_oriented for volume in (earlier, later))
    source, target = _create_en_face_image(earlier, earlier_maps), _create_en_face_image(later, later_maps)
    mirrors = (False,) if is_oriented else (False, True)
    return _create_transform(earlier, source, later, target, mirrors, RegistrationBasis.EN_FACE)


def _create_transform(
    earlier: Volume,
    source: tuple[FundusImage, Floats],
    later: Volume,
    target: tuple[FundusImage, Floats],
    mirrors: tuple[bool, ...],
    basis: RegistrationBasis,
) -> ScanTransform | None:
    """``source`` and ``target`` are each an image and the 3 x 3 matrix from the scan plane to the image plane."""
    match = register_images(source[0], target[0], mirrors)
    if match is None:
        return None
    matrix = np.linalg.inv(target[1]) @ match.matrix @ source[1]
    earlier_geometry, later_geometry = ScanGeometry.from_volume(earlier), ScanGeometry.from_volume(later)
    return ScanTransform(matrix, earlier_geometry, later_geometry, basis, match.correlation)


def _create_localizer_image(volume: Volume) -> tuple[FundusImage, Floats] | None:
    plane_to_pixels = fit_plane_to_localizer(volume)
    if volume.localizer is None or plane_to_pixels is None:
        return None
    intensities = np.atleast_3d(volume.localizer.pixels).mean(axis=2)
    plane_to_pixels[:2, 2] -= np.array(intensities.shape[::-1]) / 2
    pixel_um = 1 / max(float(np.hypot(*plane_to_pixels[:2, 0])), 1e-9)
    if not 1 < pixel_um < 200 or abs(np.linalg.det(plane_to_pixels[:2, :2] * pixel_um)) < 0.1:
        return None
    values = np.where(intensities > 0, intensities, np.nan).astype(np.float32)  # Eye tracking pads with black.
    return FundusImage(values, pixel_um, pixel_um), np.diag([pixel_um, pixel_um, 1]) @ plane_to_pixels


def _create_en_face_image(volume: Volume, maps: RetinalMaps) -> tuple[FundusImage, Floats]:
    """Return the vessel shadows upright on the fundus, so that rasters of any direction and spacing can match."""
    slab = compute_slab_mean(volume, maps.anatomy, Boundary.RPE, *_SHADOW_SLAB_UM)
    slab = np.where(maps.included_mask, slab, np.nan)
    # B-scans differ in gain, and the resulting stripes would correlate better than the vessels.
    has_values = np.isfinite(slab).any(axis=1)
    slab[has_values] -= np.nanmedian(slab[has_values], axis=1, keepdims=True)
    geometry = ScanGeometry.from_volume(volume)
    width_um, height_um = geometry.fundus_bounds_um[2:]
    pixel_um = max(_EN_FACE_PIXEL_UM, max(width_um, height_um) / _MAX_EN_FACE_SIZE)
    values = sample_map(slab, *geometry.locate_fundus_pixels(pixel_um))
    plane_to_image = np.eye(3)
    plane_to_image[:2, :2] = geometry.plane_to_fundus
    return FundusImage(values, width_um / values.shape[1], height_um / values.shape[0]), plane_to_image
