"""Inference of an array's axis order and depth direction, from its metadata and from the retina in its pixels."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np

from ubix_engine.arrays import Pixels
from ubix_engine.io.retina_statistics import (
    MIN_RETINA_SIDE,
    OrientationVotes,
    count_orientation_votes,
    create_thumbnails,
    measure_axis_contrast,
    measure_roughness_ratio,
)
from ubix_engine.scan.orientation import IDENTITY_AXES, Axes, Orientation
from ubix_engine.scan.volume import SPACING_LIMITS_UM, Volume

_AMBIGUOUS_ORIENTATION_MESSAGE = (
    "Neither the file nor the retina shows the orientation in which the scan was saved. "
    "Choose the image that shows a B-scan with the vitreous at the top."
)
_MIN_COUNT_RATIO = 1.5  # Of A-scans to B-scans, for the counts alone to distinguish the two axes.
_MIN_ROUGHNESS_RATIO = 1.1


@dataclass(frozen=True)
class AxisMetadata:
    """What a file declares about its stored axes.

    Attributes
    ----------
    has_frames
        Whether the first axis indexes B-scans that are stored as images, and so have a top.
    spacings_mm
        The spacing along each axis, if all three are given and are not placeholders.
    reversed_axes
        Whether each axis runs opposite to that of a standard DICOM tomogram, if the file has a direction matrix.
    """

    has_frames: bool = False
    spacings_mm: tuple[float, ...] | None = None
    reversed_axes: tuple[bool, ...] | None = None


@dataclass(frozen=True)
class OrientationResult:
    """``is_mirrored`` reverses the A-scans after ``orientation``. Neither is valid with an ``ambiguity_message``."""

    orientation: Orientation = Orientation()  # noqa: RUF009 (a tuple is immutable)
    is_mirrored: bool = False
    notes: tuple[str, ...] = ()
    ambiguity_message: str | None = None


@dataclass(frozen=True, eq=False)
class OrientationChoice:
    """Arguments for ``Volume.reorient``, with the B-scan count and the central B-scan that they give."""

    axes: Axes
    upside_down: bool
    bscan_count: int
    preview: Pixels


def list_orientation_choices(volume: Volume) -> list[OrientationChoice]:
    """List the orientations of ``volume`` whose B-scans are large enough to show a retina, most likely first."""
    pixels, choices = volume.pixels, []
    contrasts = [measure_axis_contrast(pixels, axis) for axis in range(3)]
    all_axes = [(bscan_axis, depth_axis, ascan_axis) for bscan_axis, depth_axis, ascan_axis in permutations(range(3))]
    for axes in sorted(all_axes, key=lambda axes: (-contrasts[axes[1]], pixels.shape[axes[0]])):
        if axes != IDENTITY_AXES and min(pixels.transpose(axes).shape[1:]) < MIN_RETINA_SIDE:
            continue
        votes = _count_votes(pixels, axes)
        for upside_down in (True, False) if votes.upside_down_count > votes.upright_count else (False, True):
            bscans = Orientation(axes, upside_down).apply_to(pixels)
            choices.append(OrientationChoice(axes, upside_down, len(bscans), bscans[len(bscans) // 2].copy()))
    return choices


def infer_axes_from_header(shape: tuple[int, ...], metadata: AxisMetadata) -> Axes:
    """Return the stored axes that are most likely (B-scan, depth, A-scan), without looking at the pixels."""
    spacings_mm = metadata.spacings_mm
    if metadata.has_frames:
        return IDENTITY_AXES
    if spacings_mm and min(shape) > 1:
        finest_axis = int(np.argmin(spacings_mm))
        depth_axis = 1 if spacings_mm[1] <= max(2 * spacings_mm[finest_axis], 0.009) else finest_axis
        return _order_lateral_axes(depth_axis, shape, spacings_mm)
    if 2 * min(shape) > shape[0]:
        return IDENTITY_AXES
    return _order_lateral_axes(2 if shape[1] < shape[2] else 1, shape, None)


def infer_orientation(pixels: Pixels, metadata: AxisMetadata) -> OrientationResult:
    """Return the orientation that makes the stored ``pixels`` (B-scan, depth, A-scan), with the vitreous at the top."""
    if sorted(pixels.shape)[1] < MIN_RETINA_SIDE:
        header_axes = infer_axes_from_header(pixels.shape, metadata) if metadata.spacings_mm else IDENTITY_AXES
        return OrientationResult(Orientation(header_axes))
    if metadata.has_frames and len(pixels) == 1:  # One vote is too few to overrule an image's own top.
        return OrientationResult()
    axes, votes = _infer_axes_from_pixels(pixels, metadata)
    if not (axes and votes):
        if metadata.has_frames:
            return OrientationResult()
        if not metadata.spacings_mm:
            return OrientationResult(ambiguity_message=_AMBIGUOUS_ORIENTATION_MESSAGE)
        axes = infer_axes_from_header(pixels.shape, metadata)
        votes = _count_votes(pixels, axes)
    is_depth_reversed, is_ascan_reversed = ((metadata.reversed_axes or (False,) * 3)[axis] for axis in axes[1:])
    upright_margin = votes.upright_count - votes.upside_down_count
    if votes.is_upright or votes.is_upside_down:
        upside_down = votes.is_upside_down
    elif upright_margin <= 0 if is_depth_reversed else upright_margin >= 0:
        upside_down = is_depth_reversed
    else:
        return OrientationResult(ambiguity_message=_AMBIGUOUS_ORIENTATION_MESSAGE)
    # A direction matrix that the retina contradicts is a library's default, so its left and right are ignored too.
    orientation, is_mirrored = Orientation(axes, upside_down), is_ascan_reversed and is_depth_reversed == upside_down
    return OrientationResult(orientation, is_mirrored, _create_notes(orientation, is_mirrored, metadata))


def _count_votes(pixels: Pixels, axes: Axes) -> OrientationVotes:
    return count_orientation_votes(create_thumbnails(pixels.transpose(axes)))


def _infer_axes_from_pixels(pixels: Pixels, metadata: AxisMetadata) -> tuple[Axes | None, OrientationVotes | None]:
    """Return the axes in which the retina is clearly upright or clearly upside down, if any, and their votes."""
    contrasts = np.array([measure_axis_contrast(pixels, axis) for axis in range(3)])
    contrasts[infer_axes_from_header(pixels.shape, metadata)[1]] *= 2
    if metadata.has_frames:
        contrasts[0] = 0
    for depth_axis in np.argsort(-contrasts).tolist():
        if contrasts[depth_axis] <= 0.1 * contrasts.max():
            break
        if metadata.has_frames:
            axes = (0, depth_axis, 3 - depth_axis)
        else:
            axes = _order_lateral_axes(depth_axis, pixels.shape, metadata.spacings_mm)
        votes = _count_votes(pixels, axes)
        if votes.is_upright or votes.is_upside_down:
            is_order_declared = metadata.has_frames or metadata.spacings_mm
            return axes if is_order_declared else _infer_bscan_axis_from_roughness(pixels, axes), votes
    return None, None


def _order_lateral_axes(depth_axis: int, shape: tuple[int, ...], spacings_mm: tuple[float, ...] | None) -> Axes:
    """Keep the order of the other two axes, unless no scanner would produce the resulting B-scans."""
    first_axis, second_axis = (axis for axis in range(3) if axis != depth_axis)
    should_swap = shape[first_axis] > _MIN_COUNT_RATIO * shape[second_axis]
    if spacings_mm and min(shape) > 1:
        between_um, lateral_um = 1000 * spacings_mm[first_axis], 1000 * spacings_mm[second_axis]
        is_too_coarse, is_too_narrow = lateral_um > max(20, 1.5 * between_um), lateral_um * shape[second_axis] < 2000
        is_impossible = lateral_um > SPACING_LIMITS_UM["lateral"][1] > between_um
        should_swap = is_impossible or (should_swap and (is_too_coarse or is_too_narrow))
    return (second_axis, depth_axis, first_axis) if should_swap else (first_axis, depth_axis, second_axis)


def _infer_bscan_axis_from_roughness(pixels: Pixels, axes: Axes) -> Axes | None:
    """The eye moves between B-scans but hardly within one, which distinguishes two axes of similar length."""
    bscan_count, _, column_count = pixels.transpose(axes).shape
    has_fewer_bscans = bscan_count * _MIN_COUNT_RATIO < column_count
    if bscan_count < MIN_RETINA_SIDE or (has_fewer_bscans and axes[0] < axes[2]):
        return axes
    roughness = measure_roughness_ratio(pixels.transpose(axes))
    if has_fewer_bscans:
        return axes if roughness > 1 / _MIN_ROUGHNESS_RATIO else None
    if roughness < 1 / _MIN_ROUGHNESS_RATIO:
        # Interpolated B-scans are smooth too, so smoothness alone does not overrule the usual order.
        return None if axes == IDENTITY_AXES and bscan_count <= column_count else (axes[2], axes[1], axes[0])
    return axes if roughness > _MIN_ROUGHNESS_RATIO or axes == IDENTITY_AXES else None


def _create_notes(orientation: Orientation, is_mirrored: bool, metadata: AxisMetadata) -> tuple[str, ...]:
    notes = []
    if orientation.axes != IDENTITY_AXES and metadata.spacings_mm:
        notes.append("The axes were reordered to match the file's spacing and the retina.")
    elif orientation.axes != IDENTITY_AXES:
        notes.append("The file does not state its axes. They were reordered from the appearance of the retina.")
    elif not (metadata.has_frames or metadata.spacings_mm or orientation.upside_down):
        notes.append(
            "The file does not state its axes. From the appearance of the retina, they are in the usual order."
        )
    if orientation.upside_down:
        is_declared = metadata.reversed_axes and metadata.reversed_axes[orientation.axes[1]]
        reason = "as the file's direction matrix specifies" if is_declared else "from the appearance of the retina"
        notes.append(f"The B-scans were flipped upright, {reason}.")
    if is_mirrored:
        notes.append("The B-scans were mirrored, as the file's direction matrix specifies.")
    return tuple(notes)
