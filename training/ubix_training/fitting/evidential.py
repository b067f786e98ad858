"""Evidential learning with the Fisher loss (Deng et al., 2023), and MIREL's instance loss (Liu and Ji, 2024).

``z`` is the logarithm of the evidence for each stage, so the Dirichlet is α = e^z + 1, and S = Σα.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import hardtanh, one_hot

from ubix_training.mil_config import MilConfig
from ubix_training.models.pooling import mask_padding


class FisherLossTerms(NamedTuple):
    """The expected squared error, the Fisher determinant, the KL divergence and the evidence regulariser."""

    fit: Tensor
    determinant: Tensor
    divergence: Tensor
    regulariser: Tensor


def compute_log_evidence(logits: Tensor) -> Tensor:
    """Return ``z``: the ``logits`` clipped to ±10."""
    return hardtanh(logits, -10, 10)  # a clamp, in the form that exports


def compute_log_alpha(z: Tensor) -> Tensor:
    """Return log α, whose softmax is the Dirichlet's mean, α / S."""
    return (z.exp() + 1).log()


def compute_vacuity(z: Tensor) -> Tensor:
    """Return C / S for C stages: 1 without evidence, and near 0 with much."""
    return z.shape[-1] / (z.exp() + 1).sum(-1)


def compute_fisher_terms(z: Tensor, stage: Tensor) -> FisherLossTerms:
    """Return the terms for each Dirichlet in ``z`` (..., stage), given its true ``stage``.

    They are computed in double precision, because the evidence can reach e^20.
    """
    z, target = z.double(), one_hot(stage, z.shape[-1])
    alpha = z.exp() + 1
    total = alpha.sum(-1, keepdim=True)
    p, information = alpha / total, alpha.polygamma(1)
    remainder = (1 - (total.polygamma(1) / information).sum(-1)).clamp(min=1e-15)
    return FisherLossTerms(
        (information * ((target - p).square() + p * (1 - p) / (total + 1))).sum(-1),
        -information.log().sum(-1) - remainder.log(),
        _compute_kl_from_uniform(alpha.where(target == 0, 1)),
        -compute_vacuity(z) * (z * target).sum(-1),
    )


def compute_dirichlet_loss(z: Tensor, stage: Tensor, method: MilConfig, ramp: float) -> Tensor:
    """Return the loss of each Dirichlet in ``z``. ``ramp``, from 0 to 1, weights the penalty on wrong evidence."""
    fit, determinant, divergence, regulariser = compute_fisher_terms(z, stage)
    return (fit + method.fisher * determinant + ramp * divergence + regulariser).float()


def compute_instance_loss(
    teacher: Tensor, z: Tensor, mask: Tensor, stage: Tensor, method: MilConfig, ramp: float
) -> Tensor:
    """Return each bag's loss, from the log-evidence (bag, instance, stage) of the bag head (``teacher``) and of ``z``.

    In a healthy bag, every instance is healthy. In any other, the instances are weighted by the teacher's probability
    of the bag's stage and pooled into one witness, and evidence for a more severe stage is penalised. With two stages,
    this is MIREL as published.
    """
    instance_weights, label = mask / mask.sum(1, keepdim=True), stage[:, None].expand_as(mask)
    healthy = (instance_weights * compute_dirichlet_loss(z, torch.zeros_like(label), method, ramp)).sum(1)
    belief = compute_log_alpha(teacher.detach()).log_softmax(2).gather(2, label[..., None])
    weights = mask_padding(method.witness_power * belief, mask).softmax(1)
    witness = compute_dirichlet_loss((weights * z.exp()).sum(1).log(), stage, method, ramp)
    worse = torch.arange(z.shape[2], device=z.device) > label[..., None]
    ceiling = (instance_weights * _compute_kl_from_uniform((z.double().exp() + 1).where(worse, 1)).float()).sum(1)
    return healthy.where(stage == 0, witness + ramp * ceiling)


def _compute_kl_from_uniform(beta: Tensor) -> Tensor:
    """KL(Dir(β) ‖ Dir(1))."""
    total = beta.sum(-1, keepdim=True)
    each = (beta - 1) * (beta.digamma() - total.digamma()) - beta.lgamma()
    return total[..., 0].lgamma() - math.lgamma(beta.shape[-1]) + each.sum(-1)
