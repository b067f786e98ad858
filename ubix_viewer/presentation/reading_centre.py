"""The text of a reading centre's disagreements, agreement statistics and merges."""

from collections.abc import Iterable

from ubix_engine.text import format_count
from ubix_viewer.presentation import grading_labels
from ubix_viewer.presentation.formatting import SEPARATOR, isolate_bidi
from ubix_viewer.presentation.quantities import NO_NUMBER
from ubix_viewer.records.adjudication import GRADE_FIELD
from ubix_viewer.records.agreement import Agreement
from ubix_viewer.records.gradings import FINDING_NAMES, GraderFindings, Grading
from ubix_viewer.records.merging import MergeSummary
from ubix_viewer.records.scan_history import ScanView
from ubix_viewer.services.reading_centre import ConsensusSet

NO_AGREEMENT = "No scan has a grade that can be compared with another grader's or a model's."
KAPPA_METHOD = (
    "Each grader's masked grade and findings count: those given before they saw another's. Adjudications do not. "
    "κw is Cohen's κ with quadratic weights, over the scans that both staged; for a finding it is plain κ."
)


def format_field(field_name: str) -> str:
    return "Grade" if field_name == GRADE_FIELD else grading_labels.FINDING_LABELS[field_name]


def format_fields(field_names: Iterable[str]) -> str:
    return ", ".join(map(format_field, field_names))


def format_disputed_values(view: ScanView, field_names: tuple[str, ...]) -> str:
    """List each grader's masked values of ``field_names``, such as "Ann (Early AMD. SRF: present)"."""
    if view.is_masked:
        return grading_labels.HIDDEN
    return SEPARATOR.join(
        f"{grading_labels.format_grader_name(grading.grader)} ({values})"
        for grading in view.masked_gradings
        if (values := _format_values(grading, field_names))
    )


def format_kappa(agreement: Agreement) -> str:
    return NO_NUMBER if agreement.kappa is None else f"{agreement.kappa:z.2f}"


def format_agreed_count(agreement: Agreement) -> str:
    """Such as "41 (82%)"."""
    return f"{agreement.agreed:,} ({agreement.agreed / agreement.count:.0%})"


def format_subject(agreement: Agreement) -> str:
    """Return the name of the grading scale, or of the finding."""
    return (agreement.scale or "unnamed scale") if agreement.field == GRADE_FIELD else format_field(agreement.field)


def format_agreement_title(agreement: Agreement) -> str:
    first, second = isolate_bidi(agreement.first), isolate_bidi(agreement.second)
    return f"{first} (rows) and {second} (columns), {format_subject(agreement)}"


def format_agreement_statistics(agreement: Agreement) -> str:
    """Such as "Same grade on 18 of 20 scans (90%). κw 0.87, on the 19 that both staged."."""
    is_grade = agreement.field == GRADE_FIELD
    fraction = f"{agreement.agreed} of {agreement.count} scans ({agreement.agreed / agreement.count:.0%})"
    messages = [f"Same {'grade' if is_grade else 'finding'} on {fraction}."]
    if agreement.kappa is None:
        messages.append("κw needs scans of at least two stages." if is_grade else "κ needs scans with and without it.")
    elif is_grade:
        messages.append(f"κw {format_kappa(agreement)}, on the {agreement.staged} that both staged.")
    else:
        messages.append(f"κ {format_kappa(agreement)}.")
    if agreement.unmasked_count:
        messages.append(f"Not masked on {format_count(agreement.unmasked_count, 'scan')}.")
    return " ".join(messages)


def format_agreement_matrix(agreement: Agreement) -> str:
    """Return the statistics and the confusion matrix as plain text. Columns are numbered like the rows."""
    names = [f"{number} {label}" for number, label in enumerate(agreement.labels, 1)]
    name_width, cell_width = max(map(len, names)), len(str(agreement.count)) + 3
    rows = [("", tuple(range(1, len(names) + 1))), *zip(names, agreement.matrix, strict=True)]
    lines = [name.ljust(name_width) + "".join(f"{cell:>{cell_width}}" for cell in cells) for name, cells in rows]
    return "\n  ".join([format_agreement_title(agreement), format_agreement_statistics(agreement), *lines])


def format_merge_summary(summary: MergeSummary) -> str:
    optional_counts = {
        "New treatment entries": summary.new_treatment_count,
        "Versions already on record": summary.known_version_count,
        "Scans with conflicting corrections, which keep this record's": summary.conflict_count,
        "Scans skipped because their patient was erased here": summary.erased_scan_count,
    }
    messages = [f"New grading versions: {summary.new_version_count}. New scans: {summary.new_scan_count}."]
    messages += [f"{label}: {count}." for label, count in optional_counts.items() if count]
    if summary.is_source_corrupt:
        messages.append("The file is damaged, so only its readable part was merged.")
    return " ".join(messages)


def format_excluded_counts(consensus_set: ConsensusSet) -> str:
    """Count the scans that ``consensus_set`` omits, by reason; "" if there are none."""
    counts = ", ".join(f"{count} {reason}" for reason, count in consensus_set.omitted_counts.most_common())
    return f"Scans omitted: {counts}." if counts else ""


def _format_values(grading: Grading, field_names: tuple[str, ...]) -> str:
    findings = GraderFindings(
        **{name: getattr(grading.findings, name) for name in FINDING_NAMES if name in field_names}
    )
    grade = grading.grade if GRADE_FIELD in field_names else ""
    return ". ".join(filter(None, (grade, grading_labels.format_grader_findings(findings)))).removesuffix(".")
