"""How a bundle's ensemble is sampled, to get several predictions for each B-scan."""

from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec

type PoolingName = Literal[
    "ordinal",
    "max",
    "mean",
    "embedding_max",
    "attention",
    "distribution",
    "distribution_attention",
    "transmil",
    "dsmil",
    "bayes",
]
BUILT_IN_POOLINGS = ("ordinal", "max")
"""The poolings that the engine implements. Any other is in ``pooling.onnx``."""
type Technique = Literal["ensemble", "dropout", "augmentation"]
type DropoutRate = Annotated[float, msgspec.Meta(ge=0, lt=1)]
type PassCount = Annotated[int, msgspec.Meta(ge=1, le=100)]


@dataclass(frozen=True)
class SamplingConfig:
    """The ``design`` field of a manifest. The defaults are those of every format 1 bundle.

    Attributes
    ----------
    technique
        The source of a B-scan's predictions: the members alone, or ``passes`` of each member with Monte Carlo
        ``dropout`` or test-time augmentation. The passes are drawn from ``seed``, and are the same for every scan.
    volume_statistics
        Batch normalisation uses the statistics of the current volume, so all of its B-scans run as one batch.
    """

    technique: Technique = "ensemble"
    passes: PassCount = 1
    dropout: DropoutRate = 0.0
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0
    volume_statistics: bool = False
