"""MobileNetV3-Small (Howard et al., 2019) for grey images, cut after its last block."""

from collections import OrderedDict
from typing import NamedTuple

from torch import Tensor, nn

from ubix_training.models.backbone import Backbone
from ubix_training.models.layers import LayerFactory


class _BlockSpec(NamedTuple):
    kernel: int
    stride: int
    hidden: int
    out: int
    squeeze: int
    activation: type[nn.ReLU] | type[nn.Hardswish]


_STAGES = (
    (_BlockSpec(3, 2, 16, 16, 8, nn.ReLU),),
    (_BlockSpec(3, 2, 72, 24, 0, nn.ReLU), _BlockSpec(3, 1, 88, 24, 0, nn.ReLU)),
    (_BlockSpec(5, 2, 96, 40, 24, nn.Hardswish), *[_BlockSpec(5, 1, 240, 40, 64, nn.Hardswish)] * 2),
    (_BlockSpec(5, 1, 120, 48, 32, nn.Hardswish), _BlockSpec(5, 1, 144, 48, 40, nn.Hardswish)),
    (_BlockSpec(5, 2, 288, 96, 72, nn.Hardswish), *[_BlockSpec(5, 1, 576, 96, 144, nn.Hardswish)] * 2),
)


class _SqueezeExcite(nn.Module):
    def __init__(self, channels: int, squeezed: int) -> None:
        super().__init__()
        self.conv_reduce = nn.Conv2d(channels, squeezed, 1)
        self.conv_expand = nn.Conv2d(squeezed, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        summary = nn.functional.adaptive_avg_pool2d(x, 1)
        return x * nn.functional.hardsigmoid(self.conv_expand(self.conv_reduce(summary).relu()))


class _InvertedResidual(nn.Sequential):
    """Expansion, depthwise convolution, squeeze-and-excitation and projection. The first block has no expansion."""

    def __init__(self, inputs: int, spec: _BlockSpec, factory: LayerFactory) -> None:
        expands = spec.hidden != inputs
        layers: OrderedDict[str, nn.Module] = OrderedDict(drop=factory.create_dropout())
        if expands:
            layers.update(
                conv_pw=factory.create_convolution(inputs, spec.hidden),
                bn1=factory.create_normalization(spec.hidden),
                act1=spec.activation(),
            )
        layers["conv_dw"] = factory.create_convolution(spec.hidden, spec.hidden, spec.kernel, spec.stride, spec.hidden)
        layers[f"bn{1 + expands}"] = factory.create_normalization(spec.hidden)
        layers["act2"] = spec.activation()
        if spec.squeeze:
            layers["se"] = _SqueezeExcite(spec.hidden, spec.squeeze)
        layers["conv_pwl" if expands else "conv_pw"] = factory.create_convolution(spec.hidden, spec.out)
        layers[f"bn{2 + expands}"] = factory.create_normalization(spec.out)
        super().__init__(layers)
        self.residual = spec.stride == 1 and inputs == spec.out

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = super().forward(x)  # type: ignore[no-untyped-call]
        return x + y if self.residual else y


class MobileNet(Backbone):
    channels = 576

    def __init__(self, factory: LayerFactory) -> None:
        stages, width = [], 16
        for specs in _STAGES:
            stages.append(nn.Sequential())
            for spec in specs:
                stages[-1].append(_InvertedResidual(width, spec, factory))
                width = spec.out
        last = OrderedDict(
            conv=factory.create_convolution(width, self.channels),
            bn1=factory.create_normalization(self.channels),
            act=nn.Hardswish(),
        )
        blocks = nn.Sequential(*stages, nn.Sequential(nn.Sequential(last)))
        super().__init__(
            OrderedDict(
                conv_stem=factory.create_convolution(1, 16, 3, 2),
                bn1=factory.create_normalization(16),
                act=nn.Hardswish(),
                blocks=blocks,
            )
        )
