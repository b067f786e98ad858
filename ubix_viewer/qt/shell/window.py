"""The main window, which creates the session, the controllers and the pages, and connects them."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QMainWindow, QStackedWidget, QWidget

from ubix_engine.model.ensemble_session import Device
from ubix_engine.staging.messages import RESEARCH_USE
from ubix_viewer.qt.commands import annotation, display, grading, navigation
from ubix_viewer.qt.commands.command import ActionRegistry, Command, Commands, restrict_commands
from ubix_viewer.qt.key_filters import FocusKeyFilter, TypingFilter
from ubix_viewer.qt.panels.header import PatientHeader
from ubix_viewer.qt.panels.toolbar import BScanToolbar
from ubix_viewer.qt.shell.grader_selector import GraderSelector
from ubix_viewer.qt.shell.help_menu import create_help_commands
from ubix_viewer.qt.shell.loader import Activity, ScanLoader
from ubix_viewer.qt.shell.model_selector import ModelSelector
from ubix_viewer.qt.shell.note_recovery import NoteRecovery
from ubix_viewer.qt.shell.opener import ScanOpener, get_local_paths
from ubix_viewer.qt.shell.pages import PageStack
from ubix_viewer.qt.shell.preferences import Preferences
from ubix_viewer.qt.shell.scan_dialogs import ScanDialogController
from ubix_viewer.qt.shell.treatment_controller import TreatmentController
from ubix_viewer.qt.shell.unsaved_banner import UnsavedBanner
from ubix_viewer.qt.shell.welcome import create_welcome_layout
from ubix_viewer.qt.shell.workflow_controller import WorkflowController
from ubix_viewer.qt.task_runner import TaskRunner
from ubix_viewer.qt.widgets import TextLabel, create_action_button, create_column, create_row
from ubix_viewer.records.scan_history import ScanView
from ubix_viewer.services.ensemble_loader import EnsembleLoader
from ubix_viewer.services.record_service import RecordService
from ubix_viewer.session import ViewerSession
from ubix_viewer.session.tools import Tool

_MESSAGE_TIMEOUT_MS = 8000
_SHUTDOWN_TIMEOUT_SECONDS = 5


class MainWindow(QMainWindow):
    """``model`` is a bundle directory, by default the shipped one. ``grader`` is a name, by default the last used."""

    def __init__(self, model: Path | None = None, device: Device = "auto", grader: str | None = None) -> None:
        super().__init__()
        self.preferences, self.record_service = Preferences(), RecordService()
        self.preferences.restore_grader(self.record_service, grader)
        self.session = ViewerSession(self.record_service)
        self.loader = ScanLoader(self.session, EnsembleLoader(model, device), self)
        self.opener = ScanOpener(self.loader, self)
        self.workflow = WorkflowController(self.loader, self.preferences, self)
        self.model_selector = ModelSelector(self.loader, self.workflow.importer, self)
        self.header = PatientHeader(self.session)
        self.grader_selector = GraderSelector(self.record_service, self._get_displayed_view)
        self._graders = [known for known in self.record_service.list_graders() if known.name]
        needs_grader = grader is None and any(known.blinded for known in self._graders)
        self.pages = PageStack(self.loader, self.workflow.worklist, needs_grader)
        self.page = self.pages.scan
        self.error_banner, self.unsaved_banner = TextLabel(role="error", wrap=True), UnsavedBanner(self.session, self)
        self.commands = ActionRegistry(self)
        FocusKeyFilter(self)
        self.typing_filter = TypingFilter(self, self.commands)
        self._note_recovery = NoteRecovery(self.session, self.typing_filter, self.page.grading_panel.note)
        self._scan_dialogs = ScanDialogController(self.loader, self)
        self._treatments = TreatmentController(self.session.scan_state, self)
        self._splitters = {"pictures": self.page.rows, "sidebar": self.page.columns}  # the keys are stored
        self._build_menus()
        self._build_layout()
        self._connect_signals()
        self.setAcceptDrops(True)
        self.preferences.restore_layout(self, self._splitters)
        self.pages.setFocus()
        self.record_service.write_queue.start()
        self.model_selector.load_model(model)

    def open_path(self, path: Path) -> None:
        """Open a file or directory. If any grader is masked and none has been chosen yet, ask for the grader first."""
        if self.pages.needs_grader:
            self.grader_selector.open_dialog(partial(self.opener.open_path, path))
        else:
            self.opener.open_path(path)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(bool(get_local_paths(event.mimeData())))

    def dropEvent(self, event: QDropEvent) -> None:
        self.opener.open_dropped(event.mimeData())

    def closeEvent(self, event: QCloseEvent) -> None:
        self.session.scan_state.get_current_analysis()  # records the result of the grader's last change
        if not self.unsaved_banner.confirm_close():
            event.ignore()
            return
        self.preferences.save_layout(self, self._splitters)
        for child in self.findChildren(QWidget):
            if child.isWindow():
                child.close()
        self.hide()
        self.loader.close_scan()
        self.workflow.shut_down()
        for task_runner in self.findChildren(TaskRunner):
            task_runner.cancel_tasks()
            task_runner.wait_for_tasks(_SHUTDOWN_TIMEOUT_SECONDS)
        self.record_service.close()

    def _build_menus(self) -> None:
        session, page, workflow, cursor = self.session, self.page, self.workflow, self.session.cursor

        def require_scan(*groups: Commands) -> list[Commands]:
            """Disable ``groups`` unless the scan page is visible, so that no key changes a hidden scan."""
            return [restrict_commands(self.pages.is_scan_visible, commands) for commands in groups]

        pin = Command("Pin this B-scan", "P", cursor.toggle_pin, is_checked=lambda: cursor.pinned is not None)
        menus = {
            "&File": [
                self.opener.create_commands(),
                *require_scan(self._scan_dialogs.create_commands(), workflow.create_report_commands()),
                self.model_selector.create_commands() | {"quit": Command("Quit", "Ctrl+Q", self.close)},
            ],
            "&Worklist": [self.pages.create_commands(), workflow.create_worklist_commands()],
            "&Patient": [
                *require_scan(workflow.follow_up.build_commands() | page.previous_bscan.create_commands()),
                *require_scan(self._treatments.create_entry_commands()),
                self._treatments.create_table_commands(),
            ],
            "&Go": require_scan(
                navigation.create_navigation_commands(session) | navigation.CinePlayer(session, self).create_commands()
            ),
            "G&rading": [
                self.grader_selector.create_commands(),
                *require_scan(
                    grading.create_grading_commands(session, page.grading_panel)
                    | self._note_recovery.create_commands(),
                    annotation.create_annotation_commands(session),
                ),
            ],
            "&Correct": require_scan(
                annotation.create_correction_commands(session), grading.create_exclusion_commands(session, self)
            ),
            "&View": [
                *require_scan(page.create_commands() | {"pin": pin}),
                *require_scan(display.create_display_commands(session, page.bscan.view.zoom_by)),
                {"reset": Command("Cancel, or reset the view", "Esc", self._handle_escape)},
            ],
            "P&ACS": [workflow.create_pacs_commands()],
            "&Help": [create_help_commands(self, lambda: self.loader.model)],
        }
        for title, groups in menus.items():
            menu = self.menuBar().addMenu(title)
            for group in groups:
                self.commands.add_commands(group, menu)
        self.commands.add_commands(
            restrict_commands(self.pages.is_scan_visible, grading.create_grade_commands(session))
        )

    def _build_layout(self) -> None:
        actions = self.commands
        self.pages.welcome.setLayout(create_welcome_layout(actions, self.record_service, self._graders))
        self.page.bscan.header_layout.addWidget(BScanToolbar(actions))
        self.page.grading_panel.header_layout.addWidget(create_action_button(actions["history"], "tool"))
        worklist_buttons = [create_action_button(actions[name], "tool") for name in ("next_ungraded", "worklist")]
        self._corner_widget = QWidget()
        self._corner_widget.setLayout(corner_layout := create_row(*worklist_buttons, self.grader_selector, spacing=4))
        corner_layout.setContentsMargins(0, 3, 6, 1)
        self.menuBar().setNativeMenuBar(False)
        self.menuBar().setCornerWidget(self._corner_widget)
        buttons = [create_action_button(actions[name]) for name in ("details", "treatment", "patient", "compare")]
        buttons.append(create_action_button(actions["export"], "primary"))
        self._scan_bar, content = QWidget(), QWidget()
        self._scan_bar.setLayout(create_row(self.header, *buttons, spacing=4, stretch_index=0))
        rows = (self._scan_bar, self.error_banner, self.unsaved_banner, self.pages)
        content.setLayout(layout := create_column(*rows, spacing=5, stretch_index=3))
        layout.setContentsMargins(6, 1, 6, 0)
        cover = TextLabel("Results are hidden while the grader changes.", "muted")
        cover.setAlignment(Qt.AlignmentFlag.AlignHCenter | Qt.AlignmentFlag.AlignTop)
        cover.setMargin(60)
        self._cover_stack = QStackedWidget()
        for widget in (content, cover):
            self._cover_stack.addWidget(widget)
        self.setCentralWidget(self._cover_stack)
        self.statusBar().setSizeGripEnabled(False)
        for label in (TextLabel(f"{RESEARCH_USE}   ", "small"), self.model_selector):
            self.statusBar().addPermanentWidget(label)
        self.error_banner.hide()
        self._update_controls()

    def _connect_signals(self) -> None:
        session, workflow = self.session, self.workflow
        for source in (self.loader, self.opener, self.model_selector, workflow, self._scan_dialogs, self._treatments):
            source.failed.connect(self.error_banner.show_text)
        for controller in (workflow, self._scan_dialogs, self._treatments, self._note_recovery):
            controller.status_message.connect(self._show_status_message)
        workflow.pacs.open_requested.connect(self.opener.open_path)
        self.opener.worklist_directory_found.connect(self._add_directory_to_worklist)
        self.loader.progressed.connect(self._on_loader_progressed)
        self.grader_selector.cover_requested.connect(self._set_covered)
        for qt_signal in (self.pages.currentChanged, workflow.worklist.count_changed):
            qt_signal.connect(self._update_controls)
        state_signals = (session.scan_state.changed, session.cursor.moved, session.display.changed)
        for signal in (*state_signals, session.editor.scale_changed, self.page.previous_visit.changed):
            signal.connect(self.commands.update_actions)
        self.pages.currentChanged.connect(self.statusBar().clearMessage)
        session.editor.grade_changed.connect(self._on_grade_changed)
        self.record_service.grader_changed.connect(self._on_grader_changed)

    def _get_displayed_view(self) -> ScanView | None:
        return self.session.scan_state.view if self.pages.is_scan_visible() else None

    def _set_covered(self, is_covered: bool) -> None:
        self._clear_messages()
        self._cover_stack.setCurrentIndex(int(is_covered))
        if not is_covered and self.pages.is_scan_visible():
            self.page.bscan.view.setFocus()

    def _add_directory_to_worklist(self, directory: Path) -> None:
        self.pages.show_worklist()
        self.workflow.worklist.add_directory(directory)

    def _update_controls(self) -> None:
        self._scan_bar.setVisible(self.pages.currentWidget() is self.page)
        self.commands.update_actions()

    def _show_status_message(self, message: str) -> None:
        self.statusBar().showMessage(message, _MESSAGE_TIMEOUT_MS)

    def _clear_messages(self) -> None:
        self.error_banner.show_text("")
        self.statusBar().clearMessage()

    def _on_grade_changed(self, message: str) -> None:
        undo_keys = "Esc and then Ctrl+Z" if self.focusWidget() is self.page.grading_panel.note else "Ctrl+Z"
        self._show_status_message(f"{message} Press {undo_keys} to undo.")

    def _on_loader_progressed(self) -> None:
        if self.loader.activity is Activity.READING:  # a message about the previous scan must not outlive it
            self._clear_messages()

    def _on_grader_changed(self) -> None:
        self.preferences.save_grader(self.record_service)
        self._clear_messages()

    def _handle_escape(self) -> None:
        """Leave one mode per press: the worklist or the note, the previous visit, the tool, and then the view."""
        display_settings = self.session.display
        self.error_banner.show_text("")
        if self.pages.currentWidget() is not self.page:
            self.pages.show_worklist(False)
        elif self.focusWidget() is self.page.grading_panel.note:
            self.page.bscan.view.setFocus()
        elif self.page.previous_visit.is_shown:
            self.page.previous_visit.set_shown(False)
        elif display_settings.tool is not Tool.PAN:
            display_settings.update_settings(tool=Tool.PAN)
        else:
            self.loader.cancel_loading()
            self.page.enlarge_view(None)
            display_settings.reset_view()
