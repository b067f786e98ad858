"""The record with 100,000 scans, compared with an empty one. One scan in ten has two graders' grades."""

import random
from collections.abc import Callable
from dataclasses import replace
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from sqlite3 import Connection

from benchmarks.common import Table, measure_seconds, run_in_subprocess
from ubix_engine.model.bundle import CIRCL
from ubix_engine.scan.volume import Patient
from ubix_viewer.export.record_tables import write_gradings_table
from ubix_viewer.records import history_store, scan_store, worklist
from ubix_viewer.records.database import RecordDatabase
from ubix_viewer.records.gradings import Grading, get_current_time
from ubix_viewer.records.model_runs import ModelRun
from ubix_viewer.records.scans import Scan
from ubix_viewer.records.treatments import Treatment
from ubix_viewer.records.worklist import SortOrder, WorklistQuery
from ubix_viewer.services.reading_centre import ReadingCentreService
from ubix_viewer.services.record_service import RecordService

SCAN_COUNT = 100_000
VISIT_COUNT = 100
_SCANS_PER_PATIENT = 4
_VISIBLE_ROW_COUNT = 30
_STARTUP_SCRIPT = """
import pathlib, sys, time
start = time.perf_counter()
from ubix_viewer.records.database import RecordDatabase
from ubix_viewer.services.record_service import RecordService
records = RecordService(RecordDatabase(pathlib.Path(sys.argv[1])))
records.list_graders(), records.has_worklist()
print(time.perf_counter() - start)
"""


def run_benchmark(directory: Path) -> Table:
    """Yield the header and the timings."""
    records = RecordService(RecordDatabase(directory / "full.sqlite"))
    centre = ReadingCentreService(records)
    scan = populate_record(records.database, SCAN_COUNT)
    records.select_grader("Third grader")
    [history] = records.load_histories([scan.id])
    for index in range(VISIT_COUNT):
        records.save_treatment(scan.id, Treatment("OD", date(2015, 1, 1) + timedelta(weeks=4 * index), "aflibercept"))
    records.write_queue.flush()

    def search_worklist(query: WorklistQuery) -> None:
        records.load_histories(records.search_scans(query)[:_VISIBLE_ROW_COUNT])

    def load_patient() -> None:
        records.load_patient_views(scan.id)
        records.list_treatments(scan.id)

    def save_grade() -> None:
        records.update_grading(history, grade=CIRCL.stages[0])
        records.write_queue.flush()

    yield f"{SCAN_COUNT:,} scans on record", "Milliseconds"
    for label, path in (("an empty record", directory / "empty.sqlite"), ("the full one", records.database.path)):
        yield _format_row(f"Start, with {label}", min(run_in_subprocess(_STARTUP_SCRIPT, path)[0] for _ in range(5)))
    queries = {
        "Search for an ID": WorklistQuery(str(scan.patient.id)),
        "Search for one letter, which every scan has": WorklistQuery("a"),
        "Every patient, by urgency": WorklistQuery(),
        "Every patient, by name": WorklistQuery(order=SortOrder.PATIENT),
        "Every ungraded scan, by date": WorklistQuery(order=SortOrder.DATE, ungraded=True),
    }
    for label, query in queries.items():
        yield _format_row(label, measure_seconds(partial(search_worklist, query)))
    records.set_blinding(blinded=True, hide_names=True)
    yield _format_row("Every patient, for a blinded grader", measure_seconds(partial(search_worklist, WorklistQuery())))
    records.set_blinding(blinded=False, hide_names=False)
    yield _format_row("Look up an opened scan", measure_seconds(partial(records.find_history, scan)))
    yield _format_row(f"A patient's {VISIT_COUNT} visits and injections", measure_seconds(load_patient))
    yield _format_row("A grade, until it is on disk", measure_seconds(save_grade))
    slow_operations: dict[str, Callable[[], object]] = {
        "Disagreements": centre.list_disputes,
        "Agreement summary": centre.compute_agreements,
        "Table of all gradings": partial(write_gradings_table, directory / "gradings.csv", centre),
        "Erase a patient": partial(records.erase_patient, scan.id),
    }
    for label, operation in slow_operations.items():
        yield _format_row(label, measure_seconds(operation, 1))
    records.close()


def populate_record(database: RecordDatabase, scan_count: int) -> Scan:
    """Store ``scan_count`` analyzed scans, and return the last. Its patient has :data:`VISIT_COUNT` scans."""
    rng = random.Random(0)
    with database.begin_write() as connection:
        for index in range(scan_count):
            if index % _SCANS_PER_PATIENT == 0 and index <= scan_count - VISIT_COUNT:
                name = ", ".join("".join(rng.choices("aeioubdklmnrst", k=7)).title() for _ in range(2))
                patient = Patient(name, str(7_000_000 + index), date(1930, 1, 1) + timedelta(rng.randrange(15_000)))
            scan = Scan(
                id=f"{rng.getrandbits(64):016x}",
                patient_key="",
                digest=f"{rng.getrandbits(256):064x}",
                source=f"/scans/{patient.id}/scan-{index}.dcm",
                stated_patient=patient,
                stated_eye="OD" if index % 2 else "OS",
                stated_date=date(2015, 1, 1) + timedelta(rng.randrange(4000)),
            )
            _store_scan(connection, scan, rng, is_graded=index % 10 == 0)
    return scan


def _store_scan(connection: Connection, scan: Scan, rng: random.Random, is_graded: bool) -> None:
    """The run has no network outputs, which none of the timed operations reads."""
    scan_store.upsert_scan(connection, scan)
    worklist.set_listed(connection, [scan.id], True)
    now, stages, stage_index = get_current_time(), CIRCL.stages, rng.randrange(len(CIRCL.stages))
    run = ModelRun(
        id="run", created_at=now, model_fingerprint="model", scale=CIRCL.name, stages=stages, status="ok", headline=""
    )
    run = replace(run, stage=stages[stage_index], stage_index=stage_index, urgency=rng.randrange(4))
    history_store.add_run(connection, scan.id, run, b"")
    for name in ("First grader", "Second grader") if is_graded else ():
        grading = Grading(id=name, grader=name, saved_at=now, stages=stages, grade=rng.choice(stages))
        history_store.append_grading(connection, scan.id, grading)


def _format_row(label: str, seconds: float) -> tuple[str, str]:
    return label, f"{1000 * seconds:,.0f}"
