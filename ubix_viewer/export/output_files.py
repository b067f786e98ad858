"""Validates and writes output paths, so that a mistyped path never overwrites a scan or the record."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from ubix_engine import UbixError
from ubix_engine.atomic_write import replace_atomically, translate_write_errors
from ubix_engine.io.format_detection import detect_format
from ubix_viewer.records.database import RecordDatabase

# Encapsulated PDF, and Macular Grid Thickness and Volume Report.
_REPORT_SOP_CLASS_UIDS = (b"1.2.840.10008.5.1.4.1.1.104.1", b"1.2.840.10008.5.1.4.1.1.79.1")
_BINARY_BYTES = re.compile(rb"[\0-\x08\x0e-\x1a\x1c-\x1f]")
_UTF16_BOMS = (b"\xff\xfe", b"\xfe\xff")
_HEADER_BYTES, _FILE_META_BYTES = 4096, 256


def write_output(path: Path, content: bytes, source_paths: Iterable[Path] = ()) -> None:
    """Validate ``path`` with :func:`validate_output_path`, and write ``content`` to it atomically."""
    validate_output_path(path, source_paths)
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def validate_output_path(path: Path, source_paths: Iterable[Path] = ()) -> None:
    """Raise UbixError unless ``path`` is new, a report or a text file, and is none of ``source_paths``."""
    with translate_write_errors(path):
        if not path.parent.is_dir():
            raise UbixError(f"Could not write {path}: its directory does not exist.")
        if RecordDatabase().owns_path(path):
            raise UbixError(f"{path} belongs to the record, and is not overwritten. Choose another name.")
        if path.exists() and not path.is_file():
            raise UbixError(f"Could not write {path}: it is a directory, a pipe or a device. Name a file.")
        if not path.exists() or not path.stat().st_size:
            return
        with path.open("rb") as file:
            header = file.read(_HEADER_BYTES)
        is_report = header.startswith(b"%PDF") or any(
            uid in header[:_FILE_META_BYTES] for uid in _REPORT_SOP_CLASS_UIDS
        )
        if any(source.exists() and path.samefile(source) for source in source_paths) or (
            detect_format(path) and not is_report
        ):
            raise UbixError(f"{path} is a scan, and is not overwritten. Choose another name.")
    is_text = not _BINARY_BYTES.search(header) or (path.suffix.lower() == ".csv" and header.startswith(_UTF16_BOMS))
    if not (is_report or is_text):
        raise UbixError(f"{path} is not a report or a table, and may be part of a scan. It is not overwritten.")


def validate_new_path(path: Path) -> None:
    """Raise UbixError if ``path`` exists, or is not a valid output path."""
    if os.path.lexists(path):
        raise UbixError(f"{path} already exists, and is not overwritten. Choose another name.")
    validate_output_path(path)
