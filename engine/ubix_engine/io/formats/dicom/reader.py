"""Selection of the DICOM files that contain OCT, and their grouping into scans."""

import zlib
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import partial

from pydicom import Dataset, uid

from ubix_engine.errors import NoScanError, ReadError, TruncatedFileError, UnsupportedFormatError
from ubix_engine.io.error_translation import suppress_read_errors, translate_read_errors
from ubix_engine.io.format_detection import try_detect_format
from ubix_engine.io.formats.dicom.attributes import get_sop_class, get_text, is_secondary_capture, read_dataset
from ubix_engine.io.formats.dicom.frames import DicomFile, DicomFrame
from ubix_engine.io.formats.dicom.pixel_data import (
    ZEISS_SCRAMBLED_MESSAGE,
    PixelData,
    count_frames,
    get_frame_size,
    is_from_zeiss,
)
from ubix_engine.io.formats.dicom.series import InstanceLookup, create_series, list_stacks
from ubix_engine.io.heyex_composite import has_localizer
from ubix_engine.io.paths import InputPath, get_file_size, list_neighbor_files, read_head
from ubix_engine.io.series import Series, create_failed_series, try_list_series
from ubix_engine.io.stacking import validate_shape
from ubix_engine.text import join_text

_SCAN_KEYWORDS = (
    *("PatientID", "PatientName", "StudyInstanceUID", "SeriesInstanceUID", "ImageLaterality", "Laterality"),
    *("ConcatenationUID", "Rows", "Columns"),
)
_OCT_MODALITIES, _PHOTOGRAPH_MODALITIES = ("OPT", "OCT", "OT"), ("OP", "SC", "XC", "")
_FLOW_SOP_CLASS = uid.OphthalmicOpticalCoherenceTomographyBscanVolumeAnalysisStorage


def list_file(path: InputPath) -> list[Series]:
    """List the scan that ``path`` belongs to. Its other files and its localizer are searched in the same directory."""
    header = _read_header(path)
    file = _create_scan_file(path, header)
    if not file:
        raise _create_no_tomogram_error([header])
    files = [file]
    if (get_text(header, "SeriesInstanceUID") or file.part_number) and not is_standalone(file):
        files += _find_related_files(file)
    if not _contains_bscans(files[len(files) // 2]):
        raise _create_no_tomogram_error([header])
    return _list_group(files, partial(_find_neighbor_instance, path), requested_file=file)


def list_files(paths: Sequence[InputPath]) -> list[Series]:
    """List the scans in ``paths``, followed by a failed series for each file that cannot be read."""
    headers, failed_series = [], []
    instances: dict[str, tuple[InputPath, Dataset]] = {}
    groups: dict[Hashable, list[DicomFile]] = defaultdict(list)
    for path in paths:
        try:
            with translate_read_errors():
                headers.append(header := _read_header(path))
                instances[get_text(header, "SOPInstanceUID")] = path, header
                if file := _create_scan_file(path, header):
                    groups[_get_group_key(file)].append(file)
        except ReadError as error:
            failed_series.append(create_failed_series(error, path.name))
    series_list = [
        series
        for files in groups.values()
        if _contains_bscans(files[len(files) // 2])
        for series in try_list_series(partial(_list_group, files, instances.get), files[0].path.name)
    ]
    if not (series_list or failed_series):
        raise _create_no_tomogram_error(headers)
    return series_list + failed_series


def read_scan_file(path: InputPath) -> DicomFile | None:
    """Read the header at ``path``. Return ``None`` unless it is of a kind that can contain B-scans."""
    return _create_scan_file(path, _read_header(path))


def _read_header(path: InputPath) -> Dataset:
    header = read_dataset(path, stop_before_pixels=True)
    is_image = get_sop_class(header) in (uid.OphthalmicTomographyImageStorage, "") or is_secondary_capture(header)
    if is_image and "Rows" not in header:
        raise TruncatedFileError("The DICOM file is truncated: it ends before its image.")
    return header


def _create_scan_file(path: InputPath, header: Dataset) -> DicomFile | None:
    modality = get_text(header, "Modality")
    # OCT-Converter gives its fundus images the tomography class too.
    is_tomogram = get_sop_class(header) == uid.OphthalmicTomographyImageStorage and modality != "OP"
    is_capture = is_secondary_capture(header) and modality in _OCT_MODALITIES + _PHOTOGRAPH_MODALITIES
    return DicomFile(path, header, count_frames(path, header)) if is_tomogram or is_capture else None


def _contains_bscans(file: DicomFile) -> bool:
    """HEYEX also sends its screen captures with a photograph's modality. Only their pixels identify them."""
    if not is_secondary_capture(file.header) or get_text(file.header, "Modality") in _OCT_MODALITIES:
        return True
    with suppress_read_errors():
        validate_shape(file.frame_count, *get_frame_size(file.header))
        return has_localizer(PixelData(file.path, file.frame_count).decode_grayscale(file.frame_count // 2))
    return False


def is_standalone(file: DicomFile) -> bool:
    return file.frame_count > 1 and "ConcatenationUID" not in file.header


def _get_group_key(file: DicomFile) -> Hashable:
    """Return a key that is equal for the files of one scan, and for copies of a file."""
    attributes = tuple(get_text(file.header, keyword) for keyword in _SCAN_KEYWORDS)
    if is_standalone(file):
        return attributes, get_text(file.header, "SOPInstanceUID") or file.path
    return attributes


def get_instance_key(file: DicomFile) -> Hashable:
    """Return a key that is equal for copies of one instance within a group.

    Some anonymizers give all files the same ``SOPInstanceUID``, or none, so the key also includes their position.
    """
    if file.part_number and file.declared_part_count != 1:
        return file.part_number
    first_frame = DicomFrame(file, 0)
    is_unnumbered_frame = file.frame_count == 1 and not file.instance_number
    return (
        *(get_text(file.header, keyword) for keyword in ("SOPInstanceUID", "AcquisitionDateTime")),
        *(file.instance_number, file.frame_count),
        *(first_frame.patient_position.tobytes(), first_frame.localizer_line.tobytes()),
        zlib.crc32(read_head(file.path, get_file_size(file.path))) if is_unnumbered_frame else None,
    )


def _list_group(
    files: list[DicomFile], find_instance: InstanceLookup, requested_file: DicomFile | None = None
) -> list[Series]:
    """List the scans of one group, counting each instance once. If given, only ``requested_file``'s are listed."""
    copies_by_key = defaultdict(list)
    for file in files:
        copies_by_key[get_instance_key(file)].append(file)
    # The largest copy is the least likely to be truncated or lossy, and the shortest name to be the original's.
    unique_files = [
        max(copies, key=lambda file: (file is requested_file, get_file_size(file.path), -len(file.path.name)))
        for copies in copies_by_key.values()
    ]
    complete_scans = [[file] for file in unique_files if _is_complete_scan(file)]
    partial_files = [file for file in unique_files if not _is_complete_scan(file)]
    source_paths = [file.path for file in files]
    return [
        create_series(stack, source_paths, find_instance)
        for scan_files in (*complete_scans, partial_files)
        if scan_files and (requested_file is None or requested_file in scan_files)
        for stack in list_stacks(scan_files)
    ]


def _is_complete_scan(file: DicomFile) -> bool:
    """Spectralis declares each volume as a concatenation of one part."""
    return is_standalone(file) or (file.frame_count > 1 and file.declared_part_count == 1)


def _find_related_files(file: DicomFile) -> list[DicomFile]:
    group_key, related_files = _get_group_key(file), []
    for path in _iterate_dicom_neighbors(file.path):
        with suppress_read_errors():
            if (neighbor := read_scan_file(path)) and _get_group_key(neighbor) == group_key:
                related_files.append(neighbor)
    return related_files


def _find_neighbor_instance(path: InputPath, instance_uid: str) -> tuple[InputPath, Dataset] | None:
    for neighbor_path in _iterate_dicom_neighbors(path):
        with suppress_read_errors():
            if get_text(header := _read_header(neighbor_path), "SOPInstanceUID") == instance_uid:
                return neighbor_path, header
    return None


def _iterate_dicom_neighbors(path: InputPath) -> Iterator[InputPath]:
    neighbors = list_neighbor_files(path.parent)
    return (neighbor for neighbor in neighbors if neighbor != path and try_detect_format(neighbor) == "dicom")


def _create_no_tomogram_error(headers: list[Dataset]) -> ReadError:
    for header in headers:
        sop_class = get_sop_class(header)
        # Zeiss stores its scrambled scans in raw or private objects.
        if is_from_zeiss(header) and (sop_class == uid.RawDataStorage or sop_class.is_private):
            return UnsupportedFormatError(ZEISS_SCRAMBLED_MESSAGE)
        if sop_class == _FLOW_SOP_CLASS:
            message = "This DICOM file contains the flow of an OCT angiography. Open the structural OCT series."
            return UnsupportedFormatError(message)
    sop_class = get_sop_class(headers[-1])
    is_fundus_image = sop_class == uid.OphthalmicTomographyImageStorage
    class_name = "a fundus image" if is_fundus_image else join_text(sop_class.name.removesuffix(" Storage")[:64])
    return NoScanError(
        f"This DICOM is not an OCT tomogram but another kind of object ({class_name}). Open the OCT series."
    )
