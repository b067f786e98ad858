"""The stack of the welcome, scan and worklist pages."""

from PySide6.QtWidgets import QStackedWidget, QWidget

from ubix_viewer.qt.commands.command import Command, Commands
from ubix_viewer.qt.shell.loader import Activity, ScanLoader
from ubix_viewer.qt.shell.scan_page import ScanPage
from ubix_viewer.qt.worklist.page import WorklistPage


class PageStack(QStackedWidget):
    """Shows the open scan unless the worklist is requested; without a scan, the worklist or the welcome page.

    With ``needs_grader``, the welcome page stays until a grader is chosen, because the worklist would show the previous
    grader's view.
    """

    def __init__(self, loader: ScanLoader, worklist: WorklistPage, needs_grader: bool) -> None:
        super().__init__()
        self._loader, self._scan_state = loader, loader.session.scan_state
        self.welcome, self.scan, self.worklist = QWidget(), ScanPage(loader), worklist
        self._worklist_requested, self.needs_grader = False, needs_grader
        for page in (self.welcome, self.scan, self.worklist):
            self.addWidget(page)
        loader.progressed.connect(self._on_loader_progressed)
        worklist.count_changed.connect(self._update_current_page)
        # Runs before the scan state's handler, so that a hidden scan is not recorded as seen by the next grader.
        loader.session.record_service.grader_changed.connect(self._close_hidden_scan, priority=1)
        loader.session.record_service.grader_changed.connect(self._on_grader_changed, priority=-1)

    def is_scan_visible(self) -> bool:
        return self.currentWidget() is self.scan and self._scan_state.scan is not None

    def create_commands(self) -> Commands:
        return {
            "worklist": Command(
                "Worklist",
                "L",
                self._toggle_worklist,
                is_checked=lambda: self.currentWidget() is self.worklist,
                requires_pause=True,
            ),
            "search": Command("Search the worklist", "Ctrl+F", self._search_worklist),
        }

    def show_worklist(self, worklist_requested: bool = True) -> None:
        self._worklist_requested = worklist_requested
        if worklist_requested or self._loader.activity:
            self.needs_grader = False
        self._update_current_page()

    def _toggle_worklist(self) -> None:
        self.show_worklist(not self._worklist_requested)

    def _search_worklist(self) -> None:
        self.show_worklist()
        self.worklist.focus_search()

    def _on_loader_progressed(self) -> None:
        self.show_worklist(self._worklist_requested and self._loader.activity is not Activity.READING)

    def _update_current_page(self) -> None:
        if not self._worklist_requested and (self._scan_state.scan or self._loader.activity):
            self.setCurrentWidget(self.scan)
        else:
            worklist_requested = self._worklist_requested or (self.worklist.scan_count and not self.needs_grader)
            self.setCurrentWidget(self.worklist if worklist_requested else self.welcome)

    def _on_grader_changed(self) -> None:
        self.needs_grader = False
        self._update_current_page()

    def _close_hidden_scan(self) -> None:
        if self._worklist_requested:
            self._loader.close_scan()
