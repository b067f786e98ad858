"""The data of an eye's trend charts, independent of how they are drawn."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import date
from enum import StrEnum
from itertools import pairwise

from ubix_viewer.presentation import quantities
from ubix_viewer.presentation.eye_history import format_acuity, format_acuity_change
from ubix_viewer.presentation.measurement_change import (
    ChangeCode,
    format_unregistered_change,
    has_same_scan_area,
    is_assessable,
)
from ubix_viewer.presentation.quantities import Quantity
from ubix_viewer.services.timeline import Timeline

ACUITY_KEY = "acuity"
_MIN_COVERAGE = 0.9


class TrendGroup(StrEnum):
    EXUDATION = "Fluid and thickness"
    ATROPHY = "Atrophy and drusen"


@dataclass(frozen=True)
class TrendPoint:
    """One visit's value.

    Attributes
    ----------
    value
        ``None`` if it is not assessable, or for an acuity without a letter score, such as "CF".
    text, change_text
        The formatted value, and its change since the previous point.
    change_code
        ``None`` for the first point, and for an acuity.
    is_approximate
        Whether a pixel spacing is estimated, or only part of the scan was measured.
    """

    visit_date: date
    value: float | None
    text: str
    change_text: str = ""
    change_code: ChangeCode | None = None
    is_approximate: bool = False


@dataclass(frozen=True)
class TrendSeries:
    """``key`` is a :attr:`Quantity.key` or ``ACUITY_KEY``. ``label`` is empty for the only series of a chart."""

    key: str
    label: str
    points: tuple[TrendPoint, ...]


@dataclass(frozen=True)
class TrendChart:
    """The value axis spans at least ``min_span``, so that measurement noise is not magnified."""

    title: str
    min_span: float
    starts_at_zero: bool
    series: tuple[TrendSeries, ...]


@dataclass(frozen=True)
class InjectionMark:
    """``interval_weeks`` is the time since the previous injection, or ``None`` for the first."""

    injection_date: date
    drug: str
    interval_weeks: int | None


@dataclass(frozen=True)
class TrendFigure:
    """Charts that share one time axis.

    Attributes
    ----------
    discontinuities
        The visits at which the scanner, the scan area or the model version changed.
    relative_dates
        Whether dates are shown as weeks since the start of ``date_range``, as in an anonymous report.
    """

    charts: tuple[TrendChart, ...]
    injections: tuple[InjectionMark, ...]
    discontinuities: tuple[date, ...]
    date_range: tuple[date, date]
    relative_dates: bool = False

    @property
    def visit_dates(self) -> list[date]:
        """The dates of all points, in order."""
        return sorted({point.visit_date for chart in self.charts for each in chart.series for point in each.points})

    def get_points(self, key: str) -> tuple[TrendPoint, ...]:
        return next((series.points for chart in self.charts for series in chart.series if series.key == key), ())


@dataclass(frozen=True)
class _ChartSpec:
    title: str
    min_span: float
    series: dict[str, Quantity]
    starts_at_zero: bool = True


_CHART_SPECS = {
    TrendGroup.EXUDATION: (
        _ChartSpec("Fluid, nL", 20, {"IRF": quantities.INTRARETINAL_FLUID, "SRF": quantities.SUBRETINAL_FLUID}),
        _ChartSpec("PED volume, nL", 50, {"": quantities.PED_VOLUME}),
        _ChartSpec("Central thickness, µm", 80, {"": quantities.CENTRAL_THICKNESS}, starts_at_zero=False),
    ),
    TrendGroup.ATROPHY: (
        _ChartSpec("Area, mm²", 1, {"GA": quantities.ATROPHY_AREA, "EZ loss": quantities.EZ_LOSS_AREA}),
        _ChartSpec("GA to fovea, µm", 500, {"": quantities.ATROPHY_DISTANCE}),
        _ChartSpec("Drusen volume, mm³", 0.04, {"": quantities.DRUSEN_VOLUME}),
    ),
}
_MIN_ACUITY_SPAN = 20


def list_trend_groups(timeline: Timeline) -> list[TrendGroup]:
    """Return the groups to print: ``ATROPHY`` only if a visit shows atrophy."""
    visits = timeline.iterate_measured_visits()
    has_atrophy = any(values.atrophy.area_mm2 for _, values, _ in visits)
    return list(TrendGroup) if has_atrophy else [TrendGroup.EXUDATION]


def select_default_group(timeline: Timeline) -> TrendGroup:
    """Return ``ATROPHY`` for an eye with atrophy, no fluid at its latest visit and no known MNV; else ``EXUDATION``."""
    visits = [values for _, values, _ in timeline.iterate_measured_visits()]
    has_fluid = any(values.fluid.intraretinal_nl or values.fluid.subretinal_nl for values in visits[-1:])
    has_atrophy = any(values.atrophy.area_mm2 for values in visits)
    is_exudative = has_fluid or timeline.find_neovascular_grade()
    return TrendGroup.ATROPHY if has_atrophy and not is_exudative else TrendGroup.EXUDATION


def build_trend_figure(timeline: Timeline, groups: Iterable[TrendGroup], relative_dates: bool = False) -> TrendFigure:
    """Build the charts of ``groups``, followed by the acuity chart if an acuity is on record."""
    charts = [
        TrendChart(
            spec.title,
            spec.min_span,
            spec.starts_at_zero,
            tuple(
                TrendSeries(quantity.key, label, tuple(_iterate_points(timeline, quantity)))
                for label, quantity in spec.series.items()
            ),
        )
        for group in groups
        for spec in _CHART_SPECS[group]
    ]
    if acuity_points := _build_acuity_points(timeline):
        charts.append(
            TrendChart("Acuity, letters", _MIN_ACUITY_SPAN, False, (TrendSeries(ACUITY_KEY, "", acuity_points),))
        )
    return TrendFigure(
        tuple(charts),
        build_injection_marks(timeline),
        tuple(find_discontinuities(timeline)),
        get_date_range(timeline),
        relative_dates,
    )


def build_injection_marks(timeline: Timeline) -> tuple[InjectionMark, ...]:
    """Return one mark for each date with an injection. Several drugs on one date are joined by "+"."""
    drugs: dict[date, list[str]] = {}
    for injection in timeline.injections:
        drugs.setdefault(injection.day, []).append(injection.drug)
    intervals = {later: round((later - earlier).days / 7) for earlier, later in pairwise(drugs)}
    return tuple(InjectionMark(day, " + ".join(names), intervals.get(day)) for day, names in drugs.items())


def find_discontinuities(timeline: Timeline) -> dict[date, list[str]]:
    """Map each visit's date to what changed since the previous measured visit: "scanner", "scan area" or "model"."""
    discontinuities, scanner = {}, None
    for (_, earlier, earlier_entry), (visit_date, later, entry) in pairwise(timeline.iterate_measured_visits()):
        scanner = earlier_entry.scan.scanner or scanner
        changes = {
            "scanner": scanner and entry.scan.scanner and scanner != entry.scan.scanner,
            "scan area": not has_same_scan_area(earlier, later),
            "model": earlier_entry.model_version != entry.model_version,
        }
        if causes := [cause for cause, has_changed in changes.items() if has_changed]:
            discontinuities[visit_date] = causes
    return discontinuities


def get_date_range(timeline: Timeline) -> tuple[date, date]:
    """Return the first and last dates of all visits and treatments, or ``date.min`` twice if there are none."""
    dates = [*timeline.visits, *(treatment.day for treatment in timeline.treatments)]
    return min(dates, default=date.min), max(dates, default=date.min)


def format_trend_date(visit_date: date, start_date: date, relative_dates: bool) -> str:
    return f"Week {round((visit_date - start_date).days / 7)}" if relative_dates else str(visit_date)


def _iterate_points(timeline: Timeline, quantity: Quantity) -> Iterator[TrendPoint]:
    """Skip the visits at which ``quantity`` does not apply, such as the distance of absent atrophy."""
    previous = None
    for visit_date, values, entry in timeline.iterate_measured_visits():
        if not is_assessable(quantity, values):
            point = TrendPoint(visit_date, None, quantities.NOT_ASSESSABLE)
        elif (value := quantity.get_value(values)) is None:
            continue
        else:
            is_approximate = quantity.is_estimated(values) or values.covered < _MIN_COVERAGE
            point = TrendPoint(visit_date, value, quantity.format_measurement(values), is_approximate=is_approximate)
        if previous and previous.measurements:
            is_same_model = previous.model_version == entry.model_version
            change = format_unregistered_change(quantity, previous.measurements, values, is_same_model=is_same_model)
            change_text = f"change {change.text}" if change.code is ChangeCode.NOT_ASSESSABLE else change.text
            point = replace(point, change_text="" if point.value is None else change_text, change_code=change.code)
        yield point
        previous = entry


def _build_acuity_points(timeline: Timeline) -> tuple[TrendPoint, ...]:
    treatments = list({treatment.day: treatment for treatment in timeline.treatments if treatment.acuity}.values())
    changes = {later.day: format_acuity_change(earlier, later) for earlier, later in pairwise(treatments)}
    return tuple(
        TrendPoint(treatment.day, treatment.acuity.letters, format_acuity(treatment), changes.get(treatment.day, ""))
        for treatment in treatments
        if treatment.acuity
    )
