"""Metrics of agreement, ranking and calibration. `truth` and `predicted` are (sample,) stage indices."""

import numpy as np
from scipy.stats import rankdata

from ubix_engine import agreement
from ubix_engine.arrays import Floats, Ints, Mask


def compute_confusion_matrix(truth: Ints, predicted: Ints, stage_count: int) -> Ints:
    """Return the (true stage, predicted stage) counts."""
    return np.bincount(truth * stage_count + predicted, minlength=stage_count**2).reshape(stage_count, stage_count)


def compute_kappa(truth: Ints, predicted: Ints, quadratic: bool = True) -> float:
    """Return :func:`ubix_engine.agreement.compute_kappa` of the confusion matrix of two label arrays."""
    stage_count = int(max(truth.max(), predicted.max())) + 1
    return agreement.compute_kappa(compute_confusion_matrix(truth, predicted, stage_count), quadratic=quadratic)


def compute_auc(positive: Mask, score: Floats) -> float:
    """Return the area under the ROC curve, with ties counted as a half; NaN if either class is empty."""
    positive_count, negative_count = int(positive.sum()), int((~positive).sum())
    if not positive_count or not negative_count:
        return np.nan
    u_statistic = rankdata(score)[positive].sum() - positive_count * (positive_count + 1) / 2
    return float(u_statistic / (positive_count * negative_count))


def compute_xie_beni(positive: Mask, score: Floats) -> float:
    """Return the within-class mean squared deviation over the squared distance of the class means; lower is better."""
    positive_mean, negative_mean = score[positive].mean(), score[~positive].mean()
    if positive_mean == negative_mean:
        return np.inf
    deviations = score - np.where(positive, positive_mean, negative_mean)
    return float(np.mean(deviations**2) / (positive_mean - negative_mean) ** 2)


def compute_reliability_curve(truth: Ints, probabilities: Floats, bin_count: int = 10) -> tuple[Floats, Floats, Ints]:
    """Return the mean confidence, the accuracy and the sample count of each non-empty bin of the top probability."""
    confidence = probabilities.max(axis=1)
    bin_indices = np.minimum((confidence * bin_count).astype(int), bin_count - 1)
    counts = np.bincount(bin_indices, minlength=bin_count)
    mean_confidence, accuracy = (
        np.bincount(bin_indices, values, bin_count)[counts > 0] / counts[counts > 0]
        for values in (confidence, probabilities.argmax(axis=1) == truth)
    )
    return mean_confidence, accuracy, counts[counts > 0]


def compute_calibration_error(truth: Ints, probabilities: Floats) -> float:
    """Return the expected calibration error (ECE) over ten equal bins."""
    confidence, accuracy, counts = compute_reliability_curve(truth, probabilities)
    return float(np.average(np.abs(confidence - accuracy), weights=counts))


def compute_log_loss(truth: Ints, probabilities: Floats) -> float:
    """Return the mean negative log-likelihood of `truth` under the (sample, stage) `probabilities`."""
    return float(-np.log(probabilities[np.arange(len(truth)), truth] + 1e-6).mean())


def compute_balanced_log_loss(truth: Ints, probabilities: Floats) -> float:
    """Return the log loss with equal weight for each stage that occurs in `truth`."""
    masks = (truth == stage for stage in np.unique(truth))
    return float(np.mean([compute_log_loss(truth[mask], probabilities[mask]) for mask in masks]))
