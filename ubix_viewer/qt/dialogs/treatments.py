"""The dialog for entering an eye's injection, acuity and planned interval."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import date

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QLineEdit, QTreeWidget, QTreeWidgetItem, QWidget

from ubix_engine import UbixError
from ubix_engine.scan.volume import Laterality
from ubix_viewer.presentation import eye_history
from ubix_viewer.presentation.formatting import isolate_bidi
from ubix_viewer.presentation.scan_metadata import EYE_LABELS
from ubix_viewer.qt.dialogs.base import ConfirmationDialog, Dialog, create_form
from ubix_viewer.qt.shell.preferences import Preferences
from ubix_viewer.qt.widgets import STRETCH, TextLabel, create_button, create_combo_box, create_row
from ubix_viewer.records.acuity import AcuityNotation, parse_acuity
from ubix_viewer.records.date_parsing import parse_date
from ubix_viewer.records.scans import Scan
from ubix_viewer.records.treatment_table import parse_interval_weeks
from ubix_viewer.records.treatments import Treatment
from ubix_viewer.services.record_service import RecordService

ACUITY_NOTATIONS = {
    "Not stated": None,
    "logMAR": AcuityNotation.LOGMAR,
    "Decimal": AcuityNotation.DECIMAL,
    "ETDRS letters": AcuityNotation.LETTERS,
}
_COMMON_DRUGS = (
    "Aflibercept",
    "Aflibercept 8 mg",
    "Avacincaptad pegol",
    "Bevacizumab",
    "Brolucizumab",
    "Faricimab",
    "Pegcetacoplan",
    "Ranibizumab",
)
_COLUMN_WIDTHS = {"Date": 100, "Drug": 150, "Acuity": 170, "Planned interval": 110}
_EYES: tuple[Laterality, ...] = ("OD", "OS")


class TreatmentDialog(Dialog):
    """Saves one treatment for the patient of ``scan``. The eye and the date default to the scan's.

    The fields show the entry for the selected eye and date, if there is one, so saving edits that entry.
    """

    def __init__(self, records: RecordService, scan: Scan, parent: QWidget) -> None:
        self._records, self._scan_id = records, scan.id
        self._treatments = records.list_treatments(scan.id)
        self._listed: list[Treatment] = []
        self._loaded: Treatment | None = None
        self._loaded_texts = ("", "", "")
        self._create_fields(scan)
        form = create_form(
            {
                "Acuity": self.acuity,
                "Drug injected": self.drug,
                "Planned interval, weeks": self.interval,
                "Date": self.day,
                "Eye": self.eye,
                "Acuity notation": self.notation,
            }
        )
        self.table = _create_table()
        self.error_label = TextLabel(role="warning", wrap=True)
        self.delete_button = create_button("Delete entry", clicked=self._confirm_deletion)
        table_header = create_row(TextLabel("Recorded for this eye", "title"), STRETCH, self.delete_button)
        title = f"Treatment and acuity: {isolate_bidi(scan.patient.name or scan.patient.id or scan.code)}"
        super().__init__(title, parent, form, self.error_label, table_header, self.table, accept_text="Save")
        self.error_label.hide()
        self.resize(600, 540)
        self.eye.currentIndexChanged.connect(self._fill_table)
        self.day.textChanged.connect(self._load_entry_for_date)
        self.table.itemSelectionChanged.connect(self._load_selected_entry)
        self._fill_table()
        self.acuity.setFocus()

    def accept(self) -> None:
        """Save and close, or show why the entry is invalid."""
        try:
            treatment = self._parse_treatment()
            self._records.save_treatment(self._scan_id, treatment)
            loaded = self._loaded
            if loaded and loaded.key != treatment.key and (loaded.eye, loaded.day) == (treatment.eye, treatment.day):
                self._records.delete_treatment(self._scan_id, loaded)  # its drug was changed
        except UbixError as error:
            self.error_label.show_text(str(error))
            return
        Preferences().setValue("acuity_notation", self.notation.currentText())
        super().accept()

    def _create_fields(self, scan: Scan) -> None:
        self.acuity = QLineEdit(placeholderText="6/12, 20/40, 70 letters, 0.3 logMAR, CF", maxLength=40)
        self.drug = QComboBox(editable=True, insertPolicy=QComboBox.InsertPolicy.NoInsert)
        self.drug.addItems(_list_drugs(reversed(self._treatments)))
        self.drug.setCurrentIndex(-1)
        if line_edit := self.drug.lineEdit():
            line_edit.setPlaceholderText("No injection")
            line_edit.setMaxLength(200)
        self.interval = QLineEdit(maxLength=20)
        self.day = QLineEdit(str(scan.acquired or date.today()), placeholderText="YYYY-MM-DD", maxLength=20)
        self.eye = create_combo_box("Eye", [EYE_LABELS[eye] for eye in _EYES])
        self.eye.setCurrentIndex(_EYES.index(scan.eye) if scan.eye else -1)
        self.notation = create_combo_box("Acuity notation", ACUITY_NOTATIONS)
        self.notation.setCurrentText(str(Preferences().value("acuity_notation", "")))

    def _get_eye(self) -> Laterality | None:
        return _EYES[self.eye.currentIndex()] if self.eye.currentIndex() >= 0 else None

    def _get_texts(self) -> tuple[str, str, str]:
        return self.acuity.text().strip(), " ".join(self.drug.currentText().split()), self.interval.text().strip()

    def _parse_treatment(self) -> Treatment:
        """Return the entered treatment, or raise :class:`UbixError` naming the invalid field."""
        acuity_text, drug, interval_text = self._get_texts()
        if not (eye := self._get_eye()):
            raise UbixError("Choose the eye: the scan does not state it.")
        day, interval_weeks = parse_date(self.day.text()), parse_interval_weeks(interval_text)
        acuity = parse_acuity(acuity_text, ACUITY_NOTATIONS[self.notation.currentText()]) if acuity_text else None
        treatment = Treatment(eye, day, drug, acuity, interval_weeks)
        existing = next((other for other in self._treatments if other.key == treatment.key), None)
        if existing and existing != self._loaded:  # its values were not displayed, so an empty field must not clear one
            interval_weeks = interval_weeks or existing.interval_weeks
            return replace(treatment, acuity=acuity or existing.acuity, interval_weeks=interval_weeks)
        return treatment

    def _fill_table(self) -> None:
        self.table.clear()
        self._listed = [treatment for treatment in reversed(self._treatments) if treatment.eye == self._get_eye()]
        for treatment in self._listed:
            acuity, interval = eye_history.format_acuity(treatment), eye_history.format_planned_interval(treatment)
            QTreeWidgetItem(self.table, [str(treatment.day), treatment.drug, acuity, interval])
        self._load_entry_for_date()

    def _load_entry_for_date(self) -> None:
        """Show the entry for the selected eye and date, unless the user has typed in the fields."""
        if self._get_texts() == self._loaded_texts:
            day_text = self.day.text().strip()
            self._load_entry(next((treatment for treatment in self._listed if str(treatment.day) == day_text), None))

    def _load_selected_entry(self) -> None:
        for item in self.table.selectedItems():
            treatment = self._listed[self.table.indexOfTopLevelItem(item)]
            self.day.setText(str(treatment.day))
            self._load_entry(treatment)

    def _load_entry(self, treatment: Treatment | None) -> None:
        self._loaded = treatment
        self.acuity.setText(treatment.acuity.text if treatment and treatment.acuity else "")
        self.drug.setEditText(treatment.drug if treatment else "")
        self.interval.setText(f"{treatment.interval_weeks:g}" if treatment and treatment.interval_weeks else "")
        self._loaded_texts = self._get_texts()
        self.delete_button.setEnabled(treatment is not None)

    def _confirm_deletion(self) -> None:
        if treatment := self._loaded:
            question = f"Delete the entry of {treatment.day} for {EYE_LABELS[treatment.eye]}?"
            ConfirmationDialog("Delete", question, self, lambda: self._delete_entry(treatment)).open()

    def _delete_entry(self, treatment: Treatment) -> None:
        self._records.delete_treatment(self._scan_id, treatment)
        self._treatments = [other for other in self._treatments if other != treatment]
        self._load_entry(None)
        self._fill_table()


def _list_drugs(recent_treatments: Iterable[Treatment]) -> list[str]:
    """Return the patient's drugs followed by the common ones, so that the last drug completes first."""
    used_drugs = (treatment.drug for treatment in recent_treatments if treatment.is_injection)
    drugs_by_folded_name: dict[str, str] = {}
    for drug in (*used_drugs, *_COMMON_DRUGS):
        drugs_by_folded_name.setdefault(drug.casefold(), drug)
    return list(drugs_by_folded_name.values())


def _create_table() -> QTreeWidget:
    table = QTreeWidget()
    table.setAccessibleName("Recorded treatments")
    table.setRootIsDecorated(False)
    table.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    table.setHeaderLabels(list(_COLUMN_WIDTHS))
    for index, width in enumerate(_COLUMN_WIDTHS.values()):
        table.setColumnWidth(index, width)
    return table
