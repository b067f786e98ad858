"""Labels for the model's findings and urgency, from an ``Analysis`` or from the values stored in the record."""

from collections.abc import Iterable, Mapping
from enum import StrEnum

from ubix_engine import Analysis, Finding
from ubix_engine.anatomy.maps import MapKind
from ubix_engine.staging.flags import Flag
from ubix_viewer.presentation.formatting import capitalize_first
from ubix_viewer.presentation.quantities import NOT_ASSESSABLE

IMAGED_REGION_ONLY = "Imaged region only."

# In order of clinical priority.
_FINDING_LABELS = {
    "subretinal_fluid": "subretinal fluid",
    "intraretinal_fluid": "intraretinal fluid",
    "other_disease": "other disease suspected",
    "atrophy": "atrophy",
    "drusen": "drusen",
}
_URGENCY_LABELS = ("Routine", "Review", "Soon", "Urgent")


class FindingState(StrEnum):
    PRESENT = "present"
    ABSENT = "absent"
    NOT_ASSESSABLE = NOT_ASSESSABLE


def get_finding_states(analysis: Analysis) -> dict[str, FindingState]:
    """Return the states of "IRF", "SRF", "PED", "Drusen" and "Atrophy"; empty if the scan is not gradable.

    A lesion that was not seen is absent only if no gap in the scan could hide it.
    """
    if not analysis.ubix:
        return {}
    retinal_maps = analysis.survey

    def get_state(is_present: bool, kind: MapKind) -> FindingState:
        if is_present:
            return FindingState.PRESENT
        return FindingState.ABSENT if retinal_maps.is_assessable(kind) else FindingState.NOT_ASSESSABLE

    return {
        "IRF": get_state(Finding.INTRARETINAL_FLUID in analysis.findings, MapKind.INTRARETINAL_FLUID),
        "SRF": get_state(Finding.SUBRETINAL_FLUID in analysis.findings, MapKind.SUBRETINAL_FLUID),
        "PED": get_state(bool(retinal_maps.ped_mask.any()), MapKind.PED),
        "Drusen": get_state(Finding.DRUSEN in analysis.findings, MapKind.ELEVATION),
        "Atrophy": get_state(Finding.ATROPHY in analysis.findings, MapKind.ATROPHY),
    }


def format_finding_states(states: Mapping[str, str]) -> str:
    """Return ``states`` as "IRF: present. SRF: absent."."""
    return " ".join(f"{label}: {state}." for label, state in states.items())


def format_model_findings(analysis: Analysis) -> str:
    """Return every finding as "IRF: present. SRF: absent. …"; empty if the scan is not gradable."""
    states: dict[str, str] = dict(get_finding_states(analysis))
    if Finding.OTHER_DISEASE in analysis.findings and not analysis.triage.is_other_disease_primary:
        states["Other disease"] = "suspected"
    return _format_with_coverage(states, analysis)


def format_fluid_findings(analysis: Analysis) -> str:
    """Return only the fluid findings, as "IRF: present. SRF: absent."; empty if the scan is not gradable."""
    states = get_finding_states(analysis)
    return _format_with_coverage({label: states[label] for label in ("IRF", "SRF") if states}, analysis)


def _format_with_coverage(states: Mapping[str, str], analysis: Analysis) -> str:
    """Format ``states``, and qualify any absence if the scan does not cover the macula."""
    retinal_maps, text = analysis.survey, format_finding_states(states)
    covers_macula = retinal_maps.is_raster and retinal_maps.fovea.located and not analysis.triage.has_gap
    return text if covers_macula or FindingState.ABSENT not in states.values() else f"{text} {IMAGED_REGION_ONLY}"


def get_finding_labels(findings: Iterable[str]) -> list[str]:
    """Return the labels of the ``Finding`` values in ``findings``, in order of clinical priority."""
    present = set(findings)
    return [label for finding, label in _FINDING_LABELS.items() if finding in present]


def format_findings(findings: Iterable[str]) -> str:
    """Return ``findings`` as a list for a table cell, such as "Subretinal fluid, drusen"."""
    return capitalize_first(", ".join(get_finding_labels(findings)))


def omit_headline_finding(findings: Iterable[str], headline: str) -> list[str]:
    """Return ``findings`` without the one whose label is ``headline``."""
    return [finding for finding in findings if _FINDING_LABELS.get(finding) != headline.lower()]


def get_review_reasons(analysis: Analysis) -> list[str]:
    """Return the flags' messages, except the one that ``analysis.ground`` already states."""
    stated_flag = Flag.OTHER_DISEASE if analysis.triage.is_other_disease_primary else None
    return [concern.sentence for concern in analysis.concerns if concern.flag is not stated_flag]


def get_urgency_label(urgency: int) -> str:
    """Return "Routine", "Review", "Soon" or "Urgent" for an ``Urgency`` value."""
    return _URGENCY_LABELS[urgency]


def get_urgency_role(urgency: int) -> str:
    """Return the style sheet role of an ``Urgency`` value: "routine", "review", "soon" or "urgent"."""
    return get_urgency_label(urgency).lower()
