"""The outputs of both networks for one volume. Every result is computed from these, without another run."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ubix_engine.anatomy.segmentation import BScanSegmentation
from ubix_engine.anatomy.segmentation_storage import pack_segmentations, unpack_segmentations
from ubix_engine.arrays import Floats, Ints
from ubix_engine.model.calibration import Calibration
from ubix_engine.model.scores import OUTPUT_NAMES, Scores
from ubix_engine.staging.image_quality import score_confidence, score_discontinuity

MAX_ARTIFACT_FRACTION = 0.8
"""A B-scan is excluded if artifacts cover more than this fraction of its width."""
_WHOLE_PREFIX = "whole "


@dataclass(frozen=True, eq=False)
class NetworkOutputs:
    """One entry per B-scan.

    Attributes
    ----------
    scores
        The ensemble's scores with artifact columns blanked, if the model excludes parts of B-scans.
    whole_scores
        The ensemble's scores for the unmodified B-scans, which plain MIL uses.
    segmentations
        The segmentation network's outputs.
    depth_um
        The scan depth at which the networks ran; an estimate if the axial spacing is unknown.
    """

    scores: Scores
    whole_scores: Scores
    segmentations: tuple[BScanSegmentation, ...]
    depth_um: float

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join `parts` along the B-scan axis."""
        return cls(
            Scores.concatenate([part.scores for part in parts]),
            Scores.concatenate([part.whole_scores for part in parts]),
            tuple(segmentation for part in parts for segmentation in part.segmentations),
            parts[0].depth_um,
        )

    def select_bscans(self, indices: Ints) -> Self:
        """Return the outputs of the B-scans at `indices`, which may repeat."""
        return replace(
            self,
            scores=self.scores.select_bscans(indices),
            whole_scores=self.whole_scores.select_bscans(indices),
            segmentations=tuple(self.segmentations[index] for index in indices),
        )

    def rescale_logits(self, temperature: float, anchor: tuple[float, ...], bias: tuple[float, ...] = ()) -> Self:
        """Apply :meth:`Scores.rescale_logits` to both sets of scores."""
        return replace(
            self,
            scores=self.scores.rescale_logits(temperature, anchor, bias),
            whole_scores=self.whole_scores.rescale_logits(temperature, anchor, bias),
        )

    def apply_calibration(self, calibration: Calibration) -> Self:
        """Rescale the logits, and raise each artifact score to the highest of the image quality checks."""
        outputs = self.rescale_logits(calibration.temperature, calibration.anchor, calibration.bias)
        artifact = np.maximum(outputs.scores.artifact, outputs.score_image_quality(calibration))
        return replace(outputs, scores=replace(outputs.scores, artifact=artifact))

    def score_image_quality(self, calibration: Calibration) -> Floats:
        """Return the (B-scan,) artifact scores of the checks in :mod:`ubix_engine.staging.image_quality` alone."""
        confidence_scores = score_confidence(self.mean_confidence, self.scores, calibration)
        return np.maximum(confidence_scores, score_discontinuity(self.segmentations, calibration))

    @property
    def artifact_fraction(self) -> Floats:
        """(B-scan,): the fraction of the width that artifacts cover."""
        return np.array([segmentation.artifact_mask.mean() for segmentation in self.segmentations])

    @property
    def mean_confidence(self) -> Floats:
        """(B-scan,): the mean boundary confidence; 0 where `MAX_ARTIFACT_FRACTION` is exceeded."""
        confidences = [segmentation.mean_confidence for segmentation in self.segmentations]
        return np.where(self.artifact_fraction > MAX_ARTIFACT_FRACTION, 0, confidences)

    def to_bytes(self) -> bytes:
        """Serialize to a compressed NumPy archive."""
        arrays: dict[str, Any] = {"depth_um": self.depth_um, **pack_segmentations(self.segmentations)}
        for prefix, scores in (("", self.scores), (_WHOLE_PREFIX, self.whole_scores)):
            arrays |= {prefix + name: getattr(scores, name) for name in OUTPUT_NAMES}
        np.savez_compressed(buffer := io.BytesIO(), **arrays)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, serialized: bytes) -> Self:
        """Deserialize the result of :meth:`to_bytes`."""
        with np.load(io.BytesIO(serialized)) as archive:
            arrays = dict(archive)
        scores, whole_scores = (
            Scores(*(arrays[prefix + name] for name in OUTPUT_NAMES)) for prefix in ("", _WHOLE_PREFIX)
        )
        return cls(scores, whole_scores, unpack_segmentations(arrays), float(arrays["depth_um"]))
