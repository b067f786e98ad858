"""``ubix report``: the trend, the thickness report, and exposure."""

from datetime import date

import pytest

from tests.cli.visit_files import write_visit
from tests.report.factories import extract_pages, find_missing, find_present, parse_dicom
from ubix_engine.io import choose_series
from ubix_viewer.cli.main import main
from ubix_viewer.records.acuity import parse_acuity
from ubix_viewer.records.treatments import Treatment
from ubix_viewer.services.analysis_pipeline import analyze_series, open_scan
from ubix_viewer.services.record_service import RecordService


@pytest.fixture
def records():
    service = RecordService()
    yield service
    service.close()


def test_trend_adds_a_new_scan_to_the_stored_visits_and_treatments(tmp_path, demo, ensemble, records):
    stored_path, new_path = (write_visit(tmp_path / f"{year}.dcm", demo, year, year - 2020) for year in (2020, 2021))
    scan = analyze_series(choose_series(stored_path), ensemble, records).opened.history.scan
    assert records.write_queue.flush()
    for eye, drug in (("OS", "faricimab"), ("OD", "ranibizumab")):
        records.save_treatment(scan.id, Treatment(eye, date(2020, 6, 1), drug, parse_acuity("6/12")))
    assert records.write_queue.flush()
    assert main(["report", new_path, "--trend", "-o", str(tmp_path / "trend.pdf")]) == 0
    (page,) = extract_pages((tmp_path / "trend.pdf").read_bytes())
    assert not find_missing(page, "2020-01-01", "2021-01-01", "2020-06-01 faricimab", "6/12")
    assert "ranibizumab" not in page


def test_trend_of_a_directory_has_only_the_chosen_eye(tmp_path, demo, capsys):
    directory, output_path = tmp_path / "visits", tmp_path / "trend.pdf"
    for year in (2019, 2020):
        write_visit(directory / f"{year}.dcm", demo, year, year - 2019)
    write_visit(directory / "2021.dcm", demo, 2021, 2, ImageLaterality="R")
    write_visit(directory / "2022.dcm", demo, 2022, 3, PatientID="other", PatientName="Roe^Al")
    command = ["report", str(directory), "--trend", "-o", str(output_path)]
    assert main(command) == 1
    assert "--series" in capsys.readouterr().err
    assert main([*command, "--series", "1"]) == 0
    (page,) = extract_pages(output_path.read_bytes())
    assert not find_missing(page, "2019-01-01", "2020-01-01")
    assert not find_present(page, "2021-01-01", "2022-01-01")


def test_thickness_option_writes_a_structured_report_and_can_replace_it(tmp_path, demo):
    scan_path = write_visit(tmp_path / "scan.dcm", demo, 2020)
    pdf_path, thickness_path = tmp_path / "report.dcm", tmp_path / "thickness.dcm"
    for _ in range(2):
        assert main(["report", scan_path, "-o", str(pdf_path), "--thickness", str(thickness_path)]) == 0
    pdf, thickness = (parse_dicom(path.read_bytes()) for path in (pdf_path, thickness_path))
    assert (pdf.Modality, thickness.Modality) == ("DOC", "SR")
    assert pdf.StudyInstanceUID == thickness.StudyInstanceUID
    assert main(["report", scan_path, "-o", str(pdf_path), "--thickness", scan_path]) == 1
    assert main(["report", scan_path, "-o", str(pdf_path), "--thickness", str(pdf_path)]) == 1


@pytest.mark.parametrize("command", ["report", "compare"])
def test_command_without_a_grader_unmasks_every_grader(tmp_path, demo, records, command):
    scan_path = write_visit(tmp_path / "scan.dcm", demo, 2020)
    records.select_grader("Ann")
    records.set_blinding(True, hide_names=False)
    history = open_scan(choose_series(scan_path), records).history
    assert records.write_queue.flush()
    assert records.would_be_blind(history)
    paths = [scan_path] if command == "report" else [scan_path, write_visit(tmp_path / "later.dcm", demo, 2021, 30)]
    assert main([command, *paths, "-o", str(tmp_path / "report.pdf")]) == 0
    assert not records.would_be_blind(history)
