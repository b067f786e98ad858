"""The user's settings, which change a result without another run of the networks."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

from ubix_engine.anatomy.edits import Edit
from ubix_engine.errors import UbixError
from ubix_engine.model.bundle import Manifest
from ubix_engine.model.uncertainty import Measure


@dataclass(frozen=True)
class Settings:
    """The UBIX method and a grader's corrections. The field names are stored in records.

    Attributes
    ----------
    threshold
        Replaces the calibrated τ of `measure`.
    overrides
        Maps a B-scan index to True to exclude it, or to False to keep all of it, regardless of its uncertainty.
    fovea
        A (B-scan index, column) that replaces the detected fovea.
    edits
        Corrections to the segmentation, applied in order.
    """

    measure: Measure = Measure.ARTIFACT
    mode: Literal["hard", "soft"] = "hard"
    threshold: float | None = None
    overrides: dict[int, bool] = field(default_factory=dict)
    fovea: tuple[float, float] | None = None
    edits: tuple[Edit, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "measure", Measure(self.measure))
        if self.mode not in ("hard", "soft"):
            raise ValueError(f"mode must be 'hard' or 'soft', not {self.mode!r}")
        if self.threshold is not None and not np.isfinite(self.threshold):
            raise ValueError(f"threshold must be a finite number, not {self.threshold}")

    def restrict_to_model(self, model: Manifest) -> Self:
        """Return these settings, with the default of `model` in place of a measure or mode that it does not offer."""
        settings = self if self.measure in model.measures else replace(self, measure=model.measure, threshold=None)
        return settings if model.allows_soft else replace(settings, mode="hard")

    def validate_for_model(self, model: Manifest) -> None:
        """Raise `UbixError` if `model` does not offer the measure or the mode."""
        if self.measure not in model.measures:
            raise UbixError(f"This model has no measure '{self.measure}'. It has {', '.join(model.measures)}.")
        if self.mode == "soft" and not model.allows_soft:
            raise UbixError(
                f"Soft UBIX needs ordinal or max pooling, and this model's is {model.pooling}. Use hard UBIX."
            )
