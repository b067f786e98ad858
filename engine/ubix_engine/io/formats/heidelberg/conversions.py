"""The intensity and time encodings that Heidelberg's .vol and .e2e files share."""

from datetime import date, time

import numpy as np

from ubix_engine.arrays import Floats, Pixels
from ubix_engine.io.metadata import add_days, create_valid_time

SCANNER_NAME = "Heidelberg Engineering Spectralis"
_TICKS_PER_SECOND = 10**7
_TICKS_PER_DAY = 86_400 * _TICKS_PER_SECOND


def convert_reflectance(reflectance: Floats) -> Pixels:
    """Map linear ``reflectance`` to uint8 with a log curve that is within a few levels of HEYEX's own export.

    Values of 2 or more mark empty pixels, and become 0.
    """
    with np.errstate(invalid="ignore"):
        linear = np.where((reflectance > 0) & (reflectance < 1.999), reflectance, np.float32(0))
    intensity = (np.log(linear + np.float32(0.000244)) + np.float32(8.3)) * np.float32(255 / 8.285)
    return np.asarray(np.clip(intensity + np.float32(0.5), 0, 255).astype(np.uint8))


def parse_filetime_date(ticks: int) -> date | None:
    """Return the date of a Windows FILETIME, which counts ``ticks`` of 100 ns from 1601."""
    return add_days(date(1601, 1, 1), ticks // _TICKS_PER_DAY)


def parse_filetime_time(ticks: int) -> time | None:
    """Return the time of day of a Windows FILETIME, or ``None`` if its date is invalid."""
    minutes, second = divmod(ticks % _TICKS_PER_DAY // _TICKS_PER_SECOND, 60)
    return create_valid_time(*divmod(minutes, 60), second) if parse_filetime_date(ticks) else None
