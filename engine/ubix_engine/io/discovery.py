"""Discovery of the scans in a file, a directory tree or a zip archive."""

import os
from collections.abc import Iterator
from functools import partial
from itertools import chain, groupby
from pathlib import Path

from ubix_engine.errors import ManyScansError, NoScanError, ReadError, UnsupportedFormatError
from ubix_engine.io.directory_listing import (
    ListedSeries,
    is_dicomdir,
    list_dicom_files,
    list_directory_contents,
    list_file,
    list_visible_entries,
)
from ubix_engine.io.error_translation import translate_read_errors
from ubix_engine.io.format_detection import has_scan_suffix, try_detect_format
from ubix_engine.io.paths import InputPath, is_link
from ubix_engine.io.series import MIN_STACK_SIZE, Series, create_failed_series, try_list_series
from ubix_engine.io.sidecar_detection import ContentType, classify_content, remove_sidecars
from ubix_engine.io.zip_archive import ZipMember, clear_archive_cache_on_exit
from ubix_engine.scan.volume import Volume
from ubix_engine.text import format_count, join_text

type _Sources = Iterator[tuple[InputPath, list[Series]]]

_MAX_SIDECAR_COUNT = 6  # Directories of label maps and fundus images next to the directory of one scan.
_MULTIPLE_SCANS_MESSAGE = "This directory has several scans in its subdirectories. Open one, or use --recursive."


def read_volume(path: str | Path, series: int | None = None) -> Volume:
    """Read the scan in the file or directory ``path``. If it has several, ``series`` selects one, counting from 1."""
    return choose_series(path, series).load()


def choose_series(path: str | Path, series: int | None = None) -> Series:
    """Return the series that ``read_volume`` loads. Raise ``ManyScansError`` if ``series`` is needed but not given."""
    series_list = list_series(path)
    series_count = len(series_list)
    if series is None and series_count > 1:
        raise ManyScansError(f"This source contains {series_count} scans. Choose a series from 1 to {series_count}.")
    if series is not None and not 1 <= series <= series_count:
        raise ReadError(f"There is no series {series}: this source contains {format_count(series_count, 'scan')}.")
    return series_list[(series or 1) - 1]


def list_series(path: str | Path) -> list[Series]:
    """List the one or more scans in the file, directory or zip archive at ``path``, without decoding them."""
    root = Path(path)
    with translate_read_errors(), clear_archive_cache_on_exit():
        if is_dicomdir(root):
            root = root.parent
        series_list = _list_directory(root) if root.is_dir() else _list_file_or_archive(root)
    return _number_series(series_list, os.fspath(path))


def walk(folder: str | Path) -> Iterator[Series]:
    """Yield every scan under ``folder``. An unreadable or unsupported file yields a series that raises on ``load``."""
    for source, series_list in _walk_directory(Path(folder), [Path(os.path.realpath(folder))]):
        yield from _number_series(series_list, str(source))


def _walk_directory(directory: InputPath, roots: list[Path], skip_dicom: bool = False) -> _Sources:
    """Yield each source with its scans. ``roots`` are the resolved directory trees that are being walked."""
    try:
        with translate_read_errors():
            paths, entries = list_visible_entries(directory), []
            if not skip_dicom and any(map(is_dicomdir, paths)):
                entries = [ListedSeries(None, series) for series in _list_dicom_recursively([directory])]
                skip_dicom = True
            paths = [path for path in paths if not (skip_dicom and try_detect_format(path) == "dicom")]
            contents = list_directory_contents(paths)
            subdirectories = [path for path in paths if path.is_dir() or _is_broken_link(path)]
            entries = [
                entry
                for entry in entries + contents.entries
                if not (entry.series.is_unrelated or (subdirectories and _is_photograph(entry.series)))
            ]
    except ReadError as error:
        yield directory, [create_failed_series(error)]
        return
    is_single_export = len({entry.path for entry in entries}) == 1 and bool(entries[0].series.image_paths)
    for path, group in groupby(entries, key=lambda entry: entry.path):
        yield directory if is_single_export else path or directory, [entry.series for entry in group]
    for path in contents.unopened_paths:
        series_list = try_list_series(partial(_list_file_or_archive, path))
        yield path, [series for series in series_list if not series.is_unrelated]
    yield from _walk_directories(subdirectories, roots, skip_dicom)


def _walk_directories(directories: list[InputPath], roots: list[Path], skip_dicom: bool) -> _Sources:
    for path in directories:
        if isinstance(path, Path) and is_link(path) and (error_message := _register_link_target(path, roots)):
            yield path, [create_failed_series(ReadError(error_message))]
        else:
            yield from _walk_directory(path, roots, skip_dicom and not is_link(path))


def _register_link_target(link: Path, roots: list[Path]) -> str | None:
    """Add the target of ``link`` to ``roots``, or return why it is not followed."""
    if not link.is_dir():
        return "This link's target does not exist. If it is on another drive, connect that drive."
    target = link.resolve()
    if any(target.is_relative_to(root) or root.is_relative_to(target) for root in roots):
        return "This link is not followed, since its target overlaps a directory that is already being searched."
    roots.append(target)
    return None


def _list_file_or_archive(path: InputPath) -> list[Series]:
    if try_detect_format(path) != "zip":
        return remove_sidecars(list_file(path))
    if isinstance(path, ZipMember):
        raise UnsupportedFormatError("This is a zip archive inside another. Extract the outer one.")
    series_list = []
    with clear_archive_cache_on_exit():
        for source, scans in _walk_directory(ZipMember(path.absolute()), []):
            member_name = source.member_path.as_posix().removeprefix(".") if isinstance(source, ZipMember) else ""
            series_list += [_prefix_label(series, member_name) for series in scans]
        series_list = remove_sidecars(series_list)
    if not series_list:
        raise NoScanError("This zip archive contains no OCT scan.")
    return series_list


def _list_directory(directory: Path) -> list[Series]:
    """Zip archives and unsupported files count only if there is no other scan, as they are often copies of it."""
    paths = list_visible_entries(directory)
    if any(map(is_dicomdir, paths)) and (dicom_series := _list_dicom_recursively([directory])):
        return dicom_series
    contents = list_directory_contents(paths)
    series_list = [_label_with_file_name(series, path) for path, series in contents.entries]
    scans = [series for series in series_list if not series.is_unrelated]
    if all(series.info.format.startswith("Image") and series.bscan_count < MIN_STACK_SIZE for series in scans):
        nested_series = _list_subdirectories([path for path in paths if path.is_dir()], directory)
        if any(series.bscan_count for series in nested_series) or not (scans or contents.unopened_paths):
            scans = nested_series
    if scans and contents.unopened_paths:
        file_count = format_count(len(contents.unopened_paths), "file")
        note = f"Skipped {file_count} in the same directory: zip archives or unsupported formats."
        return [series.add_notes(note) for series in scans]
    if scans:
        return scans
    for path in contents.unopened_paths:
        archive_series = try_list_series(partial(_list_file_or_archive, path))
        series_list += [_label_with_file_name(series, path) for series in archive_series]
    if not series_list:
        raise ReadError("This directory contains no OCT scan.")
    return [series for series in series_list if not series.is_unrelated] or series_list[:1]


def _list_subdirectories(directories: list[InputPath], parent: Path) -> list[Series]:
    """Return the one scan or DICOM export under ``directories``, or else the first unsupported file."""
    has_only_dicom = all(format_name in ("dicom", "zip") for _, format_name in _iterate_recognized_files(directories))
    if has_only_dicom and (dicom_series := _list_dicom_recursively(directories)):
        return dicom_series
    scans: list[Series] = []
    unsupported: list[Series] = []
    for source, series_list in _walk_directories(directories, [parent.resolve()], skip_dicom=False):
        for series in series_list:
            # A video or a circular link must not prevent opening the scan next to it.
            (scans if series.bscan_count or _is_damaged_scan(source) else unsupported).append(series)
        if len(scans) > _MAX_SIDECAR_COUNT + 1:
            raise ManyScansError(_MULTIPLE_SCANS_MESSAGE)
    if len(scans := remove_sidecars(scans)) > 1:
        raise ManyScansError(_MULTIPLE_SCANS_MESSAGE)
    return scans or unsupported[:1]


def _list_dicom_recursively(directories: list[InputPath]) -> list[Series]:
    return list_dicom_files(
        [path for path, format_name in _iterate_recognized_files(directories) if format_name == "dicom"]
    )


def _iterate_recognized_files(directories: list[InputPath]) -> Iterator[tuple[InputPath, str]]:
    """Yield each recognized file at any depth, with its format. Links are not followed, as they can form cycles."""
    for path in chain.from_iterable(map(list_visible_entries, directories)):
        if path.is_dir() and not is_link(path):
            yield from _iterate_recognized_files([path])
        elif not is_dicomdir(path) and (format_name := try_detect_format(path)):
            yield path, format_name


def _is_damaged_scan(source: InputPath) -> bool:
    """Return whether the unreadable ``source`` would be a scan if it were intact."""
    return not is_link(source) and (source.is_dir() or try_detect_format(source) is not None or has_scan_suffix(source))


def _is_broken_link(path: InputPath) -> bool:
    return isinstance(path, Path) and is_link(path) and not path.exists()


def _is_photograph(series: Series) -> bool:
    return 0 < series.bscan_count < MIN_STACK_SIZE and classify_content(series) is ContentType.PHOTOGRAPH


def _label_with_file_name(series: Series, path: InputPath | None) -> Series:
    return series if not path or path.name in series.info.label else _prefix_label(series, path.name)


def _prefix_label(series: Series, prefix: str) -> Series:
    return series.replace_info(label=join_text(prefix, series.info.label, separator=", ") or "")


def _number_series(series_list: list[Series], source: str) -> list[Series]:
    return [
        series.replace_info(source=source, series=number if len(series_list) > 1 else None)
        for number, series in enumerate(series_list, 1)
    ]
