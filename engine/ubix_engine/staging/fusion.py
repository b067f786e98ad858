"""Combines the ensemble's class probabilities with the measurements of each B-scan.

The model is a continuation-ratio regression. It has three logistic steps, P(neovascular), P(atrophy | not neovascular)
and P(drusen | neither), each on the ensemble's own log-odds and on measurement features. No coefficient is negative,
so a larger lesion never lowers the probability of its class or a higher one, and no class gets a probability of zero.
"""

from collections.abc import Mapping
from enum import IntEnum

import numpy as np

from ubix_engine.anatomy.layers import Fluid
from ubix_engine.anatomy.retinal_maps import RetinalMaps
from ubix_engine.arrays import Floats
from ubix_engine.model.calibration import Fusion, FusionStep
from ubix_engine.model.uncertainty import sigmoid

_HEIGHT_UNIT_UM = 20.0
_FLUID_FEATURES = {"intraretinal_fluid": Fluid.INTRARETINAL, "subretinal_fluid": Fluid.SUBRETINAL}


class LesionClass(IntEnum):
    """The classes of an ensemble whose outputs are mapped to the CIRCL stages."""

    NONE = 0
    DRUSEN = 1
    ATROPHY = 2
    NEOVASCULAR = 3


def compute_features(maps: RetinalMaps) -> dict[str, Floats]:
    """Return the (B-scan,) measurement features by name. Each is 0 where its lesion is absent.

    Sizes are heights, so that an unknown lateral spacing does not affect them.
    """
    heights_um = {
        name: maps.fluid_height_um[kind].max(
            axis=1, where=maps.included_mask & (maps.fluid_height_um[kind] > 0), initial=0
        )
        for name, kind in _FLUID_FEATURES.items()
    }
    heights_um["rpe_elevation"] = maps.druse_height_um
    features = {name: np.log1p(height_um / _HEIGHT_UNIT_UM) for name, height_um in heights_um.items()}
    return features | {"atrophy": maps.atrophy_mask.any(axis=1).astype(np.float64)}


def compute_step_log_odds(logits: Floats) -> Floats:
    """Convert (..., class) logits to the (step, ...) log-odds of the neovascular, atrophy and drusen steps."""
    lower_classes = np.logaddexp.accumulate(logits[..., :-1], axis=-1)
    return np.moveaxis(logits[..., 1:] - lower_classes, -1, 0)[::-1]


def discount_fluid(features: Mapping[str, Floats], other_disease: Floats) -> dict[str, Floats]:
    """Return `features` with each fluid scaled by the probability that no other disease explains it.

    `other_disease` is the ensemble's (B-scan,) score; NaN if the model has none.
    """
    weights = 1 - np.nan_to_num(other_disease)
    return {name: values * weights if name in _FLUID_FEATURES else values for name, values in features.items()}


def fuse_probabilities(step_log_odds: Floats, features: Mapping[str, Floats], fusion: Fusion) -> Floats:
    """Return (B-scan, member, class) probabilities from (step, B-scan, member) log-odds and (B-scan,) features."""
    neovascular = _apply_step(fusion.neovascular, step_log_odds[0], features)
    atrophy = (1 - neovascular) * _apply_step(fusion.atrophy, step_log_odds[1], features)
    remainder = 1 - neovascular - atrophy
    drusen = remainder * _apply_step(fusion.drusen, step_log_odds[2], features)
    return np.stack([remainder - drusen, drusen, atrophy, neovascular], axis=-1)


def _apply_step(step: FusionStep, log_odds: Floats, features: Mapping[str, Floats]) -> Floats:
    offsets = sum((weight * features[name] for name, weight in step.weights), np.full(len(log_odds), step.bias))
    return sigmoid(step.gain * log_odds + offsets[:, None])
