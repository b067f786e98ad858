"""A grader's corrections to the segmentation."""

import msgspec
import numpy as np
import pytest

from tests.phantoms import Dome, Phantom
from ubix_engine.anatomy.edits import AtrophyEdit, BoundaryEdit, Edit, FluidEdit, apply_edits
from ubix_engine.anatomy.layers import Boundary, Fluid
from ubix_engine.anatomy.retinal_maps import RetinalMaps

RECTANGLE = ((100, 100), (139, 100), (139, 109), (100, 109))
EDITS = (
    BoundaryEdit(48, Boundary.RPE, ((200, 155), (190, 130), (180, 155))),
    AtrophyEdit(48, 120, 140),
    FluidEdit(48, Fluid.SUBRETINAL, RECTANGLE),
)


def create_edited_maps(phantom, *edits):
    maps = phantom.create_maps()
    return RetinalMaps(apply_edits(maps.anatomy, edits), maps.scan, maps.included_mask)


def test_measurements_follow_the_edits():
    phantom = Phantom()
    measured = create_edited_maps(phantom, *EDITS).measurements
    ascan_area_um2 = phantom.spacing.lateral * phantom.spacing.between
    assert measured.ped.max_height_um == pytest.approx(100, abs=1)
    assert measured.atrophy.area_mm2 == measured.ez_loss.area_mm2 == pytest.approx(20 * ascan_area_um2 / 1e6, abs=0.001)
    assert measured.atrophy.central
    assert measured.fluid.subretinal_nl == pytest.approx(400 * 4 * ascan_area_um2 / 1e6, abs=0.1)


def test_edits_keep_the_boundary_order_and_do_not_modify_the_input():
    anatomy = Phantom().create_anatomy()
    assert (np.diff(apply_edits(anatomy, EDITS).boundaries, axis=1) >= 0).all()
    assert np.array_equal(anatomy.boundaries, Phantom().create_anatomy().boundaries)
    assert not anatomy.atrophy.any()
    assert not anatomy.fluid_by_bscan


def test_edits_may_extend_beyond_the_bscan():
    phantom = Phantom(1, atrophy=(Dome(0, 0, 500),), cysts=(Dome(0, 0, 400, 80),))
    erase_fluid = FluidEdit(0, None, ((-9, -9), (999, -9), (999, 999), (-9, 999)))
    outside_edit = BoundaryEdit(0, Boundary.ILM, ((-50, 3), (-20, 3)))
    maps = create_edited_maps(phantom, AtrophyEdit(0, -5, 999, present=False), erase_fluid, outside_edit)
    assert not maps.atrophy_mask.any()
    assert not maps.anatomy.fluid_by_bscan
    assert np.array_equal(maps.anatomy.boundaries, phantom.create_anatomy().boundaries, equal_nan=True)


def test_drawing_the_ellipsoid_zone_clears_its_loss():
    phantom = Phantom(1, ez_loss=(Dome(0, 0, 500),))
    assert phantom.create_maps().ez_loss_mask.any()
    assert not create_edited_maps(phantom, BoundaryEdit(0, Boundary.EZ, ((90, 140), (170, 142)))).ez_loss_mask.any()


def test_edit_of_a_nonexistent_bscan_is_rejected():
    with pytest.raises(ValueError, match=r"edit\.bscan is 48"):
        apply_edits(Phantom(1).create_anatomy(), EDITS)


def test_edits_round_trip_through_json():
    assert msgspec.json.decode(msgspec.json.encode(EDITS), type=tuple[Edit, ...]) == EDITS
