"""Simulated artifacts for evaluation only. No recipe can train or calibrate on them, so they test any bundle."""

import numpy as np
from numpy.random import Generator

from ubix_engine.arrays import Floats
from ubix_training.synthesis.artifacts import Corruption
from ubix_training.synthesis.canvas import (
    LATERAL_POSITIONS,
    ROW_INDICES,
    WIDTH,
    estimate_levels,
    resize_image,
    shift_columns,
)


def simulate_wrap_around(image: Floats, rng: Generator) -> Floats:
    """Shift the image cyclically in depth, so that the edge of the image divides the retina."""
    return np.roll(image, -round(estimate_levels(image)[2] + rng.uniform(-10, 10)), axis=0)


def simulate_a_scan_jitter(image: Floats, rng: Generator) -> Floats:
    """Shift each A-scan independently, with a standard deviation of 50-125 µm."""
    return shift_columns(image, rng.normal(0, rng.uniform(8, 20), WIDTH), float(np.median(image)))


def simulate_shuffled_blocks(image: Floats, rng: Generator) -> Floats:
    """Reorder 16-48 blocks of A-scans, as a corrupted frame buffer does."""
    blocks = np.array_split(np.arange(WIDTH), rng.integers(16, 49))
    return image[:, np.concatenate([blocks[index] for index in rng.permutation(len(blocks))])]


def simulate_interference_fringes(image: Floats, rng: Generator) -> Floats:
    """Add an oblique sinusoid of 40-80% of the tissue's contrast."""
    phases = 2 * np.pi * ROW_INDICES / rng.uniform(10, 40) + rng.uniform(-30, 30) * LATERAL_POSITIONS
    return np.asarray(image + rng.uniform(0.4, 0.8) * estimate_levels(image)[1] * np.sin(phases))


def simulate_inverted_contrast(image: Floats, rng: Generator) -> Floats:
    """Invert the intensities, as a black-on-white export does."""
    return 0.9 * (1 - image)  # Pure white would be removed as padding.


def simulate_transposition(image: Floats, rng: Generator) -> Floats:
    """Exchange the depth and the lateral axis."""
    return resize_image(image.T)


UNTAUGHT_ARTIFACTS: dict[str, Corruption] = {
    "wrap-around": simulate_wrap_around,
    "A-scan jitter": simulate_a_scan_jitter,
    "shuffled blocks": simulate_shuffled_blocks,
    "interference fringes": simulate_interference_fringes,
    "inverted contrast": simulate_inverted_contrast,
    "transposed image": simulate_transposition,
}
