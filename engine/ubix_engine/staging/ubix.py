"""Max pooling and Uncertainty-Based Instance eXclusion, as in de Vente et al. (2024), section 3.3.

Logits have the shape (..., B-scan, member, stage), and uncertainties and weights (..., B-scan).
"""

import numpy as np

from ubix_engine.arrays import Floats, Mask
from ubix_engine.model.calibration import UbixParameters
from ubix_engine.model.uncertainty import sigmoid, softmax


def pool_logits(logits: Floats) -> Floats:
    """Return the volume's probabilities: the members' mean softmax of their maximum logits over B-scans."""
    return np.asarray(softmax(logits.max(axis=-3)).mean(axis=-2))


def exclude_logits(logits: Floats, excluded: Mask) -> Floats:
    """Apply hard UBIX: set the logits of the `excluded` B-scans to -inf."""
    return np.where(excluded[..., None, None], -np.inf, logits)


def compute_soft_weights(uncertainty: Floats, parameters: UbixParameters) -> Floats:
    """Return 1 / (1 + e^(δ (U - midpoint)))."""
    return sigmoid(-parameters.delta * (uncertainty - parameters.midpoint))


def suppress_logits(logits: Floats, weights: Floats, logit_floor: Floats) -> Floats:
    """Apply soft UBIX: interpolate from `logit_floor` (h_min) at weight 0 to `logits` at weight 1."""
    return np.asarray((logits - logit_floor) * weights[..., None, None] + logit_floor)


def exceeds_threshold(uncertainty: Floats, threshold: float) -> Mask:
    """Return U > τ, which is true for NaN."""
    return ~(uncertainty <= threshold)
