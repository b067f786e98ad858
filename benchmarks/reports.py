"""Times each kind of report on the cube, and the worklist page with 100,000 scans."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QSettings
from PySide6.QtWidgets import QApplication, QWidget

from benchmarks.common import Table, create_cube, measure_seconds
from benchmarks.record import SCAN_COUNT, populate_record
from ubix_engine import Analysis, Ensemble, Spacing, Volume
from ubix_viewer.export.report import BothEyesReport, ChangeReport, ReportDocument, ScanReport
from ubix_viewer.export.report.report_data import ReportData
from ubix_viewer.qt.app import configure_application
from ubix_viewer.qt.shell.exporter import Exporter
from ubix_viewer.qt.worklist import WorklistPage
from ubix_viewer.records.database import RecordDatabase
from ubix_viewer.records.gradings import Grader
from ubix_viewer.records.masking import MaskingPolicy
from ubix_viewer.records.scan_history import ScanHistory
from ubix_viewer.records.scans import Scan
from ubix_viewer.services.ensemble_loader import EnsembleLoader
from ubix_viewer.services.follow_up import Visit, compare_visits
from ubix_viewer.services.record_service import RecordService
from ubix_viewer.services.worklist_import import WorklistImporter


def run_benchmark(directory: Path) -> Table:
    if not QApplication.instance():
        configure_application(QApplication([]))
    yield "Work", "Milliseconds", "Also"
    yield from _benchmark_reports()
    yield from _benchmark_worklist(directory)


def _benchmark_reports() -> Table:
    left = Ensemble(device="cpu").analyze(Volume(create_cube(), spacing=Spacing(2.2, 11.7, 47), laterality="OS"))
    right = replace(left, volume=replace(left.volume, laterality="OD"))
    all_excluded = left.with_settings(overrides=dict.fromkeys(range(len(left.volume)), True))
    visit = _create_visit(left)
    factories: dict[str, Callable[[], ReportDocument]] = {
        "Report on the cube": partial(_create_report, left),
        "The same, with every B-scan excluded and printed": partial(_create_report, all_excluded),
        "Both eyes": lambda: BothEyesReport(_create_report(left), _create_report(right)),
        "Change, once registered": partial(ChangeReport, compare_visits(visit, visit)),
    }
    for name, create_document in factories.items():
        byte_count = len(create_document().render_pdf())
        seconds = measure_seconds(partial(_render_pdf, create_document))
        yield name, f"{1000 * seconds:.0f}", f"{byte_count / 1e6:.1f} MB"


def _create_visit(analysis: Analysis) -> Visit:
    history = ScanHistory(Scan.from_volume(analysis.volume))
    return Visit(analysis, history, MaskingPolicy(Grader()).apply(history))


def _create_report(analysis: Analysis) -> ScanReport:
    visit = _create_visit(analysis)
    return ScanReport(ReportData(analysis, visit.view), visit.history)


def _render_pdf(create_document: Callable[[], ReportDocument]) -> None:
    create_document().render_pdf()


def _benchmark_worklist(directory: Path) -> Table:
    records = RecordService(RecordDatabase(directory / "full.sqlite"))
    loader, parent = EnsembleLoader(), QWidget()
    populate_record(records.database, SCAN_COUNT)
    preferences = QSettings(str(directory / "ini"), QSettings.Format.IniFormat)
    exporter = Exporter(records, preferences, parent, lambda: None, lambda: loader)
    page = WorklistPage(records, WorklistImporter(records, loader), exporter)
    page.resize(1366, 700)
    table = page.table

    def time_action(name: str, action: Callable[[], object], changes_list: bool = True) -> tuple[str, str, str]:
        """Time ``action`` until the first visible row has its text, and record the longest event loop stall."""
        previous_ids, start_time = table.scan_ids, time.perf_counter()
        max_stall = measure_seconds(action, 1)
        while (changes_list and table.scan_ids is previous_ids) or not table.model().index(table.rowAt(0), 1).data():
            max_stall = max(max_stall, measure_seconds(QApplication.processEvents, 1))
            time.sleep(0.001)
        return name, f"{1000 * (time.perf_counter() - start_time):.0f}", f"longest stall {1000 * max_stall:.0f} ms"

    yield time_action(f"Show a worklist of {SCAN_COUNT:,}", page.show)
    yield time_action("Scroll to its end", table.scrollToBottom, changes_list=False)
    yield time_action("Sort by patient", partial(table.horizontalHeader().sectionClicked.emit, 1))
    yield time_action("Search for an ID", partial(page.filter_bar.search_field.setText, "7000040"))
    page.close()
    records.close()
