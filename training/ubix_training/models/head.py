"""The multiple-instance head, from an encoder's features to stage logits."""

from typing import NamedTuple, Self

from torch import Tensor, nn

from ubix_training.fitting.evidential import compute_log_alpha, compute_log_evidence
from ubix_training.mil_config import MilConfig
from ubix_training.models.bayes import BayesPooling
from ubix_training.models.pooling import (
    AttentionPooling,
    DistributionPooling,
    DsmilPooling,
    MaxPooling,
    MeanPooling,
    OrdinalPooling,
    PoolingLayer,
)
from ubix_training.models.transmil import TransMilPooling


class BagIndex(NamedTuple):
    """The indices of each bag's instances in a batch. Bags may share instances."""

    rows: Tensor  # (bag, longest), in order
    mask: Tensor  # (bag, longest), False on padding
    stage: Tensor  # (bag,)

    @classmethod
    def from_membership(cls, membership: Tensor, stage: Tensor) -> Self:
        """Create it from the boolean ``membership`` (bag, instance), and each bag's ``stage``."""
        rows = (~membership).byte().argsort(dim=1, stable=True)[:, : int(membership.sum(1).max())]
        return cls(rows, membership.gather(1, rows), stage)


class MilHead(nn.Module):
    """``embed`` acts on each instance, and ``pooling`` on each bag. MIREL adds its ``residual`` estimator."""

    def __init__(self, features: int, stages: int, method: MilConfig) -> None:
        super().__init__()
        self.method = method
        width = stages if method.pools_logits else method.embedding
        self.embed = nn.Linear(features, width) if width else nn.Identity()
        self.pooling = _create_pooling(method, width or features, stages)
        self.residual = None
        if method.loss == "mirel":
            self.residual = nn.Sequential(nn.Linear(features, 256), nn.Tanh(), nn.Linear(256, stages), nn.Tanh())

    def compute_instance_logits(self, embeddings: Tensor) -> Tensor:
        """Return each instance's logits as a bag of one, which is MIREL's T."""
        logits: Tensor = embeddings if self.method.pools_logits else self.pooling(embeddings[:, None])
        return logits

    def compute_instance_evidence(self, features: Tensor, instance_logits: Tensor) -> Tensor:
        """Return each instance's log-evidence: T's, or that of MIREL's R, which passes no gradient to T."""
        z = compute_log_evidence(instance_logits)
        if self.residual is None:
            return z
        change: Tensor = self.residual(features)
        return z.detach() + change * (z.detach() if self.method.residual == "exponent" else 3)

    def to_softmax_input(self, logits: Tensor) -> Tensor:
        """Return values in the order of ``logits`` whose softmax is the probability of each stage."""
        return compute_log_alpha(compute_log_evidence(logits)) if self.method.evidential else logits


def _create_pooling(method: MilConfig, width: int, stages: int) -> PoolingLayer:
    match method.pooling:
        case "ordinal":
            return OrdinalPooling()
        case "max":
            return MaxPooling()
        case "mean":
            return MeanPooling()
        case "embedding_max":
            return MaxPooling(nn.Linear(width, stages))
        case "attention":
            return AttentionPooling(width, method.hidden, stages)
        case "distribution" | "distribution_attention":
            attends = method.pooling != "distribution"
            return DistributionPooling(width, method.hidden, stages, method.distribution_dropout, attends)
        case "transmil":
            return TransMilPooling(width, stages)
        case "dsmil":
            return DsmilPooling(width, method.hidden, stages)
        case "bayes":
            return BayesPooling(width, method.hidden, stages)
