"""Fovea localization and registration on real eyes and on simulated follow-up visits of them."""

from dataclasses import replace

import pytest

from tests.simulated_visits import simulate_visit
from ubix_engine import Volume, list_series
from ubix_engine.anatomy.change import compare
from ubix_engine.anatomy.registration import register_scans
from ubix_engine.anatomy.transform import RegistrationBasis, RegistrationFailure

SHIFT_UM, ROTATION_DEG = (450, -300), -4.0


@pytest.fixture(scope="module")
def amd_eye(data_directory, ensemble):
    return ensemble.analyze(list_series(data_directory / "volumes" / "heyex-amd")[0].load())


@pytest.fixture(scope="module")
def healthy_eye(data_directory, ensemble):
    return ensemble.analyze(list_series(data_directory / "volumes" / "heyex-healthy-b")[0].load())


def test_simulated_visit_is_registered_without_a_significant_change(amd_eye, ensemble):
    later = ensemble.analyze(simulate_visit(amd_eye.volume, SHIFT_UM, ROTATION_DEG))
    comparison = compare(amd_eye, later)
    by_en_face = register_scans(replace(amd_eye.volume, localizer=None), amd_eye.survey, later.volume, later.survey)
    assert (comparison.transform.basis, by_en_face.basis) == (RegistrationBasis.LOCALIZERS, RegistrationBasis.EN_FACE)
    for transform in (comparison.transform, by_en_face):
        assert transform.shift == pytest.approx(SHIFT_UM, abs=35)
        assert transform.rotation_deg == pytest.approx(ROTATION_DEG, abs=0.5)
    assert {"thickness_um.centre", "ped.volume_nl", "drusen.volume_mm3"}.isdisjoint(comparison.significant)


def test_different_eyes_of_the_same_side_are_not_registered(amd_eye, healthy_eye):
    assert amd_eye.volume.laterality == healthy_eye.volume.laterality
    assert compare(amd_eye, healthy_eye).registration is RegistrationFailure.NO_MATCH


@pytest.mark.parametrize("excluded", [range(22, 27), range(20, 29), range(23, 31)])
def test_fovea_in_a_gap_is_not_found_on_a_druse(amd_eye, excluded):
    measured = amd_eye.with_settings(overrides=dict.fromkeys(excluded, True)).measurements
    assert (measured.fovea.located, measured.central_thickness_um) == (False, None)


def test_fovea_outside_the_scan_is_not_located(amd_eye, ensemble):
    cropped = Volume(amd_eye.volume.pixels[29:], spacing=amd_eye.volume.spacing)
    measured = ensemble.analyze(cropped).measurements
    assert (measured.fovea.located, measured.central_thickness_um) == (False, None)
    assert measured.covered > 0.9
