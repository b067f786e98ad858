"""A B-scan view under its eye, its number and its role in the result."""

from PySide6.QtWidgets import QSizePolicy, QWidget

from ubix_viewer.presentation import bscan_labels
from ubix_viewer.qt.views.bscan import BScanView
from ubix_viewer.qt.widgets import ElidedLabel, TextLabel, create_column, create_row
from ubix_viewer.session import ViewerSession

_TOOLBAR_HEIGHT = 23


class BScanPane(QWidget):
    """Shows the cursor's B-scan or, with ``pinned``, the pinned one if any. ``header_layout`` can take a toolbar."""

    def __init__(self, session: ViewerSession, pinned: bool = False) -> None:
        super().__init__()
        self._scan_state, self._pinned = session.scan_state, pinned
        self.view = BScanView(session, pinned)
        self.title_label, self.role_label = TextLabel(role="title"), ElidedLabel(role="warning")
        self.role_label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.title_label.setMinimumHeight(_TOOLBAR_HEIGHT)  # equal with and without a toolbar, for one scale
        self.header_layout = create_row(self.title_label, self.role_label, spacing=10, stretch_index=1)
        self.setLayout(create_column(self.header_layout, self.view, spacing=4, stretch_index=1))
        self._scan_state.changed.connect(self._update_contents)
        session.cursor.moved.connect(self._update_contents)
        self._update_contents()

    def _update_contents(self) -> None:
        volume, analysis, index = self._scan_state.volume, self._scan_state.analysis, self.view.index
        if self._pinned:
            self.setVisible(index is not None)
        title = status = ""
        if volume and index is not None:
            prefix = "Pinned" if self._pinned else "B-scan"
            title = f"{volume.laterality or ''}  {prefix} {index + 1} / {len(volume)}".strip()
            status = bscan_labels.format_bscan_status(analysis, index) if analysis else ""
        self.title_label.setText(title)
        self.role_label.setText(status)
        self.view.setAccessibleDescription(self.view.get_caption())
