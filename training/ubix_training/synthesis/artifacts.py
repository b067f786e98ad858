"""Simulated acquisition artifacts. Each function takes a (HEIGHT, WIDTH) canvas and returns a corrupted copy."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.random import Generator

from ubix_engine.arrays import Floats, Mask
from ubix_training.synthesis.canvas import (
    HEIGHT,
    LATERAL_POSITIONS,
    ROW_INDICES,
    WIDTH,
    blur_image,
    estimate_levels,
    sample_log_uniform,
    sample_noise,
    shift_columns,
)
from ubix_training.synthesis.non_oct_images import generate_non_oct_image

type Corruption = Callable[[Floats, Generator], Floats]


def simulate_gaussian_blink(image: Floats, rng: Generator) -> Floats:
    """Return Gaussian noise with the median and the standard deviation of `image`."""
    return float(np.median(image)) + float(image.std()) * sample_noise(rng)


def simulate_blink(image: Floats, rng: Generator) -> Floats:
    """Return Gaussian noise, a constant image or scanner noise, without any retina."""
    variant = rng.random()
    if variant < 0.3:
        return simulate_gaussian_blink(image, rng)
    if variant < 0.42:
        return np.full_like(image, rng.choice([0, float(np.median(image)), rng.random()]))
    return _sample_background(image, rng) * (1 + rng.uniform(-0.5, 0.5) * (ROW_INDICES / HEIGHT - 0.5))


def simulate_flip(image: Floats, rng: Generator) -> Floats:
    """Reverse the depth axis."""
    return image[::-1]


def simulate_gaussian_shadow(image: Floats, rng: Generator) -> Floats:
    """Apply the paper's Gaussian shadow, normalized as in the authors' code so that its centre is black."""
    profile = np.exp(-0.5 * ((LATERAL_POSITIONS - rng.uniform(-1, 1)) / rng.uniform(0.5, 1.5)) ** 2)
    return np.asarray(image * (1 - (profile - profile.min()) / np.ptp(profile)))


def simulate_shadow(image: Floats, rng: Generator) -> Floats:
    """Attenuate a range of A-scans, either to black or to the noise floor."""
    if rng.random() < 0.6:
        return simulate_gaussian_shadow(image, rng)
    transmission = simulate_gaussian_shadow(np.ones_like(image[:1]), rng) ** rng.uniform(1, 2)
    return np.asarray(image * transmission + _sample_background(image, rng) * (1 - transmission))


def simulate_noise(image: Floats, rng: Generator, relative_sd: float | None = None) -> Floats:
    """Add Gaussian noise with `relative_sd` times the standard deviation of `image`.

    The default range starts below the paper's 4, because downsampling a large B-scan attenuates its noise.
    """
    return image + (relative_sd or sample_log_uniform(rng, 1.9, 6)) * float(image.std()) * sample_noise(rng)


def simulate_weak_signal(image: Floats, rng: Generator) -> Floats:
    """Attenuate the signal as a cataract does, so that only the brightest band exceeds the noise."""
    background, contrast, _ = estimate_levels(image)
    signal = np.clip((blur_image(image, rng.uniform(1, 3), rng.uniform(1, 4)) - background) / contrast, 0, 1.2)
    speckle_size = rng.uniform(1.3, 2.6)
    speckle = rng.uniform(0.3, 0.6) * sample_noise(rng, speckle_size, speckle_size * rng.uniform(0.7, 1.3))
    return np.asarray(background + contrast * rng.uniform(0.15, 0.6) * (signal ** rng.uniform(1.3, 2.5) + speckle))


def simulate_partial_blink(image: Floats, rng: Generator) -> Floats:
    """Replace 35-85% of the A-scans with a blink."""
    return np.where(_sample_column_range(rng, 0.35, 0.85), simulate_blink(image, rng), image)


def simulate_cut_off(image: Floats, rng: Generator) -> Floats:
    """Shift about half of the retina past the top or the bottom edge."""
    row_shifts = _sample_shifts_to_row(image, rng, int(rng.choice([0, HEIGHT])))
    return shift_columns(image, row_shifts, _sample_background(image, rng))


def simulate_mirror_fold(image: Floats, rng: Generator) -> Floats:
    """Shift the retina across the zero-delay line, and superimpose its complex-conjugate image."""
    row_shifts = _sample_shifts_to_row(image, rng, 0)
    mirrored = shift_columns(image[::-1], -row_shifts - HEIGHT)
    return np.maximum(shift_columns(image, row_shifts, _sample_background(image, rng)), mirrored)


def simulate_saturation(image: Floats, rng: Generator) -> Floats:
    """Saturate a range of A-scans, as a specular reflection does, or clip the whole image."""
    background, contrast, _ = estimate_levels(image)
    if rng.random() < 0.5:
        reflection = rng.uniform(0.7, 1.2) * contrast * (1 + 0.2 * sample_noise(rng, HEIGHT / 4, rng.uniform(1, 4)))
        return np.where(_sample_column_range(rng, 0.2, 0.7), np.minimum(image + reflection, 0.94), image)
    return np.clip((image - background) / contrast * rng.uniform(5, 12), 0, 1) * rng.uniform(0.8, 1)


def simulate_motion_tears(image: Floats, rng: Generator) -> Floats:
    """Split the B-scan at 2-9 saccades, each an axial step of 90-340 µm; in a third of cases also a lateral one."""
    tear_count = rng.integers(2, 10)
    segment_indices = np.searchsorted(np.sort(rng.uniform(-0.8, 0.8, tear_count)), LATERAL_POSITIONS)
    signs = (-1) ** np.arange(tear_count + 1) if rng.random() < 0.7 else rng.choice([-1, 1], tear_count + 1)
    row_shifts = np.cumsum(rng.choice([-1, 1]) * signs * rng.uniform(15, 54, tear_count + 1))
    row_shifts -= row_shifts.mean()
    row_shifts *= min(1, 60 / np.abs(row_shifts).max())  # Keeps the retina inside the canvas.
    if rng.random() < 1 / 3:
        source_columns = np.arange(WIDTH) + rng.integers(-30, 31, tear_count + 1)[segment_indices]
        image = image[:, np.clip(source_columns, 0, WIDTH - 1)]
    return shift_columns(image, row_shifts[segment_indices], _sample_background(image, rng))


def simulate_dropout_stripes(image: Floats, rng: Generator) -> Floats:
    """Replace 30-60% of the A-scans, or of the rows, with a blink or with black."""
    stripe_length, stripe_width = 10 * WIDTH, sample_log_uniform(rng, 4, 24)
    if rng.random() < 0.7:
        profile = sample_noise(rng, stripe_length, stripe_width)[:1]
    else:
        profile = sample_noise(rng, stripe_width / 2, stripe_length)[:, :1]
    dropped = profile < np.quantile(profile, rng.uniform(0.3, 0.6))
    return np.where(dropped, simulate_blink(image, rng) * rng.integers(2), image)


def simulate_defocus(image: Floats, rng: Generator) -> Floats:
    """Blur the layers beyond recognition. The detector's noise is not blurred, so it may be added afterwards."""
    blurred = blur_image(image, rng.uniform(9, 24), rng.uniform(6, 30))
    if rng.random() < 0.5:  # A second pass removes the grid pattern of bilinear interpolation.
        blurred = blur_image(blurred, rng.uniform(5, 9), rng.uniform(4, 9))
    noise = sample_noise(rng, *rng.choice([1, rng.uniform(1, 2.5)], 2))
    return np.asarray(blurred + max(rng.uniform(-0.15, 0.6), 0) * float(image.std()) * noise)


def simulate_double_image(image: Floats, rng: Generator) -> Floats:
    """Average two frames that are misregistered by 125-375 µm in depth, and in half of the cases by a tilt."""
    row_shifts = rng.choice([-1, 1]) * rng.uniform(20, 60) + rng.integers(2) * rng.uniform(-15, 15) * LATERAL_POSITIONS
    weight = rng.uniform(0.35, 0.65)
    return weight * image + (1 - weight) * shift_columns(image, row_shifts, float(np.median(image)))


def simulate_stalled_scanner(image: Floats, rng: Generator) -> Floats:
    """Repeat one A-scan over 40-90% of the width, up to an edge. In half of the cases its noise still varies."""
    direction = rng.choice([-1, 1])
    columns = np.minimum(np.arange(WIDTH), round(rng.uniform(0.1, 0.6) * WIDTH))
    noise = rng.integers(2) * rng.uniform(0, 0.3) * float(image.std()) * sample_noise(rng)
    return np.asarray(image[:, ::direction][:, columns] + noise * (columns == columns[-1]))[:, ::direction]


def _sample_background(image: Floats, rng: Generator) -> Floats:
    """Return scanner noise at the background level of `image`."""
    background, contrast, _ = estimate_levels(image)
    speckle_size = rng.choice([1, rng.uniform(1, 2.5)])
    return background + contrast * sample_log_uniform(rng, 0.01, 0.2) * sample_noise(rng, speckle_size, speckle_size)


def _sample_column_range(rng: Generator, min_fraction: float, max_fraction: float) -> Mask:
    """Return a mask of adjacent A-scans, which starts at an edge in two thirds of cases."""
    width = 2 * rng.uniform(min_fraction, max_fraction)
    start = rng.choice([-1, 1 - width, rng.uniform(-1, 1 - width)])
    return np.asarray(np.abs(LATERAL_POSITIONS - start - width / 2) <= width / 2)


def _sample_shifts_to_row(image: Floats, rng: Generator, target_row: int) -> Floats:
    """Return per-column shifts that move the retina's centre to `target_row`, with a random tilt and curvature."""
    shape = rng.uniform(-50, 50) * LATERAL_POSITIONS + rng.uniform(-20, 20) * (LATERAL_POSITIONS**2 - 1 / 3)
    return np.asarray(target_row - estimate_levels(image)[2] + rng.uniform(-10, 10) + shape)


TRAINING_ARTIFACTS: dict[str, Corruption] = {
    "blink": simulate_blink,
    "flipped image": simulate_flip,
    "shadow": simulate_shadow,
    "heavy noise": simulate_noise,
    "weak signal": simulate_weak_signal,
    "partial blink": simulate_partial_blink,
    "cut-off retina": simulate_cut_off,
    "mirror fold": simulate_mirror_fold,
    "saturation": simulate_saturation,
    "motion tears": simulate_motion_tears,
    "dropout stripes": simulate_dropout_stripes,
    "defocus": simulate_defocus,
    "non-OCT picture": generate_non_oct_image,
    "double image": simulate_double_image,
    "stalled scanner": simulate_stalled_scanner,
}
"""The keys are stored in recipes and bundles, and are shown to clinicians after "Resembles"."""

PARTIAL_ARTIFACT_KINDS = ("shadow", "partial blink")
"""The kinds after which a part of the B-scan can still be staged."""

PAPER_ARTIFACTS: dict[str, Corruption] = {
    "blink": simulate_gaussian_blink,
    "flip": simulate_flip,
    "shadow": simulate_gaussian_shadow,
    "noise": partial(simulate_noise, relative_sd=4),
}
"""Section 5.2 of de Vente et al. (2024), at the paper's strengths."""

# Training on one kind of a family teaches the others, because they are built from the same operation.
_FAMILIES = (
    ("blink", "partial blink", "dropout stripes"),
    ("flipped image", "mirror fold", "cut-off retina"),
    ("weak signal", "defocus"),
    ("motion tears",),
    ("heavy noise",),
    ("saturation",),
    ("shadow",),
    ("non-OCT picture",),
    ("double image",),
    ("stalled scanner",),
)


def split_into_folds(kinds: Sequence[str], fold_count: int | None = None) -> list[tuple[str, ...]]:
    """Partition `kinds` into at most `fold_count` folds without splitting a family; by default, one fold per family."""
    families = [members for family in _FAMILIES if (members := [kind for kind in family if kind in kinds])]
    fold_count = min(fold_count or len(families), len(families))
    return [tuple(kind for family in families[index::fold_count] for kind in family) for index in range(fold_count)]
