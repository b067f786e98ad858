"""Parsing of the laterality, dates, text and scan pattern in the metadata of any format."""

import re
from datetime import date, time, timedelta

from ubix_engine.scan.volume import Laterality, Pattern

UNVERIFIED_FORMAT_NOTE = "This format was checked on constructed files only: compare with the scanner's own viewer."
_LATERALITY_BY_CODE: dict[str, Laterality] = {"R": "OD", "OD": "OD", "RIGHT": "OD", "L": "OS", "OS": "OS", "LEFT": "OS"}
_PATTERN_KEYWORDS = {
    Pattern.ANTERIOR: r"anterior|cornea\w*|pachymetry|(?<!wide )angle|sclera",
    Pattern.DISC: r"dis[ck]|onh|optic nerve|rnfl|\w*papill\w+",
    Pattern.FLOW: r"flow",
    Pattern.RADIAL: r"radial",
    Pattern.CIRCLE: r"circle|circular",
}


def parse_laterality(*codes: str | None) -> Laterality | None:
    """Return the eye that all non-blank ``codes`` agree on. Any other code, such as "B" for both, gives ``None``."""
    eyes = {_LATERALITY_BY_CODE.get(code.strip().upper()) for code in codes if code and code.strip()}
    return eyes.pop() if len(eyes) == 1 else None


def parse_pattern_name(*texts: str | None) -> Pattern | None:
    """Return the pattern that a protocol name in ``texts`` implies, such as the disc for "ONH Angiography".

    Return ``None`` for a macular raster, which includes a wide scan that names both the macula and the disc.
    """
    spaced_text = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", " ".join(filter(None, texts)))
    words = re.sub(r"[\W\d_]+", " ", spaced_text).lower()
    is_macular = re.search(r"\b(macula|fovea)", words)
    for pattern, keywords in _PATTERN_KEYWORDS.items():
        if re.search(rf"\b({keywords})\b", words) and not (is_macular and pattern is Pattern.DISC):
            return pattern
    return None


def create_valid_date(year: int, month: int, day: int) -> date | None:
    """Return the date, or ``None`` if it is invalid or is a placeholder that anonymizers write, such as 1900-01-01."""
    try:
        return date(year, month, day) if 1901 <= year <= 2100 else None
    except ValueError, OverflowError:
        return None


def create_valid_time(hour: float, minute: float, second: float) -> time | None:
    """Return the time, or ``None`` if it is invalid or exactly midnight, which anonymizers write."""
    is_valid = 0 <= hour < 24 and 0 <= minute < 60 and 0 <= second < 60 and hour + minute + second > 0
    return time(int(hour), int(minute), int(second)) if is_valid else None


def add_days(epoch: date, days: float) -> date | None:
    """Return the date ``days`` after ``epoch``, validated like ``create_valid_date``."""
    try:
        return create_valid_date(*(epoch + timedelta(days=days)).timetuple()[:3])
    except ValueError, OverflowError:
        return None


def decode_text_field(data: bytes) -> str:
    """Decode the NUL-terminated Windows-1252 string in ``data``."""
    return data.partition(b"\0")[0].decode("cp1252", errors="replace")
