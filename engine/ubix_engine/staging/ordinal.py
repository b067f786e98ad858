"""Ordinal pooling: a volume has reached a stage if any of its B-scans has.

In every array of probabilities, the last axis is the stage and the one before it is the B-scan.
"""

from functools import cached_property

import numpy as np

from ubix_engine.arrays import Floats, Ints
from ubix_engine.model.scores import Scores
from ubix_engine.model.uncertainty import softmax

MIN_STATED_PROBABILITY = 0.2
"""A less probable stage is never stated, and a stage this probable is named as a competing stage."""
_MIN_PROBABILITY = 1e-12


class OrdinalScores(Scores):
    """Scores whose per-B-scan stages are selected by the same rule as the volume's."""

    @cached_property
    def stages(self) -> Ints:
        """(B-scan,): see :func:`select_stage`."""
        return select_stage(self.probabilities)


def compute_exceedance(probabilities: Floats) -> Floats:
    """Return, for each stage, the probability of that stage or a higher one."""
    return probabilities[..., ::-1].cumsum(axis=-1)[..., ::-1]


def pool_probabilities(probabilities: Floats) -> Floats:
    """Pool (..., B-scan, stage) to (..., stage), by the maximum exceedance probability of each stage."""
    return np.asarray(np.maximum(-np.diff(compute_exceedance(probabilities).max(axis=-2), append=0), 0))


def select_stage(probabilities: Floats) -> Ints:
    """Return the median stage, which unlike the mode does not decrease when a B-scan is added.

    The median of a bimodal distribution can be an improbable stage between the modes. The result is then the nearest
    stage that has `MIN_STATED_PROBABILITY`, and the higher one of two that are equally near.
    """
    median = (compute_exceedance(probabilities)[..., 1:] >= 0.5).sum(axis=-1, keepdims=True)
    is_eligible = probabilities >= np.minimum(MIN_STATED_PROBABILITY, probabilities.max(axis=-1, keepdims=True))
    distances = np.abs(np.arange(probabilities.shape[-1]) - median - 0.25)
    return np.asarray(np.where(is_eligible, distances, np.inf).argmin(axis=-1))


def suppress_logits(logits: Floats, weights: Floats) -> Floats:
    """Apply soft UBIX to (B-scan, member, stage): move 1 - `weights` of the probability to the healthiest stage."""
    probabilities = softmax(logits) * weights[..., None, None]
    probabilities[..., 0] += 1 - weights[..., None]
    return convert_to_logits(probabilities)


def convert_to_logits(probabilities: Floats) -> Floats:
    """Return finite logits whose softmax is `probabilities`."""
    return np.asarray(np.log(np.maximum(probabilities, _MIN_PROBABILITY)))
