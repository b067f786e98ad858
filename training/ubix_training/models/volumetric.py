"""The paper's baseline without multiple instances: a 3D ResNet-18 on the whole volume."""

import torch
from torch import Tensor, nn

from ubix_training.fitting.batches import TrainingBatch
from ubix_training.models.layers import LayerFactory
from ubix_training.models.member import StagingNetwork
from ubix_training.models.resnet import ResNet18
from ubix_training.recipe import Recipe


class VolumetricResNet(StagingNetwork):
    """It has no B-scan scores, so UBIX does not apply to it and it makes no bundle."""

    def __init__(self, stages: int, recipe: Recipe) -> None:
        super().__init__()
        self.backbone = ResNet18(LayerFactory(recipe.norm, dimensions=3))
        self.classifier = nn.Linear(self.backbone.channels, stages)

    def forward(self, batch: TrainingBatch, ramp: float) -> dict[str, Tensor]:
        return {"volume": nn.functional.cross_entropy(self._compute_logits(batch), batch.bags.stage)}

    def predict_bags(self, batch: TrainingBatch) -> Tensor:
        return self._compute_logits(batch).softmax(1)

    def _compute_logits(self, batch: TrainingBatch) -> Tensor:
        maps = (self.backbone(volume.transpose(0, 1)[None].float()) for volume in batch.bands)
        logits: Tensor = self.classifier(torch.cat([each.mean((2, 3, 4)) for each in maps]))
        return logits
