"""DICOM Macular Grid Thickness and Volume Report (PS3.16 TID 2100 to 2102): the ETDRS thicknesses as coded values."""

from typing import Any

from pydicom import Dataset, uid

from ubix_engine import Analysis, __version__
from ubix_viewer.export.dicom.common import (
    MANUFACTURER,
    CodedEntry,
    InstanceContext,
    create_dataset,
    create_instance,
    create_reference,
    derive_uid,
    encode_instance,
)

THICKNESS_CODES = {
    "centre": CodedEntry("57109-1", "LN", "Macular Grid.Center Subfield Thickness"),
    "inner_superior": CodedEntry("57110-9", "LN", "Macular Grid.Inner Superior Subfield Thickness"),
    "inner_nasal": CodedEntry("57111-7", "LN", "Macular Grid.Inner Nasal Subfield Thickness"),
    "inner_inferior": CodedEntry("57112-5", "LN", "Macular Grid.Inner Inferior Subfield Thickness"),
    "inner_temporal": CodedEntry("57113-3", "LN", "Macular Grid.Inner Temporal Subfield Thickness"),
    "outer_superior": CodedEntry("57114-1", "LN", "Macular Grid.Outer Superior Subfield Thickness"),
    "outer_nasal": CodedEntry("57115-8", "LN", "Macular Grid.Outer Nasal Subfield Thickness"),
    "outer_inferior": CodedEntry("57116-6", "LN", "Macular Grid.Outer Inferior Subfield Thickness"),
    "outer_temporal": CodedEntry("57117-4", "LN", "Macular Grid.Outer Temporal Subfield Thickness"),
}
_CENTRE_POINT_THICKNESS = CodedEntry("57108-3", "LN", "Macular Grid.Center Point Thickness")
_TOTAL_VOLUME = CodedEntry("57118-2", "LN", "Macular Grid.Total Volume")
_BSCAN_COUNT = CodedEntry("111691", "DCM", "Number of Images Used for Macular Measurements")
_ASCAN_COUNT = CodedEntry("111692", "DCM", "Number of Samples Used per Image")
_ANALYSIS_QUALITY = CodedEntry("111693", "DCM", "Analysis Quality Rating")
_IMAGE_SET_QUALITY = CodedEntry("111694", "DCM", "Image Set Quality Rating")
_DOCUMENT_TITLE = CodedEntry("111690", "DCM", "Macular Grid Thickness and Volume Report")
_LANGUAGE = CodedEntry("121049", "DCM", "Language of Content Item and Descendants")
_ENGLISH = CodedEntry("en", "RFC5646", "English")
_OBSERVER_TYPE = CodedEntry("121005", "DCM", "Observer Type")
_DEVICE = CodedEntry("121007", "DCM", "Device")
_DEVICE_UID = CodedEntry("121012", "DCM", "Device Observer UID")
_DEVICE_NAME = CodedEntry("121013", "DCM", "Device Observer Name")
_FINDINGS = CodedEntry("59776-5", "LN", "Findings")
_FINDING_SITE = CodedEntry("363698007", "SCT", "Finding Site")
_EYE = CodedEntry("81745001", "SCT", "Eye")
_LATERALITY = CodedEntry("272741003", "SCT", "Laterality")
_SIDES = {"OD": CodedEntry("24028007", "SCT", "Right"), "OS": CodedEntry("7771000", "SCT", "Left")}
_ALGORITHM_NAME = CodedEntry("111001", "DCM", "Algorithm Name")
_ALGORITHM_VERSION = CodedEntry("111003", "DCM", "Algorithm Version")
_ALGORITHM_MANUFACTURER = CodedEntry("122405", "DCM", "Algorithm Manufacturer")
_COMMENT = CodedEntry("121106", "DCM", "Comment")
_VALUE_UNKNOWN = CodedEntry("114010", "DCM", "Value unknown")
_MICROMETRE = CodedEntry("um", "UCUM", "micrometer")
_CUBIC_MILLIMETRE = CodedEntry("mm3", "UCUM", "mm3")
_IMAGES = CodedEntry("{images}", "UCUM", "images")
_SAMPLES = CodedEntry("{samples}", "UCUM", "samples")
_RANGE_0_TO_100 = CodedEntry("{0:100}", "UCUM", "range: 0:100")


def encode_macular_grid_report(analysis: Analysis, context: InstanceContext, comment: str) -> bytes | None:
    """Return the report as a DICOM file, or None if the eye is unknown or no ETDRS field has a thickness.

    A field without a thickness has no value, and the qualifier "Value unknown". ``comment`` is stored with the values.
    """
    laterality = analysis.volume.laterality
    if not laterality or all(value is None for value in analysis.measurements.thickness_um.values()):
        return None
    dataset = create_instance(uid.MacularGridThicknessAndVolumeReportStorage, context)
    dataset.Modality, dataset.SeriesNumber, dataset.SeriesDescription = "SR", 901, "UBIX Viewer ETDRS thickness"
    dataset.ManufacturerModelName, dataset.DeviceSerialNumber = MANUFACTURER, analysis.model.fingerprint
    dataset.ReferencedPerformedProcedureStepSequence, dataset.PerformedProcedureCodeSequence = [], []
    dataset.CompletionFlag, dataset.VerificationFlag = "COMPLETE", "UNVERIFIED"
    if evidence := _create_evidence(context):
        dataset.CurrentRequestedProcedureEvidenceSequence = [evidence]
    dataset.ValueType, dataset.ContinuityOfContent = "CONTAINER", "SEPARATE"
    dataset.ConceptNameCodeSequence = _DOCUMENT_TITLE.to_sequence()
    dataset.ContentTemplateSequence = [create_dataset(MappingResource="DCMR", TemplateIdentifier="2100")]
    dataset.ContentSequence = [
        _create_code_item("HAS CONCEPT MOD", _LANGUAGE, _ENGLISH),
        _create_code_item("HAS OBS CONTEXT", _OBSERVER_TYPE, _DEVICE),
        _create_item("HAS OBS CONTEXT", "UIDREF", _DEVICE_UID, UID=derive_uid("device", __version__)),
        _create_item("HAS OBS CONTEXT", "TEXT", _DEVICE_NAME, TextValue=MANUFACTURER),
        _create_findings(analysis, _SIDES[laterality], comment),
    ]
    return encode_instance(dataset)


def _create_findings(analysis: Analysis, side: CodedEntry, comment: str) -> Dataset:
    measurements, volume = analysis.measurements, analysis.volume
    site = _create_code_item("HAS CONCEPT MOD", _FINDING_SITE, _EYE)
    site.ContentSequence = [_create_code_item("HAS CONCEPT MOD", _LATERALITY, side)]
    kept_count = int(analysis.exclusion.kept.sum())
    children = [
        site,
        _create_number_item(_CENTRE_POINT_THICKNESS, measurements.foveal_thickness_um, _MICROMETRE),
        *(
            _create_number_item(concept, measurements.thickness_um[field], _MICROMETRE)
            for field, concept in THICKNESS_CODES.items()
        ),
        _create_number_item(_TOTAL_VOLUME, measurements.macular_volume_mm3, _CUBIC_MILLIMETRE),
        _create_number_item(_BSCAN_COUNT, kept_count, _IMAGES),
        _create_number_item(_ASCAN_COUNT, volume.pixels.shape[2], _SAMPLES),
        _create_rating(_ANALYSIS_QUALITY, measurements.covered, "Percentage of the scanned area with a thickness"),
        _create_rating(_IMAGE_SET_QUALITY, kept_count / len(volume), "Percentage of B-scans not excluded"),
        _create_item("CONTAINS", "TEXT", _COMMENT, TextValue=comment),
    ]
    return _create_item("CONTAINS", "CONTAINER", _FINDINGS, ContinuityOfContent="SEPARATE", ContentSequence=children)


def _create_rating(concept: CodedEntry, fraction: float, algorithm_name: str) -> Dataset:
    item = _create_number_item(concept, round(100 * fraction), _RANGE_0_TO_100)
    texts = {_ALGORITHM_NAME: algorithm_name, _ALGORITHM_VERSION: __version__, _ALGORITHM_MANUFACTURER: MANUFACTURER}
    item.ContentSequence = [
        _create_item("HAS OBS CONTEXT", "TEXT", name, TextValue=text) for name, text in texts.items()
    ]
    return item


def _create_number_item(concept: CodedEntry, value: float | None, unit: CodedEntry) -> Dataset:
    item = _create_item("CONTAINS", "NUM", concept, MeasuredValueSequence=[])
    if value is None:
        item.NumericValueQualifierCodeSequence = _VALUE_UNKNOWN.to_sequence()
    else:
        item.MeasuredValueSequence = [
            create_dataset(NumericValue=f"{value:.6g}", MeasurementUnitsCodeSequence=unit.to_sequence())
        ]
    return item


def _create_code_item(relationship: str, concept: CodedEntry, value: CodedEntry) -> Dataset:
    return _create_item(relationship, "CODE", concept, ConceptCodeSequence=value.to_sequence())


def _create_item(relationship: str, value_type: str, concept: CodedEntry, **attributes: Any) -> Dataset:
    return create_dataset(
        RelationshipType=relationship, ValueType=value_type, ConceptNameCodeSequence=concept.to_sequence(), **attributes
    )


def _create_evidence(context: InstanceContext) -> Dataset | None:
    """Return the hierarchical reference to the source instances, or None if it would lack a UID."""
    source, instances = context.volume.dicom, context.source_instances
    if not (source and instances and source.study_uid and source.series_uid):
        return None
    references = [create_reference(instance) for instance in instances]
    series = create_dataset(SeriesInstanceUID=source.series_uid, ReferencedSOPSequence=references)
    return create_dataset(StudyInstanceUID=source.study_uid, ReferencedSeriesSequence=[series])
