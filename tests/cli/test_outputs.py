"""No output replaces a source file or the record, and a record error does not block an output."""

import json
import os
from functools import partial

import pytest
import SimpleITK

from tests import writers
from tests.cli.conftest import read_table
from ubix_engine import Settings, UbixError, list_series
from ubix_viewer.cli.cohort.discovery import find_scans
from ubix_viewer.cli.cohort.isolated_search import search_path
from ubix_viewer.cli.main import main
from ubix_viewer.export import output_files
from ubix_viewer.export.scan_table import write_scan_table
from ubix_viewer.records.database import RecordDatabase
from ubix_viewer.records.scans import Corrections
from ubix_viewer.records.worklist import WorklistQuery
from ubix_viewer.services.analysis_pipeline import analyze_series, open_scan
from ubix_viewer.services.record_service import RecordService

pytestmark = pytest.mark.usefixtures("in_process_jobs")
requires_symlinks = pytest.mark.skipif(os.name == "nt", reason="symbolic links need a privilege on Windows")
OUTPUT_COMMANDS = [["analyze", "--csv"], ["report", "-o"]]


def read_files(*directories):
    return {path: path.read_bytes() for directory in directories for path in directory.rglob("*") if path.is_file()}


def read_record_files(directory):
    """Return the files in `directory` except the exposure log, to which every command appends."""
    return {path: content for path, content in read_files(directory).items() if not path.name.endswith("-exposures")}


@pytest.mark.parametrize("command", OUTPUT_COMMANDS)
@pytest.mark.parametrize(
    "name", ["scan.mhd", "scan.raw", pytest.param("link.csv", marks=requires_symlinks), "other.raw"]
)
def test_no_part_of_a_scan_is_overwritten(tmp_path, cube, capsys, command, name):
    source = writers.write_itk(tmp_path / "scan.mhd", cube[:2] // 4 + 60)  # its pixels read as text
    writers.write_itk(tmp_path / "other.mhd", cube[:2])
    if name == "link.csv":
        (tmp_path / name).symlink_to("scan.raw")
    before = read_files(tmp_path)
    assert main([command[0], str(source), command[1], str(tmp_path / name)]) == 1
    assert "not overwritten" in capsys.readouterr().err
    assert read_files(tmp_path) == before


@pytest.mark.parametrize("name", ["reviews.sqlite", "reviews.sqlite-wal", "reviews-format-1.sqlite"])
@requires_symlinks
def test_output_never_replaces_record_files(user_directory, tmp_path, name):
    user_directory.mkdir()
    (tmp_path / "link").symlink_to(user_directory)
    with pytest.raises(UbixError, match="belongs to the record"):
        output_files.write_output(tmp_path / "link" / name, b"table")
    assert not list(user_directory.iterdir())


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs a named pipe")
def test_a_pipe_is_not_replaced_by_a_file(tmp_path):
    os.mkfifo(pipe := tmp_path / "out.csv")
    with pytest.raises(UbixError, match="Name a file"):
        output_files.write_output(pipe, b"table")
    assert pipe.is_fifo()


@pytest.mark.parametrize(
    "existing_content", [b"", b"a,b\r\n1,2\r\n", b"%PDF-1.4\n\0\1", "a\tb".encode("utf-16"), b"M\xfcller"]
)
def test_existing_report_or_table_is_replaced(tmp_path, existing_content):
    (tmp_path / "out.csv").write_bytes(existing_content)
    output_files.write_output(tmp_path / "out.csv", b"new")
    assert (tmp_path / "out.csv").read_bytes() == b"new"


@pytest.mark.parametrize("command", OUTPUT_COMMANDS)
def test_corrupt_record_is_unchanged_and_does_not_block_output(user_directory, scan, tmp_path, capsys, command):
    user_directory.mkdir()
    RecordDatabase().path.write_bytes(b"not a database" * 100)
    before = read_record_files(user_directory)
    assert main([command[0], str(scan), command[1], str(tmp_path / "out")]) == 0
    assert capsys.readouterr().err.count("is damaged") == 1
    assert (tmp_path / "out").stat().st_size
    assert read_record_files(user_directory) == before


def test_analyze_matches_worklist_and_leaves_record_unchanged(user_directory, tmp_path, cube, ensemble):
    def analyze_to_row():
        assert main(["analyze", str(source), "--device", "cpu", "--csv", str(tmp_path / "command.csv")]) == 0
        return read_table(tmp_path / "command.csv")[0]

    source = writers.write_dicom(tmp_path / "scan.dcm", cube[3:9, ::-1], ImageLaterality=None)
    assert analyze_to_row()["status"] == "not_gradable"
    assert not RecordDatabase().exists
    records, [series] = RecordService(), list_series(source)
    history = records.update_corrections(open_scan(series, records).history, Corrections("OD", upside_down=True))
    records.update_grading(
        history, grade="Cannot grade", note="@home", settings=Settings(overrides=dict.fromkeys(range(6), True))
    )
    analyze_series(series, ensemble, records)
    records.write_queue.flush()
    write_scan_table(tmp_path / "worklist.csv", records.load_views(records.search_scans(WorklistQuery())))
    records.close()
    before, row = read_record_files(user_directory), analyze_to_row()
    assert [row] == read_table(tmp_path / "worklist.csv")
    assert (row["eye"], row["note"], row["overrides"][:9], bool(row["stage"])) == ("OD", "'@home", "exclude 1", True)
    assert read_record_files(user_directory) == before


def test_the_table_has_the_findings_and_measurements_of_the_json(tmp_path, capsys):
    assert main(["analyze", "--demo", "--json", "--csv", str(tmp_path / "table.csv")]) == 0
    result, [row] = json.loads(capsys.readouterr().out), read_table(tmp_path / "table.csv")
    measurements = result["measurements"]
    assert {field: float(row[f"thickness_{field}_um"]) for field in ("centre", "inner_nasal")} == {
        field: measurements["thickness_um"][field] for field in ("centre", "inner_nasal")
    }
    assert float(row["drusen_volume_mm3"]) == measurements["drusen"]["volume_mm3"] > 0
    assert (row["findings"], row["urgency"]) == (", ".join(result["findings"]), result["urgency"])
    assert (row["ground"], row["model"]) == (result["ground"], result["model"]["fingerprint"])


def test_label_volumes_are_unique_and_replace_no_user_file(tmp_path, cube, capsys):
    for eye in ("left", "right"):
        writers.write_dicom(tmp_path / eye / "cube.dcm", cube[5:7])
    layers, paths = tmp_path / "layers", [str(tmp_path / eye / "cube.dcm") for eye in ("left", "right")]
    assert main(["analyze", *paths, "--layers", str(layers), "--json"]) == 0
    first, second = (json.loads(line)["layers"] for line in capsys.readouterr().out.splitlines())
    assert (first[0], second[0]) == (str(layers / "cube-labels.nrrd"), str(layers / "cube-2-labels.nrrd"))
    labels = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(first[0]))
    assert (labels.shape, labels.any()) == (cube[5:7].shape, True)

    scans = find_scans(
        [str(tmp_path)], partial(search_path, recursive=True), include_demo=False, layers_directory=layers
    )
    assert [name for _, name in scans] == ["left", "right"]
    user_content = writers.write_itk(layers / "cube-scan.nrrd", cube[:2]).read_bytes()
    assert main(["analyze", paths[0], "--layers", str(layers)]) == 1
    assert "not written by UBIX Viewer" in capsys.readouterr().err
    assert (layers / "cube-scan.nrrd").read_bytes() == user_content


def test_label_volume_used_as_source_is_not_replaced(tmp_path, cube):
    first, second = (
        writers.write_dicom(tmp_path / str(start) / "cube.dcm", cube[start : start + 2]) for start in (5, 7)
    )
    assert main(["analyze", str(first), "--layers", str(tmp_path)]) == 0
    before = (written := tmp_path / "cube-scan.nrrd").read_bytes()
    assert main(["analyze", str(second), str(written), "--layers", str(tmp_path)]) == 0
    assert written.read_bytes() == before
