"""Synthetic retinas of known geometry. Positions are in µm from the scan's center: x along a B-scan, y across."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ubix_engine.anatomy.layers import Anatomy, Boundary, Fluid
from ubix_engine.anatomy.retinal_maps import RetinalMaps
from ubix_engine.scan.geometry import BScanPositions
from ubix_engine.scan.volume import Localizer, ScanInfo, Spacing, Volume

ROW_UM, ROW_COUNT = 4.0, 200
_FLUID_BOTTOM_ROWS = {Fluid.INTRARETINAL: 115, Fluid.SUBRETINAL: 145}
_LOCALIZER_SIZE, _LOCALIZER_PIXEL_UM = 200, 45


@dataclass(frozen=True)
class Dome:
    """A lesion in the shape of a paraboloid, with all lengths in µm."""

    x: float
    y: float
    radius: float
    height: float = 1.0

    def compute_height(self, x, y):
        return self.height * np.maximum(1 - ((x - self.x) ** 2 + (y - self.y) ** 2) / self.radius**2, 0)

    @property
    def area_mm2(self):
        return np.pi * self.radius**2 / 1e6

    @property
    def volume_mm3(self):
        return self.area_mm2 * self.height / 2000


@dataclass(frozen=True)
class Phantom:
    """A retina 300 µm thick, with a pit of 100 µm and a thickness gradient of ``slope`` µm per mm along x and y.

    ``drusen`` are RPE elevations, and so are PEDs from a radius of about 220 µm. ``edema`` adds to the thickness.
    """

    bscan_count: int = 97
    column_count: int = 256
    width: float = 6400.0
    height: float = 6400.0
    pit: tuple[float, float] | None = (0.0, 0.0)
    slope: tuple[float, float] = (0.0, 0.0)
    drusen: tuple[Dome, ...] = ()
    atrophy: tuple[Dome, ...] = ()
    cysts: tuple[Dome, ...] = ()
    subretinal: tuple[Dome, ...] = ()
    ez_loss: tuple[Dome, ...] = ()
    edema: tuple[Dome, ...] = ()

    @property
    def spacing(self):
        between_um = self.height / self.bscan_count if self.bscan_count > 1 else None
        return Spacing(ROW_UM, self.width / self.column_count, between_um)

    def get_positions(self):
        x = (np.arange(self.column_count) - (self.column_count - 1) / 2) * self.width / self.column_count
        y = (np.arange(self.bscan_count) - (self.bscan_count - 1) / 2) * self.height / self.bscan_count
        return np.meshgrid(x, y)

    def create_anatomy(self, positions=None):
        x, y = self.get_positions() if positions is None else positions

        def sum_heights(domes):
            return sum((dome.compute_height(x, y) for dome in domes), np.zeros(x.shape))

        thickness = 300 + (self.slope[0] * x + self.slope[1] * y) / 1000 + sum_heights(self.edema)
        if self.pit:
            thickness -= 100 * np.exp(-((x - self.pit[0]) ** 2 + (y - self.pit[1]) ** 2) / (2 * 350**2))
        membrane = 620 + 0.01 * x
        rpe = membrane - 16 - sum_heights(self.drusen)
        boundaries = np.stack([membrane - thickness, rpe - 40, rpe, membrane], axis=1).astype(np.float32) / ROW_UM
        atrophy, ez_loss = sum_heights(self.atrophy) > 0, sum_heights(self.atrophy + self.ez_loss) > 0
        boundaries[:, Boundary.EZ][ez_loss] = np.nan

        labels, rows = np.zeros((len(x), ROW_COUNT, self.column_count), np.uint8), np.arange(ROW_COUNT)[:, None]
        for (kind, bottom_row), domes in zip(_FLUID_BOTTOM_ROWS.items(), (self.cysts, self.subretinal), strict=True):
            if domes:
                labels[(rows < bottom_row) & (rows + 0.5 > bottom_row - sum_heights(domes)[:, None] / ROW_UM)] = kind
        fluid = {index: bscan_labels for index, bscan_labels in enumerate(labels) if bscan_labels.any()}
        return Anatomy(boundaries, np.ones_like(boundaries), atrophy, fluid, ROW_COUNT, ROW_UM, ez_loss)

    def create_maps(self, excluded=(), fovea=None, **metadata):
        """Return the maps without the B-scan indices in ``excluded``. ``metadata`` overrides ``ScanInfo`` fields."""
        scan = replace(ScanInfo(spacing=self.spacing, laterality="OD", first_at_bottom=True), **metadata)
        return RetinalMaps(self.create_anatomy(), scan, _create_included_mask(self.get_positions()[0], excluded), fovea)


class PhantomVisit(NamedTuple):
    """A stand-in for an ``Analysis`` in a comparison."""

    volume: Volume
    survey: RetinalMaps

    @property
    def measurements(self):
        return self.survey.measurements


def render_bscans(anatomy, shadows=0.0):
    """Return the pixels of a gray retina over a bright RPE, darkened by the (B-scan, A-scan) ``shadows``."""
    rows = np.arange(anatomy.row_count, dtype=np.float32)[:, None]
    ilm, ez, rpe, membrane = np.moveaxis(anatomy.boundaries[:, :, None], 1, 0)
    outer_retina = np.broadcast_to(190 - shadows, anatomy.atrophy.shape).astype(np.uint8)[:, None]
    conditions = [rows < ilm, rows < np.fmin(ez, rpe - 10), rows < membrane]
    return np.select(conditions, [np.uint8(10), np.uint8(100), outer_retina], np.uint8(50))


def compute_vessel_shadows(x, y, seed):
    """Return the intensity loss, 0 or 60, under the sinusoidal vessels of the eye with this ``seed``."""
    is_vessel = np.zeros(x.shape, bool)
    for angle, offset, phase in np.random.default_rng(seed).uniform((0, -5000, 0), (np.pi, 5000, 6), (45, 3)):
        along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
        is_vessel |= np.abs(across - offset - 300 * np.sin(along / 700 + phase)) < 50
    return 60.0 * is_vessel


def create_visit(
    phantom, shift=(0, 0), rotation_deg=0.0, *, backwards=False, vessels=0, excluded=(), localizer_at=None, **metadata
):
    """Return a scan of ``phantom`` in which the retina is rotated by ``rotation_deg`` and then moved by ``shift``.

    ``vessels`` is the seed of the vessel pattern. ``localizer_at`` adds a localizer, and is the scan's offset on it.
    """

    def convert_to_retina(x, y):
        position = (x - shift[0] + 1j * (y - shift[1])) * np.exp(-1j * np.radians(rotation_deg))
        return position.real, position.imag

    x, y = phantom.get_positions()
    y = y[::-1] if backwards else y
    if localizer_at:
        axis_um = (np.arange(_LOCALIZER_SIZE) - (_LOCALIZER_SIZE - 1) / 2) * _LOCALIZER_PIXEL_UM
        positions = convert_to_retina(*np.meshgrid(axis_um - localizer_at[0], -axis_um - localizer_at[1]))
        endpoints = np.array([[(side * phantom.width / 2, across) for side in (-1, 1)] for across in y[:, 0]])
        lines = (endpoints + localizer_at) * (1, -1) / _LOCALIZER_PIXEL_UM + _LOCALIZER_SIZE / 2
        metadata["localizer"] = Localizer((150 - compute_vessel_shadows(*positions, vessels)).astype(np.uint8), lines)
    metadata = {"spacing": phantom.spacing, "first_at_bottom": True} | metadata
    return _scan_phantom(phantom, convert_to_retina(x, y), vessels, excluded, metadata)


def create_raster_visit(phantom, offsets_um, angle_deg=0.0, shear=0.0, **metadata):
    """Return a scan with stated B-scan positions, on a fundus whose superior direction is the phantom's y axis.

    The B-scans are ``offsets_um`` from the center, and run at ``angle_deg`` counterclockwise from the x axis. Each
    starts ``shear`` times its offset further along.
    """
    offsets_um = np.asarray(offsets_um, float)[:, None]
    origins, rotation = offsets_um * (shear + 1j), np.exp(1j * np.radians(angle_deg))
    positions = (origins + phantom.get_positions()[0][0]) * rotation
    endpoints = (origins + np.array([-0.5, 0.5]) * phantom.width) * rotation
    metadata["positions"] = BScanPositions(np.stack([endpoints.real, -endpoints.imag], axis=-1) / 1000)
    metadata["spacing"] = replace(phantom.spacing, between=float(np.ptp(offsets_um)) / (len(offsets_um) - 1))
    return _scan_phantom(phantom, (positions.real, positions.imag), 0, (), metadata)


def _scan_phantom(phantom, positions, vessel_seed, excluded, metadata):
    anatomy = phantom.create_anatomy(positions)
    pixels = render_bscans(anatomy, compute_vessel_shadows(*positions, vessel_seed))
    volume = Volume(pixels, **{"laterality": "OD"} | metadata)
    return PhantomVisit(volume, RetinalMaps(anatomy, volume, _create_included_mask(positions[0], excluded)))


def _create_included_mask(template, excluded_bscans):
    included_mask = np.ones(template.shape, bool)
    included_mask[list(excluded_bscans)] = False
    return included_mask
