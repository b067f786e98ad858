"""The grid searches for τ, δ and γ of de Vente et al. (2024), section 5.5, which maximize κw."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from ubix_engine.arrays import Floats, Ints
from ubix_engine.model.calibration import UbixParameters
from ubix_engine.model.scores import Scores
from ubix_engine.model.uncertainty import Measure, softmax
from ubix_engine.staging import ordinal, ubix
from ubix_engine.staging.pooling import VolumePooling
from ubix_training.metrics import compute_kappa

# Each grid starts with the value that excludes least, because the first of tied results is selected.
PERCENTILES = np.linspace(100, 80, 201)
DELTAS = (1, 5, 10, 50, 100, 500, 1000, 5000, 10000)
GAMMAS = np.linspace(1.5, -0.5, 41)


def search_threshold(
    bags: Sequence[Scores], truth: Ints, measure: Measure, candidates: Floats, pooling: VolumePooling
) -> float:
    """Return the best τ for hard UBIX, among the `candidates` that leave no bag empty."""
    uncertainties = [bag.compute_uncertainty(measure) for bag in bags]
    thresholds = candidates[candidates >= max(map(np.min, uncertainties))]
    if not len(thresholds):
        return float(max(map(np.max, uncertainties)))
    stages = []
    for bag, uncertainty in zip(bags, uncertainties, strict=True):
        kept_masks, mask_indices = np.unique(uncertainty <= thresholds[:, None], axis=0, return_inverse=True)
        probabilities = np.array([pooling.pool_scores(bag, kept) for kept in kept_masks])
        stages.append(pooling.select_stage(probabilities)[mask_indices])
    return float(thresholds[_find_best_prediction(list(np.transpose(stages)), truth)])


def search_soft_parameters(
    bags: Sequence[Scores],
    truth: Ints,
    measure: Measure,
    logit_floor: Floats,
    initial: UbixParameters,
    pooling: VolumePooling,
) -> UbixParameters:
    """Return `initial` with the best δ and γ for soft UBIX."""
    logits, logit_floor = stack_bags([bag.logits for bag in bags]), logit_floor.astype(np.float32)
    if pooling.is_ordinal:  # Ordinal pooling averages the members first, so their mean is equivalent and faster.
        logits = ordinal.convert_to_logits(softmax(logits).mean(axis=-2, keepdims=True))
    scores, uncertainty = Scores.from_logits(logits), stack_bags([bag.compute_uncertainty(measure) for bag in bags])

    def predict_stages(parameters: UbixParameters) -> Ints:
        weights = ubix.compute_soft_weights(uncertainty, parameters)
        return pooling.select_stage(pooling.pool_logits(pooling.apply_soft_ubix(scores, weights, logit_floor).logits))

    grid = [
        replace(initial, delta=float(delta), gamma=round(float(gamma), 2)) for delta, gamma in product(DELTAS, GAMMAS)
    ]
    return grid[_find_best_prediction([*map(predict_stages, grid)], truth)]


def stack_bags(bags: Sequence[Floats]) -> Floats:
    """Stack bags of unequal length as float32, padding each with its own rows, which leaves its maximum unchanged."""
    indices = np.arange(max(map(len, bags)))
    return np.array([bag[indices % len(bag)] for bag in bags], np.float32)


def _find_best_prediction(predictions: Sequence[Ints], truth: Ints) -> int:
    return int(np.nan_to_num([compute_kappa(truth, predicted) for predicted in predictions]).argmax())
