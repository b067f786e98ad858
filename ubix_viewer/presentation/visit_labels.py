"""The labels of the visits in the Compare window."""

from collections.abc import Sequence
from datetime import date

from ubix_engine.text import format_count
from ubix_viewer.presentation.formatting import SEPARATOR, isolate_bidi
from ubix_viewer.presentation.measurement_change import format_interval
from ubix_viewer.records.scans import Scan
from ubix_viewer.services.eye_history import EyeHistory

BASELINE, PREVIOUS, TODAY, LATEST, EARLIER, LATER = "Baseline", "Previous", "Today", "Latest", "Earlier", "Later"


def get_visit_role(scan: Scan, later: Scan, visit_dates: Sequence[date]) -> str:
    """Return the role of ``scan`` in a comparison whose most recent scan is ``later``.

    ``visit_dates`` are those of the eye's recorded visits, in order; empty unless both scans are among them.
    """
    if scan.id == later.id:
        if not visit_dates or scan.acquired != visit_dates[-1]:
            return LATER
        return TODAY if scan.acquired == date.today() else LATEST
    earlier_dates = [visit_date for visit_date in visit_dates if later.acquired and visit_date < later.acquired]
    if scan.acquired in earlier_dates[:1]:
        return BASELINE
    return PREVIOUS if scan.acquired in earlier_dates[-1:] else EARLIER


def format_visit_context(history: EyeHistory) -> str:
    """Such as "VA 6/12  ·  8 weeks after aflibercept": the acuity and last injection at one visit."""
    parts = [next((f"VA {each.acuity.text}" for each in history.same_day_treatments if each.acuity), "")]
    if history.scan.acquired and (injections := history.prior_injections):
        interval = format_interval((history.scan.acquired - injections[-1].day).days)
        parts.append(f"{interval} after {isolate_bidi(injections[-1].drug)}")
    return SEPARATOR.join(filter(None, parts))


def describe_period(earlier: Scan, later: Scan, history: EyeHistory | None) -> str:
    """Such as "8 weeks, 1 injection": the time from ``earlier`` until ``later``, whose history is ``history``."""
    if not (earlier.acquired and later.acquired):
        return "Interval unknown"
    day_count = (later.acquired - earlier.acquired).days
    interval = format_interval(day_count) if day_count else "Same day"
    injections = history.prior_injections if history and earlier.eye == later.eye else []
    injection_count = sum(injection.day >= earlier.acquired for injection in injections)
    return f"{interval}, {format_count(injection_count, 'injection')}" if injection_count else interval
