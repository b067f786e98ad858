"""The PDF reports, which the window and the commands share."""

from ubix_viewer.export.report.both_eyes_report import BothEyesReport, load_both_eyes_report
from ubix_viewer.export.report.change_report import ChangeReport, create_change_report
from ubix_viewer.export.report.document import ReportDocument, start_headless_qt
from ubix_viewer.export.report.scan_report import ScanReport, create_scan_report, load_scan_report
from ubix_viewer.export.report.trend_report import TrendReport, create_trend_report, load_trend_report

__all__ = [
    "BothEyesReport",
    "ChangeReport",
    "ReportDocument",
    "ScanReport",
    "TrendReport",
    "create_change_report",
    "create_scan_report",
    "create_trend_report",
    "load_both_eyes_report",
    "load_scan_report",
    "load_trend_report",
    "start_headless_qt",
]
