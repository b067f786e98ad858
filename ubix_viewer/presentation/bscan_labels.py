"""Text for the model's result on one B-scan."""

from typing import NamedTuple

from ubix_engine import Analysis
from ubix_engine.staging.messages import OTHER_DISEASE, format_probability
from ubix_viewer.presentation.formatting import SEPARATOR, capitalize_first


class SelectedBScan(NamedTuple):
    """A B-scan index, and the reason for showing that B-scan."""

    bscan: int
    role: str


def format_bscan_result(analysis: Analysis, index: int) -> str:
    """Return the stage and uncertainty of B-scan ``index``, as "Drusen, 97%  ·  artifact score 0.01".

    The stage is omitted if the scan is not gradable.
    """
    if index in analysis.volume.missing:
        return ""
    parts = []
    if analysis.ubix and analysis.triage.other_disease_mask[index]:
        parts.append(OTHER_DISEASE)
    elif analysis.ubix:
        stage = analysis.scores.stages[index]
        stage_text = f"{analysis.stages[stage]}, {format_probability(analysis.scores.probabilities[index, stage])}"
        is_excluded = analysis.excluded[index] and analysis.settings.mode == "hard"
        parts.append(f"Would count as {stage_text}" if is_excluded else stage_text)
    parts.append(f"{analysis.settings.measure.label.lower()} {analysis.uncertainty[index]:.2f}")
    if analysis.settings.mode == "soft":
        parts.append(f"weight {analysis.exclusion.weights[index]:.2f}")
    return capitalize_first(SEPARATOR.join(parts))


def format_bscan_status(analysis: Analysis, index: int) -> str:
    """Return whether B-scan ``index`` is excluded, restored or decisive; empty if it is none of these."""
    if reason := analysis.describe_exclusion(index):
        if not analysis.excluded[index] or index in analysis.settings.overrides:
            return reason
        return f"Excluded. {reason}" if analysis.settings.mode == "hard" else f"Over the threshold. {reason}"
    if index in analysis.settings.overrides:
        return "Restored manually"
    if analysis.exclusion.partly_excluded[index]:
        return "The hatched region is excluded"
    roles = (selected.role for selected in get_decisive_bscans(analysis) if selected.bscan == index)
    return capitalize_first(", ".join(roles))


def get_decisive_bscans(analysis: Analysis) -> list[SelectedBScan]:
    """Return the B-scans that determine the result, starting with the headline's. A healthy eye has none."""
    selected = []
    if (prediction := analysis.ubix) and (deciding := analysis.deciding) is not None:
        if analysis.triage.is_other_disease_primary:
            selected.append(SelectedBScan(deciding, "strongest sign of other disease"))
            deciding = analysis.staging.find_deciding_bscan(prediction)
        if prediction.stage:
            selected.append(SelectedBScan(deciding, "decides the stage"))
    if analysis.dissenting is not None:
        selected.append(SelectedBScan(analysis.dissenting, "suggests a higher stage"))
    return selected
