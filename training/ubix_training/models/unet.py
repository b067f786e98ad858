"""A small U-Net whose decoder stops at half of the input resolution."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn.functional import interpolate


def create_conv_block(
    inputs: int, outputs: int, kernel: tuple[int, int] = (3, 3), stride: int = 1, dilation: int = 1
) -> nn.Module:
    """Return a convolution with batch normalisation and ReLU."""
    padding = (dilation * (kernel[0] // 2), dilation * (kernel[1] // 2))
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class UNet(nn.Module):
    """Each level halves both sides of the input, so they must be multiples of ``2 ** len(widths)``.

    Parameters
    ----------
    widths
        The channel count of each level. ONNX Runtime pads it to a multiple of 16.
    extra_blocks
        For each level but the last, the number of convolutions after the strided one.
    dilations
        The dilation of each residual convolution at the last level.
    """

    def __init__(self, widths: Sequence[int], extra_blocks: Sequence[int], dilations: Sequence[int]) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(
            nn.Sequential(
                create_conv_block(inputs, outputs, (5, 5) if inputs == 1 else (3, 3), stride=2),
                *(create_conv_block(outputs, outputs) for _ in range(block_count)),
            )
            for (inputs, outputs), block_count in zip(pairwise([1, *widths]), [*extra_blocks, 0], strict=True)
        )
        self.context = nn.ModuleList(create_conv_block(widths[-1], widths[-1], dilation=d) for d in dilations)
        self.projections = nn.ModuleList(nn.Conv2d(inputs, outputs, 1) for inputs, outputs in pairwise(widths[::-1]))
        self.decoder = nn.ModuleList(create_conv_block(width, width) for width in widths[-2:0:-1])
        self.decoder.append(create_conv_block(widths[0], widths[0], (5, 1)))

    def forward(self, x: Tensor) -> list[Tensor]:
        """Map images (N, 1, rows, columns) to the decoder's features at strides 2, 4 and so on."""
        skips = []
        for level in self.encoder:
            skips.append(x := level(x))
        skips.pop()
        for block in self.context:
            x = x + block(x)
        features = []
        for projection, block in zip(self.projections, self.decoder, strict=True):
            features.append(x := block(interpolate(projection(x), scale_factor=2) + skips.pop()))
        return features[::-1]
