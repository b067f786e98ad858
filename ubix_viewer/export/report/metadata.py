"""What a report states about itself in its letterhead, footer, file name and DICOM header."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ubix_engine import Volume
from ubix_engine.scan.volume import Laterality
from ubix_viewer.export.report.identity import PrintedIdentity
from ubix_viewer.export.report.report_data import ReportData, compute_digest
from ubix_viewer.presentation import scan_metadata

_IMAGES_CROPPED = "Images can contain burnt-in text, so the localizer is omitted and B-scans are cropped to the retina."
_IMAGES_OMITTED = "The source has burnt-in text, so its localizer and B-scans are omitted."


@dataclass(frozen=True, kw_only=True)
class ReportMetadata:
    """The properties that every kind of report has.

    Attributes
    ----------
    laterality
        None if the eye is unknown, or the report covers both eyes.
    fingerprint
        A digest of the content, which depends on neither the paper size nor the date of printing.
    free_text
        All printed text that came from users or files.
    scale_limits, provenance, scan_digests
        Lines of the footer: what the grading scale does not assess, the models and methods, and each scan's SHA-256.
    image_notice
        A message on the images that were cropped or omitted to protect the patient's identity.
    may_identify_patient
        The DICOM Burned In Annotation: whether text on a page, or in an image, can identify the patient.
    volume
        The scan whose study a DICOM export joins; None if no scan was read.
    source_paths
        The files that saving the report must not overwrite.
    """

    identity: PrintedIdentity
    eye_labels: Sequence[str]
    laterality: Laterality | None
    fingerprint: str
    free_text: str
    is_synthetic: bool
    scale_limits: Sequence[str] = ()
    provenance: Sequence[str] = ()
    scan_digests: Sequence[str] = ()
    image_notice: str = ""
    may_identify_patient: bool = True
    volume: Volume | None = None
    source_paths: Sequence[Path] = ()

    @classmethod
    def from_scans(cls, scans: Sequence[ReportData], primary: ReportData, remarks: Sequence[str] = ()) -> Self:
        """Return the metadata of a report on ``scans`` that is filed under ``primary``, and also prints ``remarks``."""
        identity, volumes = primary.identity, [data.volume for data in scans]
        models = [data.analysis.model for data in scans]
        is_other_eye = any(volume.laterality not in (None, primary.volume.laterality) for volume in volumes)
        image_notice = _IMAGES_CROPPED if all(data.may_print_bscans for data in scans) else _IMAGES_OMITTED
        # The en face images and the cropped B-scans come from pixels that the source does not declare free of text.
        may_have_text = any(volume.burned_in_annotation is not False for volume in volumes)
        return cls(
            identity=identity,
            eye_labels=deduplicate(map(scan_metadata.format_eye, volumes)),
            laterality=None if is_other_eye else primary.volume.laterality,
            fingerprint=compute_digest(identity.footer_names, remarks, [data.fingerprint for data in scans]),
            free_text=" ".join(data.free_text for data in scans),
            is_synthetic=any(volume.synthetic for volume in volumes),
            scale_limits=deduplicate(model.scale.limits for model in models),
            provenance=deduplicate(
                [
                    *(f"Model {model.name} {model.fingerprint}" for model in models),
                    *(model.scale.name for model in models),
                    *(data.model_analysis.method for data in scans),
                ]
            ),
            scan_digests=deduplicate(data.scan.digest for data in scans),
            image_notice=image_notice if identity.is_withheld else "",
            may_identify_patient=may_have_text or not all(data.identity.is_withheld for data in scans),
            volume=primary.volume,
            source_paths=[path for volume in volumes for path in volume.files],
        )


def deduplicate(texts: Iterable[str]) -> list[str]:
    """Return the distinct non-empty ``texts`` in their order."""
    return list(dict.fromkeys(filter(None, texts)))
