"""The segmentation as a label volume, in a file that ITK-SNAP and 3D Slicer overlay on the scan."""

import shutil
from collections.abc import Iterator
from enum import IntEnum
from itertools import permutations
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import SimpleITK
from numpy.typing import NDArray

from ubix_engine.anatomy.layers import Fluid
from ubix_engine.anatomy.retinal_maps import RetinalMaps
from ubix_engine.arrays import Floats, Pixels
from ubix_engine.atomic_write import replace_atomically
from ubix_engine.errors import UbixError
from ubix_engine.scan.volume import Volume

_ITK_FORMATS = ("NIfTI", "MetaImage", "NRRD", "SimpleITK")
_ATROPHY_BAND_UM = 100
_EZ_LOSS_BAND_UM = 30
_SAMPLES_PER_AXIS = 48


class Label(IntEnum):
    """The value of a voxel; 0 is outside the retina or not measured."""

    INTRARETINAL_FLUID = Fluid.INTRARETINAL
    SUBRETINAL_FLUID = Fluid.SUBRETINAL
    ILM_TO_EZ = 3
    EZ_TO_RPE = 4
    RPE_TO_BM = 5
    DRUSEN = 6
    ATROPHY = 7
    PED = 8
    EZ_LOSS = 9


def create_label_volume(maps: RetinalMaps) -> Pixels:
    """Return (B-scan, row, A-scan) labels. Atrophy is a band below Bruch's membrane, and EZ loss one above the RPE."""
    anatomy, row_um = maps.anatomy, maps.working_spacing.axial
    bscan_count, column_count = maps.geometry.shape
    labels = np.zeros((bscan_count, anatomy.row_count, column_count), np.uint8)
    for index in np.flatnonzero(maps.included_mask.any(axis=1)).tolist():
        bscan_labels, (ilm, ez, rpe, membrane) = labels[index], anatomy.boundaries[index]
        outer_retina = np.fmin(rpe, membrane)
        bands = {
            Label.ILM_TO_EZ: (ilm, np.fmin(ez, outer_retina)),
            Label.EZ_TO_RPE: (ez, outer_retina),
            Label.RPE_TO_BM: (rpe, membrane),
            Label.DRUSEN: (np.where(maps.drusen_mask[index], rpe, np.nan), membrane),
            Label.PED: (np.where(maps.ped_mask[index], rpe, np.nan), membrane),
            Label.ATROPHY: (membrane, membrane + maps.atrophy_mask[index] * _ATROPHY_BAND_UM / row_um),
            Label.EZ_LOSS: (outer_retina - maps.ez_loss_mask[index] * _EZ_LOSS_BAND_UM / row_um, outer_retina),
        }
        for label, (top_rows, bottom_rows) in bands.items():
            _fill_band(bscan_labels, top_rows, bottom_rows, label)
        for kind in Fluid if index in anatomy.fluid_by_bscan else ():
            bscan_labels[(anatomy.fluid_by_bscan[index] == kind) & (maps.fluid_height_um[kind][index] > 0)] = kind
        bscan_labels *= maps.included_mask[index]
    return labels


def write_labels(volume: Volume, maps: RetinalMaps, output_directory: Path, name: str) -> list[Path]:
    """Write ``NAME-labels.nrrd`` to ``output_directory``, and return the paths written.

    If the source is an ITK image, the labels have its geometry. Any other scan is also written, as ``NAME-scan.nrrd``,
    with 1 for an unknown spacing.
    """
    labels = create_label_volume(maps)
    aligned_labels = _align_with_source(volume, labels)
    if aligned_labels is None:
        images = {"labels": _create_image(labels, volume), "scan": _create_image(volume.pixels, volume)}
    else:
        images = {"labels": aligned_labels}
    paths = [output_directory / f"{name}-{suffix}.nrrd" for suffix in images]
    for path, (suffix, image) in zip(paths, images.items(), strict=True):
        with replace_atomically(path) as temporary_path:
            output_directory.mkdir(parents=True, exist_ok=True)
            _write_nrrd(image, temporary_path, path, compress=suffix == "labels")  # Speckle does not compress.
    return paths


def _fill_band(labels: Pixels, top_rows: Floats, bottom_rows: Floats, label: Label) -> None:
    if (is_present := top_rows < bottom_rows).any():
        start, stop = max(int(top_rows[is_present].min()), 0), min(int(bottom_rows[is_present].max()) + 1, len(labels))
        row_centers = np.arange(start, stop, dtype=np.float32)[:, None] + 0.5
        labels[start:stop][(row_centers >= top_rows) & (row_centers < bottom_rows)] = label


def _write_nrrd(image: Any, temporary_path: Path, final_path: Path, compress: bool) -> None:
    image.SetMetaData("generator", "UBIX Viewer")  # Exports overwrite only files that have this key.
    with TemporaryDirectory() as directory:
        # On Windows, SimpleITK opens only ASCII paths.
        ascii_path = temporary_path if str(temporary_path.absolute()).isascii() else Path(directory, "labels.nrrd")
        try:
            SimpleITK.WriteImage(image, ascii_path, useCompression=compress, compressionLevel=1, imageIO="NrrdImageIO")
        except RuntimeError as error:
            raise UbixError(f"Could not write {final_path}.") from error
        if ascii_path != temporary_path:
            shutil.move(ascii_path, temporary_path)


def _create_image(values: Pixels, volume: Volume) -> Any:
    image, spacing = SimpleITK.GetImageFromArray(values), volume.spacing
    image.SetSpacing([step / 1000 if step else 1.0 for step in (spacing.lateral, spacing.axial, spacing.between)])
    return image


def _align_with_source(volume: Volume, labels: Pixels) -> Any:
    """Return ``labels`` as an image with the axes and geometry of the source file; ``None`` if ITK cannot read it."""
    if volume.format not in _ITK_FORMATS or not volume.files:
        return None
    if not str(volume.files[0]).isprintable():  # SimpleITK aborts the process on a path that is not UTF-8.
        return None
    try:
        source = SimpleITK.ReadImage(volume.files[0])
    except RuntimeError:  # The source is inside a zip file, or has a suffix that ITK does not know.
        return None
    stored = SimpleITK.GetArrayViewFromImage(source)
    intensities = stored[..., 0] if source.GetNumberOfComponentsPerPixel() > 1 else stored
    if intensities.size != labels.size:
        return None
    cube = intensities.reshape((1, *intensities.shape)[-3:])
    orientations = zip(_iterate_orientations(volume.pixels), _iterate_orientations(labels), strict=True)
    candidates = [
        (_compute_similarity(pixels, cube), reoriented_labels)
        for pixels, reoriented_labels in orientations
        if pixels.shape == cube.shape
    ]
    if not candidates:
        return None
    _, best_labels = max(candidates, key=lambda candidate: candidate[0])
    image = SimpleITK.GetImageFromArray(best_labels.reshape(intensities.shape), isVector=False)
    image.CopyInformation(source)
    return image


def _iterate_orientations(values: Pixels) -> Iterator[Pixels]:
    """Yield every flip and axis order in which a file may store ``values``, starting with the identity."""
    for flipped in (values, values[:, ::-1], values[..., ::-1], values[:, ::-1, ::-1]):
        for axes in permutations(range(3)):
            yield flipped.transpose(axes)


def _compute_similarity(pixels: Pixels, stored: NDArray[Any]) -> float:
    """Return a value proportional to the correlation of a sample. ``stored`` may have any intensity scale."""
    sample = tuple(slice(None, None, size // _SAMPLES_PER_AXIS + 1) for size in pixels.shape)
    first, second = (np.nan_to_num(values[sample].astype(float), posinf=0, neginf=0) for values in (pixels, stored))
    return float(np.mean((first - first.mean()) * second) / max(first.std(), 1e-6))
