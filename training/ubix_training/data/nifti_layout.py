"""The UBIX authors' layout: the directories ``train``, ``val`` and ``test``, with NAME.nii.gz and ``labels.json``."""

import sys
from pathlib import Path

import msgspec

from ubix_engine.csv_table import parse_whole_number
from ubix_engine.errors import UbixError
from ubix_training.data.dataset import SPLITS, LabelledScan

LABELS_FILE = "labels.json"
_SUFFIX = ".nii.gz"


def has_nifti_layout(directory: Path) -> bool:
    """Return whether ``directory`` or one of its split directories has a ``labels.json``."""
    return any(LABELS_FILE in _list_entries(each) for each in (directory, *_find_split_directories(directory).values()))


def load_nifti_cases(directory: Path, stage_count: int) -> tuple[LabelledScan, ...]:
    """List the scans in ``directory``, whose stages must be under ``stage_count``. Each name counts as one patient.

    A split without its own ``labels.json`` uses the one in ``directory``.
    """
    splits = _find_split_directories(directory)
    if not splits:
        raise UbixError(f"{directory} has no train, val or test directory. Give the directory that contains them.")
    cases = []
    for split, split_directory in splits.items():
        scans = {
            _strip_suffix(path.name): path
            for key, path in _list_entries(split_directory).items()
            if key.endswith(_SUFFIX)
        }
        if split_labels_file := _list_entries(split_directory).get(LABELS_FILE):
            labels = _read_split_labels(split_labels_file, scans, stage_count)
        else:
            labels = _read_shared_labels(_list_entries(directory).get(LABELS_FILE), scans, stage_count)
        cases += [
            LabelledScan(f"{split_directory.name}/{scans[name].name}", name, split, labels[name]) for name in labels
        ]
    return tuple(cases)


def _read_split_labels(file: Path, scans: dict[str, Path], stage_count: int) -> dict[str, int]:
    """As in the authors' code, only the ``scans`` that ``file`` lists are used."""
    labels = _read_labels(file)
    if missing := [name for name in labels if name not in scans]:
        raise UbixError(f"{missing[0]}{_SUFFIX} is listed in {file}, but is not in that directory.")
    if unlisted := [path.name for name, path in scans.items() if name not in labels]:
        print(f"Skipped, with no stage in {file}: {', '.join(unlisted)}", file=sys.stderr)
    return {name: _parse_stage(file, labels, name, stage_count) for name in scans if name in labels}


def _read_shared_labels(file: Path | None, scans: dict[str, Path], stage_count: int) -> dict[str, int]:
    if not scans:
        return {}
    if file is None:
        raise UbixError(f"{next(iter(scans.values())).parent} holds scans, but no {LABELS_FILE}.")
    labels = _read_labels(file)
    return {name: _parse_stage(file, labels, name, stage_count) for name in scans}


def _read_labels(file: Path) -> dict[str, object]:
    try:
        labels = msgspec.json.decode(file.read_text("utf-8-sig").strip() or "{}", type=dict[str, object])
    except (msgspec.DecodeError, UnicodeError) as error:
        raise UbixError(f"{file} must map names to integers: {error}.") from error
    return {_strip_suffix(key): label for key, label in labels.items()}


def _parse_stage(file: Path, labels: dict[str, object], name: str, stage_count: int) -> int:
    stage = parse_whole_number(str(labels.get(name)))
    if stage is None or stage >= stage_count:
        raise UbixError(f"{file} gives {name} no stage from 0 to {stage_count - 1}.")
    return stage


def _strip_suffix(file_name: str) -> str:
    return file_name[: -len(_SUFFIX)] if file_name.lower().endswith(_SUFFIX) else file_name


def _find_split_directories(directory: Path) -> dict[str, Path]:
    entries = _list_entries(directory)
    return {split: entries[split] for split in SPLITS if split in entries and entries[split].is_dir()}


def _list_entries(directory: Path) -> dict[str, Path]:
    """Return the entries of ``directory`` by lower-case name, without hidden files."""
    return {path.name.lower(): path for path in sorted(directory.glob("[!.]*"))}
