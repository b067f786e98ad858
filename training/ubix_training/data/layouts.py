"""Loads a data set from a table of grades, a table of labels, or the UBIX authors' directories."""

from dataclasses import replace
from pathlib import Path

from ubix_engine.csv_table import CsvTable, parse_whole_number, read_table
from ubix_engine.errors import UbixError
from ubix_engine.model.bundle import CIRCL, THREE_STAGES, GradingScale
from ubix_training.data.dataset import SPLITS, Dataset, LabelledScan
from ubix_training.data.grading_scales import parse_grades
from ubix_training.data.nifti_layout import LABELS_FILE, has_nifti_layout, load_nifti_cases
from ubix_training.data.segmentation_labels import KERMANY_TABLE
from ubix_training.data.splits import reject_duplicate_files, reject_leaks, split_by_patient

_GRADE_COLUMNS, _LABEL_COLUMNS = ("path", "patient", "grade"), ("path", "patient", "split", "label")
_STAGE_BY_LABEL = {"normal": 0, "drusen": 1, "neovascular": 2}
_OEDEMA_LABELS = ("other_dme", "other_oedema")
_UNSTAGED = "suspected_neovascular"
_MISSING_VALUES = ("", "na", "n/a", "#n/a", "nan")  # an empty cell, as R, Excel and NumPy write it
_SPLIT_BY_ALIAS = {name: name for name in SPLITS} | {"training": "train", "validation": "val", "valid": "val"}


def load_dataset(data: Path, scale: GradingScale | None = None, expected: GradingScale | None = None) -> Dataset:
    """Load the table or directory ``data``, and reject leaks between its splits.

    ``scale`` is the grading scale that the user stated. Without one, named grades may be on the ``expected`` scale.
    """
    if not data.exists():
        raise UbixError(f"{data} does not exist.")
    index = data if data.is_file() else _find_index_file(data)
    if index is None or index.name.lower() == LABELS_FILE:
        directory, scale = index.parent if index else data, scale or CIRCL
        return _validate_dataset(Dataset(directory, scale, load_nifti_cases(directory, len(scale.stages))))
    table = read_table(index, _GRADE_COLUMNS, _LABEL_COLUMNS)
    if set(_LABEL_COLUMNS) <= set(table.columns):
        if scale and scale != THREE_STAGES:
            raise UbixError(
                f"{index} has labels, which are on the three-stage scale. For others, name that column grade."
            )
        return _validate_dataset(Dataset(index.parent, THREE_STAGES, _parse_labelled_cases(index, table)))
    dataset = _validate_dataset(_load_graded_dataset(index, table, scale, expected))
    reject_duplicate_files(dataset)
    return dataset


def add_kermany(dataset: Dataset, kermany_directory: Path) -> Dataset:
    """Add the rows of ``kermany_large.csv``, which lies beside ``dataset``'s directory, with their images there."""
    index = dataset.directory.resolve().parent / KERMANY_TABLE
    if dataset.scale != THREE_STAGES or not index.is_file():
        raise UbixError(f"--kermany needs DATA with a label column, and {KERMANY_TABLE} in {index.parent}.")
    cases = _parse_labelled_cases(index, read_table(index, _LABEL_COLUMNS))
    cases = tuple(replace(case, path=get_kermany_path(kermany_directory, case.path)) for case in cases)
    return _validate_dataset(replace(dataset, cases=dataset.cases + cases, kermany_directory=kermany_directory))


def get_kermany_path(kermany_directory: Path, relative_path: str) -> str:
    """Return the ``LabelledScan.path`` of a row of ``kermany_large.csv``."""
    return (kermany_directory.absolute() / relative_path).as_posix()


def _find_index_file(directory: Path) -> Path | None:
    """Return the path of ``directory``'s table, or None if it has the authors' layout."""
    index = next((path for path in directory.iterdir() if path.name.lower() == "index.csv"), None)
    if index is None and not has_nifti_layout(directory):
        raise UbixError(
            f"{directory} contains neither index.csv nor the directories train, val and test with their {LABELS_FILE}. "
            "Give a table's own path if it has another name."
        )
    return index


def _validate_dataset(dataset: Dataset) -> Dataset:
    for case in dataset.cases:
        if not (dataset.directory / case.path).exists():
            raise UbixError(f"{case.path} is listed, but is not in {dataset.directory}.")
    reject_leaks(dataset)
    return dataset


def _load_graded_dataset(
    index: Path, table: CsvTable, scale: GradingScale | None, expected: GradingScale | None
) -> Dataset:
    rows, has_split_column = _get_rows_by_location(index, table), any(row["split"] for row in table.rows.values())
    for location, row in rows.items():
        _require_cells(location, row, (*_GRADE_COLUMNS, "split") if has_split_column else _GRADE_COLUMNS)
    scale, stages = parse_grades({location: row["grade"] for location, row in rows.items()}, scale, expected)
    cases = [_parse_case(location, row, stage) for (location, row), stage in zip(rows.items(), stages, strict=True)]
    return Dataset(index.parent, scale, tuple(cases if has_split_column else split_by_patient(cases)))


def _parse_labelled_cases(index: Path, table: CsvTable) -> tuple[LabelledScan, ...]:
    cases = []
    for location, row in _get_rows_by_location(index, table).items():
        label = row["label"].lower()
        if label == _UNSTAGED:
            continue
        _require_cells(location, row, _LABEL_COLUMNS)
        if label not in _STAGE_BY_LABEL and not label.startswith("other"):
            raise UbixError(f"{location}: label '{label}' is not {', '.join(_STAGE_BY_LABEL)} or other_*.")
        case = _parse_case(location, row, _STAGE_BY_LABEL.get(label, 0), label not in _STAGE_BY_LABEL)
        cases.append(replace(case, oedema=label in _OEDEMA_LABELS))
    return tuple(cases)


def _get_rows_by_location(index: Path, table: CsvTable) -> dict[str, dict[str, str]]:
    return {f"{index}, line {line}": row for line, row in table.rows.items()}


def _require_cells(location: str, row: dict[str, str], columns: tuple[str, ...]) -> None:
    if empty := [column for column in columns if not row[column]]:
        raise UbixError(f"{location}: the {empty[0]} is empty.")


def _parse_case(location: str, row: dict[str, str], stage: int, other_disease: bool = False) -> LabelledScan:
    split = row["split"].lower()
    if split and split not in _SPLIT_BY_ALIAS:
        raise UbixError(f"{location}: split '{split}' is not one of {', '.join(SPLITS)}.")
    path, split = row["path"].replace("\\", "/"), _SPLIT_BY_ALIAS.get(split, "")
    return LabelledScan(
        path, row["patient"], split, stage, other_disease, row["scanner"], _parse_series(location, row["series"])
    )


def _parse_series(location: str, cell: str) -> int | None:
    if cell.lower() in _MISSING_VALUES:
        return None
    if number := parse_whole_number(cell):
        return number
    raise UbixError(f"{location}: the series is not a whole number from 1 up.")
