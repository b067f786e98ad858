"""Excluded retina is unknown, never zero, and a small or remote gap does not discard a measurement."""

import json

import numpy as np
import pytest

from tests.phantoms import Dome, Phantom
from ubix_engine.anatomy.maps import MapKind
from ubix_engine.anatomy.retinal_maps import RetinalMaps
from ubix_engine.scan.volume import Spacing

DRY = Phantom(49)
LESION_NAMES = {
    "cysts": "fluid.intraretinal_nl",
    "subretinal": "fluid.subretinal_nl",
    "drusen": "ped.volume_nl",
    "atrophy": "atrophy.area_mm2",
    "ez_loss": "ez_loss.area_mm2",
}


def find_bscans(phantom, dome):
    return np.flatnonzero(dome.compute_height(*phantom.get_positions()).any(axis=1))


@pytest.mark.parametrize(("lesion", "name"), LESION_NAMES.items())
@pytest.mark.parametrize("dome", [Dome(300, 1000, 300, 80), Dome(0, -2300, 400, 80)], ids=["inner", "outer"])
@pytest.mark.parametrize("visible_bscan_count", [0, 1])
def test_gap_over_the_only_lesion_is_not_assessable(lesion, name, dome, visible_bscan_count):
    phantom = Phantom(49, **{lesion: (dome,)})
    measured = phantom.create_maps(excluded=find_bscans(phantom, dome)[visible_bscan_count:]).measurements
    assert measured.get_value(name) is None
    assert name in measured.not_assessable


def test_single_excluded_central_bscan_can_hide_fluid_but_no_wider_lesion():
    maps = DRY.create_maps(excluded=[30])
    measured = maps.measurements
    assert (measured.fluid.subretinal_nl, measured.fluid.subretinal_3mm_nl) == (None, None)
    assert (measured.fluid.subretinal_1mm_nl, measured.ped.volume_nl, measured.atrophy.area_mm2) == (0, 0, 0)
    assert (maps.is_assessable(MapKind.SUBRETINAL_FLUID), maps.is_assessable(MapKind.PED)) == (False, True)


@pytest.mark.parametrize(("phantom", "excluded"), [(DRY, [5]), (DRY, [3, 40]), (Phantom(25), [3]), (Phantom(97), [90])])
def test_narrow_peripheral_gap_can_hide_fluid_only_in_the_zones_that_contain_it(phantom, excluded):
    fluid = phantom.create_maps(excluded=excluded).measurements.fluid
    assert (fluid.subretinal_nl, fluid.subretinal_6mm_nl, fluid.subretinal_3mm_nl) == (None, None, 0)


@pytest.mark.parametrize(("phantom", "excluded"), [(DRY, [0]), (DRY, [0, 48]), (Phantom(128), [60, 70])])
def test_extramacular_and_negligible_gaps_leave_a_dry_eye_dry(phantom, excluded):
    maps = phantom.create_maps(excluded=excluded)
    assert (maps.measurements.not_assessable, maps.measurements.fluid.intraretinal_nl) == ((), 0)
    assert not maps.coverage.gap_mask.any()


def test_wide_peripheral_gap_keeps_the_central_zones_and_a_remote_lesion():
    cyst = Dome(0, 300, 500, 100)
    fluid = Phantom(49, cysts=(cyst,)).create_maps(excluded=range(4, 9)).measurements.fluid
    assert fluid.intraretinal_nl == pytest.approx(1000 * cyst.volume_mm3, rel=0.03)
    assert (fluid.subretinal_3mm_nl, fluid.subretinal_6mm_nl, fluid.subretinal_nl) == (0, None, None)


def test_partial_gap_counts_and_dark_margins_do_not():
    maps = DRY.create_maps()
    shadow, margins = maps.included_mask.copy(), maps.included_mask.copy()
    shadow[28:34, 100:150] = False
    margins[:, :24] = False
    assert RetinalMaps(maps.anatomy, maps.scan, shadow).measurements.fluid.subretinal_nl is None
    assert RetinalMaps(maps.anatomy, maps.scan, margins).measurements.fluid.subretinal_nl == 0


def test_fluid_is_not_assessable_in_a_gap_without_a_spacing():
    assert not DRY.create_maps(excluded=range(28, 33), spacing=Spacing()).is_assessable(MapKind.INTRARETINAL_FLUID)


def test_narrow_gaps_are_interpolated_and_their_contents_ignored():
    lesions = {"drusen": (Dome(900, 300, 600, 90),), "atrophy": (Dome(-1500, 1000, 600),)}
    phantom = Phantom(cysts=(Dome(0, -1500, 500, 100),), **lesions)
    expected, maps = phantom.create_maps().measurements, phantom.create_maps(excluded=[25, 48, 52, 53, 63])
    maps.anatomy.boundaries[48, 0] = 0
    maps.anatomy.atrophy[48] = True
    assert maps.measurements.thickness_um == pytest.approx(expected.thickness_um, abs=1)
    assert maps.measurements.atrophy.central is False
    for name in ("ped.volume_nl", "atrophy.area_mm2", "fluid.intraretinal_nl"):
        assert maps.measurements.get_value(name) == pytest.approx(expected.get_value(name), rel=0.02)
    assert not maps.bscan_has_fluid[25].any()
    assert not maps.atrophy_mask[63].any()
    assert not maps.druse_height_um[52]


def test_wide_gap_removes_only_the_fields_that_it_covers():
    measured = Phantom().create_maps(excluded=range(60, 70)).measurements
    assert [name for name, value in measured.thickness_um.items() if value is None] == ["inner_superior"]
    assert {"thickness_um.inner_superior", "macular_volume_mm3"} <= set(measured.not_assessable)


@pytest.mark.parametrize("seed", range(30))
def test_random_gaps_never_make_central_fluid_zero(seed):
    random = np.random.default_rng(seed)
    cyst, ped = (Dome(*random.uniform(-900, 900, 2), random.uniform(200, 600), 80) for _ in range(2))
    phantom = Phantom(int(random.choice([19, 25, 49, 97])), 128, cysts=(cyst,), drusen=(ped,))
    maps = phantom.create_maps()
    included_mask = maps.included_mask.copy()
    for _ in range(random.integers(1, 4)):
        first_bscan, first_column = random.integers(phantom.bscan_count), random.choice([0, 0, 40, 64])
        included_mask[first_bscan : first_bscan + random.integers(1, 9), first_column:] = False
    measured = RetinalMaps(maps.anatomy, maps.scan, included_mask).measurements
    json.dumps(measured.to_json(), allow_nan=False)
    assert all(measured.get_value(name) is None for name in measured.not_assessable)
    if "fluid.intraretinal_nl" not in measured.not_assessable:
        assert measured.fluid.intraretinal_nl == pytest.approx(maps.measurements.fluid.intraretinal_nl, rel=0.35)
