import shutil
import subprocess
from copy import replace
from datetime import date

import pydicom
import pytest

from tests.pacs.conftest import PIXELS, require_program, write_instance
from tests.pacs.reports import MINIMAL_PDF, count_reports, create_report, create_scanner_volume, parse_report
from tests.pacs.servers import store_files
from ubix_engine import Volume, read_volume
from ubix_engine.scan.volume import Patient
from ubix_viewer.services.pacs.config import PacsError
from ubix_viewer.services.pacs.query import StudyQuery, find_studies
from ubix_viewer.services.pacs.send import UnconfirmedIdentityError, read_saved_report, send_report


@pytest.fixture
def stored_volume(pacs, tmp_path, request):
    """A scan of a patient and a study that no other test uses."""
    study = pydicom.uid.generate_uid(None, [request.node.name])
    path = write_instance(tmp_path, study, PatientID=f"S-{study[-6:]}", PatientName="Åström^Eva")
    store_files(pacs, path)
    return read_volume(path)


def test_report_references_source_instance(stored_files):
    source, report = (
        pydicom.dcmread(stored_files["yamada"]),
        parse_report(create_report(read_volume(stored_files["yamada"]))),
    )
    (association,) = report.SourceInstanceSequence
    assert (association.ReferencedSOPClassUID, association.ReferencedSOPInstanceUID) == (
        source.SOPClassUID,
        source.SOPInstanceUID,
    )
    for keyword in ("StudyInstanceUID", "PatientID", "PatientName", "PatientBirthDate"):
        assert report[keyword].value == source[keyword].value
    assert report.EncapsulatedDocument[: report.EncapsulatedDocumentLength] == MINIMAL_PDF


def test_reports_pass_dciodvfy(stored_files, tmp_path):
    checker, from_dicom = require_program(shutil.which("dciodvfy"), "dicom3tools"), read_volume(stored_files["yamada"])
    for report in (
        create_report(from_dicom),
        create_report(from_dicom, anonymous=True),
        create_report(create_scanner_volume(Patient("Ü" * 300, "7\\" * 50, date(1950, 1, 1)))),
        create_report(create_scanner_volume(Patient("A^B=C, D, E", "7"))),
        create_report(Volume(PIXELS)),
    ):
        (path := tmp_path / "report.dcm").write_bytes(report)
        output = subprocess.run([checker, path], capture_output=True, text=True, errors="replace", check=False).stderr
        assert "EncapsulatedPDF" in output
        assert [line for line in output.splitlines() if line.startswith("Error")] == []


def test_send_is_idempotent_and_adds_changed_report(pacs, stored_volume):
    study = stored_volume.study["StudyInstanceUID"]
    assert [send_report(pacs, [create_report(stored_volume)]).is_new for _ in range(2)] == [True, False]
    assert count_reports(pacs, study) == 1
    assert send_report(pacs, [create_report(stored_volume, "stage 2")]).is_new
    assert count_reports(pacs, study) == 2
    assert len(find_studies(pacs, StudyQuery(study_uid=study))) == 1


def test_patient_id_from_scanner_requires_confirmation(pacs, stored_volume):
    report = create_report(create_scanner_volume(Patient("Other, Al", stored_volume.patient.id)))
    with pytest.raises(UnconfirmedIdentityError, match="not from this PACS") as raised:
        send_report(pacs, [report])
    assert (raised.value.patient.name, raised.value.pacs_patients) == ("Other, Al", (stored_volume.patient,))
    assert count_reports(pacs, parse_report(report).StudyInstanceUID) == 0
    assert send_report(pacs, [report], confirmed=True).is_new
    assert count_reports(pacs, parse_report(report).StudyInstanceUID) == 1


@pytest.mark.parametrize("change", [{"PatientID": "else"}, {"PatientBirthDate": "19990101"}, {"PatientID": ""}])
def test_identity_mismatch_with_stored_study_requires_confirmation(pacs, stored_volume, change):
    with pytest.raises(UnconfirmedIdentityError):
        send_report(pacs, [create_report(replace(stored_volume, study=stored_volume.study | change))])
    assert count_reports(pacs, stored_volume.study["StudyInstanceUID"]) == 0


def test_send_with_find_only_or_store_only_permission(pacs, stored_volume):
    with pytest.raises(PacsError, match="DESK"):
        send_report(replace(pacs, calling_ae_title="DESK"), [create_report(stored_volume)])
    camera = replace(pacs, calling_ae_title="CAMERA")
    with pytest.raises(UnconfirmedIdentityError, match="could not be checked"):
        send_report(camera, [create_report(stored_volume)])
    assert all(send_report(camera, [create_report(stored_volume)], confirmed=True).is_new for _ in range(2))
    assert count_reports(pacs, stored_volume.study["StudyInstanceUID"]) == 1


def test_read_saved_report_rejects_truncated_file(stored_files, tmp_path):
    (path := tmp_path / "report.dcm").write_bytes(report := create_report(read_volume(stored_files["left"])))
    assert [read_saved_report(each) for each in (path, stored_files["left"], tmp_path)] == [report, None, None]
    path.write_bytes(report[: report.index(b"%%EOF")])
    with pytest.raises(PacsError, match="truncated"):
        read_saved_report(path)
