"""The origin of a scan: its DICOM objects, the scanner's own measurements, and the reader's changes to its pixels."""

from dataclasses import dataclass

from ubix_engine.scan.orientation import Orientation


@dataclass(frozen=True)
class DicomInstance:
    sop_class_uid: str
    sop_instance_uid: str


@dataclass(frozen=True)
class DicomSource:
    """``instances`` contain the B-scans, in scan order. A UID that the file omits is an empty string."""

    study_uid: str
    series_uid: str
    instances: tuple[DicomInstance, ...]


@dataclass(frozen=True)
class VendorThickness:
    """The scanner's own retinal thickness on the 1, 3 and 6 mm ETDRS grid.

    Attributes
    ----------
    sectors_um
        Keyed by "centre", "inner_nasal", "outer_superior" and so on. A sector without a value in the file is omitted.
    centre
        The grid centre as fractional (B-scan, A-scan) indices; ``None`` if the file does not locate it in the scan.
    centre_on_localizer
        The grid centre as (x, y) in localizer pixels.
    """

    sectors_um: dict[str, float]
    centre: tuple[float, float] | None = None
    centre_on_localizer: tuple[float, float] | None = None


@dataclass(frozen=True)
class PixelNormalization:
    """The changes that a reader made to the stored pixels. The default means none.

    Attributes
    ----------
    is_mirrored
        Whether the A-scan order was reversed, after ``orientation`` was applied.
    is_content_changed
        Whether the images were cropped, inverted, or reduced from colour channels to one B-scan.
    """

    orientation: Orientation = Orientation()  # noqa: RUF009 (a tuple is immutable)
    is_mirrored: bool = False
    is_content_changed: bool = False
