"""Evaluates the staging of single B-scans, and the exclusion of corrupted ones."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ubix_engine import Finding
from ubix_engine.arrays import Floats, Ints, Mask
from ubix_engine.staging.findings import is_neovascular
from ubix_training.calibration.scored_split import ORIGINAL_VIEW, ScoredSplit
from ubix_training.evaluation.bootstrap import Bootstrap
from ubix_training.evaluation.model_under_test import ModelUnderTest
from ubix_training.evaluation.results import BScanStaging, Detection, Estimates, StageAgreement
from ubix_training.evaluation.untaught_artifacts import UNTAUGHT_ARTIFACTS
from ubix_training.metrics import (
    compute_auc,
    compute_calibration_error,
    compute_confusion_matrix,
    compute_kappa,
    compute_reliability_curve,
    compute_xie_beni,
)
from ubix_training.synthesis.artifacts import PAPER_ARTIFACTS, PARTIAL_ARTIFACT_KINDS

PAPER_VIEWS = {kind: f"paper's {kind}" for kind in PAPER_ARTIFACTS}
"""The view name of each of the paper's artifacts."""
_MIN_EXCLUDED_WIDTH_FRACTION = 0.25


def evaluate_staging(tested: ModelUnderTest, split: ScoredSplit) -> dict[str, BScanStaging]:
    """Return the results for each source of single B-scans, and for "all"; empty if `split` holds only volumes."""
    is_single = np.bincount(split.case_indices)[split.case_indices] == 1
    if not is_single.any():
        return {}
    summaries = []
    for row in split.get_rows(ORIGINAL_VIEW)[0, is_single]:
        analysis = tested.analyze_bag(split, row[None])
        [probabilities] = tested.predict_probabilities([analysis], tested.default_settings)
        is_advanced = is_neovascular(analysis.staging) or Finding.ATROPHY in analysis.findings
        summaries.append((probabilities, is_advanced, Finding.OTHER_DISEASE in analysis.findings))
    probabilities, advanced, flagged = map(np.array, zip(*summaries, strict=True))
    stages = tested.select_stages(probabilities)
    cases = [split.cases[index] for index in split.case_indices[is_single]]
    truth, patients, healthy, oedema = (
        split.get_case_attribute(name)[is_single] for name in ("stage", "patient", "healthy", "oedema")
    )
    rates = {
        "Healthy, staged as no AMD": (stages == 0, healthy),
        "Lowest stage of AMD, staged as AMD": (stages > 0, truth == 1),
        "Highest stage, called neovascular or atrophic": (advanced, truth == probabilities.shape[1] - 1),
        "Oedema, flagged as another disease": (flagged, oedema),
    }

    def evaluate_group(group: Mask) -> BScanStaging:
        bootstrap = Bootstrap(patients[group])
        return BScanStaging(
            **evaluate_agreement(truth[group], probabilities[group], stages[group], bootstrap),
            rates={
                name: bootstrap.estimate_fraction(hits[group], subset[group]) for name, (hits, subset) in rates.items()
            },
        )

    # Only the images that ``--kermany`` adds have absolute paths.
    sources = np.array([case.scanner + (", larger set" if Path(case.path).is_absolute() else "") for case in cases])
    groups = {name: sources == name for name in np.unique(sources).tolist() if name}
    return {name: evaluate_group(group) for name, group in (groups | {"all": np.ones(len(cases), bool)}).items()}


def find_excluded_bscans(tested: ModelUnderTest, split: ScoredSplit, view_name: str) -> Mask:
    """Return the B-scans that are excluded in the named view: entirely, or for a partial artifact in part."""
    rows = split.get_rows(view_name)[0]
    excluded = tested.find_excluded_rows(split)[rows]
    if view_name in (*PARTIAL_ARTIFACT_KINDS, PAPER_VIEWS["shadow"]) and tested.model.preprocessing.is_flat:
        excluded |= split.outputs.select_bscans(rows).artifact_fraction >= _MIN_EXCLUDED_WIDTH_FRACTION
    return np.asarray(excluded)


def evaluate_exclusion(tested: ModelUnderTest, clean_split: ScoredSplit, corrupted_split: ScoredSplit) -> Estimates:
    """Return the excluded fraction of the clean B-scans, and of those with each artifact kind."""
    bootstrap, healthy = Bootstrap(clean_split.get_case_attribute("patient")), clean_split.get_case_attribute("healthy")
    excluded = find_excluded_bscans(tested, clean_split, ORIGINAL_VIEW)
    results = {
        "clean, healthy": bootstrap.estimate_fraction(excluded, healthy),
        "clean, diseased": bootstrap.estimate_fraction(excluded, ~healthy),
    }
    bootstrap = Bootstrap(corrupted_split.get_case_attribute("patient"))
    view_names_by_group = {
        "all taught kinds": tested.model.artifact_kinds,
        "all of the paper's kinds": tuple(PAPER_VIEWS.values()),
        "all untaught kinds": tuple(UNTAUGHT_ARTIFACTS),
    }
    for group, view_names in view_names_by_group.items():
        if masks := {name: find_excluded_bscans(tested, corrupted_split, name) for name in view_names}:
            results[group] = bootstrap.estimate_statistic(partial(_average_masks, np.array([*masks.values()])))
            results |= {name: bootstrap.estimate_fraction(mask) for name, mask in masks.items()}
    return results


def evaluate_quality_checks(tested: ModelUnderTest, split: ScoredSplit) -> Estimates:
    """Return :func:`evaluate_exclusion` with the ensemble's artifact output ignored; empty without such checks.

    The remaining checks are fitted on clean B-scans, so this shows what is excluded without having been taught.
    """
    calibration = tested.model.calibration
    if not calibration.confidence_thresholds:
        return {}
    scores = replace(split.scores, artifact=split.outputs.score_image_quality(calibration))
    split = replace(split, outputs=replace(split.outputs, scores=scores))
    return evaluate_exclusion(tested, split, split)


def evaluate_separation(tested: ModelUnderTest, split: ScoredSplit) -> dict[str, dict[str, Estimates]]:
    """Return, by measure and by paper artifact, how well the measure separates corrupted from clean B-scans."""
    rows, corrupted = split.get_rows(ORIGINAL_VIEW, *PAPER_VIEWS.values()), np.repeat([False, True], len(split))
    bootstrap = Bootstrap(np.tile(split.get_case_attribute("patient"), 2))

    def estimate_separation(values: Floats) -> Estimates:
        return {
            "auc": bootstrap.estimate_statistic(lambda indices: compute_auc(corrupted[indices], values[indices])),
            "xie_beni": bootstrap.estimate_statistic(
                lambda indices: compute_xie_beni(corrupted[indices], values[indices])
            ),
        }

    results = {}
    for measure in tested.model.measures:
        clean_values, *corrupted_values = split.scores.compute_uncertainty(measure)[rows]
        results[measure.value] = {
            kind: estimate_separation(np.concatenate([clean_values, values]))
            for kind, values in zip(PAPER_VIEWS, corrupted_values, strict=True)
        }
    return results


def evaluate_agreement(truth: Ints, probabilities: Floats, predicted: Ints, bootstrap: Bootstrap) -> StageAgreement:
    """Compare the `predicted` stages and their (sample, stage) `probabilities` with `truth`."""
    stage_count, estimate = probabilities.shape[1], bootstrap.estimate_statistic
    detection = evaluate_detection(truth > 0, probabilities, predicted, bootstrap)
    detection["kappa"] = estimate(lambda indices: compute_kappa(truth[indices], predicted[indices], quadratic=False))
    return StageAgreement(
        **detection,
        kappa_w=estimate(lambda indices: compute_kappa(truth[indices], predicted[indices])),
        recall=[bootstrap.estimate_fraction(predicted == stage, truth == stage) for stage in range(stage_count)],
        confusion=compute_confusion_matrix(truth, predicted, stage_count).tolist(),
        ece=estimate(lambda indices: compute_calibration_error(truth[indices], probabilities[indices])),
        reliability=[values.tolist() for values in compute_reliability_curve(truth, probabilities)],
    )


def evaluate_detection(diseased: Mask, probabilities: Floats, predicted: Ints, bootstrap: Bootstrap) -> Detection:
    """Compare `predicted > 0`, and the probability of any stage above 0, with `diseased`."""
    positive, estimate = predicted > 0, bootstrap.estimate_statistic
    return Detection(
        count=len(diseased),
        auc=estimate(lambda indices: compute_auc(diseased[indices], -probabilities[indices, 0])),
        kappa=estimate(lambda indices: compute_kappa(diseased[indices].astype(int), positive[indices].astype(int))),
        sensitivity=bootstrap.estimate_fraction(positive, diseased),
        specificity=bootstrap.estimate_fraction(~positive, ~diseased),
    )


def _average_masks(masks: Mask, bscan_indices: Ints) -> float:
    return float(masks[:, bscan_indices].mean())
