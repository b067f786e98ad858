"""The text of a comparison of two visits, shared by the Compare window, ``ubix compare`` and the report."""

import math
from typing import NamedTuple

from ubix_engine import Volume
from ubix_engine.anatomy.maps import EnFaceMap
from ubix_engine.anatomy.measurements import ETDRS_FIELDS, SCAN_FIELDS, Fovea, Measurements
from ubix_engine.anatomy.repeatability import get_limit
from ubix_engine.anatomy.transform import RegistrationFailure
from ubix_viewer.presentation import measurements
from ubix_viewer.presentation.measurement_change import (
    NO_MEASURABLE_CHANGE_SHORT,
    NOT_MEASURED_CHANGE,
    REPEATABILITY_NOTE,
    FormattedChange,
    format_atrophy_growth,
    format_change,
    format_interval,
)
from ubix_viewer.presentation.measurements import GridLabel
from ubix_viewer.presentation.quantities import ATROPHY_AREA, NO_NUMBER, SUMMARY_QUANTITIES, Quantity, format_signed
from ubix_viewer.services.follow_up import FollowUp, Visit

CHANGE_MASKED = "The change is hidden until you have graded both scans."
OVERLAP_NOTE = "Measured where both scans overlap, on one grid."
UNREGISTERED_NOTE = "Each scan's own measurements. A change needs two gradable, registered scans."
_REGISTRATION_FAILURES = {
    RegistrationFailure.OTHER_EYE: "one scan is of the right eye, and one of the left",
    RegistrationFailure.NO_RASTER: "both scans must be rasters of parallel B-scans",
    RegistrationFailure.NO_MATCH: "the vessels do not match, so these may be different eyes",
    RegistrationFailure.LITTLE_OVERLAP: "the scans overlap too little",
}


class ChangeRow(NamedTuple):
    name: str
    earlier: str
    later: str
    change: str


def get_compared_measurements(follow_up: FollowUp) -> tuple[Measurements, Measurements]:
    """Return the earlier and later values for the table and the maps: over the overlap, or else each scan's own."""
    own_measurements = follow_up.earlier.analysis.measurements, follow_up.later.analysis.measurements
    return follow_up.comparison.shared or own_measurements


def format_shared_change(follow_up: FollowUp, quantity: Quantity) -> FormattedChange:
    shared = follow_up.comparison.shared
    return format_change(quantity, *shared) if shared else NOT_MEASURED_CHANGE


def build_change_rows(follow_up: FollowUp) -> list[ChangeRow]:
    """Return one row for each of ``SUMMARY_QUANTITIES``. Unregistered scans have no change."""
    earlier, later = get_compared_measurements(follow_up)
    return [
        ChangeRow(
            quantity.label,
            quantity.format_measurement(earlier),
            quantity.format_measurement(later),
            format_shared_change(follow_up, quantity).text,
        )
        for quantity in SUMMARY_QUANTITIES
    ]


def get_column_headings(follow_up: FollowUp) -> tuple[str, str]:
    """Return the headings of the two value columns: the eyes if they differ, and otherwise "Earlier" and "Later"."""
    earlier_eye, later_eye = (visit.analysis.volume.laterality for visit in follow_up.visits)
    return (earlier_eye, later_eye) if earlier_eye and later_eye and earlier_eye != later_eye else ("Earlier", "Later")


def get_table_note(follow_up: FollowUp) -> str:
    return f"{OVERLAP_NOTE} {REPEATABILITY_NOTE}" if follow_up.comparison.shared else UNREGISTERED_NOTE


def describe_registration(follow_up: FollowUp) -> str:
    """Such as "Registered on the localizers: shift 0.42 mm, rotation 1.5°."."""
    comparison = follow_up.comparison
    if isinstance(comparison.registration, RegistrationFailure):
        return describe_registration_failure(comparison.registration)
    along_um, across_um = comparison.shift_um
    if along_um is None or across_um is None or comparison.rotation_deg is None:
        return f"Registered on the {comparison.registration.basis}."
    motion = f"shift {math.hypot(along_um, across_um) / 1000:.2f} mm, rotation {abs(comparison.rotation_deg):.1f}°"
    return f"Registered on the {comparison.registration.basis}: {motion}."


def describe_registration_failure(reason: RegistrationFailure) -> str:
    return f"Not registered: {_REGISTRATION_FAILURES[reason]}."


def describe_scroll_sync(first: Volume, second: Volume) -> str:
    """Describe how scrolling is linked between two unregistered scans."""
    basis = "distance from the scan centre" if first.spacing.between and second.spacing.between else "relative position"
    if None in (first.first_at_bottom, second.first_at_bottom):
        return f"Scrolling is linked by {basis}, in file order, as a scan's direction is unknown."
    return f"Scrolling is linked by {basis}."


def describe_interval(follow_up: FollowUp) -> str:
    day_count = follow_up.comparison.days
    if day_count is None:
        return "The interval between the scans is unknown."
    return f"The scans are {format_interval(day_count)} apart." if day_count else "Both scans are of the same day."


def describe_atrophy_growth(follow_up: FollowUp) -> str:
    """Return the growth rates, or "" if the scans are unregistered or neither shows atrophy."""
    comparison = follow_up.comparison
    if not any(values.atrophy.area_mm2 for values in comparison.shared or ()):
        return ""
    area_change = format_shared_change(follow_up, ATROPHY_AREA)
    rates = comparison.atrophy_growth_mm2_per_year, comparison.atrophy_growth_mm_per_year
    return f"{format_atrophy_growth(*rates, area_change)}."


def find_foveal_bscans(follow_up: FollowUp) -> tuple[int, int]:
    """Return the indices of the earlier and later B-scans through the fovea, clipped to each scan."""
    earlier_index, later_index = (
        min(max(values.fovea.bscan, 0), len(visit.analysis.volume) - 1)
        for values, visit in zip(get_compared_measurements(follow_up), follow_up.visits, strict=True)
    )
    return earlier_index, later_index


def build_visit_grid_labels(follow_up: FollowUp, visit: Visit) -> tuple[Fovea, list[GridLabel]]:
    """Return the grid centre and the thickness labels of ``visit``, which agree with :func:`build_change_rows`.

    If ``comparison.shared`` exists, both are for a map in the later scan's geometry; otherwise in the visit's own.
    """
    earlier, later = get_compared_measurements(follow_up)
    values = earlier if visit is follow_up.earlier else later
    if follow_up.comparison.shared:
        return later.fovea, measurements.get_thickness_labels(values, follow_up.later.analysis.volume)
    return values.fovea, measurements.get_thickness_labels(values, visit.analysis.volume)


def build_grid_labels(follow_up: FollowUp) -> list[GridLabel]:
    """Return each ETDRS field's change in thickness, for a map in the later scan's geometry."""
    if not (shared := follow_up.comparison.shared):
        return []
    texts = {field: _format_field_change(field, *shared) for field in SCAN_FIELDS}
    return measurements.position_grid_labels(texts, follow_up.later.analysis.volume)


def get_colorbar_labels(change_map: EnFaceMap) -> tuple[str, str]:
    """Return the labels of the low and high ends of a change map's colour bar."""
    if change_map.kind.is_binary:
        return "Gone", "New"
    unit = f"{change_map.unit}, estimated" if change_map.estimated else change_map.unit
    return format_signed(change_map.limits[0]), f"{format_signed(change_map.limits[1])} {unit}"


def _format_field_change(field: str, earlier: Measurements, later: Measurements) -> str:
    earlier_um, later_um = earlier.thickness_by_place_um[field], later.thickness_by_place_um[field]
    if earlier_um is None or later_um is None:
        return NO_NUMBER
    # The limits are by anatomical direction, which can be unknown, so the largest of the field's ring applies.
    ring_names = [f"thickness_um.{name}" for name in ETDRS_FIELDS if name.startswith(field.partition("_")[0])]
    if round(abs(later_um - earlier_um), 6) <= max(get_limit(name, (earlier_um + later_um) / 2) for name in ring_names):
        return NO_MEASURABLE_CHANGE_SHORT
    return format_signed(round(later_um) - round(earlier_um))
