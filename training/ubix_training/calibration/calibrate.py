"""Fits a bundle's calibration on the validation split, with the engine's own formulas."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ubix_engine.arrays import Floats, Ints
from ubix_engine.inference import InferencePipeline
from ubix_engine.model.bundle import CLASSES, GradingScale
from ubix_engine.model.calibration import Calibration, ConfidenceThresholds, Fusion, MeasurementError, UbixParameters
from ubix_engine.model.scores import Scores
from ubix_engine.model.uncertainty import UNCERTAINTY_FORMULAS, Measure
from ubix_engine.staging.fusion import discount_fluid
from ubix_engine.staging.image_quality import find_lesion_bscans
from ubix_engine.staging.outputs import NetworkOutputs
from ubix_engine.staging.pooling import VolumePooling
from ubix_training.calibration.bag_assembly import BAG_SIZES, assemble_bag, corrupt_bag, draw_cases
from ubix_training.calibration.fusion_fitting import estimate_measurement_error, extract_features, fit_fusion
from ubix_training.calibration.grid_search import PERCENTILES, search_soft_parameters, search_threshold
from ubix_training.calibration.rescaling import LabelledLogits, Rescaling, fit_anchor, fit_bias, fit_ordinal
from ubix_training.calibration.scored_split import ORIGINAL_VIEW, ScoredSplit, ViewSpec
from ubix_training.data.dataset import Dataset
from ubix_training.recipe import Recipe
from ubix_training.synthesis.artifacts import TRAINING_ARTIFACTS
from ubix_training.synthesis.augment import augment_appearance

_CORRUPTED_VIEW, _REPEAT_VIEW = "corrupted", "repeat"
_GRID_SEARCH_BAG_COUNT = 200
_MAX_REPEAT_BSCANS = 400
# The percentages of clean B-scans, most of them augmented, that are (excluded, doubtful) by their confidence.
_NO_LESION_PERCENTILES, _LESION_PERCENTILES = (0.5, 1.5), (0.2, 1.5)
_DISCONTINUITY_PERCENTILE = 99.8
_MIN_QUALITY_BSCANS = 200


def fit_calibration(
    dataset: Dataset, pipeline: InferencePipeline, pooling_graph: bytes | None, recipe: Recipe, has_other_disease: bool
) -> Calibration:
    """Fit the calibration of the networks in `pipeline` on the validation split of `dataset`.

    With `recipe.calibration == "paper"` the split is used as it is; otherwise it is also augmented and corrupted.
    """
    views = _create_views(recipe)
    split = ScoredSplit.score_dataset(dataset, "val", views, pipeline, recipe.seed, recipe.calibration_bscans)
    fitter = _CalibrationFitter(split, recipe, pooling_graph)
    ubix = {Measure.ARTIFACT: fitter.fit_artifact_parameters()} if recipe.artifacts else {}
    ubix |= {measure: fitter.search_parameters(measure) for measure in _list_searched_measures(recipe)}
    entropy = fitter.clean_outputs.scores.compute_uncertainty(Measure.ORDINAL_ENTROPY)
    checks_quality = bool(recipe.artifacts) and recipe.preprocessing.is_flat
    is_mapped = dataset.scale.stages == CLASSES and recipe.calibration == "stressed"
    fusion, single_bscan_fusion = fitter.fit_fusions() if is_mapped else (Fusion(), None)
    return Calibration(
        temperature=fitter.rescaling.temperature,
        anchor=fitter.rescaling.anchor,
        bias=fitter.rescaling.bias,
        logit_floor=tuple(fitter.logit_floor.tolist()),
        ubix=ubix,
        doubtful_artifact_threshold=ubix[Measure.ARTIFACT].threshold / 2 if recipe.artifacts else None,
        high_entropy_threshold=float(np.percentile(entropy, 95)),
        other_disease_threshold=fitter.fit_other_disease_threshold() if has_other_disease else None,
        confidence_thresholds=fit_confidence_thresholds(fitter.clean_outputs, dataset.scale)
        if checks_quality
        else None,
        discontinuity_threshold=fit_discontinuity_threshold(fitter.clean_outputs) if checks_quality else None,
        fusion=fusion,
        single_bscan_fusion=single_bscan_fusion,
        measurement_error=_fit_measurement_error(dataset, pipeline, recipe) if is_mapped else MeasurementError(),
    )


def fit_artifact_parameters(clean_scores: Floats, corrupted_scores: Floats) -> UbixParameters:
    """Put τ, and the midpoint of soft UBIX, halfway between the tails of the clean and the corrupted scores.

    Every τ between the tails gives the same κw, so a grid search would select one at the edge of that interval.
    """
    clean_tail, corrupted_tail = float(np.percentile(clean_scores, 99.7)), float(np.percentile(corrupted_scores, 10))
    threshold = max(clean_tail, (clean_tail + corrupted_tail) / 2)
    return UbixParameters(threshold, delta=20.0, gamma=threshold, u_min=0.0, u_max=1.0)


def fit_confidence_thresholds(clean_outputs: NetworkOutputs, scale: GradingScale) -> ConfidenceThresholds | None:
    """Return percentiles of the segmentation confidence of clean B-scans; None if there are too few."""
    declared_lesions = sorted({*(scale.neovascular or ()), *(scale.atrophic or ())})
    lesion_classes = tuple(declared_lesions or range(1, len(scale.stages)))
    confidence, has_lesion = clean_outputs.mean_confidence, find_lesion_bscans(clean_outputs.scores, lesion_classes)
    if min(has_lesion.sum(), (~has_lesion).sum()) < _MIN_QUALITY_BSCANS:
        return None
    no_lesion = tuple(np.percentile(confidence[~has_lesion], _NO_LESION_PERCENTILES).tolist())
    lesion = tuple(np.percentile(confidence[has_lesion], _LESION_PERCENTILES).tolist())
    return ConfidenceThresholds(no_lesion, lesion, lesion_classes)


def fit_discontinuity_threshold(clean_outputs: NetworkOutputs) -> float | None:
    """Return a high percentile of the A-scan discontinuity of clean B-scans; None if there are too few."""
    values = [segmentation.discontinuity for segmentation in clean_outputs.segmentations]
    if len(values) < _MIN_QUALITY_BSCANS:
        return None
    return float(np.percentile(values, _DISCONTINUITY_PERCENTILE)) or None


@dataclass(frozen=True)
class _CalibrationFitter:
    """The steps that share the scored split, its bags and the rescaled logits."""

    split: ScoredSplit
    recipe: Recipe
    pooling_graph: bytes | None

    @cached_property
    def clean_views(self) -> list[str]:
        """The uncorrupted views. They come first, so their rows are the same in `split` and `clean_outputs`."""
        return [name for name in self.split.view_names if name != _CORRUPTED_VIEW]

    @cached_property
    def clean_bags(self) -> tuple[list[Ints], Ints]:
        """The rows and the stage of each uncorrupted bag."""
        split, rng = self.split, np.random.default_rng(self.recipe.seed)
        is_stressed = self.recipe.calibration == "stressed"
        indices = draw_cases(split, self.recipe.calibration_bags, rng) if is_stressed else np.arange(len(split.cases))
        bags = [
            assemble_bag(split, index, rng.choice(BAG_SIZES), self.clean_views, rng, wide=True)
            for index in indices.tolist()
        ]
        return bags, np.array([split.cases[index].stage for index in indices])

    @cached_property
    def rescaling(self) -> Rescaling:
        split, (bag_rows, truth) = self.split, self.clean_bags
        identity = Rescaling(1.0, (0.0,) * split.scores.logits.shape[-1])
        if self.recipe.calibration == "paper":
            return identity
        bscans = None
        if split.has_bscan_labels and not self.pooling_graph:
            logits = split.scores.logits[split.get_rows(*self.clean_views)]
            bscans = LabelledLogits(logits, split.get_case_attribute("stage"))
        bags = [split.get_bag_outputs(rows).scores for rows in bag_rows]
        if self.recipe.pooling == "ordinal":
            return fit_ordinal(bags, truth, bscans)
        bias = fit_bias(bscans) if bscans else ()
        biased_bags = [bag.rescale_logits(*identity._replace(bias=bias)) for bag in bags]
        pooling = VolumePooling(self.recipe.pooling, self.pooling_graph)
        return fit_anchor(biased_bags, truth, pooling, use_anchor=not self.pooling_graph)._replace(bias=bias)

    @cached_property
    def clean_outputs(self) -> NetworkOutputs:
        rows = self.split.get_rows(*self.clean_views).ravel()
        return self.split.outputs.select_bscans(rows).rescale_logits(*self.rescaling)

    @cached_property
    def logit_floor(self) -> Floats:
        return np.asarray(self.clean_outputs.scores.logits.min(axis=(0, 1)))

    @cached_property
    def grid_search_bags(self) -> tuple[list[Scores], Ints]:
        """The scores and the stage of each bag. If there is a corrupted view, every second bag is corrupted."""
        (bag_rows, truth), rng = self.clean_bags, np.random.default_rng(self.recipe.seed + 1)
        if _CORRUPTED_VIEW in self.split.view_names:
            bag_rows, truth = bag_rows[:_GRID_SEARCH_BAG_COUNT], truth[:_GRID_SEARCH_BAG_COUNT]
            bag_rows[1::2] = [corrupt_bag(self.split, rows, _CORRUPTED_VIEW, rng)[0] for rows in bag_rows[1::2]]
        return [self.split.get_bag_outputs(rows).scores.rescale_logits(*self.rescaling) for rows in bag_rows], truth

    def fit_artifact_parameters(self) -> UbixParameters:
        corrupted_scores = self.split.outputs.whole_scores.artifact[self.split.get_rows(_CORRUPTED_VIEW)]
        return fit_artifact_parameters(self.clean_outputs.scores.artifact, corrupted_scores)

    def search_parameters(self, measure: Measure) -> UbixParameters:
        (bags, truth), clean_values = self.grid_search_bags, self.clean_outputs.scores.compute_uncertainty(measure)
        pooling = VolumePooling(self.recipe.pooling, self.pooling_graph, self.rescaling.temperature)
        threshold = search_threshold(bags, truth, measure, np.percentile(clean_values, PERCENTILES), pooling)
        parameters = UbixParameters(threshold, 1.0, 1.0, float(clean_values.min()), float(clean_values.max()))
        if self.pooling_graph:
            return parameters
        return search_soft_parameters(bags, truth, measure, self.logit_floor, parameters, pooling)

    def fit_other_disease_threshold(self) -> float:
        """Return the 99.5th percentile of the scores of healthy B-scans, and at least 0.5."""
        healthy = np.tile(self.split.get_case_attribute("healthy"), len(self.clean_views))
        scores = self.clean_outputs.scores.other_disease[healthy]
        return max(0.5, float(np.percentile(scores, 99.5))) if len(scores) else 0.5

    def fit_fusions(self) -> tuple[Fusion, Fusion | None]:
        """Return the fusion for volumes, and that for single B-scans if the split has their labels."""
        outputs, truth = self.clean_outputs, np.tile(self.split.get_case_attribute("stage"), len(self.clean_views))
        logits = outputs.scores.logits
        features = discount_fluid(extract_features(outputs), outputs.scores.other_disease)
        if not self.split.has_bscan_labels:
            return fit_fusion(logits, features, None, self.clean_bags), None
        return fit_fusion(logits, features, truth, self.clean_bags), fit_fusion(logits, features, truth, None)


def _fit_measurement_error(dataset: Dataset, pipeline: InferencePipeline, recipe: Recipe) -> MeasurementError:
    cases = tuple(case for case in dataset.get_split("val") if case.stage and not case.synthetic)
    if not cases:
        return MeasurementError()
    views = {ORIGINAL_VIEW: ViewSpec(), _REPEAT_VIEW: ViewSpec(corruptions=[augment_appearance])}
    max_bscans = min(_MAX_REPEAT_BSCANS, recipe.calibration_bscans)
    split = ScoredSplit.score_dataset(replace(dataset, cases=cases), "val", views, pipeline, recipe.seed, max_bscans)
    return estimate_measurement_error(*map(split.outputs.select_bscans, split.get_rows(*views)))


def _create_views(recipe: Recipe) -> dict[str, ViewSpec]:
    """Return the views to score. Augmented views represent other scanners, if the model was trained on such views."""
    views = {ORIGINAL_VIEW: ViewSpec()}
    if recipe.calibration == "stressed":
        if is_augmented := recipe.augmentation == "scanners":
            views |= {f"augmented {number}": ViewSpec(augmented=True) for number in (1, 2)}
        corruptions = [TRAINING_ARTIFACTS[kind] for kind in recipe.artifacts or TRAINING_ARTIFACTS]
        views[_CORRUPTED_VIEW] = ViewSpec(is_augmented, corruptions)
    return views


def _list_searched_measures(recipe: Recipe) -> list[Measure]:
    measures = [*UNCERTAINTY_FORMULAS, Measure.MAX_LOGIT, *([Measure.VACUITY] if recipe.evidential else [])]
    if recipe.members * recipe.design.passes == 1:  # One member has no variance.
        return [measure for measure in measures if measure not in (Measure.ORDINAL_VARIANCE, Measure.VARIANCE)]
    return measures
