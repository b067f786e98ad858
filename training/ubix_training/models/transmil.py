"""TransMIL (Shao et al., 2021): two transformer layers round a convolutional position encoding.

Attention is exact. The original approximates it with 256 landmarks, which is more than most volumes have B-scans.
"""

import math

import torch
from torch import Tensor, nn

from ubix_training.models.pooling import PoolingLayer

_WIDTH, _HEADS = 512, 8


class _TransformerLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, 3 * _WIDTH, bias=False))
        self.neighbours = nn.Conv2d(_HEADS, _HEADS, (33, 1), padding=(16, 0), groups=_HEADS, bias=False)
        self.out = nn.Sequential(nn.Linear(_WIDTH, _WIDTH), nn.Dropout(0.1))

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.project(x).unflatten(2, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4).unbind()
        mixed = (query @ key.mT / math.sqrt(_WIDTH / _HEADS)).softmax(3) @ value + self.neighbours(value)
        change: Tensor = self.out(mixed.transpose(1, 2).flatten(2))
        return x + change


class TransMilPooling(PoolingLayer):
    def __init__(self, width: int, stages: int) -> None:
        super().__init__()
        self.stages = stages
        self.narrow = nn.Sequential(nn.Linear(width, _WIDTH), nn.ReLU())
        self.token = nn.Parameter(torch.randn(1, 1, _WIDTH))
        self.first, self.second = _TransformerLayer(), _TransformerLayer()
        self.position = nn.ModuleList(nn.Conv2d(_WIDTH, _WIDTH, k, padding=k // 2, groups=_WIDTH) for k in (7, 5, 3))
        self.classifier = nn.Sequential(nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, stages))

    def forward(self, h: Tensor, mask: Tensor | None = None) -> Tensor:
        if mask is None:
            return self._pool_bags(h, _get_square_indices(h))
        logits, sides = h.new_empty(len(h), self.stages), mask.sum(1).sqrt().ceil().long()
        order = (~mask).byte().argsort(dim=1, stable=True)
        for side in set(sides.tolist()):  # bags that fill the same square run together
            bags = (sides == side).nonzero()
            indices = torch.arange(side * side, device=h.device) % mask.sum(1)[bags]
            filled = h[bags, order[bags, indices]]
            logits[bags[:, 0]] = self._pool_bags(filled, _get_square_indices(filled))
        return logits

    def _pool_bags(self, h: Tensor, square: Tensor) -> Tensor:
        x = self.narrow(h)
        x = torch.cat([x, x], 1)[:, square.flatten()]
        x = self.first(torch.cat([self.token.expand(x.shape[0], -1, -1), x], 1))
        grid = x[:, square + 1].permute(0, 3, 1, 2)
        grid = grid + sum(conv(grid) for conv in self.position)
        logits: Tensor = self.classifier(self.second(torch.cat([x[:, :1], grid.flatten(2).mT], 1))[:, 0])
        return logits


def _get_square_indices(h: Tensor) -> Tensor:
    """Return the instance indices of the smallest square grid that holds the bag. Those past its end wrap around."""
    count = h.shape[1]
    # While exporting, the count is a symbol, and ONNX can take only a tensor's root.
    side = math.isqrt(count - 1) + 1 if type(count) is int else torch.ones(count).sum().sqrt().ceil().long().item()
    torch._check(side >= 1)
    steps = torch.arange(side, device=h.device)
    return steps[:, None] * side + steps
