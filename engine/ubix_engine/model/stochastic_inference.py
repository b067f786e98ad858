"""Monte Carlo dropout and test-time augmentation: one graph, run several times on the same B-scans."""

from collections.abc import Callable

import numpy as np

from ubix_engine.arrays import Floats
from ubix_engine.model.augmentation import PaperAugmentation
from ubix_engine.model.onnx_session import NamedArrays
from ubix_engine.model.sampling import SamplingConfig

INPUT_NAME, DROPOUT_MASK_NAME = "bands", "keep"
DROPOUT_MASK_SIZE = 131071  # a prime, so that the repeated mask never aligns with a feature map
_PER_MEMBER_OUTPUTS = ("logits", "embeddings")


class StochasticPasses:
    """The dropout masks or augmentations of all passes. They are drawn once, so results do not depend on chunking."""

    def __init__(self, sampling: SamplingConfig) -> None:
        rng, count = np.random.default_rng(sampling.seed), sampling.passes
        self._deterministic_feed: NamedArrays = {}
        self._passes: list[tuple[Callable[[Floats], Floats], NamedArrays]] = []
        if sampling.technique == "dropout":
            dropout_masks = (rng.random((count, DROPOUT_MASK_SIZE)) >= sampling.dropout) / np.float32(
                1 - sampling.dropout
            )
            self._deterministic_feed = {DROPOUT_MASK_NAME: np.ones(DROPOUT_MASK_SIZE, np.float32)}
            self._passes = [(np.asarray, {DROPOUT_MASK_NAME: each}) for each in dropout_masks]
        elif sampling.technique == "augmentation":
            self._passes = [(PaperAugmentation.sample(rng, force_change=True), {}) for _ in range(count)]

    def run(self, graph: Callable[[NamedArrays], NamedArrays], bands: list[Floats]) -> NamedArrays:
        """Run ``graph`` on ``bands`` once for each pass, and concatenate the passes along the member axis.

        Outputs without a member axis come from one deterministic run.
        """
        deterministic = graph({INPUT_NAME: np.stack(bands)[:, None], **self._deterministic_feed})
        runs = [
            graph({INPUT_NAME: np.stack([*map(transform, bands)])[:, None], **extra_feed})
            for transform, extra_feed in self._passes
        ]
        sampled = (name for name in _PER_MEMBER_OUTPUTS if runs and name in deterministic)
        return deterministic | {name: np.concatenate([run[name] for run in runs], axis=1) for name in sampled}
