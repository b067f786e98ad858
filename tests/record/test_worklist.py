import os
from datetime import date
from functools import partial

import pytest

from tests import writers
from tests.record.conftest import (
    DOE,
    ROE,
    add_analyzed_scan,
    flush_and_refresh,
    make_pixels,
    save_grade,
    save_grades,
)
from ubix_engine import ReadError, Urgency, list_series, walk
from ubix_engine.scan.volume import Patient
from ubix_viewer.records import worklist
from ubix_viewer.records.scans import Scan
from ubix_viewer.records.worklist import SortOrder, WorklistQuery
from ubix_viewer.services.analysis_pipeline import open_scan
from ubix_viewer.services.ensemble_loader import EnsembleLoader
from ubix_viewer.services.reading_centre import ReadingCentreService
from ubix_viewer.services.scan_locator import locate_series
from ubix_viewer.services.worklist_import import WorklistImporter


def add_visit(records, seed, patient, eye, year, urgency):
    return add_analyzed_scan(records, seed, patient, urgency=urgency, laterality=eye, acquired=date(year, 1, 1))


def test_search_treats_words_as_literal_text_and_supports_each_order(records):
    doe = add_analyzed_scan(records, 0, DOE, 2, urgency=1, acquired=date(2021, 5, 1), laterality="OS").scan.id
    roe = add_analyzed_scan(records, 1, ROE, 1, urgency=3, acquired=date(2019, 5, 1)).scan.id
    symbols = save_grade(records, add_analyzed_scan(records, 2, Patient("ÄB_C% 'x"), stage_index=0), "None").scan.id
    expected = {"JO  doe": [doe], "1941-05": [roe], "2021 os": [doe], f"Case {roe[:8]}": [roe], "case": [], "zz": []}
    expected |= {text: [symbols] for text in ("äb", "%", "'")}
    assert {text: records.search_scans(WorklistQuery(text)) for text in expected} == expected
    assert records.search_scans(WorklistQuery()) == [roe, doe, symbols]
    assert records.search_scans(WorklistQuery(order=SortOrder.STAGE, reverse=True)) == [symbols, roe, doe]
    assert records.search_scans(WorklistQuery(order=SortOrder.DATE, ungraded=True)) == [doe, roe]
    assert records.search_scans(WorklistQuery(order=SortOrder.PATIENT)) == [doe, roe, symbols]
    records.remove_from_worklist([doe])
    assert records.write_queue.flush()
    assert records.search_scans(WorklistQuery("doe")) == []
    assert records.search_scans(WorklistQuery("doe", whole_record=True)) == [doe]


def test_patients_are_ordered_by_their_ungraded_scans_that_are_not_superseded(records):
    def list_entries():
        return [(entry.scan_id, entry.is_superseded) for entry in records.list_worklist_entries(WorklistQuery())]

    wet = add_visit(records, 0, DOE, "OD", 2020, Urgency.URGENT).scan.id
    roe = add_visit(records, 1, ROE, "OD", 2020, Urgency.REVIEW).scan.id
    fellow = add_visit(records, 2, DOE, "OS", 2021, Urgency.ROUTINE).scan.id
    assert list_entries() == [(wet, False), (fellow, False), (roe, False)]
    dry = add_visit(records, 3, DOE, "OD", 2022, Urgency.ROUTINE).scan.id
    assert list_entries() == [(roe, False), (dry, False), (fellow, False), (wet, True)]
    recurrence = add_visit(records, 4, DOE, "OD", 2023, Urgency.URGENT)
    assert list_entries()[0] == (recurrence.scan.id, False)
    graded = save_grades(records, recurrence, Ben="Late")
    records.select_grader("Ann")
    assert (list_entries()[0], records.disclose(graded).urgency) == ((roe, False), Urgency.ROUTINE)


def test_a_directory_is_listed_analyzed_and_not_analyzed_again_after_a_restart(
    records, make_records, tmp_path, cube, ensemble
):
    for index in range(2):
        writers.write_dicom(tmp_path / str(index) / "scan.dcm", cube[index + 5 : index + 7])
    (tmp_path / "truncated.e2e").write_bytes(b"CMDb")
    loader = EnsembleLoader()
    loader.loaded = ensemble
    for service in (records, make_records()):
        importer = WorklistImporter(service, loader)
        importer.add_directory(tmp_path)
        importer.executor.wait()
        assert service.write_queue.flush()
        views = service.load_views(service.search_scans(WorklistQuery()))
        assert [(bool(view.run), bool(view.scan.error)) for view in views] == [(True, False)] * 2 + [(False, True)]
    assert importer.executor.total_count == 2  # the listing, and a retry of the truncated file
    scan = views[0].scan
    assert locate_series(scan.id, records).load().digest == scan.digest
    assert records.load_thumbnail(scan.id).startswith(b"\xff\xd8")


def test_an_overwritten_file_is_not_mistaken_for_its_former_scan(records, tmp_path):
    def list_directory():
        found = [Scan.from_series(series) for series in walk(tmp_path)]
        records.queue_write(partial(worklist.add_unread_scans, found=found))
        assert records.write_queue.flush()
        return records.search_scans(WorklistQuery())

    path = writers.write_itk(tmp_path / "export.mha", make_pixels(0))
    former = save_grade(records, open_scan(list_series(path)[0], records).history, "Mild").scan
    assert list_directory() == [former.id]
    os.utime(path, (0, 0))
    assert locate_series(former.id, records).load().digest == former.digest

    writers.write_itk(path, make_pixels(1))
    with pytest.raises(ReadError):
        locate_series(former.id, records)
    assert ReadingCentreService(records).build_consensus_set(min_graders=1).cases == []
    [placeholder_id] = set(list_directory()) - {former.id}
    current = flush_and_refresh(records, open_scan(locate_series(placeholder_id, records), records).history)
    assert (records.search_scans(WorklistQuery()), current.versions) == ([current.scan.id], ())
