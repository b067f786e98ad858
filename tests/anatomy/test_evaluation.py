"""The perturbations, and the derivation of repeatability limits from repeated measurements."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest

from tests.phantoms import Phantom
from ubix_engine import Spacing, Volume
from ubix_engine.anatomy.measurements import FluidVolumes
from ubix_engine.anatomy.repeatability import RepeatabilityLimits, load_limits
from ubix_training.evaluation import anatomy_report, perturbations, repeatability
from ubix_training.evaluation.perturbations import PerturbationKind


@pytest.fixture(scope="module")
def line_volume():
    pixels = np.zeros((4, 500, 201), np.uint8)
    pixels[:, 60] = 200
    return Volume(pixels, spacing=Spacing(4, 30, 100))


def create_eye(name, baseline_nl, repeat_nl):
    template = Phantom(9, 32).create_maps().measurements
    baseline, repeat = (replace(template, fluid=FluidVolumes(volume_nl, 0)) for volume_nl in (baseline_nl, repeat_nl))
    return repeatability.RepeatedEye(name, False, baseline, [(PerturbationKind.GAMMA, repeat)])


def test_tilt_and_curvature_have_the_requested_size(line_volume):
    tilted_um = 4 * perturbations.tilt_volume(line_volume, 10).pixels[0].argmax(axis=0)
    curved_um = 4 * perturbations.curve_volume(line_volume, 500).pixels[0].argmax(axis=0)
    assert np.degrees(np.arctan((tilted_um[-1] - tilted_um[0]) / 6030)) == pytest.approx(10, abs=0.1)
    assert curved_um[100] - curved_um[0] == pytest.approx(500, abs=4)


def test_subsampling_doubles_the_bscan_spacing(line_volume):
    subsampled = perturbations.subsample_bscans(line_volume, 1)
    assert (len(subsampled), subsampled.spacing.between) == (2, 200)


def test_limits_cover_every_difference_and_grow_with_the_volume():
    eyes = [create_eye("trace", 0, 1.2), create_eye("wet", 90, 110), create_eye("dry", 0, 0)]
    limits = repeatability.expand_limits(repeatability.estimate_limits(eyes))
    limit = limits["fluid.subretinal_3mm_nl"]
    assert limit.evaluate_at(0.6) == pytest.approx(1.2, abs=0.05)
    assert 20 <= limit.evaluate_at(100) < 21
    assert limits.keys() == load_limits().limits.keys()
    assert repeatability.summarize_perturbations(eyes)[PerturbationKind.GAMMA]["fluid_flips"] == 1


def test_evaluation_writes_limits_that_the_engine_can_load(tmp_path, ensemble, cube, monkeypatch):
    np.save(tmp_path / "eye.npy", cube[4:7])
    monkeypatch.setattr(anatomy_report, "_load_clean_demo", lambda: Volume(cube[:1]))
    results = anatomy_report.evaluate_anatomy(ensemble.segmentation_network, volumes_directory=tmp_path)
    anatomy_report.write_limits(results, tmp_path / "limits.json")
    written = msgspec.json.decode((tmp_path / "limits.json").read_bytes(), type=RepeatabilityLimits)
    assert written.segmentation == ensemble.segmentation_network.fingerprint
    assert any("eye.npy" in block for block in anatomy_report.format_anatomy_results(results))
