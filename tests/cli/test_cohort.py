import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from tests import writers
from tests.cli.conftest import read_table
from tests.permissions import are_owner_only
from tests.record.conftest import FORMAT_1_PATH, make_pixels
from ubix_engine import list_series
from ubix_engine.io.legacy_digests import iterate_legacy_decodings
from ubix_viewer.cli.cohort import jobs
from ubix_viewer.cli.main import main
from ubix_viewer.records import migration_v1
from ubix_viewer.records.scans import Corrections
from ubix_viewer.services.analysis_pipeline import open_scan
from ubix_viewer.services.error_log import get_log_path
from ubix_viewer.services.record_service import RecordService


def analyze_cohort(cohort, table, *extra_arguments):
    return main(
        ["analyze", str(cohort), "--recursive", "--device", "cpu", "--csv", str(table), *map(str, extra_arguments)]
    )


def store_grading(path, **corrections):
    records = RecordService()
    records.update_grading(
        records.update_corrections(open_scan(list_series(path)[0], records).history, Corrections(**corrections)),
        grade="Mild",
    )
    records.close()


def patch_decoder_to_crash(monkeypatch, tmp_path, name):
    """Make SimpleITK exit every child process that decodes a file with `name` in its path."""
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text(
        "import os, SimpleITK\n"
        "Reader = SimpleITK.ImageFileReader\n"
        "decode = Reader.Execute\n"
        f"Reader.Execute = lambda reader: os._exit(70) if {name!r} in reader.GetFileName() else decode(reader)\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)


def test_interrupted_table_keeps_rows_and_resumes(cohort, tmp_path, in_process_jobs, capsys):
    (output_directory := tmp_path / "out").mkdir()
    assert analyze_cohort(cohort, tmp_path / "whole.csv", "--json") == 1
    in_process_jobs.interrupt_at = "p4"
    assert analyze_cohort(cohort, output_directory / "table.csv", "--json") == 130
    assert read_table(output_directory / "table.csv") == read_table(tmp_path / "whole.csv")[:4]
    assert "again to resume" in capsys.readouterr().err
    [checkpoint] = output_directory.glob(".*")
    assert are_owner_only(checkpoint)
    with checkpoint.open("ab") as file:
        file.write(b'0123 {"torn')
    in_process_jobs.clear()
    in_process_jobs.interrupt_at = None
    assert analyze_cohort(cohort, output_directory / "table.csv", "--json") == 1
    assert in_process_jobs == ["p2", "p4"]  # a failed scan is retried
    assert (output_directory / "table.csv").read_bytes() == (tmp_path / "whole.csv").read_bytes()
    assert len(capsys.readouterr().out.splitlines()) == 5
    assert [path.name for path in output_directory.iterdir()] == ["table.csv"]


def test_resume_reanalyzes_changed_scans_and_options(cohort, tmp_path, in_process_jobs, demo):
    def run_interrupted():
        in_process_jobs.interrupt_at = "p4"
        assert analyze_cohort(cohort, table) == 130
        in_process_jobs.clear()
        in_process_jobs.interrupt_at = None

    table = tmp_path / "table.csv"
    run_interrupted()
    writers.write_dicom(cohort / "p0" / "cube.dcm", demo.pixels[:3])
    store_grading(cohort / "p1", eye="OS")
    analyze_cohort(cohort, table)
    assert in_process_jobs == ["p0", "p1", "p2", "p4"]
    first, second, *_ = read_table(table)
    assert (first["bscans"], second["eye"], second["grade"]) == ("3", "OS", "Mild")
    run_interrupted()
    analyze_cohort(cohort, table, "--mode", "soft")
    assert len(in_process_jobs) == 5


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no inode change time")
def test_resume_detects_change_with_same_size_and_mtime(cohort, tmp_path, in_process_jobs):
    in_process_jobs.interrupt_at = "p1"
    assert analyze_cohort(cohort, tmp_path / "table.csv") == 130
    path = cohort / "p0" / "cube.dcm"
    before = path.stat()
    path.write_bytes(path.read_bytes().replace(b"100 ", b"777 ", 1))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    in_process_jobs.interrupt_at = None
    assert analyze_cohort(cohort, tmp_path / "table.csv") == 1
    assert read_table(tmp_path / "table.csv")[0]["patient_id"] == "777"


def test_internal_error_fails_one_row_and_logs_no_identity(cohort, tmp_path, in_process_jobs, monkeypatch):
    serialize = jobs.serialize_analysis

    def raise_for_second_scan(analysis, read_seconds):
        if Path(analysis.volume.source).name == "p1":
            raise KeyError("Müller")
        return serialize(analysis, read_seconds)

    monkeypatch.setattr(jobs, "serialize_analysis", raise_for_second_scan)
    assert analyze_cohort(cohort, tmp_path / "table.csv") == 1
    rows = read_table(tmp_path / "table.csv")
    assert [row["status"] == "error" for row in rows] == [False, True, True, False, False]
    assert "KeyError" in rows[1]["reasons"]
    assert "Müller" not in get_log_path().read_text()


def test_parallel_jobs_match_serial_table(cohort, tmp_path, in_process_jobs):
    store_grading(cohort / "p1", eye="OS", upside_down=True)
    assert analyze_cohort(cohort, tmp_path / "serial.csv") == 1
    in_process_jobs.use_processes = True
    assert analyze_cohort(cohort, tmp_path / "jobs.csv", "--jobs", 2) == 1
    assert (tmp_path / "serial.csv").read_bytes() == (tmp_path / "jobs.csv").read_bytes()
    assert read_table(tmp_path / "jobs.csv")[1]["eye"] == "OS"


def test_decoder_crash_in_cohort_fails_one_row(tmp_path, cube, monkeypatch):
    for name in ("a/first.mha", "b/fatal.mha", "b/second.mha"):
        (tmp_path / "scans" / name).parent.mkdir(parents=True, exist_ok=True)
        writers.write_itk(tmp_path / "scans" / name, cube[4:8])
    patch_decoder_to_crash(monkeypatch, tmp_path, "fatal")
    assert analyze_cohort(tmp_path / "scans", tmp_path / "table.csv") == 1
    rows = read_table(tmp_path / "table.csv")
    assert [Path(row["source"]).stem for row in rows] == ["first", "fatal", "second"]
    assert [row["status"] == "error" for row in rows] == [False, True, False]
    assert "crashed" in rows[1]["reasons"]


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_decoder_crash_on_lone_path_is_reported(tmp_path, cube, monkeypatch, capsys, options):
    source = writers.write_itk(tmp_path / "fatal.mha", cube[4:8])
    patch_decoder_to_crash(monkeypatch, tmp_path, "fatal")
    assert main(["analyze", str(source), *options]) == 1
    output, error = capsys.readouterr()
    assert "crashed" in (json.loads(output)["reasons"][0] if options else error)


@pytest.mark.parametrize("paths", [["missing"], ["cohort/p0", "missing"], ["empty"], ["cohort/p2"]])
def test_existing_table_survives_missing_or_unreadable_paths(cohort, tmp_path, in_process_jobs, paths):
    (tmp_path / "empty").mkdir()
    (table := tmp_path / "table.csv").write_text("source,stage\nearlier,No AMD\n")
    assert main(["analyze", *(str(tmp_path / path) for path in paths), "--csv", str(table)]) == 1
    assert read_table(table) == [{"source": "earlier", "stage": "No AMD"}]


def test_existing_table_is_replaced_only_when_complete(cohort, tmp_path, in_process_jobs):
    (table := tmp_path / "table.csv").write_text("source,stage\nearlier,No AMD\n")
    in_process_jobs.interrupt_at = "p4"
    assert analyze_cohort(cohort, table) == 130
    assert [row["source"] for row in read_table(table)] == ["earlier"]
    in_process_jobs.clear()
    in_process_jobs.interrupt_at = None
    assert analyze_cohort(cohort, table) == 1
    assert (len(read_table(table)), in_process_jobs) == (5, ["p2", "p4"])


def test_wildcards_are_expanded_and_brackets_are_literal(cohort, tmp_path, in_process_jobs):
    directory = cohort.rename(tmp_path / "visit [1]")
    main(["analyze", str(directory / "p?" / "*.dcm"), "--csv", str(tmp_path / "table.csv")])
    assert [Path(row["source"]).parent.name for row in read_table(tmp_path / "table.csv")] == [
        f"p{n}" for n in range(5)
    ]


def test_piped_output_is_utf8_under_a_legacy_code_page(cohort, tmp_path):
    directory = (cohort / "p0").rename(tmp_path / "Müller")
    command_line = [sys.executable, "-m", "ubix_viewer.cli", "analyze", directory]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert "Müller" in subprocess.run(command_line, env=environment, capture_output=True, check=True).stdout.decode()


def test_format_1_record_is_not_migrated_for_each_scan(cohort, tmp_path, user_directory, in_process_jobs, monkeypatch):
    user_directory.mkdir()
    shutil.copy(FORMAT_1_PATH, user_directory / "reviews.sqlite")
    migrations, migrate = [], migration_v1.migrate_reviews
    monkeypatch.setattr(migration_v1, "migrate_reviews", lambda database: migrations.append(migrate(database)))
    analyze_cohort(cohort, tmp_path / "table.csv")
    assert (len(in_process_jobs), len(migrations)) == (5, 2)  # once for the command, and once for its worker


@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal")
@pytest.mark.parametrize(("interruption", "status"), [("Ctrl-C", 130), ("closed pipe", 1)])
def test_interrupted_subprocess_exits_cleanly_and_keeps_rows(cohort, tmp_path, interruption, status):
    table = tmp_path / "table.csv"
    command_line = [sys.executable, "-m", "ubix_viewer.cli", "analyze", "--json", "--csv", table]
    paths = [cohort / "p0", *[cohort / "p1"] * 200]
    restore_ctrl_c = partial(signal.signal, signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(
        [*command_line, *paths], stdout=-1, stderr=-1, text=True, preexec_fn=restore_ctrl_c
    ) as command:
        assert json.loads(command.stdout.readline())["source"] == str(paths[0])
        if interruption == "Ctrl-C":
            command.send_signal(signal.SIGINT)
            command.stdout.read()
        command.stdout.close()
        assert command.stderr.read() == f"ubix: {table} is not finished. Run the same command again to resume.\n"
    assert command.returncode == status
    assert read_table(table)[0]["patient_id"] == "100"


def test_cluster_matches_serial_table_after_worker_is_killed(cohort, tmp_path, in_process_jobs):
    distributed = pytest.importorskip("distributed")
    store_grading(cohort / "p1", eye="OS", upside_down=True)
    assert analyze_cohort(cohort, tmp_path / "serial.csv") == 1
    killed = []

    def kill_a_busy_worker():
        while not (busy := [worker for worker, tasks in client.processing().items() if tasks]):
            time.sleep(0.01)
        os.kill(pids[busy[0]], signal.SIGTERM)
        killed.append(busy[0])

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        pids = client.run(os.getpid)
        (killer := threading.Thread(target=kill_a_busy_worker, daemon=True)).start()
        assert analyze_cohort(cohort, tmp_path / "cluster.csv", "--scheduler", cluster.scheduler_address) == 1
        killer.join(10)
        assert killed[0] not in client.nthreads()
    assert (tmp_path / "cluster.csv").read_bytes() == (tmp_path / "serial.csv").read_bytes()


def test_scheduler_without_cluster_extra_names_remedy(cohort, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert analyze_cohort(cohort, tmp_path / "table.csv", "--scheduler", "unused") == 1
    assert "ubix-viewer[cluster]" in capsys.readouterr().err
    assert not list(tmp_path.glob(".ubix*"))


def test_grading_under_legacy_digest_is_exported(tmp_path, cube, user_directory, in_process_jobs):
    stored = np.ascontiguousarray(cube.transpose(1, 0, 2))
    source = writers.write_itk(tmp_path / "scan.mha", stored)
    [series] = list_series(source)
    [legacy_decoding] = iterate_legacy_decodings(series, series.load())
    user_directory.mkdir()
    shutil.copy(FORMAT_1_PATH, user_directory / "reviews.sqlite")
    with closing(sqlite3.connect(user_directory / "reviews.sqlite")) as database, database:
        database.execute("INSERT INTO review VALUES (?, 'grade', '\"Drusen\"')", (legacy_decoding.digest,))
    assert main(["analyze", str(source), "--csv", str(tmp_path / "table.csv")]) == 0
    assert read_table(tmp_path / "table.csv")[0]["grade"] == "Drusen"


def test_legacy_corrections_apply_to_one_patient_only(tmp_path, user_directory, in_process_jobs):
    for name in ("a", "b"):
        writers.write_dicom(
            tmp_path / "scans" / name / "cube.dcm", make_pixels(1), PatientID=name, ImageLaterality=None
        )
    user_directory.mkdir()
    shutil.copy(FORMAT_1_PATH, user_directory / "reviews.sqlite")
    assert analyze_cohort(tmp_path / "scans", tmp_path / "table.csv") == 0
    rows = read_table(tmp_path / "table.csv")
    assert [(row["eye"], row["grade"]) for row in rows] == [("OS", "Geographic atrophy"), ("", "")]
