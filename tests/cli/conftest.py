import csv
from pathlib import Path

import pytest

from tests import writers
from ubix_viewer.cli.cohort import jobs, worker_pool


@pytest.fixture
def scan(tmp_path, cube):
    return writers.write_heyex_xml(tmp_path / "scans" / "doe", cube)


@pytest.fixture
def cohort(tmp_path, demo):
    """A directory of five small scans, of which the third is truncated."""
    directory = tmp_path / "cohort"
    for number in range(5):
        pixels = demo.pixels[[number, 48 + number], :, 128:384]
        writers.write_dicom(
            directory / f"p{number}" / "cube.dcm", pixels, PatientID=str(100 + number), ImageLaterality=None
        )
    damaged = directory / "p2" / "cube.dcm"
    damaged.write_bytes(damaged.read_bytes()[:9000])
    return directory


class JobLog(list):
    """The directory name of each job that ran. The job at or after `interrupt_at` raises KeyboardInterrupt instead."""

    interrupt_at = None
    use_processes = False


@pytest.fixture
def in_process_jobs(monkeypatch):
    """Replace worker processes with direct calls, which is faster and lets a test patch the code that they run."""
    job_log, process_class = JobLog(), worker_pool.WorkerProcess

    class InProcessWorker:
        def call(self, function, *arguments):
            if function is jobs.run_job:
                directory_name = Path(arguments[0].series.info.source).name
                if job_log.interrupt_at and directory_name >= job_log.interrupt_at:
                    raise KeyboardInterrupt
                job_log.append(directory_name)
            return function(*arguments)

        def kill(self):
            pass

    monkeypatch.setattr(
        worker_pool, "WorkerProcess", lambda: process_class() if job_log.use_processes else InProcessWorker()
    )
    opened_records = []
    open_records = jobs.open_worker_records
    monkeypatch.setattr(jobs, "open_worker_records", lambda path: opened_records.append(path) or open_records(path))
    yield job_log
    if opened_records:
        open_records(opened_records[-1]).close()
        open_records.cache_clear()


def read_table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
