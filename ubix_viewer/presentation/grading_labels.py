"""Text for a clinician's grading: its signature, findings and corrections, and how it compares with the model."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from ubix_engine import Settings
from ubix_engine.anatomy.edits import AtrophyEdit, BoundaryEdit, Edit, FluidEdit
from ubix_engine.anatomy.layers import Fluid
from ubix_engine.scan.numbering import format_bscan_ranges
from ubix_viewer.presentation.findings import FindingState, format_finding_states
from ubix_viewer.presentation.formatting import format_list, isolate_bidi
from ubix_viewer.records.gradings import CANNOT_GRADE, OTHER_DISEASE, UNNAMED_GRADER, Grader, GraderFindings, Grading
from ubix_viewer.records.model_runs import ModelRun
from ubix_viewer.records.scan_history import ScanHistory

NOT_GRADED = "Not graded"
HIDDEN = "Hidden until you grade"
FINDING_LABELS = {
    "intraretinal_fluid": "IRF",
    "subretinal_fluid": "SRF",
    "detachment": "PED",
    "atrophy": "Atrophy",
    "active": "Active",
}
_FLUID_EDIT_LABELS = {Fluid.INTRARETINAL: "IRF drawn", Fluid.SUBRETINAL: "SRF drawn", None: "fluid erased"}


def format_grader_name(name: str) -> str:
    return isolate_bidi(name) or UNNAMED_GRADER


def format_masking_status(grading: Grading) -> str:
    """Return "masked", "adjudicated", or what the grader had seen when grading."""
    if grading.is_adjudication:
        return "adjudicated"
    exposures = {"the model's result": grading.saw_model, "another grade": grading.saw_grade}
    seen = [label for label, was_seen in exposures.items() if was_seen]
    return f"after seeing {format_list(seen)}" if seen else "masked"


def format_signature(grading: Grading, include_date: bool = True) -> str:
    """Return the grader, the time and the masking status, as "Ann, 2027-01-04 10:15, masked"."""
    parts = [format_grader_name(grading.grader)]
    if include_date and (timestamp := grading.graded_at or grading.saved_at):
        parts.append(f"{timestamp:%Y-%m-%d %H:%M}")
    if grading.grade:
        parts.append(format_masking_status(grading))
    return ", ".join(parts)


def format_grade(grading: Grading, include_date: bool = True) -> str:
    """Return the grade and its signature, as "Early AMD (Ann, 2027-01-04 10:15, masked)"."""
    return f"{grading.grade or NOT_GRADED} ({format_signature(grading, include_date)})"


def format_grader_and_grade(grading: Grading) -> str:
    """Return the grader and the grade, as "Ann: Early AMD (adjudicated)"."""
    text = f"{format_grader_name(grading.grader)}: {grading.grade}"
    return f"{text} (adjudicated)" if grading.is_adjudication else text


def format_grader_findings(findings: GraderFindings) -> str:
    """Return the findings that were assessed, as "IRF: present. SRF: absent. Lesion: active."."""
    lesions = {
        "IRF": findings.intraretinal_fluid,
        "SRF": findings.subretinal_fluid,
        "PED": findings.detachment,
        "Atrophy": findings.atrophy,
    }
    states: dict[str, str] = {
        label: FindingState.PRESENT if is_present else FindingState.ABSENT
        for label, is_present in lesions.items()
        if is_present is not None
    }
    if findings.active is not None:
        states["Lesion"] = "active" if findings.active else "inactive"
    return format_finding_states(states)


def describe_edits(settings: Settings) -> str:
    """Return the manual changes in ``settings``, as "fluid erased in B-scans 3-5; B-scan 9 excluded"."""
    indices_by_label = defaultdict(list)
    for edit in settings.edits:
        indices_by_label[_get_edit_label(edit)].append(edit.bscan)
    parts = [f"{label} in {_format_bscans(indices)}" for label, indices in indices_by_label.items()]
    for is_excluded, verb in ((True, "excluded"), (False, "restored")):
        if indices := [index for index, override in settings.overrides.items() if override == is_excluded]:
            parts.append(f"{_format_bscans(indices)} {verb}")
    if settings.fovea:
        parts.append(f"fovea placed in {_format_bscans([round(settings.fovea[0])])}")
    return "; ".join(parts)


def differs_from_model(grading: Grading, run: ModelRun, known_mnv: bool = False) -> bool:
    """Return whether the grade in ``grading`` disagrees with ``run``. Grades on different scales are not compared.

    ``known_mnv`` is whether an earlier visit of the eye was graded neovascular. A treated eye stays neovascular when
    it is dry, which one scan cannot show, so a neovascular grade is then no disagreement.
    """
    if not grading.grade or _uses_other_scale(grading, run) or (known_mnv and grading.is_neovascular):
        return False
    return grading.grade != run.grade


def format_disagreement(grading: Grading, run: ModelRun, known_mnv: bool = False) -> str:
    """Return a message if the grade differs from the model's or is on another scale, else an empty string."""
    if grading.grade and _uses_other_scale(grading, run):
        return f"The grade is on another scale ({grading.scale or 'not named'}), and is not compared with the model's."
    if not differs_from_model(grading, run, known_mnv):
        return ""
    model_result = run.stage if run.grade == run.stage else run.headline
    return f"The clinician's grade ({grading.grade}) differs from the model's ({model_result})."


def format_own_disagreement(grading: Grading, run: ModelRun, known_mnv: bool = False) -> str:
    """Return the short form of :func:`format_disagreement`, for the grader who has the model's result on screen."""
    if differs_from_model(grading, run, known_mnv):
        return f"Your grade differs: {grading.grade}"
    return format_disagreement(grading, run, known_mnv)


def format_model_change_notice(history: ScanHistory, grader: Grader, fingerprint: str) -> str:
    """Return a message if ``grader`` graded the scan with a model other than ``fingerprint``, else an empty string."""
    previous_result = history.find_previous_model_result(grader, fingerprint)
    if not previous_result:
        return ""
    return f"The model has changed since this grading. The previous model's result was: {previous_result}."


def _get_edit_label(edit: Edit) -> str:
    match edit:
        case BoundaryEdit():
            return f"{edit.boundary.name} redrawn"
        case AtrophyEdit():
            return "atrophy marked" if edit.present else "atrophy erased"
        case FluidEdit():
            return _FLUID_EDIT_LABELS[edit.fluid]


def _format_bscans(indices: Iterable[int]) -> str:
    return format_bscan_ranges(np.bincount(list(indices)) > 0)


def _uses_other_scale(grading: Grading, run: ModelRun) -> bool:
    if grading.grade in (*run.stages, OTHER_DISEASE, CANNOT_GRADE):
        return False
    return grading.stages != run.stages
