"""Visual acuity in the usual notations, converted to ETDRS letters."""

import math
import re
from dataclasses import dataclass
from enum import StrEnum

from ubix_engine import UbixError
from ubix_engine.text import fold_text


class AcuityNotation(StrEnum):
    """The notations in which acuity is a single number."""

    LETTERS = "letters"
    LOGMAR = "logmar"
    DECIMAL = "decimal"


class AmbiguousAcuityError(UbixError):
    """A number is valid in more than one notation."""


@dataclass(frozen=True)
class Acuity:
    """An acuity as displayed, and in ETDRS letters. ``letters`` is ``None`` for CF, HM, PL and NPL."""

    text: str
    letters: float | None


_LIMITS = {AcuityNotation.LETTERS: (0, 100), AcuityNotation.LOGMAR: (-0.5, 3), AcuityNotation.DECIMAL: (0.001, 2.5)}
_LABELS = {AcuityNotation.LETTERS: "letters", AcuityNotation.LOGMAR: "logMAR", AcuityNotation.DECIMAL: "decimal"}
_NOTATION_PATTERNS = {
    AcuityNotation.LETTERS: re.compile(r"etdrs letters?|letters?|etdrs|(?<=\d) ?l$"),
    AcuityNotation.LOGMAR: re.compile(r"log ?mar"),
    AcuityNotation.DECIMAL: re.compile(r"\bdec(imal)?\b|(?<=\d)dec(imal)?"),
}
_LOW_VISION_PATTERNS = {
    "CF": re.compile(r"(cf|fc|count(s|ing)? fingers|finger counting)( ?(at|@)? ?\d[\d.,]* ?(m|cm|ft))?"),
    "HM": re.compile(r"hm|hand (movements?|motions?)"),
    "PL": re.compile(r"pl|lp|perception of light|light perception"),
    "NPL": re.compile(r"npl|nlp|no (pl|lp|perception of light|light perception)"),
}
_NUMBER = r"(?:\d{1,4}(?:\.\d*)?|\.\d+)"
_SNELLEN_FRACTION = re.compile(rf"(?:snellen )?({_NUMBER}) ?/ ?({_NUMBER}) ?(?:([+-]) ?([1-4]))?")
# A spreadsheet converts 6/12 to a date, such as 12-Jun or 06/12/2024.
_SPREADSHEET_DATE = re.compile(r"\d+[-/. ][a-zä]{3}\w*|[a-zä]{3}[-/. ]\d+|\d+[-/.]\d+[-/.]\d+.*")
_EXAMPLES = "6/12, 20/40, 70 letters, 0.3 logMAR, 0.5 decimal, CF, HM, PL or NPL"


def parse_acuity(text: str, notation: AcuityNotation | None = None) -> Acuity:
    """Parse a Snellen fraction, a number with or without its notation, or CF, HM, PL or NPL.

    ``notation`` applies to a number that states none. Without it, such a number must be valid in only one notation;
    otherwise :class:`AmbiguousAcuityError` is raised. Any other invalid ``text`` raises :class:`UbixError`.
    """
    normalized = fold_text(text).replace(",", ".").replace("\N{MINUS SIGN}", "-").removeprefix("'")
    for label, pattern in _LOW_VISION_PATTERNS.items():
        if pattern.fullmatch(normalized):
            return Acuity(label, None)
    if match := _SNELLEN_FRACTION.fullmatch(normalized):
        return _convert_snellen_fraction(text, match)
    if stated_notation := find_notation(normalized):
        notation, normalized = stated_notation, _NOTATION_PATTERNS[stated_notation].sub("", normalized).strip(" :")
    if re.fullmatch(rf"[+-]?{_NUMBER}(e[+-]?\d\d?)?", normalized):
        return _convert_number(text, float(normalized), notation)
    if _SPREADSHEET_DATE.fullmatch(normalized):
        raise UbixError(f"The acuity '{text}' is a date. A spreadsheet converts 6/12 unless the column is text.")
    raise UbixError(f"The acuity '{text}' is not recognized. Examples: {_EXAMPLES}.")


def find_notation(text: str) -> AcuityNotation | None:
    """Return the notation that ``text`` names, as in the column title "VA (logMAR)"."""
    notations = (AcuityNotation.LOGMAR, AcuityNotation.DECIMAL, AcuityNotation.LETTERS)  # "ETDRS logMAR" is logMAR
    return next((notation for notation in notations if _NOTATION_PATTERNS[notation].search(fold_text(text))), None)


def _convert_snellen_fraction(text: str, match: re.Match[str]) -> Acuity:
    """Convert a fraction with an optional count of letters gained or missed, as in 6/9-2."""
    distance, letter_size = float(match[1]), float(match[2])
    min_ratio, max_ratio = _LIMITS[AcuityNotation.DECIMAL]
    if not letter_size or not min_ratio <= distance / letter_size <= max_ratio:
        raise UbixError(f"The acuity '{text}' is not a plausible Snellen fraction.")
    adjustment = f"{match[3]}{match[4]}" if match[3] else ""
    letters = _convert_logmar_to_letters(math.log10(letter_size / distance), int(adjustment or 0))
    return Acuity(f"{distance:g}/{letter_size:g}{adjustment}", letters)


def _convert_number(text: str, value: float, notation: AcuityNotation | None) -> Acuity:
    valid_notations = [
        candidate
        for candidate, (minimum, maximum) in _LIMITS.items()
        if notation in (None, candidate)
        and minimum <= value <= maximum
        and (candidate is not AcuityNotation.LETTERS or value.is_integer())
    ]
    if not valid_notations:
        expected = f"{_LABELS[notation]} value" if notation else "acuity"
        raise UbixError(f"'{text}' is not a valid {expected}. Examples: {_EXAMPLES}.")
    if len(valid_notations) > 1:
        choices = " or ".join(f"'{value:g} {_LABELS[candidate]}'" for candidate in valid_notations)
        raise AmbiguousAcuityError(f"The acuity '{text}' is ambiguous. Write {choices}.")
    notation = valid_notations[0]
    if notation is AcuityNotation.LETTERS:
        letters = value
    else:
        letters = _convert_logmar_to_letters(value if notation is AcuityNotation.LOGMAR else -math.log10(value))
    return Acuity(f"{value:zg} {_LABELS[notation]}", letters)


def _convert_logmar_to_letters(logmar: float, extra_letters: int = 0) -> float:
    """Return 85 - 50 x ``logmar``, rounded to whole letters and limited to the chart's range of 0 to 100."""
    return float(min(max(round(85 - 50 * logmar) + extra_letters, 0), 100))
