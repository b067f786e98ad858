import sqlite3

import pytest

from tests.record.conftest import (
    ANONYMOUS,
    DOE,
    flush_and_refresh,
    save_grade,
)
from ubix_engine import Settings
from ubix_engine.anatomy.edits import AtrophyEdit
from ubix_engine.io.series import DecodedScan, Series
from ubix_engine.json_result import serialize_analysis
from ubix_engine.scan.volume import ScanInfo, Spacing
from ubix_viewer.records import worklist
from ubix_viewer.records.scans import Corrections
from ubix_viewer.services.analysis_pipeline import analyze_series


@pytest.fixture
def series(cube):
    info = ScanInfo(source="/scans/cube", patient=DOE, spacing=Spacing(3.9, 11.7, 500, frozenset({"lateral"})))
    return Series(info, 4, lambda: DecodedScan(cube[4:8]))


@pytest.fixture
def analyzed_volumes(ensemble, monkeypatch):
    """The volumes on which the networks have run."""
    volumes, analyze = [], ensemble.analyze
    monkeypatch.setattr(ensemble, "analyze", lambda volume, **_: volumes.append(volume) or analyze(volume))
    return volumes


def serialize_result(analyzed):
    return serialize_analysis(analyzed.analysis) | {"seconds": None}


def analyze_and_save(series, ensemble, records):
    return flush_and_refresh(records, analyze_series(series, ensemble, records).opened.history)


def list_unanalyzed_ids(records, ensemble, model_fingerprint=None):
    fingerprints = (model_fingerprint or ensemble.manifest.fingerprint, ensemble.segmentation_network.fingerprint)
    with records.database.begin_read() as connection:
        return worklist.list_unanalyzed_scan_ids(connection, *fingerprints)


def test_a_stored_scan_gives_the_same_result_without_the_networks(
    records, make_records, ensemble, series, analyzed_volumes
):
    first = analyze_series(series, ensemble, records)
    [run] = flush_and_refresh(records, first.opened.history).runs
    assert (run.model_fingerprint, run.headline) == (ensemble.manifest.fingerprint, first.analysis.headline)
    assert (run.measurements, run.spacing) == (serialize_result(first)["measurements"], series.info.spacing)
    assert serialize_result(analyze_series(series, ensemble, make_records(read_only=True))) == serialize_result(first)
    overridden = analyze_series(series, ensemble, records, Settings(overrides={1: True}))
    assert overridden.analysis.excluded[1]
    assert (flush_and_refresh(records, overridden.opened.history).runs, len(analyzed_volumes)) == ((run,), 1)
    with pytest.raises(sqlite3.IntegrityError), records.database.begin_write() as connection:
        connection.execute("UPDATE run SET outputs = ''")


def test_a_de_identified_copy_reuses_only_the_network_outputs(records, ensemble, series, analyzed_volumes):
    original = save_grade(records, analyze_and_save(series, ensemble, records), "Mild", note="Doe's")
    copy = analyze_and_save(series.replace_info(source="/copy.nii", patient=ANONYMOUS), ensemble, records)
    assert (copy.run.headline, copy.versions, len(analyzed_volumes)) == (original.run.headline, (), 1)


def test_a_correction_invalidates_the_run_until_the_next_analysis(records, ensemble, series, analyzed_volumes):
    history = analyze_and_save(series, ensemble, records)
    assert list_unanalyzed_ids(records, ensemble) == []
    assert list_unanalyzed_ids(records, ensemble, "another model") == [history.scan.id]
    for corrections, run_count in ((Corrections(eye="OS"), 1), (Corrections(upside_down=True), 2), (Corrections(), 2)):
        history = flush_and_refresh(records, records.update_corrections(history, corrections))
        assert (history.run, list_unanalyzed_ids(records, ensemble)) == (None, [history.scan.id])
        history = analyze_and_save(series, ensemble, records)
        assert (bool(history.run), list_unanalyzed_ids(records, ensemble), len(analyzed_volumes)) == (
            True,
            [],
            run_count,
        )
    assert len(history.runs) == 3


def test_equal_pixels_with_another_spacing_are_analyzed_again(records, ensemble, series, analyzed_volumes):
    analyze_and_save(series, ensemble, records)
    analyze_series(series.replace_info(spacing=Spacing(2.6, 11.7, 500)), ensemble, records)
    assert len(analyzed_volumes) == 2


def test_edits_apply_for_every_grader_and_are_recomputed_after_a_correction(records, make_records, ensemble, series):
    settings, ben = Settings(edits=(AtrophyEdit(1, 200, 300), AtrophyEdit(2, 200, 300))), make_records("Ben")

    def assert_view_shows(analysis):
        [view] = ben.load_views([history.scan.id])
        assert (view.edited_grading.grader, view.edited_result) == ("Ann", analysis.headline)
        assert view.measurements == analysis.measurements.to_json() != view.run.measurements

    edited = analyze_series(series, ensemble, records, settings)
    history = records.update_grading(edited.opened.history, edited.analysis, settings=settings)
    history = flush_and_refresh(records, history)
    assert_view_shows(edited.analysis)
    corrected = flush_and_refresh(ben, ben.update_corrections(history, Corrections(spacing_um={"lateral": 14})))
    assert ben.disclose(corrected).measurements is None
    assert len(analyze_and_save(series, ensemble, ben).versions) == 1
    assert_view_shows(analyze_series(series, ensemble, make_records(read_only=True), settings).analysis)
