"""AdamW, Muon and sharpness-aware minimisation."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn


class Optimiser:
    """AdamW, or with ``muon``, Muon for the backbone's convolutions that mix channels and AdamW for the rest.

    Create it after the network has its device and memory format.
    """

    def __init__(self, network: nn.Module, rate: float, decay: float, muon: bool, sharpness: float = 0.0) -> None:
        self.sharpness = sharpness
        backbone = network.get_submodule("backbone")
        muon_kernels = [p for p in backbone.parameters() if muon and p.ndim > 1 and p.shape[1] > 1]
        self._matrices = {kernel: _view_as_matrix(kernel) for kernel in muon_kernels}
        rest = [p for p in network.parameters() if p not in self._matrices]
        groups = [
            {"params": [p for p in rest if p.ndim > 1], "weight_decay": decay},
            {"params": [p for p in rest if p.ndim <= 1], "weight_decay": 0.0},
        ]
        self._optimisers: list[torch.optim.Optimizer] = [torch.optim.AdamW(groups, rate, fused=True)]
        if muon_kernels:
            matrices = self._matrices.values()
            self._optimisers.append(
                torch.optim.Muon(matrices, rate, decay, momentum=0.9, adjust_lr_fn="match_rms_adamw")
            )

    def set_learning_rate(self, rate: float) -> None:
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate

    def step(self) -> None:
        for kernel, matrix in self._matrices.items():
            matrix.grad = None if kernel.grad is None else _view_as_matrix(kernel.grad)
        for optimiser in self._optimisers:
            optimiser.step()

    def get_state(self) -> list[dict[str, Any]]:
        return [optimiser.state_dict() for optimiser in self._optimisers]

    def load_state(self, states: list[dict[str, Any]]) -> None:
        for optimiser, state in zip(self._optimisers, states, strict=True):
            optimiser.load_state_dict(state)


def compute_sharpness_aware_gradients(model: nn.Module, backpropagate: Callable[[], Tensor], radius: float) -> Tensor:
    """Leave in ``model`` the gradients of adaptive SAM (Kwon et al., 2021), and return the unperturbed loss.

    ``radius`` is relative to each weight's magnitude. Both calls of ``backpropagate`` use the same dropout, and only
    the first updates the batch statistics.
    """
    device = next(model.parameters()).device
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        loss = backpropagate()
    snapshot = {tensor: tensor.detach().clone() for tensor in (*model.parameters(), *model.buffers())}
    with torch.no_grad():
        scaled_gradients = {weight: weight * weight.grad for weight in model.parameters() if weight.grad is not None}
        step_size = radius / (nn.utils.get_total_norm(scaled_gradients.values()) + 1e-12)
        for weight, scaled_gradient in scaled_gradients.items():
            weight.add_(step_size * weight * scaled_gradient)
    backpropagate()
    for tensor, before in snapshot.items():
        tensor.detach().copy_(before)
    return loss


def _view_as_matrix(kernel: Tensor) -> Tensor:
    """View ``kernel`` with one row per output channel, without copying, in either memory format."""
    columns = kernel[0].numel()
    return kernel.detach().as_strided((len(kernel), columns), (columns, 1))
