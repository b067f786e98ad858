"""Registration of phantom visits with a known transform."""

import json
from dataclasses import replace

import pytest

from tests.phantoms import Dome, Phantom, create_visit
from ubix_engine.anatomy.change import compare
from ubix_engine.anatomy.maps import MapKind
from ubix_engine.anatomy.transform import RegistrationBasis, RegistrationFailure
from ubix_engine.scan.volume import Pattern, Spacing

EYE = Phantom(49, slope=(15, 8), drusen=(Dome(900, 300, 350, 90),), atrophy=(Dome(-1200, 600, 500),))


@pytest.fixture(scope="module")
def earlier():
    return create_visit(EYE)


@pytest.mark.parametrize(
    ("phantom", "shift_um", "rotation_deg"),
    [
        (EYE, (430, -270), 3.0),
        (EYE, (-1300, 900), -10.0),
        (replace(EYE, bscan_count=128, column_count=200, width=9000, height=7000), (-200, 350), -2.0),
        (replace(EYE, bscan_count=100, column_count=100, width=3000, height=3000), (150, 100), 1.5),
        (replace(EYE, bscan_count=25), (0, 130), 0.0),
    ],
)
def test_known_transform_is_recovered_across_scan_patterns(earlier, phantom, shift_um, rotation_deg):
    comparison = compare(earlier, create_visit(phantom, shift_um, rotation_deg))
    assert comparison.transform.basis is RegistrationBasis.EN_FACE
    assert comparison.shift_um == pytest.approx(shift_um, abs=50)
    assert comparison.rotation_deg == pytest.approx(rotation_deg, abs=0.5)
    change = comparison.to_json()["change"]
    assert all(abs(value) < 1.5 for value in change["thickness_um"].values() if value is not None)
    assert change["ped"]["volume_nl"] == pytest.approx(0, abs=2)


def test_localizers_are_preferred_and_account_for_the_scan_position():
    later = create_visit(EYE, (500, -300), 4.0, localizer_at=(-400, 250))
    comparison = compare(create_visit(EYE, localizer_at=(0, 0)), later)
    assert comparison.transform.basis is RegistrationBasis.LOCALIZERS
    assert comparison.shift_um == pytest.approx((500, -300), abs=50)
    assert comparison.rotation_deg == pytest.approx(4, abs=0.5)


def test_en_face_images_are_used_if_the_eye_moved_after_the_localizer():
    earlier, later = create_visit(EYE, localizer_at=(0, 0)), create_visit(EYE, (300, 0))
    comparison = compare(earlier, later._replace(volume=replace(later.volume, localizer=earlier.volume.localizer)))
    assert comparison.transform.basis is RegistrationBasis.EN_FACE
    assert comparison.shift_um == pytest.approx((300, 0), abs=50)


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("is_order_stated", [False, True])
def test_bscan_order_is_recovered_from_the_vessels(earlier, backwards, is_order_stated):
    later = create_visit(EYE, backwards=backwards, first_at_bottom=not backwards if is_order_stated else None)
    comparison = compare(earlier, later)
    assert comparison.transform.map_point(0, 10) == pytest.approx((48 if backwards else 0, 10), abs=0.5)
    for measured in comparison.shared:
        assert measured.thickness_um == pytest.approx(earlier.measurements.thickness_um, abs=1)


@pytest.mark.parametrize(
    ("later_options", "expected_failure"),
    [
        ({"laterality": "OS"}, RegistrationFailure.OTHER_EYE),
        ({"vessels": 1}, RegistrationFailure.NO_MATCH),
        ({"vessels": 2, "first_at_bottom": None, "spacing": Spacing()}, RegistrationFailure.NO_MATCH),
        ({"shift": (4200, 0)}, RegistrationFailure.LITTLE_OVERLAP),
        ({"pattern": Pattern.RADIAL}, RegistrationFailure.NO_RASTER),
    ],
)
def test_unregistered_scans_have_no_change(earlier, later_options, expected_failure):
    comparison = compare(earlier, create_visit(EYE, **later_options))
    document = json.loads(json.dumps(comparison.to_json()))
    assert (document["registered"], document["not_registered"]) == (False, expected_failure)
    assert (document["change"], document["significant"]) == (None, [])
    assert comparison.compute_change_map(MapKind.THICKNESS) is None


def test_scans_of_unknown_spacing_are_registered_without_physical_values():
    comparison = compare(create_visit(EYE, spacing=Spacing()), create_visit(EYE, (500, 0), spacing=Spacing()))
    assert comparison.transform.map_point(24, 100) == pytest.approx((24, 120), abs=1)
    assert (comparison.shift_um, comparison.rotation_deg) == ((None, None), None)
    assert comparison.to_json()["change"]["thickness_um"]["centre"] is None
