"""Metrics, the bootstrap, and the fits of the calibration."""

import numpy as np
import pytest

from tests.analysis_factory import NONE, create_analysis
from ubix_engine import Measure
from ubix_engine.model.calibration import UbixParameters
from ubix_engine.model.scores import Scores
from ubix_engine.staging.fusion import compute_step_log_odds, fuse_probabilities
from ubix_engine.staging.pooling import VolumePooling
from ubix_training import metrics
from ubix_training.calibration import calibrate, grid_search
from ubix_training.calibration.fusion_fitting import estimate_measurement_error, fit_fusion
from ubix_training.calibration.rescaling import LabelledLogits, fit_bias
from ubix_training.evaluation.bootstrap import Bootstrap
from ubix_training.synthesis.artifacts import TRAINING_ARTIFACTS, split_into_folds


def test_kappa_matches_manual_calculation():
    truth, predicted = np.array([0, 0, 1, 1, 2, 2]), np.array([0, 1, 1, 1, 2, 0])
    assert metrics.compute_kappa(truth, predicted, quadratic=False) == pytest.approx((4 / 6 - 1 / 3) / (1 - 1 / 3))
    assert metrics.compute_kappa(truth, predicted) == pytest.approx(1 - 5 / 7)


def test_auc_counts_ties_as_half():
    assert metrics.compute_auc(np.array([False, False, True, True]), np.array([0.1, 0.5, 0.5, 0.9])) == 3.5 / 4


def test_xie_beni_matches_manual_calculation():
    assert metrics.compute_xie_beni(np.array([False, False, True, True]), np.array([0.0, 2, 9, 13])) == 2.5 / 100


def test_calibration_error_matches_manual_calculation():
    probabilities = np.array([[0.95, 0.05]] * 2 + [[0.35, 0.65]] * 2)
    assert metrics.compute_calibration_error(np.array([0, 0, 1, 0]), probabilities) == pytest.approx((0.05 + 0.15) / 2)


def test_more_bscans_of_the_same_patients_do_not_narrow_an_interval():
    positive = np.arange(30) % 2 == 0
    estimate = Bootstrap(np.arange(30)).estimate_fraction(positive)
    assert estimate["low"] < 0.4 < 0.6 < estimate["high"]
    assert Bootstrap(np.arange(30).repeat(9)).estimate_fraction(positive.repeat(9)) == pytest.approx(estimate)


def test_paired_p_values_are_corrected():
    bootstrap = Bootstrap(np.arange(30))
    assert bootstrap.compute_p_value(lambda _: 1.0, comparison_count=8) == pytest.approx(8 * 2 / 1001)
    assert bootstrap.compute_p_value(lambda _: 0.0, comparison_count=8) == 1


def test_grid_searches_select_the_least_exclusion_among_ties():
    logits, truth = np.array([[[3.0, 0]], [[0, 9]]]), np.array([0, 1])  # the first bag's disease is a blink
    bags, measure = (
        [Scores.from_logits(logits, artifact=np.array([0.1, artifact_score])) for artifact_score in (0.8, 0.3)],
        Measure.ARTIFACT,
    )
    assert grid_search.search_threshold(bags, truth, measure, np.array([0.9, 0.7, 0.5, 0.2, 0]), VolumePooling()) == 0.7
    soft = grid_search.search_soft_parameters(
        bags, truth, measure, np.zeros(2), UbixParameters(0.7, 1, 1, 0, 1), VolumePooling()
    )
    # δ = 1 is too small at any γ; with δ = 5, γ = 0.65 would leave the blink's logit of 9 just above the healthy one
    assert (soft.delta, soft.gamma) == (5, 0.6)


def test_bias_removes_a_logit_offset_regardless_of_prevalence():
    rng, truth = np.random.default_rng(0), np.repeat([0, 1], [4000, 1000])
    evidence = rng.normal(4 * truth - 2, 2)  # a true log-likelihood ratio
    logits = np.stack([np.zeros(5000), evidence - 1], axis=1)[None, :, None]
    assert fit_bias(LabelledLogits(logits, truth)) == pytest.approx((0, 1), abs=0.15)
    assert fit_bias(LabelledLogits(logits[:, :9], truth[:9])) == ()


def test_artifact_threshold_is_between_clean_and_corrupted_scores():
    parameters = calibrate.fit_artifact_parameters(np.full(99, 0.1), np.full(99, 0.9))
    assert (parameters.threshold, parameters.midpoint) == (0.5, 0.5)


def test_fusion_weights_an_informative_measurement_and_never_gets_a_negative_weight():
    rng, truth = np.random.default_rng(0), np.arange(400) % 4
    logits = 2 * np.eye(4)[truth][:, None] + rng.normal(size=(400, 1, 4))
    features = {
        "subretinal_fluid": (truth == 3) * rng.uniform(0, 2, 400),
        "intraretinal_fluid": (truth == 0) * rng.uniform(0, 2, 400),
        "atrophy": np.zeros(400),
        "rpe_elevation": np.zeros(400),
    }
    fusion = fit_fusion(logits, features, truth, None)
    weights = dict(fusion.neovascular.weights)
    assert (weights["subretinal_fluid"] > 2, weights["intraretinal_fluid"]) == (True, 0)
    fused = fuse_probabilities(compute_step_log_odds(logits), features, fusion).mean(axis=1)
    unfused = Scores.from_logits(logits).probabilities
    assert metrics.compute_log_loss(truth, fused) < metrics.compute_log_loss(truth, unfused)


def test_measurement_error_recovers_the_simulated_height_error():
    heights_um = np.random.default_rng(0).normal(50, 5, (2, 150))
    original, repeat = (
        create_analysis(
            [NONE] * len(heights),
            lesions={index: {"drusen": [(30, height, 200)]} for index, height in enumerate(heights)},
        ).outputs
        for heights in heights_um
    )
    assert estimate_measurement_error(original, repeat).druse_height_sd_um == pytest.approx(5, rel=0.2)


@pytest.mark.parametrize("fold_count", [None, 2, 4])
def test_folds_partition_the_artifact_kinds_and_keep_blinks_together(fold_count):
    folds = split_into_folds(list(TRAINING_ARTIFACTS), fold_count)
    assert sorted(kind for fold in folds for kind in fold) == sorted(TRAINING_ARTIFACTS)
    assert any({"blink", "partial blink", "dropout stripes"} <= set(fold) for fold in folds)
