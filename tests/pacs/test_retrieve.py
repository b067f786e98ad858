import socket
from contextlib import closing
from copy import replace

import numpy as np
import pydicom
import pytest

from tests.pacs.conftest import PIXELS, write_instance
from tests.pacs.servers import LOOPBACK, find_free_port, run_faulty_proxy, store_files
from ubix_engine import list_series
from ubix_engine.errors import CancelledError
from ubix_viewer.services.analysis_pipeline import open_scan
from ubix_viewer.services.pacs import association, transfer
from ubix_viewer.services.pacs.config import PacsError
from ubix_viewer.services.pacs.query import StudyQuery, find_studies
from ubix_viewer.services.pacs.retrieve import retrieve_study
from ubix_viewer.services.record_service import RecordService

MID_SECOND_INSTANCE_BYTES = int(1.5 * PIXELS.size)


def find_study(config, uid):
    return find_studies(config, StudyQuery(study_uid=uid))[0]


def list_files(directory):
    return [path for path in directory.rglob("*") if path.is_file()]


@pytest.fixture(scope="module")
def study(pacs):
    return find_study(pacs, "1.2.10")


@pytest.mark.parametrize("retrieval", ["get", "move"])
def test_retrieved_study_is_complete_and_private(pacs, study, stored_files, user_directory, retrieval):
    retrieved = retrieve_study(replace(pacs, retrieval=retrieval), study)
    stored = [pydicom.dcmread(stored_files[name]) for name in ("left", "right", "fundus")]
    received_count = sorted(map(pydicom.dcmread, list_files(user_directory)), key=lambda file: file.SOPInstanceUID)
    assert received_count == sorted(stored, key=lambda file: file.SOPInstanceUID)
    eyes = {series.info.laterality: series.load().pixels for series in list_series(retrieved.directory)}
    assert np.array_equal(eyes["OS"], PIXELS)
    assert np.array_equal(eyes["OD"], PIXELS[::-1])
    private = [user_directory, retrieved.directory.parent, retrieved.directory, *retrieved.files]
    assert [path for path in private if path.stat().st_mode & 0o077] == []
    assert not any(word in str(retrieved.directory) for word in ("M-77", "ller", "1.2.10"))
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((LOOPBACK, pacs.listen_port))


def test_only_new_files_are_fetched_again(pacs, tmp_path):
    store_files(pacs, write_instance(tmp_path, "1.2.20", PatientID="grows", PatientName="Grows^"))
    study = find_study(pacs, "1.2.20")
    (first,) = retrieve_study(pacs, study).files
    before = first.stat().st_ino
    store_files(pacs, write_instance(tmp_path, "1.2.20", PatientID="grows", PatientName="Grows^"))
    assert sorted(retrieve_study(pacs, study).files) == sorted(first.parent.iterdir())
    assert (len(list(first.parent.iterdir())), first.stat().st_ino) == (2, before)

    withdrawn, user_file = first.with_name(f"{'0' * 16}.dcm"), first.with_name("report.dcm")
    withdrawn.touch()
    user_file.touch()
    retrieve_study(pacs, study)
    assert (withdrawn.exists(), user_file.exists()) == (False, True)


def test_erasing_a_patient_erases_every_visit_that_was_fetched(pacs, study):
    opened, unopened, namesake_study = (
        retrieve_study(pacs, find_study(pacs, uid)) for uid in ("1.2.10", "1.2.11", "1.2.13")
    )
    with closing(RecordService()) as records:
        records.erase_patient(open_scan(list_series(opened.directory)[0], records).history.scan.id)
    assert [each.directory.exists() for each in (opened, unopened, namesake_study)] == [False, False, True]


@pytest.mark.parametrize(("stall", "cause"), [(False, "was lost during the transfer"), (True, "timed out")])
def test_interrupted_transfer_leaves_no_files(pacs, study, tmp_path, stall, cause):
    with (
        run_faulty_proxy(replace(pacs, timeout_s=1.5), byte_limit=MID_SECOND_INSTANCE_BYTES, stall=stall) as proxy,
        pytest.raises(PacsError, match=rf"{cause}.* incomplete \([12] of 3 files\), and was not kept"),
    ):
        retrieve_study(proxy, study, tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_slow_transfer_does_not_time_out_and_reports_progress(pacs, tmp_path, monkeypatch):
    monkeypatch.setattr(association, "MAX_PDU_BYTES", 2**14)  # traffic is registered per PDU
    progress_updates = []
    with run_faulty_proxy(replace(pacs, timeout_s=2), pause=0.6) as proxy:
        retrieve_study(proxy, find_study(pacs, "1.2.11"), tmp_path, progress_updates.append)
    sizes = [
        progress.megabytes for progress in progress_updates if (progress.received_count, progress.total_count) == (0, 1)
    ]
    assert sizes == sorted(sizes)
    assert len(set(sizes)) > 1


def test_cancellation_within_instance_leaves_no_files(pacs, study, tmp_path):
    def cancel(progress):
        if progress.received_count:
            raise CancelledError

    with (
        run_faulty_proxy(pacs, byte_limit=MID_SECOND_INSTANCE_BYTES, stall=True) as proxy,
        pytest.raises(CancelledError),
    ):
        retrieve_study(proxy, study, tmp_path, cancel)
    assert list(tmp_path.iterdir()) == []


def test_a_study_past_the_size_limit_is_stopped(pacs, study, tmp_path, monkeypatch):
    monkeypatch.setattr(transfer, "MAX_STUDY_BYTES", 2**15)
    with run_faulty_proxy(pacs, pause=0.2) as proxy, pytest.raises(PacsError, match="larger than"):
        retrieve_study(proxy, study, tmp_path)


def test_each_failure_names_its_cause(pacs, study, tmp_path):
    move_config = replace(pacs, retrieval="move")
    with socket.create_server((LOOPBACK, 0)) as occupied_server:
        for source, requested, cause in [
            (pacs, find_study(pacs, "1.2.12"), "no OCT images"),
            (replace(pacs, calling_ae_title="DESK"), study, "DESK is allowed"),
            (replace(move_config, listen_port=find_free_port()), study, "it must know UBIX as 127.0.0.1, port"),
            (replace(move_config, listen_port=occupied_server.getsockname()[1]), study, "cannot be opened for C-MOVE"),
            (pacs, replace(study, patient=replace(study.patient, id="else")), "another patient"),
        ]:
            with pytest.raises(PacsError, match=cause):
                retrieve_study(source, requested, tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_move_listener_rejects_unrequested_instance(pacs, study, stored_files, tmp_path, monkeypatch):
    listener, request, statuses = (
        replace(pacs, called_ae_title="UBIX", port=pacs.listen_port),
        transfer.InstanceTransfer._send_request,
        [],
    )

    def send_another_first(*arguments):
        statuses.extend(store_files(listener, stored_files["yamada"], title="ORTHANC"))
        return request(*arguments)

    monkeypatch.setattr(transfer.InstanceTransfer, "_send_request", send_another_first)
    retrieve_study(replace(pacs, retrieval="move"), study, tmp_path)
    assert set(statuses) == {0x0124}
    assert [pydicom.dcmread(path).PatientID for path in list_files(tmp_path)] == ["M-77"] * 3
