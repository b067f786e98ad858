"""Simulates a follow-up visit from a scan, since no real series of visits is available."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ubix_engine import Volume
from ubix_engine.anatomy.geometry import ScanGeometry
from ubix_engine.anatomy.transform import RegistrationBasis, ScanTransform, fit_plane_to_localizer
from ubix_engine.arrays import Pixels


def simulate_visit(volume: Volume, shift_um: tuple[float, float], rotation_deg: float, seed: int = 0) -> Volume:
    """Return ``volume`` with the retina rotated about the scan's center and shifted, and with new noise and contrast.

    Each A-scan is the nearest original one, or black outside the original. The localizer moves with the retina.
    """
    geometry, random = ScanGeometry.from_volume(volume), np.random.default_rng(seed)
    cos, sin = np.cos(np.radians(rotation_deg)), np.sin(np.radians(rotation_deg))
    matrix = np.array([[cos, -sin, shift_um[0]], [sin, cos, shift_um[1]], [0, 0, 1]])
    inverse = ScanTransform(matrix, geometry, geometry, RegistrationBasis.EN_FACE, 1.0).invert()
    bscans, columns = (
        np.rint(indices).astype(int).clip(0, count - 1)
        for indices, count in zip(inverse.map_all_ascans(), geometry.shape, strict=True)
    )
    pixels = volume.pixels[bscans, :, columns].transpose(0, 2, 1)
    localizer = None
    if volume.localizer and (plane_to_pixels := fit_plane_to_localizer(volume)) is not None:
        row_column_order = [1, 0, 2]
        pixel_matrix = plane_to_pixels @ inverse.matrix @ np.linalg.inv(plane_to_pixels)
        fundus = _alter_intensities(np.atleast_3d(volume.localizer.pixels)[..., 0], random)
        fundus = ndimage.affine_transform(fundus, pixel_matrix[row_column_order][:, row_column_order], order=1)
        localizer = replace(volume.localizer, pixels=fundus)
    pixels = np.ascontiguousarray(_alter_intensities(pixels, random) * inverse.compute_overlap_mask()[:, None])
    return replace(volume, pixels=pixels, localizer=localizer)


def _alter_intensities(pixels: Pixels, random: np.random.Generator) -> Pixels:
    lookup_table = (235 * (np.arange(256) / 255) ** 0.85).astype(np.int16)
    noisy = lookup_table[pixels] + random.integers(-12, 13, pixels.shape, np.int16)
    return np.asarray(noisy.clip(0, 255).astype(np.uint8))
