"""Base classes for dialogs. They are shown with ``open()`` and never block the event loop."""

import re
from collections.abc import Callable, Mapping

from PySide6.QtCore import Qt
from PySide6.QtGui import QTextCursor
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QFormLayout, QLayout, QTextBrowser, QWidget

from ubix_viewer.qt.widgets import TextLabel, create_column


class Dialog(QDialog):
    """A column of ``content`` above the buttons. With ``accept_text``, it has an accept button, :attr:`ok`."""

    def __init__(
        self, title: str, parent: QWidget, *content: QWidget | QLayout, accept_text: str = "", reject_text: str = ""
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        buttons = QDialogButtonBox()
        reject_text = reject_text or ("Cancel" if accept_text else "Close")
        self.cancel = buttons.addButton(reject_text, QDialogButtonBox.ButtonRole.RejectRole)
        if accept_text:
            self.ok = buttons.addButton(accept_text, QDialogButtonBox.ButtonRole.AcceptRole)
            self.ok.setProperty("role", "primary")
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        self.setLayout(create_column(*content, buttons, spacing=12, margin=14))


class ConfirmationDialog(Dialog):
    """Calls ``on_accepted`` if the user confirms ``question``. Enter cancels."""

    def __init__(self, accept_text: str, question: str, parent: QWidget, on_accepted: Callable[[], None]) -> None:
        self.question = TextLabel(question, wrap=True)
        self.question.setMinimumWidth(420)
        super().__init__(accept_text, parent, self.question, accept_text=accept_text)
        self.cancel.setDefault(True)
        self.cancel.setFocus()
        self.accepted.connect(on_accepted)


class MarkdownDialog(Dialog):
    """Displays ``markdown`` that is installed with the application."""

    def __init__(self, title: str, markdown: str, parent: QWidget) -> None:
        self.text = QTextBrowser(openLinks=False)
        self.text.setAccessibleName(title)
        # The link targets are not installed, so images are removed and links are replaced by their text.
        self.text.setMarkdown(re.sub(r"!\[.*?\]\(.*?\)|\[([^]]*)\]\(.*?\)", r"\1", markdown))
        block = self.text.document().begin()
        while (block := block.next()).isValid():
            if (style := block.blockFormat()).headingLevel():
                style.setTopMargin(20)
                style.setBottomMargin(6)
                QTextCursor(block).setBlockFormat(style)
        super().__init__(title, parent, self.text)
        self.resize(860, 640)


def create_form(fields: Mapping[str, QWidget]) -> QFormLayout:
    """Return a form layout of ``fields``. Each key is the field's label and its accessible name."""
    layout = QFormLayout()
    for name, field in fields.items():
        field.setAccessibleName(name)
        layout.addRow(name, field)
    return layout
