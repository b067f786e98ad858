"""The patient, study, equipment and SOP attributes that every exported DICOM instance shares."""

import uuid
from dataclasses import dataclass
from datetime import datetime
from io import BytesIO
from typing import Any, NamedTuple

from pydicom import Dataset, FileMetaDataset, uid

from ubix_engine import Volume, __version__
from ubix_engine.scan.provenance import DicomInstance

MANUFACTURER = "UBIX Viewer"
_UID_NAMESPACE = uuid.UUID("6f1d3c0e-5b7a-4c52-9a43-0b1f7e2d8c96")
_TYPE_2_KEYWORDS = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyDate", "StudyTime", "StudyID"),
    *("AccessionNumber", "ReferringPhysicianName"),
)
_MAX_VALUE_BYTES = 64


class CodedEntry(NamedTuple):
    """A coded concept. ``pydicom.sr`` has the same type, but importing it loads the whole code dictionary."""

    value: str
    scheme: str
    meaning: str

    def to_sequence(self) -> list[Dataset]:
        """Return the value of a code sequence attribute with this one item."""
        return [create_dataset(CodeValue=self.value, CodingSchemeDesignator=self.scheme, CodeMeaning=self.meaning)]


@dataclass(frozen=True)
class InstanceContext:
    """What determines an exported instance's patient, study and UIDs.

    Attributes
    ----------
    volume
        The source scan. A DICOM source's study is joined; any other source starts a new study.
    anonymous
        Whether to omit the patient, the dates and the source's UIDs.
    fingerprint
        A digest of the content. The UIDs are derived from it, so a PACS stores unchanged content only once.
    """

    volume: Volume
    anonymous: bool
    fingerprint: str

    @property
    def source_instances(self) -> list[DicomInstance]:
        if self.anonymous or not self.volume.dicom:
            return []
        return [instance for instance in self.volume.dicom.instances if instance.sop_instance_uid]


def create_instance(sop_class_uid: str, context: InstanceContext) -> Dataset:
    """Return a dataset of ``sop_class_uid`` with the Patient, General Study and SOP Common modules, and new UIDs."""
    volume, now = context.volume, datetime.now()
    attributes = {} if context.anonymous else _get_patient_attributes(volume)
    patient_key = [attributes.get(keyword, "") for keyword in ("PatientID", "PatientBirthDate", "PatientName")]
    defaults = dict.fromkeys(_TYPE_2_KEYWORDS, "") | {
        "StudyInstanceUID": derive_uid("study", volume.digest, *patient_key)
    }
    dataset = create_dataset(SpecificCharacterSet="ISO_IR 192", **defaults | attributes)
    source_uids = (instance.sop_instance_uid for instance in context.source_instances)
    uid_parts = [context.fingerprint, dataset.StudyInstanceUID, *patient_key, volume.laterality or "", *source_uids]
    dataset.SOPClassUID = sop_class_uid
    dataset.SeriesInstanceUID = derive_uid("series", *uid_parts)
    dataset.SOPInstanceUID = derive_uid("instance", *uid_parts)
    dataset.InstanceNumber = 1
    dataset.Manufacturer, dataset.SoftwareVersions = MANUFACTURER, __version__
    dataset.ContentDate, dataset.ContentTime = f"{now:%Y%m%d}", f"{now:%H%M%S}"
    return dataset


def encode_instance(dataset: Dataset) -> bytes:
    """Return ``dataset`` as a DICOM file in Explicit VR Little Endian."""
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.save_as(buffer := BytesIO(), enforce_file_format=True)
    return buffer.getvalue()


def create_dataset(**attributes: Any) -> Dataset:
    """Return a dataset with ``attributes``, given by DICOM keyword."""
    dataset = Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def create_reference(instance: DicomInstance) -> Dataset:
    """Return a SOP Instance Reference Macro item for ``instance``."""
    return create_dataset(
        ReferencedSOPClassUID=instance.sop_class_uid, ReferencedSOPInstanceUID=instance.sop_instance_uid
    )


def derive_uid(*parts: str) -> str:
    """Return a UUID-based UID that depends only on ``parts``."""
    return f"2.25.{uuid.uuid5(_UID_NAMESPACE, repr(parts)).int}"


def _get_patient_attributes(volume: Volume) -> dict[str, str]:
    """Return a DICOM source's patient and study attributes unchanged, completed from the other metadata."""
    patient = volume.patient
    family_name, _, given_name = (patient.name or "").replace("\\", " ").partition(", ")
    name = f"{family_name}^{given_name}" if family_name else ""
    patient_id = (patient.id or "").replace("\\", " ")
    attributes = {
        "PatientName": name.encode()[:_MAX_VALUE_BYTES].decode(errors="ignore"),
        # A truncated ID could belong to another patient.
        "PatientID": patient_id if len(patient_id.encode()) <= _MAX_VALUE_BYTES else "",
        "PatientBirthDate": f"{patient.born:%Y%m%d}" if patient.born else "",
    }
    if attributes["PatientID"] and "PatientID" not in volume.study:
        attributes["IssuerOfPatientID"] = volume.format  # the scanner's IDs can differ from the hospital's
    if volume.acquired and not volume.study:
        attributes["StudyDate"] = f"{volume.acquired:%Y%m%d}"
    return attributes | volume.study
