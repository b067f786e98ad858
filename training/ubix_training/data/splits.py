"""Splits scans by patient, and rejects leaks between the splits."""

import filecmp
import re
from collections import defaultdict
from dataclasses import replace

import numpy as np

from ubix_engine.errors import UbixError
from ubix_engine.model.bundle import compute_checksum
from ubix_engine.text import fold_text
from ubix_training.data.dataset import SPLITS, Dataset, LabelledScan

_SPLIT_QUANTILES = (0.7, 0.85)
_SAMPLE_BYTES = 4096


def split_by_patient(cases: list[LabelledScan]) -> list[LabelledScan]:
    """Assign each of ``cases`` a split from the hash of its patient ID, which is stable as rows are added or sorted.

    If a split would have no patient of some stage, the patient with the nearest hash is moved into it.
    """
    max_stage: dict[str, int] = {}
    for case in cases:
        max_stage[get_patient_key(case)] = max(case.stage, max_stage.get(get_patient_key(case), 0))
    splits: dict[str, str] = {}
    for stage in set(max_stage.values()):
        hashes = sorted(
            (int(compute_checksum(name.encode())[:8], 16) / 16**8, name)
            for name in max_stage
            if max_stage[name] == stage
        )
        val, test = map(int, np.searchsorted([hash_fraction for hash_fraction, _ in hashes], _SPLIT_QUANTILES))
        val = max(1, min(val, len(hashes) - 2))
        test = max(val + 1, min(test, len(hashes) - 1))
        splits |= {
            name: SPLITS[int(position >= val) + int(position >= test)] for position, (_, name) in enumerate(hashes)
        }
    return [replace(case, split=splits[get_patient_key(case)]) for case in cases]


def get_patient_key(case: LabelledScan) -> str:
    """Return the patient ID without letter case, spaces, leading zeros or zero decimals, which vary between rows."""
    name = fold_text(case.patient).replace(" ", "")
    return match[1] if (match := re.fullmatch(r"0*([0-9]+)(?:[.,]0+)?", name)) else name


def reject_leaks(dataset: Dataset) -> None:
    """Raise UbixError if a patient or a file is in two splits. The message names a file, never a patient."""
    first_by_patient: dict[str, LabelledScan] = {}
    scans: dict[object, LabelledScan] = {}
    for case in dataset.cases:
        first = first_by_patient.setdefault(get_patient_key(case), case)
        if first.split != case.split:
            raise UbixError(f"The patient of {case.path} is in both {_format_splits(first, case)}.")
        first = scans.setdefault(((dataset.directory / case.path).resolve(), case.series or 1), case)
        if (first.split, first.stage) != (case.split, case.stage):
            raise UbixError(f"{case.path} is listed twice, with different grades or patients.")


def reject_duplicate_files(dataset: Dataset) -> None:
    """Raise UbixError if identical files are in two splits. Their middle bytes are compared first."""
    cases_by_sample: dict[object, list[LabelledScan]] = defaultdict(list)
    for case in dataset.cases:
        if (path := dataset.directory / case.path).is_file():
            with path.open("rb") as file:
                middle = file.seek(path.stat().st_size // 2)
                others = cases_by_sample[middle, file.read(_SAMPLE_BYTES), case.series]
            for other in others:
                if other.split != case.split and filecmp.cmp(dataset.directory / other.path, path, shallow=False):
                    raise UbixError(
                        f"{case.path} is a copy of {other.path}, so one scan is in {_format_splits(other, case)}."
                    )
            others.append(case)


def _format_splits(one: LabelledScan, other: LabelledScan) -> str:
    return " and ".join(sorted((one.split, other.split)))
