"""Applies a model to rows of a scored split, through the same code as the viewer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ubix_engine import Analysis, Ensemble, Settings
from ubix_engine.arrays import Floats, Ints, Mask
from ubix_engine.model.bundle import Manifest
from ubix_engine.staging import ubix
from ubix_training.calibration.scored_split import (
    PLACEHOLDER_DEPTH_UM,
    ScoredSplit,
    ViewSpec,
    create_placeholder_volume,
)
from ubix_training.data.dataset import Dataset
from ubix_training.data.grading_scales import StageMerge

SEED = 2024


@dataclass(frozen=True)
class ModelUnderTest:
    """An ensemble, and the `merge` from its stages to those of the labels if the labels are coarser."""

    ensemble: Ensemble
    merge: StageMerge | None = None

    @property
    def model(self) -> Manifest:
        """The ensemble's manifest."""
        return self.ensemble.manifest

    @property
    def default_settings(self) -> Settings:
        """Hard UBIX with the model's own measure."""
        return Settings(self.model.measure)

    def score_test_split(
        self, dataset: Dataset, views: Mapping[str, ViewSpec], max_bscans: int | None = None
    ) -> ScoredSplit:
        """Return the calibrated outputs for the test split of `dataset`."""
        split = ScoredSplit.score_dataset(dataset, "test", views, self.ensemble.pipeline, SEED, max_bscans)
        return split.transform_outputs(lambda outputs: outputs.apply_calibration(self.model.calibration))

    def analyze_bag(self, split: ScoredSplit, rows: Ints) -> Analysis:
        """Return the analysis of `rows` as one volume. Unrelated B-scans form no pit, so its fovea is its centre."""
        volume = create_placeholder_volume(len(rows))
        fovea = ((len(rows) - 1) / 2, (volume.pixels.shape[2] - 1) / 2) if len(rows) > 1 else None
        outputs = replace(split.get_bag_outputs(rows), depth_um=PLACEHOLDER_DEPTH_UM)
        return self.ensemble.build_analysis(volume, outputs, replace(self.default_settings, fovea=fovea))

    def predict_probabilities(self, analyses: Sequence[Analysis], settings: Settings | None) -> Floats:
        """Return (analysis, stage) probabilities on the labels' scale, under `settings` or with None by plain MIL.

        A bag with no kept B-scan counts with its MIL result, so that abstaining does not improve a metric.
        """
        predictions = [
            (_apply_method(analysis, settings).staging.pooled if settings else None) or analysis.mil
            for analysis in analyses
        ]
        return self.merge_stages(np.array([prediction.probabilities for prediction in predictions]))

    def predict_stages(self, analyses: Sequence[Analysis], settings: Settings | None) -> Ints:
        """Return the stage indices for :meth:`predict_probabilities`."""
        return self.select_stages(self.predict_probabilities(analyses, settings))

    def merge_stages(self, probabilities: Floats) -> Floats:
        """Convert (..., stage) probabilities to the labels' scale."""
        return self.merge(probabilities) if self.merge else probabilities

    def select_stages(self, probabilities: Floats) -> Ints:
        """Return the stage indices for (..., stage) probabilities, by the model's own rule."""
        return self.ensemble.pooling.select_stage(probabilities)

    def find_excluded_rows(self, split: ScoredSplit) -> Mask:
        """Return the rows of `split` that the default settings exclude entirely."""
        measure = self.model.measure
        threshold = self.model.calibration.ubix[measure].threshold
        return ubix.exceeds_threshold(split.scores.compute_uncertainty(measure), threshold)


def _apply_method(analysis: Analysis, method: Settings) -> Analysis:
    settings = replace(method, fovea=analysis.settings.fovea)
    return analysis if settings == analysis.settings else replace(analysis, settings=settings)
