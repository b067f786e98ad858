"""Text for the saved versions of a scan's gradings."""

from collections.abc import Callable, Iterable, Sequence

from ubix_viewer.presentation import grading_labels
from ubix_viewer.presentation.formatting import capitalize_first
from ubix_viewer.records.gradings import Grading


def _format_method(grading: Grading) -> str:
    settings = grading.settings
    threshold = "" if settings.threshold is None else f" above {settings.threshold:.3g}"
    return f"{settings.mode} UBIX, {settings.measure.label.lower()}{threshold}"


_FIELD_GETTERS: dict[str, Callable[[Grading], object]] = {
    "grade": lambda grading: grading.grade,
    "findings": lambda grading: grading.findings,
    "note": lambda grading: grading.note,
    "calipers": lambda grading: grading.calipers,
    "key images": lambda grading: grading.key_images,
    "exclusions": lambda grading: grading.settings.overrides,
    "corrections": lambda grading: grading.settings.edits,
    "fovea": lambda grading: grading.settings.fovea,
    "method": _format_method,
}


def describe_version_changes(versions: Sequence[Grading]) -> list[str]:
    """Return, for each of ``versions`` (oldest first), the fields that differ from its grader's previous version."""
    previous_by_grader: dict[str, Grading] = {}
    descriptions = []
    for version in versions:
        previous = previous_by_grader.get(version.grader, Grading())
        changed = [name for name, get_field in _FIELD_GETTERS.items() if get_field(version) != get_field(previous)]
        descriptions.append(capitalize_first(", ".join(changed)) or "Model's result recorded")
        previous_by_grader[version.grader] = version
    return descriptions


def describe_version(version: Grading, include_model_result: bool) -> list[str]:
    """Return a "Label: value" line for each field of ``version`` that is set."""
    method = _format_method(version)
    fields = {
        "Grade": grading_labels.format_grade(version),
        "Scale": version.scale if version.grade else "",
        "Caution": version.caution,
        "Findings": grading_labels.format_grader_findings(version.findings),
        "Key images": _format_bscan_numbers(version.key_images),
        "Calipers in B-scans": _format_bscan_numbers(caliper.bscan for caliper in version.calipers),
        "Corrections": grading_labels.describe_edits(version.settings),
        "Method": "" if method == _format_method(Grading()) else method,
        "Result shown": version.model_result if include_model_result else "",
        "Note": version.note,
    }
    return [f"{label}: {text}" for label, text in fields.items() if text]


def _format_bscan_numbers(indices: Iterable[int]) -> str:
    return ", ".join(str(index + 1) for index in sorted(set(indices)))
