"""Pooling layers, which map embeddings (bag, instance, width) to logits (bag, stage).

A mask (bag, instance) marks the instances that are not padding. Without one, there is no padding.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, pad

_BINS, _SIGMA = 11, 0.1
_MAX_LOG_ODDS = 30.0  # as log-odds


class PoolingLayer(nn.Module):
    def forward(self, h: Tensor, mask: Tensor | None = None) -> Tensor:
        raise NotImplementedError

    def compute_penalty(self, h: Tensor, mask: Tensor, stage: Tensor) -> Tensor:
        """Return the layer's own regularisation term of the loss."""
        return h.new_zeros(())


class WeightedPooling(PoolingLayer):
    """A pooling layer that has attention weights."""

    def compute_attention(self, h: Tensor, mask: Tensor | None) -> Tensor:
        """Return the weights (bag, instance)."""
        raise NotImplementedError


class MaxPooling(PoolingLayer):
    """The maximum of the logits, or of the embeddings if a ``classifier`` follows."""

    def __init__(self, classifier: nn.Module | None = None) -> None:
        super().__init__()
        self.classifier = classifier or nn.Identity()

    def forward(self, h: Tensor, mask: Tensor | None = None) -> Tensor:
        logits: Tensor = self.classifier(mask_padding(h, mask).amax(1))
        return logits


class OrdinalPooling(PoolingLayer):
    """For each stage, the maximum probability of that stage or a higher one. The output is log-probabilities."""

    def forward(self, h: Tensor, mask: Tensor | None = None) -> Tensor:
        at_least, below = h.flip(-1).logcumsumexp(-1).flip(-1)[..., 1:], h.logcumsumexp(-1)[..., :-1]
        odds = mask_padding(at_least - below, mask).amax(1)
        reached, not_beyond = (
            logsigmoid(pad(odds, (1, 0), value=_MAX_LOG_ODDS)),
            logsigmoid(-pad(odds, (0, 1), value=-_MAX_LOG_ODDS)),
        )
        # σ(a) - σ(b) = σ(a) σ(-b) (1 - e^(b - a)), which keeps its precision where both are near 1.
        return reached + not_beyond + pad(torch.log(1e-6 - torch.expm1(odds.diff(dim=-1))), (1, 1))


class MeanPooling(PoolingLayer):
    """The mean of the logits, which equals a linear layer on the mean embedding."""

    def forward(self, h: Tensor, mask: Tensor | None = None) -> Tensor:
        return (_get_uniform_weights(h, mask) * h).sum(1)


class AttentionPooling(WeightedPooling):
    """ABMIL (Ilse et al., 2018), ungated: a = softmax(w tanh(V h))."""

    def __init__(self, width: int, hidden: int, stages: int) -> None:
        super().__init__()
        self.score, self.classifier = _create_scorer(width, hidden), nn.Linear(width, stages)

    def compute_attention(self, h: Tensor, mask: Tensor | None) -> Tensor:
        return mask_padding(self.score(h), mask).softmax(1)[..., 0]

    def forward(self, h: Tensor, mask: Tensor | None = None) -> Tensor:
        logits: Tensor = self.classifier((self.compute_attention(h, mask)[..., None] * h).sum(1))
        return logits


class DistributionPooling(PoolingLayer):
    """Each feature's density over the bag, in 11 bins (Oner et al., 2023). Attention also gates the features."""

    def __init__(self, width: int, hidden: int, stages: int, dropout: float, use_attention: bool) -> None:
        super().__init__()
        self.scorers = nn.ModuleList(_create_scorer(width, hidden) for _ in range(2 * use_attention))
        self.classifier = nn.Sequential(
            *(nn.Dropout(dropout), nn.Linear(width * _BINS, 128), nn.ReLU()),
            *(nn.Dropout(dropout), nn.Linear(128, 32), nn.ReLU()),
            *(nn.Dropout(dropout), nn.Linear(32, stages)),
        )
        for layer in self.classifier[1::3].children():  # bags differ little, and the default would shrink that more
            nn.init.kaiming_normal_(layer.get_parameter("weight"))

    def compute_densities(self, h: Tensor, mask: Tensor | None) -> Tensor:
        """Return the densities (bag, width, bin), which sum to 1 over the bins."""
        values, weights = h.sigmoid(), _get_uniform_weights(h, mask)
        if self.scorers:
            score, gate = (scorer(values) for scorer in self.scorers)
            values, weights = values * gate.sigmoid(), mask_padding(score, mask).softmax(1)
        distance = (values[..., None] - torch.linspace(0, 1, _BINS, device=h.device)) / _SIGMA
        density = (weights[..., None] * (-0.5 * distance.square()).exp()).sum(1)
        return density / density.sum(2, keepdim=True)

    def forward(self, h: Tensor, mask: Tensor | None = None) -> Tensor:
        logits: Tensor = self.classifier(self.compute_densities(h, mask).flatten(1))
        return logits


class DsmilPooling(WeightedPooling):
    """DSMIL (Li et al., 2021): the top instance of each stage, averaged with the instances that resemble it."""

    def __init__(self, width: int, hidden: int, stages: int) -> None:
        super().__init__()
        self.instance, self.query, self.value = (nn.Linear(width, size) for size in (stages, hidden, hidden))
        self.classifier = nn.Linear(stages * hidden, stages)

    def compute_attention(self, h: Tensor, mask: Tensor | None) -> Tensor:
        """Return the weights (bag, instance) of the most severe stage."""
        return self._compute_streams(h, mask)[1][..., -1]

    def forward(self, h: Tensor, mask: Tensor | None = None) -> Tensor:
        top, attention = self._compute_streams(h, mask)
        logits: Tensor = self.classifier((attention.mT @ self.value(h)).flatten(1))
        return (logits + top) / 2

    def _compute_streams(self, h: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        (top, critical), queries = mask_padding(self.instance(h), mask).max(1), self.query(h)
        chosen = queries.gather(1, critical[..., None].expand(-1, -1, queries.shape[2]))
        return top, mask_padding(queries @ chosen.mT / queries.shape[2] ** 0.5, mask).softmax(1)


def mask_padding(x: Tensor, mask: Tensor | None) -> Tensor:
    """Set the padding in ``x`` to -inf, which a maximum and a softmax ignore."""
    return x if mask is None else x.masked_fill(~mask[..., None], -torch.inf)


def _get_uniform_weights(h: Tensor, mask: Tensor | None) -> Tensor:
    return mask_padding(torch.zeros_like(h[..., :1]), mask).softmax(1)


def _create_scorer(width: int, hidden: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, hidden), nn.Tanh(), nn.Linear(hidden, 1))
