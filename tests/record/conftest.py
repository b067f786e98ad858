"""Factories for scans and record services that need no files and no networks."""

import csv
from datetime import date
from pathlib import Path

import numpy as np
import pytest

from ubix_engine.io.series import DecodedScan, Series
from ubix_engine.scan.volume import Patient, ScanInfo
from ubix_viewer.records import worklist
from ubix_viewer.records.database import RecordDatabase
from ubix_viewer.records.gradings import get_current_time
from ubix_viewer.records.model_runs import ModelRun
from ubix_viewer.services.analysis_pipeline import open_scan
from ubix_viewer.services.record_service import RecordService

STAGES = ("None", "Mild", "Late")
DOE = Patient("Doe, Jo", "77", date(1950, 2, 3))
ROE = Patient("Roe, Al", "78", date(1941, 5, 6))
ANONYMOUS = Patient()
FORMAT_1_PATH = Path(__file__).with_name("format-1.sqlite")
FORMAT_1_NOTES_PATH = Path(__file__).with_name("format-1-notes.sqlite")
FORMAT_2_PATH = Path(__file__).with_name("format-2.sqlite")


def make_pixels(seed):
    """The stored records refer to these pixels by their digest, so this function must not change."""
    return np.random.default_rng(seed).integers(0, 256, (5, 24, 32), dtype=np.uint8)


def make_series(seed=0, patient=DOE, **metadata):
    info = ScanInfo(**{"source": f"/scans/{patient.name}-{seed}.dcm", "patient": patient} | metadata)
    return Series(info, 5, lambda: DecodedScan(make_pixels(seed)))


def open_history(records, seed=0, patient=DOE, **metadata):
    return open_scan(make_series(seed, patient, **metadata), records).history


def add_analyzed_scan(records, seed=0, patient=DOE, stage_index=1, urgency=0, **metadata):
    """Store a scan with a model run, without exposing it, and return its history."""
    history = open_history(records, seed, patient, **metadata)
    run = ModelRun(
        id="run",
        created_at=get_current_time(),
        model_fingerprint="m",
        scale="Test",
        stages=STAGES,
        status="ok",
        headline=f"{STAGES[stage_index]}, 90%",
        stage=STAGES[stage_index],
        stage_index=stage_index,
        urgency=urgency,
    )
    records.queue_write(lambda connection: worklist.add_result(connection, history, run, b"outputs", b"jpeg"))
    return flush_and_refresh(records, history)


def save_grade(records, history, grade, **values):
    values = {"grade": grade, "scale": "Test", "stages": STAGES} | values
    return flush_and_refresh(records, records.update_grading(history, **values))


def save_grades(records, history, **grades_by_grader):
    for grader_name, grade in grades_by_grader.items():
        records.select_grader(grader_name)
        history = save_grade(records, history, grade)
    return history


def flush_and_refresh(records, history):
    assert records.write_queue.flush(), records.write_queue.error
    return records.refresh_history(history)


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def install_record(source_path, user_directory):
    """Make a copy of the record at ``source_path`` the user's record."""
    user_directory.mkdir(0o700)
    path = user_directory / "reviews.sqlite"
    path.write_bytes(source_path.read_bytes())
    return path


@pytest.fixture
def make_records():
    services = []

    def create_service(grader=None, path=None, blinded=False, hide_names=False, read_only=False):
        services.append(records := RecordService(RecordDatabase(path, read_only)))
        if grader:
            records.select_grader(grader)
        if blinded or hide_names:
            records.set_blinding(blinded, hide_names)
        return records

    yield create_service
    for records in services:
        records.close()


@pytest.fixture
def records(make_records):
    return make_records("Ann")


@pytest.fixture
def format1_record(user_directory):
    return install_record(FORMAT_1_PATH, user_directory)
