"""The three outcomes of fovea localization: a pit, a centered scan without one, and not located."""

import pytest

from tests.phantoms import Dome, Phantom
from ubix_engine.anatomy.measurements import SCAN_FIELDS
from ubix_engine.scan.volume import Spacing

MACULA = Dome(0, 0, 3500, 50)


@pytest.mark.parametrize("bscan_count", [25, 49, 128])
@pytest.mark.parametrize("pit", [(0, 0), (640, -410), (-1100, 900)])
def test_pit_is_found_beside_a_large_druse(bscan_count, pit):
    maps = Phantom(bscan_count, pit=pit, drusen=(Dome(pit[0] + 900, pit[1], 300, 60),)).create_maps()
    assert maps.fovea.found
    assert maps.geometry.to_plane(*maps.fovea.position) == pytest.approx(pit, abs=30)


def test_pit_is_found_over_a_ped_that_fills_it():
    maps = Phantom(pit=(400, 300), drusen=(Dome(400, 300, 600, 60),), edema=(Dome(400, 300, 700, 100),)).create_maps()
    assert maps.geometry.to_plane(*maps.fovea.position) == pytest.approx((400, 300), abs=50)


@pytest.mark.parametrize(
    "phantom",
    [
        Phantom(pit=None, edema=(Dome(200, -100, 1500, 250),), cysts=(Dome(200, -100, 600, 90),)),
        Phantom(pit=None, edema=(Dome(1200, 0, 2000, 250),)),
        Phantom(pit=None, edema=(MACULA,)),
        Phantom(7, height=1500, pit=None, edema=(Dome(0, 0, 1500, 250),)),
    ],
    ids=["central edema", "eccentric edema", "flat fovea", "narrow raster"],
)
def test_centered_scan_without_a_pit_has_a_central_thickness(phantom):
    measured = phantom.create_maps().measurements
    assert (measured.fovea.found, measured.fovea.located) == (False, True)
    assert measured.central_thickness_um > 340
    assert measured.foveal_thickness_um is None


@pytest.mark.parametrize("spacing", [None, Spacing()])
@pytest.mark.parametrize(
    "phantom",
    [
        Phantom(14, height=1800, pit=(0, 2200), slope=(0, 20)),
        Phantom(pit=(4000, 0), slope=(10, 0)),
        Phantom(10, height=1250, pit=(0, 1200), edema=(MACULA,)),
        Phantom(24, height=3000, pit=(0, 2200), slope=(0, 20), drusen=(Dome(100, 0, 400, 90),)),
        Phantom(pit=(4000, 0), slope=(10, 0), atrophy=(Dome(1800, 0, 600),), edema=(Dome(1800, 0, 600, -90),)),
        Phantom(pit=None, edema=(Dome(3600, 0, 4500, 300),), cysts=(Dome(3600, 0, 3000, 90),)),
        Phantom(pit=None, edema=(Dome(-1500, 3500, 4800, 350),)),
    ],
    ids=[
        "inferior strip",
        "temporal field",
        "parafoveal strip",
        "druse",
        "atrophy",
        "temporal edema",
        "inferior edema",
    ],
)
def test_fovea_outside_the_scan_gives_no_grid(phantom, spacing):
    maps = phantom.create_maps(spacing=spacing or phantom.spacing)
    measured = maps.measurements
    assert (measured.fovea.found, measured.fovea.located, maps.map_set.grid) == (False, False, None)
    assert measured.thickness_by_place_um == dict.fromkeys(SCAN_FIELDS)
    assert (measured.fluid.intraretinal_1mm_nl, measured.atrophy.central) == (None, None)


def test_eccentric_edema_in_a_cropped_scan_is_not_a_centered_scan():
    assert not Phantom(width=2800, pit=(-2000, 0), edema=(Dome(0, 0, 1200, 200),)).create_maps().fovea.located


@pytest.mark.parametrize("druse", [Dome(0, 900, 400, 90), Dome(300, -750, 300, 150)])
def test_gap_on_the_fovea_does_not_move_it_to_a_druse(druse):
    measured = Phantom(drusen=(druse,)).create_maps(excluded=range(43, 54)).measurements
    assert (measured.fovea.found, measured.fovea.located, measured.central_thickness_um) == (False, False, None)
    assert "thickness_um.centre" in measured.not_assessable


def test_gap_on_an_eccentric_fovea_is_not_a_centered_scan_without_a_pit():
    assert not Phantom(pit=(0, 1000), edema=(MACULA,)).create_maps(excluded=range(59, 68)).fovea.located


@pytest.mark.parametrize("bscan_count", [2, 3, 10, 25])
@pytest.mark.parametrize("spacing", [Spacing(), Spacing(4, 25, 60), Spacing(4, 25, 250)])
def test_identical_bscans_keep_the_fovea_inside_the_scan(bscan_count, spacing):
    fovea = Phantom(bscan_count, height=100).create_maps(spacing=spacing).fovea
    assert 0 <= fovea.position[0] <= bscan_count - 1


def test_placed_fovea_replaces_the_detection():
    phantom = Phantom(pit=None, slope=(20, 0))
    detected, placed = phantom.create_maps().measurements, phantom.create_maps(fovea=(48, 167.5)).measurements
    expected = {"bscan": 49, "column": 127.5, "found": False, "placed": False, "located": False}
    assert detected.to_json()["fovea"] == expected
    assert (placed.fovea.found, placed.fovea.placed, placed.fovea.located) == (True, True, True)
    assert placed.central_thickness_um == pytest.approx(320, abs=0.5)
    assert placed.thickness_um["outer_nasal"] is None
