"""Text about the method and the excluded B-scans, shared by the window, the report and the command line."""

from ubix_engine.model.resampling import ASSUMED_DEPTH_UM
from ubix_engine.model.uncertainty import Measure
from ubix_engine.scan.numbering import format_bscan_ranges, format_ranges
from ubix_engine.staging.exclusion import Exclusion
from ubix_engine.staging.image_quality import score_discontinuity
from ubix_engine.staging.outputs import MAX_ARTIFACT_FRACTION
from ubix_engine.staging.pooling import Prediction

RESEARCH_USE = "For research use only. Not a medical device."
OTHER_DISEASE = "Other disease suspected"
NOT_GRADABLE = "Not gradable"
_MIN_KIND_PROBABILITY = 0.6


def format_probability(probability: float) -> str:
    """Return a whole percentage, with ">99%" and "<1%" in place of a certainty."""
    return ">99%" if probability > 0.99 else "<1%" if probability < 0.01 else f"{probability:.0%}"


def summarize_exclusion(exclusion: Exclusion, mil: Prediction | None) -> str:
    """Return text such as "6 of 49 B-scans excluded (9-12, 39-40); without exclusion: Advanced AMD: CNV".

    `mil` is the prediction without exclusion, or None if the scan is not gradable.
    """
    volume, is_soft = exclusion.volume, exclusion.settings.mode == "soft"
    state = "over the threshold" if is_soft else "excluded"
    excluded_count = int(exclusion.excluded.sum())
    if not excluded_count:
        clauses = [f"No B-scan {state}"]
    elif len(volume) == 1:
        clauses = [f"The only B-scan is {state}"]
    else:
        clauses = [f"{excluded_count} of {len(volume)} B-scans {state} ({format_ranges(exclusion.excluded)})"]
    if exclusion.partly_excluded.any():
        clauses.append(f"{format_bscan_ranges(exclusion.partly_excluded)} partly excluded")
    if volume.missing:
        clauses.append(f"{format_bscan_ranges(~volume.present)} missing from the file")
    if mil and (excluded_count or exclusion.partly_excluded.any() or is_soft):
        clauses.append(f"without exclusion: {mil.name}")
    return "; ".join(clauses)


def describe_method(exclusion: Exclusion) -> str:
    """Return text such as "Hard UBIX, artifact score above 0.53"."""
    settings = exclusion.settings
    return f"{settings.mode.capitalize()} UBIX, {settings.measure.label.lower()} above {exclusion.threshold:.3g}"


def list_departures(exclusion: Exclusion) -> list[str]:
    """Return a sentence for each setting that differs from the model's default."""
    settings, sentences = exclusion.settings, []
    if (settings.measure, settings.mode, settings.threshold) != (exclusion.model.measure, "hard", None):
        sentences.append(f"Not the default method: {describe_method(exclusion)}.")
    for verb, exclude in (("excluded", True), ("restored", False)):
        if (mask := exclusion.get_override_mask(exclude)).any():
            sentences.append(f"{format_bscan_ranges(mask)} {verb} by hand.")
    if settings.fovea is not None:
        sentences.append("The fovea was placed by hand.")
    if settings.edits:
        sentences.append("The segmentation was corrected by hand.")
    return sentences


def list_notes(exclusion: Exclusion) -> list[str]:
    """Return a sentence for each assumption that the model made, followed by the file reader's notes."""
    preprocessing, spacing, sentences = exclusion.model.preprocessing, exclusion.volume.spacing, []
    if not spacing.axial and (preprocessing.whole or exclusion.outputs.depth_um == ASSUMED_DEPTH_UM):
        depth_mm = preprocessing.assumed_depth_um / 1000
        sentences.append(f"Axial spacing is unknown: the model assumed a depth of {depth_mm:g} mm.")
    elif not spacing.axial:
        sentences.append("Axial spacing is unknown: the model estimated the depth from the retinal thickness.")
    if preprocessing.whole and not spacing.lateral:
        width_mm = preprocessing.whole.assumed_width_um / 1000
        sentences.append(f"Lateral spacing is unknown: the model assumed a width of {width_mm:g} mm.")
    if not exclusion.model.artifact_kinds:
        sentences.append("This model was trained on no artifacts, so it may stage a corrupted or non-OCT image.")
    return [*sentences, *exclusion.volume.notes]


def describe_exclusion(exclusion: Exclusion, index: int, brief: bool) -> str | None:
    """Return why the B-scan at `index` is not kept, or None if it is. With `brief`, the text fits under a thumbnail."""
    if index in exclusion.volume.missing:
        return "Missing from the file"
    if not exclusion.excluded[index]:
        return None
    if exclusion.settings.overrides.get(index):
        return "by hand" if brief else "Excluded by hand"
    if not exclusion.scored[index]:
        return "Not scored"
    if exclusion.settings.measure is not Measure.ARTIFACT:
        return "Stage uncertain"
    if exclusion.uncertainty[index] <= exclusion.parameters.threshold:
        return "Over threshold" if brief else "Over the lowered threshold"
    return _describe_artifact(exclusion, index, brief)


def _describe_artifact(exclusion: Exclusion, index: int, brief: bool) -> str:
    scores, segmentation = exclusion.outputs.whole_scores, exclusion.outputs.segmentations[index]
    if scores.artifact[index] <= exclusion.parameters.threshold:
        if segmentation.artifact_mask.mean() > MAX_ARTIFACT_FRACTION:
            return "No retina seen"
        [discontinuity_score] = score_discontinuity([segmentation], exclusion.model.calibration)
        return "Layers displaced" if discontinuity_score > exclusion.parameters.threshold else "Layers unclear"
    kind_probabilities = scores.artifact_kind[index]
    if not kind_probabilities.max() >= _MIN_KIND_PROBABILITY:
        return "Artifact"
    kind = exclusion.model.artifact_kinds[kind_probabilities.argmax()]
    return f"{kind}?" if brief else f"Resembles: {kind}"
