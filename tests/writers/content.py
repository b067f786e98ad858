"""Synthetic B-scans, fundus images and scan lines."""

from datetime import date

import numpy as np

from ubix_engine.arrays import Floats, Pixels

ACQUISITION_DATE = date(2021, 3, 4)


def create_retina(count: int = 12, rows: int = 160, columns: int = 192, seed: int = 0) -> Pixels:
    """Return ``count`` B-scans of a tilted retina with axial motion. With 160 ``rows``, it is 25 rows of 12 µm thick.

    It uses integer arithmetic only, so its digest is the same on every platform.
    """
    frame, row, column = np.ogrid[:count, :rows, :columns]
    motion = (frame * frame * 7 + seed * 5) % 9
    depth = row * 160 // rows - 45 - 12 * seed - motion - column * 14 // columns
    profile = np.array([0, *[170] * 4, *[100] * 9, *[60] * 7, *[210] * 5, *range(110, 0, -3), 0])
    hashes = ((frame * rows + row) * columns + column + seed).astype(np.uint64) ** 2 * np.uint64(0x9E3779B97F4A7C15)
    speckle = (hashes >> np.uint64(59)).astype(int)
    return np.asarray(profile[(depth + 1).clip(0, len(profile) - 1)] + speckle + 4, np.uint8)


def create_fundus(side: int = 160) -> Pixels:
    y, x = np.ogrid[:side, :side]
    return np.asarray(120 + 25 * np.sin(x / 9) * np.sin(y / 9) + (x * y) % 5, np.uint8)


def create_raster_lines(count: int, width: float = 6.0, height: float = 6.0) -> Floats:
    """Return horizontal lines of shape (B-scan, start or end, x or y), in millimetres, from inferior to superior."""
    return np.array([[[1.5, y], [1.5 + width, y]] for y in np.linspace(1.5 + height, 1.5, count)])


def create_radial_lines(count: int) -> Floats:
    offsets = 3 * np.array([[np.cos(a), np.sin(a)] for a in np.arange(count) * np.pi / count])
    return np.stack([4.5 - offsets, 4.5 + offsets], axis=1)
