"""Evaluates the staging of volumes, on clean and corrupted bags assembled from the test split."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from ubix_engine.arrays import Floats, Ints, Mask
from ubix_engine.staging.flags import Flag
from ubix_engine.staging.volume_staging import VolumeStaging
from ubix_training.calibration.bag_assembly import BAG_SIZES, assemble_bag, corrupt_bag
from ubix_training.calibration.scored_split import ORIGINAL_VIEW, ScoredSplit
from ubix_training.data.dataset import LabelledScan
from ubix_training.evaluation.bootstrap import Bootstrap
from ubix_training.evaluation.bscans import PAPER_VIEWS, evaluate_agreement
from ubix_training.evaluation.model_under_test import SEED, ModelUnderTest
from ubix_training.evaluation.results import BagStaging, Estimates, Robustness
from ubix_training.metrics import compute_kappa

METHOD_LABELS = {"mil": "MIL", "hard": "Hard UBIX", "soft": "Soft UBIX"}
CORRUPTED_FRACTIONS = (0, 0.25, 0.5, 0.75, 1)
AUGMENTED_VIEWS = ("augmented 1", "augmented 2")
_MAX_BAG_COUNT = 600
_DRIFT_BAG_COUNT, _DRIFT_BAG_SIZES = 100, (25, 49, 128)
_BAG_SEED = SEED + 1  # The split's seed would reproduce the permutation that ordered its cases.


class _BagResult(NamedTuple):
    """What is retained of an analysis, whose maps would take too much memory for hundreds of bags."""

    probabilities_by_method: dict[str, Floats]
    flags: frozenset[Flag]


@dataclass(frozen=True)
class BagEvaluation:
    """One bag, of a size from `BAG_SIZES`, for each of up to 600 test cases."""

    tested: ModelUnderTest
    split: ScoredSplit
    cases: list[LabelledScan]
    bag_rows: list[Ints]
    clean_results: list[_BagResult]
    bootstrap: Bootstrap

    @classmethod
    def from_split(cls, tested: ModelUnderTest, split: ScoredSplit, wide: bool = False, mixed: bool = False) -> Self:
        """Assemble and analyse the bags. See :func:`assemble_bag` for `wide` and `mixed`."""
        rng, cases = np.random.default_rng(_BAG_SEED), split.cases[:_MAX_BAG_COUNT]
        bag_rows = [
            assemble_bag(split, index, rng.choice(BAG_SIZES), [ORIGINAL_VIEW], rng, wide, mixed)
            for index in range(len(cases))
        ]
        results = [_analyze_bag(tested, split, rows) for rows in bag_rows]
        return cls(tested, split, cases, bag_rows, results, Bootstrap(np.array([case.patient for case in cases])))

    @property
    def truth(self) -> Ints:
        """The stage of each bag."""
        return np.array([case.stage for case in self.cases])

    def evaluate_staging(self) -> BagStaging:
        """Evaluate the clean bags under hard UBIX."""
        probabilities = np.array([result.probabilities_by_method["hard"] for result in self.clean_results])
        agreement = evaluate_agreement(
            self.truth, probabilities, self.tested.select_stages(probabilities), self.bootstrap
        )
        return BagStaging(**agreement, errors=self._estimate_error_rates(self.clean_results))

    def evaluate_robustness(self) -> dict[str, Robustness]:
        """Reproduce the paper's Figure 6 for each of its artifacts, with paired tests when every bag is corrupted."""
        rng = np.random.default_rng(_BAG_SEED)
        quantiles = rng.permutation(len(self.cases)) / len(self.cases)
        return {kind: self._evaluate_artifact(view_name, quantiles, rng) for kind, view_name in PAPER_VIEWS.items()}

    def estimate_flag_rates(self) -> dict[str, Estimates]:
        """Return, by flag and by group of cases, the fraction of clean bags in which it is raised."""
        groups = {
            "healthy": np.array([case.healthy for case in self.cases]),
            "amd": self.truth > 0,
            "other_disease": np.array([case.other_disease for case in self.cases]),
            "oedema": np.array([case.oedema for case in self.cases]),
        }
        masks = {flag.value: np.array([flag in result.flags for result in self.clean_results]) for flag in Flag}
        masks["any"] = ~_find_unflagged(self.clean_results)
        return {
            flag: {name: self.bootstrap.estimate_fraction(mask, group) for name, group in groups.items()}
            for flag, mask in masks.items()
        }

    def _evaluate_artifact(self, view_name: str, quantiles: Floats, rng: np.random.Generator) -> Robustness:
        corrupted_bags = [corrupt_bag(self.split, rows, view_name, rng) for rows in self.bag_rows]
        results = [_analyze_bag(self.tested, self.split, rows, corrupted) for rows, corrupted in corrupted_bags]
        truth, estimate = self.truth, self.bootstrap.estimate_statistic
        methods = [method for method in METHOD_LABELS if method in results[0].probabilities_by_method]
        clean = {method: _get_stages(self.tested, self.clean_results, method) for method in methods}
        stages = {method: _get_stages(self.tested, results, method) for method in (*methods, "ideal")}
        mixtures = {
            method: [np.where(quantiles < fraction, stages[method], clean[method]) for fraction in CORRUPTED_FRACTIONS]
            for method in methods
        }
        gains = {
            method: partial(_compute_kappa_difference, truth, stages[method], stages["mil"])
            for method in methods
            if method != "mil"
        }
        return Robustness(
            kappa_w={
                method: [estimate(partial(_compute_resampled_kappa, truth, mixture)) for mixture in mixtures[method]]
                for method in methods
            },
            ideal=estimate(partial(_compute_resampled_kappa, truth, stages["ideal"])),
            loss=estimate(partial(_compute_kappa_difference, truth, clean["hard"], stages["hard"])),
            errors=self._estimate_error_rates(results),
            p_against_mil={
                method: self.bootstrap.compute_p_value(gain, len(PAPER_VIEWS) * len(gains))
                for method, gain in gains.items()
            },
        )

    def _estimate_error_rates(self, results: list[_BagResult]) -> dict[str, Estimates]:
        """Return the fractions staged too low and too high, among the bags for which that error is possible."""
        truth, stages, unflagged = self.truth, _get_stages(self.tested, results), _find_unflagged(results)
        errors = {"low": (stages < truth, truth > 0), "high": (stages > truth, truth < truth.max())}
        estimate = self.bootstrap.estimate_fraction
        return {
            direction: {"all": estimate(is_error, possible), "unflagged": estimate(is_error & unflagged, possible)}
            for direction, (is_error, possible) in errors.items()
        }


def evaluate_drift(tested: ModelUnderTest, split: ScoredSplit) -> dict[str, Estimates]:
    """Return, by bag size, the fraction of healthy bags that are staged as AMD."""
    rng, estimates = np.random.default_rng(_BAG_SEED), {}
    healthy_indices = [index for index, case in enumerate(split.cases) if case.healthy]
    if not healthy_indices:
        return {}
    indices = rng.choice(healthy_indices, min(_DRIFT_BAG_COUNT, 2 * len(healthy_indices))).tolist()
    bootstrap = Bootstrap(np.array([split.cases[index].patient for index in indices]))
    for size in _DRIFT_BAG_SIZES:
        original, augmented = (
            [_analyze_bag(tested, split, assemble_bag(split, index, size, view_names, rng)) for index in indices]
            for view_names in ([ORIGINAL_VIEW], [ORIGINAL_VIEW, *AUGMENTED_VIEWS])
        )
        false_positives = _get_stages(tested, augmented) > 0
        estimates[str(size)] = {
            "stored": bootstrap.estimate_fraction(_get_stages(tested, original) > 0),
            "augmented": bootstrap.estimate_fraction(false_positives),
            "augmented_unflagged": bootstrap.estimate_fraction(false_positives & _find_unflagged(augmented)),
        }
    return estimates


def _analyze_bag(tested: ModelUnderTest, split: ScoredSplit, rows: Ints, corrupted: Mask | None = None) -> _BagResult:
    """Analyse one bag by each method; with `corrupted`, also by "ideal", which excludes exactly those B-scans."""
    analysis = tested.analyze_bag(split, rows)
    probabilities = {"mil": analysis.mil.probabilities, "hard": (analysis.staging.pooled or analysis.mil).probabilities}
    if tested.model.allows_soft:
        # Both modes measure the same retina, so the maps are reused.
        soft_exclusion = analysis.with_settings(mode="soft").exclusion
        soft_prediction = VolumeStaging(soft_exclusion, analysis.survey, analysis.pooling).pooled
        probabilities["soft"] = (soft_prediction or analysis.mil).probabilities
    if corrupted is not None:
        probabilities["ideal"] = analysis.pooling.pool_scores(analysis.scores, ~corrupted | corrupted.all())
    merged = {method: tested.merge_stages(values) for method, values in probabilities.items()}
    return _BagResult(merged, frozenset(raised.flag for raised in analysis.triage.flags))


def _get_stages(tested: ModelUnderTest, results: list[_BagResult], method: str = "hard") -> Ints:
    return tested.select_stages(np.array([result.probabilities_by_method[method] for result in results]))


def _find_unflagged(results: list[_BagResult]) -> Mask:
    return np.array([not result.flags for result in results])


def _compute_resampled_kappa(truth: Ints, predicted: Ints, indices: Ints) -> float:
    return compute_kappa(truth[indices], predicted[indices])


def _compute_kappa_difference(truth: Ints, first: Ints, second: Ints, indices: Ints) -> float:
    return _compute_resampled_kappa(truth, first, indices) - _compute_resampled_kappa(truth, second, indices)
