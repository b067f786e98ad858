"""The header with the patient's identity, the eye and the scan's date."""

from PySide6.QtWidgets import QSizePolicy, QWidget

from ubix_viewer.presentation import scan_metadata
from ubix_viewer.presentation.formatting import SEPARATOR
from ubix_viewer.qt.widgets import ElidedLabel, TextLabel, create_row
from ubix_viewer.session import ViewerSession

_MIN_DETAILS_WIDTH = 200


class PatientHeader(QWidget):
    def __init__(self, session: ViewerSession) -> None:
        super().__init__()
        self._scan_state = session.scan_state
        self.name, self.details = ElidedLabel(role="name"), ElidedLabel(role="muted")
        self.eye, self.synthetic = TextLabel(role="chip"), TextLabel(role="review")
        self.details.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)  # elided before the name
        self.details.setMinimumWidth(_MIN_DETAILS_WIDTH)
        self.setLayout(create_row(self.name, self.eye, self.synthetic, self.details, spacing=10, stretch_index=3))
        self._scan_state.opened.connect(self._update_contents)
        self._update_contents()

    def _update_contents(self) -> None:
        volume = self._scan_state.volume
        self.name.show_text((volume.patient.name or "Name unknown") if volume else "")
        self.eye.show_text(scan_metadata.format_eye(volume) if volume else "")
        self.synthetic.show_text(scan_metadata.SYNTHETIC if volume and volume.synthetic else "")
        self.details.show_text(SEPARATOR.join(scan_metadata.format_header_fields(volume)) if volume else "")
