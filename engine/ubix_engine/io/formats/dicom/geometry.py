"""The spacing and the B-scan positions of a DICOM scan, from the most reliable attributes that it has."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ubix_engine.arrays import Floats
from ubix_engine.io.formats.dicom.attributes import get_integer, get_number, get_numbers
from ubix_engine.io.formats.dicom.frames import DicomFrame, project_onto_line
from ubix_engine.io.geometry import LineGeometry, create_horizontal_lines, measure_lines
from ubix_engine.io.spacing_validation import create_declared_spacing
from ubix_engine.scan.volume import Pattern, Spacing

_MIN_POSTERIOR_COSINE = 0.9  # A tomogram's depth runs along the patient's y axis.
_MAX_STEP_DISAGREEMENT = 0.1
_DISAGREEMENT_NOTE = (
    "The file's frame positions and localizer coordinates give different B-scan spacings. The coordinates are used."
)


@dataclass(frozen=True)
class DicomGeometry:
    """``localizer_lines`` are as in ``Localizer.lines``; ``None`` if the frames have no ``ReferenceCoordinates``."""

    spacing: Spacing
    lines: LineGeometry
    localizer_lines: Floats | None = None
    notes: tuple[str, ...] = ()


def measure_frames(frames: dict[int, DicomFrame], bscan_count: int, localizer_aspect_ratio: float) -> DicomGeometry:
    """Return the geometry of ``frames``, which are keyed by B-scan index.

    Positions come from ``ReferenceCoordinates``, or else from ``ImagePositionPatient`` and its orientation. Either
    outranks ``SpacingBetweenSlices``, which outranks the nominal ``SliceThickness``. ``localizer_aspect_ratio`` is the
    height of a localizer pixel divided by its width.
    """
    first_frame = frames[min(frames)]
    measures = first_frame.get_group("PixelMeasuresSequence")
    pixel_spacing = get_numbers(measures, "PixelSpacing").tolist()
    axial_mm, lateral_mm = pixel_spacing if len(pixel_spacing) == 2 else (None, None)
    in_plane_spacing = create_declared_spacing(axial_mm, lateral_mm, None)
    width_mm = (in_plane_spacing.lateral or 0) / 1000 * get_integer(first_frame.file.header, "Columns")

    localizer_lines = _fill_lines(frames, bscan_count, np.array([frame.localizer_line for frame in frames.values()]))
    isotropic_lines = localizer_lines * (1, localizer_aspect_ratio)
    on_localizer = measure_lines(isotropic_lines)
    if on_localizer.length and width_mm:
        on_localizer = measure_lines(isotropic_lines * width_mm / on_localizer.length)
    on_patient = _measure_patient_lines(frames, bscan_count, width_mm)
    lines = on_localizer if on_localizer.positions or not on_patient.positions else on_patient
    geometry = DicomGeometry(in_plane_spacing, lines, localizer_lines if on_localizer.length else None)
    if len(frames) == 1 or lines.pattern is Pattern.RADIAL:
        return geometry

    localizer_step_mm, patient_step_mm = on_localizer.between if width_mm else None, on_patient.between
    between_mm = patient_step_mm or localizer_step_mm or get_number(measures, "SpacingBetweenSlices")
    is_estimated = not between_mm
    if (
        between_mm
        and localizer_step_mm
        and not math.isclose(between_mm, localizer_step_mm, rel_tol=_MAX_STEP_DISAGREEMENT)
    ):
        between_mm, is_estimated = localizer_step_mm, True
        geometry = replace(geometry, notes=(_DISAGREEMENT_NOTE,))
    between_mm = between_mm or get_number(measures, "SliceThickness")
    spacing = create_declared_spacing(axial_mm, lateral_mm, between_mm, ("between",) if is_estimated else ())
    return replace(geometry, spacing=spacing)


def _measure_patient_lines(frames: dict[int, DicomFrame], bscan_count: int, width_mm: float) -> LineGeometry:
    """A file without a valid ``width_mm`` has placeholder geometry, so its orientation is not trusted."""
    origins = np.array([frame.patient_position for frame in frames.values()])
    if not np.isfinite(origins).all():
        return LineGeometry()
    orientations = np.array([frame.patient_orientation for frame in frames.values()])
    if width_mm and (np.abs(orientations[:, 1, 1]) > _MIN_POSTERIOR_COSINE).all():
        endpoints = np.stack([origins, origins + width_mm * orientations[:, 0]], axis=1)
        # On a fundus image, right is the patient's left (+x) and down is inferior (-z).
        geometry = measure_lines(_fill_lines(frames, bscan_count, endpoints[..., [0, 2]] * (1, -1)))
        if geometry.between or geometry.pattern is Pattern.RADIAL:
            return geometry
    lines = create_horizontal_lines(0, width_mm or 1, np.array(project_onto_line(list(origins))))
    return LineGeometry(positions=measure_lines(_fill_lines(frames, bscan_count, lines), is_oriented=False).positions)


def _fill_lines(frames: dict[int, DicomFrame], bscan_count: int, frame_lines: Floats) -> Floats:
    """Return one line per B-scan, with NaN where there is no frame."""
    lines = np.full((bscan_count, 2, 2), np.nan)
    lines[list(frames)] = frame_lines
    return lines
