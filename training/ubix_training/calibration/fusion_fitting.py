"""Fits the combination of logits and measurements, and estimates the error of those measurements."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from ubix_engine.anatomy.postprocessing import postprocess_segmentations
from ubix_engine.anatomy.retinal_maps import RetinalMaps
from ubix_engine.arrays import Floats, Ints
from ubix_engine.model.calibration import Fusion, FusionStep, MeasurementError
from ubix_engine.staging.fusion import compute_features, compute_step_log_odds, fuse_probabilities
from ubix_engine.staging.ordinal import pool_probabilities
from ubix_engine.staging.outputs import NetworkOutputs
from ubix_engine.staging.stage_mapping import CENTRAL_RADIUS_UM, LARGE_HEIGHT_UM
from ubix_training.calibration.scored_split import PLACEHOLDER_DEPTH_UM, create_placeholder_volume
from ubix_training.metrics import compute_balanced_log_loss, compute_log_loss

_FEATURES_BY_STEP = (("subretinal_fluid", "intraretinal_fluid", "rpe_elevation"), ("atrophy",), ("rpe_elevation",))
_MIN_GAIN = 0.25
_L2_WEIGHT = 0.0005
_MIN_PAIR_COUNT = 20


def measure_bscans(outputs: NetworkOutputs) -> Iterator[RetinalMaps]:
    """Yield the maps of each B-scan of `outputs`, measured as a scan of its own."""
    volume = create_placeholder_volume(1)
    included_mask = np.ones((1, volume.pixels.shape[2]), bool)
    for segmentation in outputs.segmentations:
        anatomy = postprocess_segmentations([segmentation], volume, PLACEHOLDER_DEPTH_UM)
        yield RetinalMaps(anatomy, volume, included_mask)


def extract_features(outputs: NetworkOutputs) -> dict[str, Floats]:
    """Return the (B-scan,) fusion features of `outputs`, by name."""
    features = [compute_features(maps) for maps in measure_bscans(outputs)]
    return {name: np.concatenate([bscan_features[name] for bscan_features in features]) for name in features[0]}


def fit_fusion(
    logits: Floats,
    features: Mapping[str, Floats],
    bscan_truth: Ints | None,
    labelled_bags: tuple[Sequence[Ints], Ints] | None,
) -> Fusion:
    """Return the monotone fusion that minimizes the mean of the log losses of bags and of single B-scans.

    Parameters
    ----------
    logits, features
        The rescaled (B-scan, member, class) logits, and the (B-scan,) features by name.
    bscan_truth
        The class of each B-scan; None if only volumes are labelled.
    labelled_bags
        The B-scan indices and the class of each bag; None to fit single B-scans alone.
    """
    step_log_odds = compute_step_log_odds(logits)
    bags, bag_truth = labelled_bags or ((), None)
    bag_indices = np.array([np.resize(bag, max(map(len, bags))) for bag in bags])
    identity = np.concatenate([[1.0, 0.0] + [0.0] * len(names) for names in _FEATURES_BY_STEP])
    lower_bounds = np.concatenate([[_MIN_GAIN, -np.inf] + [0.0] * len(names) for names in _FEATURES_BY_STEP])

    def compute_loss(parameters: Floats) -> float:
        probabilities = fuse_probabilities(step_log_odds, features, _create_fusion(parameters)).mean(axis=1)
        losses = [] if bscan_truth is None else [compute_balanced_log_loss(bscan_truth, probabilities)]
        if bag_truth is not None:
            losses.append(compute_log_loss(bag_truth, pool_probabilities(probabilities[bag_indices])))
        return float(np.mean(losses)) + _L2_WEIGHT * float(np.square(parameters - identity).sum())

    bounds = [(lower, np.inf) for lower in lower_bounds]
    result = minimize(compute_loss, identity, method="L-BFGS-B", bounds=bounds, options={"eps": 1e-4, "maxiter": 60})
    return _create_fusion(result.x)


def estimate_measurement_error(original: NetworkOutputs, repeat: NetworkOutputs) -> MeasurementError:
    """Estimate the error from two outputs of the same B-scans, which differ in signal and noise but not in geometry.

    This is a repeatability, so it omits any systematic error. A value with too few pairs keeps its default.
    """
    sizes_um = np.array([[*map(_get_sizes_um, measure_bscans(outputs))] for outputs in (original, repeat)])
    heights_um, distances_um = np.moveaxis(sizes_um, -1, 0)
    error = MeasurementError()
    is_near_cutoff = (heights_um > 0).all(axis=0) & (heights_um.mean(axis=0) < 2 * LARGE_HEIGHT_UM)
    if sd_um := _estimate_repeatability(heights_um[:, is_near_cutoff]):
        error = replace(error, druse_height_sd_um=sd_um)
    distances_um = distances_um[:, np.isfinite(distances_um).all(axis=0)]
    if sd_um := _estimate_repeatability(distances_um[:, distances_um.min(axis=0) > CENTRAL_RADIUS_UM / 5]):
        error = replace(error, atrophy_edge_sd_um=sd_um)
    if distances_um.shape[1] >= _MIN_PAIR_COUNT:
        error = replace(error, central_atrophy_fraction=float((distances_um <= CENTRAL_RADIUS_UM).mean()))
    return error


def _get_sizes_um(maps: RetinalMaps) -> tuple[float, float]:
    """Return the height of the highest RPE elevation, and the distance from the fovea to the nearest atrophy."""
    return float(maps.druse_height_um[0]), float(maps.fovea_distance_um.min(where=maps.atrophy_mask, initial=np.inf))


def _estimate_repeatability(pairs: Floats) -> float | None:
    """Return the standard deviation of one measurement from (2, pair) values, robustly: 68% lie within it."""
    if pairs.shape[1] < _MIN_PAIR_COUNT:
        return None
    return float(np.percentile(np.abs(pairs[0] - pairs[1]), 68.3) / np.sqrt(2))


def _create_fusion(parameters: Floats) -> Fusion:
    values = iter(parameters.tolist())
    steps = [
        FusionStep(gain=next(values), bias=next(values), weights=tuple((name, next(values)) for name in names))
        for names in _FEATURES_BY_STEP
    ]
    return Fusion(*steps)
