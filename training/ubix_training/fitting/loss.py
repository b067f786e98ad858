"""The ensemble's losses. Each function returns weighted terms by name."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from ubix_training.fitting.evidential import compute_dirichlet_loss, compute_instance_loss, compute_log_evidence
from ubix_training.models.head import BagIndex, MilHead

UNLABELLED = -1


def compute_stage_losses(
    head: MilHead, features: Tensor, bags: BagIndex, ramp: float, labels: Tensor | None = None
) -> dict[str, Tensor]:
    """Return the losses on the stages of ``bags``, and on the instances' ``labels`` if they are given.

    ``features`` is (instance, feature). ``ramp`` weights the KL term of an evidential loss.
    """
    method, embeddings = head.method, head.embed(features)
    grouped = embeddings[bags.rows]
    pooled = head.pooling(grouped, bags.mask)
    terms = {"prior": head.pooling.compute_penalty(grouped, bags.mask, bags.stage)}
    if method.evidential:
        terms["bag"] = compute_dirichlet_loss(compute_log_evidence(pooled), bags.stage, method, ramp).mean()
    else:
        terms["bag"] = cross_entropy(pooled, bags.stage) * (1 if labels is None else 0.5)
    if labels is None and method.loss != "mirel":
        return terms

    instance_logits = head.compute_instance_logits(embeddings)
    if method.loss == "mirel":
        teacher, refined = (
            compute_log_evidence(instance_logits)[bags.rows],
            head.compute_instance_evidence(features, instance_logits)[bags.rows],
        )
        terms["instance"] = compute_instance_loss(teacher, refined, bags.mask, bags.stage, method, ramp).mean()
    if labels is not None:
        if method.evidential:
            instance_losses = compute_dirichlet_loss(
                compute_log_evidence(instance_logits), labels.clamp(min=0), method, ramp
            )
        else:
            instance_losses = cross_entropy(
                instance_logits, labels.clamp(min=0), label_smoothing=0.03, reduction="none"
            )
        terms["bscan"] = (instance_losses * (labels != UNLABELLED)).mean()
    return terms


def compute_flag_losses(flags: Tensor, other_disease: Tensor, kind: Tensor) -> dict[str, Tensor]:
    """Return the losses on ``flags`` (B-scan, output), which has the clean B-scans first and then the corrupted ones.

    Its outputs are other disease, artifact and each artifact kind. ``other_disease`` labels the clean B-scans, and
    ``kind`` the corrupted.
    """
    clean, labelled = len(other_disease), (other_disease != UNLABELLED).float()
    terms = {"other_disease": 0.5 * binary_cross_entropy_with_logits(flags[:clean, 0], other_disease.float(), labelled)}
    if len(kind):
        corrupted = torch.arange(len(flags), device=flags.device) >= clean
        terms["artifact"] = binary_cross_entropy_with_logits(flags[:, 1], corrupted.float())
        terms["kind"] = 0.1 * cross_entropy(flags[clean:, 2:], kind)
    return terms
