"""Cropping, inversion and reorientation of the pixels of formats whose metadata does not describe them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ubix_engine.io import retina_statistics
from ubix_engine.io.heyex_composite import ColorFrameDecoder, split_composite
from ubix_engine.io.orientation import AxisMetadata, infer_axes_from_header, infer_orientation
from ubix_engine.io.series import DecodedScan, Decoder, Series
from ubix_engine.io.spacing_validation import MAX_EXTENT_MM, create_declared_spacing, validate_spacing
from ubix_engine.scan.orientation import IDENTITY_AXES, Axes, Orientation
from ubix_engine.scan.provenance import PixelNormalization
from ubix_engine.scan.volume import ScanInfo, Spacing

INVERTED_NOTE = "The images are black on white, and were inverted."


@dataclass(frozen=True)
class StoredArray:
    """A three-dimensional array in the axis order of its file.

    Attributes
    ----------
    has_frames, reversed_axes
        As in ``AxisMetadata``.
    spacings_mm
        The spacing along each axis, or 0 if the file gives none.
    decode_color_frame
        Decodes the frame at an index with its colours.
    fallback_axes
        The axis order to use if the orientation is ambiguous.
    """

    shape: tuple[int, int, int]
    decode: Decoder
    has_frames: bool = False
    spacings_mm: tuple[float, ...] = (0, 0, 0)
    reversed_axes: tuple[bool, ...] | None = None
    decode_color_frame: ColorFrameDecoder | None = None
    fallback_axes: Axes = IDENTITY_AXES

    @property
    def axis_metadata(self) -> AxisMetadata:
        """Equal spacings are a placeholder or the result of resampling, so they do not distinguish the axes."""
        axes = [(spacing, length) for spacing, length in zip(self.spacings_mm, self.shape, strict=True) if length > 1]
        is_plausible = all(0.0009 < spacing < 1 and spacing * length <= MAX_EXTENT_MM for spacing, length in axes)
        is_anisotropic = is_plausible and len({spacing for spacing, _ in axes}) > 1
        return AxisMetadata(
            self.has_frames, self.spacings_mm if is_anisotropic else None, self.reversed_axes if is_plausible else None
        )

    def get_spacing(self, axes: Axes) -> Spacing:
        """Return the spacing for the stored ``axes`` that become (B-scan, depth, A-scan)."""
        between, axial, lateral = (self.spacings_mm[axis] if self.shape[axis] > 1 else None for axis in axes)
        return create_declared_spacing(axial, lateral, between)


def create_normalized_series(
    info: ScanInfo, stored: StoredArray, sample: Callable[[], list[NDArray[Any]]] | None = None
) -> Series:
    """Return a series that crops, inverts and reorients ``stored`` as needed when it is loaded."""
    axes = infer_axes_from_header(stored.shape, stored.axis_metadata)
    if any(stored.spacings_mm):
        info = replace(info, spacing=stored.get_spacing(axes))
    decode = partial(_decode_normalized, stored)
    return Series(info, stored.shape[axes[0]], decode, raw_decoder=stored.decode, sample=sample)


def decode_white_on_black(decode: Decoder) -> DecodedScan:
    """Call ``decode``, and invert the B-scans if they are black on white."""
    return _undo_inversion(decode())


def apply_spacing_validation(decoded: DecodedScan, spacing: Spacing) -> DecodedScan:
    """Return ``decoded`` with ``spacing`` if that fits its pixels, and otherwise with an unknown spacing and a note."""
    spacing, notes = validate_spacing(spacing, decoded.pixels)
    return replace(decoded, info_overrides=decoded.info_overrides | {"spacing": spacing}, notes=decoded.notes + notes)


def _decode_normalized(stored: StoredArray) -> DecodedScan:
    decoded = raw = stored.decode()
    if raw.pixels.shape != stored.shape:  # One axis held colour channels, so the per-axis metadata does not apply.
        stored = StoredArray(raw.pixels.shape, stored.decode)
        decoded = replace(raw, info_overrides={"spacing": Spacing()})
    metadata = stored.axis_metadata
    if infer_axes_from_header(stored.shape, metadata) == IDENTITY_AXES:
        decoded = split_composite(decoded, stored.decode_color_frame)
    decoded = _undo_inversion(decoded)

    result = infer_orientation(decoded.pixels, metadata)
    orientation = Orientation(stored.fallback_axes) if result.ambiguity_message else result.orientation
    decoded = DecodedScan(
        np.ascontiguousarray(orientation.apply_to(decoded.pixels)[..., :: -1 if result.is_mirrored else 1]),
        decoded.missing if orientation.axes[0] == 0 else frozenset(),
        decoded.localizer,
        PixelNormalization(orientation, result.is_mirrored, is_content_changed=decoded is not raw),
        decoded.info_overrides | {"orientation_doubt": result.ambiguity_message},
        decoded.notes + result.notes,
    )
    if any(stored.spacings_mm):
        return apply_spacing_validation(decoded, stored.get_spacing(orientation.axes))
    return decoded


def _undo_inversion(decoded: DecodedScan) -> DecodedScan:
    pixels = decoded.pixels
    if sorted(pixels.shape)[1] < retina_statistics.MIN_RETINA_SIDE:
        return decoded
    thumbnails = retina_statistics.create_thumbnails(np.moveaxis(pixels, int(np.argmin(pixels.shape)), 0))
    if not retina_statistics.is_inverted(thumbnails):
        return decoded
    inverted = 255 - pixels
    inverted[list(decoded.missing)] = 0
    normalization = replace(decoded.normalization, is_content_changed=True)
    return replace(decoded, pixels=inverted, normalization=normalization, notes=(*decoded.notes, INVERTED_NOTE))
