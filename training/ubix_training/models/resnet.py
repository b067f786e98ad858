"""ResNet-18 (He et al., 2016) for grey images or volumes, without its classifier: the paper's network."""

from collections import OrderedDict

from torch import Tensor, nn

from ubix_training.models.backbone import Backbone
from ubix_training.models.layers import LayerFactory


class _BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, factory: LayerFactory) -> None:
        super().__init__()
        stride, self.drop = outputs // inputs, factory.create_dropout()
        self.conv1, self.bn1 = (
            factory.create_convolution(inputs, outputs, 3, stride),
            factory.create_normalization(outputs),
        )
        self.conv2, self.bn2 = factory.create_convolution(outputs, outputs, 3), factory.create_normalization(outputs)
        shortcut = (
            [factory.create_convolution(inputs, outputs, 1, stride), factory.create_normalization(outputs)]
            if stride > 1
            else []
        )
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, x: Tensor) -> Tensor:
        inner = self.bn1(self.conv1(self.drop(x))).relu_()
        y: Tensor = self.bn2(self.conv2(self.drop(inner))) + self.downsample(x)
        return y.relu_()


class ResNet18(Backbone):
    channels = 512

    def __init__(self, factory: LayerFactory) -> None:
        pool = (nn.MaxPool2d if factory.dimensions == 2 else nn.MaxPool3d)(3, 2, 1)
        layers: OrderedDict[str, nn.Module] = OrderedDict(
            conv1=factory.create_convolution(1, 64, 7, 2),
            bn1=factory.create_normalization(64),
            act=nn.ReLU(inplace=True),
            pool=pool,
        )
        for number, (inputs, outputs) in enumerate(((64, 64), (64, 128), (128, 256), (256, 512)), 1):
            layers[f"layer{number}"] = nn.Sequential(
                _BasicBlock(inputs, outputs, factory), _BasicBlock(outputs, outputs, factory)
            )
        super().__init__(layers)
        for weight in self.parameters():
            if weight.ndim > 1:
                nn.init.kaiming_normal_(weight, mode="fan_out")
