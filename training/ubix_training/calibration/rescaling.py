"""Maximum-likelihood fits of the temperature, the bias and the anchor of the logits."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from ubix_engine.arrays import Floats, Ints
from ubix_engine.model.scores import Scores
from ubix_engine.model.uncertainty import softmax
from ubix_engine.staging.pooling import VolumePooling
from ubix_training.calibration.grid_search import stack_bags
from ubix_training.metrics import compute_balanced_log_loss, compute_log_loss


class Rescaling(NamedTuple):
    """The arguments of :meth:`ubix_engine.model.scores.Scores.rescale_logits`."""

    temperature: float
    anchor: tuple[float, ...]
    bias: tuple[float, ...] = ()


class LabelledLogits(NamedTuple):
    """The (view, B-scan, member, stage) `logits` of B-scans that have their own labels, and the (B-scan,) `truth`."""

    logits: Floats
    truth: Ints

    def compute_loss(self, temperature: float, bias: Floats) -> float:
        """Return the class-balanced log loss over all views."""
        probabilities = softmax((self.logits + bias) / temperature).mean(axis=2)
        return compute_balanced_log_loss(np.tile(self.truth, len(probabilities)), np.concatenate(probabilities))


def fit_bias(bscans: LabelledLogits) -> tuple[float, ...]:
    """Return the bias of each stage, under a standard normal prior; empty if a stage has no B-scan."""
    stage_count = bscans.logits.shape[-1]
    if len(np.unique(bscans.truth)) < stage_count:
        return ()
    l2_weight = 0.5 / len(bscans.truth)
    bias = _minimize_loss(lambda bias: bscans.compute_loss(1, np.append(0, bias)), stage_count - 1, l2_weight)
    return (0.0, *bias.tolist())


def fit_anchor(bags: Sequence[Scores], truth: Ints, pooling: VolumePooling, use_anchor: bool) -> Rescaling:
    """Fit the temperature to the labels of `bags`, and with `use_anchor` the anchor, which needs max pooling."""
    scores = Scores.from_logits(_stack_logits(bags, pooling))

    def create_rescaling(parameters: Floats) -> Rescaling:
        anchor = parameters[1:] if use_anchor else np.zeros(len(parameters) - 1)
        return Rescaling(float(np.exp(parameters[0])), tuple(anchor.tolist()))

    def compute_loss(parameters: Floats) -> float:
        return compute_log_loss(truth, pooling.pool_logits(scores.rescale_logits(*create_rescaling(parameters)).logits))

    return create_rescaling(_minimize_loss(compute_loss, 1 + scores.logits.shape[-1], 0.01))


def fit_ordinal(bags: Sequence[Scores], truth: Ints, bscans: LabelledLogits | None) -> Rescaling:
    """Fit the temperature and the bias to `bags` and single `bscans` jointly.

    Under ordinal pooling one false positive sets the stage, so the bags call for a lower bias than single B-scans do.
    """
    pooling = VolumePooling("ordinal")
    logits = _stack_logits(bags, pooling)

    def compute_loss(parameters: Floats) -> float:
        temperature, bias = float(np.exp(parameters[0])), np.append(0, parameters[1:])
        bag_loss = compute_log_loss(truth, pooling.pool_logits((logits + bias) / temperature))
        return bag_loss + (bscans.compute_loss(temperature, bias) if bscans else bag_loss)

    parameters = _minimize_loss(compute_loss, logits.shape[-1], 0.004)
    return Rescaling(float(np.exp(parameters[0])), (0.0,) * len(parameters), (0.0, *parameters[1:].tolist()))


def _stack_logits(bags: Sequence[Scores], pooling: VolumePooling) -> Floats:
    return stack_bags([pooling.get_logits(bag, np.ones(len(bag.logits), bool)) for bag in bags])


def _minimize_loss(compute_loss: Callable[[Floats], float], parameter_count: int, l2_weight: float) -> Floats:
    result = minimize(
        lambda parameters: compute_loss(parameters) + l2_weight * parameters @ parameters,
        np.zeros(parameter_count),
        method="L-BFGS-B",
        options={"eps": 1e-3, "maxiter": 25},
    )
    return np.asarray(result.x)
