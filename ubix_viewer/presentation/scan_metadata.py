"""Text for a scan's metadata: eye, patient, date, size, spacing and directions. An unknown value is stated as such."""

import math
from pathlib import Path

from ubix_engine import Analysis
from ubix_engine.anatomy.geometry import ScanGeometry
from ubix_engine.scan.volume import Laterality, ScanInfo, Volume
from ubix_engine.text import format_count
from ubix_viewer.presentation.formatting import isolate_bidi
from ubix_viewer.records.gradings import Caliper

UNKNOWN = "unknown"
SYNTHETIC = "Synthetic scan, not a real eye"
UNREADABLE = "The scan cannot be read. The cause is not shown while names are hidden, as it can name a file."
EYE_LABELS: dict[Laterality | None, str] = {"OD": "OD (right)", "OS": "OS (left)", None: "Eye unknown"}
AXIS_LABELS = {"axial": "axial", "lateral": "lateral", "between": "between B-scans"}

_AXIAL_STRETCH = 3
_DEFAULT_BSCAN_ASPECT = 1.2


def format_eye(scan: ScanInfo) -> str:
    """Return "OD (right)", "OS (left)" or "Eye unknown", followed by ", entered" if a user entered it."""
    label = EYE_LABELS[scan.laterality]
    return f"{label}, entered" if "eye" in scan.entered else label


def format_header_fields(scan: ScanInfo, include_date: bool = True) -> list[str]:
    """Return the ID, birth date, scan time and scanner, which follow the name and the eye in a header."""
    patient, fields = scan.patient, []
    if patient.id:
        fields.append(f"ID {isolate_bidi(patient.id)}")
    elif not patient.name:
        fields.append(isolate_bidi(format_source_name(scan)))
    if patient.born:
        fields.append(f"Born {patient.born}")
    if "patient" in scan.entered:
        fields.append("Identity entered")
    if include_date:
        fields.append(f"Scanned {format_scan_time(scan)}" if scan.acquired else "Date unknown")
    return [*fields, isolate_bidi(scan.scanner or "Scanner unknown")]


def format_scan_time(scan: ScanInfo) -> str:
    """Return the acquisition date, and the time if it is known, as "2027-01-04 10:15"."""
    if not scan.acquired:
        return UNKNOWN
    timestamp = f"{scan.acquired} {scan.acquired_time:%H:%M}" if scan.acquired_time else str(scan.acquired)
    return f"{timestamp}, entered" if "date" in scan.entered else timestamp


def format_source_name(scan: ScanInfo) -> str:
    """Return the name of the source file or directory, with the series number if it holds several scans."""
    name = Path(scan.source).absolute().name if scan.source else ""
    return f"{name}, series {scan.series}" if scan.series else name


def get_visible_notes(volume: Volume, analysis: Analysis | None, hide_names: bool) -> list[str]:
    """Return the notes on what was assumed or skipped. ``hide_names`` omits the file reader's, which can name files."""
    all_notes = analysis.notes if analysis else list(volume.notes)
    if not (hide_names and volume.notes):
        return all_notes
    return [*(note for note in all_notes if note not in volume.notes), "Notes on the source file are withheld."]


def has_bscan_scale(scan: ScanInfo) -> bool:
    """Return whether both spacings within a B-scan are known."""
    return bool(scan.spacing.axial and scan.spacing.lateral)


def format_spacing(scan: ScanInfo) -> str:
    """Return the known spacings, as "3.9 µm axial, 11.3 µm lateral (estimated)"."""
    parts = []
    for axis, label in AXIS_LABELS.items():
        origin = " (estimated)" if axis in scan.spacing.estimated else " (entered)" if axis in scan.entered else ""
        if spacing_um := getattr(scan.spacing, axis):
            parts.append(f"{spacing_um:.1f} µm {label}{origin}")
    return ", ".join(parts) or UNKNOWN


def format_bscan_count(bscan_count: int) -> str:
    return format_count(bscan_count, "B-scan")


def format_scan_size(volume: Volume) -> str:
    """Return the size and the pattern, as "49 B-scans of 512 × 496, raster"."""
    bscan_count, row_count, column_count = volume.pixels.shape
    parts = [f"{format_bscan_count(bscan_count)} of {column_count} × {row_count}"]
    if volume.pattern:
        parts.append(volume.pattern)
    if "orientation" in volume.entered:
        parts.append("reoriented manually")
    return ", ".join(parts)


def get_direction_label(dx: float, dy: float, laterality: Laterality | None) -> str:
    """Return "S", "I", "N" or "T" for an axis-aligned direction on the fundus, with x right and y down.

    A horizontal direction has no label if ``laterality`` is unknown.
    """
    if dy:
        return "S" if dy < 0 else "I"
    if not laterality:
        return ""
    return "N" if (dx > 0) == (laterality == "OD") else "T"


def get_side_labels(volume: Volume) -> tuple[str, str] | None:
    """Return the directions of a B-scan's left and right edges, such as ("T", "N"); None if they are unknown."""
    return _get_opposite_labels(volume, "left", "right")


def get_end_labels(volume: Volume) -> tuple[str, str] | None:
    """Return the directions of the first and the last B-scan, such as ("I", "S"); None if they are unknown."""
    return _get_opposite_labels(volume, "first", "last")


def format_distance(scan: ScanInfo, dx: float, dy: float) -> str:
    """Return the length of a line of ``dx`` by ``dy`` B-scan pixels: in µm, or in pixels if a spacing is unknown."""
    length_um = Caliper(bscan=0, x0=0, y0=0, x1=dx, y1=dy).compute_length_um(scan.spacing)
    return f"{math.hypot(dx, dy):.0f} pixels" if length_um is None else format_length(scan, length_um)


def format_length(scan: ScanInfo, length_um: float) -> str:
    """Return a length within a B-scan, prefixed with "about" if the axial or lateral spacing is estimated."""
    return f"about {length_um:.0f} µm" if scan.spacing.estimated & {"axial", "lateral"} else f"{length_um:.0f} µm"


def get_pixel_aspect(volume: Volume, true_scale: bool = False) -> float:
    """Return a pixel's displayed width over its height. Unless ``true_scale``, depth is stretched threefold."""
    _, row_count, column_count = volume.pixels.shape
    if volume.spacing.axial and volume.spacing.lateral:
        return volume.spacing.lateral / volume.spacing.axial / (1 if true_scale else _AXIAL_STRETCH)
    return float(_DEFAULT_BSCAN_ASPECT * row_count / column_count)


def _get_opposite_labels(volume: Volume, side: str, opposite_side: str) -> tuple[str, str] | None:
    geometry = ScanGeometry.from_volume(volume)
    if not geometry.is_oriented:
        return None
    label, opposite_label = (
        get_direction_label(*geometry.side_directions[name], volume.laterality) for name in (side, opposite_side)
    )
    return (label, opposite_label) if label else None
