"""Listing of the scans in one file, or in the files of one directory."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import NamedTuple

from PIL import ExifTags

from ubix_engine.errors import DamagedFileError, UnsupportedFormatError
from ubix_engine.io.error_translation import suppress_read_errors
from ubix_engine.io.format_detection import (
    UNRECOGNIZED_FORMAT_MESSAGE,
    detect_format,
    find_header_file,
    get_unsupported_format_message,
    has_scan_suffix,
    try_detect_format,
)
from ubix_engine.io.formats import images
from ubix_engine.io.formats.image_files import open_image
from ubix_engine.io.paths import InputPath, get_file_size, sort_by_name
from ubix_engine.io.series import MIN_STACK_SIZE, Series, try_list_series
from ubix_engine.io.sidecar_detection import ContentType, classify_content, find_sidecar_indices

_XML_EXPORT_FORMATS = ("heidelberg.xml_export", "nidek")
_DECLARED_TIFF_STACK = re.compile(r"^images=(?!1$)\d|\"truncated\": true", re.MULTILINE)


class ListedSeries(NamedTuple):
    """``path`` is the file that opens ``series``; ``None`` if it was assembled from the directory's files."""

    path: InputPath | None
    series: Series


@dataclass(frozen=True)
class DirectoryContents:
    """``unopened_paths`` are the zip archives, and the files in an unsupported format that may contain a scan."""

    entries: list[ListedSeries]
    unopened_paths: list[InputPath]


def list_file(path: InputPath) -> list[Series]:
    """List the scans in any file but a zip archive. Readers are imported on first use, as some load slowly."""
    if not get_file_size(path) or not path.is_file():
        raise DamagedFileError("The file is empty.")
    path = find_header_file(path) or path
    if not (format_name := detect_format(path)):
        raise UnsupportedFormatError(get_unsupported_format_message(path) or UNRECOGNIZED_FORMAT_MESSAGE)
    module_name = "dicom.reader" if format_name == "dicom" else format_name
    return list(import_module(f"ubix_engine.io.formats.{module_name}").list_file(path))


def list_dicom_files(paths: list[InputPath]) -> list[Series]:
    """List the scans in the DICOM files at ``paths``. An error becomes a failed series."""
    if not paths:
        return []
    return try_list_series(lambda: import_module("ubix_engine.io.formats.dicom.reader").list_files(paths))


def list_directory_contents(paths: list[InputPath]) -> DirectoryContents:
    """List the scans in ``paths``, the entries of one directory, without its subdirectories and sidecar files."""
    paths_by_format: dict[str | None, list[InputPath]] = defaultdict(list)
    for path in paths:
        if path.is_file() and not is_dicomdir(path):
            paths_by_format[try_detect_format(path)].append(path)
    unrecognized_paths, zip_paths, dicom_paths, image_paths, tiff_paths = (
        paths_by_format.pop(format_name, []) for format_name in (None, "zip", "dicom", "images", "tiff")
    )
    volume_paths = [path for same_format_paths in paths_by_format.values() for path in same_format_paths]
    entries = [ListedSeries(None, series) for series in list_dicom_files(dicom_paths)]
    entries += _list_each_file(sort_by_name([*filter(has_scan_suffix, unrecognized_paths), *volume_paths]))

    claimed_paths = {path for entry in entries for path in entry.series.image_paths}
    stack_paths = [path for path in tiff_paths if path not in claimed_paths and _is_tiff_stack(path)]
    entries += _list_each_file(stack_paths)
    claimed_paths.update(stack_paths)
    loose_paths = [path for path in image_paths + tiff_paths if path not in claimed_paths]
    has_xml_export = any(paths_by_format[format_name] for format_name in _XML_EXPORT_FORMATS)
    entries = _add_loose_images(entries, loose_paths, has_xml_export)

    sidecar_indices = find_sidecar_indices([entry.series for entry in entries])
    return DirectoryContents(
        [entry for index, entry in enumerate(entries) if index not in sidecar_indices],
        sort_by_name([*zip_paths, *filter(_may_contain_scan, unrecognized_paths)]),
    )


def list_visible_entries(directory: InputPath) -> list[InputPath]:
    """Return the entries of ``directory`` in name order, without hidden files and macOS resource forks."""
    return sort_by_name(path for path in directory.iterdir() if not path.name.startswith((".", "__MACOSX")))


def is_dicomdir(path: InputPath) -> bool:
    return path.name.upper() == "DICOMDIR" and path.is_file()


def _list_each_file(paths: list[InputPath]) -> list[ListedSeries]:
    return [ListedSeries(path, series) for path in paths for series in try_list_series(partial(list_file, path))]


def _add_loose_images(entries: list[ListedSeries], paths: list[InputPath], has_xml_export: bool) -> list[ListedSeries]:
    """Add the scans that the images at ``paths`` form. Too few images next to another scan only add a note to it."""
    has_other_scan = not all(entry.series.is_unrelated for entry in entries)
    if len(paths) >= MIN_STACK_SIZE or (len(paths) > 1 and not has_other_scan):
        image_series = try_list_series(partial(images.list_files, paths))
        if has_xml_export:  # Images that an export does not refer to are a scan only if they are numbered like one.
            image_series = list(filter(_is_numbered_scan, image_series))
        # Series numbers are stored in the record, so the order is fixed: DICOM, images, other files.
        return sorted([*entries, *(ListedSeries(None, series) for series in image_series)], key=lambda e: bool(e.path))
    if not has_other_scan:
        return entries + _list_each_file(paths)
    if has_xml_export:
        return entries
    bscan_count = sum(classify_content(entry.series) is ContentType.SCAN for entry in _list_each_file(paths))
    notes = images.create_skipped_image_notes(bscan_count)
    return [ListedSeries(path, series.add_notes(*notes)) for path, series in entries]


def _may_contain_scan(path: InputPath) -> bool:
    """A file that cannot be opened counts, so that it is reported."""
    with suppress_read_errors():
        return get_unsupported_format_message(path) is not None
    return True


def _is_tiff_stack(path: InputPath) -> bool:
    """A stack declares itself, or has at least three pages: a second one may be a thumbnail."""
    with suppress_read_errors(), open_image(path) as image:
        if not _DECLARED_TIFF_STACK.search(str(image.getexif().get(ExifTags.Base.ImageDescription, ""))):
            image.seek(2)
        return True
    return False


def _is_numbered_scan(series: Series) -> bool:
    return series.bscan_count > 0 and images.UNEVENLY_NUMBERED_NOTE not in series.info.notes
