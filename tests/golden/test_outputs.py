"""Golden tests of the JSON, the CSV and the PDF's text for the synthetic demo.

After an intended change, run them with ``UBIX_UPDATE_GOLDEN=1`` and review the diff.
"""

import json
import os
import re
from pathlib import Path

import pytest
from pypdf import PdfReader

from ubix_viewer.cli.main import main

GOLDEN_DIRECTORY = Path(__file__).parent
NUMBER_PATTERN = re.compile(r"(?<![\w.])\d+(?:\.\d+)?(?![\w.])")


def assert_matches_golden(file_name, actual):
    """Compare the words exactly, and the numbers within the variation of inference between processors."""
    path = GOLDEN_DIRECTORY / file_name
    if os.environ.get("UBIX_UPDATE_GOLDEN"):
        path.write_text(actual, "utf-8")
    expected = path.read_text("utf-8")
    assert NUMBER_PATTERN.sub("#", actual).split() == NUMBER_PATTERN.sub("#", expected).split()
    actual_numbers, expected_numbers = (list(map(float, NUMBER_PATTERN.findall(text))) for text in (actual, expected))
    assert actual_numbers == pytest.approx(expected_numbers, rel=0.03, abs=0.011)


def list_key_paths(value, prefix=""):
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return list_key_paths(value[0], prefix)
    if not isinstance(value, dict):
        return [prefix]
    return [path for key in value for path in list_key_paths(value[key], f"{prefix}.{key}" if prefix else key)]


@pytest.fixture
def demo_outputs(tmp_path, capsys):
    """The demo's JSON object, with floats rounded to two decimals, and its CSV text."""
    assert main(["analyze", "--demo", "--device", "cpu", "--json", "--csv", str(tmp_path / "table.csv")]) == 0
    result = json.loads(capsys.readouterr().out, parse_float=lambda text: round(float(text), 2))
    return result, (tmp_path / "table.csv").read_text("utf-8-sig")


def test_json_and_csv_match_golden(demo_outputs):
    result, table = demo_outputs
    result["seconds"] = dict.fromkeys(result["seconds"], 0.0)
    result["bscans"] = result["bscans"][::16]
    assert_matches_golden("demo.json", json.dumps(result, indent=1, ensure_ascii=False) + "\n")
    assert_matches_golden("demo.csv", table)


def test_every_field_of_release_0_5_0_is_kept(demo_outputs):
    result, table = demo_outputs
    released = json.loads((GOLDEN_DIRECTORY / "fields-0.5.0.json").read_text("utf-8"))
    assert set(list_key_paths(result)) >= set(released["json_keys"])
    assert table.splitlines()[0].split(",")[: len(released["csv_columns"])] == released["csv_columns"]


def test_pdf_text_matches_golden(qapp, tmp_path):
    assert main(["report", "--demo", "--device", "cpu", "-o", str(tmp_path / "report.pdf")]) == 0
    text = "\n".join(page.extract_text() for page in PdfReader(tmp_path / "report.pdf").pages)
    assert_matches_golden("demo-report.txt", re.sub(r"\d{4}-\d\d-\d\d( \d\d:\d\d)?", "DATE", text) + "\n")
