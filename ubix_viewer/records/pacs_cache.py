"""The cache of studies retrieved from a PACS: one directory for each patient, with one subdirectory for each study."""

import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from ubix_engine import UbixError, walk
from ubix_engine.io import Series
from ubix_engine.scan.volume import Patient
from ubix_engine.text import fold_text
from ubix_viewer.records.database import RecordError, get_data_directory
from ubix_viewer.records.identity import compute_person_key, hash_values, have_conflicting_names
from ubix_viewer.records.scans import Scan


def get_pacs_cache_directory(patient: Patient) -> Path:
    """Return the patient's directory, named by a hash, without creating it.

    Two people with the same ID and birth date share a directory.
    """
    name = compute_person_key(patient) or hash_values(fold_text(patient.name), fold_text(patient.id), patient.born)
    return get_cache_root() / name


def get_cache_root() -> Path:
    """Return the parent of all patients' directories."""
    return get_data_directory() / "fetched"


def erase_cached_studies(erased_scans: Sequence[Scan], remaining_scans: Sequence[Scan]) -> None:
    """Delete the cached studies of the patient with ``erased_scans``, including those that were never opened.

    The files of ``remaining_scans`` are kept, and so is any other study whose files name another person.
    """
    # The PACS index and the files can state different identities, so the scans' paths count too.
    cache_root = get_cache_root()
    patient_directories = {get_pacs_cache_directory(patient) for patient in _get_identities(erased_scans)}
    patient_directories |= {
        path for scan in erased_scans for path in Path(scan.source).parents if path.parent == cache_root
    }
    for directory in filter(Path.is_dir, patient_directories):
        try:
            for study_path in list(directory.iterdir()):
                _erase_study(study_path, erased_scans, _select_scans_under(study_path, remaining_scans))
            if not any(directory.iterdir()):
                directory.rmdir()
        except OSError as error:
            raise RecordError(f"The fetched scans in {directory} cannot be erased: {error.strerror}.") from error


def _erase_study(study_path: Path, erased_scans: Sequence[Scan], kept_scans: Sequence[Scan]) -> None:
    own_scans = _select_scans_under(study_path, erased_scans)
    if kept_scans:
        for series in _list_series(study_path):
            if _is_series_of(series, own_scans) and not _is_series_of(series, kept_scans):
                for path in series.info.files:
                    path.unlink(missing_ok=True)
    elif own_scans or not _names_another_person(study_path, erased_scans):
        if study_path.is_dir():
            shutil.rmtree(study_path)
        else:
            study_path.unlink()


def _get_identities(scans: Iterable[Scan]) -> set[Patient]:
    return {patient for scan in scans for patient in (scan.stated_patient, scan.patient)}


def _select_scans_under(path: Path, scans: Iterable[Scan]) -> list[Scan]:
    return [scan for scan in scans if Path(scan.source).is_relative_to(path)]


def _is_series_of(series: Series, scans: Iterable[Scan]) -> bool:
    header = Scan.from_series(series)
    return any(scan.source == header.source and scan.matches_header(header) for scan in scans)


def _names_another_person(study_path: Path, scans: Iterable[Scan]) -> bool:
    named_identities = [patient for patient in _get_identities(scans) if patient.name]
    return bool(named_identities) and any(
        all(have_conflicting_names(series.info.patient, patient) for patient in named_identities)
        for series in _list_series(study_path)
    )


def _list_series(path: Path) -> list[Series]:
    with suppress(UbixError):
        return list(walk(path))
    return []
