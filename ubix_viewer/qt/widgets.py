"""Shared basic widgets and layout helpers."""

import html
from collections.abc import Callable, Iterable

from psygnal import SignalInstance
from PySide6.QtCore import QEvent, QObject, QSize, Qt, Signal
from PySide6.QtGui import QAction, QMouseEvent, QPainter, QPaintEvent, QWheelEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QMenu,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from ubix_viewer.presentation.formatting import prevent_line_breaks

STRETCH = None
_ARROW_WIDTH = 32


class TextLabel(QLabel):
    """A label that never interprets its text as markup. ``role`` selects a rule of the style sheet."""

    def __init__(self, text: str = "", role: str = "", wrap: bool = False) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setWordWrap(wrap)
        self.setProperty("role", role)
        self.setText(text)

    def show_text(self, text: str, role: str | None = None) -> None:
        """Set ``text`` and, if given, ``role``. The label is hidden while ``text`` is empty."""
        self.setText(text)
        self.setVisible(bool(text))
        if role is not None:
            set_role(self, role)


class ElidedLabel(TextLabel):
    """A single-line label that elides its text instead of widening the window. The tooltip then has the full text."""

    def minimumSizeHint(self) -> QSize:
        return QSize(24, super().minimumSizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        area = self.contentsRect()
        text = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideRight, area.width() + 2)
        self.setToolTip("" if text == self.text() else format_tooltip(self.text()))
        with QPainter(self) as painter:
            painter.drawText(area.adjusted(0, 0, 2, 0), self.alignment(), text)


class ParagraphLabel(TextLabel):
    """A label of escaped, spaced paragraphs that does not break a line inside a term such as "B-scans 8-14"."""

    def __init__(self, role: str = "") -> None:
        super().__init__(role=role, wrap=True)
        self.setTextFormat(Qt.TextFormat.RichText)
        self.paragraphs: list[str] = []

    def set_paragraphs(self, *paragraphs: str) -> None:
        """Show the non-empty ``paragraphs``, or hide the label if there are none."""
        self.paragraphs = [paragraph for paragraph in paragraphs if paragraph]
        escaped = (html.escape(prevent_line_breaks(paragraph)) for paragraph in self.paragraphs)
        self.show_text("".join(f'<p style="margin: 4px 0">{paragraph}</p>' for paragraph in escaped))
        self.setAccessibleName(" ".join(self.paragraphs))


class Card(QFrame):
    """A panel with a rounded background."""

    def __init__(self) -> None:
        super().__init__()
        self.setProperty("role", "card")


class WheelStepFilter(QObject):
    """Calls ``step_up`` with the number of wheel notches over ``viewport``. Events with Ctrl pass through."""

    def __init__(self, viewport: QWidget, step_up: Callable[[int], None]) -> None:
        super().__init__(viewport)
        self._step_up, self._wheel_delta = step_up, 0
        viewport.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if not isinstance(event, QWheelEvent) or event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            return False
        self._wheel_delta += event.angleDelta().y()
        if notches := int(self._wheel_delta / 120):
            self._wheel_delta -= 120 * notches
            self._step_up(notches)
        return True


class VolumeView(QWidget):
    """The base class of the views of a scan. The wheel calls ``step_up``; a double click emits ``double_clicked``."""

    double_clicked = Signal()

    def __init__(self, name: str, step_up: Callable[[int], None]) -> None:
        super().__init__()
        self.setAccessibleName(name)
        WheelStepFilter(self, step_up)

    def repaint_on(self, *signals: SignalInstance) -> None:
        """Schedule a repaint whenever one of ``signals`` is emitted."""
        for signal in signals:
            signal.connect(self.request_repaint)

    def request_repaint(self) -> None:
        self.update()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.double_clicked.emit()


def set_role(widget: QWidget, role: str) -> None:
    """Set the ``role`` property that the style sheet selects on, and restyle ``widget``."""
    if role != widget.property("role"):
        widget.setProperty("role", role)
        widget.style().unpolish(widget)
        widget.style().polish(widget)


def escape_mnemonics(text: str) -> str:
    """Escape the ampersands in ``text``, which a button or a menu would treat as mnemonic markers."""
    return text.replace("&", "&&")


def format_tooltip(*lines: str) -> str:
    """Return the non-empty ``lines`` as escaped HTML paragraphs, because Qt renders a tooltip as rich text."""
    return "".join(f"<p>{html.escape(line)}</p>" for line in lines if line)


def create_row(
    *items: QWidget | QLayout | None, spacing: int = 8, margin: int = 0, stretch_index: int | None = None
) -> QHBoxLayout:
    """Return a horizontal layout of ``items``. The one at ``stretch_index`` and each ``STRETCH`` expand."""
    return _populate_layout(QHBoxLayout(), items, spacing, margin, stretch_index)


def create_column(
    *items: QWidget | QLayout | None, spacing: int = 6, margin: int = 0, stretch_index: int | None = None
) -> QVBoxLayout:
    """Return a vertical layout of ``items``. See :func:`create_row`."""
    return _populate_layout(QVBoxLayout(), items, spacing, margin, stretch_index)


def create_action_button(action: QAction, role: str = "") -> QToolButton:
    """Return a button that triggers ``action`` and mirrors its state."""
    button = create_button(action.text().rstrip("…"), role)
    button.setDefaultAction(action)
    return button


def create_button(name: str, role: str = "", clicked: Callable[[], object] | None = None) -> QToolButton:
    """Return a button that Tab can focus. A click does not take the focus from the B-scan view."""
    button = QToolButton()
    button.setText(escape_mnemonics(name))
    button.setAccessibleName(name)
    button.setProperty("role", role)
    button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    if clicked:
        button.clicked.connect(lambda: clicked())
    return button


def create_menu_button(name: str, actions: Iterable[QAction], role: str = "tool") -> QToolButton:
    """Return a button that opens a menu of ``actions``."""
    button = create_button(name, role)
    button.setMenu(menu := QMenu(button))
    button.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
    menu.addActions(list(actions))
    return button


def create_heading_combo_box(
    name: str, options: Iterable[str], on_activated: Callable[[int], object], height: int
) -> QComboBox:
    """Return a combo box styled as a view's title, ``height`` pixels high and as wide as its current text."""
    box = create_combo_box(name, options, on_activated)
    box.setProperty("role", "heading")

    def fit_width() -> None:
        box.setFixedSize(box.fontMetrics().horizontalAdvance(box.currentText()) + _ARROW_WIDTH, height)

    box.currentIndexChanged.connect(fit_width)
    fit_width()
    return box


def create_combo_box(
    name: str, options: Iterable[str], on_activated: Callable[[int], object] | None = None
) -> QComboBox:
    """Return a combo box that ignores the wheel. ``on_activated`` receives the index of each user selection."""
    box = _ComboBox()
    box.setToolTip(name)
    box.setAccessibleName(name)
    box.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
    box.addItems(list(options))
    if on_activated:
        box.activated.connect(on_activated)
    return box


class _ComboBox(QComboBox):
    def showPopup(self) -> None:
        self.view().setMinimumWidth(self.view().sizeHintForColumn(0) + 24)
        super().showPopup()

    def wheelEvent(self, event: QWheelEvent) -> None:
        """Ignore the wheel, so that scrolling through B-scans cannot change the selection."""
        event.ignore()


def _populate_layout[Box: QBoxLayout](
    box: Box, items: Iterable[QWidget | QLayout | None], spacing: int, margin: int, stretch_index: int | None
) -> Box:
    box.setSpacing(spacing)
    box.setContentsMargins(margin, margin, margin, margin)
    for index, item in enumerate(items):
        if item is STRETCH:
            box.addStretch(1)
        elif isinstance(item, QLayout):
            box.addLayout(item, int(index == stretch_index))
        else:
            box.addWidget(item, int(index == stretch_index))
    return box
