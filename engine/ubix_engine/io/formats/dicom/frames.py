"""The frames of a DICOM scan, and the B-scan index of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydicom import Dataset

from ubix_engine.arrays import Floats
from ubix_engine.io.formats.dicom.attributes import get_integer, get_items, get_numbers, get_text
from ubix_engine.io.geometry import find_grid_indices
from ubix_engine.io.paths import InputPath

_MAX_STRAIGHT_DEVIATION = 0.03  # The distance of a line's points from its chord, as a fraction of the chord.
_MAX_DROPPED_FRACTION = 0.1  # Of the steps between unnumbered frames. More wide steps mean an uneven raster.


@dataclass(frozen=True, eq=False)
class DicomFile:
    """A file that may contain B-scans. ``header`` has no pixel data."""

    path: InputPath
    header: Dataset
    frame_count: int

    @cached_property
    def frames(self) -> list[DicomFrame]:
        return [DicomFrame(self, index) for index in range(self.frame_count)]

    @cached_property
    def part_number(self) -> int:
        """The file's number in its concatenation, from 1, or 0 if it is in none."""
        return get_integer(self.header, "InConcatenationNumber")

    @cached_property
    def declared_part_count(self) -> int:
        return get_integer(self.header, "InConcatenationTotalNumber")

    @cached_property
    def instance_number(self) -> int:
        return get_integer(self.header, "InstanceNumber")

    @cached_property
    def per_frame_groups(self) -> list[Dataset]:
        return get_items(self.header, "PerFrameFunctionalGroupsSequence")

    @cached_property
    def shared_groups(self) -> list[Dataset]:
        return get_items(self.header, "SharedFunctionalGroupsSequence")


@dataclass(frozen=True)
class DicomFrame:
    """Frame ``index`` of ``file``. A coordinate that the file omits is NaN."""

    file: DicomFile
    index: int

    def get_group(self, keyword: str) -> Dataset:
        """Return the functional group ``keyword`` of this frame, or else the shared one, or else the file's header."""
        file = self.file
        for parent in (*file.per_frame_groups[self.index : self.index + 1], *file.shared_groups, file.header):
            if items := get_items(parent, keyword):
                return items[0]
        return file.header

    @cached_property
    def patient_position(self) -> Floats:
        """The first pixel's (x, y, z) in patient coordinates, in millimetres."""
        position = get_numbers(self.get_group("PlanePositionSequence"), "ImagePositionPatient")
        return position if len(position) == 3 else np.full(3, np.nan)

    @property
    def patient_orientation(self) -> Floats:
        """The unit vectors of increasing column and of increasing row, of shape (2, 3), in patient coordinates."""
        cosines = get_numbers(self.get_group("PlaneOrientationSequence"), "ImageOrientationPatient")
        return cosines.reshape(2, 3) if len(cosines) == 6 else np.full((2, 3), np.nan)

    @cached_property
    def localizer_points(self) -> Floats:
        """(point, x or y) in localizer pixels: the two ends, or one point per column. DICOM stores y first."""
        values = get_numbers(self.get_group("OphthalmicFrameLocationSequence"), "ReferenceCoordinates")
        return values.reshape(-1, 2)[:, ::-1] if len(values) >= 4 and len(values) % 2 == 0 else np.full((2, 2), np.nan)

    @property
    def localizer_line(self) -> Floats:
        """(start or end, x or y) in localizer pixels."""
        return self.localizer_points[[0, -1]]

    @property
    def is_straight(self) -> bool:
        offsets = self.localizer_points - self.localizer_points[0]
        x, y = offsets[-1]
        return bool(np.abs(offsets @ [-y, x]).max() < _MAX_STRAIGHT_DEVIATION * (x * x + y * y))

    @cached_property
    def content(self) -> Dataset:
        return self.get_group("FrameContentSequence")

    @cached_property
    def laterality_code(self) -> str:
        return get_text(self.get_group("FrameAnatomySequence"), "FrameLaterality")


def arrange_frames(frames: list[DicomFrame]) -> tuple[dict[int, DicomFrame], int]:
    """Return ``frames`` by B-scan index, and the B-scan count. A dropped frame or an absent part leaves a gap."""
    if count_absent_parts(frames):
        return _arrange_incomplete_concatenation(frames)
    indices = _find_indices(frames)
    return dict(zip(indices, frames, strict=True)), max(indices) + 1


def count_absent_parts(frames: Sequence[DicomFrame]) -> int:
    """Return how many parts of the frames' concatenation are not among them."""
    part_numbers = {frame.file.part_number for frame in frames}
    part_count = max(*part_numbers, frames[0].file.declared_part_count)
    return part_count - len(part_numbers) if min(part_numbers) > 0 else 0


def index_by_stack_position(frames: Sequence[DicomFrame]) -> list[int] | None:
    """Return each frame's index by ``InStackPositionNumber``, or ``None`` if those numbers give no order."""
    return find_grid_indices([get_integer(frame.content, "InStackPositionNumber") for frame in frames], ascending=True)


def index_by_instance_number(frames: Sequence[DicomFrame]) -> list[int] | None:
    """Return each frame's index by its file's ``InstanceNumber``, or ``None`` if those numbers give no order."""
    return find_grid_indices([frame.file.instance_number for frame in frames])


def project_onto_line(points: Sequence[Floats]) -> list[float]:
    """Return the signed distance of each of ``points`` from the first, or all NaN unless they are collinear."""
    offsets = np.array(points) - points[0]
    distances = np.linalg.norm(offsets, axis=1)
    if np.isfinite(distances).all() and distances.any():
        projections = offsets @ offsets[distances.argmax()] / distances.max()
        if np.allclose(np.abs(projections), distances, atol=0.01 * distances.max()):
            return list(projections)
    return [np.nan] * len(points)


def _find_indices(frames: list[DicomFrame]) -> list[int]:
    """Order by position, and otherwise by number."""
    numbered_indices = index_by_stack_position(frames) or index_by_instance_number(frames)
    candidates = (
        project_onto_line([frame.patient_position for frame in frames]),
        project_onto_line([frame.localizer_points[0] for frame in frames]),
    )
    for distances in candidates:
        grid_indices = find_grid_indices(distances)
        if grid_indices and _are_gaps_dropped_frames(grid_indices, numbered_indices):
            return grid_indices
    indices = numbered_indices or list(range(len(frames)))
    for distances in candidates:
        steps = np.diff(np.array(distances)[np.argsort(indices)])
        if len(set(distances)) == len(frames) and (steps > 0).any() and (steps < 0).any():
            return [int(rank) for rank in np.argsort(np.argsort(distances))]
    return indices


def _are_gaps_dropped_frames(grid_indices: list[int], numbered_indices: list[int] | None) -> bool:
    """Distinguish an even raster with dropped frames from a raster that was acquired with uneven spacing."""
    gap_count = np.count_nonzero(np.diff(sorted(grid_indices)) > 1)
    if gap_count and numbered_indices:
        return max(grid_indices) == max(numbered_indices)
    return bool(gap_count <= max(1, _MAX_DROPPED_FRACTION * len(grid_indices)))


def _arrange_incomplete_concatenation(frames: list[DicomFrame]) -> tuple[dict[int, DicomFrame], int]:
    """Unless a frame offset says otherwise, an absent part is assumed to be as long as the longest present one."""
    files = list(dict.fromkeys(frame.file for frame in frames))
    part_length = max(file.frame_count for file in files)
    start_indices, end_index, previous_part_number = {}, 0, 0
    for file in files:
        offset = get_integer(file.header, "ConcatenationFrameOffsetNumber")
        skipped_part_count = max(0, file.part_number - previous_part_number - 1)
        start_indices[file] = offset if offset >= max(end_index, 1) else end_index + skipped_part_count * part_length
        end_index, previous_part_number = start_indices[file] + file.frame_count, file.part_number
    bscan_count = end_index + max(0, files[0].declared_part_count - previous_part_number) * part_length
    return {start_indices[frame.file] + frame.index: frame for frame in frames}, bscan_count
