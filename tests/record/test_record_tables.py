import numpy as np
import pytest

from tests import writers
from tests.record.conftest import (
    STAGES,
    add_analyzed_scan,
    flush_and_refresh,
    make_pixels,
    open_history,
    read_rows,
    save_grade,
)
from ubix_engine import list_series
from ubix_training.data.grading_scales import parse_scale
from ubix_training.data.layouts import load_dataset
from ubix_viewer.cli.main import main
from ubix_viewer.records.gradings import (
    Caliper,
    GraderFindings,
)
from ubix_viewer.services.analysis_pipeline import open_scan
from ubix_viewer.services.reading_centre import ReadingCentreService

MODEL_FIELDS = {"model_fingerprint": "m", "model_result": "Mild, 90%"}


@pytest.fixture
def export_gradings(tmp_path):
    def run_command(*options):
        assert main(["record", "readings", "-o", str(tmp_path / "gradings.csv"), *options]) == 0
        return read_rows(tmp_path / "gradings.csv")

    return run_command


def select_cells(row, *columns):
    return [row[column] for column in columns]


def test_gradings_table_has_every_version_and_the_masked_values(records, export_gradings):
    findings = GraderFindings(atrophy=True, active=False)
    history = save_grade(records, add_analyzed_scan(records), "Mild", note='=1+1,"x"\nmore', findings=findings)
    records.disclose(history)
    save_grade(records, history, "Late")
    first, second = export_gradings()
    assert select_cells(first, "grade", "version", "latest", "graded_blind") == ["Mild", "1", "no", "yes"]
    assert select_cells(second, "grade", "latest", "graded_blind", "saw_model") == ["Late", "yes", "no", "yes"]
    assert select_cells(first, "atrophy", "active", "detachment", "note") == ["yes", "no", "", '\'=1+1,"x"\nmore']
    assert select_cells(second, "masked_grade", "masked_atrophy") == ["Mild", "yes"]
    assert export_gradings("--latest") == [second]


def test_gradings_table_applies_the_graders_masking(records, make_records, export_gradings):
    save_grade(records, add_analyzed_scan(records), "Late", note="Jo Doe's son", **MODEL_FIELDS)
    ben = make_records("Ben", blinded=True, hide_names=True)
    history = flush_and_refresh(ben, ben.update_grading(open_history(ben), note="unsure", **MODEL_FIELDS))
    [row] = export_gradings("--reader", "ben")
    assert row["note"] == "unsure"
    assert not [text for text in ("Mild", "Late", "Doe", "Ann", "/scans") if text in str(row)]
    save_grade(ben, history, "None")
    rows = export_gradings("--reader", "ben", "--latest")
    assert [select_cells(row, "grade", "note") for row in rows] == [["Late", ""], ["None", "unsure"]]
    assert main(["record", "find", "--reader", "Bem"]) == 1


@pytest.mark.parametrize("options", [[], ["--reader", "Ben"]])
def test_a_model_result_or_a_withdrawn_grade_in_the_table_is_an_exposure(records, export_gradings, options):
    history = save_grade(records, save_grade(records, open_history(records), "Mild", **MODEL_FIELDS), "")
    records.select_grader("Ben")
    assert records.write_queue.flush()
    export_gradings(*options)
    grading = save_grade(records, history, "Mild").get_grading(records.grader)
    assert (grading.saw_model, grading.saw_grade) == (True, True)


def test_calipers_are_exported_with_their_length(records, export_gradings, tmp_path):
    path = writers.write_dicom(tmp_path / "scan.dcm", make_pixels(0))  # 3.9 µm axial, 11.7 µm lateral
    calipers = (Caliper(0, 1, 2, 11, 2), Caliper(1, 0, 0, 4, 9))
    save_grade(records, open_scan(list_series(path)[0], records).history, "Mild", calipers=calipers)
    [row] = export_gradings()
    assert row["calipers"] == "B-scan 1: (1, 2) to (11, 2); B-scan 2: (0, 0) to (4, 9)"
    assert select_cells(row, "caliper_lengths_um", "caliper_lengths_px") == ["117.0; 58.5", "10.0; 9.8"]
    path.unlink()
    assert export_gradings()[0]["caliper_lengths_um"] == "unknown; unknown"


def test_consensus_table_is_a_training_dataset_with_findings(records, tmp_path):
    grades_by_scan = [("None", "None"), ("Mild", "Mild"), ("Mild", "Late", "Late"), ("None", "Late"), ("Late",)]
    grades_by_scan += [("Cannot grade", "Cannot grade"), ("Mild", "Mild")]
    for seed, grades in enumerate(grades_by_scan):
        path = writers.write_dicom(tmp_path / f"{seed}.dcm", make_pixels(seed), PatientID=str(100 + seed // 2))
        history = open_scan(list_series(path)[0], records).history
        for grader_name, grade in zip(("Ann", "Ben", "Cy"), grades, strict=False):
            records.select_grader(grader_name)
            history = save_grade(records, history, grade, findings=GraderFindings(active=grade == "Late"))
    path.unlink()
    assert list(ReadingCentreService(records).build_consensus_set().omitted_counts.values()) == [1, 1, 1, 1]
    output_path = tmp_path / "grades.csv"
    assert main(["record", "settled", "-o", str(output_path)]) == 0
    assert [row["active"] for row in read_rows(output_path)] == ["no", "no", "yes"]
    dataset = load_dataset(output_path, parse_scale(STAGES))
    assert [case.stage for case in dataset.cases] == [0, 1, 2]
    assert np.array_equal(dataset.read_scan(dataset.cases[2]).pixels, make_pixels(2))
    first, second, third = (case.patient for case in dataset.cases)
    assert first == second != third  # one ID without a birth date: not joined, but never in two splits
    assert "Müller" not in output_path.read_text()
    assert main(["record", "settled", "-o", str(output_path), "--min-readers", "1"]) == 0
    assert len(read_rows(output_path)) == 4
