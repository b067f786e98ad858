"""Dialogs that select a scan to compare with, or a patient to join."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLineEdit, QListWidget, QPushButton, QWidget

from ubix_viewer.presentation import visits
from ubix_viewer.qt.dialogs.base import Dialog
from ubix_viewer.qt.task_runner import Post, TaskRunner
from ubix_viewer.qt.widgets import STRETCH, TextLabel, create_row
from ubix_viewer.records.scans import Scan
from ubix_viewer.records.worklist import SortOrder, WorklistQuery
from ubix_viewer.services.follow_up import is_earlier
from ubix_viewer.services.record_service import RecordService

_MAX_LISTED_PATIENTS = 100


class _ScanListDialog(Dialog):
    """Lists scans without results or grades, so it causes no exposure."""

    def __init__(self, title: str, parent: QWidget, *header: QWidget, footer: QWidget, accept_text: str) -> None:
        self.scan_list = QListWidget()
        self.scan_list.setAccessibleName(title)
        super().__init__(title, parent, *header, self.scan_list, footer, accept_text=accept_text)
        self.scans: Sequence[Scan] = ()
        self.scan_list.itemDoubleClicked.connect(self.accept)
        self.scan_list.itemSelectionChanged.connect(self._update_buttons)
        self._update_buttons()
        self.resize(560, 420)

    @property
    def selected_scan(self) -> Scan:
        return self.scans[self.scan_list.currentRow()]

    def set_scans(self, scans: Sequence[Scan], format_scan: Callable[[Scan], str]) -> None:
        self.scans = scans
        self.scan_list.clear()
        self.scan_list.addItems([format_scan(scan) for scan in scans])
        self._update_buttons()

    def _update_buttons(self) -> None:
        self.ok.setEnabled(bool(self.scan_list.selectedItems()))


class VisitDialog(_ScanListDialog):
    """Lists ``other_scans`` (given oldest first) by eye and newest first, with the previous visit selected."""

    file_requested = Signal()

    def __init__(self, current: Scan, other_scans: Sequence[Scan], parent: QWidget) -> None:
        browse_button, footer = QPushButton("Another &file…", autoDefault=False), QWidget()
        footer.setLayout(create_row(browse_button, STRETCH))
        prompt = TextLabel(f"{visits.format_scan_summary(current)}\nSelect the scan to compare with.", wrap=True)
        super().__init__("Compare with another scan", parent, prompt, footer=footer, accept_text="Compare")
        scans = sorted(other_scans, key=lambda scan: scan.eye == current.eye)[::-1]
        self.set_scans(scans, visits.format_scan_summary)
        earlier_rows = (row for row, scan in enumerate(scans) if scan.eye == current.eye and is_earlier(scan, current))
        self.scan_list.setCurrentRow(next(earlier_rows, 0))
        browse_button.clicked.connect(self.reject)
        browse_button.clicked.connect(self.file_requested)


class JoinDialog(_ScanListDialog):
    """Lists the patients other than that of ``anchor``, each by the latest scan that matches the search."""

    def __init__(self, records: RecordService, anchor: Scan, parent: QWidget) -> None:
        self.search_field, self._note_label = QLineEdit(), TextLabel(role="muted", wrap=True)
        prompt = TextLabel(f"{visits.format_identity(anchor)}\nSelect the patient who is the same person.", wrap=True)
        super().__init__(
            "Join another patient", parent, prompt, self.search_field, footer=self._note_label, accept_text="Join…"
        )
        self._records, self._anchor, self._task_runner = records, anchor, TaskRunner(self)
        self._task_runner.failed.connect(self._note_label.show_text)
        self.search_field.setPlaceholderText("Name, ID, date or file name")
        self.search_field.setAccessibleName("Search the record")
        self.search_field.textChanged.connect(self._search_patients)
        self._search_patients()

    def _search_patients(self) -> None:
        query = WorklistQuery(self.search_field.text(), SortOrder.DATE, whole_record=True)

        def search(post: Post) -> None:
            latest_ids: dict[str, str] = {}
            for entry in self._records.list_worklist_entries(query):
                latest_ids.setdefault(entry.patient_key, entry.scan_id)
            latest_ids.pop(self._anchor.patient_key, None)
            scans = self._records.load_scans(list(latest_ids.values())[:_MAX_LISTED_PATIENTS])
            post(self._show_patients, scans, len(latest_ids))

        self._task_runner.start_task(search)

    def _show_patients(self, scans: list[Scan], match_count: int) -> None:
        self.set_scans(scans, lambda scan: f"{visits.format_identity(scan)}\n{visits.format_scan_summary(scan)}")
        if match_count > len(scans):
            self._note_label.show_text("Only the latest matches are listed. Type more to narrow the search.")
        else:
            self._note_label.show_text("" if scans else "No other patient matches.")
