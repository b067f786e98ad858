"""The schema of ``evaluation.json``. A part that the data or the model does not support is empty."""

from typing import TypedDict

from ubix_engine.model.calibration import Fusion, MeasurementError
from ubix_training.evaluation.anatomy_report import AnatomyResults
from ubix_training.evaluation.bootstrap import Estimate

type Estimates = dict[str, Estimate]


class Detection(TypedDict):
    """AMD of any stage against no AMD."""

    count: int
    auc: Estimate
    kappa: Estimate
    sensitivity: Estimate
    specificity: Estimate


class StageAgreement(Detection):
    """Agreement and calibration over all stages, to which `kappa` also refers here.

    `reliability` is the result of :func:`ubix_training.metrics.compute_reliability_curve`.
    """

    kappa_w: Estimate
    recall: list[Estimate]
    confusion: list[list[int]]
    ece: Estimate
    reliability: list[list[float]]


class BScanStaging(StageAgreement):
    """Single B-scans. `rates` holds further fractions, by their description."""

    rates: Estimates


class ExternalDetection(Detection):
    """Single B-scans from a scanner that is not in the training data."""

    excluded: Estimate


class BagStaging(StageAgreement):
    """Uncorrupted bags. `errors` is keyed by "low" or "high", and then by "all" or "unflagged"."""

    errors: dict[str, Estimates]


class Robustness(TypedDict):
    """One artifact kind. `kappa_w` has a curve for each method, over the fraction of bags that are corrupted."""

    kappa_w: dict[str, list[Estimate]]
    ideal: Estimate
    loss: Estimate
    errors: dict[str, Estimates]
    p_against_mil: dict[str, float]


class PositiveCount(TypedDict):
    """`hits` of `total` B-scans."""

    hits: int
    total: int


class EyeResult(TypedDict):
    """The result for one whole eye."""

    headline: str
    status: str
    findings: list[str]
    drusen_mm3: float | None
    bscans_by_stage: list[int]
    excluded: str
    reasons: list[str]


class HeldOutArtifacts(TypedDict):
    """The size of the fold models, and for each kind the fractions "excluded" and "clean_excluded"."""

    folds: int
    members: int
    steps: int
    batch: int
    kinds: dict[str, Estimates]


class ModelIdentity(TypedDict):
    """The evaluated model. `stages` are those of the labels, and `own_stages` the model's."""

    name: str
    fingerprint: str
    anatomy: str
    stages: tuple[str, ...]
    own_stages: tuple[str, ...]
    fusion: Fusion | None
    single_bscan_fusion: Fusion | None
    measurement_error: MeasurementError | None


class EvaluationResults(TypedDict):
    """The top-level object."""

    model: ModelIdentity
    anatomy: AnatomyResults
    lesions: dict[str, PositiveCount]
    bscans: dict[str, BScanStaging]
    external: dict[str, ExternalDetection]
    bags: BagStaging
    bags_mixed: BagStaging | None
    drift: dict[str, Estimates]
    robustness: dict[str, Robustness]
    robustness_wide: dict[str, Robustness]
    exclusion: Estimates
    exclusion_by_quality_checks: Estimates
    separation: dict[str, dict[str, Estimates]]
    flags: dict[str, Estimates]
    eyes: dict[str, EyeResult]
    untaught: HeldOutArtifacts | None
