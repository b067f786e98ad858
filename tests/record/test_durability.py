"""No grading is lost once the write queue has reported it as saved. The processes here are real ones."""

import multiprocessing
import os
import signal
import sqlite3
import sys
import threading
import time
from contextlib import closing
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.permissions import are_owner_only
from tests.record.conftest import (
    DOE,
    FORMAT_1_PATH,
    FORMAT_2_PATH,
    flush_and_refresh,
    open_history,
    save_grade,
)
from ubix_engine import ReadError
from ubix_viewer.records.connection import open_connection, to_sqlite_uri
from ubix_viewer.records.database import RecordDatabase
from ubix_viewer.records.schema import FORMAT_VERSION
from ubix_viewer.services.error_log import describe_error, get_log_path
from ubix_viewer.services.reading_centre import ReadingCentreService
from ubix_viewer.services.record_service import RecordService

KILLED_EXIT_CODE = 9
# Killing a process before one of these statements is equivalent to killing it before the next other statement.
SKIPPED_STATEMENTS = ("SELECT", "PRAGMA", "CREATE INDEX", "DROP INDEX", "--")
requires_fork = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and resource limits")


def start_process(function, *arguments):
    process = multiprocessing.get_context("fork").Process(target=function, args=arguments)
    process.start()
    return process


def run_process(function, *arguments):
    (process := start_process(function, *arguments)).join()
    return process.exitcode


def open_read_only(path=None):
    return RecordService(RecordDatabase(path, read_only=True))


def save_numbered_grades(path, grader_name, acknowledged_count, grade_count=10**9):
    records = RecordService(RecordDatabase(path))
    records.select_grader(grader_name)
    history = open_history(records, 7)
    for number in range(1, grade_count + 1):
        history = records.update_grading(history, grade=str(number))
        while not records.write_queue.flush():
            pass
        acknowledged_count.value = number


def read_numbered_grades(path, grader_name):
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    history = open_history(open_read_only(path), 7)
    return [int(version.grade) for version in history.versions if version.grader == grader_name]


def list_other_versions(path):
    histories = ReadingCentreService(open_read_only(path)).iter_histories()
    return sorted(version.id for history in histories for version in history.versions if version.grader != "Dee")


def exit_at_statement(statement_number, path, acknowledged_count):
    connect, statement_numbers = sqlite3.connect, count(1)

    def trace_statement(sql):
        if not sql.lstrip().startswith(SKIPPED_STATEMENTS) and next(statement_numbers) >= statement_number:
            os._exit(KILLED_EXIT_CODE)

    def connect_with_trace(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(trace_statement)
        return connection

    sqlite3.connect = connect_with_trace
    save_numbered_grades(path, "Dee", acknowledged_count, grade_count=2)


@requires_fork
@pytest.mark.parametrize(("source_path", "source_version", "step"), [(FORMAT_1_PATH, 1, 5), (FORMAT_2_PATH, 2, 2)])
def test_a_kill_during_a_migration_or_a_save_loses_nothing(tmp_path, source_path, source_version, step):
    (path := tmp_path / "original.sqlite").write_bytes(source_path.read_bytes())
    expected_versions, final_states = list_other_versions(path), set()
    for statement_number in count(1, step):
        path, acknowledged_count = tmp_path / f"{statement_number}.sqlite", multiprocessing.RawValue("i")
        path.write_bytes(source_path.read_bytes())
        exit_code = run_process(exit_at_statement, statement_number, path, acknowledged_count)
        assert read_numbered_grades(path, "Dee")[: acknowledged_count.value] == [1, 2][: acknowledged_count.value]
        assert list_other_versions(path) == expected_versions
        final_states.add((RecordDatabase(path).read_format_version(), acknowledged_count.value))
        if exit_code != KILLED_EXIT_CODE:
            break
    assert final_states >= {(source_version, 0), *((FORMAT_VERSION, saved_count) for saved_count in range(3))}


@requires_fork
def test_sigkill_during_a_write_loses_nothing(tmp_path):
    for delay_ms in range(8):
        path, acknowledged_count = tmp_path / f"{delay_ms}.sqlite", multiprocessing.RawValue("i")
        process = start_process(save_numbered_grades, path, "Cy", acknowledged_count)
        while acknowledged_count.value < 2 and process.is_alive():
            time.sleep(0.001)
        time.sleep(delay_ms / 1000)
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL
        expected_grades = list(range(1, acknowledged_count.value + 1))
        assert read_numbered_grades(path, "Cy")[: len(expected_grades)] == expected_grades


@requires_fork
def test_two_processes_can_create_and_write_one_record(tmp_path):
    path = tmp_path / "shared.sqlite"
    processes = [
        start_process(save_numbered_grades, path, name, multiprocessing.RawValue("i"), 25) for name in ("Ann", "Ben")
    ]
    for process in processes:
        process.join()
    assert read_numbered_grades(path, "Ann") == read_numbered_grades(path, "Ben") == list(range(1, 26))


def save_with_file_size_limit(path):
    import resource

    records = RecordService(RecordDatabase(path))
    history = save_grade(records, open_history(records, 7), "1")
    _, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size, hard_limit))
    history = records.update_grading(history, grade="2", note="long " * 100_000)
    assert not records.write_queue.flush()
    assert records.write_queue.error
    assert [scan.patient for scan in records.list_unsaved_scans()] == [DOE]
    assert records.refresh_history(history).final_grading.grade == "2"
    assert read_numbered_grades(path, "") == [1]
    resource.setrlimit(resource.RLIMIT_FSIZE, (hard_limit, hard_limit))
    assert records.write_queue.flush()
    assert (records.list_unsaved_scans(), records.write_queue.error) == ([], "")


@requires_fork
def test_a_change_is_kept_on_a_full_disk_and_saved_when_there_is_space(tmp_path):
    assert run_process(save_with_file_size_limit, tmp_path / "full.sqlite") == 0
    assert read_numbered_grades(tmp_path / "full.sqlite", "") == [1, 2]


def save_while_write_protected(directory, protected_name):
    if not os.getuid():  # root ignores file modes
        os.chown(directory, 65534, 65534)
        os.setuid(65534)
    path = directory / "record.sqlite"
    records = RecordService(RecordDatabase(path))
    save_grade(records, open_history(records, 7), "1")
    records.close()
    records = RecordService(RecordDatabase(path))
    (directory / protected_name).chmod(0o500)
    records.update_grading(open_history(records, 7), grade="2")
    assert not records.write_queue.flush()
    assert "write-protected" in records.write_queue.error
    assert open_history(open_read_only(path), 7).final_grading.grade == "1"
    (directory / protected_name).chmod(0o700)
    assert records.write_queue.flush()


@requires_fork
@pytest.mark.parametrize("protected_name", ["record.sqlite", "."])
def test_a_write_protected_record_is_readable_and_is_written_once_it_is_writable(protected_name):
    with TemporaryDirectory() as directory:
        assert run_process(save_while_write_protected, Path(directory), protected_name) == 0
        assert read_numbered_grades(Path(directory, "record.sqlite"), "") == [1, 2]


def test_a_change_to_a_locked_record_is_visible_and_is_retried_automatically(make_records, monkeypatch):
    monkeypatch.setattr("ubix_viewer.records.connection.BUSY_TIMEOUT_SECONDS", 0.2)
    monkeypatch.setattr("ubix_viewer.services.write_queue.POLL_INTERVAL_SECONDS", 0.01)
    records, all_saved = make_records("Ann"), threading.Event()
    history = flush_and_refresh(records, open_history(records))
    with RecordDatabase().begin_write():
        records.update_grading(history, note="kept")
        assert not records.write_queue.flush()
        assert "locked" in records.write_queue.error
        assert open_history(records).final_grading.note == "kept"
        records.write_queue.changed.connect(lambda: records.list_unsaved_scans() or all_saved.set())
    assert all_saved.wait(30)
    assert open_history(open_read_only()).final_grading.note == "kept"


def test_an_internal_error_is_logged_without_identity_and_blocks_no_other_write(records, user_directory):
    def raise_key_error(_):
        raise KeyError("/scans/Doe.dcm")

    records.queue_write(raise_key_error)
    assert save_grade(records, open_history(records), "Mild").final_grading.grade == "Mild"
    records.close()
    assert describe_error(ReadError("The file is empty.")) == "The file is empty."
    log_text = get_log_path().read_text()
    assert ["KeyError" in log_text, "in raise_key_error" in log_text, "Doe" in log_text] == [True, True, False]
    assert are_owner_only(user_directory, *user_directory.iterdir())


def test_no_checkpoint_runs_while_another_connection_is_open(records):
    """A checkpoint that overlaps a commit can corrupt the file in SQLite before 3.51.3."""
    history = flush_and_refresh(records, open_history(records))
    with closing(open_connection(records.database.path)) as other_connection:
        other_connection.execute("SELECT * FROM about").fetchall()
        size = records.database.path.stat().st_size
        save_grade(records, history, "Mild", note="x" * 5_000_000)  # more than SQLite's default of 1,000 pages
        assert records.database.path.stat().st_size == size
    records.close()
    assert records.database.path.stat().st_size > 5_000_000


def test_writes_are_fully_synchronized():
    with RecordDatabase().begin_write() as connection:
        assert [connection.execute(f"PRAGMA {name}").fetchone()[0] for name in ("synchronous", "fullfsync")] == [2, 1]


@pytest.mark.parametrize(
    ("file_uri", "expected"),
    [
        ("file://server/share/a.sqlite", "file:////server/share/a.sqlite"),
        ("file:///C:/a.sqlite", "file:///C:/a.sqlite"),
    ],
)
def test_a_unc_host_is_moved_out_of_the_uri_authority(file_uri, expected):
    assert to_sqlite_uri(file_uri) == expected


def test_a_path_with_uri_syntax_is_opened_literally(make_records, tmp_path):
    directory_name = "a#%41 ü" if sys.platform == "win32" else "a?mode=ro#%41 ü"  # Windows forbids "?"
    records = make_records("Ann", path := tmp_path / directory_name / "reviews.sqlite")
    save_grade(records, open_history(records, 7), "1")
    assert read_numbered_grades(path, "Ann") == [1]
