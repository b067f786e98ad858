"""``ubix compare``: registers two visits of one eye, and prints the change."""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ubix_engine import UbixError
from ubix_engine.io import choose_series
from ubix_engine.staging.messages import RESEARCH_USE
from ubix_viewer.cli import options

if TYPE_CHECKING:
    from ubix_viewer.services.analysis_pipeline import OpenedScan
    from ubix_viewer.services.follow_up import FollowUp, Visit
    from ubix_viewer.services.record_service import RecordService

_COLUMN_GAP = "   "


def add_parser(commands: options.Subparsers) -> None:
    parser = commands.add_parser("compare", help="register two visits of one eye, and measure the change")
    for name in ("earlier", "later"):
        parser.add_argument(name, metavar=name.upper(), help="a scan's file or directory")
        parser.add_argument(f"--{name}-series", type=int, metavar="N", help=f"if {name.upper()} holds several scans")
    parser.add_argument("--json", action="store_true", help="print one JSON line")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE.pdf", help="also write a one-page report")
    options.add_paper_option(parser)
    parser.add_argument("--anonymous", action="store_true", help="omit identifiers from the report")
    options.add_grader_option(parser)
    options.add_model_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from ubix_viewer.services.follow_up import compare_visits

    if arguments.output:
        from ubix_viewer.export.output_files import validate_output_path

        validate_output_path(arguments.output)
    with options.open_record_service(arguments.reader) as records:
        first, second = _load_visits(arguments, records)
        follow_up = compare_visits(first, second)
        if arguments.output:
            _write_report(arguments, follow_up, records)
    if follow_up.earlier is not first:
        options.print_warning("EARLIER was scanned after LATER, so the two are compared in the order of their dates.")
    print(json.dumps(_build_json(follow_up)) if arguments.json else _format_text(follow_up))
    if arguments.output and not arguments.json:
        print(f"Wrote {arguments.output}")
    return 0


def _load_visits(arguments: argparse.Namespace, records: RecordService) -> list[Visit]:
    """Return both visits, and record the exposure. Two patients or a masked scan are refused before analysis."""
    from ubix_viewer.services.analysis_pipeline import analyze_scan
    from ubix_viewer.services.disclosure import disclose_visit
    from ubix_viewer.services.follow_up import require_same_patient

    earlier = _open_scan(arguments.earlier, arguments.earlier_series, records)
    later = _open_scan(arguments.later, arguments.later_series, records)
    for record_error in {earlier.record_error, later.record_error} - {""}:
        options.print_warning(record_error)
    require_same_patient(earlier.history.scan, later.history.scan)
    for opened in (earlier, later):
        records.require_unmasked(opened.history)
    ensemble = options.load_ensemble(arguments)
    return [
        disclose_visit(analyze_scan(opened, ensemble, records), opened.history, records) for opened in (earlier, later)
    ]


def _open_scan(path: str, series_number: int | None, records: RecordService) -> OpenedScan:
    from ubix_viewer.services.analysis_pipeline import open_scan

    try:
        return open_scan(choose_series(path, series_number), records)
    except UbixError as error:
        raise UbixError(f"{path}: {error}") from error


def _write_report(arguments: argparse.Namespace, follow_up: FollowUp, records: RecordService) -> None:
    from ubix_viewer.export.report import create_change_report, start_headless_qt

    start_headless_qt()
    report = create_change_report(follow_up, records, arguments.paper, arguments.anonymous)
    if report.warning:
        options.print_warning(report.warning)
    report.save(arguments.output)


def _build_json(follow_up: FollowUp) -> dict[str, Any]:
    from ubix_viewer.presentation import change_cautions

    def describe_visit(visit: Visit) -> dict[str, Any]:
        volume, headline = visit.analysis.volume, visit.analysis.headline
        scan_date = volume.acquired and str(volume.acquired)
        return {"source": volume.source, "date": scan_date, "eye": volume.laterality, "headline": headline}

    visits = {"earlier": describe_visit(follow_up.earlier), "later": describe_visit(follow_up.later)}
    return follow_up.comparison.to_json() | visits | {"cautions": change_cautions.list_cautions(follow_up)}


def _format_text(follow_up: FollowUp) -> str:
    from ubix_viewer.presentation import change, change_cautions, scan_metadata

    lines = []
    for label, visit in zip(("Earlier:", "Later:"), follow_up.visits, strict=True):
        volume = visit.analysis.volume
        eye_label, scan_date = scan_metadata.format_eye(volume), volume.acquired or "date unknown"
        lines.append(f"{label:<9}{volume.source}, {eye_label}, {scan_date}: {visit.analysis.headline}")
    lines += [f"{change.describe_registration(follow_up)} {change.describe_interval(follow_up)}", ""]
    rows = [("", *change.get_column_headings(follow_up), "Change"), *change.build_change_rows(follow_up)]
    label_width, *cell_widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for label, *cells in rows:
        lines.append(_COLUMN_GAP.join([label.ljust(label_width), *map(str.rjust, cells, cell_widths, strict=True)]))
    notes = (
        change.get_table_note(follow_up),
        change.describe_atrophy_growth(follow_up),
        *change_cautions.list_cautions(follow_up),
    )
    return "\n".join([*lines, "", *filter(None, notes), RESEARCH_USE])
