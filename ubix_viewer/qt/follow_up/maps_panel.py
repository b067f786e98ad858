"""The lower panel of the Compare window: the maps and the table of the selected pair of visits."""

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QButtonGroup, QStackedWidget, QWidget

from ubix_engine.anatomy.maps import MapKind
from ubix_viewer.presentation import visit_labels
from ubix_viewer.qt.follow_up.change_table import ChangeTable
from ubix_viewer.qt.follow_up.flicker import FlickerTimer
from ubix_viewer.qt.follow_up.map_view import ComparisonMapView, MapRole
from ubix_viewer.qt.follow_up.visit_pane import get_pane_title
from ubix_viewer.qt.views.colour_bar import ColourBar
from ubix_viewer.qt.views.localizer import LocalizerView
from ubix_viewer.qt.widgets import (
    STRETCH,
    Card,
    ElidedLabel,
    TextLabel,
    create_button,
    create_column,
    create_heading_combo_box,
    create_row,
)
from ubix_viewer.session import ViewerSession
from ubix_viewer.session.comparison_state import ComparisonState, get_scan

_MAP_KINDS = list(MapKind)
_TITLE_HEIGHT = 18


class ComparisonMapsPanel(Card):
    """``earlier_buttons`` select the visit from which the change is measured; they are hidden with only two visits."""

    double_clicked = Signal()

    def __init__(self, comparison: ComparisonState, flicker: FlickerTimer) -> None:
        super().__init__()
        self._comparison = comparison
        self.shows_localizers = False
        self.views = {role: ComparisonMapView(comparison, flicker, role) for role in MapRole}
        self.change_table, self._period_label = ChangeTable(comparison), ElidedLabel(role="title")
        self.earlier_buttons = QButtonGroup(self)
        self._render_timer = QTimer(self, singleShot=True, interval=1)
        self._kind_selector = create_heading_combo_box(
            "Map", [f"{kind}, change" for kind in _MAP_KINDS], self._select_kind, _TITLE_HEIGHT
        )
        self._visit_columns = {
            role: _VisitMapColumn(comparison, self.views[role]) for role in (MapRole.EARLIER, MapRole.LATER)
        }
        self._build_layout(flicker)
        for view in self.views.values():
            view.double_clicked.connect(self.double_clicked)
        for column in self._visit_columns.values():
            column.double_clicked.connect(self.double_clicked)
        self.earlier_buttons.idClicked.connect(comparison.select_earlier)
        comparison.changed.connect(self._refresh)
        comparison.display.changed.connect(self._show_kind)
        flicker.switched.connect(self.views[MapRole.CHANGE].update_background)
        self._render_timer.timeout.connect(self._render_next_map)
        self._refresh()

    def toggle_localizers(self) -> None:
        self.shows_localizers = not self.shows_localizers
        self._refresh()

    def _build_layout(self, flicker: FlickerTimer) -> None:
        comparison, change_view = self._comparison, self.views[MapRole.CHANGE]
        colour_bar = ColourBar(
            change_view, change_view.get_colour_scale, comparison.changed, comparison.display.changed
        )
        flicker.switched.connect(colour_bar.update)
        kind_row = create_row(STRETCH, self._kind_selector, STRETCH)
        change_column = create_column(kind_row, change_view, colour_bar, spacing=2, stretch_index=1)
        for index in range(len(comparison.sessions) - 1):
            self.earlier_buttons.addButton(button := create_button("Change since", "tool"), index)
            button.setCheckable(True)
            button.setHidden(len(comparison.sessions) == 2)
        period_row = create_row(*self.earlier_buttons.buttons(), spacing=4)
        period_row.addSpacing(6)
        period_row.addWidget(self._period_label, 1)
        table_column = create_column(period_row, self.change_table, spacing=4, stretch_index=1)
        earlier_column, later_column = self._visit_columns.values()
        self._row = create_row(earlier_column, change_column, later_column, table_column, spacing=14, margin=8)
        for index, stretch in enumerate((4, 4, 4, 9)):
            self._row.setStretch(index, stretch)
        self.setLayout(self._row)

    def _refresh(self) -> None:
        comparison = self._comparison
        for column, session in zip(self._visit_columns.values(), (comparison.earlier, comparison.later), strict=True):
            column.show_session(session, self.shows_localizers)
        left_column, right_column = self._visit_columns.values()
        if comparison.display_order[-1] is not comparison.later:
            left_column, right_column = right_column, left_column
        if self._row.indexOf(left_column):
            self._row.removeWidget(right_column)
            self._row.insertWidget(0, left_column, 4)
            self._row.insertWidget(2, right_column, 4)
        for button, session in zip(self.earlier_buttons.buttons(), comparison.sessions, strict=False):
            volume = session.scan_state.volume
            button.setText(
                f"Since {volume.acquired}" if volume and volume.acquired else get_pane_title(comparison, session)
            )
            button.setChecked(session is comparison.earlier)
        earlier, later = get_scan(comparison.earlier), get_scan(comparison.later)
        history = comparison.get_eye_history(comparison.later)
        period = visit_labels.describe_period(earlier, later, history) if earlier and later else ""
        self._period_label.setText("" if comparison.identity_error else period)
        self._render_timer.start()

    def _render_next_map(self) -> None:
        """Render one outdated map for each iteration of the event loop, so that the window stays responsive."""
        if any(view.update_background() for view in self.views.values()):
            self._render_timer.start()

    def _select_kind(self, index: int) -> None:
        self._comparison.display.update_settings(map=_MAP_KINDS[index])

    def _show_kind(self) -> None:
        self._kind_selector.setCurrentIndex(_MAP_KINDS.index(self._comparison.display.map))
        self._render_timer.start()


class _VisitMapColumn(QWidget):
    """One visit's map or localizer, under its title. Localizer views are created when they are first shown."""

    double_clicked = Signal()

    def __init__(self, comparison: ComparisonState, map_view: ComparisonMapView) -> None:
        super().__init__()
        self._comparison, self._map_view = comparison, map_view
        self._title, self._stack = TextLabel(role="small"), QStackedWidget()
        self._localizer_views: dict[ViewerSession, LocalizerView] = {}
        self._colour_bar = ColourBar(
            map_view, map_view.get_colour_scale, comparison.changed, comparison.display.changed
        )
        self._title.setFixedHeight(_TITLE_HEIGHT)
        self._stack.addWidget(map_view)
        title_row = create_row(STRETCH, self._title, STRETCH)
        self.setLayout(create_column(title_row, self._stack, self._colour_bar, spacing=2, stretch_index=1))

    def show_session(self, session: ViewerSession, shows_localizer: bool) -> None:
        if shows_localizer and session not in self._localizer_views:
            view = self._localizer_views[session] = LocalizerView(session)
            view.double_clicked.connect(self.double_clicked)
            self._stack.addWidget(view)
        self._title.setText(get_pane_title(self._comparison, session))
        self._stack.setCurrentWidget(self._localizer_views[session] if shows_localizer else self._map_view)
        self._colour_bar.setVisible(not shows_localizer)
