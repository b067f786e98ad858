"""Bayes-MIL (Cui et al., 2023), re-implemented from descriptions: attention and weights are both distributions.

It samples in training mode, and otherwise takes the means.
"""

import torch
from torch import Tensor, nn

from ubix_training.models.pooling import WeightedPooling

# The attention logit's (mean, log-variance) in a healthy bag, and in any other.
_PRIORS = ((-5.0, -1.0), (0.0, 3.0))


class _VariationalLinear(nn.Linear):
    """Variational dropout (Molchanov et al., 2017): each weight w has the variance αw², with α learnt."""

    def __init__(self, inputs: int, outputs: int, log_alpha: float) -> None:
        super().__init__(inputs, outputs)
        self.log_alpha = nn.Parameter(torch.full_like(self.weight, log_alpha))

    def forward(self, x: Tensor) -> Tensor:
        mean = super().forward(x)
        if not self.training:
            return mean
        variance = nn.functional.linear(x.square(), self.log_alpha.exp() * self.weight.square())
        return mean + (variance + 1e-12).sqrt() * torch.randn_like(mean)

    def compute_kl_divergence(self) -> Tensor:
        fitted = 0.63576 * (1 - (1.8732 + 1.48695 * self.log_alpha).sigmoid())
        return (fitted + 0.5 * nn.functional.softplus(-self.log_alpha)).sum()


class BayesPooling(WeightedPooling):
    """Pooling by independent sigmoid attention weights, with a prior that depends on the bag's stage."""

    def __init__(self, width: int, hidden: int, stages: int) -> None:
        super().__init__()
        self.content, self.gate = _VariationalLinear(width, hidden, -1), _VariationalLinear(width, hidden, -1)
        self.moments, self.classifier = _VariationalLinear(hidden, 2, -1), _VariationalLinear(width, stages, -3)

    def compute_attention(self, h: Tensor, mask: Tensor | None) -> Tensor:
        """Return the weights (bag, instance). Each is from 0 to 1, and they need not sum to 1."""
        mean, log_variance = self._compute_posterior(h)
        attention = (mean + (log_variance / 2).exp() * torch.randn_like(mean) if self.training else mean).sigmoid()
        return attention if mask is None else attention * mask

    def forward(self, h: Tensor, mask: Tensor | None = None) -> Tensor:
        attention = self.compute_attention(h, mask)[..., None]
        logits: Tensor = self.classifier((attention * h).sum(1) / attention.sum(1).clamp(min=1e-12))
        return logits

    def compute_penalty(self, h: Tensor, mask: Tensor, stage: Tensor) -> Tensor:
        mean, log_variance = self._compute_posterior(h)
        centre, log_spread = h.new_tensor(_PRIORS)[(stage > 0).long(), None].unbind(2)
        divergence = log_spread - log_variance + (log_variance.exp() + (mean - centre).square()) / log_spread.exp() - 1
        weights = sum(
            layer.compute_kl_divergence() for layer in (self.content, self.gate, self.moments, self.classifier)
        )
        return 1e-6 * divergence[mask].mean() / 2 + 1e-8 * weights

    def _compute_posterior(self, h: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_variance = self.moments(self.content(h).tanh() * self.gate(h).sigmoid()).unbind(2)
        return mean, log_variance
