"""The main window against Orthanc. The dialogs are tested in tests/pacs."""

from tests.pacs.conftest import require_program, write_instance
from tests.pacs.reports import count_reports
from tests.pacs.servers import ORTHANC_PATH, run_orthanc, store_files
from tests.viewer.conftest import TIMEOUT_MS
from ubix_viewer.qt.pacs.study_browser import StudyBrowser
from ubix_viewer.services.pacs.config import save_pacs_config


def test_window_retrieves_study_and_sends_report(qtbot, window, tmp_path):
    require_program(ORTHANC_PATH, "orthanc")
    with run_orthanc(tmp_path) as config:
        store_files(config, write_instance(tmp_path, "1.2.1"))
        save_pacs_config(config)
        window.commands["find_in_pacs"].trigger()
        qtbot.waitUntil(lambda: bool(window.findChild(StudyBrowser)), timeout=TIMEOUT_MS)
        browser = window.findChild(StudyBrowser)
        browser.name.setText("Müller")
        with qtbot.waitSignal(browser.task.finished, timeout=TIMEOUT_MS):
            browser.search_button.click()
        browser.table.selectRow(0)
        browser.other_visits.setChecked(False)
        browser.ok.click()
        send_action = window.commands["send_to_pacs"]
        qtbot.waitUntil(
            lambda: send_action.isEnabled() and window.workflow.worklist.scan_count == 1, timeout=TIMEOUT_MS
        )
        for expected in ("Sent the report on Müller, Jö", "not sent again"):
            with qtbot.waitSignal(window.workflow.pacs.status_message, timeout=TIMEOUT_MS):
                send_action.trigger()
            assert expected in window.statusBar().currentMessage()
        assert count_reports(config, "1.2.1") == 1


def test_hidden_names_disable_pacs_commands(opened_window):
    opened_window.record_service.set_blinding(blinded=False, hide_names=True)
    assert not any(opened_window.commands[name].isEnabled() for name in ("find_in_pacs", "send_to_pacs"))
