"""Initialises a torch network from an exported graph, so that a bundle can be fine-tuned without its checkpoints."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import cast

import onnx
import torch
from torch import Tensor, nn


def load_onnx_weights(network: nn.Module, graph: bytes, prefix: str, run_network: Callable[[], object]) -> int:
    """Copy the layers of ``graph`` whose weight names start with ``prefix``, and return how many were copied.

    Layers are paired by shape, from the last to the first. A layer of ``network`` without a partner keeps its weights.
    The export folds batch normalisation into the convolutions, so it is restored from the statistics of one forward
    pass over training data, which ``run_network`` performs. The network then computes what the graph does.
    """
    source_layers = _read_layers(graph, prefix)
    leaves = [module for module in network.modules() if not any(module.children())]
    hooks, copied_count = [], 0
    with torch.no_grad():
        for layer, following in reversed(list(pairwise([*leaves, nn.Identity()]))):
            if not isinstance(layer, nn.Conv2d | nn.Linear) or not source_layers[layer.weight.shape]:
                continue
            weight, bias = source_layers[layer.weight.shape].pop()
            copied_count += 1
            if isinstance(following, nn.BatchNorm2d):
                norms = weight.flatten(1).norm(dim=1).clamp(min=1e-8)
                weight = weight / norms[:, None, None, None]  # the optimiser's step size assumes filters of norm 1
                hooks.append(following.register_forward_pre_hook(partial(_restore_batch_norm, norms, bias)))
            elif layer.bias is not None:
                layer.bias.copy_(bias)
            layer.weight.copy_(weight)
        network.eval()
        run_network()
    for hook in hooks:
        hook.remove()
    return copied_count


def _read_layers(graph: bytes, prefix: str) -> dict[torch.Size, list[tuple[Tensor, Tensor]]]:
    """Return the weight and bias of each convolution and linear layer, in graph order, grouped by weight shape."""
    model = onnx.load_from_string(graph).graph
    tensors = {each.name: torch.tensor(onnx.numpy_helper.to_array(each)) for each in model.initializer}
    layers = defaultdict(list)
    # A layer that runs twice has two nodes, and the export does not fold its batch normalisation.
    norms = {node.input[0]: node for node in model.node if node.op_type == "BatchNormalization"}
    for node in {node.input[1]: node for node in model.node if node.op_type in ("Conv", "Gemm")}.values():
        if node.input[1].startswith(prefix) and node.input[1] in tensors:
            weight = tensors[node.input[1]]
            bias = tensors[node.input[2]] if len(node.input) > 2 else torch.zeros(len(weight))
            if norm := norms.get(node.output[0]):
                gain, shift, mean, variance = (tensors[name] for name in norm.input[1:])
                scale = gain / (variance + onnx.helper.get_node_attr_value(norm, "epsilon")).sqrt()
                weight, bias = weight * scale[:, None, None, None], (bias - mean) * scale + shift
            layers[weight.shape].append((weight, bias))
    return layers


def _restore_batch_norm(scale: Tensor, bias: Tensor, norm: nn.BatchNorm2d, inputs: tuple[Tensor]) -> None:
    """Set ``norm`` to the statistics of ``inputs``, with the affine parameters that make it ``scale * x + bias``."""
    variance, mean = torch.var_mean(inputs[0].float(), dim=(0, 2, 3))
    cast(Tensor, norm.running_mean).copy_(mean)
    cast(Tensor, norm.running_var).copy_(variance)
    norm.weight.copy_(scale * (variance + norm.eps).sqrt())
    norm.bias.copy_(scale * mean + bias)
