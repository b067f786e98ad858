"""Dates as clinics write them in tables. A date with two valid interpretations is an error."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date
from enum import StrEnum

from ubix_engine import UbixError
from ubix_engine.text import fold_text


class DateOrder(StrEnum):
    """The order of the day and the month in a numeric date that ends with the year."""

    DMY = "dmy"
    MDY = "mdy"


class AmbiguousDateError(UbixError):
    """A date has more than one valid interpretation."""


_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_TIME_SUFFIX = re.compile(r"[ t]\d{1,2}:\d\d.*$")
_YEAR_FIRST = re.compile(r"(\d{4})([-/.]?)(\d\d)\2(\d\d)|(\d{4})[-/.](\d\d?)[-/.](\d\d?)")
_YEAR_LAST = re.compile(r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)")
_DAY, _MONTH, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<month>[a-z]{3,9})", r"(?P<year>\d{4}|\d\d)"
_NAMED_MONTH_PATTERNS = (
    re.compile(rf"{_DAY}[-/. ]*{_MONTH}[-/., ]*{_YEAR}"),
    re.compile(rf"{_MONTH}[-/. ]*{_DAY}[-/., ]+{_YEAR}"),
)


def parse_date(text: str, order: DateOrder | None = None) -> date:
    """Parse a date such as 2024-01-31, 31 Jan 2024 or 31/01/2024, ignoring any time of day.

    Without ``order``, 01/02/2024 raises :class:`AmbiguousDateError`, and so does any numeric two-digit year.
    """
    normalized = _normalize_date(text)
    with suppress(ValueError):
        if match := _YEAR_FIRST.fullmatch(normalized):
            return date(*(int(part) for part in match.groups() if part and part.isdigit()))
        if match := next(filter(None, (pattern.fullmatch(normalized) for pattern in _NAMED_MONTH_PATTERNS)), None):
            month = [name.startswith(match["month"]) for name in _MONTH_NAMES].index(True) + 1
            return date(_expand_year(match["year"]), month, int(match["day"]))
    if match := _YEAR_LAST.fullmatch(normalized):
        dates = {day for candidate, day in _interpret_date(match).items() if order in (None, candidate)}
        if len(dates) > 1 or (dates and len(match[3]) == 2 and not order):
            raise AmbiguousDateError(
                f"The date '{text}' is ambiguous. Write it as YYYY-MM-DD, or state the date order."
            )
        if dates:
            return dates.pop()
    if re.fullmatch(r"\d{5}([.,]\d+)?", normalized):
        raise UbixError(f"The date '{text}' is a spreadsheet's serial number. Format the column as a date.")
    raise UbixError(f"'{text}' is not a valid date. Write it as YYYY-MM-DD." if text else "The date is missing.")


def infer_date_order(texts: Iterable[str]) -> DateOrder | None:
    """Return the order that some of ``texts`` require and none contradicts. Two-digit years prove nothing."""
    required_orders: set[DateOrder] = set()
    for text in texts:
        match = _YEAR_LAST.fullmatch(_normalize_date(text))
        if match and len(match[3]) == 4 and len(dates := _interpret_date(match)) == 1:
            required_orders.update(dates)
    return required_orders.pop() if len(required_orders) == 1 else None


def _normalize_date(text: str) -> str:
    return _TIME_SUFFIX.sub("", fold_text(text).removeprefix("'"))


def _interpret_date(match: re.Match[str]) -> dict[DateOrder, date]:
    dates = {}
    for order, day, month in ((DateOrder.DMY, match[1], match[2]), (DateOrder.MDY, match[2], match[1])):
        with suppress(ValueError):
            dates[order] = date(_expand_year(match[3]), int(month), int(day))
    return dates


def _expand_year(text: str) -> int:
    return int(text) + (2000 if len(text) == 2 else 0)
