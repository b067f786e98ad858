"""Query, retrieval and storage against a local Orthanc, from Debian's ``orthanc`` package."""

import shutil
from copy import replace
from functools import partial
from itertools import count
from pathlib import Path

from pydicom import uid

from benchmarks.common import Table, create_cube, measure_seconds
from tests import writers
from tests.pacs.servers import ORTHANC_PATH, run_orthanc, store_files
from ubix_engine import read_volume
from ubix_viewer.export.dicom.common import InstanceContext
from ubix_viewer.export.dicom.encapsulated_pdf import encapsulate_pdf
from ubix_viewer.services.pacs.config import PacsConfig
from ubix_viewer.services.pacs.query import Study, StudyQuery, find_studies
from ubix_viewer.services.pacs.retrieve import retrieve_study
from ubix_viewer.services.pacs.send import send_report

_REPORT_BYTES = 2**20


def run_benchmark(directory: Path) -> Table:
    yield "Task", "Seconds"
    if not ORTHANC_PATH:
        yield "Orthanc is not installed", "-"
        return
    tiny, scans = create_cube()[:1, :8, :8], directory / "scans"
    (server := directory / "orthanc").mkdir()
    with run_orthanc(server) as config:
        for studies in (20, 200):
            store_files(
                config, *(_write_instance(scans, tiny, str(studies), uid.generate_uid()) for _ in range(studies))
            )
            yield (
                f"Find {studies} studies",
                f"{measure_seconds(partial(find_studies, config, StudyQuery(str(studies)))):.2f}",
            )

        for name, parts in (
            ("a cube", [create_cube()]),
            ("ten cubes", [create_cube()] * 10),
            ("128 frames", create_cube()[:, None]),
        ):
            study_uid = uid.generate_uid()
            store_files(config, *(_write_instance(scans, pixels, name, study_uid) for pixels in parts))
            (study,) = find_studies(config, StudyQuery(study_uid=study_uid))
            megabytes = sum(pixels.size for pixels in parts) / 1e6
            for method in (replace(config, retrieval="get"), replace(config, retrieval="move")):
                duration = measure_seconds(partial(_retrieve_and_delete, method, study, directory / "fetched"), 3)
                yield f"Fetch {name}, {megabytes:.0f} MB, C-{method.retrieval.upper()}", f"{duration:.2f}"

        store_files(config, path := _write_instance(scans, tiny, "reported", uid.generate_uid()))
        volume, fingerprints = read_volume(path), count()

        def send_new_report() -> None:
            context = InstanceContext(volume, False, str(next(fingerprints)))
            send_report(config, [encapsulate_pdf(bytes(_REPORT_BYTES), "", context, True)])

        yield "Send a report of 1 MB", f"{measure_seconds(send_new_report):.2f}"


def _write_instance(directory: Path, pixels: object, patient: str, study: str) -> Path:
    attributes = {"PatientID": patient, "StudyInstanceUID": study, "SeriesInstanceUID": f"{study[:60]}.1"}
    return writers.write_dicom(directory / uid.generate_uid(), pixels, **attributes)


def _retrieve_and_delete(config: PacsConfig, study: Study, output_directory: Path) -> None:
    shutil.rmtree(retrieve_study(config, study, output_directory).directory)
