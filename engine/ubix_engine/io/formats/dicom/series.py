"""Creation of a ``Series`` from the frames of one DICOM scan."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from pydicom import Dataset, uid

from ubix_engine.io.error_translation import suppress_read_errors
from ubix_engine.io.formats.dicom.attributes import (
    get_numbers,
    get_text,
    has_burned_in_annotation,
    is_secondary_capture,
)
from ubix_engine.io.formats.dicom.decoder import DicomDecoder, FrameReference, LocalizerReference
from ubix_engine.io.formats.dicom.frames import DicomFile, DicomFrame, arrange_frames
from ubix_engine.io.formats.dicom.geometry import measure_frames
from ubix_engine.io.formats.dicom.metadata import create_scan_info
from ubix_engine.io.formats.dicom.pixel_data import PixelData, get_frame_size
from ubix_engine.io.normalization import StoredArray, create_normalized_series
from ubix_engine.io.paths import InputPath, get_disk_paths
from ubix_engine.io.series import MIN_STACK_SIZE, DecodedScan, Decoder, Series
from ubix_engine.io.stacking import validate_shape
from ubix_engine.scan.volume import Pattern, ScanInfo

type InstanceLookup = Callable[[str], tuple[InputPath, Dataset] | None]
"""Returns the path and header of the file with a ``SOPInstanceUID``."""

_MAX_PIXEL_ASPECT_RATIO = 4


def list_stacks(files: Sequence[DicomFile]) -> list[list[DicomFrame]]:
    """Return the frames of ``files`` in file order, split by stack and eye if that gives several volumes."""
    frames = list_frames(files)
    stacks = defaultdict(list)
    for frame in frames:
        stacks[get_text(frame.content, "StackID"), frame.laterality_code].append(frame)
    return list(stacks.values()) if min(map(len, stacks.values())) >= MIN_STACK_SIZE else [frames]


def list_frames(files: Sequence[DicomFile]) -> list[DicomFrame]:
    """Return the frames of ``files``, ordered by concatenation part and instance number."""
    validate_shape(sum(file.frame_count for file in files), *get_frame_size(files[0].header))
    for file in files:
        validate_shape(file.frame_count)
    sorted_files = sorted(files, key=lambda file: (file.part_number, file.instance_number))
    return [frame for file in sorted_files for frame in file.frames]


def create_decoder(frames: dict[int, DicomFrame], bscan_count: int) -> DicomDecoder:
    """Return a decoder of the pixels of ``frames``, which are keyed by B-scan index."""
    header = frames[min(frames)].file.header
    shape = (bscan_count, *get_frame_size(header))
    validate_shape(*shape)
    references = {
        index: FrameReference(frame.file.path, frame.file.frame_count, frame.index) for index, frame in frames.items()
    }
    return DicomDecoder(shape, references, get_text(header.file_meta, "TransferSyntaxUID"))


def create_series(stack: list[DicomFrame], source_paths: Sequence[InputPath], find_instance: InstanceLookup) -> Series:
    """Return the series of one ``stack``. ``find_instance`` locates its localizer."""
    frames, bscan_count = arrange_frames(stack)
    decoder, first_frame = create_decoder(frames, bscan_count), frames[min(frames)]
    localizer, localizer_aspect_ratio = _find_localizer(first_frame, find_instance)
    geometry = measure_frames(frames, bscan_count, localizer_aspect_ratio)
    info = create_scan_info([frames[index] for index in sorted(frames)], geometry)
    if localizer:
        info = replace(info, files=tuple(dict.fromkeys(info.files + get_disk_paths([localizer.path]))))
        if info.pattern not in (Pattern.CIRCLE, Pattern.OTHER):
            localizer = localizer._replace(lines=geometry.localizer_lines)
    decoder = replace(
        decoder,
        spacing=info.spacing,
        localizer=localizer,
        has_reference_coordinates=geometry.localizer_lines is not None,
        source_paths=tuple(source_paths),
    )
    if is_secondary_capture(first_frame.file.header):
        return _create_capture_series(info, decoder)
    is_compressed = decoder.transfer_syntax not in uid.UncompressedTransferSyntaxes
    return Series(
        info, bscan_count, decoder, raw_decoder=decoder, incremental_decoder=decoder if is_compressed else None
    )


def _create_capture_series(info: ScanInfo, decoder: DicomDecoder) -> Series:
    """A screen capture is cropped and oriented like an image file, before its spacing is validated."""
    decode_color_frame = partial(decoder.decode_bscan, decode_frame=PixelData.decode_image)
    stored = StoredArray(decoder.shape, decoder.decode_frames, has_frames=True, decode_color_frame=decode_color_frame)
    series = create_normalized_series(info, stored)
    return replace(series, decode=partial(_decode_capture, decoder, series.decode), raw_decoder=decoder)


def _decode_capture(decoder: DicomDecoder, decode_normalized: Decoder) -> DecodedScan:
    return decoder.validate_geometry(decode_normalized())


def _find_localizer(frame: DicomFrame, find_instance: InstanceLookup) -> tuple[LocalizerReference | None, float]:
    """Return the localizer that ``frame`` references, and the height of its pixels divided by their width."""
    groups = (frame.get_group("OphthalmicFrameLocationSequence"), frame.get_group("ReferencedImageSequence"))
    instance_uid = next(filter(None, (get_text(group, "ReferencedSOPInstanceUID") for group in groups)), "")
    if instance_uid and (instance := find_instance(instance_uid)):
        path, header = instance
        with suppress_read_errors():
            validate_shape(*get_frame_size(header))
            spacing = get_numbers(header, "PixelSpacing")
            is_plausible = len(spacing) == 2 and spacing.max() < _MAX_PIXEL_ASPECT_RATIO * spacing.min()
            aspect_ratio = float(spacing[0] / spacing[1]) if is_plausible else 1.0
            return LocalizerReference(path, None, has_burned_in_annotation(header)), aspect_ratio
    return None, 1.0
