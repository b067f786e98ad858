"""String helpers for displayed text."""

import re
from collections.abc import Sequence

SEPARATOR = "  ·  "
WITHHELD = "withheld"
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\u200f\u202b\u202e\u2067\ufb1d-\ufdff\ufe70-\ufefc]")
_ISOLATES = re.compile("[\u2066-\u2069]")


def format_list(items: Sequence[str]) -> str:
    """Join ``items`` as "drusen, atrophy and fluid"."""
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def capitalize_first(text: str) -> str:
    """Capitalize the first character of ``text``. Unlike ``str.capitalize``, this leaves "AMD" unchanged."""
    return text[:1].upper() + text[1:]


def prevent_line_breaks(text: str) -> str:
    """Return ``text`` with non-breaking spaces and hyphens in B-scan numbers ("B-scans 8-14") and lengths ("96 µm")."""
    joined = re.sub(r"(B-scans?) (?=\d)|(\d) (?=µm|mm)", "\\1\\2\N{NO-BREAK SPACE}", text)
    return re.sub(r"(?<=[B\d])-", "-\N{WORD JOINER}", joined)


def isolate_bidi(text: str) -> str:
    """Wrap right-to-left ``text`` in a Unicode bidi isolate, so that it cannot reorder the line that contains it."""
    return f"\u2068{_ISOLATES.sub('', text)}\u2069" if _RIGHT_TO_LEFT.search(text) else text
