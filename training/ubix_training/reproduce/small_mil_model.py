"""A small encoder under the same heads and losses as the OCT models, trained as MIREL's authors train theirs."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from ubix_training.fitting.loss import compute_stage_losses
from ubix_training.mil_config import MilConfig
from ubix_training.models.head import MilHead
from ubix_training.reproduce.mnist_bags import BagSet

_BAGS_PER_STEP, _PATIENCE, _RAMP_EPOCHS = 8, 20, 10


class SmallMilModel(nn.Module):
    def __init__(self, encoder: nn.Module, features: int, method: MilConfig) -> None:
        super().__init__()
        self.encoder, self.head = encoder, MilHead(features, 2, method)

    def fit(self, sets: Mapping[str, BagSet], epochs: int, learning_rate: float = 1e-4) -> int:
        """Train on ``sets``, keep the best weights by validation loss plus error, and return the epoch count."""
        weights, biases = ([p for p in self.parameters() if (p.ndim > 1) == is_matrix] for is_matrix in (True, False))
        groups: list[dict[str, Any]] = [{"params": weights, "weight_decay": 1e-5}, {"params": biases}]
        optimiser = torch.optim.Adam(groups, learning_rate, fused=True)
        plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser, factor=0.5, patience=_PATIENCE // 2)
        best = (torch.inf, 0, self.state_dict())
        for epoch in range(1, epochs + 1):
            self.train()
            for chosen in torch.randperm(len(sets["train"])).unfold(0, _BAGS_PER_STEP, _BAGS_PER_STEP):
                instances, bags = sets["train"].select_bags(chosen)
                terms = compute_stage_losses(self.head, self.encoder(instances), bags, min(1, epoch / _RAMP_EPOCHS))
                optimiser.zero_grad()
                torch.autograd.backward(torch.stack(list(terms.values())).sum())
                optimiser.step()
            plateau.step(cost := self._compute_validation_cost(sets["val"]))
            if cost < best[0]:
                best = (cost, epoch, deepcopy(self.state_dict()))
            if epoch - best[1] >= _PATIENCE:
                break
        self.load_state_dict(best[2])
        return epoch

    @torch.no_grad()
    def _compute_validation_cost(self, bags: BagSet) -> float:
        instances, (index, mask, stage) = bags.select_bags(torch.arange(len(bags)))
        head = self.eval().head
        logits: Tensor = head.to_softmax_input(head.pooling(head.embed(self.encoder(instances))[index], mask))
        return float(nn.functional.cross_entropy(logits, stage) + (logits.argmax(1) != stage).float().mean())


def create_lenet(dropout: float = 0.0) -> nn.Module:
    """Return an encoder from images (N, 1, 28, 28) to 800 features."""
    encoder = nn.Sequential(
        *(nn.Conv2d(1, 20, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(20, 50, 5), nn.MaxPool2d(2), nn.ReLU(), nn.Flatten(), nn.Dropout(dropout)),
        *(nn.Linear(800, 800), nn.ReLU(), nn.Dropout(dropout)),
    )
    return encoder.to(memory_format=torch.channels_last)
