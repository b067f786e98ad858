"""The base class of the backbones.

Their parameter names match the ``timm`` checkpoints, so ImageNet weights load without ``timm`` or ``torchvision``.
"""

from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn

from ubix_engine.errors import UbixError


class Backbone(nn.Sequential):
    """Maps images (N, 1, H, W) to features (N, channels, H / 32, W / 32)."""

    channels: int

    def freeze_layers(self, layer_count: int) -> None:
        """Stop training the first ``layer_count`` convolutions, their normalisation, and every depthwise convolution.

        On a CPU, these take half of a step's time.
        """
        convolution_count = 0
        for module in self.modules():
            convolution_count += isinstance(module, nn.Conv2d)
            if convolution_count <= layer_count or getattr(module, "groups", 1) > 1:
                for parameter in module.parameters(recurse=False):
                    parameter.requires_grad_(False)

    def split_stages(self, stage_count: int) -> tuple[nn.Sequential, nn.Sequential]:
        """Return the trunk, which ends after ``stage_count`` stages, and the branch. No layer is copied."""
        if not stage_count:
            return nn.Sequential(), self
        *stem, blocks = self.children()
        stages = list(blocks.children())
        return nn.Sequential(*stem, *stages[:stage_count]), nn.Sequential(*stages[stage_count:])

    def load_pretrained(self, repository: str) -> None:
        """Load the weights of a Hugging Face ``repository``, with the stem's colour channels summed."""
        weights, names = load_file(hf_hub_download(repository, "model.safetensors")), list(self.state_dict())
        if not weights.keys() >= set(names):
            raise UbixError(f"{repository} does not hold weights for this backbone.")
        weights[names[0]] = weights[names[0]].sum(dim=1, keepdim=True)
        self.load_state_dict({name: weights[name] for name in names})
