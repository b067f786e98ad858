"""A clinic's table of graded volumes, from the spreadsheet to the bundle."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from tests import writers
from ubix_engine import Ensemble, UbixError, Volume
from ubix_engine.model.bundle import Bundle, GradingScale
from ubix_training.cli import main
from ubix_training.data.dataset import LabelledScan
from ubix_training.data.grading_scales import (
    CIRCL,
    THREE_STAGES,
    StageMerge,
    declare_stage_meanings,
    parse_grades,
    parse_scale,
)
from ubix_training.data.layouts import load_dataset
from ubix_training.data.splits import split_by_patient
from ubix_training.fitting.batches import TrainingBatches
from ubix_training.recipe import load_recipe

pytestmark = pytest.mark.usefixtures("small_backbone")

STAGES = ["None", "Mild", "Moderate | wet", "Severe"]


@pytest.fixture(scope="module")
def grades_csv(tmp_path_factory, demo):
    """Three patients of each stage, with volumes of several sizes and formats. Later stages have more bright spots."""
    directory, lines = tmp_path_factory.mktemp("clinic"), ["Path;Patient;Grade"]
    for number in range(12):
        stage, name = number % 4, f"eye {number}" + (".nii.gz", ".mha", "")[number // 4]
        pixels = demo.pixels[number : number + 5 + number % 3, ::6, ::6].copy()
        for spot in range(stage):
            pixels[1:4, 8:60, 8 + 25 * spot : 24 + 25 * spot] = 240
        if number < 8:
            writers.write_itk(directory / name, pixels)
        else:
            (directory / name).mkdir()
            for index, bscan in enumerate(pixels):
                Image.fromarray(bscan).save(directory / name / f"{index}.png")
        lines.append(f"{name};Id-{number}-x;{STAGES[stage]}")
    (directory / "grades.csv").write_text("\n".join(lines))
    return directory / "grades.csv"


def load_index(directory, text, scale=None):
    for name in "abc":
        (directory / f"{name}.vol").write_text(name)
    (directory / "copy.vol").write_text("a")
    (directory / "index.csv").write_text(text, "utf-8")
    return load_dataset(directory, scale)


def write_recipe(directory, text):
    (directory / "recipe.toml").write_text(text)
    return ["--recipe", str(directory / "recipe.toml")]


def test_bundle_from_volume_grades_can_be_calibrated_and_evaluated(grades_csv, tmp_path, cube):
    output_directory, text = (
        tmp_path / "model",
        'base = "smoke"\nmembers = 1\npooling = "attention"\nartifacts = []\nchunk = 5',
    )
    options = write_recipe(
        tmp_path, text + "\nvalidate_every = 2\n[preprocessing]\nrows = 64\ncolumns = 64\nrow_um = 30"
    )
    declarations = ["--neovascular", "severe", "Moderate | wet"]
    assert (
        main(["build", str(grades_csv), "--out", str(output_directory), *options, "--stages", *STAGES, *declarations])
        == 0
    )
    scale = Bundle.load(output_directory).manifest.scale
    assert (scale.neovascular, scale.atrophic) == ((2, 3), ())
    assert Ensemble(output_directory).analyze(Volume(cube)).stages == tuple(STAGES)
    assert "Id-" not in (output_directory / "manifest.json").read_text()

    assert main(["calibrate", str(grades_csv), "--model", str(output_directory), "--out", str(tmp_path / "again")]) == 0
    assert Bundle.load(tmp_path / "again").manifest.calibration == Bundle.load(output_directory).manifest.calibration
    assert main(["evaluate", str(grades_csv), "--model", str(output_directory), "--out", str(tmp_path)]) == 0
    results = json.loads((tmp_path / "evaluation.json").read_text())
    assert (results["bags"]["count"], list(results["robustness"]["flip"]["kappa_w"])) == (4, ["mil", "hard"])
    assert r"Moderate \| wet" in (tmp_path / "model-card.md").read_text()


def test_other_scale_is_rejected_without_harmonise(grades_csv, tmp_path, capsys):
    shipped, theirs = Bundle.load(), GradingScale("Theirs", ("A", "B", "C", "D"))
    replace(shipped, manifest=replace(shipped.manifest, scale=theirs, divided=False)).save(tmp_path / "theirs")
    finer = [str(grades_csv), "--out", str(tmp_path), "--model", str(tmp_path / "theirs"), "--stages", *STAGES]
    assert main(["calibrate", *finer]) == 1
    assert "--harmonise" in capsys.readouterr().err
    assert main(["calibrate", *finer, "--harmonise", "0", "1", "2", "3"]) == 0
    assert "C: 1 train, 1 val, 1 test" in capsys.readouterr().err
    assert Bundle.load(tmp_path).graph == Bundle.load().graph

    rows = [line.rsplit(";", 1) for line in grades_csv.read_text().splitlines()[1:]]
    binary = grades_csv.with_name("binary.csv")
    binary.write_text("\n".join(["path;patient;grade", *(f"{row};{int(grade != 'None')}" for row, grade in rows)]))
    assert main(["evaluate", str(binary), "--out", str(tmp_path), "--harmonise", "0", "1", "1", "1", "1"]) == 0
    assert np.shape(json.loads((tmp_path / "evaluation.json").read_text())["bags"]["confusion"]) == (2, 2)


def test_merged_stages_add_their_probabilities():
    merge = StageMerge.from_scales(CIRCL, THREE_STAGES, [0, 1, 1, 2, 2])
    assert merge(np.array([0.35, 0.2, 0.2, 0.15, 0.1])) == pytest.approx([0.35, 0.4, 0.25])
    for targets in ([0, 1, 2], [0, 2, 2, 2, 2], [0, 1, 0, 1, 2], [0, 0, 1, 1, 1]):
        with pytest.raises(UbixError, match="5 numbers that rise from 0 to 2"):
            StageMerge.from_scales(CIRCL, THREE_STAGES, targets)


def test_3d_baseline_learns_synthetic_volumes(tmp_path):
    rng, lines = np.random.default_rng(0), ["path,patient,grade,split"]
    for number, split in enumerate(["train"] * 12 + ["val"] * 4 + ["test"] * 6):
        pixels = rng.integers(0, 50, (8, 40, 40), dtype=np.uint8)
        top, left = rng.integers(20, size=2)
        pixels[2:6, top : top + 20, left : left + 20] += np.uint8(200 * (number % 2))
        writers.write_itk(tmp_path / f"{number}.nii.gz", pixels)
        lines.append(f"{number}.nii.gz,{number},{number % 2},{split}")
    (tmp_path / "index.csv").write_text("\n".join(lines))
    size = "[preprocessing]\nrow_um = 50\nwhole = {column_um = 150}"
    options = write_recipe(tmp_path, f'base = "paper-3d"\nsteps = 60\nvalidate_every = 20\n{size}')
    assert main(["baseline", str(tmp_path), "--out", str(tmp_path / "out"), *options]) == 0
    assert json.loads((tmp_path / "out" / "baseline.json").read_text())["confusion"] == [[3, 0], [0, 3]]


def test_default_recipe_depends_on_whether_scans_are_volumes(grades_csv, toy_directory, tmp_path, monkeypatch):
    names = []
    monkeypatch.setattr("ubix_training.commands.fit_member", lambda _, recipe, *__: names.append(recipe.name))
    for data in ([str(grades_csv), "--stages", *STAGES], [str(toy_directory)]):
        assert main(["fit", *data, "--out", str(tmp_path), "--member", "1"]) == 0
    assert names == ["ubix-volumes", "ubix-amd"]


def test_rare_stage_is_sampled_as_often_as_a_common_one(tmp_path):
    rows = [f"{name}.vol,{name},{grade},train" for name, grade in ("a0", "b0", "c1")]
    batches = TrainingBatches(
        load_index(tmp_path, "\n".join(["path,patient,grade,split", *rows])), load_recipe("paper"), 0
    )
    assert batches.probabilities.tolist() == [0.25, 0.25, 0.5]


def test_unreadable_scan_stops_the_build_before_training(tmp_path, capsys):
    load_index(tmp_path, "path,patient,grade,split\na.vol,1,0,train\nb.vol,2,1,val")
    assert main(["build", str(tmp_path), "--out", str(tmp_path / "out"), "--recipe", "smoke"]) == 1
    assert "a.vol: " in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "text",
    [
        "path,patient,grade\na.vol,7,0\nb.vol,8,4",
        "path,patient,grade\na.vol,7,1\nb.vol,8,5",
        '\ufeffGrading, 2nd round\r\n\r\n;Grade;PATH;Patient;Note\r\n;0,0;a.vol;7;"a;\nb"\r\n;;;;\r\n; 4,0 ;b.vol;8;',
        "sep=;\npath;patient;grade;split\na.vol;7;no amd;\nb.vol;8;ADVANCED AMD:\u00a0CNV;",
        'path\tpatient\tgrade\r"a.vol"\t7\t0.0\rpath\tpatient\tgrade\rb.vol\t8\t4.0',
    ],
)
def test_grades_are_read_in_every_spreadsheet_format(tmp_path, text):
    assert load_index(tmp_path, text, CIRCL).cases == (
        LabelledScan("a.vol", "7", "train", 0),
        LabelledScan("b.vol", "8", "train", 4),
    )


@pytest.mark.parametrize(
    ("grades", "words", "stages", "expected"),
    [
        ("3 1 2 10", None, ("Grade 1", "Grade 2", "Grade 3", "Grade 10"), [2, 0, 1, 3]),
        ("0 4 2", None, ("Grade 0", "Grade 2", "Grade 4"), [0, 2, 1]),
        ("DRUSEN drusen", None, THREE_STAGES.stages, [1, 1]),
        ("2 3", ["1", "2", "3"], ("1", "2", "3"), [1, 2]),
        ("wet 0 dry", ["None", "Dry", "Wet"], ("None", "Dry", "Wet"), [2, 0, 1]),
    ],
)
def test_grades_are_mapped_to_stage_indices(grades, words, stages, expected):
    scale, found = parse_grades(dict(enumerate(grades.split())), words and parse_scale(words))
    assert (scale.stages, found) == (stages, expected)


@pytest.mark.parametrize(
    ("rows", "scale", "message"),
    [
        ("a.vol,7,1,\nb.vol,8,4,", CIRCL, "whether they count from 0 or 1"),
        ("a.vol,7,0,\nb.vol,8,5,", CIRCL, "line 3: the grade '5'"),
        ("a.vol,7,1,\nb.vol,8,5,\nc.vol,9,7,", CIRCL, "line 4: the grade '7'.*from 1 to 5"),
        ("a.vol,7,0,\nb.vol,8,1,\nc.vol,9,1.5,", None, "line 4: the grade '1.5'"),
        ("a.vol,7,No AMD,\nb.vol,8,Druzen,", None, "line 3: the grade 'Druzen'.*--stages"),
        ("a.vol,M\u00fcller,0,train\nb.vol,Mu\u0308ller,1,val", None, "both train and val"),
        ("a.vol,7,mild,\nb.vol,8,severe,", None, "--stages"),
        ("a.vol,7,0,\nb.vol,8,,", None, "line 3: the grade is empty"),
        ("a.vol,7,0,train\nb.vol,8,1,", None, "line 3: the split is empty"),
        ("a.vol,007,0,train\nb.vol,7.0,1,test", None, "patient of b.vol is in both test and train"),
        ("a.vol,Ab 1,0,train\nb.vol,aB1,1,val", None, "both train and val"),
        ("a.vol,7,0,train\n./a.vol,8,1,test", None, "listed twice"),
        ("a.vol,7,0,train\ncopy.vol,8,1,test", None, "copy.vol is a copy of a.vol"),
        ("", None, "no rows"),
    ],
)
def test_invalid_grade_or_leak_error_names_the_cause(tmp_path, rows, scale, message):
    with pytest.raises(UbixError, match=message):
        load_index(tmp_path, f"path,patient,grade,split\n{rows}", scale)


def test_patient_split_is_stable_when_rows_are_added_or_sorted():
    cases = [
        LabelledScan(f"{eye}{n}", f"P{n}" if eye == "r" else f"p{n}", "", n % 3) for n in range(400) for eye in "rl"
    ]
    before, after = split_by_patient(cases[:300]), split_by_patient(cases[::-1])[::-1]
    assert before == after[:300]
    assert all(right.split == left.split for right, left in zip(after[::2], after[1::2], strict=True))
    shares = {split: count / 800 for split, count in Counter(case.split for case in after).items()}
    assert shares == pytest.approx({"train": 0.7, "val": 0.15, "test": 0.15}, abs=0.05)


def test_unknown_stage_name_cannot_be_declared():
    with pytest.raises(UbixError, match="'Wet' is not a stage"):
        declare_stage_meanings(THREE_STAGES, ["Wet"], None)
