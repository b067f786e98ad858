"""Idempotent C-STORE of a report, under a patient identity that the PACS or the user confirms."""

from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import pydicom
from pydicom import Dataset, uid
from pynetdicom.status import STORAGE_SERVICE_CLASS_STATUS

from ubix_engine.io.error_translation import translate_read_errors
from ubix_engine.io.format_detection import detect_format
from ubix_engine.io.formats.dicom.metadata import parse_patient
from ubix_engine.scan.volume import Patient
from ubix_viewer.services.pacs.association import PacsAssociation, RequestRefusedError, open_association
from ubix_viewer.services.pacs.config import PacsConfig, PacsError
from ubix_viewer.services.pacs.query import STUDY_ROOT_FIND, StudyQuery, query_studies, send_find
from ubix_viewer.services.pacs.watchdog import PollCallback

_STORED_STATUSES = (0x0000, 0xB000, 0xB006, 0xB007)  # success, and the warnings after which the instance is stored
_DUPLICATE_STATUS = 0x0111
_UID_KEYWORDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")
_REPORT_NAMES = {
    uid.EncapsulatedPDFStorage: "the PDF report",
    uid.MacularGridThicknessAndVolumeReportStorage: "the thickness report",
}


class UnconfirmedIdentityError(PacsError):
    """The PACS does not confirm the report's patient, so nothing was sent. The message contains no identity.

    Attributes
    ----------
    patient
        The patient in the report.
    pacs_patients
        The patients that the PACS has under the report's study or, failing that, under its patient ID.
    """

    def __init__(self, message: str, patient: Patient, pacs_patients: tuple[Patient, ...] = ()) -> None:
        super().__init__(message)
        self.patient, self.pacs_patients = patient, pacs_patients


@dataclass(frozen=True)
class SendResult:
    """`is_new` is False if the PACS had every object already. `warnings` name the secondary objects that it refused."""

    is_new: bool
    warnings: tuple[str, ...] = ()


def read_saved_report(path: Path) -> bytes | None:
    """Return the content of `path` if it is a DICOM PDF or thickness report, else None. Raise if it is truncated."""
    with translate_read_errors():
        if not (path.is_file() and detect_format(path) == "dicom"):
            return None
        header = pydicom.dcmread(path, force=True, specific_tags=["SOPClassUID"], stop_before_pixels=True)
        if header.get("SOPClassUID") not in _REPORT_NAMES:
            return None
        dataset = pydicom.dcmread(BytesIO(content := path.read_bytes()))
        if dataset.SOPClassUID == uid.EncapsulatedPDFStorage:
            is_complete = b"%%EOF" in (dataset.get("EncapsulatedDocument") or b"")[-1024:]
        else:
            is_complete = bool(dataset.get("ContentSequence"))
    if not (is_complete and all(map(dataset.get, _UID_KEYWORDS))):
        raise PacsError(f"The report {path} is damaged or truncated, and was not sent.")
    return content


def read_report_patient(dicom_object: bytes) -> Patient:
    """Return the patient that the DICOM file content `dicom_object` names."""
    return parse_patient(pydicom.dcmread(BytesIO(dicom_object)))


def send_report(
    config: PacsConfig, dicom_objects: Sequence[bytes], confirmed: bool = False, on_poll: PollCallback | None = None
) -> SendResult:
    """Store the DICOM files in `dicom_objects`, which share a study. A refusal is an error only for the first.

    Unless `confirmed`, raise :class:`UnconfirmedIdentityError` if the PACS lacks that study under the same patient.
    """
    new_datasets = datasets = [pydicom.dcmread(BytesIO(content)) for content in dicom_objects]
    primary = datasets[0]
    try:
        with open_association(config, [STUDY_ROOT_FIND], on_poll) as association:
            if not confirmed:
                _check_identity(association, primary)
            new_datasets = [dataset for dataset in datasets if not _is_stored(association, dataset)]
    except RequestRefusedError as error:  # a PACS can allow C-STORE without C-FIND
        if not confirmed:
            message = f"The patient ID could not be checked. {error}"
            raise UnconfirmedIdentityError(message, parse_patient(primary)) from error
    is_new, warnings = False, []
    for dataset in new_datasets:
        try:
            is_new |= _store_dataset(config, dataset, on_poll)
        except RequestRefusedError as error:
            if dataset is primary:
                raise
            warnings.append(str(error))
    return SendResult(is_new, tuple(warnings))


def _store_dataset(config: PacsConfig, dataset: Dataset, on_poll: PollCallback | None) -> bool:
    """Return False if the PACS reports `dataset` as a duplicate."""
    report_name = _REPORT_NAMES[dataset.SOPClassUID]
    with open_association(config, [dataset.SOPClassUID], on_poll) as association:
        association.require_service(dataset.SOPClassUID, report_name)
        status = association.get_status(association.peer.send_c_store(dataset), f"the transfer of {report_name}")
    if status not in (*_STORED_STATUSES, _DUPLICATE_STATUS):
        raise association.create_refusal_error(report_name, status, STORAGE_SERVICE_CLASS_STATUS)
    return status != _DUPLICATE_STATUS


def _check_identity(association: PacsAssociation, dataset: Dataset) -> None:
    patient = parse_patient(dataset)
    if not patient.id:
        raise UnconfirmedIdentityError("The report has no patient ID.", patient)
    studies = query_studies(association, StudyQuery(study_uid=dataset.StudyInstanceUID))
    if study_patients := tuple(study.patient for study in studies if study.uid == dataset.StudyInstanceUID):
        if not all(_identities_match(study_patient, patient) for study_patient in study_patients):
            raise UnconfirmedIdentityError("The PACS holds this study under another patient.", patient, study_patients)
        return
    studies = query_studies(association, StudyQuery(patient_id=patient.id))
    patients_with_id = tuple(dict.fromkeys(study.patient for study in studies if study.patient.id == patient.id))
    message = "The scan is not from this PACS, where its patient ID may belong to someone else."
    raise UnconfirmedIdentityError(message, patient, patients_with_id)


def _identities_match(stored: Patient, reported: Patient) -> bool:
    """Compare IDs and birth dates. A PACS corrects names and converts their character set, so they are ignored."""
    return stored.id == reported.id and (stored.born == reported.born or None in (stored.born, reported.born))


def _is_stored(association: PacsAssociation, dataset: Dataset) -> bool:
    matches = send_find(association, "IMAGE", **{keyword: str(dataset.get(keyword)) for keyword in _UID_KEYWORDS})
    return any(match.get("SOPInstanceUID") == dataset.SOPInstanceUID for match in matches)
