import os
from dataclasses import replace
from datetime import date

import pytest

from tests.record.conftest import (
    ANONYMOUS,
    DOE,
    ROE,
    add_analyzed_scan,
    flush_and_refresh,
    open_history,
    read_rows,
)
from ubix_engine import UbixError
from ubix_engine.csv_table import MAX_FILE_BYTES
from ubix_viewer.cli.main import main
from ubix_viewer.records.acuity import Acuity, parse_acuity
from ubix_viewer.records.database import RecordDatabase
from ubix_viewer.records.scans import Corrections
from ubix_viewer.records.treatment_table import RowErrorCode
from ubix_viewer.records.treatments import Treatment
from ubix_viewer.services.treatment_import import TreatmentImport, import_treatments

HEADER = "patient_id,eye,date,drug,acuity"
EXPECTED = [
    Treatment("OD", date(2024, 1, 31), "aflibercept", Acuity("6/12", 70)),
    Treatment("OS", date(2024, 3, 4), "", Acuity("0.3 logMAR", 70)),
]


@pytest.fixture
def scan_id(records):
    return add_analyzed_scan(records).scan.id


@pytest.fixture
def write_table(tmp_path):
    def write_lines(*lines):
        path = tmp_path / "treatments.csv"
        path.write_text("\r\n".join(lines), encoding="utf-8", newline="")
        return path

    return write_lines


def list_error_codes(result):
    return [(error.row_number, error.code) for error in result.row_errors]


@pytest.mark.parametrize(
    "lines",
    [
        (HEADER, "77,OD,2024-01-31,aflibercept,6/12", "77,OS,2024-03-04,,0.3 logMAR"),
        (HEADER, "77.0,O.D.,2024/01/31,aflibercept.,6/12", "77.0,OS,2024-03-04 00:00,No injection today,3E-01 logMAR"),
        (
            "\ufeffPatient ID;Eye;Date;Drug;VA (logMAR)",
            "77;R;31.01.2024;aflibercept;6/12",
            "77;L;04.03.2024;-;0,3",
            ";;",
        ),
        (
            "Clinic",
            "",
            f"{HEADER},Notes",
            "'77, right ,1/31/2024,aflibercept,6/12,x",
            "",
            "77,LE,3/4/2024,None,logMAR .3",
        ),
        ("acuity\tdrug\tdate\teye\tMRN", "6/12\taflibercept\t31 Jan 2024\tod\t77", "0.3 logmar\tn/a\t4-Mar-24\tos\t77"),
    ],
    ids=["plain", "floating point", "European", "American with a title", "tabs"],
)
def test_table_variants_import_equally_and_only_once(records, scan_id, write_table, lines):
    assert import_treatments(records, write_table(*lines)) == TreatmentImport(added_count=2)
    assert import_treatments(records, write_table(*lines)) == TreatmentImport(unchanged_count=2)
    assert records.list_treatments(scan_id) == EXPECTED


def test_invalid_rows_are_reported_by_number_and_valid_rows_are_imported(records, scan_id, write_table, capsys):
    path = write_table(
        HEADER,
        "77,OD,2024-01-31,aflibercept,6/12",
        "77,OD,03/04/2024,aflibercept,6/12",
        "77,OD,2024-05-01,aflibercept,0.3",
        "99,OD,2024-05-01,aflibercept,6/12",
        "77,middle,2024-05-01,aflibercept,6/12",
        "77,OD,2024-05-02,aflibercept,6/7,5",
        "77,OU,2024-05-03,aflibercept,6/12",
        "77,OS,2024-06-01,,6/9",
        "77,OS,2024-06-01,,6/60",
    )
    assert list_error_codes(import_treatments(records, path)) == [
        (3, RowErrorCode.AMBIGUOUS_DATE),
        (4, RowErrorCode.AMBIGUOUS_ACUITY),
        (5, RowErrorCode.UNKNOWN_PATIENT),
        *((row_number, RowErrorCode.INVALID_VALUE) for row_number in (6, 7, 8)),
        *((row_number, RowErrorCode.CONFLICTING_ROWS) for row_number in (9, 10)),
    ]
    assert records.list_treatments(scan_id) == EXPECTED[:1]
    assert main(["record", "import-treatments", str(path), "--date-order", "DMY", "--acuity-notation", "logMAR"]) == 1
    errors = capsys.readouterr().err
    assert [f"row {row_number}:" in errors for row_number in (3, 4, 5)] == [False, False, True]
    assert [treatment.day.month for treatment in records.list_treatments(scan_id)] == [1, 4, 5]


def test_contradicting_dates_do_not_decide_the_order_of_an_ambiguous_one(records, scan_id, write_table):
    path = write_table(HEADER, *(f"77,OD,{day},aflibercept," for day in ("31/01/2024", "02/28/2024", "03/04/2024")))
    assert list_error_codes(import_treatments(records, path)) == [(4, RowErrorCode.AMBIGUOUS_DATE)]


def test_a_row_updates_the_stored_treatment_and_an_empty_cell_keeps_its_value(records, scan_id, write_table):
    records.save_treatment(scan_id, EXPECTED[0])
    result = import_treatments(
        records, write_table(f"{HEADER},Interval (weeks)", "77,both,2024-01-31,Aflibercept,,q8w")
    )
    assert result == TreatmentImport(added_count=1, updated_count=1)
    assert records.list_treatments(scan_id, "OD") == [replace(EXPECTED[0], interval_weeks=8)]


def test_an_id_shared_by_two_patients_needs_a_birth_date(records, scan_id, write_table):
    other_id = add_analyzed_scan(records, 1, replace(ROE, id=DOE.id)).scan.id
    path = write_table(f"{HEADER},DOB", "77,OS,2024-01-31,faricimab,,", "77,OD,2024-01-31,aflibercept,6/12,1950-02-03")
    assert list_error_codes(import_treatments(records, path)) == [(2, RowErrorCode.AMBIGUOUS_PATIENT)]
    assert (records.list_treatments(scan_id), records.list_treatments(other_id)) == (EXPECTED[:1], [])


def test_imported_treatments_do_not_follow_a_scan_whose_mistyped_id_is_corrected(records, write_table):
    history = records.update_corrections(open_history(records, patient=ANONYMOUS), Corrections(patient=DOE))
    assert import_treatments(records, write_table(HEADER, "77,OD,2024-01-31,aflibercept,")).added_count == 1
    flush_and_refresh(records, records.update_corrections(history, Corrections(patient=ROE)))
    assert records.list_treatments(history.scan.id) == []


def test_exported_table_is_imported_unchanged(records, scan_id, tmp_path):
    for treatment in (*EXPECTED, Treatment("OS", date(2024, 4, 3), "=drug", parse_acuity("-0.1"), 6.5)):
        records.save_treatment(scan_id, treatment)
    assert records.write_queue.flush()
    assert main(["record", "treatments", "-o", str(path := tmp_path / "export.csv")]) == 0
    assert [row["etdrs_letters"] for row in read_rows(path)] == ["70", "70", "90"]
    assert import_treatments(records, path) == TreatmentImport(unchanged_count=3)


@pytest.mark.parametrize(
    "content", [None, b"", HEADER.encode(), b"id,eye,date,drug,vision\n77,OD,2024-01-31,,6/6", HEADER.encode("utf-16")]
)
def test_a_file_without_a_table_is_rejected_and_creates_no_record(tmp_path, capsys, content):
    if content is not None:
        (tmp_path / "table.csv").write_bytes(content)
    assert main(["record", "import-treatments", str(tmp_path / "table.csv")]) == 1
    assert "table.csv" in capsys.readouterr().err
    assert not RecordDatabase().exists


def test_a_file_over_the_size_limit_is_rejected(records, write_table):
    os.truncate(path := write_table(HEADER), MAX_FILE_BYTES + 1)
    with pytest.raises(UbixError, match="64 MiB"):
        import_treatments(records, path)
