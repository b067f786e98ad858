"""``ubix record``: exports, agreement, merging, treatments and erasure."""

import argparse
import json
from collections.abc import Callable, Iterable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ubix_engine import UbixError
from ubix_engine.text import format_count
from ubix_viewer.cli import options, record_patients

if TYPE_CHECKING:
    from ubix_viewer.records.gradings import Grading
    from ubix_viewer.services.reading_centre import ReadingCentreService

type Action = Callable[[argparse.Namespace, ReadingCentreService], None]


def add_parser(commands: options.Subparsers) -> None:
    """Add ``ubix record`` and its actions to ``commands``."""
    parser = commands.add_parser("record", help="export, compare, merge or erase stored gradings and treatments")
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    def add_action(name: str, action: Action, summary: str, writable: bool = False) -> argparse.ArgumentParser:
        action_parser = actions.add_parser(name, help=summary, description=summary)
        action_parser.set_defaults(run=partial(_run_action, action, writable), reader=None)
        return action_parser

    readings = add_action("readings", _export_gradings, "write every version of every grading as a table")
    readings.add_argument("--latest", action="store_true", help="only each grader's latest version")
    agreement = add_action("agreement", _print_agreement, "show weighted kappa between graders and against the model")
    agreement.add_argument("--blind", action="store_true", help="count only grades that were given blind")
    agreement.add_argument("--findings", action="store_true", help="also show the agreement on each finding")
    disagreements = add_action("disagreements", _print_disputes, "list the scans that await adjudication")
    settled = add_action("settled", _export_consensus, "write consensus grades and findings as a table for ubix-train")
    settled.add_argument(
        "--min-readers", type=options.parse_positive_int, default=2, metavar="N", help="who must agree; default: 2"
    )
    settled.add_argument("--scale", default="", metavar="NAME", help="default: the scale with the most grades")

    summary = "add injections and acuity from a table with the columns patient_id, eye, date, drug and acuity"
    import_treatments = add_action("import-treatments", _import_treatments, summary, writable=True)
    import_treatments.add_argument("file", type=Path, metavar="FILE", help="a CSV file")
    import_treatments.add_argument(
        "--date-order", choices=["dmy", "mdy"], type=str.lower, help="how to read a date such as 03/04/2026"
    )
    import_treatments.add_argument(
        "--acuity-notation", choices=["letters", "logmar", "decimal"], type=str.lower, help="how to read 0.3"
    )
    treatments = add_action("treatments", _export_treatments, "write all injections and acuity as a table")

    copy = add_action("copy", _copy_record, "write a copy of the record, as a backup or for another workstation")
    merge = add_action("merge", _merge_records, "add the gradings and treatments of other records", writable=True)
    merge.add_argument("files", nargs="+", metavar="FILE", help="a record, or a copy of one")
    find = add_action("find", record_patients.find_scans, "list the scans on record, with their case codes")
    find.add_argument("words", nargs="*", metavar="WORD", help="part of a name, ID, date or file name")
    link = add_action("link", record_patients.link_scans, "link a de-identified copy to its original", writable=True)
    link.add_argument("cases", nargs=2, metavar="CASE", help="the two case codes, as find lists them")
    erase = add_action("erase", record_patients.erase_patient, "erase a patient permanently", writable=True)
    erase.add_argument("case", metavar="CASE", help="the code of any of the patient's scans, as find lists it")
    summary = "permanently erase the migrated reviews whose patient is unknown"
    erase_unattributed = add_action("erase-unattributed", record_patients.erase_legacy_reviews, summary, writable=True)

    for action_parser in (readings, settled, treatments, copy):
        action_parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE")
    for action_parser in (agreement, disagreements):
        action_parser.add_argument("--json", action="store_true", help="print JSON lines")
    for action_parser in (erase, erase_unattributed):
        action_parser.add_argument("--yes", action="store_true", help="do not ask for confirmation")
    for action_parser in (readings, agreement, disagreements, settled, treatments, find):
        options.add_grader_option(action_parser)


def _run_action(action: Action, writable: bool, arguments: argparse.Namespace) -> int:
    from ubix_viewer.services.reading_centre import ReadingCentreService

    with options.open_record_service(arguments.reader, writable) as records:
        action(arguments, ReadingCentreService(records))
    return 0


def _export_gradings(arguments: argparse.Namespace, centre: ReadingCentreService) -> None:
    from ubix_viewer.export.record_tables import write_gradings_table

    row_count = write_gradings_table(arguments.output, centre, arguments.latest)
    print(f"Wrote {arguments.output}. Rows: {row_count}.")


def _print_agreement(arguments: argparse.Namespace, centre: ReadingCentreService) -> None:
    from ubix_viewer.presentation.reading_centre import NO_AGREEMENT, format_agreement_matrix

    agreements = centre.compute_agreements(arguments.blind, arguments.findings)
    if not arguments.json:
        print("\n\n".join(map(format_agreement_matrix, agreements)) or NO_AGREEMENT)
        return
    for agreement in agreements:
        counts = {"count": agreement.count, "agreed": agreement.agreed, "staged": agreement.staged}
        print(json.dumps(asdict(agreement) | counts | {"kappa": agreement.kappa}))


def _print_disputes(arguments: argparse.Namespace, centre: ReadingCentreService) -> None:
    disputed_fields = dict(centre.list_disputes())
    for view in centre.records.load_views(list(disputed_fields)):
        scan, gradings = view.scan, view.masked_gradings
        grades = {grading.grader_label: grading.grade for grading in gradings if grading.grade}
        findings = {name: _get_finding_values(gradings, name) for name in disputed_fields[scan.id] if name != "grade"}
        if arguments.json:
            location = {"case": scan.code, "source": scan.source, "series": scan.series}
            print(json.dumps(location | {"grades": grades, "fields": disputed_fields[scan.id], "findings": findings}))
        else:
            lines = [f"{grader}: {grade}" for grader, grade in grades.items()]
            lines += [_format_disputed_finding(name, values) for name, values in findings.items()]
            print("\n  ".join([record_patients.format_scan(scan), *lines]))
    if not (disputed_fields or arguments.json):
        print("No disagreement awaits adjudication.")


def _get_finding_values(gradings: Iterable[Grading], name: str) -> dict[str, bool]:
    values = {grading.grader_label: getattr(grading.findings, name) for grading in gradings}
    return {grader: value for grader, value in values.items() if value is not None}


def _format_disputed_finding(name: str, values: dict[str, bool]) -> str:
    formatted_values = ", ".join(f"{grader} {'yes' if value else 'no'}" for grader, value in values.items())
    return f"{name}: {formatted_values or 'hidden until you have assessed it'}"


def _export_consensus(arguments: argparse.Namespace, centre: ReadingCentreService) -> None:
    from ubix_viewer.export.record_tables import write_consensus_table
    from ubix_viewer.presentation.reading_centre import format_excluded_counts

    consensus = write_consensus_table(arguments.output, centre, arguments.min_readers, arguments.scale)
    print(f"Wrote {arguments.output}. Grades: {len(consensus.cases)}. {format_excluded_counts(consensus)}".strip())
    stages = " ".join(f'"{stage}"' for stage in consensus.stages)
    print(f'To train on it: ubix-train build "{arguments.output}" --stages {stages} --out DIR')


def _import_treatments(arguments: argparse.Namespace, centre: ReadingCentreService) -> None:
    from ubix_viewer.records.acuity import AcuityNotation
    from ubix_viewer.records.date_parsing import DateOrder
    from ubix_viewer.services.treatment_import import format_import_summary, import_treatments

    date_order = DateOrder(arguments.date_order) if arguments.date_order else None
    notation = AcuityNotation(arguments.acuity_notation) if arguments.acuity_notation else None
    result = import_treatments(centre.records, arguments.file, date_order, notation)
    for error in result.row_errors:
        options.print_warning(f"row {error.row_number}: {error.message}")
    print(format_import_summary(result))
    if result.row_errors:
        rejected_rows = format_count(len({error.row_number for error in result.row_errors}), "row")
        raise UbixError(
            f"Correct {rejected_rows}, or see --date-order and --acuity-notation, and import the file again. "
            "Nothing will be added twice."
        )


def _export_treatments(arguments: argparse.Namespace, centre: ReadingCentreService) -> None:
    from ubix_viewer.export.record_tables import write_treatments_table

    row_count = write_treatments_table(arguments.output, centre.records)
    print(f"Wrote {arguments.output}. Rows: {row_count}.")


def _copy_record(arguments: argparse.Namespace, centre: ReadingCentreService) -> None:
    from ubix_viewer.export.record_tables import write_record_copy

    write_record_copy(arguments.output, centre)
    print(f"Wrote {arguments.output}. It contains patients' names.")


def _merge_records(arguments: argparse.Namespace, centre: ReadingCentreService) -> None:
    from ubix_viewer.presentation.reading_centre import format_merge_summary

    for path in map(Path, options.expand_wildcards(arguments.files)):
        print(f"{path}: {format_merge_summary(centre.merge_record(path))}")
