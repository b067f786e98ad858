"""The labels of a patient and their scans, and the prompts to join and separate patients."""

from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath

from ubix_engine.scan.volume import Laterality
from ubix_viewer.presentation.eye_history import KNOWN_MNV
from ubix_viewer.presentation.formatting import SEPARATOR, isolate_bidi
from ubix_viewer.records.scans import Scan
from ubix_viewer.services.timeline import Timeline

EYE_LABELS: dict[Laterality | None, str] = {"OD": "OD (right)", "OS": "OS (left)", None: "Eye unknown"}


def format_patient_name(scan: Scan) -> str:
    return isolate_bidi(scan.patient.name or "") or "Unnamed patient"


def format_identifiers(scan: Scan) -> str:
    patient = scan.patient
    parts = f"ID {isolate_bidi(patient.id)}" if patient.id else "", f"Born {patient.born}" if patient.born else ""
    return SEPARATOR.join(filter(None, parts))


def format_identity(scan: Scan) -> str:
    return SEPARATOR.join(filter(None, (format_patient_name(scan), format_identifiers(scan))))


def format_other_identities(anchor: Scan, scans: Sequence[Scan]) -> str:
    """List the identities in ``scans`` that differ from that of ``anchor``; "" if there are none."""
    identities = dict.fromkeys(format_identity(scan) for scan in scans if scan.patient != anchor.patient)
    return f"Also on record as: {'; '.join(identities)}" if identities else ""


def format_scan_summary(scan: Scan) -> str:
    """Such as "OD (right)  ·  2027-01-04  ·  Spectralis", with the file name if the scan has no name or ID."""
    file_name = "" if scan.patient.name or scan.patient.id else PurePath(scan.source).name
    parts = EYE_LABELS[scan.eye], format_scan_date(scan), isolate_bidi(scan.scanner or ""), isolate_bidi(file_name)
    return SEPARATOR.join(filter(None, parts))


def format_scan_date(scan: Scan) -> str:
    return str(scan.acquired or "Date unknown")


def format_scan_dates(scans: Sequence[Scan]) -> list[str]:
    """Return the date of each scan, with its time if several scans share the date."""
    scan_counts = Counter(scan.acquired for scan in scans)
    return [
        f"{format_scan_date(scan)} {scan.acquired_time:%H:%M}"
        if scan.acquired_time and scan_counts[scan.acquired] > 1
        else format_scan_date(scan)
        for scan in scans
    ]


def format_timeline_title(timeline: Timeline) -> str:
    label = EYE_LABELS[timeline.eye]
    return f"{label}{SEPARATOR}{KNOWN_MNV}" if timeline.find_neovascular_grade() else label


def format_join_prompt(first: Scan, second: Scan) -> str:
    identities = "\n\n".join(f"{format_identity(scan)}\n{format_scan_summary(scan)}" for scan in (first, second))
    return (
        f"Are these the same person?\n\n{identities}\n\n"
        "All their scans and treatments will be on one patient page. Separate undoes this."
    )


def format_separate_prompt(scan: Scan) -> str:
    return (
        f"Does this scan belong to another person?\n\n{format_identity(scan)}\n{format_scan_summary(scan)}\n\n"
        "It will leave this page with its gradings, and with any scans that were joined with it. Join undoes this."
    )
