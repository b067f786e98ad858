"""The layers that a recipe varies inside a backbone."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import count
from typing import Literal

import torch
from torch import Tensor, nn

from ubix_engine.model.stochastic_inference import DROPOUT_MASK_SIZE

type Norm = Literal["frozen", "volume", "instance"]
_MASKS: ContextVar[tuple[Tensor, Iterator[int]] | None] = ContextVar("masks", default=None)


class MaskedDropout(nn.Dropout):
    """Ordinary dropout, except inside :func:`use_dropout_mask`."""

    def forward(self, x: Tensor) -> Tensor:
        if not (masks := _MASKS.get()) or not self.p:
            return super().forward(x)
        dropout_mask, offsets = masks
        return x * dropout_mask[(torch.arange(math.prod(x.shape[1:])) + next(offsets)) % DROPOUT_MASK_SIZE].view(
            x.shape[1:]
        )


@contextmanager
def use_dropout_mask(dropout_mask: Tensor | None) -> Iterator[None]:
    """Make each :class:`MaskedDropout` multiply by its own slice of ``dropout_mask``, for a deterministic export."""
    token = _MASKS.set(None if dropout_mask is None else (dropout_mask, count(0, 7919)))
    try:
        yield
    finally:
        _MASKS.reset(token)


@dataclass(frozen=True)
class LayerFactory:
    """Creates a backbone's convolution, normalisation and dropout layers for a recipe.

    Attributes
    ----------
    norm
        Batch normalisation whose statistics are ``frozen`` after training, or are those of the current ``volume``
        as in the paper; or ``instance`` normalisation, which has a learnt scale and shift only if ``affine``.
    """

    norm: Norm = "frozen"
    affine: bool = False
    dropout: float = 0.0
    dimensions: Literal[2, 3] = 2

    def create_convolution(
        self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1
    ) -> nn.Module:
        if self.dimensions == 2:
            return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
        # Left to pad a volume of few B-scans itself, oneDNN corrupts the gradient of a wide kernel.
        return nn.Sequential(nn.ZeroPad3d(kernel // 2), nn.Conv3d(inputs, outputs, kernel, stride, bias=False))

    def create_normalization(self, channels: int) -> nn.Module:
        if self.norm == "instance":
            return nn.GroupNorm(channels, channels, affine=self.affine)
        kind = nn.BatchNorm2d if self.dimensions == 2 else nn.BatchNorm3d
        return kind(channels, track_running_stats=self.norm == "frozen")

    def create_dropout(self) -> nn.Module:
        return MaskedDropout(self.dropout)


def enable_mixed_precision(device: torch.device) -> AbstractContextManager[object]:
    """Autocast to bfloat16 on a CPU that supports it. On a GPU, data loading is the bottleneck, so it stays off."""
    return torch.autocast("cpu", enabled=device.type == "cpu" and torch.cpu._is_avx512_bf16_supported())
