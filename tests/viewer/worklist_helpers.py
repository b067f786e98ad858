"""Writes a directory of scans that the scripted ensemble knows, and reads the cells of a scan table."""

from tests import writers
from tests.viewer.conftest import DRUSEN_EYE, HEALTHY_EYE, TIMEOUT_MS, WET_EYE
from ubix_viewer.qt.worklist import columns

CLINIC = {"Abel": HEALTHY_EYE, "Baker": WET_EYE, "Cole": DRUSEN_EYE}


def write_scan(path, series, name, **attributes):
    defaults = {
        "PatientName": name,
        "PatientID": f"id-{name}",
        "PatientBirthDate": "19500203",
        "SeriesInstanceUID": f"1.2.3.{int(series.load().digest[:8], 16)}",
        "SharedFunctionalGroupsSequence": [writers.create_pixel_measures(series.info.spacing.axial / 1000, 0.0375)],
    }
    return writers.write_dicom(path, series.load().pixels, **defaults | attributes)


def write_clinic(directory, make_series):
    """Write the left eye of each patient in ``CLINIC``, and one truncated file."""
    for name, script in CLINIC.items():
        write_scan(directory / name / "scan.dcm", make_series(script), name)
    (directory / "Dud").mkdir()
    (directory / "Dud" / "broken.vol").write_bytes(b"HSF-OCT")
    return directory


def populate_worklist(qtbot, window, directory, scan_count=4):
    """Add ``directory``, wait until all its scans are analyzed and listed, and return the worklist page."""
    window.opener.worklist_directory_found.emit(directory)
    page, executor, records = window.workflow.worklist, window.workflow.importer.executor, window.record_service
    qtbot.waitUntil(lambda: page.scan_count == scan_count and not executor.is_busy, timeout=TIMEOUT_MS)
    qtbot.waitUntil(records.write_queue.flush, timeout=TIMEOUT_MS)
    expected_ids = records.search_scans(page.filter_bar.query)
    qtbot.waitUntil(lambda: page.matching_ids == expected_ids, timeout=TIMEOUT_MS)
    qtbot.waitUntil(lambda: all(read_column(page.table, columns.PATIENT)), timeout=TIMEOUT_MS)
    return page


def read_column(table, column):
    model = table.model()
    return [model.index(row_index, model.columns.index(column)).data() for row_index in range(model.rowCount())]


def wait_for_column(qtbot, table, column, expected_texts):
    def check_column():
        assert read_column(table, column) == expected_texts

    qtbot.waitUntil(check_column, timeout=TIMEOUT_MS // 4)


def wait_for_patient(qtbot, window, name):
    scan_state = window.session.scan_state

    def check_patient():
        assert scan_state.retina_rows
        assert scan_state.scan.raw_volume.patient.name == name

    qtbot.waitUntil(check_patient, timeout=TIMEOUT_MS // 4)
