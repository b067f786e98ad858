from datetime import date

import pytest
from pydicom import uid

from tests.pacs.conftest import write_instance
from tests.pacs.servers import store_files
from ubix_engine.scan.volume import Patient
from ubix_viewer.services.pacs import query
from ubix_viewer.services.pacs.association import open_association
from ubix_viewer.services.pacs.config import PacsError
from ubix_viewer.services.pacs.query import STUDY_ROOT_FIND, StudyQuery, find_studies, find_visits, query_studies

MUELLER_STUDY_UIDS = ["1.2.10", "1.2.11", "1.2.13"]


@pytest.mark.parametrize(
    ("search", "expected"),
    [
        (StudyQuery(" M-77 "), MUELLER_STUDY_UIDS),
        *(
            (StudyQuery(name=name), MUELLER_STUDY_UIDS)
            for name in ("Müller", "mül", "Müller, Jö", "Müller^Jö", "*ller")
        ),
        (StudyQuery(name="山田"), ["1.2.14"]),
        (StudyQuery("番号-5"), ["1.2.14"]),
        (StudyQuery("M-77", birth_date=date(1970, 1, 1)), ["1.2.13"]),
        (StudyQuery(since=date(2019, 1, 2), until=date(2019, 1, 2)), ["1.2.11"]),
        (StudyQuery(until=date(2018, 12, 31)), ["1.2.13"]),
        (StudyQuery(study_uid="1.2.12"), ["1.2.12"]),
        (StudyQuery("M-7"), []),
        (StudyQuery(name="Nobody"), []),
    ],
)
def test_oct_studies_are_found_newest_first(pacs, search, expected):
    assert [study.uid for study in find_studies(pacs, search)] == expected


def test_reactor_thread_discards_no_response(pacs, monkeypatch):
    """pynetdicom sometimes fails to pause its reactor thread; the patches make it fail every time."""
    with open_association(pacs, [STUDY_ROOT_FIND], None) as association:
        monkeypatch.setattr(association.peer._reactor_checkpoint, "clear", lambda: None)
        monkeypatch.setattr(type(association.peer), "_is_paused", property(lambda _: True, lambda *_: None), False)
        assert {len(query_studies(association, StudyQuery("M-77"))) for _ in range(10)} == {4}


def test_visits_need_the_same_birth_date(pacs):
    (study,) = find_studies(pacs, StudyQuery(study_uid="1.2.10"))
    assert (study.patient, study.study_date) == (Patient("Müller, Jö", "M-77", date(1948, 5, 6)), date(2021, 3, 4))
    assert [visit.uid for visit in find_visits(pacs, study)] == ["1.2.10", "1.2.11"]


def test_too_many_matches_raise_instead_of_truncating(pacs, monkeypatch):
    with pytest.raises(PacsError, match="search is empty"):
        find_studies(pacs, StudyQuery())
    monkeypatch.setattr(query, "MAX_STUDIES", 2)
    with pytest.raises(PacsError, match=r"more than 2 matches\. Narrow"):
        find_studies(pacs, StudyQuery("M-77"))


def test_secondary_capture_studies_are_found_and_photograph_studies_are_not(pacs, tmp_path):
    patient = {"PatientID": "captures", "PatientName": "Captures^", "StudyDate": "20220505"}
    capture, photograph = uid.SecondaryCaptureImageStorage, uid.OphthalmicPhotography8BitImageStorage
    studies = {"1.2.41": (capture, "OT"), "1.2.42": (capture, "OP"), "1.2.43": (photograph, "OP")}
    for study_uid, (sop_class, modality) in studies.items():
        store_files(pacs, write_instance(tmp_path, study_uid, SOPClassUID=sop_class, Modality=modality, **patient))
    for study_query in (StudyQuery("captures"), StudyQuery(since=date(2022, 5, 5), until=date(2022, 5, 5))):
        assert sorted(study.uid for study in find_studies(pacs, study_query)) == ["1.2.41", "1.2.42"]


def test_visits_exclude_another_name_with_same_id_and_birth_date(pacs, tmp_path):
    for study_uid, name in (("1.2.51", "First^A"), ("1.2.52", "Second^B"), ("1.2.53", "FIRST^A")):
        store_files(pacs, write_instance(tmp_path, study_uid, PatientID="shared", PatientName=name))
    (study,) = find_studies(pacs, StudyQuery(study_uid="1.2.51"))
    assert [visit.uid for visit in find_visits(pacs, study)] == ["1.2.51", "1.2.53"]
