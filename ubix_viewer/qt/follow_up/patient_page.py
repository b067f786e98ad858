"""The patient page: both eyes' trends, scans and treatments, from the record alone."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QCloseEvent, QShortcut
from PySide6.QtWidgets import QPushButton, QWidget

from ubix_engine.staging.messages import RESEARCH_USE
from ubix_viewer.presentation import erasure, visits
from ubix_viewer.presentation.measurement_change import REPEATABILITY_NOTE
from ubix_viewer.qt.dialogs.base import ConfirmationDialog
from ubix_viewer.qt.dialogs.treatments import TreatmentDialog
from ubix_viewer.qt.follow_up.dialogs import JoinDialog
from ubix_viewer.qt.follow_up.erasure_panel import ErasurePanel
from ubix_viewer.qt.follow_up.eye_card import EyeCard
from ubix_viewer.qt.task_runner import TaskRunner, connect_throttled
from ubix_viewer.qt.widgets import STRETCH, ElidedLabel, TextLabel, create_column, create_combo_box, create_row
from ubix_viewer.records.erasure import ErasureResult
from ubix_viewer.records.scans import Scan
from ubix_viewer.services.record_service import RecordService
from ubix_viewer.services.timeline import EYES, Timeline, build_timelines, load_timelines

_CHANGE_NOTE = f"Changes are since the visit before, on each whole scan. {REPEATABILITY_NOTE}"
_MAX_LEGIBLE_VISITS = 30  # A longer history opens on its last 2 years, so that the intervals fit.
_PERIOD_DAYS = {"All visits": None, "Last 2 years": 731, "Last year": 366}


class PatientPage(QWidget):
    """Shows the patient of ``scan_id``, and follows changes to the record and to the grader's masking.

    Attributes
    ----------
    scan_selected
        Carries the ID of a scan to open.
    comparison_requested
        Carries the IDs of two or three scans to compare.
    trend_report_requested
        Carries a scan ID and an eye.
    about_to_erase
        Carries the IDs of the scans that must be closed before they are erased.
    """

    scan_selected = Signal(str)
    comparison_requested = Signal(list)
    trend_report_requested = Signal(str, str)
    about_to_erase = Signal(list)

    def __init__(self, records: RecordService, scan_id: str, parent: QWidget | None = None) -> None:
        super().__init__(parent, Qt.WindowType.Window)
        self.setWindowTitle("Patient")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._records, self._scan_id = records, scan_id
        self.timelines = build_timelines([])
        self.erasure_panel: ErasurePanel | None = None
        self._load_runner, self._erase_runner, self._is_live = TaskRunner(self), TaskRunner(self), True
        self.name_label, self.identifiers_label = ElidedLabel(role="headline"), ElidedLabel(role="muted")
        self.aliases_label, self.error_label = TextLabel(role="warning", wrap=True), TextLabel(role="error", wrap=True)
        self.message_label, self._note_label = ElidedLabel(role="muted"), ElidedLabel(role="small")
        self.cards = [EyeCard(eye, records.load_thumbnail) for eye in EYES]
        self.period_selector = create_combo_box("Period of the charts", _PERIOD_DAYS, lambda _: self._show_cards())
        self.open_button = _create_button("&Open", self._open_selected)
        self.compare_button = _create_button("&Compare", self._compare_selected)
        self.treatment_button = _create_button("&Treatment and acuity…", self._prompt_treatment)
        self.report_button = _create_button("Trend &report…", self._request_trend_report)
        self.separate_button = _create_button("&Separate this scan…", self._prompt_separate)
        self.join_button = _create_button("&Join another patient…", self._prompt_join)
        self.erase_button = _create_button("&Erase patient…", self._prompt_erase)
        self._build_layout()
        self._connect_signals()
        self._clear_and_reload()

    @property
    def scans(self) -> list[Scan]:
        return [entry.scan for timeline in self.timelines for entry in timeline.entries]

    def closeEvent(self, event: QCloseEvent) -> None:
        """Stop reloading, as each load records an exposure."""
        self._stop_updates()

    def _build_layout(self) -> None:
        self.compare_button.setProperty("role", "primary")
        self.compare_button.setToolTip("The selected scan with the baseline and previous visit, or up to 3 selected")
        identity = create_row(self.name_label, self.identifiers_label, spacing=14, stretch_index=1)
        header = create_row(identity, self.period_selector, self.join_button, self.erase_button, stretch_index=0)
        self._card_row = create_row(*self.cards, spacing=8)
        buttons = self.open_button, self.compare_button, self.treatment_button, self.report_button
        notice = TextLabel(RESEARCH_USE, "small")
        footer = create_row(*buttons, self.message_label, notice, self.separate_button, stretch_index=len(buttons))
        banners = self.aliases_label, self.error_label
        layout = create_column(header, *banners, self._card_row, STRETCH, self._note_label, footer, margin=10)
        layout.setStretchFactor(self._card_row, 1000)
        self.setLayout(layout)
        self.error_label.hide()

    def _connect_signals(self) -> None:
        QShortcut("Esc", self).activated.connect(self.close)
        connect_throttled(self._records.write_queue.changed, self._reload, self)
        self._records.grader_changed.connect(self._clear_and_reload)
        self._load_runner.failed.connect(self.error_label.show_text)
        for card in self.cards:
            card.selection_changed.connect(partial(self._on_selection_changed, card))
            card.table.activated.connect(self._open_selected)

    def _stop_updates(self) -> None:
        self._is_live = False
        self._load_runner.cancel_tasks()

    def _clear_and_reload(self) -> None:
        if self._is_live:
            self._set_timelines(build_timelines([]))
            self._reload()

    def _reload(self) -> None:
        if self._is_live:
            self._load_runner.start_task(
                lambda post: post(self._on_loaded, load_timelines(self._records, self._scan_id))
            )

    def _on_loaded(self, timelines: list[Timeline]) -> None:
        is_first_load = not self.scans
        if is_first_load and any(len(timeline.visits) > _MAX_LEGIBLE_VISITS for timeline in timelines):
            self.period_selector.setCurrentIndex(1)
        if timelines != self.timelines:
            self._set_timelines(timelines)
        if not self.scans:
            self.name_label.setText("This scan is not on record")
        elif is_first_load:
            for card in self.cards:
                card.table.select_rows([self._scan_id])

    def _set_timelines(self, timelines: list[Timeline]) -> None:
        self.timelines = timelines
        anchor = self._find_anchor()
        self.name_label.setText(visits.format_patient_name(anchor) if anchor else "")
        self.identifiers_label.setText(visits.format_identifiers(anchor) if anchor else "")
        shows_names = anchor and self._records.policy.shows_identity
        self.aliases_label.show_text(
            visits.format_other_identities(anchor, self.scans) if anchor and shows_names else ""
        )
        self._note_label.show_text(_CHANGE_NOTE if anchor else "")
        self._show_cards()
        self._update_buttons()

    def _show_cards(self) -> None:
        day_count = _PERIOD_DAYS[self.period_selector.currentText()]
        for card, timeline in zip(self.cards, self.timelines, strict=True):
            card.set_timeline(timeline, day_count)
            card.setVisible(bool(timeline.entries or timeline.treatments))
            self._card_row.setStretchFactor(card, 1)

    def _on_selection_changed(self, card: EyeCard) -> None:
        """Keep the selection within one eye."""
        if card.table.selected_rows:
            card.table.setFocus()
            for other_card in self.cards:
                if other_card is not card:
                    other_card.table.clearSelection()
        self._update_buttons()

    def _find_anchor(self) -> Scan | None:
        return next((scan for scan in self.scans if scan.id == self._scan_id), None)

    def _get_selected_scan(self) -> Scan | None:
        scans = [scan for card in self.cards for scan in card.selected_scans]
        return scans[0] if len(scans) == 1 else None

    def _get_selected_eye_scan(self) -> Scan | None:
        """Return the selected scan if its eye is known; for a selected row without a scan, that eye's latest."""
        for card in self.cards:
            if card.table.selected_rows and card.timeline.eye and card.timeline.entries:
                return (card.selected_scans or [card.timeline.entries[-1].scan])[-1]
        return None

    def _get_comparison_ids(self) -> list[str]:
        return [scan_id for card in self.cards for scan_id in card.get_comparison_ids()]

    def _update_buttons(self) -> None:
        scan, eye_scan = self._get_selected_scan(), self._get_selected_eye_scan()
        self.open_button.setEnabled(scan is not None)
        self.compare_button.setEnabled(bool(self._get_comparison_ids()))
        self.treatment_button.setEnabled(eye_scan is not None and self._records.policy.shows_treatments)
        self.report_button.setEnabled(eye_scan is not None)
        self.separate_button.setEnabled(scan is not None and len(self.scans) > 1)
        for widget in (self.period_selector, self.join_button, self.erase_button):
            widget.setEnabled(bool(self.scans))

    def _open_selected(self) -> None:
        if scan := self._get_selected_scan():
            self.scan_selected.emit(scan.id)

    def _compare_selected(self) -> None:
        self.comparison_requested.emit(self._get_comparison_ids())

    def _request_trend_report(self) -> None:
        if scan := self._get_selected_eye_scan():
            self.trend_report_requested.emit(scan.id, scan.eye)

    def _prompt_treatment(self) -> None:
        if scan := self._get_selected_eye_scan():
            TreatmentDialog(self._records, scan, self).open()

    def _prompt_join(self) -> None:
        def confirm_join(anchor: Scan, other: Scan) -> None:
            join = partial(self._records.join_patients, anchor.id, other.id)
            ConfirmationDialog("Join", visits.format_join_prompt(anchor, other), self, join).open()

        if anchor := self._find_anchor():
            dialog = JoinDialog(self._records, anchor, self)
            dialog.accepted.connect(lambda: confirm_join(anchor, dialog.selected_scan))
            dialog.open()

    def _prompt_separate(self) -> None:
        if scan := self._get_selected_scan():
            separate = partial(self._records.separate_scan, scan.id)
            ConfirmationDialog("Separate", visits.format_separate_prompt(scan), self, separate).open()

    def _prompt_erase(self) -> None:
        if anchor := self._find_anchor():
            prompt = erasure.format_erase_prompt(anchor, len(self.scans))
            ConfirmationDialog("Erase", prompt, self, self._erase_patient).open()

    def _erase_patient(self) -> None:
        self.about_to_erase.emit([scan.id for scan in self.scans])
        self._stop_updates()
        self._set_timelines(build_timelines([]))
        self.name_label.setText("Erasing the patient")
        erase = partial(self._records.erase_patient, self._scan_id)
        self._erase_runner.submit_task(erase, self._on_erased, self._on_erase_failed)

    def _on_erased(self, result: ErasureResult) -> None:
        self.name_label.setText("The patient was erased")
        self.erasure_panel = ErasurePanel(self._records, result)
        self._card_row.addWidget(self.erasure_panel)

    def _on_erase_failed(self, message: str) -> None:
        self._is_live = True
        self._clear_and_reload()
        self.error_label.show_text(f"The erasure is incomplete. {message}")


def _create_button(text: str, on_clicked: Callable[[], None]) -> QPushButton:
    button = QPushButton(text)
    button.clicked.connect(on_clicked)
    return button
