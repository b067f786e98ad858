"""Blocks for a scan's measurements: the thickness map, the tables and the fluid maps."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ubix_engine.anatomy.maps import MapKind
from ubix_viewer.export.report import en_face
from ubix_viewer.export.report.layout import Block, build_row, split_width
from ubix_viewer.export.report.report_data import ReportData
from ubix_viewer.export.report.result_blocks import get_measurement_title
from ubix_viewer.export.report.tables import build_table
from ubix_viewer.export.report.typography import BODY, SMALL
from ubix_viewer.presentation import measurements, quantities
from ubix_viewer.presentation.eye_history import describe_change_basis
from ubix_viewer.presentation.measurement_change import FormattedChange
from ubix_viewer.presentation.quantities import Quantity

_FLUID_MAP_TITLES = {MapKind.INTRARETINAL_FLUID: "IRF", MapKind.SUBRETINAL_FLUID: "SRF"}
_MAX_ROW_COUNT = 13  # as tall as the thickness map
_FLUID_MAP_SIZE = 130.0
_CHANGE_CELL_WIDTH = 48
_COMPACT_MAP_SIZE = 170.0
_MINOR_QUANTITIES = (
    *(quantity for quantity in quantities.DRUSEN_DETAILS if quantity is not quantities.MAX_DRUSEN_HEIGHT),
    quantities.FOVEAL_THICKNESS,
)


@dataclass(frozen=True)
class MeasurementSection:
    """The measurement blocks of page one, and the lesion maps, quantities and scanner's table that they include."""

    blocks: list[Block]
    maps: list[MapKind] = field(default_factory=list)
    quantities: list[Quantity] = field(default_factory=list)
    has_vendor_table: bool = False


def build_measurement_section(data: ReportData, width: float, compact: bool) -> MeasurementSection:
    """Return the thickness map, the measurement table, and a third column.

    The third column has the fluid if there is any, else the scanner's thicknesses, else the first lesion map.
    """
    analysis = data.analysis
    if not analysis.ubix:
        return MeasurementSection(BODY.build_paragraph(measurements.format_measurement_notes(analysis), width))
    selected = measurements.select_quantities(analysis)
    if compact or len(selected) > _MAX_ROW_COUNT:
        selected = [quantity for quantity in selected if quantity not in _MINOR_QUANTITIES]
    map_width, table_width, third_width = split_width(width, 29, 38, 33)
    map_size = _COMPACT_MAP_SIZE if compact else map_width
    lesion_kinds = measurements.select_lesion_maps(analysis)
    map_kinds, vendor_table = [kind for kind in _FLUID_MAP_TITLES if kind in lesion_kinds], []
    if map_kinds:
        third_column = _build_fluid_column(data, map_kinds, third_width)
    elif vendor_table := build_vendor_table(data, third_width):
        third_column = vendor_table
    else:
        map_kinds = lesion_kinds[:1]
        third_column = [build_row((map_size, en_face.build_scan_map(data, kind, map_size))) for kind in map_kinds]
    row = build_row(
        (map_width, [build_row((map_size, en_face.build_scan_map(data, MapKind.THICKNESS, map_size)))]),
        (table_width, _build_main_table(data, selected)),
        (third_width, third_column),
    )
    notes = [measurements.THICKNESS_METHOD, measurements.format_measurement_notes(analysis)]
    if data.changes and data.eye_history:
        notes += ["Change is since the last visit.", describe_change_basis(data.eye_history, analysis)]
    if not analysis.exclusion.usable_mask.all():
        notes.append(f"{analysis.summary}.")
    blocks = [row, Block(2), *SMALL.build_paragraph(" ".join(filter(None, notes)), width)]
    return MeasurementSection(blocks, map_kinds, selected, bool(vendor_table))


def build_quantity_table(data: ReportData, selected: Sequence[Quantity]) -> list[Block]:
    """Return a table of the scan's values of ``selected``."""
    rows = [(quantity.label, quantity.format_measurement(data.analysis.measurements)) for quantity in selected]
    return build_table((get_measurement_title(data), ""), rows, [0])


def build_vendor_table(data: ReportData, width: float) -> list[Block]:
    """Return our ETDRS thicknesses beside the scanner's; no blocks if the file has none."""
    values = data.analysis.measurements
    if not (rows := measurements.get_vendor_rows(values, data.volume)):
        return []
    return [
        *build_table(("ETDRS field, µm", "UBIX", "Scanner"), rows, (52, 52), bold_first=True),
        Block(3),
        *SMALL.build_paragraph(measurements.format_vendor_note(values, data.volume), width),
    ]


def _build_main_table(data: ReportData, selected: Sequence[Quantity]) -> list[Block]:
    """Return the values of ``selected``, and their change since the last visit if there was one."""
    rows = [
        (
            quantity.label,
            quantity.format_measurement(data.analysis.measurements),
            _format_change(data.changes[quantity]) if quantity in data.changes else "",
        )
        for quantity in selected
    ]
    change_title, change_width = ("Change", _CHANGE_CELL_WIDTH) if data.changes else ("", 0)
    return build_table((get_measurement_title(data), "", change_title), rows, (0, change_width), bold_first=True)


def _format_change(change: FormattedChange) -> str:
    return f"~{change.short_text}" if change.is_estimated else change.short_text


def _build_fluid_column(data: ReportData, kinds: Sequence[MapKind], width: float) -> list[Block]:
    """Return the maps of ``kinds`` side by side, above the table of fluid by zone."""
    titles, rows = measurements.get_fluid_zone_table(data.analysis.measurements)
    if len(kinds) == 1:
        size = _FLUID_MAP_SIZE if rows else _COMPACT_MAP_SIZE
        maps = [en_face.build_scan_map(data, kinds[0], size)]
    else:
        size = split_width(width, 1, 1)[0]
        maps = [en_face.build_scan_map(data, kind, size, _FLUID_MAP_TITLES[kind]) for kind in kinds]
    map_row = build_row(*((size, blocks) for blocks in maps))
    return [map_row, Block(3), *build_table(titles, rows, (82, 82))] if rows else [map_row]
