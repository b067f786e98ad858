"""The settings of a multiple-instance head and its loss, for the OCT models and the MNIST experiments."""

from typing import Annotated, Literal

import msgspec

from ubix_engine.model.sampling import DropoutRate, PoolingName

type PositiveInt = Annotated[int, msgspec.Meta(ge=1)]
type NonNegativeInt = Annotated[int, msgspec.Meta(ge=0)]
type NonNegativeFloat = Annotated[float, msgspec.Meta(ge=0, le=1000)]


class MilConfig(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """``docs/recipes.md`` explains each field."""

    pooling: PoolingName = "max"
    embedding: NonNegativeInt = 500
    hidden: PositiveInt = 128
    distribution_dropout: DropoutRate = 0.5
    loss: Literal["cross_entropy", "evidential", "mirel"] = "cross_entropy"
    fisher: NonNegativeFloat = 0.0
    residual: Literal["exponent", "additive"] = "exponent"
    witness_power: NonNegativeFloat = 1.0

    @property
    def evidential(self) -> bool:
        return self.loss != "cross_entropy"

    @property
    def pools_logits(self) -> bool:
        return self.pooling in ("ordinal", "max", "mean")
