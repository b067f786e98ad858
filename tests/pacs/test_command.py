import json
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.pacs.conftest import PIXELS, write_instance
from tests.pacs.reports import count_reports, create_report, create_scanner_volume, parse_report
from tests.pacs.servers import find_free_port, run_faulty_proxy, run_orthanc, store_files
from ubix_engine.scan.volume import Patient
from ubix_viewer.cli.main import main
from ubix_viewer.records.worklist import WorklistQuery
from ubix_viewer.services.diagnostics import collect_diagnostics
from ubix_viewer.services.record_service import RecordService


@pytest.fixture
def run_pacs(capsys):
    def run(*arguments):
        status = main(["pacs", *map(str, arguments)])
        return status, *capsys.readouterr()

    return run


def test_no_connection_without_config(run_pacs, stored_files, monkeypatch):
    monkeypatch.setattr(socket, "socket", None)
    for action in (["echo"], ["find", "--name", "A"], ["get", "--name", "A"], ["send", stored_files["left"]]):
        status, _, error = run_pacs(*action)
        assert (status, "No PACS is set up" in error) == (1, True)


def test_the_other_commands_do_not_load_the_network_library():
    code = "import sys, ubix_viewer.cli.main; sys.exit('pynetdicom' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_saved_config_keeps_tls_options(run_pacs, tls_pacs, pacs, ensemble):
    files = ["--ca", tls_pacs.ca_file, "--cert", tls_pacs.certificate_file, "--key", tls_pacs.key_file]
    assert run_pacs("setup", "--peer", tls_pacs, "--ca", "absent.pem")[0] == 1
    assert run_pacs("setup", "--peer", tls_pacs, *files)[0] == 0
    assert run_pacs("echo") == run_pacs("echo", "--peer", tls_pacs) == (0, f"{tls_pacs} responds.\n", "")
    assert run_pacs("echo", "--peer", pacs)[0] == 0
    assert collect_diagnostics(ensemble)["PACS"] == f"{tls_pacs}, as UBIX, by C-GET, with TLS"
    assert "needs TLS" in run_pacs("echo", "--no-tls")[2]
    assert (run_pacs("forget")[0], run_pacs("echo")[0]) == (0, 1)


def test_find_prints_a_table_or_json(run_pacs, pacs):
    heading, row = run_pacs("find", "--peer", pacs, "--name", "müll", "--since", "2020-01-01")[1].splitlines()
    assert heading.index("Study UID") == row.index("1.2.10")
    assert row.split() == ["Müller,", "Jö", "M-77", "1948-05-06", "2021-03-04", "1.2.10"]
    found = json.loads(run_pacs("find", "--peer", pacs, "--patient-id", "番号-5", "--json")[1])
    assert (found["study_uid"], found["patient_id"], found["accession"]) == ("1.2.14", "番号-5", None)


@pytest.mark.usefixtures("pacs")
def test_pacs_with_latin1_responses(run_pacs, tmp_path):
    with run_orthanc(tmp_path, encoding="Latin1") as latin1_pacs:
        patients = {"1.2.1": ("Müller^Jö", "Ö-1"), "1.2.2": ("山田^太郎", "2"), "1.2.3": ("Иванов^Иван", "И-3")}
        for study, (name, number) in patients.items():
            store_files(latin1_pacs, write_instance(tmp_path, study, PatientName=name, PatientID=number))
        assert "Müller, Jö  Ö-1" in run_pacs("find", "--peer", latin1_pacs, "--name", "Müller")[1]
        assert "UTF-8" in run_pacs("find", "--peer", latin1_pacs, "--name", "山田")[2]
        assert run_pacs("get", "--peer", latin1_pacs, "--name", "山田")[0] == 0
        assert "UTF-8" in run_pacs("get", "--peer", latin1_pacs, "--study", "1.2.3")[2]


def test_failures_are_one_line(run_pacs, pacs):
    for arguments, expected_status, cause in [
        (["find", "--name", "Nobody"], 0, "No OCT study matches"),
        (["get", "--name", "Nobody"], 1, "No OCT study matches"),
        (["get", "--name", " * "], 1, "search is empty"),
        (["get", "--study", "1.2.12"], 1, "no OCT images"),
        (["find", "--born", "3/4/50"], 1, "YYYY-MM-DD"),
        (["echo", "--timeout", "nan"], 1, "timeout"),
        (["echo", "--peer", f"A@{pacs.host}:{find_free_port()}"], 1, "refused"),
        (["send", "absent.dcm"], 1, "no such file"),
    ]:
        status, output, error = run_pacs(arguments[0], "--peer", pacs, *arguments[1:])
        assert (status, output, error.count("\n"), cause in error) == (expected_status, "", 1, True), error


def test_retrieved_visits_are_listed_and_erased_with_patient(run_pacs, pacs, user_directory):
    status, output, _ = run_pacs("get", "--peer", pacs, "--study", "1.2.10", "--visits")
    assert (status, [len(list(Path(proxy).iterdir())) for proxy in output.splitlines()]) == (0, [3, 1])
    with closing(RecordService()) as records:
        listed = records.search_scans(WorklistQuery())
        assert len(listed) == 3
        records.erase_patient(listed[0])
    assert list(user_directory.rglob("*.dcm")) == []


def test_interrupted_study_fails_command_but_not_next_study(run_pacs, pacs, tmp_path):
    with run_faulty_proxy(pacs, byte_limit=int(1.5 * PIXELS.size)) as proxy:
        status, output, error = run_pacs(
            "get", "--peer", proxy, "--study", "1.2.10", "--visits", "--json", "-o", tmp_path
        )
    assert (status, json.loads(output)["study_uid"], "incomplete" in error) == (1, "1.2.11", True)
    assert [str(path) for path in tmp_path.rglob("*.dcm")] == json.loads(output)["files"]


def test_send_stores_report_and_thickness_once(qapp, run_pacs, pacs, tmp_path, cube):
    store_files(pacs, write_instance(tmp_path, "1.2.30", cube[4:7], PatientID="sent", PatientName="Sent^Sam"))
    move_config = ["--method", "move", "--listen-port", pacs.listen_port]
    directory = run_pacs("get", "--peer", pacs, "--patient-id", "sent", *move_config)[1].strip()
    outputs = [run_pacs("send", "--peer", pacs, directory, "--device", "cpu") for _ in range(2)]
    duplicate_message = f"{pacs} has the report already. It was not sent again.\n"
    assert outputs == [(0, f"Sent the report to {pacs}.\n", ""), (0, duplicate_message, "")]
    assert count_reports(pacs, "1.2.30") == 1


def test_saved_report_with_unconfirmed_id_requires_confirm_option(run_pacs, pacs, tmp_path):
    (path := tmp_path / "report.dcm").write_bytes(create_report(create_scanner_volume(Patient("Roe, Al", "scanner-6"))))
    study = parse_report(path.read_bytes()).StudyInstanceUID
    status, _, error = run_pacs("send", "--peer", pacs, path)
    assert (status, "Roe, Al (ID scanner-6)" in error, count_reports(pacs, study)) == (1, True, 0)
    assert (run_pacs("send", "--peer", pacs, path, "--confirm")[0], count_reports(pacs, study)) == (0, 1)
