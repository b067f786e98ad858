"""Confirmation and error dialogs of background transfers."""

from PySide6.QtWidgets import QCheckBox, QFormLayout, QWidget

from ubix_viewer.presentation.pacs import list_identities
from ubix_viewer.qt.dialogs.base import Dialog
from ubix_viewer.qt.widgets import TextLabel
from ubix_viewer.services.pacs.send import UnconfirmedIdentityError


class IdentityConfirmationDialog(Dialog):
    """Asks whether to send a report under an identity that the PACS did not confirm.

    It opens asynchronously, so it needs a checkbox: an unrelated Enter must not accept it.
    """

    def __init__(self, error: UnconfirmedIdentityError, parent: QWidget) -> None:
        form = QFormLayout(horizontalSpacing=14)
        for heading, person in list_identities(error):
            form.addRow(TextLabel(heading, "muted"), TextLabel(person, "title", wrap=True))
        self.checked = QCheckBox("I have checked that the report belongs under this identity")
        reason = TextLabel(f"{error} A report that has been sent cannot be recalled.", "warning", wrap=True)
        super().__init__("Send under this identity?", parent, reason, form, self.checked, accept_text="Send")
        self.ok.setEnabled(False)
        self.checked.toggled.connect(self.ok.setEnabled)
        self.setMinimumWidth(560)


class TransferErrorDialog(Dialog):
    def __init__(self, message: str, parent: QWidget) -> None:
        self.message = TextLabel(message, wrap=True)
        super().__init__("The transfer failed", parent, self.message)
        self.setMinimumWidth(560)
