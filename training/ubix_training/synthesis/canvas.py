"""The canvas: the float32 image from 0 to 1, of ``HEIGHT`` by ``WIDTH``, on which B-scans are augmented."""

import numpy as np
from numpy.random import Generator
from PIL import Image

from ubix_engine.arrays import Floats, Pixels
from ubix_engine.model.resampling import create_thumbnail, estimate_tissue_levels
from ubix_engine.scan.padding import remove_white_padding

HEIGHT, WIDTH = 320, 384
ROW_INDICES = np.arange(HEIGHT, dtype=np.float32)[:, None]
LATERAL_POSITIONS = np.linspace(-1, 1, WIDTH, dtype=np.float32)
_NOISE = np.random.default_rng(0).standard_normal((4 * HEIGHT, 4 * WIDTH), dtype=np.float32)


def to_canvas(bscan: Pixels) -> Floats:
    """Convert a uint8 B-scan of any size to the canvas, with its white padding black."""
    return resize_image(remove_white_padding(bscan).astype(np.float32) / 255)


def to_pixels(image: Floats) -> Pixels:
    """Convert a canvas image to uint8, with clipping."""
    return (np.clip(image, 0, 1) * 255 + 0.5).astype(np.uint8)


def resize_image(image: Floats, rows: float = HEIGHT, columns: float = WIDTH) -> Floats:
    pil_image = Image.fromarray(image.astype(np.float32, copy=False))
    return np.array(pil_image.resize((round(columns), round(rows)), Image.Resampling.BILINEAR))


def blur_image(image: Floats, axial: float, lateral: float) -> Floats:
    """Downsample ``image`` by the factors ``axial`` and ``lateral`` and enlarge it again, like a coarser scanner."""
    return resize_image(resize_image(image, HEIGHT / axial, WIDTH / lateral))


def sample_noise(rng: Generator, axial: float = 1, lateral: float = 1) -> Floats:
    """Return a canvas of Gaussian noise with unit variance, and grains of ``axial`` by ``lateral`` pixels."""
    top, left = rng.integers(3 * HEIGHT), rng.integers(3 * WIDTH)
    noise: Floats = _NOISE[top : top + max(2, round(HEIGHT / axial)), left : left + max(2, round(WIDTH / lateral))]
    if noise.shape == (HEIGHT, WIDTH):
        return noise
    noise = resize_image(noise)
    return np.asarray(noise / noise[::4, ::4].std())


def estimate_levels(image: Floats) -> tuple[float, float, float]:
    """Return the median intensity, the tissue's contrast above it, and the retina's centre row."""
    median, contrast, centre = estimate_tissue_levels(create_thumbnail(to_pixels(image)))
    return median / 255, contrast / 255, centre


def shift_columns(image: Floats, row_shifts: Floats, fill: Floats | float = 0.0) -> Floats:
    """Move each column of ``image`` down by its fractional ``row_shifts``. Uncovered pixels get ``fill``."""
    whole = np.floor(-row_shifts)
    part = (-row_shifts - whole).astype(np.float32)
    rows = np.arange(HEIGHT + 1)[:, None] + whole.astype(np.intp)
    moved = image.ravel().take(rows * WIDTH + np.arange(WIDTH), mode="clip")
    inside = (rows[:-1] >= 0) & (rows[1:] < HEIGHT)
    return np.where(inside, moved[:-1] + part * (moved[1:] - moved[:-1]), fill)


def interpolate_rows(image: Floats, rows: Floats) -> Floats:
    """Sample each column of ``image`` at the fractional indices ``rows`` (row, column). The edge rows repeat."""
    rows = np.clip(rows, 0, len(image) - 1.001)
    whole = rows.astype(np.intp)
    upper, lower = np.take_along_axis(image, whole, 0), np.take_along_axis(image, whole + 1, 0)
    return np.asarray(upper + (rows - whole).astype(np.float32) * (lower - upper))


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
