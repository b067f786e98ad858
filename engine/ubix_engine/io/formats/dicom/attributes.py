"""Tolerant access to DICOM attributes: an absent or wrongly typed value becomes an empty one."""

import re
from datetime import date, time
from typing import Any

import numpy as np
from pydicom import Dataset, Sequence, config, dcmread, uid

from ubix_engine.arrays import Floats
from ubix_engine.io.error_translation import ignore_parser_warnings, translate_parser_errors
from ubix_engine.io.metadata import create_valid_date, create_valid_time
from ubix_engine.io.paths import BoundedFile, InputPath

# pydicom's validation messages quote the offending value, which can be a patient's name.
config.settings.reading_validation_mode = config.IGNORE
config.logger.disabled = True

_TOLERATED_DEFECTS = (
    r"Expected (ex|im)plicit VR",
    "VR lookup failed",
    "Unknown encoding",
    "Incorrect value for Specific Character Set",
    "Value '.*' (for Specific Character Set|cannot be used as code extension)",
    "Failed to decode byte string",
    "Found unknown escape sequence",
    r"The pixel data is \d+ bytes long",
    "The number of bytes of (compressed )?pixel data",
    "The decoded RLE segment contains non-conformant padding",
    # The reader reports these itself, as a truncated file or as missing B-scans.
    "End of file reached before delimiter",
    "The end of the encapsulated pixel data has been reached",
)


def read_dataset(path: InputPath, **options: Any) -> Dataset:
    """Parse the file at ``path``, with or without a preamble. ``options`` are passed to ``pydicom.dcmread``."""
    ignore_parser_warnings("pydicom", _TOLERATED_DEFECTS)
    with BoundedFile(path) as file, translate_parser_errors():
        return dcmread(file, force=True, **options)


def get_value(dataset: Dataset, keyword: str) -> Any:
    """Return the value of ``keyword``, or ``None``. pydicom parses it on first access, so this can detect damage."""
    if keyword not in dataset:
        return None
    with translate_parser_errors():
        return dataset.get(keyword)


def get_text(dataset: Dataset, keyword: str) -> str:
    value = get_value(dataset, keyword)
    return "" if value is None else str(value)


def get_numbers(dataset: Dataset, keyword: str) -> Floats:
    """Return the values of ``keyword``, or an empty array unless all are finite numbers."""
    try:
        values = np.ravel(np.array(get_value(dataset, keyword), np.float64))
    except TypeError, ValueError:
        return np.empty(0)
    return values if (np.abs(values) < 1e15).all() else np.empty(0)


def get_number(dataset: Dataset, keyword: str) -> float:
    """Return the value of ``keyword``, or 0 unless it is one number."""
    values = get_numbers(dataset, keyword)
    return float(values[0]) if len(values) == 1 else 0.0


def get_integer(dataset: Dataset, keyword: str) -> int:
    return int(get_number(dataset, keyword))


def get_items(dataset: Dataset, keyword: str) -> list[Dataset]:
    """Return the items of the sequence ``keyword``."""
    value = get_value(dataset, keyword)
    return list(value) if isinstance(value, Sequence) else []


def get_sop_class(header: Dataset) -> uid.UID:
    return uid.UID(get_text(header, "SOPClassUID") or get_text(header.file_meta, "MediaStorageSOPClassUID"))


def is_secondary_capture(header: Dataset) -> bool:
    return "Secondary Capture" in get_sop_class(header).name


def has_burned_in_annotation(header: Dataset) -> bool:
    """A screen capture counts whatever it declares, as it shows what was on the screen."""
    return get_text(header, "BurnedInAnnotation").strip().upper() == "YES" or is_secondary_capture(header)


def parse_date(value: str) -> date | None:
    """Parse a DA value, or the start of a DT value."""
    match = re.match(r"(\d{4})\.?(\d\d)\.?(\d\d)", value)
    return create_valid_date(*map(int, match.groups())) if match else None


def parse_time(value: str) -> time | None:
    """Parse a TM value, to whole seconds."""
    match = re.match(r"(\d\d):?(\d\d):?(\d\d)?", value)
    return create_valid_time(*map(int, match.groups("0"))) if match else None
