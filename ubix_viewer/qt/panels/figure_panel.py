"""The UBIX paper's figure: plots, stage banners and the en face image on one B-scan axis, and the probabilities."""

from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QWidget

from ubix_engine.scan.en_face import Slab
from ubix_viewer.qt.view_container import ViewContainer
from ubix_viewer.qt.views.en_face import EnFaceView, get_aspect_ratio
from ubix_viewer.qt.views.figure import AXIS_HEIGHT, TITLE_HEIGHT, BScanPlots
from ubix_viewer.qt.views.legend import FigureLegend
from ubix_viewer.qt.views.probabilities import ProbabilityBars
from ubix_viewer.qt.widgets import STRETCH, create_column, create_heading_combo_box, create_row
from ubix_viewer.session import ViewerSession

_SLABS = list(Slab)
_MAX_EN_FACE_FRACTION, _PROBABILITIES_FRACTION = 0.36, 0.21  # of the panel's width


class FigurePanel(QWidget):
    def __init__(self, session: ViewerSession) -> None:
        super().__init__()
        self._scan_state, self._display = session.scan_state, session.display
        self.figure, self.en_face = BScanPlots(session), EnFaceView(session)
        self.legend, self.probabilities = FigureLegend(session), ProbabilityBars(session)
        self.en_face.fills_height = True
        self.en_face_container = ViewContainer(self.en_face)
        self._probabilities_container = ViewContainer(self.probabilities)
        titles = ["En face" if slab is Slab.WHOLE else slab for slab in _SLABS]
        self.slab_selector = create_heading_combo_box(
            "En face slab", titles, lambda index: self._display.update_settings(slab=_SLABS[index]), TITLE_HEIGHT
        )
        en_face = create_column(
            create_row(STRETCH, self.slab_selector, STRETCH), self.en_face_container, spacing=0, stretch_index=1
        )
        en_face.addSpacing(AXIS_HEIGHT)
        aligned = create_column(
            create_row(self.figure, en_face, spacing=8, stretch_index=0), self.legend, spacing=0, stretch_index=0
        )
        self.setLayout(create_row(aligned, self._probabilities_container, spacing=14, stretch_index=0))
        self._scan_state.opened.connect(self._distribute_width)
        self._scan_state.changed.connect(self._update_contents)
        self._display.changed.connect(self._update_contents)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._distribute_width()

    def _distribute_width(self) -> None:
        """Give the en face image its true aspect ratio, up to its maximum fraction of the width."""
        height = self.height() - TITLE_HEIGHT - AXIS_HEIGHT - self.legend.height()
        images = self._scan_state.images
        aspect = get_aspect_ratio(images.geometry) if images and images.geometry.is_raster else 1
        self.en_face_container.set_preferred_width(min(height * aspect, _MAX_EN_FACE_FRACTION * self.width()))
        self._probabilities_container.set_preferred_width(_PROBABILITIES_FRACTION * self.width())

    def _update_contents(self) -> None:
        """The slabs depend on the segmentation, so they can be selected only while an analysis is visible."""
        has_analysis = self._scan_state.analysis is not None
        self.slab_selector.setEnabled(has_analysis)
        self.slab_selector.setCurrentIndex(_SLABS.index(self._display.slab) if has_analysis else 0)
