"""C-FIND queries for OCT studies and their instances."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date

from pydicom import Dataset, uid
from pydicom import config as pydicom_config
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import DataElement
from pynetdicom.status import QR_FIND_SERVICE_CLASS_STATUS

from ubix_engine.io.formats.dicom.metadata import get_date, parse_patient
from ubix_engine.scan.volume import Patient
from ubix_engine.text import join_text
from ubix_viewer.records.identity import is_same_person
from ubix_viewer.services.pacs.association import PacsAssociation, open_association
from ubix_viewer.services.pacs.config import PacsConfig, PacsError
from ubix_viewer.services.pacs.sop_classes import IMAGE_CLASSES, SCAN_CLASSES
from ubix_viewer.services.pacs.watchdog import PollCallback

STUDY_ROOT_FIND = uid.UID("1.2.840.10008.5.1.4.1.2.2.1")
MAX_STUDIES = 1000
_MAX_INSTANCES = 100_000
_OCT_MODALITIES = ("OPT", "OCT")
_CAPTURE_MODALITIES = ("OT", "OP")  # scanners store screen captures as "other" or as photographs
_PENDING_STATUSES, _CANCEL_STATUS = (0xFF00, 0xFF01), 0xFE00
_STUDY_KEYWORDS = (
    *("PatientName", "PatientID", "PatientBirthDate"),
    *("StudyInstanceUID", "StudyDate", "StudyDescription", "AccessionNumber", "ModalitiesInStudy"),
)
_LAST_LATIN_CHARACTER = "\u024f"


class IncompleteListingError(PacsError):
    """The PACS lists fewer instances of a series than it declares."""


@dataclass(frozen=True)
class StudyQuery:
    """Matching keys of a study. `name` is a prefix of the family name, then of any given names."""

    patient_id: str = ""
    name: str = ""
    birth_date: date | None = None
    since: date | None = None
    until: date | None = None
    accession: str = ""
    study_uid: str = ""


@dataclass(frozen=True)
class Study:
    """A study as the PACS lists it. `modalities` is empty if the PACS does not report them."""

    uid: str
    patient: Patient = field(repr=False)
    study_date: date | None = None
    description: str = ""
    accession: str = field(default="", repr=False)
    modalities: tuple[str, ...] = ()


@dataclass(frozen=True)
class ListedInstance:
    """An instance as the PACS lists it. `sop_class` is empty if the PACS omits that optional key."""

    uid: str
    series_uid: str
    modality: str
    sop_class: str

    @property
    def may_be_scan(self) -> bool:
        """Whether it can be a tomogram or a screen capture of one."""
        return not self.sop_class or self.sop_class in SCAN_CLASSES

    @property
    def may_be_tomogram(self) -> bool:
        """Whether it is a tomogram, or a possible scan in an OCT series."""
        if self.sop_class == uid.OphthalmicTomographyImageStorage:
            return True
        return self.may_be_scan and self.modality in _OCT_MODALITIES


def parse_iso_date(text: str) -> date:
    """Parse YYYY-MM-DD. Other orders are refused, because 03/04/1950 is ambiguous."""
    try:
        return date.fromisoformat(text.strip())
    except ValueError:
        raise PacsError("Write a date as YYYY-MM-DD, such as 1950-12-31.") from None


def find_studies(config: PacsConfig, query: StudyQuery, on_poll: PollCallback | None = None) -> list[Study]:
    """Return the OCT studies that match `query`, newest first. A query by study UID matches any modality."""
    if not any(_build_matching_keys(query).values()):
        raise PacsError("The search is empty. Give a patient ID, name, birth date, study date or accession number.")
    with open_association(config, [STUDY_ROOT_FIND], on_poll) as association:
        studies = query_studies(association, query)
        return [study for study in studies if query.study_uid or _may_contain_scans(association, study)]


def find_visits(config: PacsConfig, study: Study, on_poll: PollCallback | None = None) -> list[Study]:
    """Return `study`, then the other OCT studies of its patient, as :func:`is_same_patient` identifies them."""
    patient = study.patient
    matches = find_studies(config, StudyQuery(patient_id=patient.id), on_poll) if patient.id else []
    return [study, *(match for match in matches if match.uid != study.uid and is_same_patient(match.patient, patient))]


def is_same_patient(first: Patient, second: Patient) -> bool:
    """Return whether two identities are equal, or denote one person by the record's rule."""
    return first == second or is_same_person(first, second)


def query_studies(association: PacsAssociation, query: StudyQuery) -> list[Study]:
    """Return the studies that match `query`, newest first. A query by dates alone matches ophthalmic modalities."""
    keys = dict.fromkeys(_STUDY_KEYWORDS, "") | _build_matching_keys(query)
    matches = []
    is_specific = any(keys[name] for name in ("PatientID", "PatientName", "AccessionNumber", "StudyInstanceUID"))
    for modality in ("",) if is_specific else ("OPT", *_CAPTURE_MODALITIES):
        matches += send_find(association, "STUDY", **keys | {"ModalitiesInStudy": modality})
    studies = {(study.uid, study.patient): study for study in map(_parse_study, matches)}
    return sorted(studies.values(), key=lambda study: study.study_date or date.min, reverse=True)


def list_instances(association: PacsAssociation, study: Study) -> list[ListedInstance]:
    """Return the instances of `study` that can be a tomogram, a screen capture or a fundus photograph."""
    series_keys = dict.fromkeys(("SeriesInstanceUID", "Modality", "NumberOfSeriesRelatedInstances"), "")
    instances = []
    for series in send_find(association, "SERIES", StudyInstanceUID=study.uid, **series_keys):
        modality, series_uid = series.get("Modality") or "OT", str(series.get("SeriesInstanceUID", ""))
        if modality not in (*_OCT_MODALITIES, *_CAPTURE_MODALITIES):
            continue
        parent_keys = {"StudyInstanceUID": study.uid, "SeriesInstanceUID": series_uid}
        matches = send_find(association, "IMAGE", **parent_keys, SOPInstanceUID="", SOPClassUID="")
        if len(matches) < (declared_count := int(series.get("NumberOfSeriesRelatedInstances") or 1)):
            raise IncompleteListingError(
                f"The PACS {association.config} lists {len(matches)} of a series' {declared_count} instances, "
                "so the study was not retrieved."
            )
        instances += [
            ListedInstance(str(match.get("SOPInstanceUID", "")), series_uid, modality, match.get("SOPClassUID") or "")
            for match in matches
        ]
    return [instance for instance in instances if instance.sop_class in ("", *IMAGE_CLASSES)]


def send_find(association: PacsAssociation, level: str, **keys: str) -> list[Dataset]:
    """Return every match of a C-FIND at the query `level`. A truncated result raises :class:`PacsError`."""
    association.require_service(STUDY_ROOT_FIND, "the search")
    matches, max_matches = [], MAX_STUDIES if level == "STUDY" else _MAX_INSTANCES
    for response, match in association.peer.send_c_find(build_identifier(level, **keys), STUDY_ROOT_FIND):
        status = association.get_status(response, "the search")
        if status in _PENDING_STATUSES:
            if match is None:
                raise PacsError(f"The PACS {association.config} sent a C-FIND response that cannot be decoded.")
            matches.append(match)
        if status == _CANCEL_STATUS or len(matches) > max_matches:
            advice = "Narrow the search." if level == "STUDY" else "The study cannot be retrieved completely."
            raise PacsError(f"There are more than {min(len(matches), max_matches)} matches. {advice}")
        if status and status not in _PENDING_STATUSES:
            raise association.create_refusal_error("the search", status, QR_FIND_SERVICE_CLASS_STATUS)
    return matches


def build_identifier(level: str, **keys: str) -> Dataset:
    """Return a query identifier. `keys` are not validated, since wildcards and a PACS's own UIDs can be invalid."""
    if not all(value.isascii() for value in keys.values()):
        keys["SpecificCharacterSet"] = "ISO_IR 192"
    identifier = Dataset()
    for keyword, value in (keys | {"QueryRetrieveLevel": level}).items():
        identifier.add(DataElement(keyword, dictionary_VR(keyword), value, validation_mode=pydicom_config.IGNORE))
    return identifier


def _may_contain_scans(association: PacsAssociation, study: Study) -> bool:
    if set(study.modalities).intersection(_OCT_MODALITIES):
        return True
    if study.modalities and set(study.modalities).isdisjoint(_CAPTURE_MODALITIES):
        return False
    try:
        return any(instance.may_be_scan for instance in list_instances(association, study))
    except IncompleteListingError:  # reported when this study is retrieved
        return True


def _build_matching_keys(query: StudyQuery) -> dict[str, str]:
    date_range = f"{_format_date(query.since)}-{_format_date(query.until)}" if query.since or query.until else ""
    return {
        "PatientID": query.patient_id.strip(),
        "PatientName": _build_name_pattern(query.name),
        "PatientBirthDate": _format_date(query.birth_date),
        "StudyDate": date_range,
        "AccessionNumber": query.accession.strip(),
        "StudyInstanceUID": query.study_uid.strip(),
    }


def _parse_study(match: Dataset) -> Study:
    modalities: str | Iterable[str] = match.get("ModalitiesInStudy") or ()
    return Study(
        str(match.get("StudyInstanceUID", "")),
        parse_patient(match),
        get_date(match, "StudyDate"),
        join_text(str(match.get("StudyDescription") or "")) or "",
        join_text(str(match.get("AccessionNumber") or "")) or "",
        (modalities,) if isinstance(modalities, str) else tuple(modalities),
    )


def _build_name_pattern(name: str) -> str:
    """Convert ``Müller, Jo`` to ``Müller*Jo*``. A non-Latin name gets a leading ``*``, as it can follow a Latin one."""
    pattern = "".join(f"{word}*" for word in re.findall(r"[^\s,^*\\]+", name))
    return f"*{pattern}" if pattern and (name.startswith("*") or pattern[0] > _LAST_LATIN_CHARACTER) else pattern


def _format_date(value: date | None) -> str:
    return value.isoformat().replace("-", "") if value else ""
