"""Draws either visit's fundus image in the geometry of the later scan."""

import numpy as np
from PySide6.QtGui import QPainter, QTransform

from ubix_engine.anatomy.transform import RegistrationBasis, fit_localizer_matrix
from ubix_engine.arrays import Floats, Pixels
from ubix_engine.scan.en_face import Slab
from ubix_viewer.painting import theme
from ubix_viewer.painting.en_face_layout import EnFaceLayout
from ubix_viewer.session import ViewerSession
from ubix_viewer.session.comparison_state import ComparisonState

# Qt puts integer coordinates at pixel corners, and the engine puts them at pixel centres.
_CORNER_TO_CENTRE = np.array([[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]])


def get_slab_pixels(session: ViewerSession) -> Pixels | None:
    """Return the selected (B-scan, A-scan) slab, or the full-depth projection while there is no visible analysis."""
    result, images = session.scan_state.result, session.scan_state.images
    slabs = result.slabs if result else {}
    return slabs.get(session.display.slab, images.en_face) if images else None


def draw_registered_fundus(
    painter: QPainter,
    layout: EnFaceLayout,
    comparison: ComparisonState,
    session: ViewerSession,
    allow_localizer: bool = True,
) -> None:
    """Draw the fundus of ``session`` in ``layout``, which is the later scan's.

    The image is the localizer if the scans were registered on it and no slab is selected, and otherwise the slab.
    """
    transform, volume, pixels = comparison.transform, session.scan_state.volume, get_slab_pixels(session)
    if not (transform and volume) or pixels is None:
        return
    image_to_indices = _CORNER_TO_CENTRE
    prefers_localizer = transform.basis is RegistrationBasis.LOCALIZERS and comparison.display.slab is Slab.WHOLE
    indices_to_localizer = fit_localizer_matrix(volume) if allow_localizer and prefers_localizer else None
    if volume.localizer and indices_to_localizer is not None:
        pixels, image_to_indices = volume.localizer.pixels, np.linalg.inv(indices_to_localizer)
    to_later = transform.index_matrix if session is comparison.earlier else np.eye(3)
    matrix = _fit_layout_matrix(layout) @ to_later @ image_to_indices
    painter.save()
    painter.setTransform(QTransform(*matrix[:2].T.ravel().tolist()), combine=True)
    painter.drawImage(0, 0, theme.create_image(pixels))
    painter.restore()


def _fit_layout_matrix(layout: EnFaceLayout) -> Floats:
    """Return the affine matrix from (A-scan, B-scan, 1) to the painter, exact at three corners of the scan."""
    last_bscan, last_column = (size - 1 for size in layout.geometry.shape)
    origin = layout.to_point(0, 0)
    column_step = (layout.to_point(0, last_column) - origin) / last_column
    bscan_step = (layout.to_point(last_bscan, 0) - origin) / last_bscan
    vectors = column_step, bscan_step, origin
    return np.array([[vector.x() for vector in vectors], [vector.y() for vector in vectors], [0, 0, 1]])
