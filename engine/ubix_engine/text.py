"""Text normalization and formatting shared by the engine, the viewer and training."""

import re
import unicodedata


def fold_text(text: str | None) -> str:
    """Normalize letter case, whitespace and Unicode form for comparison. ``None`` becomes an empty string.

    Stored scan IDs hash the result, so it must not change between releases.
    """
    return " ".join(unicodedata.normalize("NFKC", text or "").casefold().split())


def join_text(*parts: str | None, separator: str = " ") -> str | None:
    """Join the non-blank ``parts`` on one line, without control characters. Return ``None`` if all are blank."""
    cleaned_parts = (re.sub(r"[\s\x00-\x1f]+", " ", part or "").strip() for part in parts)
    return separator.join(filter(None, cleaned_parts)) or None


def format_count(count: int, noun: str) -> str:
    """Return ``count`` with the singular or plural of ``noun``, such as "1 scan" or "2,400 scans"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
