"""Pooling of per-B-scan scores into the probabilities and the stage of a volume."""

from dataclasses import dataclass, replace

import numpy as np

from ubix_engine.arrays import Floats, Ints, Mask
from ubix_engine.model.onnx_session import create_cpu_session
from ubix_engine.model.sampling import PoolingName
from ubix_engine.model.scores import Scores
from ubix_engine.model.uncertainty import softmax
from ubix_engine.staging import ordinal, ubix

EMBEDDINGS_INPUT = "embeddings"


@dataclass(frozen=True, eq=False)
class Prediction:
    """The probability of each of a volume's `stages`, and the index of the stated `stage`."""

    probabilities: Floats
    stages: tuple[str, ...]
    stage: int

    @property
    def name(self) -> str:
        """The name of the stated stage."""
        return self.stages[self.stage]

    @property
    def probability(self) -> float:
        """The probability of the stated stage."""
        return float(self.probabilities[self.stage])

    @property
    def competing_stage(self) -> int | None:
        """The highest other stage with a probability of at least 20%, or None."""
        plausible_stages = np.flatnonzero(self.probabilities >= ordinal.MIN_STATED_PROBABILITY).tolist()
        return max((stage for stage in plausible_stages if stage != self.stage), default=None)


class VolumePooling:
    """Ordinal or max pooling; or any other, as an ONNX `graph` that runs on the embeddings of the kept B-scans."""

    def __init__(self, name: PoolingName = "max", graph: bytes | None = None, temperature: float = 1.0) -> None:
        self.is_ordinal = name == "ordinal"
        self._session = create_cpu_session(graph) if graph else None
        self._temperature = temperature

    def pool_scores(self, scores: Scores, kept: Mask) -> Floats:
        """Return the volume's (stage,) probabilities from the `kept` B-scans."""
        return self.pool_logits(self.get_logits(scores, kept))

    def predict_stage(self, scores: Scores, kept: Mask, stages: tuple[str, ...]) -> Prediction:
        """Pool the `kept` B-scans, and select one of `stages`."""
        probabilities = self.pool_scores(scores, kept)
        return Prediction(probabilities, stages, int(self.select_stage(probabilities)))

    def get_logits(self, scores: Scores, kept: Mask) -> Floats:
        """Return the (B-scan, member, stage) input of :meth:`pool_logits`. A graph's result counts as one B-scan."""
        if not self._session:
            return np.asarray(scores.logits[kept])
        member_count = self._session.get_inputs()[0].shape[1]
        passes = np.split(scores.embeddings[kept].astype(np.float32), scores.logits.shape[1] // member_count, axis=1)
        logits = [self._session.run(None, {EMBEDDINGS_INPUT: embeddings})[0] for embeddings in passes]
        return np.asarray(np.concatenate(logits, dtype=np.float64)[None] / self._temperature)

    def pool_logits(self, logits: Floats) -> Floats:
        """Pool (..., B-scan, member, stage) logits to (..., stage) probabilities."""
        if self.is_ordinal:
            return ordinal.pool_probabilities(softmax(logits).mean(axis=-2))
        return ubix.pool_logits(logits)

    def select_stage(self, probabilities: Floats) -> Ints:
        """Return the stage index for (..., stage) probabilities."""
        return ordinal.select_stage(probabilities) if self.is_ordinal else np.asarray(probabilities.argmax(axis=-1))

    def apply_soft_ubix(self, scores: Scores, weights: Floats, logit_floor: Floats) -> Scores:
        """Return `scores` suppressed by the (B-scan,) `weights`. Only max pooling uses `logit_floor`."""
        if self.is_ordinal:
            return replace(scores, logits=ordinal.suppress_logits(scores.logits, weights))
        return replace(scores, logits=ubix.suppress_logits(scores.logits, weights, logit_floor))
