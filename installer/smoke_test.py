"""Runs the frozen application end to end, because a missing module fails only when a task imports it."""

import json
import os
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import tifffile
from pydicom import uid

from tests import writers
from tests.pacs.servers import ORTHANC_PATH, run_orthanc, store_files
from ubix_engine import Ensemble, read_volume
from ubix_engine.arrays import Pixels
from ubix_engine.io.demo import create_demo_series
from ubix_viewer.records.database import RecordDatabase
from ubix_viewer.records.worklist import WorklistQuery
from ubix_viewer.services.record_service import RecordService

_WINDOW_TIMEOUT_S = 120


@dataclass(frozen=True)
class SmokeTest:
    """Tests the executables in `application`. Scans and the record go to `directory`, not to the builder's own data."""

    application: Path
    directory: Path

    def run(self) -> None:
        pixels = create_demo_series().load().pixels[44:52]
        earlier, later = self._write_visit(pixels // 2 * 2, "20200304"), self._write_visit(pixels, "20210304")
        self._run_ubix("doctor")
        self._check_analysis(self._write_each_format(pixels))
        self._run_ubix("analyze", later, "--csv", self.directory / "table.csv", "--layers", self.directory / "layers")
        self._run_ubix("report", later, "-o", self.directory / "report.dcm")
        self._run_ubix("compare", earlier, later, "-o", self.directory / "change.pdf")
        self._check_window(later)
        if ORTHANC_PATH:
            self._check_pacs(later)
        else:
            print("Orthanc is not installed, so ubix pacs was not tested.")

    def _write_visit(self, pixels: Pixels, day: str) -> Path:
        attributes = {"PatientBirthDate": "19500101", "AcquisitionDateTime": day, "StudyInstanceUID": f"1.{day}"}
        return writers.write_dicom(self.directory / f"{day}.dcm", pixels, **attributes)

    def _write_each_format(self, pixels: Pixels) -> list[Path]:
        directory, syntaxes = self.directory / "scans", (uid.ExplicitVRLittleEndian, *writers.ENCODERS)
        scans = [writers.write_dicom(directory / syntax, pixels, syntax) for syntax in syntaxes]
        scans += [
            write(directory / write.__name__, pixels) for write in (writers.write_heyex_vol, writers.write_heyex_xml)
        ]
        scans += [writers.write_topcon(directory / "a.fda", pixels), writers.write_matlab(directory / "a.mat", pixels)]
        scans += [writers.write_itk(directory / "a.nii.gz", pixels)]
        for compression in ("lzw", "zlib", "packbits", "zstd"):
            scans.append(directory / f"{compression}.tif")
            tifffile.imwrite(scans[-1], pixels, photometric="minisblack", compression=compression)
        return scans

    def _check_analysis(self, scans: list[Path]) -> None:
        lines = self._run_ubix("analyze", *scans, "--json", "--jobs", 2, "--device", "cpu").splitlines()
        frozen = {record["source"]: record["headline"] for record in map(json.loads, lines)}
        ensemble = Ensemble(device="cpu")
        if frozen != (expected := {str(scan): ensemble.analyze(read_volume(scan)).headline for scan in scans}):
            sys.exit(f"The frozen application returned {frozen}; expected {expected}.")

    def _check_window(self, scan: Path) -> None:
        """Open `scan` in the frozen window, and wait until its result is in the record."""
        command = [self.application / "ubix-viewer", scan]
        environment = {"QT_QPA_PLATFORM": "offscreen"} | self._build_environment()
        record = RecordDatabase(self.directory / "ubix-viewer" / "reviews.sqlite", read_only=True)
        deadline = time.monotonic() + _WINDOW_TIMEOUT_S
        with closing(RecordService(record)) as records, subprocess.Popen(command, env=environment) as window:
            try:
                while not any(
                    history.runs
                    for history in records.load_histories(records.search_scans(WorklistQuery(whole_record=True)))
                ):
                    if window.poll() is not None or time.monotonic() > deadline:
                        sys.exit("The frozen window did not analyse the scan.")
                    time.sleep(0.5)
            finally:
                window.kill()
        if (log := record.path.with_name("errors.log")).exists():
            sys.exit(f"The frozen application logged an error:\n{log.read_text('utf-8')}")

    def _check_pacs(self, scan: Path) -> None:
        (server := self.directory / "orthanc").mkdir()
        with run_orthanc(server) as config:
            store_files(config, scan)
            self._run_ubix("pacs", "setup", "--peer", config)
            self._run_ubix("pacs", "send", self._run_ubix("pacs", "get", "--name", "M").strip())

    def _run_ubix(self, *arguments: object) -> str:
        command = [str(word) for word in (self.application / "ubix", *arguments)]
        return subprocess.run(
            command, env=self._build_environment(), stdout=subprocess.PIPE, text=True, check=True
        ).stdout

    def _build_environment(self) -> dict[str, str]:
        return os.environ | dict.fromkeys(("XDG_DATA_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"), str(self.directory))
