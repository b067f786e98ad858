"""A synthetic macular cube for trying the product, as no real scan may be shipped. No model is trained on it."""

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFilter

from ubix_engine.arrays import Floats, Pixels
from ubix_engine.scan.volume import Localizer, Patient, Pattern, ScanInfo, Spacing, Volume

SHAPE = BSCAN_COUNT, ROW_COUNT, COLUMN_COUNT = 97, 496, 512
BLINK_INDICES, FLIPPED_INDICES = range(20, 25), range(76, 80)
_SIDE_MM, _AXIAL_UM = 6.0, 3.9
_FUNDUS_MM, _FUNDUS_PIXELS = 9.0, 768
_DISC_MM = (4.2, -0.35)
# x, y and radius in mm, and height in µm
_DRUSEN = (
    (-0.62, 0.05, 0.24, 88),
    (0.48, -0.12, 0.2, 70),
    (1.05, 0.1, 0.15, 52),
    (0.1, 0.62, 0.22, 74),
    (-0.3, -0.7, 0.18, 60),
    (-1.2, 0.5, 0.15, 48),
    (0.85, 0.85, 0.14, 44),
)
_ATROPHY_MM = (-1.55, -0.6, 0.55)  # x, y and radius


def create_demo_info() -> ScanInfo:
    """Return the metadata of the demo scan."""
    return ScanInfo(
        source="synthetic demo",
        format="Synthetic",
        spacing=Spacing.from_mm(
            axial=_AXIAL_UM / 1000, lateral=_SIDE_MM / COLUMN_COUNT, between=_SIDE_MM / (BSCAN_COUNT - 1)
        ),
        laterality="OD",
        patient=Patient("Synthetic demo"),
        scanner="Synthetic scanner",
        pattern=Pattern.RASTER,
        first_at_bottom=True,
        synthetic=True,
    )


def create_demo_volume() -> Volume:
    """Generate a right eye with drusen, a patch of atrophy, a blink and flipped B-scans. It is deterministic."""
    rng = np.random.default_rng(5)
    x, y = np.meshgrid(np.linspace(-0.5, 0.5, COLUMN_COUNT) * _SIDE_MM, np.linspace(0.5, -0.5, BSCAN_COUNT) * _SIDE_MM)
    vessel_map = _draw_vessels(rng)
    vessels = vessel_map[_convert_to_fundus_pixels(y).astype(int), _convert_to_fundus_pixels(x).astype(int)]
    (depths, intensities), atrophy = _create_layers(x, y, rng), _create_atrophy_map(x, y)
    speckle, mottle, lumens = (
        _create_texture(rng, (2 * ROW_COUNT, 2 * COLUMN_COUNT), *size) for size in ((1.3, 1.2), (4, 6), (11, 8))
    )
    rows, columns = np.arange(ROW_COUNT, dtype=np.float32)[:, None], np.arange(COLUMN_COUNT)
    pixels = np.empty(SHAPE, np.uint8)
    for index in range(BSCAN_COUNT):
        top, left = rng.integers(ROW_COUNT), rng.integers(COLUMN_COUNT)
        patch = np.s_[top : top + ROW_COUNT, left : left + COLUMN_COUNT]
        edges = np.zeros((ROW_COUNT, COLUMN_COUNT), np.float32)
        for depth, step in zip(depths[:, index], np.diff(intensities[:, index], axis=0, prepend=0), strict=True):
            for row, weight in enumerate((0.5 * (1 - depth % 1), 0.5, 0.5 * (depth % 1))):
                edges[depth.astype(int) + row - 1, columns] += step * weight
        image = edges.cumsum(axis=0) * (1 + 0.04 * mottle[patch])
        choroid_depth = np.maximum(rows - depths[-1, index], 0)
        image *= np.exp(-((choroid_depth / (68 + 45 * atrophy[index])) ** 1.5)) * (
            1 - np.clip(choroid_depth / 22, 0, 1) * np.clip(0.5 * lumens[patch], -0.1, 0.6)
        )
        image *= 1 - 0.6 * vessels[index] * np.clip((rows - depths[1, index] - 6) / 10, 0, 1)
        if index in BLINK_INDICES:
            image[:] = 0
        image = np.hypot(image, 0.07) + (0.04 + 0.045 * np.sqrt(np.abs(image))) * speckle[patch]
        pixels[index] = np.clip(255 * image, 0, 255)[:: -1 if index in FLIPPED_INDICES else 1]
    lines = np.stack([_convert_to_fundus_pixels(x[:, [0, -1]]), _convert_to_fundus_pixels(y[:, [0, -1]])], axis=-1)
    localizer = Localizer(_draw_fundus(vessel_map, rng), lines)
    return Volume(pixels, localizer=localizer, **create_demo_info().get_fields())


def _create_atrophy_map(x: Floats, y: Floats) -> Floats:
    """Return 1 inside the patch and 0 outside, with a soft, lobed edge."""
    offset_x, offset_y = x - _ATROPHY_MM[0], y - _ATROPHY_MM[1]
    edge = _ATROPHY_MM[2] * (1 + 0.1 * np.sin(3 * np.arctan2(offset_y, offset_x) + 1))
    return np.asarray(np.clip((edge - np.hypot(offset_x, offset_y)) / 0.16 + 0.5, 0, 1), np.float32)


def _create_layers(x: Floats, y: Floats, rng: Generator) -> tuple[Floats, Floats]:
    """Return each layer's first row and its intensity, shaped (layer, B-scan, A-scan), from nerve fibres to choroid."""
    radius, intact = np.hypot(x, y), 1 - _create_atrophy_map(x, y)
    pit = 1 - np.exp(-((radius / 0.55) ** 2))
    rim = pit * (0.72 + 0.42 * np.exp(-(((radius - 1.15) / 0.95) ** 2)))
    fibres = 3 + pit * (14 + 4 * radius + 42 * np.exp(-(((x - _DISC_MM[0]) / 2.3) ** 2)) + 1.5 * y**2)
    drusen = np.max(
        [h * np.clip(1 - ((x - a) ** 2 + (y - b) ** 2) / r**2, 0, 1) ** 1.1 for a, b, r, h in _DRUSEN], axis=0
    )
    drusen_displacement = np.max(
        [h * np.exp(-((x - a) ** 2 + (y - b) ** 2) / (1.5 * r) ** 2) for a, b, r, h in _DRUSEN], axis=0
    )
    subsidence = np.clip(np.hypot(x - _ATROPHY_MM[0], y - _ATROPHY_MM[1]) / _ATROPHY_MM[2], 0, 1) ** 4
    layer_specs = (
        (fibres, 0.86),
        (1 + 42 * rim, 0.44),  # ganglion cells
        (1 + 38 * rim, 0.58),  # inner plexiform
        (1 + 36 * rim, 0.33),  # inner nuclear
        (1 + 26 * pit, 0.54),  # outer plexiform
        (
            np.maximum(62 + 55 * np.exp(-((radius / 0.7) ** 2)) - drusen + 0.55 * drusen_displacement, 8),
            0.24,
        ),  # outer nuclear
        (7 * intact, 0.52),  # external limiting membrane
        (14 * intact + 40 * (1 - intact) * subsidence, 0.3),
        (14 * intact, 0.9 - 0.003 * drusen),  # ellipsoid zone
        ((15 - 0.08 * drusen) * intact, 0.5),
        ((34 - 0.08 * drusen) * intact, 0.92),  # pigment epithelium
        (drusen, 0.45),
        (5, 0.7),  # Bruch's membrane
        (0, 0.74 - 0.14 * intact),  # choroid
    )
    thickness = np.array([t * (1 + 0.015 * _create_texture(rng, x.shape, 3, 14)) for t, _ in layer_specs])
    intensities = np.array([g * (1 + 0.02 * _create_texture(rng, x.shape, 6, 30)) for _, g in layer_specs])
    choroid_depth_um = 1050 - 13 * radius**2 + 14 * x + 8 * _create_texture(rng, x.shape, 30, 200)
    depths = (choroid_depth_um - thickness[::-1].cumsum(axis=0)[::-1]) / _AXIAL_UM
    return depths.astype(np.float32), intensities.astype(np.float32)


def _draw_vessels(rng: Generator) -> Floats:
    """Draw the arcades from the disc around the fovea, with branches that end short of it."""
    image = Image.new("L", (_FUNDUS_PIXELS, _FUNDUS_PIXELS))
    draw, t = ImageDraw.Draw(image), np.linspace(0, 1, 80)
    for amplitude_mm in (-3.4, -2.5, 2.3, 3.3):
        x = _DISC_MM[0] - 9 * t**1.25
        y = _DISC_MM[1] + amplitude_mm * np.sin(2.5 * t**0.7) + 0.1 * np.sin(rng.uniform(18, 30) * t)
        draw.line(_convert_to_fundus_pixels(np.c_[x, y]).ravel().tolist(), 255, 8, "curve")
        for start in range(int(rng.integers(12, 18)), 72, 11):
            end = rng.uniform(0.9, 1.7) / np.hypot(x[start], y[start]) if rng.random() < 0.7 else 1.7
            branch = np.outer(1 + (end - 1) * t, [x[start], y[start]])
            branch += np.c_[0.12 * np.sin(rng.uniform(6, 12) * t) - 0.4 * t**2, 0.06 * np.sin(9 * t)]
            draw.line(_convert_to_fundus_pixels(branch).ravel().tolist(), 170, 4, "curve")
    return np.asarray(image.filter(ImageFilter.GaussianBlur(1.2)), np.float32) / 255


def _draw_fundus(vessels: Floats, rng: Generator) -> Pixels:
    x, y = np.meshgrid(*[np.linspace(-0.5, 0.5, _FUNDUS_PIXELS, dtype=np.float32) * _FUNDUS_MM] * 2)
    intensity = 0.62 - 0.16 * np.exp(-(x**2 + y**2) / 0.9) - 0.004 * (x**2 + y**2)
    intensity -= 0.3 * np.exp(-((((x - _DISC_MM[0]) ** 2 + (y - _DISC_MM[1]) ** 2) / 0.7) ** 3))
    intensity += 0.2 * _create_atrophy_map(x, y)
    for a, b, r, _ in _DRUSEN:
        intensity += 0.14 * np.exp(-np.minimum(((x - a) ** 2 + (y - b) ** 2) / (0.7 * r) ** 2, 30))
    intensity += 0.015 * _create_texture(rng, x.shape, 40, 40) + 0.02 * _create_texture(rng, x.shape, 2, 2)
    return np.asarray(np.clip(255 * intensity * (1 - 0.55 * vessels), 0, 255).astype(np.uint8))


def _convert_to_fundus_pixels(millimetres: Floats) -> Floats:
    return (millimetres / _FUNDUS_MM + 0.5) * _FUNDUS_PIXELS


def _create_texture(rng: Generator, shape: tuple[int, ...], grain_height: float, grain_width: float) -> Floats:
    """Return smooth noise of unit variance, with grains of ``grain_height`` by ``grain_width`` pixels."""
    seed = rng.standard_normal((int(shape[0] / grain_height) + 2, int(shape[1] / grain_width) + 2), np.float32)
    noise = np.asarray(Image.fromarray(seed).resize((shape[1], shape[0]), Image.Resampling.BICUBIC))
    return np.asarray(noise / noise.std())
