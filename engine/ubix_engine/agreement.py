"""Inter-rater agreement."""

import numpy as np

from ubix_engine.arrays import Ints


def compute_kappa(confusion_matrix: Ints, *, quadratic: bool = True) -> float:
    """Return Cohen's κ for a square matrix of counts, or NaN if chance alone gives complete agreement.

    With `quadratic`, a disagreement is weighted by the squared distance between the two stage indices.
    """
    stage_indices = np.arange(len(confusion_matrix))
    squared_distances = np.subtract.outer(stage_indices, stage_indices) ** 2
    weights = squared_distances if quadratic else squared_distances > 0
    expected = (weights * np.outer(confusion_matrix.sum(axis=1), confusion_matrix.sum(axis=0))).sum()
    return float(1 - (weights * confusion_matrix).sum() * confusion_matrix.sum() / expected) if expected else np.nan
