"""The actions of ``ubix record`` that concern one patient: find, link and erase."""

import argparse
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from ubix_engine import UbixError
from ubix_engine.text import format_count
from ubix_viewer.cli import options

if TYPE_CHECKING:
    from ubix_viewer.records.erasure import LegacyReview
    from ubix_viewer.records.scans import Scan
    from ubix_viewer.services.reading_centre import ReadingCentreService
    from ubix_viewer.services.record_service import RecordService

_MAX_LISTED_REVIEWS = 20


def find_scans(arguments: argparse.Namespace, centre: ReadingCentreService) -> None:
    """Print the scans that match ``arguments.words``."""
    from ubix_viewer.records.worklist import SortOrder, WorklistQuery

    query = WorklistQuery(" ".join(arguments.words), SortOrder.PATIENT, whole_record=True)
    scans = centre.records.load_scans(centre.records.search_scans(query))
    for scan in scans:
        print(format_scan(scan))
    if not scans:
        options.print_warning("No scan on record matches.")


def link_scans(arguments: argparse.Namespace, centre: ReadingCentreService) -> None:
    """Link the two scans in ``arguments.cases``."""
    centre.records.link_copy(*(centre.records.find_patient_scans(code)[0].id for code in arguments.cases))
    print("Linked. Both files now open as one scan, with the same gradings and notes.")


def erase_patient(arguments: argparse.Namespace, centre: ReadingCentreService) -> None:
    """Erase the patient of ``arguments.case`` after confirmation, and list what may still refer to them."""
    scans = centre.records.find_patient_scans(arguments.case)
    _print_list("This patient's scans on record:", map(format_scan, scans))
    _require_confirmation(arguments, "Erase them permanently, with all gradings and treatments?")
    result = centre.records.erase_patient(scans[0].id)
    print("Erased. The scans' own files, reports, tables and copies of the record are unchanged.")
    if result.remaining_scans:
        title = "These have the same ID, name or pixels, but were not joined, and remain:"
        _print_list(title, map(format_scan, result.remaining_scans))
    for path in result.quarantined_paths:
        options.print_warning(f"The damaged record {path} may still name this patient. Merge it, then delete it.")
    if result.legacy_reviews:
        _offer_legacy_erasure(arguments, centre.records, result.legacy_reviews)


def erase_legacy_reviews(arguments: argparse.Namespace, centre: ReadingCentreService) -> None:
    """Erase all unattributed reviews of format 1 after confirmation."""
    if not (reviews := centre.records.list_legacy_reviews()):
        print("Every review on record belongs to a known scan.")
        return
    _print_legacy_reviews(reviews)
    _require_confirmation(arguments, "Erase them permanently?")
    erased_count = centre.records.erase_legacy_reviews(review.scan_id for review in reviews)
    print(f"Erased {format_count(erased_count, 'review')}.")


def format_scan(scan: Scan) -> str:
    """Return the case code, identity, eye, date and location of ``scan`` on one line."""
    patient = scan.patient
    series = f"series {scan.series}" if scan.series else ""
    born = f"born {patient.born}" if patient.born else ""
    values = (scan.code, patient.name, patient.id, born, scan.eye, scan.acquired, scan.source, series)
    return "  ".join(dict.fromkeys(str(value) for value in values if value))


def _offer_legacy_erasure(
    arguments: argparse.Namespace, records: RecordService, reviews: Sequence[LegacyReview]
) -> None:
    _print_legacy_reviews(reviews)
    suspected_ids = [review.scan_id for review in reviews if review.may_name_patient]
    if suspected_ids and not arguments.yes and _ask_confirmation("Erase those whose note may name this patient?"):
        print(f"Erased {format_count(records.erase_legacy_reviews(suspected_ids), 'review')}.")
    else:
        print("To erase one: ubix record erase CASE. To erase all: ubix record erase-unattributed.")


def _print_legacy_reviews(reviews: Sequence[LegacyReview]) -> None:
    listed_count = max(_MAX_LISTED_REVIEWS, sum(review.may_name_patient for review in reviews))
    lines = [
        f"{review.code}  {review.grader}"
        + (f"  {review.graded_at:%Y-%m-%d}" if review.graded_at else "")
        + ("  its note may name this patient" if review.may_name_patient else "")
        for review in reviews[:listed_count]
    ]
    if len(reviews) > listed_count:
        lines.append(f"and {len(reviews) - listed_count:,} more")
    _print_list("These reviews from release 0.4.0 or earlier could not be attributed to a patient, and remain:", lines)


def _print_list(title: str, lines: Iterable[str]) -> None:
    print("\n  ".join([title, *lines]))


def _require_confirmation(arguments: argparse.Namespace, question: str) -> None:
    if arguments.yes:
        return
    if not sys.stdin.isatty():
        raise UbixError("Nothing was erased. To erase them, add --yes.")
    if not _ask_confirmation(question):
        raise UbixError("Nothing was erased.")


def _ask_confirmation(question: str) -> bool:
    print(f"{question} Type yes: ", end="", flush=True)
    return sys.stdin.readline().strip().lower() == "yes"
