"""The patient, eye, date and scan pattern of a DICOM scan."""

from datetime import date, time

from pydicom import Dataset

from ubix_engine.io.formats.dicom.attributes import (
    get_items,
    get_sop_class,
    get_text,
    has_burned_in_annotation,
    parse_date,
    parse_time,
)
from ubix_engine.io.formats.dicom.frames import DicomFrame, count_absent_parts
from ubix_engine.io.formats.dicom.geometry import DicomGeometry
from ubix_engine.io.metadata import UNVERIFIED_FORMAT_NOTE, parse_laterality, parse_pattern_name
from ubix_engine.io.paths import get_disk_paths
from ubix_engine.scan.provenance import DicomInstance, DicomSource
from ubix_engine.scan.volume import Patient, Pattern, ScanInfo, Spacing
from ubix_engine.text import format_count, join_text

_STUDY_KEYWORDS = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "IssuerOfPatientID"),
    *("StudyInstanceUID", "StudyDate", "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName"),
)
# CID 4211, as SNOMED CT and as the older SRT codes: the cornea and its layers, anterior chamber, iris, lens, ciliary
# body, conjunctiva and sclera.
_ANTERIOR_CODES = (
    *("28726007", "65431007", "15775008", "31636006", "41296002", "78076003", "29534007", "29445007", "18619003"),
    *("T-AA200", "T-AA260", "T-AA220", "T-AA050", "T-AA500", "T-AA700", "T-AA400", "T-AA860", "T-AA110"),
)
_PATTERN_BY_CODE = {
    **dict.fromkeys(_ANTERIOR_CODES, Pattern.ANTERIOR),
    **dict.fromkeys(("81016008", "T-AA630"), Pattern.DISC),
    # CID 4272
    **dict.fromkeys(("128282", "128287"), Pattern.RADIAL),
    **dict.fromkeys(("128284", "128285"), Pattern.CIRCLE),
    **dict.fromkeys(("128283", "128286", "128288"), Pattern.OTHER),
}
_CODE_SEQUENCES = ("AnatomicRegionSequence", "PrimaryAnatomicStructureSequence", "ScanPatternTypeCodeSequence")


def create_scan_info(frames: list[DicomFrame], geometry: DicomGeometry) -> ScanInfo:
    """Return the metadata of the scan that consists of ``frames``, in B-scan order."""
    files = list(dict.fromkeys(frame.file for frame in frames))
    header, pattern = files[0].header, _get_declared_pattern(frames[0]) or geometry.lines.pattern
    acquired, acquired_time = _get_acquisition_time(header)
    spacing = geometry.spacing
    notes = [UNVERIFIED_FORMAT_NOTE, *geometry.notes]
    if absent_count := count_absent_parts(frames):
        notes.append(f"The scan was exported in parts, and {format_count(absent_count, 'part')} could not be found.")
    laterality_codes = {get_text(header, "ImageLaterality"), get_text(header, "Laterality")}
    instances = tuple(
        DicomInstance(str(get_sop_class(file.header)), get_text(file.header, "SOPInstanceUID")) for file in files
    )
    return ScanInfo(
        label=join_text(get_text(header, "SeriesDescription"), files[0].path.name, separator=", ") or "",
        files=get_disk_paths(file.path for file in files),
        format="DICOM",
        spacing=Spacing(spacing.axial, spacing.lateral) if pattern is Pattern.RADIAL else spacing,
        laterality=parse_laterality(*laterality_codes, *{frame.laterality_code for frame in frames}),
        patient=parse_patient(header),
        acquired=acquired,
        acquired_time=acquired_time,
        scanner=join_text(get_text(header, "Manufacturer"), get_text(header, "ManufacturerModelName")),
        pattern=pattern,
        burned_in_annotation=any(has_burned_in_annotation(file.header) for file in files),
        study={keyword: value for keyword in _STUDY_KEYWORDS if (value := get_text(header, keyword))},
        dicom=DicomSource(get_text(header, "StudyInstanceUID"), get_text(header, "SeriesInstanceUID"), instances),
        notes=tuple(notes),
        **({} if pattern in (Pattern.CIRCLE, Pattern.OTHER) else geometry.lines.get_info_fields()),
    )


def parse_patient(header: Dataset) -> Patient:
    """Return the name, ID and birth date in ``header``."""
    patient_id = join_text(get_text(header, "PatientID"))
    return Patient(_parse_patient_name(header), patient_id, get_date(header, "PatientBirthDate"))


def get_date(header: Dataset, keyword: str) -> date | None:
    return parse_date(get_text(header, keyword))


def _get_declared_pattern(frame: DicomFrame) -> Pattern | None:
    """Return the pattern if the attributes declare anything other than a macular raster."""
    header = frame.file.header
    codes = (
        get_text(item, "CodeValue")
        for parent in (header, frame.get_group("FrameAnatomySequence"))
        for keyword in _CODE_SEQUENCES
        for item in get_items(parent, keyword)
    )
    if coded_pattern := next(filter(None, map(_PATTERN_BY_CODE.get, codes)), None):
        return coded_pattern
    orientation = get_text(frame.get_group("OphthalmicFrameLocationSequence"), "OphthalmicImageOrientation")
    if orientation == "TRANSVERSE":
        return Pattern.OTHER
    if (orientation == "NONLINEAR" or len(frame.localizer_points) > 2) and not frame.is_straight:
        return Pattern.CIRCLE
    return parse_pattern_name(get_text(header, "ProtocolName"), get_text(header, "SeriesDescription"))


def _parse_patient_name(header: Dataset) -> str | None:
    """Use the first non-empty one of the alphabetic, ideographic and phonetic component groups."""
    for group in get_text(header, "PatientName").split("="):
        family_name, *given_names = group.split("^")
        if name := join_text(family_name, join_text(*given_names[:2]), separator=", "):
            return name
    return None


def _get_acquisition_time(header: Dataset) -> tuple[date | None, time | None]:
    datetime_text = get_text(header, "AcquisitionDateTime")
    for date_text, time_text in (
        (datetime_text, datetime_text[8:]),
        (get_text(header, "AcquisitionDate"), get_text(header, "AcquisitionTime")),
        (get_text(header, "StudyDate"), get_text(header, "StudyTime")),
    ):
        if acquired := parse_date(date_text):
            return acquired, parse_time(time_text)
    return None, None
