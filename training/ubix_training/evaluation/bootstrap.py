"""Confidence intervals and paired tests by a cluster bootstrap over patients."""

from collections.abc import Callable
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from ubix_engine.arrays import Floats, Ints, Mask

type Statistic = Callable[[Ints], float]
"""A function of the indices of the resampled items."""
RESAMPLE_COUNT = 1000


class Estimate(TypedDict):
    """A value and the bounds of its 95% interval."""

    value: float
    low: float
    high: float


class Bootstrap:
    """A fixed, seeded set of resamples. `patients` gives the patient of each item."""

    def __init__(self, patients: NDArray[Any], resample_count: int = RESAMPLE_COUNT) -> None:
        unique_patients, patient_indices = np.unique(patients, return_inverse=True)
        patient_count, rng = len(unique_patients), np.random.default_rng(0)
        multiplicities = rng.multinomial(patient_count, np.full(patient_count, 1 / patient_count), resample_count)
        self._all_indices = np.arange(len(patients))
        self._resamples = [np.repeat(self._all_indices, counts[patient_indices]) for counts in multiplicities]

    def estimate_statistic(self, statistic: Statistic) -> Estimate:
        """Return `statistic` of all items, with its 95% percentile interval."""
        values = self._evaluate_resamples(statistic)
        low, high = np.percentile(values, [2.5, 97.5]) if len(values) else (np.nan, np.nan)
        return Estimate(value=float(statistic(self._all_indices)), low=float(low), high=float(high))

    def estimate_fraction(self, positive: Mask, subset: Mask | None = None) -> Estimate:
        """Return the fraction of `subset`, by default all items, that is `positive`."""
        included = np.ones(len(positive), bool) if subset is None else subset

        def compute_fraction(indices: Ints) -> float:
            selected = indices[included[indices]]
            return np.count_nonzero(positive[selected]) / len(selected) if len(selected) else np.nan

        return self.estimate_statistic(compute_fraction)

    def compute_p_value(self, difference: Statistic, comparison_count: int) -> float:
        """Return the two-sided, Bonferroni-corrected p-value of the hypothesis that `difference` is zero."""
        values = self._evaluate_resamples(difference)
        tail_count = min((values <= 0).sum(), (values >= 0).sum())
        return min(1.0, float(comparison_count * 2 * (tail_count + 1) / (len(values) + 1)))

    def _evaluate_resamples(self, statistic: Statistic) -> Floats:
        values = np.array([statistic(indices) for indices in self._resamples])
        return np.asarray(values[np.isfinite(values)])
