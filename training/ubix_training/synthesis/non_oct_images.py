"""Generates images that are not upright B-scans, so that the model learns to reject a wrong file."""

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw

from ubix_engine.arrays import Floats
from ubix_training.synthesis.canvas import (
    HEIGHT,
    LATERAL_POSITIONS,
    ROW_INDICES,
    WIDTH,
    resize_image,
    sample_log_uniform,
    sample_noise,
)


def generate_non_oct_image(image: Floats, rng: Generator) -> Floats:
    """Return the canvas ``image`` transposed or inverted, or a generated pattern in its place."""
    style = rng.integers(7)
    if style == 0:
        return resize_image(image.T)
    if style == 1:
        return np.asarray(1 - image)
    return (
        _generate_fractal_noise,
        _generate_fundus,
        _generate_shapes,
        _generate_text_page,
        _generate_periodic_pattern,
    )[style - 2](rng) + rng.uniform(0, 0.05) * sample_noise(rng)


def _generate_fractal_noise(rng: Generator) -> Floats:
    roughness, aspect_ratio = rng.uniform(0.3, 1.2), sample_log_uniform(rng, 0.4, 4)
    field = np.sum([size**roughness * sample_noise(rng, size, size * aspect_ratio) for size in (3, 9, 27, 81)], axis=0)
    return np.asarray(rng.uniform(0.1, 0.6) + rng.uniform(0.05, 0.3) * field / field.std())


def _generate_fundus(rng: Generator) -> Floats:
    vessels = np.exp(-((sample_noise(rng, 50, 70) / rng.uniform(0.04, 0.15)) ** 2))
    radius = np.hypot(2 * ROW_INDICES / HEIGHT - 1, LATERAL_POSITIONS)
    illumination = (0.55 + 0.08 * sample_noise(rng, 60, 60) + 0.03 * sample_noise(rng, 4, 4)) * (
        1 - rng.uniform(0, 0.4) * radius**2
    )
    return np.asarray(illumination * (1 + rng.uniform(-0.6, 0.4) * vessels) * (radius < rng.uniform(0.8, 1.8)))


def _generate_shapes(rng: Generator) -> Floats:
    canvas = Image.fromarray((_generate_fractal_noise(rng) * rng.integers(2)).astype(np.float32))
    draw = ImageDraw.Draw(canvas)
    for _ in range(rng.integers(1, 25)):
        box = np.sort(rng.uniform(-40, WIDTH, (2, 2)), axis=0).ravel().tolist()
        shape = (draw.ellipse, draw.rectangle, draw.line)[rng.integers(3)]
        shape(box, fill=rng.random(), width=int(rng.integers(1, 30)))
    return np.array(canvas)


def _generate_text_page(rng: Generator) -> Floats:
    background = float(rng.choice([0.05, 0.9]))
    canvas = Image.new("F", (WIDTH, HEIGHT), background)
    for y in rng.integers(HEIGHT, size=rng.integers(3, 14)):
        text = bytes(rng.integers(32, 123, rng.integers(8, 50), dtype=np.uint8)).decode()
        ImageDraw.Draw(canvas).text((int(rng.integers(80)), int(y)), text, fill=1 - background)
    return np.array(canvas)


def _generate_periodic_pattern(rng: Generator) -> Floats:
    """Return gradients, bars or a chequerboard."""
    down, across = (
        np.sin(ROW_INDICES / sample_log_uniform(rng, 2, 300) + rng.uniform(0, 7)),
        np.sin(LATERAL_POSITIONS * sample_log_uniform(rng, 0.3, 60)),
    )
    waves = down * across if rng.random() < 0.4 else down * rng.random() + across * rng.random()
    return np.asarray(0.45 + 0.4 * np.clip(waves * rng.choice([1, 20]), -1, 1))
