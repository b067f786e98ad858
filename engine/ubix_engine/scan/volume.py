"""The scan type that every reader returns. Metadata that the file does not provide is ``None``."""

import hashlib
from dataclasses import dataclass, field, fields, replace
from datetime import date, time
from enum import StrEnum
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from ubix_engine.arrays import Floats, Mask, Pixels
from ubix_engine.errors import InvalidSpacingError
from ubix_engine.scan.geometry import BScanPositions
from ubix_engine.scan.orientation import IDENTITY_AXES, Axes, Orientation
from ubix_engine.scan.provenance import DicomSource, PixelNormalization, VendorThickness

type Laterality = Literal["OD", "OS"]

SPACING_LIMITS_UM = {"axial": (0.9, 20.0), "lateral": (1.5, 100.0), "between": (1.5, 2000.0)}
"""The spacings that an OCT scanner can produce."""
_MAX_DOWNSAMPLING_FACTOR = 10  # An array that a program has resampled may exceed the upper limits by this factor.
_PLACEHOLDER_SPACINGS_UM = (1.0, 1000.0)  # Converters write 1.0, in either unit, for an unknown spacing.


class Pattern(StrEnum):
    """The layout of the B-scans, or the scanned structure if it is not the macula."""

    RASTER = "raster"
    LINE = "line"
    RADIAL = "radial"
    CIRCLE = "circle"
    DISC = "optic disc"
    ANTERIOR = "anterior segment"
    FLOW = "angiography"
    OTHER = "non-raster"


@dataclass(frozen=True)
class Spacing:
    """The distance in micrometres between rows (``axial``), A-scans (``lateral``) and B-scans (``between``).

    ``between`` is the mean if the B-scans are unevenly spaced. ``estimated`` names the axes whose value is not exact.
    A value that is out of range, such as one in millimetres, raises ``InvalidSpacingError``.
    """

    axial: float | None = None
    lateral: float | None = None
    between: float | None = None
    estimated: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        for axis, value in (("axial", self.axial), ("lateral", self.lateral), ("between", self.between)):
            min_um, max_um = SPACING_LIMITS_UM[axis][0], SPACING_LIMITS_UM[axis][1] * _MAX_DOWNSAMPLING_FACTOR
            is_number = isinstance(value, Real) and not isinstance(value, bool)
            if value is not None and not (is_number and min_um <= value <= max_um):
                raise InvalidSpacingError(
                    f"{axis} must be None or from {min_um:g} to {max_um:g} micrometres (µm); got {value!r}"
                )
        if not set(self.estimated) <= SPACING_LIMITS_UM.keys():
            raise InvalidSpacingError(f"estimated must be a set of axial, lateral and between; got {self.estimated!r}")

    def is_exact(self, axis: str) -> bool:
        """Return whether the spacing along ``axis`` ("axial", "lateral" or "between") is known and not estimated."""
        return getattr(self, axis) is not None and axis not in self.estimated

    @classmethod
    def from_mm(cls, estimated: tuple[str, ...] = (), **spacings_mm: float | None) -> Self:
        """Convert a file's spacings. A placeholder, or a value outside ``SPACING_LIMITS_UM``, becomes ``None``."""
        spacings_um: dict[str, Any] = {}
        for axis, value_mm in spacings_mm.items():
            value_um, (min_um, max_um) = round(1000 * float(value_mm or 0), 3), SPACING_LIMITS_UM[axis]
            if min_um <= value_um <= max_um and value_um not in _PLACEHOLDER_SPACINGS_UM:
                spacings_um[axis] = value_um
        return cls(**spacings_um, estimated=frozenset(estimated) & set(spacings_um))


@dataclass(frozen=True)
class Patient:
    name: str | None = None
    id: str | None = None
    born: date | None = None


@dataclass(frozen=True, eq=False)
class Localizer:
    """The fundus image acquired with the scan.

    ``lines`` has the shape (B-scan, start or end, x or y), in image pixels, with NaN for a missing B-scan. They are
    ``approximate`` if the file does not register them to the image. ``burned_in_annotation`` is as in ``ScanInfo``.
    """

    pixels: Pixels
    lines: Floats | None = None
    approximate: bool = False
    burned_in_annotation: bool | None = False


@dataclass(frozen=True, eq=False, kw_only=True)
class ScanInfo:
    """The metadata of a scan.

    Attributes
    ----------
    series
        The scan's number in its source, from 1; ``None`` if the source contains one scan.
    label
        A file name or description that distinguishes this series from the others in its source.
    files
        The absolute path of every file that the scan is read from, or of the zip archive that contains them.
    acquired_time
        The time of day as stored in the file. Its time zone is unknown.
    positions
        The position of each B-scan on the fundus; ``None`` if the file provides none.
    first_at_bottom
        Whether the first B-scan is the most inferior; ``None`` unless the raster is horizontal, left to right.
        Readers derive it from ``positions``. Set it directly to orient an evenly spaced array.
    burned_in_annotation
        Whether the B-scans may show text, such as a patient's name: True for a screen capture or a DICOM object that
        says so, ``None`` for image files of unknown origin, and False for raw scanner data.
    study
        For a DICOM source, its patient and study attributes by keyword.
    quality
        The scanner's quality score for each B-scan, on the vendor's scale; empty if the file provides none.
    orientation_doubt
        A message if neither the file nor the retina determines the axis order. Such a scan is not staged.
    notes
        Messages for the user about data that the reader skipped or could not verify.
    entered
        The names of the values that the user supplied, such as "eye", "orientation" or "axial".
    """

    source: str = ""
    series: int | None = None
    label: str = ""
    files: tuple[Path, ...] = field(default=(), repr=False)
    format: str = "array"
    spacing: Spacing = Spacing()
    laterality: Laterality | None = None
    patient: Patient = field(default=Patient(), repr=False)
    acquired: date | None = None
    acquired_time: time | None = None
    scanner: str | None = None
    pattern: Pattern | None = None
    positions: BScanPositions | None = field(default=None, repr=False)
    first_at_bottom: bool | None = None
    burned_in_annotation: bool | None = False
    study: dict[str, str] = field(default_factory=dict, repr=False)
    dicom: DicomSource | None = field(default=None, repr=False)
    vendor_thickness: VendorThickness | None = field(default=None, repr=False)
    quality: tuple[float | None, ...] = field(default=(), repr=False)
    orientation_doubt: str | None = None
    notes: tuple[str, ...] = ()
    entered: tuple[str, ...] = ()
    synthetic: bool = False

    def get_fields(self) -> dict[str, Any]:
        """Return the ``ScanInfo`` fields by name, without the fields of a subclass."""
        return {info_field.name: getattr(self, info_field.name) for info_field in fields(ScanInfo)}

    @property
    def fundus_axes(self) -> Floats | None:
        """``BScanPositions.raster_axes`` in anatomical directions; ``None`` if those are unknown."""
        if self.positions and self.positions.is_oriented:
            return self.positions.raster_axes
        return None if self.first_at_bottom is None else np.diag([1.0, -1.0 if self.first_at_bottom else 1.0])

    def get_bscan_offsets(self, bscan_count: int) -> Floats:
        """Return each B-scan's distance from the first in units of ``spacing.between``: its index, unless uneven."""
        if self.positions and len(self.positions.lines) == bscan_count:
            return self.positions.bscan_offsets
        return np.arange(bscan_count, dtype=np.float64)

    def get_ascan_offsets(self, bscan_count: int) -> Floats:
        """Return each B-scan's lateral shift relative to the first, as a fraction of its length."""
        if self.positions and len(self.positions.lines) == bscan_count:
            return self.positions.ascan_offsets
        return np.zeros(bscan_count)

    @property
    def geometry_key(self) -> str:
        """A hash of the geometry, for cache keys. It is empty if ``first_at_bottom`` describes the geometry fully."""
        positions = self.positions
        if not positions or positions.raster_axes is None:
            return ""
        is_rotated = positions.is_oriented and positions.raster_axes[0, 0] < 1 - 1e-6
        if positions.is_evenly_spaced and not (is_rotated or positions.ascan_offsets.any()):
            return ""
        values = np.concatenate([positions.raster_axes.ravel(), positions.bscan_offsets, positions.ascan_offsets])
        return hashlib.sha256(np.rint(1e4 * values).astype("<i8").tobytes()).hexdigest()[:12]


@dataclass(frozen=True, eq=False)
class Volume(ScanInfo):
    """An OCT scan of one eye.

    Attributes
    ----------
    pixels
        uint8 of shape (B-scan, depth, A-scan), with the vitreous at row 0 and the B-scans in the file's scan order.
    missing
        The indices of B-scans that the file declares but that are absent or damaged. Their pixels are zero.
    """

    pixels: Pixels = field(repr=False)
    missing: frozenset[int] = frozenset()
    localizer: Localizer | None = field(default=None, repr=False)
    normalization: PixelNormalization = field(default=PixelNormalization(), repr=False)

    def __post_init__(self) -> None:
        if self.pixels.ndim != 3 or self.pixels.dtype != np.uint8 or not self.pixels.size:
            raise ValueError(
                f"pixels must be a uint8 array of (B-scan, depth, A-scan), not {self.pixels.dtype} {self.pixels.shape}"
            )

    def __len__(self) -> int:
        return len(self.pixels)

    @cached_property
    def present(self) -> Mask:
        """For each B-scan, whether it is not ``missing``."""
        return np.isin(np.arange(len(self)), list(self.missing), invert=True)

    @cached_property
    def intensity_range(self) -> tuple[int, int]:
        """The minimum and maximum pixel value of the B-scans that are present."""
        return int(self.pixels.min(axis=(1, 2))[self.present].min()), int(self.pixels.max())

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the shape and the pixels. It identifies a scan regardless of its file format."""
        digest = hashlib.sha256(str(self.pixels.shape).encode())
        digest.update(np.ascontiguousarray(self.pixels).data)
        return digest.hexdigest()

    def reorient(self, axes: Axes, upside_down: bool = False) -> Self:
        """Return a copy in ``Orientation(axes, upside_down)``, without the metadata that depends on the axis order.

        The user chose this orientation, so ``orientation_doubt`` is cleared even if the pixels do not change.
        """
        pixels = np.ascontiguousarray(Orientation(axes, upside_down).apply_to(self.pixels))
        if axes == IDENTITY_AXES:
            return replace(self, pixels=pixels, orientation_doubt=None)
        return replace(
            self,
            pixels=pixels,
            missing=self.missing if axes[0] == 0 else frozenset(),
            spacing=Spacing(),
            localizer=None,
            positions=None,
            first_at_bottom=None,
            vendor_thickness=None,
            quality=(),
            orientation_doubt=None,
        )
