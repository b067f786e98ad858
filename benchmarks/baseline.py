"""The paper's ensemble: five ResNet-18s in PyTorch on every B-scan, at 13.9 x 3.9 µm."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ubix_training.models.layers import LayerFactory
from ubix_training.models.resnet import ResNet18

INPUT_SHAPE = (128, 1, 590, 432)


def _create_resnet18() -> nn.Module:
    return nn.Sequential(
        ResNet18(LayerFactory()), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(ResNet18.channels, 5)
    )


def create_paper_ensemble(device: str, chunk: int = INPUT_SHAPE[0]) -> Callable[[], object]:
    """Return a function that stages one preprocessed volume on ``device``, ``chunk`` B-scans at a time.

    The networks are untrained, which does not change their speed. By default the volume is one batch, as in the paper.
    """
    members, volume = [_create_resnet18().to(device).eval() for _ in range(5)], torch.rand(INPUT_SHAPE)

    def stage_volume() -> Tensor:
        with torch.inference_mode():
            parts = torch.split(volume.to(device), chunk)
            logits = torch.stack([torch.cat([*map(member, parts)]) for member in members])
            return logits.amax(1).softmax(1).mean(0).cpu()

    return stage_volume
