"""Exporting and printing from the window."""

import threading

import pytest
from PySide6.QtPrintSupport import QPrintDialog
from PySide6.QtWidgets import QFileDialog

from tests.report.factories import extract_pages, find_missing
from tests.viewer.conftest import TIMEOUT_MS, WET_EYE
from tests.viewer.input_events import press_keys
from tests.viewer.worklist_helpers import populate_worklist, wait_for_patient, write_clinic, write_scan
from ubix_viewer.cli.main import main
from ubix_viewer.export.report import ScanReport
from ubix_viewer.qt.dialogs.export import ExportDialog
from ubix_viewer.qt.dialogs.preview import PreviewDialog


@pytest.fixture(autouse=True)
def scripted_commands(scripted_ensemble, monkeypatch):
    monkeypatch.setattr("ubix_viewer.cli.options.load_ensemble", lambda *_: scripted_ensemble)


@pytest.fixture
def output_directory(tmp_path, monkeypatch):
    (directory := tmp_path / "out").mkdir()
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(directory))
    return directory


def run_export(qtbot, window, command, expect_failure=False):
    """Trigger ``command``, accept its options with Letter paper, and return the exporter's message."""
    exporter = window.workflow.exporter
    window.commands[command].trigger()
    dialog = next(dialog for dialog in window.findChildren(ExportDialog) if dialog.isVisible())
    dialog.paper.setCurrentText("Letter")
    with qtbot.waitSignal(exporter.failed if expect_failure else exporter.saved, timeout=TIMEOUT_MS) as blocker:
        dialog.accept()
    return blocker.args[0]


def read_pages(path):
    return extract_pages(path.read_bytes())


@pytest.mark.parametrize(("command", "options"), [("export_options", []), ("export_trend", ["--trend"])])
def test_window_and_command_write_the_same_pages(
    qtbot, window, load_scan, make_series, tmp_path, stub_save_dialog, command, options
):
    load_scan(window, scan_path := write_scan(tmp_path / "scan.dcm", make_series(), "Doe"))
    window.session.editor.set_grade("Early AMD")
    window.session.editor.override_exclusion([1], False)
    stub_save_dialog(tmp_path / "window.pdf")
    run_export(qtbot, window, command)
    assert window.record_service.write_queue.flush()
    assert main(["report", str(scan_path), "-o", str(tmp_path / "command.pdf"), "--paper", "Letter", *options]) == 0
    pages = read_pages(tmp_path / "window.pdf")
    assert pages == read_pages(tmp_path / "command.pdf")
    assert not find_missing(pages[0], "Doe", "Corrected", "Ann")


def test_masked_grader_gets_no_report_from_the_window_or_the_command(window, load_scan, make_series, tmp_path):
    window.record_service.set_blinding(blinded=True, hide_names=False)
    load_scan(window, scan_path := write_scan(tmp_path / "scan.dcm", make_series(), "Doe"))
    assert window.workflow.exporter.get_report_factory() is None
    assert window.record_service.write_queue.flush()
    for options in ([], ["--trend"]):
        assert main(["report", str(scan_path), "-o", str(tmp_path / "report.pdf"), "--reader", "Ann", *options]) == 1
    assert not (tmp_path / "report.pdf").exists()


def test_both_eyes_uses_the_fellow_scan_nearest_in_date(
    qtbot, window, load_scan, make_series, tmp_path, stub_save_dialog
):
    left_path = write_scan(tmp_path / "left.dcm", make_series(), "Doe")
    assert "other eye" in run_export(qtbot, load_scan(window, left_path), "export_both_eyes", expect_failure=True)
    nearest_path, _, other_patient_path = right_paths = [
        write_scan(tmp_path / f"{day}.dcm", make_series(WET_EYE), name, ImageLaterality="R", AcquisitionDateTime=day)
        for name, day in (("Doe", "20210306"), ("Doe", "20220304"), ("Roe", "20210304"))
    ]
    for path in (*right_paths, left_path):
        window.loader.close_scan()
        load_scan(window, path)
    stub_save_dialog(tmp_path / "window.pdf")
    run_export(qtbot, window, "export_both_eyes")
    (page,) = read_pages(tmp_path / "window.pdf")
    assert not find_missing(page, "2021-03-06", "2021-03-04", "Urgent")

    command = ["report", str(left_path), "-o", str(tmp_path / "command.pdf"), "--paper", "letter", "--other-eye"]
    assert main([*command, str(other_patient_path)]) == 1
    assert main([*command, str(nearest_path)]) == 0
    assert read_pages(tmp_path / "command.pdf") == [page]


def test_batch_replaces_no_file_and_reports_failures(qtbot, window, make_series, tmp_path, output_directory):
    populate_worklist(qtbot, window, write_clinic(tmp_path / "clinic", make_series))
    (existing_path := output_directory / "UBIX_Abel_id-Abel_2021-03-04_OS.pdf").write_text("signed")
    assert run_export(qtbot, window, "reports", expect_failure=True).startswith("1 report")
    assert existing_path.read_text() == "signed"
    assert "Abel" in read_pages(existing_path.with_stem(f"{existing_path.stem}_2"))[0]
    assert len(list(output_directory.iterdir())) == 4


def test_masked_batch_exports_and_exposes_only_graded_scans(qtbot, window, make_series, tmp_path, output_directory):
    records = window.record_service
    records.set_blinding(blinded=True, hide_names=True)
    populate_worklist(qtbot, window, write_clinic(tmp_path / "clinic", make_series))
    press_keys(window, "Ctrl+N")
    wait_for_patient(qtbot, window, "Abel")
    window.session.editor.set_grade("No AMD")
    assert "3 scans" in run_export(qtbot, window, "reports", expect_failure=True)
    (written_path,) = output_directory.iterdir()
    assert "Abel" not in f"{written_path.name} {read_pages(written_path)}"
    histories = records.load_histories(window.workflow.worklist.export_ids)
    assert sum(not records.would_be_blind(history) for history in histories) == 1


def test_preview_and_printing_render_on_worker_threads(qtbot, opened_window, tmp_path, monkeypatch):
    printed_path, threads, build_sections = tmp_path / "printed.pdf", [], ScanReport.build_sections

    def record_thread(report, page):
        threads.append(threading.current_thread())
        return build_sections(report, page)

    def print_to_file(dialog):
        dialog.printer().setOutputFileName(str(printed_path))
        return True

    monkeypatch.setattr(ScanReport, "build_sections", record_thread)
    monkeypatch.setattr(QPrintDialog, "exec", print_to_file)
    opened_window.commands["print"].trigger()
    qtbot.waitUntil(lambda: opened_window.findChild(PreviewDialog) is not None, timeout=TIMEOUT_MS)
    dialog = opened_window.findChild(PreviewDialog)
    qtbot.waitUntil(lambda: len(dialog.pages) == 2, timeout=TIMEOUT_MS)
    with qtbot.waitSignal(opened_window.workflow.exporter.saved, timeout=TIMEOUT_MS):
        dialog.accept()
    assert len(read_pages(printed_path)) == 2
    assert len(threads) == 2
    assert threading.main_thread() not in threads
