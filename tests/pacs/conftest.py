import os
import shutil
import subprocess
from itertools import count

import numpy as np
import pytest
from pydicom import uid

from tests import writers
from tests.pacs.servers import LOOPBACK, ORTHANC_PATH, run_orthanc, store_files

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 128, 256), dtype=np.uint8)
_NUMBERS = count(1)


def require_program(program, package):
    if not program and os.environ.get("CI"):
        pytest.fail(f"{package} is not installed")
    if not program:
        pytest.skip(f"needs the system package {package}")
    return program


def write_instance(directory, study, pixels=PIXELS, **changes):
    """Write a tomogram in a new series of `study`. `changes` override the default DICOM attributes."""
    number = next(_NUMBERS)
    attributes = {
        "SpecificCharacterSet": "ISO_IR 192",
        "PatientName": "Müller^Jö",
        "PatientID": "M-77",
        "PatientBirthDate": "19480506",
        "StudyInstanceUID": study,
        "StudyDate": "20210304",
        "SeriesInstanceUID": f"1.2.900.{number}",
        "SOPInstanceUID": f"1.2.901.{number}",
    }
    return writers.write_dicom(directory / f"{number}.dcm", pixels, **(attributes | changes))


@pytest.fixture(scope="session")
def stored_files(tmp_path_factory):
    """M-77 has two OCT visits and a CT; a patient with another birth date shares that ID; one more has a CJK name."""
    directory = tmp_path_factory.mktemp("stored")
    ct = {"SOPClassUID": uid.CTImageStorage, "Modality": "CT"}
    return {
        "left": write_instance(directory, "1.2.10"),
        "right": write_instance(directory, "1.2.10", PIXELS[::-1], syntax=uid.JPEG2000Lossless, ImageLaterality="R"),
        "fundus": write_instance(
            directory, "1.2.10", PIXELS[:1], SOPClassUID=uid.OphthalmicPhotography8BitImageStorage, Modality="OP"
        ),
        "raw": write_instance(directory, "1.2.10", PIXELS[:1], SOPClassUID=uid.RawDataStorage),
        "earlier": write_instance(
            directory, "1.2.11", PIXELS[:5], StudyDate="20190102", AcquisitionDateTime="20190102"
        ),
        "ct": write_instance(directory, "1.2.12", PIXELS[:1], **ct),
        "namesake": write_instance(directory, "1.2.13", PIXELS[:4], PatientBirthDate="19700101", StudyDate="20180101"),
        "yamada": write_instance(
            directory, "1.2.14", PIXELS[:3], PatientName="Yamada^Tarou=山田^太郎", PatientID="番号-5"
        ),
    }


@pytest.fixture(scope="session")
def pacs(tmp_path_factory, stored_files):
    require_program(ORTHANC_PATH, "orthanc")
    with run_orthanc(tmp_path_factory.mktemp("orthanc")) as config:
        assert not any(store_files(config, *stored_files.values()))
        yield config


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    directory = tmp_path_factory.mktemp("certificates")
    for name in ("trusted", "untrusted"):
        request = ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-days", "2"]
        names = ["-subj", f"/CN={name}", "-addext", f"subjectAltName=IP:{LOOPBACK}"]
        files = ["-keyout", directory / f"{name}.key", "-out", directory / f"{name}.crt"]
        subprocess.run([require_program(shutil.which("openssl"), "openssl"), *request, *names, *files], check=True)
    return directory


@pytest.fixture(scope="session")
def tls_pacs(tmp_path_factory, stored_files, certificates):
    require_program(ORTHANC_PATH, "orthanc")
    with run_orthanc(tmp_path_factory.mktemp("orthanc-tls"), certificates) as config:
        assert not any(store_files(config, stored_files["earlier"]))
        yield config
