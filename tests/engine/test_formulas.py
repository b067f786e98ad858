"""The paper's sections 3.2 and 3.3, against manual calculations and the authors' published values."""

from math import exp, log

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from ubix_engine import Measure
from ubix_engine.model.calibration import UbixParameters
from ubix_engine.model.uncertainty import UNCERTAINTY_FORMULAS, compute_ordinal_entropy, softmax
from ubix_engine.staging import ubix

PUBLISHED = UbixParameters(threshold=2.20028, delta=5, gamma=1.05, u_min=0.0674, u_max=2.7524)
PUBLISHED_FLOOR = np.array([-9.66608, -10.94098, -20.88837, -30.73679, -31.57846])


def compute_binary_entropy(probability):
    return -probability * log(probability) - (1 - probability) * log(1 - probability)


@pytest.mark.parametrize(
    ("measure", "expected"),
    [
        (Measure.MAX_PROBABILITY, -0.4),
        (Measure.VARIANCE, (0.3**2 + 0.05**2 + 0.25**2) / 3),
        (Measure.ENTROPY, -(0.4 * log(0.4) + 0.25 * log(0.25) + 0.35 * log(0.35))),
        (Measure.ORDINAL_VARIANCE, 0.55**2),  # the members expect stages 0.4 and 1.5
        (Measure.ORDINAL_ENTROPY, compute_binary_entropy(0.4) + compute_binary_entropy(0.65)),
    ],
)
def test_measure_matches_manual_calculation(measure, expected):
    assert UNCERTAINTY_FORMULAS[measure](np.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]])) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("probabilities", "expected"),
    [([0.2] * 5, 2.347), ([0.5, 0, 0, 0, 0.5], 2.773), ([0.5, 0.5, 0, 0, 0], 0.693), ([0, 0, 1, 0, 0], 0)],
)
def test_ordinal_entropy_in_nats_grows_with_the_distance_between_stages(probabilities, expected):
    assert compute_ordinal_entropy(np.array([probabilities], float)) == pytest.approx(expected, abs=5e-4)


@given(arrays(float, (4, 3, 5), elements=st.floats(-900, 900)))
def test_measures_are_finite_for_any_logits(logits):
    assert all(np.isfinite(formula(softmax(logits))).all() for formula in UNCERTAINTY_FORMULAS.values())


def test_soft_ubix_reproduces_published_values():
    assert PUBLISHED.midpoint == pytest.approx(2.8867, abs=1e-4)
    assert ubix.compute_soft_weights(np.array([2.2, 4 * log(2)]), PUBLISHED) == pytest.approx([0.969, 0.64], abs=2e-3)
    zero_logits = np.zeros((1, 1, 5))
    assert ubix.pool_logits(ubix.suppress_logits(zero_logits, np.zeros(1), PUBLISHED_FLOOR))[:2] == pytest.approx(
        [0.78, 0.22], abs=5e-3
    )
    weight = ubix.compute_soft_weights(np.array([PUBLISHED.u_max]), PUBLISHED)
    assert ubix.pool_logits(ubix.suppress_logits(zero_logits, weight, PUBLISHED_FLOOR))[:2] == pytest.approx(
        [0.60, 0.39], abs=5e-3
    )


def test_largest_delta_does_not_overflow():
    assert ubix.compute_soft_weights(np.array([0.0, 3.0]), UbixParameters(1, 10_000, 0.5, 0, 3)).tolist() == [1, 0]


def test_members_are_pooled_before_their_probabilities_are_averaged():
    logits = np.log([[[3, 1], [1, 1]], [[1, 1], [1, 9]]])  # the members' maxima are (3, 1) and (1, 9)
    assert ubix.pool_logits(logits) == pytest.approx([(0.75 + 0.1) / 2, (0.25 + 0.9) / 2])


def test_hard_ubix_keeps_a_bscan_at_the_threshold_and_excludes_one_above(make_analysis):
    analysis = make_analysis([0, 1, 2], artifact={1: 0.5, 2: 0.51})
    assert analysis.excluded.tolist() == [False, False, True]
    assert (analysis.mil.stage, analysis.ubix.stage) == (2, 1)
    assert analysis.ubix.probabilities == pytest.approx(np.exp([4, 8, -4]) / np.exp([4, 8, -4]).sum())


def test_soft_ubix_interpolates_logits_towards_the_floor(make_analysis):
    analysis = make_analysis([0, 2], artifact={1: 0.7}).with_settings(mode="soft")
    expected = [
        (logit - floor) / (1 + exp(10 * 0.2)) + floor for logit, floor in zip((-2, -4, 12), (-5, -6, -7), strict=True)
    ]
    assert analysis.staging.ubix_logits[1, 0] == pytest.approx(expected)
    assert analysis.ubix.stage == 0


@pytest.mark.parametrize("mode", ["hard", "soft"])
def test_overrides_take_precedence_over_the_threshold(make_analysis, mode):
    analysis = make_analysis([0, 0, 1, 2], artifact={2: 1.0}).with_settings(mode=mode, overrides={2: False, 3: True})
    assert analysis.ubix.name == "Drusen"
    assert analysis.excluded.tolist() == [False, False, False, True]
    assert len(analysis.departures) == 2 + (mode == "soft")


@pytest.mark.parametrize(
    "changes", [{"mode": "firm"}, {"measure": "x"}, {"threshold": np.nan}, {"overrides": {9: True}}]
)
def test_invalid_settings_are_rejected(make_analysis, changes):
    with pytest.raises(ValueError, match=r"(?i)mode|measure|threshold|overrides"):
        make_analysis([0]).with_settings(**changes)
