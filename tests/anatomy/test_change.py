"""The change between phantom visits, and its significance."""

from dataclasses import replace
from datetime import date
from types import SimpleNamespace

import numpy as np
import pytest

from tests.phantoms import Dome, Phantom, create_visit
from ubix_engine.anatomy.change import compare, compute_area_growth, compute_atrophy_growth
from ubix_engine.anatomy.maps import MapKind
from ubix_engine.anatomy.measurements import FluidVolumes, Measurements
from ubix_engine.anatomy.repeatability import get_limit, is_significant_change, load_limits

EYE = Phantom(49, slope=(15, 8), drusen=(Dome(900, 300, 350, 90),), atrophy=(Dome(-1200, 600, 500),))


@pytest.fixture(scope="module")
def earlier():
    return create_visit(EYE, acquired=date(2024, 1, 1))


def test_change_matches_the_altered_phantom(earlier):
    atrophy, cyst = Dome(-1200, 600, 700), Dome(500, -1000, 500, 100)
    altered = replace(EYE, atrophy=(atrophy,), cysts=(cyst,), slope=(25, 8))
    comparison = compare(earlier, create_visit(altered, (300, 200), 2.0, acquired=date(2025, 12, 31)))
    document = comparison.to_json()
    change, new_area_mm2 = document["change"], atrophy.area_mm2 - EYE.atrophy[0].area_mm2
    assert change.keys() == earlier.measurements.to_json().keys()
    assert change["fluid"]["intraretinal_nl"] == pytest.approx(1000 * cyst.volume_mm3, rel=0.04)
    assert change["thickness_um"]["outer_nasal"] == pytest.approx(20, abs=1.5)
    assert {"fluid.intraretinal_nl", "thickness_um.outer_nasal", "atrophy.area_mm2"} <= set(document["significant"])
    assert {"fluid.subretinal_nl", "thickness_um.centre", "ped.volume_nl"}.isdisjoint(document["significant"])
    assert comparison.atrophy_growth_mm_per_year == pytest.approx(0.2 * np.sqrt(np.pi) / 2, abs=0.01)
    assert comparison.atrophy_growth_mm2_per_year == pytest.approx(new_area_mm2 / 2, rel=0.05)
    for on_earlier in (False, True):
        change_map = comparison.compute_change_map(MapKind.ATROPHY, on_earlier)
        assert earlier.survey.geometry.integrate_map(change_map.values) / 1e6 == pytest.approx(new_area_mm2, rel=0.08)


def test_unchanged_eye_has_no_significant_change(earlier):
    assert compare(earlier, create_visit(EYE, (430, -270), 3.0)).significant == ()


def test_shared_maps_give_the_shared_values_when_the_foveas_differ(earlier):
    later = create_visit(replace(EYE, pit=(500, 0)), (200, 100))
    comparison = compare(earlier, later)
    grid = replace(later.survey.map_set, fovea=comparison.shared[1].fovea).grid
    assert abs(comparison.shared[1].central_thickness_um - later.measurements.central_thickness_um) > 15
    for shared_map, measured in zip(comparison.get_shared_maps(MapKind.THICKNESS), comparison.shared, strict=True):
        means_um = grid.compute_field_means(shared_map.values)
        assert means_um == pytest.approx(measured.thickness_by_place_um, abs=1)


@pytest.mark.parametrize(
    ("pocket", "excluded"),
    [(Dome(0, -1000, 300, 80), range(13, 20)), (Dome(0, -2220, 150, 80), (6, 7, 8)), (Dome(0, -2220, 120, 80), (7,))],
    ids=["central", "peripheral", "single B-scan"],
)
def test_gap_over_the_fluid_at_follow_up_is_not_assessable(pocket, excluded):
    wet_eye = replace(EYE, subretinal=(pocket,))
    comparison = compare(create_visit(wet_eye), create_visit(wet_eye, excluded=excluded))
    earlier, later = comparison.shared
    assert earlier.fluid.subretinal_nl > 0
    assert (later.fluid.subretinal_nl, comparison.to_json()["change"]["fluid"]["subretinal_nl"]) == (None, None)
    assert "fluid.subretinal_nl" in later.not_assessable
    assert comparison.significant == ()


def test_gap_at_one_visit_is_unknown_in_the_change_map(earlier):
    comparison = compare(earlier, create_visit(EYE, excluded=range(24, 34)))
    assert comparison.to_json()["change"]["atrophy"]["area_mm2"] is None
    assert np.isnan(comparison.compute_change_map(MapKind.THICKNESS).values[25:33]).all()


def test_lesion_outside_the_overlap_is_no_change():
    wet_eye = replace(EYE, cysts=(Dome(2700, 0, 400, 100),))
    assert compare(create_visit(wet_eye), create_visit(wet_eye, (1200, 0))).significant == ()


def test_ungradable_scan_is_registered_but_has_no_change(earlier):
    later = create_visit(EYE, (300, 0))
    comparison = compare(earlier, SimpleNamespace(**later._asdict(), measurements=Measurements(later.survey.fovea)))
    assert comparison.shift_um == pytest.approx((300, 0), abs=50)
    assert (comparison.to_json()["change"], comparison.compute_change_map(MapKind.THICKNESS)) == (None, None)


def test_significance_compares_the_difference_with_the_limit(earlier):
    name = "fluid.subretinal_nl"
    limit_nl = get_limit(name, 200)
    baseline, similar, different, unknown = (
        replace(earlier.measurements, fluid=FluidVolumes(subretinal_nl=volume_nl))
        for volume_nl in (200, 200 + limit_nl / 2, 200 + limit_nl * 2, None)
    )
    assert [is_significant_change(name, baseline, later) for later in (similar, different, unknown)] == [
        False,
        True,
        None,
    ]


def test_drusen_count_is_not_compared_between_rasters_of_different_density():
    drusen = tuple(Dome(x, y, 90, 40) for x in range(-2000, 2001, 500) for y in range(-2000, 2001, 430))
    dense, sparse = (create_visit(Phantom(bscan_count, drusen=drusen)) for bscan_count in (97, 19))
    assert sparse.measurements.drusen.count < 0.6 * dense.measurements.drusen.count
    assert is_significant_change("drusen.count", dense.measurements, sparse.measurements) is None
    assert is_significant_change("drusen.count", dense.measurements, dense.measurements) is False


def test_narrower_field_changes_no_elevation_where_the_rpe_is_thicker_centrally():
    eye = Phantom(drusen=(Dome(0, 0, 700, 80), Dome(0, 0, 2600, 14)))
    wide, narrow = create_visit(eye), create_visit(replace(eye, width=3000, height=3000))
    assert narrow.measurements.ped.volume_nl < 0.8 * wide.measurements.ped.volume_nl
    earlier, later = compare(wide, narrow).shared
    assert later.ped.volume_nl == pytest.approx(earlier.ped.volume_nl, rel=0.03)


def test_every_numeric_measurement_has_a_limit(earlier):
    document = earlier.measurements.to_json()
    groups = ("thickness_um", "drusen", "ped", "atrophy", "ez_loss", "fluid")
    names = {f"{group}.{key}" for group in groups for key in document[group]} - {"atrophy.central"}
    assert set(load_limits().limits) == names | {"foveal_thickness_um", "macular_volume_mm3"}


def test_growth_needs_dates_at_least_90_days_apart():
    baseline = date(2020, 1, 1), 1.0
    areas_mm2 = [baseline, (date(2022, 1, 1), 4.0), (date(2023, 1, 1), None), (date(2024, 1, 1), 9.0)]
    assert (compute_atrophy_growth(areas_mm2), compute_area_growth(areas_mm2)) == (0.5, 2)
    for day in (None, baseline[0], date(2020, 2, 1)):
        assert compute_atrophy_growth([baseline, (day, 4.0)]) is None
