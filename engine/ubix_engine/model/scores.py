"""The ensemble's outputs for a sequence of B-scans."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from ubix_engine.arrays import Floats, Ints, Mask
from ubix_engine.model.uncertainty import UNCERTAINTY_FORMULAS, Measure, softmax


@dataclass(frozen=True, eq=False)
class Scores:
    """The outputs of the ONNX graph, by name. An output that the model lacks is NaN, or has no columns.

    Attributes
    ----------
    logits
        (B-scan, member, stage). Each pass of dropout or augmentation counts as a member.
    artifact, other_disease
        (B-scan,): the members' mean probability that the B-scan is corrupted, or shows a disease other than AMD.
    artifact_kind
        (B-scan, kind): the probability of each of the bundle's artifact kinds, given that the B-scan is corrupted.
    evidence
        (B-scan, stage, row, column): a class activation map over the network's input.
    vacuity
        (B-scan,): an evidential model's C / S, averaged over members.
    embeddings
        (B-scan, member, feature): the input of a pooling graph.
    """

    logits: Floats
    artifact: Floats
    other_disease: Floats
    artifact_kind: Floats
    evidence: Floats
    vacuity: Floats
    embeddings: Floats

    @classmethod
    def from_logits(cls, logits: Floats, **outputs: Floats) -> Self:
        """Create scores from `logits` and any other outputs; the rest are marked as absent."""
        scalars = dict.fromkeys(("artifact", "other_disease", "vacuity"), np.full(len(logits), np.nan))
        arrays = dict.fromkeys(("artifact_kind", "evidence", "embeddings"), np.empty((len(logits), 0)))
        return cls(logits, **scalars | arrays | outputs)

    @classmethod
    def concatenate(cls, parts: Sequence[Scores]) -> Self:
        """Join `parts` along the B-scan axis."""
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in OUTPUT_NAMES))

    @cached_property
    def probabilities(self) -> Floats:
        """(B-scan, stage), averaged over members."""
        return np.asarray(softmax(self.logits).mean(axis=-2))

    @cached_property
    def stages(self) -> Ints:
        """(B-scan,): the index of the most probable stage."""
        return np.asarray(self.probabilities.argmax(axis=-1))

    def compute_uncertainty(self, measure: Measure) -> Floats:
        """Return the value of `measure` for each B-scan; higher is less certain."""
        match measure:
            case Measure.ARTIFACT:
                return self.artifact
            case Measure.VACUITY:
                return self.vacuity
            case Measure.MAX_LOGIT:  # The first member's last layer, which holds features under a learned pooling.
                return np.asarray(-(self.embeddings if self.embeddings.size else self.logits)[:, 0].max(axis=-1))
        return UNCERTAINTY_FORMULAS[measure](softmax(self.logits))

    def rescale_logits(self, temperature: float, anchor: tuple[float, ...], bias: tuple[float, ...] = ()) -> Self:
        """Return a copy with the logits (h + anchor · h) / temperature, where h = logits + bias.

        The `anchor` term shifts all logits of a B-scan equally. It leaves that B-scan's probabilities unchanged, and
        sets how confident a diseased B-scan must be to outweigh the healthy ones under max pooling.
        """
        logits = self.logits + np.asarray(bias or 0)
        shift = (logits * np.asarray(anchor)).sum(axis=-1, keepdims=True)
        return replace(self, logits=(logits + shift) / temperature)

    def select_bscans(self, indices: Ints) -> Self:
        """Return the scores of the B-scans at `indices`, which may repeat."""
        return type(self)(*(getattr(self, name)[indices] for name in OUTPUT_NAMES))

    def merge_by_mask(self, mask: Mask, fallback: Scores) -> Self:
        """Return these scores for the B-scans in `mask`, and those of `fallback` for the rest."""
        return self.concatenate([self, fallback]).select_bscans(np.arange(len(mask)) + len(mask) * ~mask)


OUTPUT_NAMES = [field.name for field in fields(Scores)]
