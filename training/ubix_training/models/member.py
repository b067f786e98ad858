"""One member of the ensemble."""

from typing import Self

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ubix_training.fitting.batches import TrainingBatch
from ubix_training.fitting.loss import compute_flag_losses, compute_stage_losses
from ubix_training.models.backbone import Backbone
from ubix_training.models.head import MilHead
from ubix_training.models.layers import LayerFactory, MaskedDropout
from ubix_training.models.mobilenet import MobileNet
from ubix_training.models.resnet import ResNet18
from ubix_training.recipe import Recipe


class StagingNetwork(nn.Module):
    """The interface that :mod:`ubix_training.fitting.ensemble_member` trains."""

    backbone: Backbone

    def forward(self, batch: TrainingBatch, ramp: float) -> dict[str, Tensor]:
        """Return the weighted loss terms by name. ``ramp`` weights the KL term of an evidential loss."""
        raise NotImplementedError

    def predict_bags(self, batch: TrainingBatch) -> Tensor:
        """Return the probabilities (bag, stage)."""
        raise NotImplementedError


class EnsembleMember(StagingNetwork):
    """A backbone with global pooling, a multiple-instance head, and a linear artifact and disease classifier."""

    def __init__(self, stages: int, recipe: Recipe) -> None:
        super().__init__()
        self.recipe, self._is_trunk_frozen = recipe, False
        inner_dropout = recipe.dropout if recipe.technique == "dropout" else 0
        layers = LayerFactory(recipe.norm, affine=bool(recipe.pretrained), dropout=inner_dropout)
        self.backbone = MobileNet(layers) if recipe.backbone == "mobilenetv3" else ResNet18(layers)
        self.dropout = MaskedDropout(recipe.dropout)
        features = self.backbone.channels * (2 if recipe.summary == "mean_max" else 1)
        self.head, self.flags = MilHead(features, stages, recipe), nn.Linear(features, 2 + len(recipe.artifacts))
        nn.init.normal_(self.flags.weight, std=0.002)
        if recipe.pools_logits:
            nn.init.normal_(self.head.embed.get_parameter("weight"), std=0.002)

    def forward(self, batch: TrainingBatch, ramp: float) -> dict[str, Tensor]:
        """The corrupted B-scans train only the artifact outputs."""
        features, labels = self._extract_features(batch), batch.stage if self.recipe.bscan_labels else None
        terms = compute_stage_losses(self.head, features[: len(batch.stage)], batch.bags, ramp, labels)
        return terms | compute_flag_losses(self.flags(features), batch.other_disease, batch.kind)

    def predict_bags(self, batch: TrainingBatch) -> Tensor:
        embeddings = self.head.embed(self._extract_features(batch))
        return self.head.to_softmax_input(self.head.pooling(embeddings[batch.bags.rows], batch.bags.mask)).softmax(1)

    def copy_trunk(self, source: StagingNetwork) -> None:
        """Copy the recipe's ``shared_stages`` from ``source``, and freeze their weights and batch statistics."""
        trunk, source_trunk = (each.backbone.split_stages(self.recipe.shared_stages)[0] for each in (self, source))
        trunk.requires_grad_(False).load_state_dict(source_trunk.state_dict())
        self._is_trunk_frozen = True

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self._is_trunk_frozen:
            self.backbone.split_stages(self.recipe.shared_stages)[0].eval()
        return self

    def pool_features(self, maps: Tensor) -> Tensor:
        """Reduce feature ``maps`` (N, channel, H, W) to their spatial means, and maxima if the recipe has those."""
        parts = [maps.mean((2, 3)), *([maps.amax((2, 3))] if self.recipe.summary == "mean_max" else [])]
        features: Tensor = self.dropout(torch.cat(parts, dim=1))
        return features

    def compute_evidence_maps(self, maps: Tensor) -> Tensor:
        """Return the class activation maps (N, stage, H / 32, W / 32) of the feature ``maps``."""
        weight, bias = self.head.embed.parameters()
        return nn.functional.conv2d(maps, weight.view(len(weight), -1, self.backbone.channels, 1, 1).sum(1), bias)

    def _extract_features(self, batch: TrainingBatch) -> Tensor:
        return torch.cat([self._encode_in_chunks(stack) for stack in batch.bands])

    def _encode_in_chunks(self, bands: Tensor) -> Tensor:
        """Encode ``bands`` with gradient checkpointing, so that only one chunk's activations are in memory.

        A chunk takes every nth B-scan, so its batch statistics resemble the whole's. Volume statistics need one chunk.
        """
        count = -(-len(bands) // (self.recipe.chunk or len(bands)))
        if count == 1 or self.recipe.norm == "volume":
            return self._encode_bands(bands)
        chunks = [torch.arange(start, len(bands), count, device=bands.device) for start in range(count)]
        features = torch.cat([checkpoint(self._encode_bands, bands[chunk], use_reentrant=False) for chunk in chunks])
        return features[torch.cat(chunks).argsort()]

    def _encode_bands(self, bands: Tensor) -> Tensor:
        return self.pool_features(self.backbone(bands.float()))
