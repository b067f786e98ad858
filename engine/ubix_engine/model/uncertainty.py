"""Per-B-scan uncertainty measures: those of de Vente et al. (2024), section 3.2, and two learned ones.

Each formula takes probabilities of shape (..., member, stage) and returns (...). Higher is less certain, and logarithms
are natural.
"""

from collections.abc import Callable
from enum import StrEnum

import numpy as np

from ubix_engine.arrays import Floats


class Measure(StrEnum):
    """An uncertainty measure. The values are stored in bundles and records."""

    ARTIFACT = "artifact"
    ORDINAL_ENTROPY = "ordinal_entropy"
    ENTROPY = "entropy"
    ORDINAL_VARIANCE = "ordinal_variance"
    VARIANCE = "variance"
    MAX_PROBABILITY = "max_probability"
    MAX_LOGIT = "max_logit"
    VACUITY = "vacuity"

    @property
    def label(self) -> str:
        """The name that the window shows."""
        descriptive_labels = {
            Measure.ARTIFACT: "Artifact score",
            Measure.MAX_PROBABILITY: "Negated top probability",
            Measure.MAX_LOGIT: "Negated top logit",
        }
        return descriptive_labels.get(self, self.replace("_", " ").capitalize())


def softmax(logits: Floats) -> Floats:
    """Return the softmax of `logits` along the last axis."""
    exponentials = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(exponentials / exponentials.sum(axis=-1, keepdims=True))


def sigmoid(log_odds: Floats) -> Floats:
    """Return 1 / (1 + e^-log_odds), without overflow."""
    return np.asarray(0.5 + 0.5 * np.tanh(log_odds / 2))


def compute_max_probability(probabilities: Floats) -> Floats:
    """Return the negated maximum of the members' mean probabilities."""
    return np.asarray(-probabilities.mean(axis=-2).max(axis=-1))


def compute_variance(probabilities: Floats) -> Floats:
    """Return the variance among members, averaged over stages."""
    return np.asarray(probabilities.var(axis=-2).mean(axis=-1))


def compute_entropy(probabilities: Floats) -> Floats:
    """Return the entropy of the members' mean probabilities."""
    return _sum_entropy_terms(probabilities.mean(axis=-2))


def compute_ordinal_variance(probabilities: Floats) -> Floats:
    """Return the variance among members of the expected stage."""
    return np.asarray((probabilities * np.arange(probabilities.shape[-1])).sum(axis=-1).var(axis=-1))


def compute_ordinal_entropy(probabilities: Floats) -> Floats:
    """Return the binary entropy of P(stage <= c), summed over c."""
    cumulative = probabilities.mean(axis=-2).cumsum(axis=-1)[..., :-1]
    return _sum_entropy_terms(cumulative) + _sum_entropy_terms(1 - cumulative)


def _sum_entropy_terms(probabilities: Floats) -> Floats:
    return np.asarray(-(probabilities * np.log(np.where(probabilities > 0, probabilities, 1))).sum(axis=-1))


UNCERTAINTY_FORMULAS: dict[Measure, Callable[[Floats], Floats]] = {
    Measure.ORDINAL_ENTROPY: compute_ordinal_entropy,
    Measure.ENTROPY: compute_entropy,
    Measure.ORDINAL_VARIANCE: compute_ordinal_variance,
    Measure.VARIANCE: compute_variance,
    Measure.MAX_PROBABILITY: compute_max_probability,
}
