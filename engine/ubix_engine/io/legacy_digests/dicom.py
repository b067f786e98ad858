"""How releases 0.4.0 and 0.5.0 grouped, ordered and decoded DICOM frames."""

from collections.abc import Hashable
from typing import Any

from numpy.typing import NDArray
from pydicom import uid

from ubix_engine.io.codecs import END_OF_IMAGE
from ubix_engine.io.formats.dicom.attributes import get_text
from ubix_engine.io.formats.dicom.decoder import DicomDecoder, FrameDecoder
from ubix_engine.io.formats.dicom.frames import (
    DicomFile,
    DicomFrame,
    arrange_frames,
    count_absent_parts,
    index_by_instance_number,
    index_by_stack_position,
    project_onto_line,
)
from ubix_engine.io.formats.dicom.pixel_data import PixelData
from ubix_engine.io.formats.dicom.reader import get_instance_key, is_standalone, read_scan_file
from ubix_engine.io.formats.dicom.series import create_decoder, list_frames, list_stacks
from ubix_engine.io.geometry import find_grid_indices
from ubix_engine.io.legacy_digests.decoding import LegacyDecoding
from ubix_engine.scan.provenance import PixelNormalization
from ubix_engine.scan.volume import Volume

type _Arrangement = dict[int, DicomFrame]


def list_v0_5_decodings(decoder: DicomDecoder, volume: Volume) -> list[LegacyDecoding]:
    """0.5.0 merged duplicate instances, padded an uneven raster with blank B-scans, and dropped some JPEG frames."""
    has_duplicates = len(set(decoder.source_paths)) > len({frame.path for frame in decoder.frames.values()})
    is_uneven = volume.positions is not None and not volume.positions.is_evenly_spaced
    has_dropped_frames = _has_nonzero_padding(decoder)
    if not (has_duplicates or is_uneven or has_dropped_frames):
        return []
    files, decodings = _read_grouped_files(decoder), []
    for stack in list_stacks(files):
        frames, bscan_count = _arrange_v0_5(stack)
        current_indices = _map_to_current_indices(decoder, files, frames, bscan_count)
        if all(current_indices[index] is None for index in frames):
            continue
        if volume.normalization == PixelNormalization():
            pixels = create_decoder(frames, bscan_count).decode_frames(_decode_v0_5_frame).pixels
        else:  # A screen capture was cropped as it is now.
            pixels = volume.pixels[[index or 0 for index in current_indices]]
        decodings.append(_create_decoding(Volume(pixels).digest, frames, current_indices))
    return decodings


def list_v0_4_decodings(decoder: DicomDecoder) -> list[LegacyDecoding]:
    """0.4.0 ignored stacks, absent parts and palettes. It read a part of a concatenation alone if it was opened so."""
    files, decodings = _read_grouped_files(decoder), []
    has_palette = get_text(files[0].header, "PhotometricInterpretation") == "PALETTE COLOR"
    decode_frame: FrameDecoder = PixelData.decode_stored_values if has_palette else _decode_v0_5_frame
    for group in (list_frames(files), *(file.frames for file in files if len(files) > 1 and file.frame_count > 1)):
        has_two_point_lines = all(len(frame.localizer_points) == 2 for frame in group)
        indices = _index_by_geometry(group, has_two_point_lines) or index_by_instance_number(group) or range(len(group))
        frames = dict(zip(indices, group, strict=True))
        old_decoder = create_decoder(frames, max(frames) + 1)
        if has_palette or (old_decoder.shape, old_decoder.frames) != (decoder.shape, decoder.frames):
            digest = Volume(old_decoder.decode_frames(decode_frame).pixels).digest
            current_indices = _map_to_current_indices(decoder, files, frames, max(frames) + 1)
            decodings.append(_create_decoding(digest, frames, current_indices))
    return decodings


def _read_grouped_files(decoder: DicomDecoder) -> list[DicomFile]:
    """Return the files that both releases grouped into one scan."""
    files = [file for file in map(read_scan_file, decoder.source_paths) if file]
    current_paths = {frame.path for frame in decoder.frames.values()}
    return [file for file in files if file.path in current_paths or not is_standalone(file)]


def _arrange_v0_5(frames: list[DicomFrame]) -> tuple[_Arrangement, int]:
    if count_absent_parts(frames):
        return arrange_frames(frames)
    numbered_indices = index_by_stack_position(frames) or index_by_instance_number(frames)
    indices = _index_by_geometry(frames, use_localizer_points=True) or numbered_indices or range(len(frames))
    return dict(zip(indices, frames, strict=True)), max(indices) + 1


def _index_by_geometry(frames: list[DicomFrame], use_localizer_points: bool) -> list[int] | None:
    indices = find_grid_indices(project_onto_line([frame.patient_position for frame in frames]))
    if indices or not use_localizer_points:
        return indices
    return find_grid_indices(project_onto_line([frame.localizer_points[0] for frame in frames]))


def _map_to_current_indices(
    decoder: DicomDecoder, files: list[DicomFile], frames: _Arrangement, bscan_count: int
) -> list[int | None]:
    """A frame of a duplicate file maps to the same index as the original's."""
    instance_keys = {file.path: get_instance_key(file) for file in files}
    index_by_frame: dict[Hashable, int] = {
        (instance_keys.get(frame.path), frame.frame_index): index for index, frame in decoder.frames.items()
    }
    indices = {
        index: index_by_frame.get((instance_keys[frame.file.path], frame.index)) for index, frame in frames.items()
    }
    # A gap keeps its index if it is still a gap.
    return [indices.get(index, None if index in decoder.frames else index) for index in range(bscan_count)]


def _create_decoding(digest: str, frames: _Arrangement, current_indices: list[int | None]) -> LegacyDecoding:
    is_merged = any(current_indices[index] is None for index in frames)
    return LegacyDecoding(digest, current_indices=tuple(current_indices), is_merged=is_merged)


def _has_nonzero_padding(decoder: DicomDecoder) -> bool:
    if decoder.transfer_syntax not in (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes):
        return False
    files = {(frame.path, frame.frame_count) for frame in decoder.frames.values()}
    return any(_is_dropped_frame(codestream) for file in files for codestream in PixelData(*file).codestreams)


def _is_dropped_frame(codestream: bytes) -> bool:
    """Both releases required a JPEG frame's padding to be 0x00 or 0xFF."""
    return codestream.startswith(b"\xff\xd8") and not codestream.rstrip(b"\0\xff").endswith(END_OF_IMAGE)


def _decode_v0_5_frame(pixel_data: PixelData, index: int) -> NDArray[Any] | None:
    is_dropped = any(map(_is_dropped_frame, pixel_data.codestreams[index : index + 1]))
    return None if is_dropped else pixel_data.decode_grayscale(index)
