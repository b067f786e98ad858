"""``ubix compare``."""

import json

import pytest

from tests.cli.visit_files import LATERAL_UM, write_visit
from tests.report.factories import extract_pages
from ubix_viewer.cli.main import main
from ubix_viewer.presentation.quantities import CENTRAL_THICKNESS, NO_NUMBER
from ubix_viewer.services.record_service import RecordService

SHIFT_COLUMNS = 30


@pytest.fixture
def write_pair(tmp_path, demo):
    """Return a function that writes two visits a year apart, and returns their paths."""

    def write(shift_columns=SHIFT_COLUMNS, **later_attributes):
        return (
            write_visit(tmp_path / "earlier.dcm", demo, 2020),
            write_visit(tmp_path / "later.dcm", demo, 2021, shift_columns, **later_attributes),
        )

    return write


def test_shifted_copy_is_registered_in_date_order_with_no_significant_change(
    write_pair, tmp_path, capsys, user_directory
):
    earlier_path, later_path = write_pair()
    assert main(["compare", later_path, earlier_path, "--json", "-o", str(tmp_path / "change.pdf"), "--anonymous"]) == 0
    stdout, stderr = capsys.readouterr()
    result = json.loads(stdout)
    assert "order of their dates" in stderr
    assert (result["registered"], result["days"], result["earlier"]["source"]) == (True, 366, earlier_path)
    assert result["shift_um"] == pytest.approx({"lateral": SHIFT_COLUMNS * LATERAL_UM, "between": 0}, abs=50)
    assert result["rotation_deg"] == pytest.approx(0, abs=0.5)
    assert result["change"]["thickness_um"]["centre"] == pytest.approx(0, abs=5)
    assert CENTRAL_THICKNESS.key not in result["significant"]
    (page,) = extract_pages((tmp_path / "change.pdf").read_bytes())
    assert "Registered" in page
    assert "Müller" not in page
    assert not list(user_directory.glob("*.sqlite"))


def test_different_eyes_are_listed_without_a_change(write_pair, capsys):
    assert main(["compare", *write_pair(ImageLaterality="R")]) == 0
    stdout = capsys.readouterr().out
    assert "Not registered" in stdout
    assert next(line for line in stdout.splitlines() if line.startswith(CENTRAL_THICKNESS.label)).endswith(NO_NUMBER)


@pytest.mark.parametrize(
    ("attributes", "expected_cause"),
    [({"PatientID": "78"}, "IDs"), ({"PatientName": "Roe^Al"}, "names"), ({"PatientBirthDate": "19410506"}, "birth")],
)
def test_two_patients_are_refused_even_with_equal_pixels(write_pair, tmp_path, capsys, attributes, expected_cause):
    assert main(["compare", *write_pair(0, **attributes), "--json", "-o", str(tmp_path / "change.pdf")]) == 1
    stdout, stderr = capsys.readouterr()
    assert expected_cause in stderr
    assert not stdout
    assert not (tmp_path / "change.pdf").exists()


def test_masked_grader_is_refused(write_pair, capsys):
    records = RecordService()
    records.select_grader("Ann")
    records.set_blinding(True, hide_names=False)
    records.close()
    assert main(["compare", *write_pair(), "--reader", "ann"]) == 1
    stdout, stderr = capsys.readouterr()
    assert "masked" in stderr
    assert not stdout


def test_error_names_the_unreadable_path(write_pair, tmp_path, capsys):
    assert main(["compare", write_pair()[0], str(tmp_path / "absent.dcm")]) == 1
    assert "absent.dcm" in capsys.readouterr().err
