"""The parameters of a bundle that are fitted on the validation split."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta, Struct, field

from ubix_engine.model.uncertainty import Measure

type _Positive = Annotated[float, Meta(gt=0)]
type _NonNegative = Annotated[float, Meta(ge=0)]


@dataclass(frozen=True)
class UbixParameters:
    """The calibration of one measure: τ for hard UBIX; δ, γ and the validation range of U for soft UBIX."""

    threshold: float
    delta: float
    gamma: float
    u_min: float
    u_max: float

    @property
    def midpoint(self) -> float:
        """The uncertainty at which the soft UBIX weight is 0.5."""
        return self.gamma * (self.u_max - self.u_min) + self.u_min


class ConfidenceThresholds(Struct, frozen=True):
    """The mean segmentation confidence below which a B-scan is (excluded, flagged as doubtful).

    Lesions also lower the confidence, so B-scans in `lesion_classes` or with another disease have their own pair.
    Format 3 bundles store no `lesion_classes`; their thresholds were fitted with the default.
    """

    no_lesion: tuple[float, float] = field(name="plain")
    lesion: tuple[float, float]
    lesion_classes: tuple[int, ...] = (2, 3, 4)


@dataclass(frozen=True)
class FusionStep:
    """One logistic regression of :mod:`ubix_engine.staging.fusion`. The defaults leave the log-odds unchanged.

    `gain` multiplies the ensemble's log-odds, and each of `weights` multiplies the measurement feature of that name.
    Neither can be negative, which makes the fusion monotone.
    """

    gain: _Positive = 1.0
    bias: float = 0.0
    weights: tuple[tuple[str, _NonNegative], ...] = ()


@dataclass(frozen=True)
class Fusion:
    """The steps for P(neovascular), P(atrophy | not neovascular) and P(drusen | neither)."""

    neovascular: FusionStep = FusionStep()
    atrophy: FusionStep = FusionStep()
    drusen: FusionStep = FusionStep()


@dataclass(frozen=True)
class MeasurementError:
    """The uncertainty that is carried into the size cut-offs. The defaults serve bundles that have no estimate.

    Attributes
    ----------
    druse_height_sd_um, atrophy_edge_sd_um
        Standard deviations of one measurement. By default, half a row and one column of the segmentation.
    central_atrophy_fraction
        The probability that atrophy is central, where the scan cannot tell.
    """

    druse_height_sd_um: _Positive = 3.9
    atrophy_edge_sd_um: _Positive = 40.0
    central_atrophy_fraction: Annotated[float, Meta(ge=0, le=1)] = 0.5


class Calibration(Struct, frozen=True):
    """The `calibration` object of a manifest. A threshold is None if the model has no such score.

    Attributes
    ----------
    temperature, anchor, bias
        See :meth:`ubix_engine.model.scores.Scores.rescale_logits`.
    logit_floor
        Soft UBIX's h_min under max pooling, shared by all members.
    ubix
        The parameters of each measure that the model offers.
    doubtful_artifact_threshold, high_entropy_threshold, other_disease_threshold
        The scores above which a B-scan counts towards the corresponding flag.
    confidence_thresholds, discontinuity_threshold
        The limits of the two image quality checks that are fitted on clean B-scans only.
    fusion, measurement_error
        Used only by a model whose four classes are mapped to the five CIRCL stages.
    single_bscan_fusion
        Replaces `fusion` for a scan of one B-scan. In a volume any false positive sets the stage, so `fusion` needs
        more evidence from each B-scan.
    """

    temperature: _Positive
    anchor: tuple[float, ...]
    logit_floor: tuple[float, ...]
    ubix: dict[Measure, UbixParameters]
    doubtful_artifact_threshold: float | None = field(default=None, name="doubtful_artifact")
    high_entropy_threshold: float | None = field(default=None, name="high_entropy")
    other_disease_threshold: float | None = field(default=None, name="other_disease")
    bias: tuple[float, ...] = ()
    confidence_thresholds: ConfidenceThresholds | None = field(default=None, name="legibility")
    discontinuity_threshold: _Positive | None = None
    fusion: Fusion = Fusion()
    single_bscan_fusion: Fusion | None = None
    measurement_error: MeasurementError = MeasurementError()

    def get_fusion(self, bscan_count: int) -> Fusion:
        """Return the fusion for a scan of `bscan_count` B-scans."""
        return self.single_bscan_fusion if bscan_count == 1 and self.single_bscan_fusion else self.fusion
