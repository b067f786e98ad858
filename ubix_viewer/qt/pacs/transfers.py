"""Background PACS transfers: a patient's other visits, and reports."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QMainWindow

from ubix_engine.text import format_count
from ubix_viewer.presentation import pacs as messages
from ubix_viewer.qt.pacs.study_browser import retrieve_with_progress
from ubix_viewer.qt.pacs.task_progress import TaskProgress
from ubix_viewer.qt.pacs.transfer_dialogs import IdentityConfirmationDialog, TransferErrorDialog
from ubix_viewer.qt.task_runner import Post
from ubix_viewer.services.pacs.config import PacsConfig, PacsError
from ubix_viewer.services.pacs.query import find_visits
from ubix_viewer.services.pacs.retrieve import NoScansError, RetrievedStudy
from ubix_viewer.services.pacs.send import UnconfirmedIdentityError, read_report_patient, send_report

_CLEANUP_TIMEOUT_S = 2


class TransferManager(QObject):
    """Runs transfers concurrently, each with its progress in the status bar.

    The user may have opened another scan by the time one ends. So each message names its patient, and a failure opens a
    dialog, which stays when the next scan opens.
    """

    study_retrieved = Signal(Path)
    status_message = Signal(str)

    def __init__(self, window: QMainWindow) -> None:
        super().__init__(window)
        self._window = window
        self._retrievals: list[TaskProgress] = []
        self._sends: list[TaskProgress] = []

    def retrieve_other_visits(self, config: PacsConfig, first: RetrievedStudy) -> None:
        """Retrieve the other OCT studies of the patient of `first`."""
        patient_label = messages.describe_patient(first.study.patient)

        def retrieve_visits(post: Post) -> None:
            received_count, errors = 0, []
            for study in find_visits(config, first.study, post)[1:]:
                if not first.directory.exists():  # the patient has been erased
                    return
                try:
                    post(self.study_retrieved.emit, retrieve_with_progress(task, post, config, study).directory)
                    received_count += 1
                except NoScansError:
                    continue
                except PacsError as error:
                    errors.append(f"Could not fetch {messages.describe_visit(study)}. {error}")
            visits = f"{format_count(received_count + len(errors), 'other visit')} of {patient_label}"
            if errors:
                post(self._show_error, f"{len(errors)} of {visits} could not be fetched.\n\n{errors[0]}")
            elif received_count:
                post(self.status_message.emit, f"Fetched {visits}.")
            else:
                post(self.status_message.emit, f"The PACS has no other OCT visit of {patient_label}.")

        task = self._create_task(self._retrievals, f"The other visits of {patient_label} were not fetched.")
        task.start("Looking for the patient's other visits", retrieve_visits)

    def send_report(
        self, config: PacsConfig, render_report: Callable[[], list[bytes]], confirmed: bool = False
    ) -> None:
        """Send the DICOM objects that `render_report` returns on a worker thread, asking for confirmation if needed."""

        def render_and_send(post: Post) -> None:
            dicom_objects = render_report()
            report_name = messages.describe_report(read_report_patient(dicom_objects[0]))
            try:
                result = send_report(config, dicom_objects, confirmed, post)
            except UnconfirmedIdentityError as error:
                post(self._request_confirmation, error, partial(self.send_report, config, lambda: dicom_objects, True))
            except PacsError as error:
                post(self._show_error, f"Could not send {report_name}.\n\n{error}")
            else:
                post(self.status_message.emit, messages.describe_send_result(config, result, report_name))

        task = self._create_task(self._sends, "The report was not sent.")
        task.start(f"Sending the report to {config.called_ae_title}", render_and_send)

    def close(self) -> None:
        """Cancel retrievals, which can be repeated, and wait for reports that are being sent."""
        for task in self._retrievals:
            task.stop()
            task.wait(_CLEANUP_TIMEOUT_S)
        for task in self._sends:
            task.wait(None if task.running else _CLEANUP_TIMEOUT_S)

    def _request_confirmation(self, error: UnconfirmedIdentityError, on_confirmed: Callable[[], None]) -> None:
        dialog = IdentityConfirmationDialog(error, self._window)
        dialog.accepted.connect(on_confirmed)
        dialog.rejected.connect(partial(self.status_message.emit, "The report was not sent."))
        dialog.open()

    def _show_error(self, message: str) -> None:
        TransferErrorDialog(message, self._window).open()

    def _create_task(self, tasks: list[TaskProgress], error_prefix: str) -> TaskProgress:
        tasks.append(task := TaskProgress())
        task.setContentsMargins(12, 0, 12, 0)
        task.failed.connect(lambda cause: self._show_error(f"{error_prefix}\n\n{cause}"))
        self._window.statusBar().insertPermanentWidget(0, task)
        return task
