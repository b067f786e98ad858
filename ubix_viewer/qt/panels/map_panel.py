"""The map view with its selector and its colour bar."""

from PySide6.QtWidgets import QWidget

from ubix_engine.anatomy.maps import MapKind
from ubix_viewer.presentation.measurements import get_map_title
from ubix_viewer.qt.views.colour_bar import ColourBar
from ubix_viewer.qt.views.figure import TITLE_HEIGHT
from ubix_viewer.qt.views.map import MapView
from ubix_viewer.qt.widgets import STRETCH, create_column, create_heading_combo_box, create_row
from ubix_viewer.session import ViewerSession

_KINDS = list(MapKind)


class MapPanel(QWidget):
    def __init__(self, session: ViewerSession) -> None:
        super().__init__()
        self._scan_state, self._display = session.scan_state, session.display
        self.view = MapView(session)
        self.colour_bar = ColourBar(
            self.view, self.view.get_colour_scale, self._scan_state.changed, self._display.changed
        )
        self.kind_selector = create_heading_combo_box("Map", map(get_map_title, _KINDS), self._select_map, TITLE_HEIGHT)
        title_row = create_row(STRETCH, self.kind_selector, STRETCH)
        self.setLayout(create_column(title_row, self.view, self.colour_bar, spacing=0, stretch_index=1))
        self._scan_state.changed.connect(self._update_contents)
        self._display.changed.connect(self._update_contents)

    def get_square_width(self, height: int) -> int:
        """Return the width in pixels at which the map is square in a panel of ``height``."""
        return height - TITLE_HEIGHT - self.colour_bar.height()

    def _select_map(self, index: int) -> None:
        self._display.update_settings(map=_KINDS[index])

    def _update_contents(self) -> None:
        self.kind_selector.setEnabled(self._scan_state.analysis is not None)
        self.kind_selector.setCurrentIndex(_KINDS.index(self._display.map))
