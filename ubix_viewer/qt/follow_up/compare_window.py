"""Two or three visits side by side, with linked cursors and viewports, above the change between two of them."""

from functools import partial

from PySide6.QtCore import QPointF, Qt, Signal
from PySide6.QtGui import QCloseEvent
from PySide6.QtWidgets import QApplication, QSplitter, QWidget

from ubix_engine.staging.messages import RESEARCH_USE
from ubix_viewer.presentation import change, scan_metadata
from ubix_viewer.presentation.change_cautions import list_cautions
from ubix_viewer.presentation.formatting import SEPARATOR
from ubix_viewer.qt.commands import annotation, display, navigation
from ubix_viewer.qt.commands.command import ActionRegistry, Command, Commands
from ubix_viewer.qt.follow_up.command_delegation import delegate_commands
from ubix_viewer.qt.follow_up.flicker import FlickerTimer
from ubix_viewer.qt.follow_up.maps_panel import ComparisonMapsPanel
from ubix_viewer.qt.follow_up.visit_pane import VisitPane
from ubix_viewer.qt.key_filters import FocusKeyFilter, TypingFilter
from ubix_viewer.qt.panels.toolbar import BScanToolbar
from ubix_viewer.qt.shell.loader import ScanLoader
from ubix_viewer.qt.task_runner import TaskRunner, connect_throttled
from ubix_viewer.qt.widgets import ElidedLabel, TextLabel, create_action_button, create_column, create_row
from ubix_viewer.services.ensemble_loader import EnsembleLoader
from ubix_viewer.services.record_service import RecordService
from ubix_viewer.session import ViewerSession
from ubix_viewer.session.comparison_state import ComparisonState


class CompareWindow(QWidget):
    """Once shown, each of ``panes`` opens a scan with its own ``loader``. Keys and tools act on ``active_pane``.

    ``export_requested`` carries the :class:`FollowUp` for which the user wants a report.
    """

    export_requested = Signal(object)

    def __init__(
        self, records: RecordService, model: EnsembleLoader, parent: QWidget | None = None, pane_count: int = 2
    ) -> None:
        super().__init__(parent, Qt.WindowType.Window)
        self.setWindowTitle("Compare")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.comparison, self._task_runner = ComparisonState(records, pane_count), TaskRunner(self)
        self.comparison.defer = self._task_runner.submit_task
        self.flicker = FlickerTimer(self.comparison, self)
        self.panes = [
            VisitPane(self.comparison, ScanLoader(session, model, self), self.flicker)
            for session in self.comparison.sessions
        ]
        self.active_pane, self._scales = self.panes[-1], [0.0] * pane_count
        self.maps_panel = ComparisonMapsPanel(self.comparison, self.flicker)
        self.patient_label, self.details_label = ElidedLabel(role="title"), ElidedLabel(role="muted")
        self.identity_error_label, self.error_label = (TextLabel(role="error", wrap=True) for _ in range(2))
        self.caution_label, self.message_label = TextLabel(role="warning", wrap=True), TextLabel(role="small")
        self._note_label = ElidedLabel(role="small")
        self._pane_area, self._pane_row = QWidget(), create_row(*self.panes, spacing=6)
        self.commands = ActionRegistry(self)
        pane_commands = {pane: self._create_pane_commands(pane) for pane in self.panes}
        self.commands.add_commands(delegate_commands(lambda: pane_commands[self.active_pane]))
        self.commands.add_commands(self.flicker.create_commands() | self._create_window_commands())
        FocusKeyFilter(self)
        TypingFilter(self, self.commands)
        connect_throttled(records.write_queue.changed, self.comparison.reload_timelines, self)

    def prepare_layout(self) -> None:
        """Finish the construction. ``show`` does this too; calling it earlier splits the work over several events."""
        if self.layout() is None:
            self._build_layout()
            self._connect_signals()
            self._refresh()
            self.active_pane.view.setFocus()
            self.ensurePolished()

    def setVisible(self, visible: bool) -> None:
        if visible:
            self.prepare_layout()
        super().setVisible(visible)

    def get_pane(self, session: ViewerSession) -> VisitPane:
        return next(pane for pane in self.panes if pane.session is session)

    def open_visit(self, pane: VisitPane, scan_id: str) -> None:
        """Load the recorded scan ``scan_id`` into ``pane``, where it follows the cursor of the other panes."""
        cursor_sync = self.comparison.cursor_sync
        if cursor_sync.leader is pane.session and pane.session.scan_state.volume:
            cursor_sync.leader = next(each.session for each in reversed(self.panes) if each is not pane)
        self.error_label.show_text("")
        pane.requested_scan_id = scan_id
        pane.loader.open_recorded_scan(scan_id)

    def set_initial_bscan(self, pane: VisitPane, index: int) -> None:
        """Make the scan that ``pane`` is loading start at B-scan ``index``, and lead the other panes."""
        session = pane.session

        def go_to_bscan() -> None:
            if session.scan_state.volume:
                session.scan_state.opened.disconnect(go_to_bscan)
                self.comparison.cursor_sync.leader = session
                session.cursor.go_to_bscan(index)

        self._focus_pane(pane)
        session.scan_state.opened.connect(go_to_bscan)

    def closeEvent(self, event: QCloseEvent) -> None:
        for pane in self.panes:
            pane.loader.close_scan()
        self.comparison.disconnect_signals()
        self._task_runner.cancel_tasks()

    def _create_pane_commands(self, pane: VisitPane) -> Commands:
        session = pane.session
        return {
            **navigation.create_navigation_commands(session),
            **display.create_display_commands(session, pane.view.zoom_by),
            **annotation.create_annotation_commands(session),
            **annotation.create_correction_commands(session),
            **navigation.CinePlayer(session, self).create_commands(),
            "earlier_visit": Command("Earlier visit in this pane", "[", partial(pane.step_visit, -1)),
            "later_visit": Command("Later visit in this pane", "]", partial(pane.step_visit, 1)),
        }

    def _create_window_commands(self) -> Commands:
        comparison, maps_panel = self.comparison, self.maps_panel

        def has_localizer() -> bool:
            return any((volume := each.scan_state.volume) and volume.localizer for each in comparison.sessions)

        def select_next_earlier() -> None:
            index = comparison.sessions.index(comparison.earlier)
            comparison.select_earlier((index + 1) % (len(comparison.sessions) - 1))

        return {
            "next_pane": Command("Activate the next pane", "Q", self._focus_next_pane),
            "next_earlier": Command("Measure the change since the other visit", "Shift+Q", select_next_earlier),
            "localizers": Command(
                "Show localizers instead of maps",
                "L",
                maps_panel.toggle_localizers,
                has_localizer,
                lambda: maps_panel.shows_localizers,
                "Localizers",
            ),
            "swap": Command(
                "Swap earlier and later", "", comparison.swap_order, lambda: comparison.can_swap, button_text="Swap"
            ),
            "export": Command("Change report…", "Ctrl+E", self._request_export, lambda: comparison.follow_up),
            "escape": Command("Reset the views", "Esc", self._reset_views),
            "close": Command("Close", "Ctrl+W", self.close),
        }

    def _build_layout(self) -> None:
        for index in range(len(self.panes)):
            self._pane_row.setStretch(index, 1)
        self._pane_area.setLayout(self._pane_row)
        splitter = QSplitter(Qt.Orientation.Vertical, handleWidth=6, childrenCollapsible=False)
        splitter.addWidget(self._pane_area)
        splitter.addWidget(self.maps_panel)
        splitter.setSizes([5900, 4100])
        self._swap_button = create_action_button(self.commands["swap"], "tool")
        tools = create_row(
            self._swap_button,
            *(create_action_button(self.commands[name], "tool") for name in ("flicker", "localizers")),
            BScanToolbar(self.commands),
            create_action_button(self.commands["export"], "primary"),
            spacing=3,
        )
        header = create_row(self.patient_label, self.details_label, tools, stretch_index=1)
        footer = create_row(self._note_label, self.message_label, TextLabel(RESEARCH_USE, "small"), stretch_index=0)
        banners = self.identity_error_label, self.error_label, self.caution_label
        self.setLayout(create_column(header, *banners, splitter, footer, margin=8, stretch_index=4))
        self.error_label.hide()
        self.message_label.hide()

    def _connect_signals(self) -> None:
        self.comparison.changed.connect(self._refresh)
        self.comparison.display.changed.connect(self.commands.update_actions)
        self.flicker.switched.connect(self.commands.update_actions)
        self._task_runner.failed.connect(self.error_label.show_text)
        self.maps_panel.double_clicked.connect(partial(_toggle_visibility, self._pane_area))
        for pane in self.panes:
            pane.visit_selected.connect(partial(self.open_visit, pane))
            pane.loader.failed.connect(self.error_label.show_text)
            pane.session.cursor.moved.connect(self.commands.update_actions)
            pane.view.double_clicked.connect(partial(_toggle_visibility, self.maps_panel))
            pane.view.viewport_changed.connect(partial(self._sync_viewports, pane))
            pane.view.scale_references = [other.view for other in self.panes if other is not pane]
        if isinstance(application := QApplication.instance(), QApplication):
            application.focusChanged.connect(self._on_focus_changed)

    def _refresh(self) -> None:
        comparison, follow_up = self.comparison, self.comparison.follow_up
        for index, pane in enumerate(map(self.get_pane, comparison.display_order)):
            if self._pane_row.indexOf(pane) != index:
                self._pane_row.insertWidget(index, pane, 1)
        self._show_identity()
        self.identity_error_label.show_text(comparison.identity_error)
        self.caution_label.show_text(" ".join(list_cautions(follow_up)) if follow_up else "")
        self._note_label.setText(change.get_table_note(follow_up) if follow_up else "")
        self._swap_button.setVisible(comparison.can_swap)
        self._repaint_if_rescaled()
        self._set_active_pane(self.active_pane)

    def _repaint_if_rescaled(self) -> None:
        """The views share one scale, which can change when any scan is opened or segmented."""
        scales = [pane.view.get_transform().m22() for pane in self.panes]
        for pane, scale, previous_scale in zip(self.panes, scales, self._scales, strict=True):
            if scale != previous_scale:
                pane.view.request_repaint()
        self._scales = scales

    def _show_identity(self) -> None:
        volume = self.comparison.later.scan_state.volume
        details = scan_metadata.format_header_fields(volume, include_date=False) if volume else []
        if volume and volume.synthetic:
            details.insert(0, scan_metadata.SYNTHETIC)
        self.patient_label.setText((volume.patient.name or "Name unknown") if volume else "")
        self.details_label.setText(SEPARATOR.join(details))

    def _set_active_pane(self, active_pane: VisitPane) -> None:
        self.active_pane = active_pane
        for pane in self.panes:
            pane.set_active(pane is active_pane)
        self.commands.update_actions()

    def _focus_pane(self, pane: VisitPane) -> None:
        pane.view.setFocus()
        self._set_active_pane(pane)

    def _focus_next_pane(self) -> None:
        sessions = self.comparison.display_order
        self._focus_pane(self.get_pane(sessions[(sessions.index(self.active_pane.session) + 1) % len(sessions)]))

    def _on_focus_changed(self, _previous: QWidget | None, focused: QWidget | None) -> None:
        for pane in self.panes:
            if focused and pane.isAncestorOf(focused):
                self._set_active_pane(pane)

    def _sync_viewports(self, source: VisitPane, factor: float, origin: QPointF, offset: QPointF) -> None:
        """Repeat the zoom and pan of ``source`` in the other panes, and centre them on the same retinal location."""
        centre_column = source.view.get_transform().inverted()[0].map(QPointF(source.view.width() / 2, 0)).x()
        for target in self.panes:
            if target is source:
                continue
            target.view.zoom_and_pan(factor, origin, offset)
            if position := self.comparison.cursor_sync.map_position(source.session, target.session, centre_column):
                x = target.view.get_transform().map(QPointF(position[1], 0)).x()
                target.view.zoom_and_pan(1, origin, QPointF(target.view.width() / 2 - x, 0))

    def _reset_views(self) -> None:
        self.error_label.show_text("")
        self._pane_area.show()
        self.maps_panel.show()
        self.comparison.display.reset_view()

    def _request_export(self) -> None:
        if follow_up := self.comparison.compute_follow_up():
            self.export_requested.emit(follow_up)


def _toggle_visibility(widget: QWidget) -> None:
    widget.setVisible(not widget.isVisible())
