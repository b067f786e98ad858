"""Label-preserving augmentation, which simulates other scanners and other parts of the macula."""

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw

from ubix_engine.arrays import Floats
from ubix_training.synthesis.canvas import (
    HEIGHT,
    LATERAL_POSITIONS,
    ROW_INDICES,
    WIDTH,
    blur_image,
    estimate_levels,
    sample_log_uniform,
    sample_noise,
)
from ubix_training.synthesis.warp import Warp


def augment_bscan(image: Floats, rng: Generator, healthy: bool) -> Floats:
    """Warp the canvas ``image`` and change its appearance. Unless it is ``healthy``, its centre stays in view."""
    return augment_appearance(Warp.sample(image, rng, healthy).warp_image(image), rng)


def augment_appearance(image: Floats, rng: Generator) -> Floats:
    """Simulate another scanner's signal, noise and export on the canvas ``image``. No pixel moves."""
    if rng.random() < 0.15:
        return image
    background, contrast, _ = estimate_levels(image)
    return _simulate_export(_add_speckle(_augment_signal(np.asarray((image - background) / contrast), rng), rng), rng)


def add_shadow(image: Floats, rng: Generator) -> tuple[Floats, Floats]:
    """Fade a run of A-scans into the background. Return the image, and the fraction of signal left in each column."""
    background, contrast, _ = estimate_levels(image)
    distance = np.abs(LATERAL_POSITIONS - rng.uniform(-1.2, 1.2)) - sample_log_uniform(rng, 0.06, 0.8)
    light = np.clip(distance / sample_log_uniform(rng, 0.01, 0.5), 0, 1).astype(np.float32)
    speckle_size = rng.choice([1, rng.uniform(1, 2.5)])
    noise = contrast * sample_log_uniform(rng, 0.01, 0.2) * sample_noise(rng, speckle_size, speckle_size)
    fill = (background + noise) * int(rng.random() < 0.7)
    return np.asarray(image * light + fill * (1 - light), np.float32), light


def sample_depth_factor(rng: Generator) -> float:
    """Return a random ratio of the assumed depth to the true one, usually from 0.8 to 1.25."""
    return sample_log_uniform(rng, 0.8, 1.25) if rng.random() < 0.75 else sample_log_uniform(rng, 0.62, 1.45)


def _augment_signal(image: Floats, rng: Generator) -> Floats:
    """``image`` is scaled so that the background is 0 and bright tissue is 1."""
    if rng.random() < 0.5:
        image = blur_image(image, rng.uniform(1, 1.9), rng.uniform(1, 2.2))
    if rng.random() < 0.8:
        image = np.minimum(image, 0) + np.maximum(image, 0) ** sample_log_uniform(rng, 0.5, 1.8)
    tissue_above = np.repeat(2 * np.maximum(image[::2] - 0.3, 0).cumsum(axis=0), 2, axis=0)
    if rng.random() < 0.4:  # retinal vessels
        gain = np.ones(WIDTH, np.float32)
        for _ in range(rng.integers(1, 7)):
            vessel = np.exp(
                -(np.abs((LATERAL_POSITIONS - rng.uniform(-1, 1)) / sample_log_uniform(rng, 0.006, 0.03)) ** 3)
            )
            gain *= 1 - rng.uniform(0.2, 0.8) * vessel
        below = np.clip((tissue_above - rng.uniform(1, 7)) / 2, 0, 1)
        image = image * (1 + (gain - 1) * below)
    if rng.random() < 0.4:  # vignetting
        image = image * (
            1 - rng.uniform(0, 0.5) * np.abs((LATERAL_POSITIONS - (side := rng.uniform(-1, 1))) / (1 + abs(side))) ** 2
        )
    if rng.random() < 0.4:  # sensitivity that rolls off with depth
        image = image * (1 + rng.uniform(-0.8, 0.8) * (ROW_INDICES / HEIGHT - 0.5))
    if rng.random() < 0.3:  # a noise floor that hides the dim layers
        image = np.hypot(np.maximum(image, 0), rng.uniform(0.1, 0.45))
        image = (image - image.min()) / (1 - min(float(image.min()), 0.5))
    if rng.random() < 0.3:  # haze behind the retina
        haze = np.clip(tissue_above / 12, 0, 1) * np.exp(-ROW_INDICES / HEIGHT)
        image = image + rng.uniform(0, 0.4) * haze * np.clip(1 - image, 0, 1)
    if rng.random() < 0.12:  # a faint mirror image of the retina
        image = np.maximum(image, rng.uniform(0.1, 0.3) * np.roll(image[::-1], rng.integers(HEIGHT), axis=0))
    return image


def _add_speckle(image: Floats, rng: Generator) -> Floats:
    if rng.random() < 0.65:
        image = image + sample_log_uniform(rng, 0.03, 0.22) * sample_noise(rng)
    if rng.random() < 0.5:
        strength = sample_log_uniform(rng, 0.02, 0.14) * (1 + rng.uniform(-0.6, 0.6) * np.clip(image, 0, 1))
        image = image + strength * sample_noise(rng, rng.uniform(1, 2.4), rng.uniform(1, 2.4))
    if rng.random() < 0.15:  # fixed-pattern lines
        image = image + (rng.uniform(0, 0.05) * rng.standard_normal((HEIGHT, 1))).astype(np.float32)
    return image


def _simulate_export(image: Floats, rng: Generator) -> Floats:
    """Add the effects of vendors' exports: a display window, quantisation, borders and burnt-in text."""
    black = rng.uniform(-0.12, 0.08) if rng.random() < 0.5 else rng.uniform(0.08, 0.4)
    white = rng.uniform(max(black, 0) + 0.3, 1.2)
    image = np.clip(black + image * (white - black), 0, 1)
    if rng.random() < 0.08:
        step = (white - black) / rng.uniform(7, 20)
        image = np.round(image / step) * step
    if rng.random() < 0.1:
        image[rng.integers(3) : rng.integers(3, 9)] = rng.uniform(0.4, 0.95)
    if rng.random() < 0.2:
        image[:, : rng.integers(1, 20)] = rng.choice([0, 0, 1])
    if rng.random() < 0.1:
        pil_image = Image.fromarray(image.astype(np.float32))
        x, y = rng.uniform(0, 0.8) * WIDTH, rng.choice([0.01, 0.86]) * HEIGHT
        draw, text_intensity = ImageDraw.Draw(pil_image), rng.uniform(0.6, 1)
        draw.text((x + 30, y + 10), f"{rng.integers(10**6)} um", fill=text_intensity)
        draw.rectangle((x, y, x + 25, y + 30), outline=text_intensity)
        image = np.array(pil_image)
    return image
