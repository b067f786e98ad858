"""Overlays and en face layout."""

from functools import partial

import numpy as np
import pytest
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QImage, QPainter, QTransform, qGray

from tests.report.factories import make_eye
from ubix_engine import Spacing, Volume
from ubix_engine.anatomy.edits import FluidEdit
from ubix_engine.anatomy.geometry import ScanGeometry
from ubix_engine.anatomy.layers import Fluid
from ubix_engine.anatomy.maps import MapKind
from ubix_engine.scan.geometry import BScanPositions
from ubix_viewer.painting import bscan_overlays, maps, theme
from ubix_viewer.painting.en_face_layout import EnFaceLayout
from ubix_viewer.presentation import scan_metadata

BSCAN_COUNT, COLUMN_COUNT, IMAGE_SIZE = 11, 100, 240
EVEN_OFFSETS_MM = np.linspace(-2.5, 2.5, BSCAN_COUNT)
UNEVEN_OFFSETS_MM = np.array([-2.5, -1.7, -1, -0.5, -0.25, 0, 0.25, 0.5, 1, 1.7, 2.5])


def make_raster(angle_deg, offsets_mm):
    """Return a right eye's volume whose B-scans lie at ``offsets_mm``, rotated by ``angle_deg`` on the fundus."""
    lines = np.stack(np.broadcast_arrays(np.array([-3.0, 3.0]), offsets_mm[:, None]), axis=-1)
    cosine, sine = np.cos(np.radians(angle_deg)), np.sin(np.radians(angle_deg))
    positions = BScanPositions(lines @ np.array([[cosine, sine], [-sine, cosine]]))
    pixels = np.zeros((BSCAN_COUNT, 8, COLUMN_COUNT), np.uint8)
    return Volume(pixels, spacing=Spacing(4, 60, 500), laterality="OD", positions=positions)


def render_grey(draw, size=(IMAGE_SIZE, IMAGE_SIZE), background="black"):
    image = QImage(*size, QImage.Format.Format_Grayscale8)
    image.fill(QColor(background))
    with QPainter(image) as painter:
        draw(painter)
    return np.array(image.constBits()).reshape(size[::-1])


@pytest.mark.parametrize(
    ("angle_deg", "offsets_mm"),
    [
        (0, EVEN_OFFSETS_MM),
        (90, EVEN_OFFSETS_MM),
        (200, EVEN_OFFSETS_MM),
        (0, UNEVEN_OFFSETS_MM),
        (-90, UNEVEN_OFFSETS_MM),
    ],
)
def test_image_and_hatching_are_drawn_at_the_bscan_position(angle_deg, offsets_mm):
    volume = make_raster(angle_deg, offsets_mm)
    layout = EnFaceLayout(ScanGeometry.from_volume(volume), QRectF(0, 0, IMAGE_SIZE, IMAGE_SIZE))
    mask = np.zeros((BSCAN_COUNT, COLUMN_COUNT), bool)
    mask[7, 70:80] = True
    start_mm, end_mm = volume.positions.lines[7]
    expected_mm = start_mm + 0.75 * (end_mm - start_mm)
    image = theme.create_image(mask * np.uint8(255))
    marks = (
        render_grey(lambda painter: layout.draw_image(painter, image)) > 127,
        render_grey(lambda painter: layout.draw_hatched_mask(painter, mask), background="white") < 250,
    )
    for mark in marks:
        centre = np.argwhere(mark).mean(axis=0)[::-1] + 0.5 - IMAGE_SIZE / 2
        assert centre / layout.millimetre.toTuple() == pytest.approx(expected_mm, abs=0.1)
    assert layout.from_point(layout.to_point(7, 74.5)) == pytest.approx((7, 74.5))


@pytest.mark.parametrize(
    ("angle_deg", "sides", "ends"),
    [(0, ("T", "N"), ("S", "I")), (90, ("S", "I"), ("N", "T")), (180, ("N", "T"), ("I", "S"))],
)
def test_direction_labels_follow_the_raster(angle_deg, sides, ends):
    volume = make_raster(angle_deg, EVEN_OFFSETS_MM)
    assert (scan_metadata.get_side_labels(volume), scan_metadata.get_end_labels(volume)) == (sides, ends)


def test_unknown_directions_have_no_labels():
    assert scan_metadata.get_side_labels(make_eye(first_at_bottom=None).volume) is None
    assert scan_metadata.get_side_labels(make_eye(laterality=None).volume) is None


def test_ped_is_filled_and_a_druse_is_not():
    lesions = {index: {"drusen": [(40, 96, 200), (110, 120, 1200)]} for index in range(9, 16)}
    retinal_maps = make_eye(lesions=lesions).survey
    pixels = render_grey(lambda painter: bscan_overlays.draw_ped(painter, QTransform(), retinal_maps, 12), (160, 128))
    assert np.flatnonzero(pixels.any(axis=0)).mean() == pytest.approx(110, abs=1)
    assert not pixels[:, :80].any()


@pytest.mark.parametrize(("size", "is_measured"), [(1, False), (12, True)])
def test_only_measured_fluid_is_drawn_on_request(size, is_measured):
    outline = ((20, 40), (20 + size, 40), (20 + size, 40 + size), (20, 40 + size))
    analysis = make_eye(lesions={}).with_settings(edits=(FluidEdit(5, Fluid.INTRARETINAL, outline),))
    draw = partial(bscan_overlays.draw_lesions, transform=QTransform(), analysis=analysis, index=5)
    assert render_grey(draw).any()
    assert render_grey(partial(draw, measured_fluid_only=True)).any() == is_measured
    assert bool(analysis.measurements.fluid.intraretinal_nl) == is_measured


@pytest.mark.parametrize("kind", MapKind)
def test_every_map_has_a_ramp(kind):
    assert maps.colourize_map(make_eye().survey.map(kind)).size().toTuple() == (160, 25)


def test_stage_colours_and_ramps_are_ordered_in_greyscale():
    assert np.diff([qGray(colour.rgb()) for colour in theme.get_stage_colours(5, paper=True)]).max() < -25
    for ramp in maps.RAMPS.values():
        assert np.diff([qGray(QColor(name).rgb()) for name in ramp]).min() >= 0


def test_atrophy_bracket_is_visible_on_its_own_colour():
    anatomy = make_eye(lesions={12: {"atrophy": (70, 100)}}).anatomy
    pixels = render_grey(
        lambda painter: bscan_overlays.draw_atrophy(painter, QTransform(), anatomy, 12),
        (160, 128),
        bscan_overlays.ATROPHY_COLOUR,
    )
    assert pixels.min() == 0
