"""A scan's entry in the record: the metadata from its file, and the corrections that users have entered."""

import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, time
from typing import Self

from ubix_engine import Volume
from ubix_engine.io import Series
from ubix_engine.scan.orientation import Axes, Orientation
from ubix_engine.scan.provenance import DicomSource
from ubix_engine.scan.volume import Laterality, Patient, ScanInfo
from ubix_engine.text import fold_text
from ubix_viewer.records.identity import (
    fill_missing_identity,
    hash_values,
    have_conflicting_identities,
    have_conflicting_values,
)
from ubix_viewer.records.serialization import stored_as

CODE_LENGTH = 8


@dataclass(frozen=True)
class Corrections:
    """Metadata entered by a user. It replaces missing and estimated values, never a value that the file states.

    Attributes
    ----------
    spacing_um
        By axis name: "axial", "lateral" or "between".
    orientation_confirmed
        Whether the user has confirmed an orientation that the file reader was unsure of.
    """

    eye: Laterality | None = None
    spacing_um: dict[str, float] = field(default_factory=dict)
    axes: Axes = (0, 1, 2)
    upside_down: bool = False
    orientation_confirmed: bool = False
    patient: Patient = field(default=Patient(), repr=False)
    acquired: date | None = None

    @property
    def orientation(self) -> Orientation:
        return Orientation(self.axes, self.upside_down)

    @property
    def analysis_hash(self) -> str:
        """A hash of the corrections that can change the model's result; empty if there are none."""
        if replace(self, patient=Patient(), acquired=None) == Corrections():
            return ""
        spacing = sorted((axis, float(value)) for axis, value in self.spacing_um.items())
        return hash_values(self.eye, spacing, *self.orientation, self.orientation_confirmed)

    def _orient_volume(self, volume: Volume) -> Volume:
        """Apply only the orientation to ``volume``."""
        if self.orientation == Orientation() and not (self.orientation_confirmed and volume.orientation_doubt):
            return volume
        return replace(volume.reorient(*self.orientation), entered=("orientation",))

    def apply_to(self, volume: Volume) -> Volume:
        """Apply all corrections to ``volume``, and list those that took effect in its ``entered`` field."""
        volume = self._orient_volume(volume)
        if self.eye and not volume.laterality:
            volume = replace(volume, laterality=self.eye, entered=(*volume.entered, "eye"))
        if (patient := fill_missing_identity(volume.patient, self.patient)) != volume.patient:
            volume = replace(volume, patient=patient, entered=(*volume.entered, "patient"))
        if self.acquired and not volume.acquired:
            volume = replace(volume, acquired=self.acquired, entered=(*volume.entered, "date"))
        for axis, value in self.spacing_um.items():
            if not volume.spacing.is_exact(axis):
                spacing = replace(volume.spacing, estimated=volume.spacing.estimated - {axis}, **{axis: value})
                volume = replace(volume, spacing=spacing, entered=(*volume.entered, axis))
        return volume

    def fill_missing(self, other: Corrections, allow_reorientation: bool) -> Corrections:
        """Return these corrections with each missing value taken from ``other``.

        The orientation is taken only with ``allow_reorientation``, because it invalidates existing annotations.
        """
        oriented = other if allow_reorientation and self.orientation == Orientation() else self
        same_orientation = oriented.orientation == other.orientation
        has_conflict = have_conflicting_identities(self.patient, other.patient)
        return replace(
            oriented,
            eye=self.eye or other.eye,
            spacing_um=(other.spacing_um if same_orientation else {}) | self.spacing_um,
            orientation_confirmed=self.orientation_confirmed or (same_orientation and other.orientation_confirmed),
            patient=self.patient if has_conflict else fill_missing_identity(self.patient, other.patient),
            acquired=self.acquired or other.acquired,
        )


@dataclass(frozen=True, kw_only=True)
class Scan:
    """One volume of one patient, in any file format. Equal pixels under another identity, eye or date are another scan.

    Attributes
    ----------
    patient_key
        Equal for all scans of one patient.
    digest
        The hash of the decoded pixels. It is empty for a file that has not been decoded, or cannot be (``error``).
    source, series, file_stamp
        The file's path, series number and :func:`compute_file_stamp` when it was last opened. ``source`` is empty
        for a review of format 1 whose file has not been opened yet.
    stated_patient, stated_eye, stated_date
        The file's values. :attr:`patient`, :attr:`eye` and :attr:`acquired` include the corrections.
    """

    id: str
    patient_key: str
    digest: str = ""
    source: str = field(default="", repr=False)
    series: int | None = None
    label: str = field(default="", repr=False)
    file_stamp: str = field(default="", metadata=stored_as("stamp"))
    bscan_count: int = field(default=0, metadata=stored_as("bscans"))
    scanner: str | None = None
    stated_patient: Patient = field(default=Patient(), repr=False)
    stated_eye: Laterality | None = None
    stated_date: date | None = None
    acquired_time: time | None = None
    dicom: DicomSource | None = field(default=None, repr=False)
    synthetic: bool = False
    corrections: Corrections = field(default_factory=Corrections)
    error: str = ""

    @classmethod
    def from_volume(cls, volume: Volume) -> Self:
        """Create the entry of a decoded, uncorrected ``volume``."""
        scan_id = compute_scan_id(volume.digest, volume.patient, volume.laterality, volume.acquired)
        return cls._from_info(volume, scan_id, volume.digest, len(volume))

    @classmethod
    def from_series(cls, series: Series) -> Self:
        """Create a placeholder entry from the header of ``series``. Its ID is the location ID."""
        info = series.info
        return cls._from_info(
            info, compute_location_id(_get_absolute_source(info), info.series), "", series.bscan_count
        )

    @classmethod
    def _from_info(cls, info: ScanInfo, scan_id: str, digest: str, bscan_count: int) -> Self:
        return cls(
            id=scan_id,
            patient_key=scan_id,
            digest=digest,
            source=_get_absolute_source(info),
            series=info.series,
            label=info.label,
            file_stamp=compute_file_stamp(info),
            bscan_count=bscan_count,
            scanner=info.scanner,
            stated_patient=info.patient,
            stated_eye=info.laterality,
            stated_date=info.acquired,
            acquired_time=info.acquired_time,
            dicom=info.dicom,
            synthetic=info.synthetic,
        )

    @property
    def patient(self) -> Patient:
        return fill_missing_identity(self.stated_patient, self.corrections.patient)

    @property
    def eye(self) -> Laterality | None:
        return self.stated_eye or self.corrections.eye

    @property
    def acquired(self) -> date | None:
        return self.stated_date or self.corrections.acquired

    @property
    def code(self) -> str:
        """The case code, which replaces the identity when names are hidden."""
        return f"Case {self.id[:CODE_LENGTH].upper()}"

    @property
    def stated_id(self) -> str:
        """The ID computed from the current file. :attr:`id` was computed from the first file that held the scan."""
        return compute_scan_id(self.digest, self.stated_patient, self.stated_eye, self.stated_date)

    def has_conflicting_visit(self, other: Scan) -> bool:
        """Return whether both files state an eye or a date, and it differs."""
        has_conflicting_eye = have_conflicting_values(self.stated_eye, other.stated_eye)
        return has_conflicting_eye or have_conflicting_values(self.stated_date, other.stated_date)

    def is_same_eye_up_to(self, other: Scan) -> bool:
        """Return whether this scan is ``other``, or shows the same known eye on the date of ``other`` or earlier."""
        is_not_later = bool(self.acquired and other.acquired and self.acquired <= other.acquired)
        return self.id == other.id or (is_not_later and self.eye is not None and self.eye == other.eye)

    def matches_header(self, other: Scan) -> bool:
        """Return whether the two files state no conflicting identity, eye or date."""
        has_conflicting_identity = have_conflicting_identities(self.stated_patient, other.stated_patient)
        return not (has_conflicting_identity or self.has_conflicting_visit(other))

    def without_identity(self) -> Self:
        """Return a copy with the case code as the patient's name, and no ID, birth date, path or UID."""
        return replace(
            self,
            source="",
            label="",
            stated_patient=Patient(self.code),
            dicom=None,
            corrections=replace(self.corrections, patient=Patient()),
            error="The scan cannot be read." if self.error else "",  # the original message can contain a path
        )


def parse_case_code(text: str) -> str:
    """Return the scan ID prefix in a typed case code, such as "Case 1A2B3C4D"."""
    return fold_text(text).encode(errors="replace").decode().removeprefix("case").strip()


def compute_scan_id(digest: str, patient: Patient, eye: Laterality | None = None, day: date | None = None) -> str:
    """Return an ID that is equal on every workstation for equal pixels and metadata."""
    return hash_values(digest, fold_text(patient.name), fold_text(patient.id), patient.born, eye, day)


def compute_location_id(source: str, series: int | None) -> str:
    """Hash a file's path and series number."""
    return hash_values(source, series)


def compute_file_stamp(info: ScanInfo) -> str:
    """Hash the paths, sizes and modification times of a scan's files, without reading them."""
    file_states = []
    for path in info.files:
        with suppress(OSError):
            stat = path.stat()
            file_states.append((path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    return hash_values(file_states)


def _get_absolute_source(info: ScanInfo) -> str:
    return info.source if info.synthetic or not info.source else os.path.abspath(info.source)  # noqa: PTH100
