"""DICOM Encapsulated PDF."""

from pydicom import uid

from ubix_viewer.export.dicom.common import (
    CodedEntry,
    InstanceContext,
    create_instance,
    create_reference,
    encode_instance,
)

_DOCUMENT_TYPE = CodedEntry("18748-4", "LN", "Diagnostic Imaging Report")
_SOURCE_IMAGE = CodedEntry("121324", "DCM", "Source image")


def encapsulate_pdf(pdf: bytes, title: str, context: InstanceContext, burned_in_annotation: bool) -> bytes:
    """Return ``pdf`` as a DICOM file that references the source instances.

    ``burned_in_annotation`` is whether the pages may identify the patient, in text or in an image.
    """
    dataset = create_instance(uid.EncapsulatedPDFStorage, context)
    if references := [create_reference(instance) for instance in context.source_instances]:
        for reference in references:
            reference.PurposeOfReferenceCodeSequence = _SOURCE_IMAGE.to_sequence()
        dataset.SourceInstanceSequence = references
    dataset.AcquisitionDateTime = ""
    dataset.Modality, dataset.ConversionType = "DOC", "WSD"
    dataset.SeriesNumber, dataset.SeriesDescription = 900, "UBIX Viewer report"
    dataset.BurnedInAnnotation = "YES" if burned_in_annotation else "NO"
    if laterality := context.volume.laterality:
        dataset.ImageLaterality = {"OD": "R", "OS": "L"}[laterality]
    dataset.DocumentTitle, dataset.ConceptNameCodeSequence = title, _DOCUMENT_TYPE.to_sequence()
    dataset.MIMETypeOfEncapsulatedDocument = "application/pdf"
    dataset.EncapsulatedDocument, dataset.EncapsulatedDocumentLength = pdf, len(pdf)
    return encode_instance(dataset)
