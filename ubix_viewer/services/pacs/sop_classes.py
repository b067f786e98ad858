"""The SOP classes and transfer syntaxes that a retrieval negotiates."""

from pydicom import uid
from pynetdicom import AllStoragePresentationContexts, StoragePresentationContexts, build_context
from pynetdicom.presentation import PresentationContext

SECONDARY_CAPTURE_CLASSES = (
    uid.SecondaryCaptureImageStorage,
    uid.MultiFrameGrayscaleByteSecondaryCaptureImageStorage,
    uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage,
    uid.MultiFrameTrueColorSecondaryCaptureImageStorage,
)
SCAN_CLASSES = (uid.OphthalmicTomographyImageStorage, *SECONDARY_CAPTURE_CLASSES)
IMAGE_CLASSES = (
    *SCAN_CLASSES,
    uid.OphthalmicPhotography8BitImageStorage,
    uid.OphthalmicPhotography16BitImageStorage,
    uid.WideFieldOphthalmicPhotographyStereographicProjectionImageStorage,
    uid.WideFieldOphthalmicPhotography3DCoordinatesImageStorage,
)
# Lossy syntaxes come last, so that a PACS that transcodes uses one only for an instance that is stored in it.
TRANSFER_SYNTAXES = (
    *(uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.RLELossless),
    *(uid.JPEGLosslessSV1, uid.JPEGLossless, uid.JPEGLSLossless, uid.JPEG2000Lossless),
    *(uid.JPEGLSNearLossless, uid.JPEG2000, uid.JPEGExtended12Bit, uid.JPEGBaseline8Bit),
)
# Scanners store these in their tomograms' series. A PACS need not report SOPClassUID in a query, and then the only way
# to tell such an instance from a missing tomogram is to receive it.
_COMPANION_CLASSES = (
    uid.EncapsulatedPDFStorage,
    uid.RawDataStorage,
    uid.MacularGridThicknessAndVolumeReportStorage,
    uid.OphthalmicThicknessMapStorage,
    uid.OphthalmicOpticalCoherenceTomographyEnFaceImageStorage,
    uid.OphthalmicOpticalCoherenceTomographyBscanVolumeAnalysisStorage,
)
_MAX_STORAGE_CONTEXTS = 126  # an association has 128, of which C-FIND and C-GET take two


def build_get_contexts(preferred_syntax: uid.UID | None) -> list[PresentationContext]:
    """Return the storage contexts for a C-GET: `preferred_syntax` alone, or a context for each syntax if it is None."""
    if preferred_syntax is None:
        contexts = [build_context(sop_class, syntax) for sop_class in IMAGE_CLASSES for syntax in TRANSFER_SYNTAXES]
        return contexts + [build_context(sop_class, list(TRANSFER_SYNTAXES[:2])) for sop_class in _COMPANION_CLASSES]
    common_classes = (uid.UID(str(context.abstract_syntax)) for context in StoragePresentationContexts)
    sop_classes = list(dict.fromkeys((*IMAGE_CLASSES, *_COMPANION_CLASSES, *common_classes)))
    return [build_context(sop_class, preferred_syntax) for sop_class in sop_classes[:_MAX_STORAGE_CONTEXTS]]


def build_move_contexts(preferred_syntax: uid.UID | None) -> list[PresentationContext]:
    """Return the contexts that the C-MOVE listener accepts, with `preferred_syntax` before the other syntaxes."""
    syntaxes: list[str | uid.UID] = [*sorted(TRANSFER_SYNTAXES, key=lambda syntax: syntax != preferred_syntax)]
    return [build_context(str(context.abstract_syntax), syntaxes) for context in AllStoragePresentationContexts]
