"""The prompts and the result of erasing a patient."""

from ubix_engine.text import format_count
from ubix_viewer.presentation import grading_labels
from ubix_viewer.presentation.formatting import SEPARATOR
from ubix_viewer.presentation.visits import format_identity, format_scan_summary
from ubix_viewer.records.erasure import ErasureResult, LegacyReview
from ubix_viewer.records.scans import Scan

LEGACY_REVIEWS_HEADING = "These reviews from release 0.4.0 are linked to no patient, so any may be this patient's:"


def format_erase_prompt(anchor: Scan, scan_count: int) -> str:
    return (
        f"Erase this patient permanently?\n\n{format_identity(anchor)}\n\n"
        f"This deletes the record of {format_count(scan_count, 'scan')}, with all grades, notes and treatments, and "
        "the files retrieved from the PACS. Your own scan files and reports are kept. It cannot be undone."
    )


def format_erase_reviews_prompt(review_count: int) -> str:
    return (
        f"Erase {format_count(review_count, 'review')} from release 0.4.0 permanently?\n\n"
        "They may include other patients' grades and notes. This cannot be undone."
    )


def describe_erasure_result(result: ErasureResult) -> str:
    """List where the erased patient may still be on record."""
    sections = {
        "These scans have the same ID, name or images, but were not joined to the patient. They remain:": [
            f"{format_identity(scan)}{SEPARATOR}{format_scan_summary(scan)}" for scan in result.remaining_scans
        ],
        "These damaged records were set aside, and may still contain the patient:": list(
            map(str, result.quarantined_paths)
        ),
    }
    paragraphs = ["\n    ".join([heading, *lines]) for heading, lines in sections.items() if lines]
    return "\n\n".join([f"Erased from the record: {format_count(len(result.scans), 'scan')}.", *paragraphs])


def format_legacy_review(review: LegacyReview) -> str:
    parts = (
        review.code,
        grading_labels.format_grader_name(review.grader),
        f"{review.graded_at:%Y-%m-%d}" if review.graded_at else "",
        "its note may name this patient" if review.may_name_patient else "",
    )
    return SEPARATOR.join(filter(None, parts))
