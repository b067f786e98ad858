"""The dialog that shows a scan's metadata, and accepts the values that its file lacks."""

from dataclasses import replace
from datetime import date

from PySide6.QtWidgets import QDoubleSpinBox, QLineEdit, QWidget

from ubix_engine.scan.volume import SPACING_LIMITS_UM, Laterality, Patient, Spacing
from ubix_viewer.presentation import scan_metadata
from ubix_viewer.qt.dialogs.base import Dialog, create_form
from ubix_viewer.qt.widgets import TextLabel, create_combo_box
from ubix_viewer.records.scans import Corrections
from ubix_viewer.services.analysis_pipeline import OpenedScan

_EYES: dict[str, Laterality | None] = {"Unknown": None, "OD (right)": "OD", "OS (left)": "OS"}
_HINT = "Values from the file cannot be changed. Values that you enter are stored in the record and marked as entered."
_MIN_DATE = date(1901, 1, 1)


class DetailsDialog(Dialog):
    """Edits ``corrections`` for ``scan``. With ``hide_names``, the patient's identity is neither shown nor changed."""

    def __init__(self, scan: OpenedScan, corrections: Corrections, hide_names: bool, parent: QWidget) -> None:
        self._corrections, self._hide_names = corrections, hide_names
        stated, entered = scan.raw_volume, corrections.patient
        self.name = _create_text_field(stated.patient.name, entered.name)
        self.id = _create_text_field(stated.patient.id, entered.id)
        self.born = _create_date_field(stated.patient.born, entered.born)
        self.acquired = _create_date_field(stated.acquired, corrections.acquired)
        self.eye = create_combo_box("Eye", _EYES)
        self.eye.setEnabled(not stated.laterality)
        self.eye.setCurrentIndex(list(_EYES.values()).index(scan.volume.laterality))
        spacing = stated.spacing if corrections.axes == Corrections().axes else Spacing()
        self.spacing = {
            axis: _create_spacing_field(axis, spacing, corrections.spacing_um.get(axis))
            for axis in scan_metadata.AXIS_LABELS
        }
        self.error_label = TextLabel(role="warning", wrap=True)
        fields: dict[str, QWidget] = {
            "Source": TextLabel(scan.volume.source, wrap=True),
            "Format": TextLabel(stated.format),
            "Size": TextLabel(scan_metadata.format_scan_size(scan.volume)),
            **({} if hide_names else {"Name": self.name, "ID": self.id, "Born": self.born}),
            "Scanned": self.acquired,
            "Eye": self.eye,
            **{f"Spacing, {name}": self.spacing[axis] for axis, name in scan_metadata.AXIS_LABELS.items()},
        }
        content = (create_form(fields), TextLabel(_HINT, "muted", wrap=True), self.error_label)
        super().__init__("Scan details", parent, *content, accept_text="Apply")
        self.error_label.hide()
        self.setMinimumWidth(500)

    def accept(self) -> None:
        try:
            born, acquired = _parse_date_field(self.born), _parse_date_field(self.acquired)
        except ValueError:
            self.error_label.show_text("Enter a date as year, month and day, such as 1950-02-28, from 1901 to today.")
            return
        if born and acquired and born > acquired and (self.born.isEnabled() or self.acquired.isEnabled()):
            self.error_label.show_text("The scan date is before the birth date.")
            return
        super().accept()

    def get_corrections(self) -> Corrections:
        """Return the corrections with the values of the enabled fields."""
        boxes = self.spacing.items()
        patient = Patient(
            _get_entered_text(self.name),
            _get_entered_text(self.id),
            _parse_date_field(self.born) if self.born.isEnabled() else None,
        )
        return replace(
            self._corrections,
            eye=_EYES[self.eye.currentText()] if self.eye.isEnabled() else None,
            spacing_um={axis: box.value() for axis, box in boxes if box.isEnabled() and box.value() > box.minimum()},
            patient=self._corrections.patient if self._hide_names else patient,
            acquired=_parse_date_field(self.acquired) if self.acquired.isEnabled() else None,
        )


def _create_text_field(stated: object, entered: object) -> QLineEdit:
    field = QLineEdit(str(stated or entered or ""), maxLength=200)
    field.setEnabled(not stated)
    return field


def _create_date_field(stated: date | None, entered: date | None) -> QLineEdit:
    field = _create_text_field(stated, entered)
    field.setPlaceholderText("YYYY-MM-DD")
    return field


def _create_spacing_field(axis: str, stated: Spacing, entered: float | None) -> QDoubleSpinBox:
    """Return a spin box whose minimum means "not entered". It is disabled if ``stated`` is exact for ``axis``."""
    stated_um, (low, high) = getattr(stated, axis), SPACING_LIMITS_UM[axis]
    box = QDoubleSpinBox(suffix=" µm", decimals=2, minimum=low - 0.01, maximum=high)
    box.setSpecialValueText(f"About {stated_um:.1f} µm" if stated_um else "Unknown")
    box.setEnabled(not stated.is_exact(axis))
    box.setValue((entered or 0) if box.isEnabled() else stated_um)
    return box


def _get_entered_text(field: QLineEdit) -> str | None:
    return (" ".join(field.text().split()) or None) if field.isEnabled() else None


def _parse_date_field(field: QLineEdit) -> date | None:
    """Return the date in ``field``, or ``None`` if empty. Raise ``ValueError`` if it is invalid or out of range."""
    if not (text := field.text().strip()):
        return None
    day = date.fromisoformat(text)
    if field.isEnabled() and not _MIN_DATE <= day <= date.today():
        raise ValueError(f"the date is not between {_MIN_DATE} and today")
    return day
