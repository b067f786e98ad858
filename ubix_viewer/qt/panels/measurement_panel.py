"""The measurement tables: a summary with the change since the last visit, and the details."""

from collections.abc import Sequence

from PySide6.QtWidgets import QWidget

from ubix_engine import Analysis
from ubix_viewer.presentation import eye_history, measurements, quantities, scan_metadata
from ubix_viewer.presentation.quantities import Quantity
from ubix_viewer.qt.panels.painted_table import PaintedTable, TableRow
from ubix_viewer.qt.widgets import TextLabel, create_column
from ubix_viewer.services.eye_history import EyeHistory

_SUMMARY_KEYS = frozenset(quantity.key for quantity in quantities.SUMMARY_QUANTITIES)


class QuantityTable(PaintedTable):
    """A table of quantities. It has a column of changes if the eye has a previous visit."""

    def __init__(self, title: str) -> None:
        super().__init__(title)
        self._title = title
        self.quantities: Sequence[Quantity] = []

    def get_row(self, quantity: Quantity) -> TableRow:
        return self.rows[self.quantities.index(quantity)]

    def show_quantities(self, selected: Sequence[Quantity], analysis: Analysis, history: EyeHistory | None) -> None:
        self.quantities = selected
        changes = eye_history.format_changes(history, analysis) if history else {}
        previous = history.previous.measurements if history and history.previous else None
        rows = []
        for quantity in selected:
            cells = (quantity.label, quantity.format_measurement(analysis.measurements))
            if previous and (change := changes.get(quantity)):
                tooltip = f"Last visit: {quantity.format_measurement(previous)}. Change: {change.text}."
                rows.append(TableRow((*cells, change.short_text), tooltip, change.is_significant))
            else:
                rows.append(TableRow((*cells, "") if changes else cells))
        self.set_contents((self._title, "", "Change") if changes else (self._title, ""), rows)

    def clear_quantities(self) -> None:
        self.quantities = []
        self.set_contents((), [])


class MeasurementPanel(QWidget):
    """The details. :attr:`summary` is not one of its children, so that the owner can keep it outside a scroll area."""

    def __init__(self) -> None:
        super().__init__()
        self.summary, self.details = QuantityTable("Measurements"), QuantityTable("More measurements")
        self.fluid_zones, self.vendor = PaintedTable("Fluid by zone"), PaintedTable("Scanner's thicknesses")
        self.caveats, self.vendor_note = TextLabel("", "small", wrap=True), TextLabel("", "small", wrap=True)
        self.setLayout(
            create_column(self.fluid_zones, self.details, self.caveats, self.vendor, self.vendor_note, spacing=7)
        )

    def show_measurements(self, analysis: Analysis | None, history: EyeHistory | None) -> None:
        """Show the measurements of a gradable ``analysis``, or clear all tables if it is ``None``."""
        self.setVisible(analysis is not None)
        if not analysis:
            self._clear_tables()
            return
        values, volume = analysis.measurements, analysis.volume
        summary, details = _split_quantities(analysis)
        self.summary.show_quantities(summary, analysis, history)
        self.details.show_quantities(details, analysis, history)
        zone_titles, zone_rows = measurements.get_fluid_zone_table(values)
        self.fluid_zones.set_contents(zone_titles, [TableRow(cells) for cells in zone_rows])
        has_spacing = scan_metadata.has_bscan_scale(volume) and (volume.spacing.between or len(volume) == 1)
        notes = (
            eye_history.describe_change_basis(history, analysis) if history else "",
            measurements.format_measurement_notes(analysis),
            "" if has_spacing else "Enter the spacing under Details.",
            "" if values.fovea.located else "To place it, point at it on the B-scan and press Shift+O.",
        )
        self.caveats.show_text(" ".join(filter(None, notes)))
        vendor_rows = [TableRow(cells) for cells in measurements.get_vendor_rows(values, volume)]
        self.vendor.set_contents(("ETDRS thickness, µm", "UBIX Viewer", "Scanner"), vendor_rows)
        self.vendor_note.show_text(measurements.format_vendor_note(values, volume) if vendor_rows else "")

    def _clear_tables(self) -> None:
        for quantity_table in (self.summary, self.details):
            quantity_table.clear_quantities()
        for table in (self.fluid_zones, self.vendor):
            table.set_contents((), [])
        for label in (self.caveats, self.vendor_note):
            label.show_text("")


def _split_quantities(analysis: Analysis) -> tuple[list[Quantity], list[Quantity]]:
    """Return the summary and the detail quantities. Values that the scan's geometry cannot give are omitted."""
    values, selected = analysis.measurements, measurements.select_quantities(analysis)
    available = [
        quantity
        for quantity in selected
        if quantity.format_measurement(values) != quantities.NOT_MEASURED or quantity is quantities.CENTRAL_THICKNESS
    ]
    if len(available) <= len(_SUMMARY_KEYS):
        return available, []
    summary = [quantity for quantity in available if quantity.key in _SUMMARY_KEYS]
    return summary, [quantity for quantity in available if quantity not in summary]
