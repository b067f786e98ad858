import json
import os
import re
import subprocess
import sys

import pytest
from pypdf import PdfReader

from tests import writers
from ubix_viewer.cli.main import main


def test_json_lines_keep_input_order_and_include_errors(capsys, scan, tmp_path, cube):
    single = writers.write_images(tmp_path / "single", cube[5:6]) / "1.png"
    paths = [str(scan), "absent", str(single)]
    assert main(["analyze", *paths, "--json"]) == 1
    output = capsys.readouterr().out
    eye, error, image = lines = [json.loads(command_line) for command_line in output.splitlines()]
    assert [command_line["source"] for command_line in lines] == paths
    assert error == {"source": "absent", "status": "error", "reasons": ["There is no such file or directory."]}
    assert (eye["volume"]["shape"], eye["volume"]["laterality"]) == ([12, 496, 512], "OD")
    assert eye["ubix"]["stage"] > 0
    assert sum(eye["mil"]["probabilities"]) == pytest.approx(1)
    assert [bscan["number"] for bscan in eye["bscans"] if bscan["excluded"]] == [2, 11]
    assert set(eye["seconds"]) == {"read", "analyze"}
    assert image["volume"]["spacing_um"] == {"axial": None, "lateral": None, "between": None}
    assert (image["status"], image["volume"]["laterality"]) == ("review", None)
    assert "Doe" not in output


def test_analyze_lists_every_series_and_report_requires_one(capsys, scan, healthy_cube, tmp_path):
    writers.write_heyex_xml(scan, healthy_cube, "L")
    assert main(["analyze", str(scan)]) == 0
    headlines = [
        command_line
        for command_line in capsys.readouterr().out.splitlines()
        if re.search(", on (CPU|CUDA)$", command_line)
    ]
    assert [command_line.startswith("  No AMD") for command_line in headlines] == [True, False]
    report = ["report", str(scan), "-o", str(tmp_path / "out.pdf")]
    assert main(report) == 1
    assert "2 scans" in capsys.readouterr().err
    assert main([*report, "--series", "2"]) == 0
    assert "OD (right)" in PdfReader(tmp_path / "out.pdf").pages[0].extract_text()


def test_doctor_prints_device_and_model_checksum(capsys, ensemble):
    assert main(["doctor", "--device", "cpu"]) == 0
    output = capsys.readouterr().out
    assert "CPU, because the CPU was chosen" in output
    assert ensemble.manifest.checksums["ensemble.onnx"] in output


_SOCKET_AUDIT_SCRIPT = """
import os, sys
events = []
sys.addaudithook(lambda event, _: events.append(event) if event.startswith("socket.") else None)
from ubix_viewer.cli.main import main
assert main(["analyze", sys.argv[1]]) == 0
assert not {"PySide6", "torch"} & set(sys.modules)
assert main(["report", *sys.argv[1:2], "-o", sys.argv[2]]) == 0
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1" and "torch" not in sys.modules
assert set(events) <= {"socket.gethostname"}, events  # Windows has no uname(), so platform.system() calls this
if sys.platform == "linux":  # native libraries bypass the audit hook
    links = [os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd")]
    assert not [link for link in links if "socket:" in link], links
"""


def test_analysis_and_export_need_no_display_and_open_no_socket(tmp_path, cube):
    environment = {name: value for name, value in os.environ.items() if name not in ("DISPLAY", "QT_QPA_PLATFORM")}
    command_line = [
        sys.executable,
        "-c",
        _SOCKET_AUDIT_SCRIPT,
        writers.write_dicom(tmp_path / "scan", cube),
        tmp_path / "out.dcm",
    ]
    process = subprocess.run(
        command_line, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    assert (process.returncode, process.stderr) == (0, "")


def test_orientation_options_reorient_scan(capsys, tmp_path, cube):
    def compute_probabilities(pixels, *extra_arguments):
        path = writers.write_dicom(tmp_path / "scan.dcm", pixels, SharedFunctionalGroupsSequence=None)
        assert main(["analyze", str(path), "--json", *extra_arguments]) == 0
        return json.loads(capsys.readouterr().out)["mil"]["probabilities"]

    assert compute_probabilities(cube[4:7, ::-1], "--upside-down") == compute_probabilities(
        cube[4:7], "--axes", "0,1,2"
    )
    with pytest.raises(SystemExit, match="2"):
        main(["analyze", "--demo", "--axes", "0,0,1"])
