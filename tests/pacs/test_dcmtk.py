"""Against DCMTK's dcmqrscp, which never transcodes, and omits SOPClassUID and ModalitiesInStudy from its responses."""

from contextlib import ExitStack
from copy import replace
from datetime import date

import numpy as np
import pydicom
import pytest
from pydicom import uid

from tests.pacs.conftest import PIXELS, require_program, write_instance
from tests.pacs.reports import count_reports, create_report
from tests.pacs.servers import DCMQRSCP_PATH, find_free_port, run_dcmqrscp
from ubix_engine import read_volume
from ubix_viewer.services.pacs.association import send_echo
from ubix_viewer.services.pacs.config import PacsError
from ubix_viewer.services.pacs.query import StudyQuery, find_studies, find_visits
from ubix_viewer.services.pacs.retrieve import NoScansError, retrieve_study
from ubix_viewer.services.pacs.send import send_report

PHOTOGRAPH = {"SOPClassUID": uid.OphthalmicPhotography8BitImageStorage, "Modality": "OP"}
CAPTURE = {"SOPClassUID": uid.SecondaryCaptureImageStorage}
both_retrievals = pytest.mark.parametrize("retrieval", ["get", "move"])


@pytest.fixture
def start_pacs(tmp_path):
    require_program(DCMQRSCP_PATH, "dcmtk")
    with ExitStack() as stack:
        yield lambda paths, *options: stack.enter_context(run_dcmqrscp(tmp_path / "dcmtk", paths, *options))


def retrieve_only_study(config, retrieval):
    (study,) = find_studies(config, StudyQuery("M-77"))
    return retrieve_study(replace(config, retrieval=retrieval), study)


def test_find_lists_only_oct_studies_and_visits(start_pacs, stored_files):
    config = start_pacs(stored_files.values())
    send_echo(config)
    studies = find_studies(config, StudyQuery("M-77"))
    assert [study.uid for study in studies] == ["1.2.10", "1.2.11", "1.2.13"]
    assert [study.uid for study in find_visits(config, studies[0])] == ["1.2.10", "1.2.11"]
    assert [study.uid for study in find_studies(config, StudyQuery(until=date(2019, 1, 2)))] == ["1.2.11", "1.2.13"]


@both_retrievals
@pytest.mark.parametrize(
    ("syntax", "option"),
    [
        (uid.ExplicitVRLittleEndian, "xe"),
        (uid.ImplicitVRLittleEndian, "xe"),
        (uid.JPEGLosslessSV1, "xs"),
        (uid.JPEG2000Lossless, "xv"),
    ],
)
def test_tomogram_is_retrieved_beside_uncompressed_photograph(start_pacs, tmp_path, retrieval, syntax, option):
    paths = [
        write_instance(tmp_path, "1.2.1", syntax=syntax),
        write_instance(tmp_path, "1.2.1", PIXELS[:1], **PHOTOGRAPH),
    ]
    retrieved = retrieve_only_study(start_pacs(paths, f"+{option}", f"-{option}"), retrieval)
    assert (len(retrieved.files), retrieved.skipped_count) == (2, 0)
    assert np.array_equal(read_volume(retrieved.directory).pixels, PIXELS)
    assert pydicom.dcmread(retrieved.files[0]).file_meta.TransferSyntaxUID.is_compressed == syntax.is_compressed


@both_retrievals
def test_undeliverable_photograph_and_other_objects_do_not_fail_study(start_pacs, tmp_path, retrieval):
    series = {"SeriesInstanceUID": "1.2.1.1"}
    paths = [
        write_instance(tmp_path, "1.2.1", PIXELS[:1], SOPClassUID=uid.EncapsulatedPDFStorage, **series),
        write_instance(tmp_path, "1.2.1", PIXELS[:1], SOPClassUID=uid.RawDataStorage, **series),
        write_instance(tmp_path, "1.2.1", PIXELS[:1], SOPClassUID=uid.BasicTextSRStorage, **series),
        write_instance(tmp_path, "1.2.1", **series),
        write_instance(tmp_path, "1.2.1", PIXELS[:1], syntax=uid.JPEG2000Lossless, **PHOTOGRAPH),
    ]
    retrieved = retrieve_only_study(start_pacs(paths), retrieval)
    assert (len(retrieved.files), retrieved.skipped_count) == (1, 1)
    assert np.array_equal(read_volume(retrieved.directory).pixels, PIXELS)


@both_retrievals
def test_undeliverable_tomogram_fails_study_with_cause(start_pacs, tmp_path, user_directory, retrieval):
    paths = [write_instance(tmp_path, "1.2.1"), write_instance(tmp_path, "1.2.1", syntax=uid.JPEG2000Lossless)]
    with pytest.raises(PacsError, match=r"transfer syntax.*incomplete \(1 of 2 files\)"):
        retrieve_only_study(start_pacs(paths), retrieval)
    assert not list(user_directory.rglob("*.dcm"))


def test_wrong_move_destination_is_named(start_pacs, stored_files):
    config = start_pacs([stored_files["left"]])
    with pytest.raises(PacsError, match="must know UBIX"):
        retrieve_only_study(replace(config, listen_port=find_free_port()), "move")


@pytest.mark.parametrize("modality", ["OT", "OP"])
def test_study_of_secondary_captures_is_retrieved(start_pacs, tmp_path, modality):
    config = start_pacs([write_instance(tmp_path, "1.2.1", PIXELS[:1], Modality=modality, **CAPTURE)])
    assert len(retrieve_only_study(config, "get").files) == 1


def test_study_of_photographs_is_not_kept(start_pacs, tmp_path, user_directory):
    with pytest.raises(NoScansError):
        retrieve_only_study(start_pacs([write_instance(tmp_path, "1.2.1", PIXELS[:1], **PHOTOGRAPH)]), "get")
    assert not list(user_directory.rglob("*.dcm"))


def test_report_is_stored_once(start_pacs, stored_files):
    config, report = start_pacs([stored_files["left"]]), create_report(read_volume(stored_files["left"]))
    assert [send_report(config, [report]).is_new for _ in range(2)] == [True, False]
    assert count_reports(config, "1.2.10") == 1
