"""Rules for matching patient identities. In case of doubt, two identities do not match."""

import hashlib
import re

from ubix_engine.scan.volume import Patient
from ubix_engine.text import fold_text

# The values that anonymizers write instead of a name or an ID.
_PLACEHOLDER = re.compile(r"0+|x+|anon\D*|unknown|none|null|n/?a|no ?id|\W*")


def hash_values(*values: object) -> str:
    """Return a 16-digit hexadecimal hash of ``values``. Stored IDs depend on it, so it must never change."""
    return hashlib.sha256(ascii([str(value) for value in values]).encode()).hexdigest()[:16]


def get_real_id(patient: Patient) -> str:
    """Return the folded patient ID, or an empty string if it is missing or a placeholder."""
    return _drop_placeholder(patient.id)


def get_name_parts(patient: Patient) -> set[str]:
    """Return the folded words of the patient's name."""
    return set(re.findall(r"[^\s,.^=_-]+", fold_text(patient.name)))


def is_anonymous(patient: Patient) -> bool:
    """Return whether both the name and the ID are missing or placeholders."""
    return not (get_real_id(patient) or _drop_placeholder(patient.name))


def compute_person_key(patient: Patient) -> str | None:
    """Hash the ID and the birth date, which together join a patient's scans. Return ``None`` if either is missing."""
    if not patient.born or not get_real_id(patient):
        return None
    return hash_values(fold_text(patient.id), patient.born)


def have_conflicting_values(first: object, second: object) -> bool:
    """Return whether both values are present, and differ."""
    return bool(first and second and first != second)


def have_conflicting_names(first: Patient, second: Patient) -> bool:
    """Return whether each name has a word that the other lacks. Word order is ignored."""
    first_parts, second_parts = get_name_parts(first), get_name_parts(second)
    return not (first_parts <= second_parts or second_parts <= first_parts)


def have_conflicting_identities(first: Patient, second: Patient) -> bool:
    """Return whether both state a name, an ID or a birth date, and it differs."""
    return (
        have_conflicting_names(first, second)
        or have_conflicting_values(fold_text(first.id), fold_text(second.id))
        or have_conflicting_values(first.born, second.born)
    )


def is_same_identity(first: Patient, second: Patient) -> bool:
    """Return whether two files with equal pixels identify the same patient.

    Nothing may conflict, and the ID or the name must agree. An anonymous file matches only another anonymous file.
    """
    if have_conflicting_identities(first, second):
        return False
    if is_anonymous(first) or is_anonymous(second):
        return is_anonymous(first) and is_anonymous(second)
    return bool((get_real_id(first) and get_real_id(second)) or (first.name and second.name))


def is_same_person(first: Patient, second: Patient) -> bool:
    """Return whether two different scans or studies identify the same patient.

    The IDs and birth dates must be equal, and the names must not conflict. Without a birth date, the names must be
    present and equal.
    """
    if not get_real_id(first) or (get_real_id(first), first.born) != (get_real_id(second), second.born):
        return False
    if first.born:
        return not have_conflicting_names(first, second)
    return bool(first.name) and get_name_parts(first) == get_name_parts(second)


def fill_missing_identity(patient: Patient, fallback: Patient) -> Patient:
    """Return ``patient`` with each missing field taken from ``fallback``."""
    return Patient(patient.name or fallback.name, patient.id or fallback.id, patient.born or fallback.born)


def _drop_placeholder(text: str | None) -> str:
    folded_text = fold_text(text)
    return "" if _PLACEHOLDER.fullmatch(folded_text) else folded_text
