"""The dialog that links a de-identified copy to the recorded scan with equal pixels."""

from collections.abc import Sequence

from PySide6.QtWidgets import QListWidget, QWidget

from ubix_viewer.presentation.formatting import SEPARATOR, isolate_bidi
from ubix_viewer.presentation.scan_metadata import EYE_LABELS
from ubix_viewer.qt.dialogs.base import Dialog
from ubix_viewer.qt.widgets import TextLabel
from ubix_viewer.records.scans import Scan

_EXPLANATION = (
    "These recorded scans have the same pixels as the open file. Linking makes the file a copy of the one you select. "
    "They then share gradings, notes and treatments, which also appear in the copy's reports. This cannot be undone."
)


class LinkCopyDialog(Dialog):
    """Nothing is selected initially, so that Enter cannot link a scan by accident."""

    def __init__(self, candidates: Sequence[Scan], parent: QWidget) -> None:
        self._candidates = candidates
        self.list = QListWidget()
        self.list.setAccessibleName("Recorded scans")
        self.list.addItems([_describe_scan(scan) for scan in candidates])
        explanation = TextLabel(_EXPLANATION, wrap=True)
        super().__init__("Link to a recorded scan", parent, explanation, self.list, accept_text="Link")
        self.ok.setEnabled(False)
        self.list.itemSelectionChanged.connect(lambda: self.ok.setEnabled(bool(self.list.selectedItems())))
        self.resize(620, 300)

    @property
    def selected_scan(self) -> Scan:
        return self._candidates[self.list.currentRow()]


def _describe_scan(scan: Scan) -> str:
    patient = scan.patient
    fields = (
        isolate_bidi(patient.name or "Name unknown"),
        patient.id and f"ID {isolate_bidi(patient.id)}",
        patient.born and f"Born {patient.born}",
        EYE_LABELS[scan.eye],
        scan.acquired and f"Scanned {scan.acquired}",
    )
    return f"{SEPARATOR.join(str(field) for field in fields if field)}\n{isolate_bidi(scan.source)}"
