"""A placeholder that keeps a view's position in a layout while the view is enlarged elsewhere."""

from PySide6.QtCore import QSize
from PySide6.QtWidgets import QWidget

from ubix_viewer.qt.widgets import create_column


class ViewContainer(QWidget):
    def __init__(self, content: QWidget) -> None:
        super().__init__()
        self.content = content
        self._width: int | None = None
        self._layout = create_column(content)
        self.setLayout(self._layout)
        self._layout.setSizeConstraint(self._layout.SizeConstraint.SetNoConstraint)

    def restore_content(self) -> None:
        """Reparent :attr:`content` back into this container."""
        self._layout.addWidget(self.content)

    def set_preferred_width(self, width: float) -> None:
        """Set the size hint and the maximum to ``width`` pixels. Unlike a fixed width, this lets the window shrink."""
        self._width = round(width)
        self.setMaximumWidth(max(self._width, self.content.minimumWidth()))
        self.updateGeometry()

    def sizeHint(self) -> QSize:
        hint = super().sizeHint()
        return QSize(self._width or hint.width(), hint.height())
