"""Thickness, lesion sizes and their dependence on the spacing, on phantoms of known geometry."""

import json
from dataclasses import replace

import msgspec
import numpy as np
import pytest

from tests.phantoms import ROW_UM, Dome, Phantom
from ubix_engine.anatomy.layers import Anatomy
from ubix_engine.anatomy.maps import MapKind
from ubix_engine.anatomy.measurements import Atrophy, Drusen, EzLoss, FluidVolumes, Measurements, Ped
from ubix_engine.anatomy.retinal_maps import RetinalMaps
from ubix_engine.scan.volume import Pattern, ScanInfo, Spacing

DRUSEN = Dome(900, 300, 170, 90), Dome(-1200, -1600, 160, 60), Dome(2500, 2500, 165, 70)
PED, ATROPHY, EZ_LOSS = Dome(1200, 1700, 600, 120), Dome(-1500, 1000, 600), Dome(-1500, 1000, 800)
CYST, SUBRETINAL_FLUID = Dome(0, -1000, 400, 100), Dome(1600, -1600, 600, 60)
LESIONS = {
    "drusen": (*DRUSEN, PED),
    "atrophy": (ATROPHY,),
    "ez_loss": (EZ_LOSS,),
    "cysts": (CYST,),
    "subretinal": (SUBRETINAL_FLUID,),
}
DISEASED = Phantom(**LESIONS)


@pytest.mark.parametrize(("bscan_count", "column_count"), [(49, 512), (97, 256), (200, 200)])
def test_lesion_sizes_match_the_phantom(bscan_count, column_count):
    measured = Phantom(bscan_count, column_count, **LESIONS).create_maps().measurements
    drusen, ped, fluid = measured.drusen, measured.ped, measured.fluid
    volumes_mm3 = np.cumsum([dome.volume_mm3 for dome in DRUSEN])
    assert (drusen.volume_3mm_mm3, drusen.volume_5mm_mm3, drusen.volume_mm3) == pytest.approx(volumes_mm3, rel=0.06)
    assert drusen.count == 3
    assert (drusen.largest_height_um, drusen.largest_width_um) == pytest.approx((90, 300), rel=0.08)
    expected_ped = 1000 * PED.volume_mm3, 120, 1095
    assert (ped.volume_nl, ped.max_height_um, ped.max_width_um) == pytest.approx(expected_ped, rel=0.03)
    assert measured.atrophy.area_mm2 == pytest.approx(ATROPHY.area_mm2, rel=0.03)
    assert measured.atrophy.distance_from_fovea_um == pytest.approx(np.hypot(1500, 1000) - 600, abs=40)
    assert measured.atrophy.central is False
    assert measured.ez_loss.area_mm2 == pytest.approx(EZ_LOSS.area_mm2, rel=0.03)
    expected_nl = 1000 * CYST.volume_mm3, 1000 * SUBRETINAL_FLUID.volume_mm3
    assert (fluid.intraretinal_nl, fluid.subretinal_nl) == pytest.approx(expected_nl, rel=0.03)
    assert measured.scan_area_mm2 == pytest.approx(6.4**2)


def test_fluid_is_measured_in_the_central_1_3_and_6_mm():
    pockets = Dome(0, 0, 300, 80), Dome(1000, 0, 300, 80), Dome(0, 2200, 300, 80), Dome(2700, 2700, 300, 80)
    fluid = Phantom(cysts=pockets, subretinal=pockets[1:]).create_maps().measurements.fluid
    pocket_nl = 1000 * pockets[0].volume_mm3
    intraretinal = fluid.intraretinal_1mm_nl, fluid.intraretinal_3mm_nl, fluid.intraretinal_6mm_nl
    subretinal = fluid.subretinal_1mm_nl, fluid.subretinal_3mm_nl, fluid.subretinal_6mm_nl
    assert (*intraretinal, fluid.intraretinal_nl) == pytest.approx(pocket_nl * np.arange(1, 5), rel=0.03)
    assert (*subretinal, fluid.subretinal_nl) == pytest.approx(pocket_nl * np.arange(4), rel=0.03)


@pytest.mark.parametrize("laterality", ["OD", "OS"])
@pytest.mark.parametrize("first_at_bottom", [True, False])
def test_fields_are_named_by_laterality_and_scan_order(laterality, first_at_bottom):
    """The retina thickens by 20 µm per mm nasally, and by 10 µm per mm superiorly."""
    phantom = Phantom(pit=None, slope=(20 if laterality == "OD" else -20, 10 if first_at_bottom else -10))
    maps = phantom.create_maps(fovea=(48, 127.5), laterality=laterality, first_at_bottom=first_at_bottom)
    expected = {"centre": 300}
    for ring, (inner_mm, outer_mm) in {"inner": (0.5, 1.5), "outer": (1.5, 3)}.items():
        centroid_mm = 4 * np.sqrt(2) / (3 * np.pi) * (outer_mm**3 - inner_mm**3) / (outer_mm**2 - inner_mm**2)
        for side, gradient in {"nasal": 20, "superior": 10, "temporal": -20, "inferior": -10}.items():
            expected[f"{ring}_{side}"] = 300 + gradient * centroid_mm
    assert maps.measurements.thickness_um == pytest.approx(expected, abs=0.5)
    assert maps.measurements.macular_volume_mm3 == pytest.approx(0.3 * np.pi * 9, rel=0.002)


@pytest.mark.parametrize(
    ("unknown_field", "expected_sides"),
    [("laterality", {"centre", "superior", "inferior"}), ("first_at_bottom", {"centre"})],
)
def test_fields_of_unknown_direction_are_reported_only_by_scan_direction(unknown_field, expected_sides):
    measured = Phantom().create_maps(**{unknown_field: None}).measurements
    assert {name.split("_")[-1] for name, value in measured.thickness_um.items() if value} == expected_sides
    assert all(measured.thickness_by_place_um.values())


def test_3mm_scan_has_no_outer_ring_and_no_6mm_zone():
    measured = Phantom(width=3000, height=3000).create_maps().measurements
    assert all((value is None) == name.startswith("outer") for name, value in measured.thickness_um.items())
    assert (measured.drusen.volume_3mm_mm3, measured.drusen.volume_5mm_mm3) == (0, None)
    assert (measured.fluid.subretinal_3mm_nl, measured.fluid.subretinal_6mm_nl) == (0, None)
    assert measured.not_assessable == ()


def test_unknown_spacing_gives_maps_in_pixels_and_no_physical_values():
    maps = DISEASED.create_maps(spacing=Spacing())
    measured, thickness = maps.measurements, maps.map(MapKind.THICKNESS)
    assert (thickness.unit, thickness.values.max()) == ("px", pytest.approx(300 / ROW_UM))
    assert measured == Measurements(measured.fovea, drusen=Drusen(count=3), covered=1)


def test_estimated_spacing_is_reported():
    maps = Phantom().create_maps(spacing=Spacing(4, 25, 66, frozenset({"lateral", "axial"})))
    assert maps.measurements.to_json()["estimated"] == ["axial", "lateral"]
    assert maps.map(MapKind.THICKNESS).estimated


def test_single_bscan_has_heights_and_widths_but_no_volumes():
    maps = Phantom(1, drusen=(Dome(1500, 0, 150, 80),), atrophy=(Dome(-600, 0, 200),)).create_maps()
    measured = maps.measurements
    assert measured.drusen == Drusen(1, None, pytest.approx(80, abs=1), pytest.approx(260, abs=25))
    assert measured.ped == Ped(None, 0, 0)
    assert measured.atrophy == Atrophy(None, True, pytest.approx(400, abs=25))
    assert (measured.central_thickness_um, measured.foveal_thickness_um) == (None, pytest.approx(200, abs=1))


@pytest.mark.parametrize("metadata", [{"pattern": Pattern.RADIAL}, {"spacing": Spacing(4, 25, 900)}])
def test_radial_and_sparse_scans_have_no_areas_or_volumes(metadata):
    measured = DISEASED.create_maps(**metadata).measurements
    assert measured.drusen.largest_height_um == pytest.approx(90, abs=5)
    assert {measured.central_thickness_um, measured.drusen.volume_mm3, measured.atrophy.area_mm2} == {None}


def test_subthreshold_lesions_and_peripapillary_atrophy_are_ignored():
    lesions = {"drusen": (Dome(0, 900, 200, 15),), "cysts": (Dome(0, 0, 25, 20),)}
    maps = Phantom(width=9000, atrophy=(Dome(0, 0, 60), Dome(3900, 0, 500)), **lesions).create_maps()
    measured = maps.measurements
    assert maps.anatomy.fluid.any()
    assert not maps.bscan_has_fluid.any()
    assert (measured.drusen.count, measured.atrophy, measured.ez_loss) == (0, Atrophy(0, False), EzLoss(0))
    assert measured.fluid == FluidVolumes(*[0] * 8)


def test_ez_loss_is_unknown_if_the_network_has_no_such_output():
    maps = DISEASED.create_maps()
    maps = RetinalMaps(replace(maps.anatomy, ez_loss=None), maps.scan, maps.included_mask)
    assert (maps.measurements.ez_loss.area_mm2, maps.is_assessable(MapKind.EZ_LOSS)) == (None, False)
    assert np.isnan(maps.map(MapKind.EZ_LOSS).values).all()


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 3, 1), (3, 5, 2), (49, 100, 64)])
@pytest.mark.parametrize("spacing", [Spacing(), Spacing(4, 90, 120)])
def test_nothing_is_measured_without_a_retina(shape, spacing):
    maps = RetinalMaps(Anatomy.create_unknown(shape, 4), ScanInfo(spacing=spacing), np.ones(shape[::2], bool))
    assert replace(
        maps.measurements, scan_area_mm2=None, max_bscan_distance_um=None, not_assessable=()
    ) == Measurements(maps.fovea)
    assert all(np.isnan(maps.map(kind).values).all() and not maps.is_assessable(kind) for kind in MapKind)
    assert not maps.fovea.located
    assert not maps.elevations
    assert not maps.bscan_has_fluid.any()
    assert not maps.druse_height_um.any()


def test_measurements_round_trip_through_json():
    measured = DISEASED.create_maps(excluded=range(70, 80)).measurements
    assert msgspec.json.decode(msgspec.json.encode(measured), type=Measurements) == measured
    assert json.loads(json.dumps(measured.to_json(), allow_nan=False)) == measured.to_json()
    assert Measurements.from_json(measured.to_json()).to_json() == measured.to_json()


def test_json_without_the_newer_keys_is_read():
    fovea = {"bscan": 25, "column": 255.5, "found": False, "placed": False}
    measured = Measurements.from_json({"fovea": fovea, "fluid": {"intraretinal_nl": 4.0, "subretinal_nl": 0.0}})
    assert (measured.fovea.bscan, measured.fovea.located) == (24, True)
    assert (measured.get_value("fluid.intraretinal_nl"), measured.get_value("ped.volume_nl")) == (4, None)
