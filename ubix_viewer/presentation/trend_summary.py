"""The text that accompanies an eye's trend charts: atrophy growth, notes and the table of visits."""

from datetime import date
from typing import NamedTuple

from ubix_engine.anatomy.change import compute_area_growth, compute_atrophy_growth
from ubix_engine.anatomy.measurements import Measurements
from ubix_engine.text import format_count
from ubix_viewer.presentation import quantities
from ubix_viewer.presentation.eye_history import format_acuity, format_planned_interval
from ubix_viewer.presentation.formatting import format_list, isolate_bidi
from ubix_viewer.presentation.measurement_change import (
    NOT_MEASURED_CHANGE,
    REPEATABILITY_NOTE,
    format_atrophy_growth,
    format_change,
    has_same_scan_area,
    is_assessable,
)
from ubix_viewer.presentation.quantities import ATROPHY_AREA, Quantity
from ubix_viewer.presentation.trends import (
    ACUITY_KEY,
    TrendFigure,
    TrendGroup,
    build_injection_marks,
    build_trend_figure,
    find_discontinuities,
    format_trend_date,
    get_date_range,
    list_trend_groups,
)
from ubix_viewer.services.timeline import Timeline

_TABLE_QUANTITIES = {
    "IRF": quantities.INTRARETINAL_FLUID,
    "SRF": quantities.SUBRETINAL_FLUID,
    "PED": quantities.PED_VOLUME,
    "Central thickness": quantities.CENTRAL_THICKNESS,
}


class TreatmentCells(NamedTuple):
    """The treatments of one date. ``interval`` is the time since the previous injection."""

    drugs: str = ""
    interval: str = ""
    planned_interval: str = ""
    acuity: str = ""


def list_growth_visits(timeline: Timeline) -> list[tuple[date, Measurements]]:
    """Return the visits from which atrophy growth is computed.

    They have a measured area, and the model version and scan area of the last such visit. Visits before the onset of
    atrophy are omitted, as they would lower the rate.
    """
    visits = [visit for visit in timeline.iterate_measured_visits() if visit[1].atrophy.area_mm2 is not None]
    if not visits:
        return []
    _, last_values, last_entry = visits[-1]
    comparable = [
        (visit_date, values)
        for visit_date, values, entry in visits
        if entry.model_version == last_entry.model_version and has_same_scan_area(values, last_values)
    ]
    onset_index = next((index for index, (_, values) in enumerate(comparable) if values.atrophy.area_mm2), None)
    return [] if onset_index is None else comparable[onset_index:]


def describe_atrophy_growth(timeline: Timeline) -> str:
    """Return the least-squares growth rates over :func:`list_growth_visits`, or "" for an eye without atrophy."""
    if not (visits := list_growth_visits(timeline)):
        return ""
    areas = [(visit_date, values.atrophy.area_mm2) for visit_date, values in visits]
    area_change = format_change(ATROPHY_AREA, visits[0][1], visits[-1][1]) if len(visits) > 1 else NOT_MEASURED_CHANGE
    return format_atrophy_growth(compute_area_growth(areas), compute_atrophy_growth(areas), area_change)


def list_trend_notes(timeline: Timeline, figure: TrendFigure | None = None) -> list[str]:
    """Return the footnotes of a printed ``figure``, by default that of :func:`list_trend_groups`."""
    figure = figure or build_trend_figure(timeline, list_trend_groups(timeline))
    return [*explain_figure(timeline, figure), *([REPEATABILITY_NOTE] if len(timeline.visits) > 1 else [])]


def explain_figure(timeline: Timeline, figure: TrendFigure) -> list[str]:
    """Explain the marks in ``figure``, and count the scans that it omits."""
    if timeline.eye is None:
        return ["To plot a scan, open it and enter its eye under Details."]
    series = [series for chart in figure.charts for series in chart.series if series.key != ACUITY_KEY]
    points = [point for each in series for point in each.points]
    causes = dict.fromkeys(cause for causes in find_discontinuities(timeline).values() for cause in causes)
    undated_count = sum(entry.scan_date is None for entry in timeline.entries)
    masked_count = sum(entry.view.is_masked for entry in timeline.entries)
    notes = {
        "Hatched: not assessable.": any(point.value is None for point in points),
        "Hollow point: estimated spacing or partly measured scan.": any(point.is_approximate for point in points),
        f"Dashed line: the {format_list(list(causes))} changed, which affects the values.": causes,
        "EZ loss is unvalidated.": figure.get_points(quantities.EZ_LOSS_AREA.key),
        f"Not plotted: {format_count(undated_count, 'scan')} without a date.": undated_count,
        f"Hidden until you grade: {format_count(masked_count, 'scan')}.": masked_count,
    }
    return [note for note, applies in notes.items() if applies]


def build_visit_table(timeline: Timeline, relative_dates: bool = False) -> list[tuple[str, ...]]:
    """Return a header row, and one row for each date with a scan or a treatment, newest first."""
    columns = dict(_TABLE_QUANTITIES)
    if TrendGroup.ATROPHY in list_trend_groups(timeline):
        columns["GA area"] = ATROPHY_AREA
    start_date, _ = get_date_range(timeline)
    treatment_cells = build_treatment_cells(timeline)
    rows = [("Date", "Injection", "Interval", "Planned", "Acuity", *columns)]
    for visit_date in sorted({*timeline.visits, *treatment_cells}, reverse=True):
        values = entry.measurements if (entry := timeline.visits.get(visit_date)) else None
        rows.append(
            (
                format_trend_date(visit_date, start_date, relative_dates),
                *treatment_cells.get(visit_date, TreatmentCells()),
                *(_format_table_cell(quantity, values) for quantity in columns.values()),
            )
        )
    return rows


def build_treatment_cells(timeline: Timeline) -> dict[date, TreatmentCells]:
    marks = {mark.injection_date: mark for mark in build_injection_marks(timeline)}
    planned = {each.day: format_planned_interval(each) for each in timeline.treatments if each.interval_weeks}
    acuities = {each.day: format_acuity(each) for each in timeline.treatments if each.acuity}
    cells = {}
    for day in dict.fromkeys(treatment.day for treatment in timeline.treatments):
        mark = marks.get(day)
        drugs = isolate_bidi(mark.drug) if mark else ""
        interval = format_count(mark.interval_weeks, "week") if mark and mark.interval_weeks is not None else ""
        cells[day] = TreatmentCells(drugs, interval, planned.get(day, ""), acuities.get(day, ""))
    return cells


def _format_table_cell(quantity: Quantity, values: Measurements | None) -> str:
    """Format ``quantity`` for a narrow column, with a dash for a value that was not measured."""
    if values is None:
        return ""
    if not is_assessable(quantity, values):
        return quantities.NOT_ASSESSABLE
    return quantities.NO_NUMBER if quantity.get_value(values) is None else quantity.format_measurement(values)
