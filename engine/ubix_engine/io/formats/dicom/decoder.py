"""Decoding of a DICOM scan's B-scans and localizer, from plain data that can be sent to another process."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from numpy.typing import NDArray

from ubix_engine.arrays import Floats
from ubix_engine.io.error_translation import suppress_read_errors
from ubix_engine.io.formats.dicom.pixel_data import PixelData
from ubix_engine.io.grayscale import convert_to_uint8
from ubix_engine.io.normalization import apply_spacing_validation
from ubix_engine.io.paths import InputPath
from ubix_engine.io.series import DecodeCallback, DecodedScan
from ubix_engine.io.stacking import stack_bscans
from ubix_engine.scan.volume import Localizer, Spacing

type FrameDecoder = Callable[[PixelData, int], NDArray[Any] | None]


class FrameReference(NamedTuple):
    """Frame ``frame_index`` of the ``frame_count`` frames in the file at ``path``."""

    path: InputPath
    frame_count: int
    frame_index: int


class LocalizerReference(NamedTuple):
    """The file of a localizer, with the other fields of its ``Localizer``."""

    path: InputPath
    lines: Floats | None
    burned_in_annotation: bool


@dataclass(frozen=True)
class DicomDecoder:
    """Decodes a volume of ``shape`` (B-scan, depth, A-scan) from ``frames``, which are keyed by B-scan index.

    Attributes
    ----------
    spacing
        The declared spacing, which is validated against the decoded retina.
    source_paths
        The files that were grouped with this scan, including duplicates and those of its other stacks.
    """

    shape: tuple[int, int, int]
    frames: dict[int, FrameReference]
    transfer_syntax: str = ""
    spacing: Spacing = field(default_factory=Spacing)
    localizer: LocalizerReference | None = None
    has_reference_coordinates: bool = False
    source_paths: tuple[InputPath, ...] = ()

    def __call__(self, on_progress: DecodeCallback | None = None) -> DecodedScan:
        return self.validate_geometry(self.decode_frames(on_progress=on_progress))

    def decode_frames(
        self, decode_frame: FrameDecoder = PixelData.decode_grayscale, on_progress: DecodeCallback | None = None
    ) -> DecodedScan:
        """Apply ``decode_frame`` to every frame. A multi-frame file is read once."""
        multi_frame_files = {(frame.path, frame.frame_count) for frame in self.frames.values() if frame.frame_count > 1}
        pixel_data = {path: PixelData(path, frame_count) for path, frame_count in multi_frame_files}

        def decode_bscan(index: int) -> NDArray[Any] | None:
            if (frame := self.frames.get(index)) and frame.path in pixel_data:
                return decode_frame(pixel_data[frame.path], frame.frame_index)
            return self.decode_bscan(index, decode_frame)

        return stack_bscans(self.shape, decode_bscan, self._decode_localizer, on_progress)

    def decode_bscan(self, index: int, decode_frame: FrameDecoder = PixelData.decode_grayscale) -> NDArray[Any] | None:
        """Apply ``decode_frame`` to B-scan ``index``. Return ``None`` if it has no frame."""
        frame = self.frames.get(index)
        return decode_frame(PixelData(frame.path, frame.frame_count), frame.frame_index) if frame else None

    def validate_geometry(self, decoded: DecodedScan) -> DecodedScan:
        """Discard a spacing that does not fit ``decoded``, and the patient coordinates that were made up with it."""
        decoded = apply_spacing_validation(decoded, self.spacing)
        if decoded.info_overrides["spacing"] == self.spacing or self.has_reference_coordinates:
            return decoded
        return replace(decoded, info_overrides={"positions": None, "first_at_bottom": None} | decoded.info_overrides)

    def _decode_localizer(self) -> Localizer | None:
        if self.localizer:
            path, lines, burned_in_annotation = self.localizer
            with suppress_read_errors():
                pixels = convert_to_uint8(PixelData(path, 1).decode_image(0))
                return Localizer(pixels, lines, burned_in_annotation=burned_in_annotation)
        return None
