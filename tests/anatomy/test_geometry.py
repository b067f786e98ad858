"""Measurements, maps and registration on unequally spaced, vertical, rotated and sheared rasters."""

import numpy as np
import pytest

from tests.phantoms import Dome, Phantom, create_raster_visit
from ubix_engine.anatomy.change import compare
from ubix_engine.anatomy.maps import MapKind

PED, CYST = Dome(700, 300, 600, 100), Dome(-600, 1900, 700, 100)
EYE = Phantom(slope=(15, 8), drusen=(PED,), cysts=(CYST,))
EQUAL_OFFSETS_UM = np.arange(-24, 25) * 130
UNEQUAL_OFFSETS_UM = np.concatenate([np.arange(-24, -4, 2), np.arange(-4, 12), np.arange(12, 25, 2)]) * 130
RASTERS = {
    "unequal": (UNEQUAL_OFFSETS_UM,),
    "superior first": (UNEQUAL_OFFSETS_UM[::-1],),
    "vertical": (EQUAL_OFFSETS_UM, 90),
    "right to left": (EQUAL_OFFSETS_UM, 180),
    "rotated": (UNEQUAL_OFFSETS_UM, -35),
}


@pytest.fixture(scope="module")
def reference():
    return create_raster_visit(EYE, EQUAL_OFFSETS_UM)


@pytest.fixture(scope="module", params=RASTERS.values(), ids=RASTERS)
def visit(request):
    return create_raster_visit(EYE, *request.param)


def test_measurements_do_not_depend_on_the_raster(reference, visit):
    measured = visit.measurements
    assert measured.thickness_um == pytest.approx(reference.measurements.thickness_um, abs=1)
    assert measured.ped.volume_nl == pytest.approx(1000 * PED.volume_mm3, rel=0.03)
    assert measured.fluid.intraretinal_nl == pytest.approx(1000 * CYST.volume_mm3, rel=0.03)
    assert visit.survey.geometry.to_fundus(*measured.fovea.position) == pytest.approx((0, 0), abs=40)


def test_resampled_map_is_upright_on_the_fundus(visit):
    geometry = visit.survey.geometry
    image = geometry.resample_to_fundus(visit.survey.map(MapKind.INTRARETINAL_FLUID).values, 0)
    left, top, width, height = geometry.fundus_bounds_um
    rows, columns = np.nonzero(image)
    centroid = left + width * columns.mean() / image.shape[1], top + height * rows.mean() / image.shape[0]
    assert centroid == pytest.approx((CYST.x, -CYST.y), abs=50)


def test_scan_fields_lie_in_their_side_directions(visit):
    names = {(1, 0): "nasal", (-1, 0): "temporal", (0, -1): "superior", (0, 1): "inferior"}
    measured = visit.measurements
    for side, direction in visit.survey.geometry.side_directions.items():
        assert measured.thickness_by_place_um[f"outer_{side}"] == measured.thickness_um[f"outer_{names[direction]}"]


def test_rasters_of_one_eye_register_without_change(reference, visit):
    comparison = compare(reference, visit)
    position = visit.survey.geometry.to_fundus(*comparison.transform.map_point(30, 60))
    assert position == pytest.approx(reference.survey.geometry.to_fundus(30, 60), abs=50)
    earlier, later = comparison.shared
    assert later.thickness_um == pytest.approx(earlier.thickness_um, abs=1.5)
    assert not [name for name in comparison.significant if "nl" in name or "thickness" in name]


def test_sheared_raster_converts_indices_both_ways():
    maps = create_raster_visit(EYE, UNEQUAL_OFFSETS_UM, 20, shear=0.1).survey
    indices = np.array([-3, 0, 11.5, 40]), np.array([300, 0, 77.25, -9])
    assert np.allclose(maps.geometry.from_fundus(*maps.geometry.to_fundus(*indices)), indices)
    (apex,) = maps.elevations
    assert maps.geometry.to_fundus(apex.bscan, apex.column) == pytest.approx((PED.x, -PED.y), abs=70)
    assert apex.fovea_distance_um == pytest.approx(np.hypot(PED.x, PED.y), abs=70)
