"""Writers of DICOM files."""

from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate

from tests.writers.content import ACQUISITION_DATE
from ubix_engine.arrays import Floats, Pixels

ENCODERS: dict[str, Callable[[Any], bytes]] = {
    uid.JPEGBaseline8Bit: lambda frame: imagecodecs.jpeg8_encode(frame, level=95),
    uid.JPEGLosslessSV1: lambda frame: imagecodecs.jpeg8_encode(frame, lossless=True, bitspersample=8 * frame.itemsize),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda frame: imagecodecs.jpeg2k_encode(frame, level=0, codecformat="j2k"),
    uid.JPEG2000: lambda frame: imagecodecs.jpeg2k_encode(frame, level=30, codecformat="j2k", reversible=False),
}


def create_dataset(**attributes: Any) -> Dataset:
    dataset = Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def write_dicom(path: Path, pixels: Any, syntax: str = uid.ExplicitVRLittleEndian, **changes: Any) -> Path:
    """Write an Ophthalmic Tomography object. ``changes`` override its attributes, and ``None`` removes one."""
    count, rows, columns, *channels = pixels.shape
    attributes = {
        "SpecificCharacterSet": "ISO_IR 100",
        "SOPClassUID": uid.OphthalmicTomographyImageStorage,
        "SOPInstanceUID": uid.generate_uid(),
        "StudyInstanceUID": "1.2.3",
        "SeriesInstanceUID": "1.2.3.4",
        "Modality": "OPT",
        "PatientName": "Müller^Jo",
        "PatientID": "77",
        "AcquisitionDateTime": f"{ACQUISITION_DATE:%Y%m%d}101500",
        "ImageLaterality": "L",
        "NumberOfFrames": count,
        "Rows": rows,
        "Columns": columns,
        "SamplesPerPixel": 3 if channels else 1,
        "PlanarConfiguration": 0 if channels else None,
        "PhotometricInterpretation": "RGB" if channels else "MONOCHROME2",
        "BitsAllocated": 8 * pixels.itemsize,
        "BitsStored": 8 * pixels.itemsize,
        "HighBit": 8 * pixels.itemsize - 1,
        "PixelRepresentation": 0,
        "SharedFunctionalGroupsSequence": [create_pixel_measures(0.0039, 0.0117)],
        "PixelData": encapsulate([*map(ENCODERS[syntax], pixels)]) if syntax in ENCODERS else pixels.tobytes(),
    } | changes
    dataset = create_dataset(**{keyword: value for keyword, value in attributes.items() if value is not None})
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.UID(syntax)
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def create_pixel_measures(axial: float, lateral: float) -> Dataset:
    return create_dataset(PixelMeasuresSequence=[create_dataset(PixelSpacing=[axial, lateral], SliceThickness=0.05)])


def create_frame_locations(lines: Floats, localizer: str = "1.2.9") -> list[Dataset]:
    """Return per-frame groups that locate ``lines`` on the ``localizer`` instance, at ten pixels per millimetre."""
    locations = (
        create_dataset(ReferencedSOPInstanceUID=localizer, ReferenceCoordinates=(10 * line[:, ::-1]).ravel().tolist())
        for line in lines
    )
    return [create_dataset(OphthalmicFrameLocationSequence=[location]) for location in locations]


def create_frame_positions(positions_mm: Floats, cosines: Sequence[float] | None = None) -> list[Dataset]:
    """Return per-frame groups with each (x, y, z) of ``positions_mm`` and, if given, the orientation ``cosines``."""
    orientation = (
        {"PlaneOrientationSequence": [create_dataset(ImageOrientationPatient=list(cosines))]} if cosines else {}
    )
    positions = (create_dataset(ImagePositionPatient=position) for position in np.round(positions_mm, 6).tolist())
    return [create_dataset(PlanePositionSequence=[position], **orientation) for position in positions]


def create_stack_groups(numbers: Iterable[int], stack_ids: str = "1") -> list[Dataset]:
    """Return frame groups with the in-stack ``numbers``. Frames cycle through the characters of ``stack_ids``."""
    pairs = zip(cycle(stack_ids), numbers)
    contents = (create_dataset(StackID=stack_id, InStackPositionNumber=number) for stack_id, number in pairs)
    return [create_dataset(FrameContentSequence=[content]) for content in contents]


def merge_frame_groups(*group_lists: list[Dataset]) -> list[Dataset]:
    """Combine several lists of per-frame groups into one."""
    frames = zip(*group_lists, strict=True)
    return [Dataset({element.tag: element for group in groups for element in group}) for groups in frames]


def write_spectralis_dicom(
    path: Path, pixels: Pixels, padded_indices: Collection[int] = (), syntax: str = uid.JPEGLosslessSV1, **changes: Any
) -> Path:
    """Write a concatenation of one part, as Spectralis does. The frames in ``padded_indices`` end with a 0x92 byte."""
    frames = [bytes(ENCODERS[syntax](bscan)) for bscan in pixels]
    for index in padded_indices:
        fill_byte = b"" if len(frames[index]) % 2 else b"\xff"  # JPEG allows 0xFF before a marker.
        frames[index] = frames[index][:-2] + fill_byte + frames[index][-2:] + b"\x92"
    attributes = {
        "SOPInstanceUID": "1.2.3.4.1",
        "ConcatenationUID": "1.2.3.4",
        "InConcatenationNumber": 1,
        "InConcatenationTotalNumber": 1,
        "PixelData": encapsulate(frames, has_bot=False),
    }
    return write_dicom(path, pixels, syntax, **attributes | changes)
