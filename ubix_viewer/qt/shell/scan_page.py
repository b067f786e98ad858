"""The layout of the page that shows one scan."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QSplitter, QStackedWidget, QWidget

from ubix_viewer.qt.commands.command import Command, Commands, get_next_option
from ubix_viewer.qt.panels.bscan_pane import BScanPane
from ubix_viewer.qt.panels.figure_panel import FigurePanel
from ubix_viewer.qt.panels.grading_panel import GradingPanel
from ubix_viewer.qt.panels.history_bar import HistoryBar
from ubix_viewer.qt.panels.map_panel import MapPanel
from ubix_viewer.qt.panels.result_panel import ResultPanel
from ubix_viewer.qt.shell.loader import ScanLoader
from ubix_viewer.qt.task_runner import TaskRunner, connect_throttled
from ubix_viewer.qt.view_container import ViewContainer
from ubix_viewer.qt.views.key_bscans import KeyBScanList
from ubix_viewer.qt.views.localizer import LocalizerView
from ubix_viewer.qt.views.previous_bscan import PreviousBScanOverlay
from ubix_viewer.qt.widgets import Card, TextLabel, create_column, create_row
from ubix_viewer.session.eye_history_state import EyeHistoryState, PreviousVisitState

_MARGIN, _SPACING = 7, 6
_SIDEBAR_WIDTH, _MIN_NAVIGATOR_WIDTH = 324, 176
_LOCALIZER_FRACTION = 0.55  # of the B-scan's height


class ScanPage(QWidget):
    """The eye's history, the B-scan, the figure and the map, beside a sidebar with the result and the grading.

    One view at a time can be enlarged to replace the others. The sidebar stays visible.
    """

    def __init__(self, loader: ScanLoader) -> None:
        super().__init__()
        session = loader.session
        self._scan_state = session.scan_state
        self.localizer, self.key_bscans = LocalizerView(session), KeyBScanList(session)
        self.bscan, self.pinned = BScanPane(session), BScanPane(session, pinned=True)
        self.figure_panel, self.map_panel = FigurePanel(session), MapPanel(session)
        self.eye_history, self.previous_visit = self._create_history_states(loader)
        self.history_bar = HistoryBar(self.eye_history)
        self.previous_bscan = PreviousBScanOverlay(session, self.previous_visit, self.bscan.view)
        self.result_panel, self.grading_panel = ResultPanel(loader, self.eye_history), GradingPanel(session)
        self.enlarged: ViewContainer | None = None

        panes = QWidget()
        panes.setLayout(pair := create_column(self.bscan, self.pinned, spacing=4))
        for index in range(2):
            pair.setStretch(index, 1)
        self._bscan_container, self._localizer_container = ViewContainer(panes), ViewContainer(self.localizer)
        self._figure_container, self._map_container = ViewContainer(self.figure_panel), ViewContainer(self.map_panel)
        self._build_layout()
        for view, container in (
            (self.bscan.view, self._bscan_container),
            (self.pinned.view, self._bscan_container),
            (self.localizer, self._localizer_container),
            (self.figure_panel.figure, self._figure_container),
            (self.figure_panel.probabilities, self._figure_container),
            (self.figure_panel.en_face, self.figure_panel.en_face_container),
            (self.map_panel.view, self._map_container),
        ):
            view.double_clicked.connect(partial(self._toggle_enlarged, container))
        self.rows.splitterMoved.connect(self._distribute_space)
        self._scan_state.opened.connect(self._on_scan_opened)
        self.eye_history.changed.connect(self._distribute_space)

    def create_commands(self) -> Commands:
        return {
            "enlarge": Command(
                "Enlarge the B-scan",
                "Z",
                partial(self._toggle_enlarged, self._bscan_container),
                is_checked=lambda: self.enlarged is self._bscan_container,
            ),
            "enlarge_next": Command("Enlarge the next view", "Shift+Z", self._enlarge_next_view),
        }

    def enlarge_view(self, container: ViewContainer | None) -> None:
        """Enlarge the content of ``container``, or restore the normal layout if it is ``None``."""
        if self.enlarged:
            self.enlarged.restore_content()
        self.enlarged = container
        self.figure_panel.en_face.fills_height = container is not self.figure_panel.en_face_container
        if container:
            self._enlarged_layout.addWidget(container.content)
        self._view_stack.setCurrentIndex(int(container is not None))
        self.bscan.view.setFocus()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._distribute_space()

    def _create_history_states(self, loader: ScanLoader) -> tuple[EyeHistoryState, PreviousVisitState]:
        history_runner, visit_runner = TaskRunner(self), TaskRunner(self)
        history_runner.failed.connect(loader.failed)
        eye_history = EyeHistoryState(self._scan_state, history_runner.submit_task)
        connect_throttled(loader.session.record_service.write_queue.changed, eye_history.reload_history, self)
        previous_visit = PreviousVisitState(
            self._scan_state, eye_history, lambda: loader.model.get_ensemble(), visit_runner.submit_task
        )
        return eye_history, previous_visit

    def _build_layout(self) -> None:
        self._navigator = self._create_navigator()
        upper_row = _create_card_row(self._navigator, self._bscan_container, stretch_index=1)
        lower_row = _create_card_row(self._figure_container, self._map_container, stretch_index=0)
        self.rows = _create_splitter(Qt.Orientation.Vertical, {upper_row: 58, lower_row: 42})
        enlarged_card = Card()
        self._enlarged_layout = create_column(margin=_MARGIN)
        enlarged_card.setLayout(self._enlarged_layout)
        self._view_stack = QStackedWidget()
        self._view_stack.addWidget(self.rows)
        self._view_stack.addWidget(enlarged_card)
        main_area, sidebar = QWidget(), QWidget()
        main_area.setLayout(create_column(self.history_bar, self._view_stack, spacing=_SPACING, stretch_index=1))
        sidebar.setLayout(create_column(self.result_panel, self.grading_panel, spacing=_SPACING, stretch_index=0))
        sidebar.setMinimumWidth(_SIDEBAR_WIDTH)
        self.columns = _create_splitter(Qt.Orientation.Horizontal, {main_area: 80, sidebar: 20})
        self.setLayout(create_column(self.columns))

    def _create_navigator(self) -> QWidget:
        navigator, title, list_model = QWidget(), TextLabel(role="small"), self.key_bscans.list_model
        layout = create_column(self._localizer_container, title, self.key_bscans, spacing=4, stretch_index=2)
        layout.setStretch(0, 100)
        navigator.setLayout(layout)
        list_model.modelReset.connect(lambda: title.setText("Key B-scans" if list_model.rowCount() else ""))
        return navigator

    def _distribute_space(self) -> None:
        """Derive the widths of the square views from the available height."""
        sizes = self.rows.sizes()
        fraction = sizes[0] / sum(sizes) if sum(sizes) else 0.58
        history_height = 0 if self.history_bar.isHidden() else self.history_bar.height() + _SPACING
        height = self.height() - history_height - _SPACING
        upper_height, lower_height = (part * height - 2 * _MARGIN for part in (fraction, 1 - fraction))
        side = round(min(max(_LOCALIZER_FRACTION * upper_height, _MIN_NAVIGATOR_WIDTH), 0.17 * self.width()))
        self._navigator.setFixedWidth(_MIN_NAVIGATOR_WIDTH if self._localizer_container.isHidden() else side)
        self._localizer_container.setMaximumHeight(min(side, round(0.6 * upper_height)))
        self._map_container.set_preferred_width(
            min(self.map_panel.get_square_width(round(lower_height)), 0.22 * self.width())
        )
        self.grading_panel.set_note_height(min(max(self.height() // 8 - 44, 48), 80))

    def _on_scan_opened(self) -> None:
        if volume := self._scan_state.volume:
            self._localizer_container.setVisible(volume.localizer is not None)
            self._distribute_space()
            self.bscan.view.setFocus()

    def _toggle_enlarged(self, container: ViewContainer) -> None:
        self.enlarge_view(None if self.enlarged else container)

    def _enlarge_next_view(self) -> None:
        containers = [
            self._bscan_container,
            self._map_container,
            self.figure_panel.en_face_container,
            self._figure_container,
        ]
        self.enlarge_view(get_next_option(self.enlarged, [*containers, self._localizer_container, None]))


def _create_card_row(*contents: QWidget, stretch_index: int) -> QWidget:
    cards = [Card() for _ in contents]
    for card, content in zip(cards, contents, strict=True):
        card.setLayout(create_column(content, margin=_MARGIN))
    row = QWidget()
    row.setLayout(create_row(*cards, spacing=_SPACING, stretch_index=stretch_index))
    return row


def _create_splitter(orientation: Qt.Orientation, weights: dict[QWidget, int]) -> QSplitter:
    splitter = QSplitter(orientation, handleWidth=_SPACING, childrenCollapsible=False)
    for index, part in enumerate(weights):
        splitter.addWidget(part)
        splitter.setStretchFactor(index, 1)
    splitter.setSizes([100 * weight for weight in weights.values()])
    return splitter
