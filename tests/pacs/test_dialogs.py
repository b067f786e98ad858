import gc
import socket

import pytest
from PySide6.QtCore import QEvent, Qt
from PySide6.QtWidgets import QApplication, QLabel, QMainWindow

from tests.pacs.conftest import PIXELS
from tests.pacs.reports import count_reports, create_report, create_scanner_volume, parse_report
from tests.pacs.servers import LOOPBACK, find_free_port, run_faulty_proxy
from ubix_engine import list_series
from ubix_engine.scan.volume import Patient
from ubix_viewer.qt.pacs.config_dialog import PacsConfigDialog
from ubix_viewer.qt.pacs.controller import PacsController
from ubix_viewer.qt.pacs.study_browser import StudyBrowser
from ubix_viewer.qt.pacs.transfer_dialogs import IdentityConfirmationDialog, TransferErrorDialog
from ubix_viewer.services.pacs.config import PacsConfig, load_pacs_config, save_pacs_config

TIMEOUT_MS = 30_000


@pytest.fixture
def controller(qapp):
    """As in the application, garbage is not collected on a worker's thread, where a Qt object cannot be destroyed."""
    was_gc_enabled = gc.isenabled()
    gc.disable()
    window = QMainWindow()
    window.show()
    yield (controller := PacsController(window))
    controller.close()
    window.deleteLater()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    gc.collect(1)
    if was_gc_enabled:
        gc.enable()


@pytest.fixture
def wait_for_dialog(qtbot, controller):
    def wait_until_visible(dialog_class):
        def find_visible():
            return [each for each in controller.parent().findChildren(dialog_class) if each.isVisible()]

        qtbot.waitUntil(lambda: bool(find_visible()), timeout=TIMEOUT_MS)
        return find_visible()[0]

    return wait_until_visible


@pytest.fixture
def search_pacs(qtbot, controller, wait_for_dialog):
    def search_by_id(config, patient_id):
        save_pacs_config(config)
        controller.find_studies()
        browser = wait_for_dialog(StudyBrowser)
        browser.patient_id.setText(patient_id)
        with qtbot.waitSignal(browser.task.finished, timeout=TIMEOUT_MS):
            qtbot.keyClick(browser.patient_id, Qt.Key.Key_Return)
        return browser

    return search_by_id


def test_first_search_opens_config_dialog(qtbot, controller, wait_for_dialog, pacs):
    controller.find_studies()
    config_dialog = wait_for_dialog(PacsConfigDialog)
    config_dialog.ok.click()
    assert ("AE title" in config_dialog.message.text(), load_pacs_config()) == (True, None)
    config_dialog.called_ae_title.setText(pacs.called_ae_title)
    config_dialog.host.setText(pacs.host)
    for port, expected in ((find_free_port(), "was refused"), (pacs.port, "responds.")):
        config_dialog.port.setValue(port)
        with qtbot.waitSignal(config_dialog.task.finished, timeout=TIMEOUT_MS):
            config_dialog.test_button.click()
        assert expected in config_dialog.message.text()
    config_dialog.ok.click()
    wait_for_dialog(StudyBrowser).reject()
    assert str(load_pacs_config()) == str(pacs)
    controller.configure_pacs()
    wait_for_dialog(PacsConfigDialog).forget_button.click()
    assert load_pacs_config() is None


def test_opening_the_dialogs_connects_to_nothing(controller, wait_for_dialog):
    with socket.create_server((LOOPBACK, 0)) as server:
        save_pacs_config(PacsConfig("PACS", *server.getsockname()))
        controller.configure_pacs()
        wait_for_dialog(PacsConfigDialog).ok.click()
        controller.find_studies("77")
        wait_for_dialog(StudyBrowser).reject()
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_selected_study_opens_and_other_visits_are_retrieved(qtbot, controller, search_pacs, pacs):
    browser, selected, retrieved = search_pacs(pacs, "M-77"), [], []
    controller.open_requested.connect(selected.append)
    controller.study_retrieved.connect(retrieved.append)
    assert [browser.table.item(0, column_index).text() for column_index in (0, 3)] == ["Müller, Jö", "2021-03-04"]
    assert "more than one patient" in browser.message.text()
    assert not browser.ok.isEnabled()
    browser.table.selectRow(0)
    with qtbot.waitSignal(controller.status_message, timeout=TIMEOUT_MS) as message:
        qtbot.keyClick(browser.table, Qt.Key.Key_Return)
    assert (message.args, selected) == (
        ["Fetched 1 other visit of Müller, Jö (ID M-77, born 1948-05-06)."],
        retrieved[:1],
    )
    assert [[series.bscan_count for series in list_series(directory)] for directory in retrieved] == [[6, 6], [5]]


def test_no_match_and_invalid_date_show_messages(search_pacs, pacs):
    browser = search_pacs(pacs, "nobody")
    assert "No OCT study matches" in browser.message.text()
    browser.birth_date.setText("03/04/1950")
    browser.search_button.click()
    assert "YYYY-MM-DD" in browser.message.text()


@pytest.mark.parametrize("stopped", [False, True])
def test_interrupted_or_stopped_retrieval_opens_nothing(qtbot, controller, search_pacs, pacs, user_directory, stopped):
    with (
        run_faulty_proxy(pacs, byte_limit=int(1.5 * PIXELS.size), stall=stopped) as proxy,
        qtbot.assertNotEmitted(controller.study_retrieved),
    ):
        browser = search_pacs(proxy, "M-77")
        browser.table.selectRow(0)
        browser.ok.click()
        if stopped:
            qtbot.waitUntil(lambda: browser.task.bar.value() > 0, timeout=TIMEOUT_MS)
            browser.task.stop_button.click()
        qtbot.waitUntil(browser.ok.isEnabled, timeout=TIMEOUT_MS)
        browser.task.wait()
    assert stopped or "incomplete" in browser.message.text()
    assert list(user_directory.rglob("*.dcm")) == []


def test_error_dialog_names_failed_visit(controller, search_pacs, wait_for_dialog, pacs):
    with run_faulty_proxy(pacs, byte_limit=int(1.5 * PIXELS.size)) as proxy:
        browser = search_pacs(proxy, "M-77")
        browser.table.selectRow(1)
        browser.ok.click()
        message = wait_for_dialog(TransferErrorDialog).message.text()
    assert message.startswith("1 of 1 other visit of Müller, Jö")
    assert "the visit of 2021-03-04" in message


def test_error_dialog_names_unsent_report(controller, wait_for_dialog):
    save_pacs_config(PacsConfig("PACS", LOOPBACK, find_free_port()))
    controller.send_report(lambda: [create_report(create_scanner_volume(Patient("Doe, Jo")))])
    assert (
        wait_for_dialog(TransferErrorDialog).message.text().startswith("Could not send the report on Doe, Jo (no ID).")
    )


def test_unconfirmed_identity_is_sent_only_after_confirmation(qtbot, controller, wait_for_dialog, pacs):
    save_pacs_config(pacs)
    report = create_report(create_scanner_volume(Patient("<b>Doe</b>, Jo", "scanner-5")))
    study = parse_report(report).StudyInstanceUID
    controller.send_report(lambda: [report])
    dialog = wait_for_dialog(IdentityConfirmationDialog)
    assert "<b>Doe</b>, Jo (ID scanner-5)" in [label.text() for label in dialog.findChildren(QLabel)]
    dialog.ok.click()
    dialog.reject()
    assert count_reports(pacs, study) == 0

    controller.send_report(lambda: [report])
    dialog = wait_for_dialog(IdentityConfirmationDialog)
    dialog.checked.click()
    with qtbot.waitSignal(controller.status_message, timeout=TIMEOUT_MS) as message:
        dialog.ok.click()
    assert (message.args, count_reports(pacs, study)) == (
        [f"Sent the report on <b>Doe</b>, Jo (ID scanner-5) to {pacs}."],
        1,
    )
