"""The UBIX authors' folders, and numbers as spreadsheets save them."""

import pytest

from ubix_engine import UbixError
from ubix_training.data.dataset import LabelledScan
from ubix_training.data.grading_scales import CIRCL
from ubix_training.data.layouts import load_dataset


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_text(text, "utf-8")
    return directory


def test_each_split_directory_has_its_own_labels(tmp_path, capsys):
    labels = {
        "Train/Labels.JSON": '\ufeff{"b.1": 4.0, "a.nii.gz": "0"}',
        "val/labels.json": "",
        "test/labels.json": '{"c": 2}',
    }
    scans = ["Train/a.nii.gz", "Train/b.1.NII.GZ", "Train/._a.nii.gz", "test/c.nii.gz", "test/ungraded.nii.gz"]
    dataset = load_dataset(write_files(tmp_path, labels | dict.fromkeys(scans, "")))
    assert dataset.scale == CIRCL
    assert dataset.cases == (
        LabelledScan("Train/a.nii.gz", "a", "train", 0),
        LabelledScan("Train/b.1.NII.GZ", "b.1", "train", 4),
        LabelledScan("test/c.nii.gz", "c", "test", 2),
    )
    assert capsys.readouterr().err.endswith("labels.json: ungraded.nii.gz\n")


def test_one_labels_file_can_cover_all_splits(tmp_path):
    write_files(tmp_path, {"labels.json": '{"a": 1, "b": 3, "gone": 0}', "train/a.nii.gz": "", "val/b.nii.gz": ""})
    expected = (LabelledScan("train/a.nii.gz", "a", "train", 1), LabelledScan("val/b.nii.gz", "b", "val", 3))
    assert load_dataset(tmp_path).cases == load_dataset(tmp_path / "labels.json").cases == expected


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"train/labels.json": '{"a": 5}'}, "gives a no stage from 0 to 4"),
        ({"train/labels.json": '{"a": -1}'}, "gives a no stage"),
        ({"train/labels.json": '{"a": 1.5}'}, "gives a no stage"),
        ({"train/labels.json": '{"a": true}'}, "gives a no stage"),
        ({"labels.json": "{}"}, "gives a no stage"),
        ({"train/labels.json": '{"a": 0,}'}, "must map names to integers"),
        ({"train/labels.json": '{"a": 0, "b": 1}'}, r"b\.nii\.gz is listed"),
        ({"val/labels.json": "{}"}, "train holds scans, but no labels"),
        ({"train/labels.json": '{"a": 0}', "val/labels.json": '{"a": 0}', "val/a.nii.gz": ""}, "both train and val"),
        ({}, "contains neither"),
    ],
)
def test_invalid_nifti_layout_error_names_the_cause(tmp_path, files, message):
    with pytest.raises(UbixError, match=message):
        load_dataset(write_files(tmp_path, {"train/a.nii.gz": "", **files}))


def test_single_split_directory_is_rejected(tmp_path):
    write_files(tmp_path, {"test/labels.json": '{"a": 0}', "test/a.nii.gz": ""})
    with pytest.raises(UbixError, match="Give the directory that contains them"):
        load_dataset(tmp_path / "test")


def write_table(directory, grade, series):
    return write_files(directory, {"a.e2e": "", "index.csv": f"path;patient;grade;series\na.e2e;7;{grade};{series}"})


@pytest.mark.parametrize("five", ["5", "05", "5.0", "5,0", "5.", "+5", "'5", "5.000", "5,00E+00", f"{5:.18e}"])
def test_integer_is_parsed_in_every_spreadsheet_format(tmp_path, five):
    (case,) = load_dataset(write_table(tmp_path, five, five), CIRCL).cases
    assert (case.stage, case.series) == (4, 5)


@pytest.mark.parametrize("nothing", ["", "NA", "nan", "#N/A"])
def test_series_may_be_empty(tmp_path, nothing):
    assert load_dataset(write_table(tmp_path, 0, nothing), CIRCL).cases[0].series is None


@pytest.mark.parametrize("series", ["0", "-1", "1.5", "1,5", "1e-1", "1e999", "inf", "first", "1 2"])
def test_series_that_is_not_a_positive_integer_is_rejected(tmp_path, series):
    with pytest.raises(UbixError, match="line 2: the series is not a whole number"):
        load_dataset(write_table(tmp_path, 0, series), CIRCL)
