"""``ubix report``: the report on one scan, on both eyes, or on an eye's trend."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ubix_engine import UbixError
from ubix_engine.io import Series, choose_series, list_series
from ubix_viewer.cli import options

if TYPE_CHECKING:
    from ubix_viewer.export.report import ReportDocument, ScanReport
    from ubix_viewer.services.record_service import RecordService


def add_parser(commands: options.Subparsers) -> None:
    parser = commands.add_parser("report", help="write the report on a scan, on both eyes, or on an eye's trend")
    options.add_scan_options(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help=".pdf, or .dcm for DICOM")
    options.add_paper_option(parser)
    parser.add_argument("--anonymous", action="store_true", help="omit identifiers, and images that may hold text")
    kinds = parser.add_mutually_exclusive_group()
    kinds.add_argument("--trend", action="store_true", help="write one page on the eye's visits, treatments and acuity")
    kinds.add_argument("--other-eye", metavar="PATH", help="write one page on both eyes, with this scan")
    kinds.add_argument(
        "--thickness", type=Path, metavar="FILE.dcm", help="also write the ETDRS thicknesses as a DICOM report"
    )
    parser.add_argument(
        "--other-series", type=int, metavar="N", help="which scan, if the other eye's PATH holds several"
    )
    options.add_grader_option(parser)
    options.add_model_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from ubix_viewer.export import output_files
    from ubix_viewer.export.report import BothEyesReport, create_trend_report

    series_list = _select_series(arguments)
    source_paths = [path for series in series_list for path in series.info.files]
    for path in filter(None, (arguments.output, arguments.thickness)):
        output_files.validate_output_path(path, source_paths)
    if arguments.thickness and arguments.thickness.resolve() == arguments.output.resolve():
        raise UbixError("--thickness and --output name the same file.")
    with options.open_record_service(arguments.reader) as records:
        reports = _load_reports(arguments, series_list, records)
        document: ReportDocument = reports[0]
        if arguments.trend:
            document = create_trend_report(reports, records)
        elif len(reports) == 2:
            document = BothEyesReport(reports[0], reports[1], arguments.paper)
    thickness_report = reports[0].render_thickness_report() if arguments.thickness else None
    if arguments.thickness and not thickness_report:
        raise UbixError("--thickness needs a scan with a known eye and an ETDRS thickness. Nothing was written.")
    document.save(arguments.output)
    print(f"Wrote {arguments.output}")
    if thickness_report:
        output_files.write_output(arguments.thickness, thickness_report, source_paths)
        print(f"Wrote {arguments.thickness}")
    return 0


def create_reports(arguments: argparse.Namespace, *series_list: Series) -> list[ScanReport]:
    """Return a report on each of ``series_list``, with the grader, model, paper and anonymity in ``arguments``."""
    with options.open_record_service(arguments.reader) as records:
        return _load_reports(arguments, series_list, records)


def _load_reports(
    arguments: argparse.Namespace, series_list: Sequence[Series], records: RecordService
) -> list[ScanReport]:
    from ubix_viewer.export.report import load_scan_report, start_headless_qt

    ensemble = options.load_ensemble(arguments)
    start_headless_qt()
    reports = [
        load_scan_report(series, ensemble, records).with_options(arguments.paper, arguments.anonymous)
        for series in series_list
    ]
    for warning in dict.fromkeys(text for report in reports for text in (report.record_error, report.warning) if text):
        options.print_warning(warning)
    return reports


def _select_series(arguments: argparse.Namespace) -> list[Series]:
    """Return the scan that the report is filed under, followed by the other eye's scan or the eye's other visits."""
    if arguments.other_series and (arguments.trend or arguments.thickness):
        raise UbixError("--other-series is for a report on both eyes, so it cannot go with --trend or --thickness.")
    if arguments.trend and not arguments.demo:
        return _select_visits(arguments.path, arguments.series)
    series = options.select_series(arguments)
    if arguments.other_eye or arguments.other_series:
        return [series, choose_series(arguments.other_eye or arguments.path, arguments.other_series)]
    return [series]


def _select_visits(path: str, series_number: int | None) -> list[Series]:
    """Return the scans in ``path`` of one eye, starting with ``series_number``, or the latest if it is None.

    Without ``series_number``, all scans in ``path`` must be of one eye of one patient.
    """
    from ubix_viewer.records.scans import Scan
    from ubix_viewer.services.follow_up import is_confirmed_same_patient

    series_list = list_series(path)
    if series_number is None:
        anchor = max(series_list, key=lambda series: str(series.info.acquired or ""))
    else:
        anchor = choose_series(path, series_number)
    anchor_scan = Scan.from_series(anchor)
    other_visits = [
        series
        for series in series_list
        if (scan := Scan.from_series(series)).id != anchor_scan.id
        and scan.eye == anchor_scan.eye
        and is_confirmed_same_patient(anchor_scan, scan)
    ]
    if series_number is None and len(other_visits) < len(series_list) - 1:
        raise UbixError(
            "These scans are not all of one eye of one patient, by ID and birth date. "
            f"Choose one scan with --series, from 1 to {len(series_list)}."
        )
    return [anchor, *other_visits]
