"""The dialog for a report's file format, paper size and anonymity."""

from PySide6.QtWidgets import QCheckBox, QFormLayout, QWidget

from ubix_viewer.export.report.batch import ExportOptions
from ubix_viewer.qt.dialogs.base import Dialog
from ubix_viewer.qt.widgets import create_combo_box

_FORMAT_LABELS = {".pdf": "PDF", ".dcm": "DICOM Encapsulated PDF"}


class ExportDialog(Dialog):
    """``paper`` is the initial paper size, "a4" or "letter"."""

    def __init__(self, title: str, paper: str, parent: QWidget) -> None:
        self.file_format = create_combo_box("Format", _FORMAT_LABELS.values())
        self.paper = create_combo_box("Paper", ["A4", "Letter"])
        self.paper.setCurrentIndex(int(paper == "letter"))
        self.anonymous = QCheckBox("Anonymous: omit identifiers and the localizer")
        form = QFormLayout()
        form.addRow("Format", self.file_format)
        form.addRow("Paper", self.paper)
        form.addRow("", self.anonymous)
        super().__init__(title, parent, form, accept_text="Export")

    @property
    def options(self) -> ExportOptions:
        suffix = list(_FORMAT_LABELS)[self.file_format.currentIndex()]
        return ExportOptions(suffix, self.paper.currentText().lower(), self.anonymous.isChecked())
