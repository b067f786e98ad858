"""The text of an eye's history, as shown beside the open scan and in its report."""

from datetime import date
from enum import StrEnum
from typing import NamedTuple

from ubix_engine import Analysis, Finding, __version__
from ubix_engine.anatomy.maps import MapKind
from ubix_engine.anatomy.transform import RegistrationFailure
from ubix_engine.text import format_count
from ubix_viewer.presentation import grading_labels, measurements
from ubix_viewer.presentation.change import describe_registration_failure
from ubix_viewer.presentation.formatting import format_list, isolate_bidi
from ubix_viewer.presentation.measurement_change import (
    NO_MEASURABLE_CHANGE,
    NO_MEASURABLE_CHANGE_SHORT,
    ChangeCode,
    FormattedChange,
    format_interval,
    format_unregistered_change,
)
from ubix_viewer.presentation.quantities import Quantity, format_signed
from ubix_viewer.records.treatments import Treatment
from ubix_viewer.services.eye_history import EyeHistory
from ubix_viewer.services.registered_visit import RegisteredVisit
from ubix_viewer.services.timeline import TimelineEntry

KNOWN_MNV = "Known MNV"
_FLUID_LABELS = {Finding.INTRARETINAL_FLUID: "IRF", Finding.SUBRETINAL_FLUID: "SRF"}


class HistoryCode(StrEnum):
    PREVIOUS = "previous"
    INJECTION = "injection"
    SAME_DAY_TREATMENT = "same_day_treatment"
    ACUITY = "acuity"
    NOTE = "note"
    FELLOW_EYE = "fellow_eye"


class HistoryLine(NamedTuple):
    code: HistoryCode
    label: str
    text: str


def list_history_lines(history: EyeHistory, include_dates: bool = True) -> list[HistoryLine]:
    """Return the lines that have content. Intervals are relative to the date of ``history.scan``."""
    lines = (
        HistoryLine(HistoryCode.PREVIOUS, "Last visit", _format_previous_visit(history, include_dates)),
        HistoryLine(HistoryCode.INJECTION, "Last injection", _format_last_injection(history)),
        HistoryLine(HistoryCode.SAME_DAY_TREATMENT, "This visit", _format_same_day_treatments(history)),
        HistoryLine(HistoryCode.ACUITY, "Acuity", _format_latest_acuity(history)),
        HistoryLine(HistoryCode.NOTE, "Last note", _format_last_note(history)),
        HistoryLine(HistoryCode.FELLOW_EYE, "Fellow eye", _format_fellow_eye(history)),
    )
    return [line for line in lines if line.text]


def format_known_mnv(history: EyeHistory, analysis: Analysis | None) -> str:
    """Return "Known MNV" with the fluid status of ``analysis``, or "" if the eye was never graded neovascular."""
    if not history.known_mnv:
        return ""
    if not analysis:
        return KNOWN_MNV
    if _FLUID_LABELS.keys() & analysis.findings:
        return f"{KNOWN_MNV}, fluid present"
    fluid_kinds = MapKind.INTRARETINAL_FLUID, MapKind.SUBRETINAL_FLUID
    if analysis.ubix and all(map(analysis.survey.is_assessable, fluid_kinds)):
        return f"{KNOWN_MNV}, no fluid seen"
    return f"{KNOWN_MNV}, fluid not assessable"


def format_changes(history: EyeHistory, analysis: Analysis) -> dict[Quantity, FormattedChange]:
    """Return the change since the previous visit of each displayed quantity; empty if that visit has no values."""
    previous = history.previous
    if not (previous and previous.measurements):
        return {}
    is_same_model = previous.model_version == (analysis.model.fingerprint, analysis.anatomy_fingerprint, __version__)
    return {
        quantity: format_unregistered_change(
            quantity, previous.measurements, analysis.measurements, is_same_model=is_same_model
        )
        for quantity in measurements.select_quantities(analysis)
    }


def describe_change_basis(history: EyeHistory, analysis: Analysis) -> str:
    """Explain the result of :func:`format_changes`: why a change is missing, and what else can affect it."""
    codes = {change.code for change in format_changes(history, analysis).values()}
    if not (codes and history.previous):
        return ""
    if ChangeCode.MODEL_DIFFERS in codes:
        return "No change is given: another model version measured the last visit. Compare measures both again."
    messages = []
    if ChangeCode.SCAN_AREA_DIFFERS in codes:
        messages.append("The scan area changed: Compare gives the change where the scans overlap.")
    if ChangeCode.BSCAN_SPACING_DIFFERS in codes:
        messages.append("The B-scan spacing changed, so the drusen count and sizes are not compared.")
    if history.previous.scan.scanner != history.scan.scanner:
        messages.append("The scanner changed, which affects the measurements.")
    if ChangeCode.BELOW_LIMIT in codes:
        messages.append(f"{NO_MEASURABLE_CHANGE_SHORT}: {NO_MEASURABLE_CHANGE} (simulated limits, a lower bound).")
    return " ".join(messages)


def format_registered_caption(visit: RegisteredVisit) -> str:
    title = f"Previous visit, {visit.volume.acquired or 'date unknown'}"
    if isinstance(visit.registration, RegistrationFailure):
        return f"{title}. {describe_registration_failure(visit.registration)}"
    return f"{title} (registered)"


def format_acuity(treatment: Treatment) -> str:
    """Such as "6/12 (70 letters)"; "" if ``treatment`` has no acuity."""
    if not (acuity := treatment.acuity):
        return ""
    if acuity.letters is None:
        return acuity.text
    letters = format_count(round(acuity.letters), "letter")
    return letters if acuity.text in (letters, str(round(acuity.letters))) else f"{acuity.text} ({letters})"


def format_acuity_change(earlier: Treatment, later: Treatment) -> str:
    """Such as "+5 letters"; "" if either acuity has no letter score."""
    earlier_letters, later_letters = (each.acuity.letters if each.acuity else None for each in (earlier, later))
    if earlier_letters is None or later_letters is None:
        return ""
    difference = round(later_letters) - round(earlier_letters)
    return f"{format_signed(difference)} letter{'s' if abs(difference) > 1 else ''}" if difference else "unchanged"


def format_planned_interval(treatment: Treatment) -> str:
    weeks = treatment.interval_weeks
    return f"{weeks:g} week{'' if weeks == 1 else 's'}" if weeks else ""


def _format_age(history: EyeHistory, event_date: date | None) -> str:
    """Such as "8 weeks earlier"; "" for an event on the scan's date."""
    if not (history.scan.acquired and event_date):
        return str(event_date or "")
    day_count = (history.scan.acquired - event_date).days
    return f"{format_interval(day_count)} earlier" if day_count else ""


def _format_previous_visit(history: EyeHistory, include_dates: bool) -> str:
    if not (previous := history.previous):
        return ""
    age = _format_age(history, previous.scan_date)
    return _join_parts(f"{age} ({previous.scan_date})" if include_dates else age, _format_fluid_status(previous))


def _format_last_injection(history: EyeHistory) -> str:
    if not (injections := history.prior_injections):
        return ""
    last = injections[-1]
    planned = f" (planned: {interval})" if (interval := format_planned_interval(last)) else ""
    return f"{_format_age(history, last.day)}{planned}, {isolate_bidi(last.drug)}, no. {len(injections)}"


def _format_same_day_treatments(history: EyeHistory) -> str:
    treatments = history.same_day_treatments
    drugs = format_list([isolate_bidi(treatment.drug) for treatment in treatments if treatment.is_injection])
    interval = next(filter(None, map(format_planned_interval, reversed(treatments))), "")
    return _join_parts(drugs, interval and f"planned interval {interval}")


def _format_latest_acuity(history: EyeHistory) -> str:
    if not (records := history.acuity_records):
        return ""
    change = format_acuity_change(*records[-2:]) if len(records) > 1 else ""
    return _join_parts(format_acuity(records[-1]), change, _format_age(history, records[-1].day))


def _format_last_note(history: EyeHistory) -> str:
    if not (note := history.last_note):
        return ""
    author = _join_parts(grading_labels.format_grader_name(note.grader), _format_age(history, note.scan_date))
    return f"{isolate_bidi(' '.join(note.text.split()))} ({author})"


def _format_fellow_eye(history: EyeHistory) -> str:
    if not (entry := history.fellow_eye):
        return ""
    view = entry.view
    if history.fellow_known_mnv:
        diagnosis = KNOWN_MNV
    elif view.is_graded:
        diagnosis = view.final_grading.grade
    else:
        diagnosis = f"{view.run.stage or view.run.headline} (model)" if view.run else ""
    status = _join_parts(diagnosis, _format_fluid_status(entry), _format_age(history, entry.scan_date))
    return f"{entry.scan.eye}: {status}"


def _format_fluid_status(entry: TimelineEntry) -> str:
    """Such as "IRF and SRF present", from the stored measurements after graders' edits."""
    if entry.view.is_masked:
        return grading_labels.HIDDEN.lower()
    if not entry.measurements:
        return "not analysed"
    fluid, view = entry.measurements.fluid, entry.view
    volumes_nl = {Finding.INTRARETINAL_FLUID: fluid.intraretinal_nl, Finding.SUBRETINAL_FLUID: fluid.subretinal_nl}
    # Fluid can be seen although its volume is unknown, as without a spacing or beside a gap.
    model_findings = view.run.findings if view.run and not view.edited_grading else ()
    if labels := [_FLUID_LABELS[kind] for kind, volume_nl in volumes_nl.items() if volume_nl or kind in model_findings]:
        status = f"{format_list(labels)} present"
    else:
        status = "fluid not assessable" if None in volumes_nl.values() else "no fluid seen"
    return f"{status} (edited)" if view.edited_grading else status


def _join_parts(*parts: str) -> str:
    return ", ".join(filter(None, parts))
