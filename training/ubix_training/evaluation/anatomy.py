"""The segmentation's accuracy against experts' annotations and a scanner's own thickness values."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypedDict

import numpy as np
from PIL import Image

from ubix_engine import Spacing, Volume
from ubix_engine.anatomy.depth_estimation import estimate_depth_um
from ubix_engine.anatomy.layers import Boundary, Fluid
from ubix_engine.anatomy.postprocessing import postprocess_segmentations
from ubix_engine.anatomy.retinal_maps import RetinalMaps
from ubix_engine.anatomy.rpe_elevation import compute_elevation_um, compute_lesion_height_um
from ubix_engine.anatomy.segmentation import SegmentationNetwork
from ubix_engine.arrays import Floats, Mask, Pixels
from ubix_engine.csv_table import read_table
from ubix_engine.inference import BScanInput
from ubix_engine.model.ensemble_session import map_chunks

_ANNOTATED_BOUNDARIES = (Boundary.ILM, Boundary.RPE, Boundary.BM)  # The order in lines.npz.
_PED_MASK_VALUES = (3, 4)  # PED and subretinal hyperreflective material, which the segmentation does not separate.
_CHUNK_SIZE = 4


class BoundaryError(TypedDict):
    """The mean absolute and signed (downward) error, and the fraction of annotated columns that have a boundary."""

    error_um: float
    bias_um: float
    answered: float


class BoundaryResults(TypedDict):
    """One disease's annotated B-scans. The drusen values compare the RPE elevation's area per B-scan."""

    bscans: int
    lines: dict[str, BoundaryError]
    fluid_dice: float | None
    drusen_r: float | None
    drusen_ratio: float | None


class OverlapResults(TypedDict):
    """One lesion type: the pooled Dice, the median ratio of predicted to annotated area, and counts of B-scans."""

    dice: float
    median_ratio: float
    annotated: int
    detected: int
    false_positives: int


class ThicknessResults(TypedDict):
    """ETDRS fields against the scanner's own, on the scanner's grid center."""

    eyes: int
    fields: int
    mean_error_um: float
    worst_um: float


class FalseFluidResults(TypedDict):
    """The number of dry B-scans, and of those in which fluid is reported."""

    bscans: int
    with_fluid: int


def segment_volume(network: SegmentationNetwork, volume: Volume) -> RetinalMaps:
    """Return the maps of ``volume`` without staging, and so with no B-scan excluded."""
    depth_um = estimate_depth_um(volume, network)
    inputs = [BScanInput(volume, bscan, depth_um) for bscan in volume.pixels]
    chunks = map_chunks(
        lambda indices: network.segment_bscans([inputs[index].resample() for index in indices]),
        len(volume),
        _CHUNK_SIZE,
    )
    anatomy = postprocess_segmentations([result for chunk in chunks for result in chunk], volume, depth_um)
    return RetinalMaps(anatomy, volume, np.broadcast_to(volume.present[:, None], anatomy.atrophy.shape))


def read_grayscale(path: Path) -> Pixels:
    """Return the (row, column) pixels of an image file."""
    with Image.open(path) as image:
        return np.asarray(image.convert("L"))


def evaluate_boundaries(network: SegmentationNetwork, directory: Path) -> dict[str, BoundaryResults]:
    """Return the results by disease, which is the patient's name without its number.

    ``directory`` has ``index.csv``, ``lines.npz``, the images, and optionally a ``NAME-fluid`` mask for each.
    """
    rows_by_disease = defaultdict(list)
    for row in read_table(directory / "index.csv", ("path", "patient", "axial_um", "lateral_um")).rows.values():
        rows_by_disease[row["patient"].rstrip("0123456789-_")].append(row)
    with np.load(directory / "lines.npz") as archive:
        annotations = dict(archive)
    return {name: _evaluate_disease(network, directory, rows, annotations) for name, rows in rows_by_disease.items()}


def evaluate_lesion_masks(network: SegmentationNetwork, directory: Path) -> dict[str, OverlapResults]:
    """Return the overlap of "IRF", "SRF" and "PED" with the masks listed in ``directory``'s ``index.csv``."""
    pairs: dict[str, list[tuple[Mask, Mask]]] = defaultdict(list)
    for row in read_table(directory / "index.csv", ("path", "mask")).rows.values():
        maps = segment_volume(network, Volume(read_grayscale(directory / row["path"])[None]))
        with Image.open(directory / row["mask"]) as image:
            annotation = np.asarray(image)
        for name, kind in (("IRF", Fluid.INTRARETINAL), ("SRF", Fluid.SUBRETINAL)):
            pairs[name].append((_get_fluid_mask(maps, kind), annotation == kind))
        row_centers, (rpe, membrane) = np.arange(len(annotation))[:, None] + 0.5, maps.anatomy.boundaries[0, 2:]
        ped_mask = maps.ped_mask & (row_centers >= rpe) & (row_centers < membrane)
        pairs["PED"].append((ped_mask, np.isin(annotation, _PED_MASK_VALUES)))
    return {name: _compute_overlap(masks) for name, masks in pairs.items() if any(mask.any() for _, mask in masks)}


def evaluate_dry_bscans(network: SegmentationNetwork, paths: Sequence[Path]) -> FalseFluidResults:
    """Count the images in ``paths``, which show no fluid, in which fluid is reported."""
    all_maps = (segment_volume(network, Volume(read_grayscale(path)[None])) for path in paths)
    return FalseFluidResults(bscans=len(paths), with_fluid=sum(bool(maps.bscan_has_fluid.any()) for maps in all_maps))


def evaluate_vendor_thickness(eyes: Iterable[RetinalMaps]) -> ThicknessResults | None:
    """Compare the ETDRS fields with the scanner's own; ``None`` if no scan has those."""
    errors_um, eye_count = [], 0
    for maps in eyes:
        if vendor := maps.scan.vendor_thickness:
            center = vendor.centre or tuple((np.subtract(maps.geometry.shape, 1) / 2).tolist())
            measured = RetinalMaps(maps.anatomy, maps.scan, maps.included_mask, center).measurements.thickness_um
            eye_count += 1
            errors_um += [
                abs(measured_um - vendor_um)
                for name, vendor_um in vendor.sectors_um.items()
                if (measured_um := measured[name]) is not None
            ]
    if not errors_um:
        return None
    mean_error_um = float(np.mean(errors_um))
    return ThicknessResults(eyes=eye_count, fields=len(errors_um), mean_error_um=mean_error_um, worst_um=max(errors_um))


def _evaluate_disease(
    network: SegmentationNetwork, directory: Path, rows: list[dict[str, str]], annotations: dict[str, Floats]
) -> BoundaryResults:
    predicted_um, annotated_um, fluid_masks = [], [], []
    for row in rows:
        path, axial_um = directory / row["path"], float(row["axial_um"])
        volume = Volume(read_grayscale(path)[None], spacing=Spacing(axial_um, float(row["lateral_um"])))
        maps = segment_volume(network, volume)
        predicted_um.append(maps.anatomy.boundaries[0, list(_ANNOTATED_BOUNDARIES)] * axial_um)
        annotated_um.append(annotations[path.stem] * axial_um)
        if (mask_path := path.with_stem(f"{path.stem}-fluid")).exists():
            fluid_masks.append((_get_fluid_mask(maps, Fluid.INTRARETINAL), read_grayscale(mask_path) > 0))
    lines = {
        boundary.name: _compute_boundary_error(predicted, annotated)
        for boundary, predicted, annotated in zip(
            _ANNOTATED_BOUNDARIES, np.hstack(predicted_um), np.hstack(annotated_um), strict=True
        )
        if np.isfinite(annotated).any()
    }
    correlation, ratio = None, None
    if Boundary.RPE.name in lines:
        correlation, ratio = _compare_elevation_areas(np.array(predicted_um), np.array(annotated_um))
    dice = _compute_overlap(fluid_masks)["dice"] if any(mask.any() for _, mask in fluid_masks) else None
    return BoundaryResults(bscans=len(rows), lines=lines, fluid_dice=dice, drusen_r=correlation, drusen_ratio=ratio)


def _get_fluid_mask(maps: RetinalMaps, kind: Fluid) -> Mask:
    """Return the (row, column) fluid that is reported for a single B-scan."""
    return np.asarray((maps.anatomy.fluid[0] == kind) & (maps.fluid_height_um[kind] > 0))


def _compute_overlap(mask_pairs: Sequence[tuple[Mask, Mask]]) -> OverlapResults:
    """``mask_pairs`` has the predicted and the annotated mask of each B-scan."""
    counts = np.array([[mask.sum() for mask in (first, second, first & second)] for first, second in mask_pairs])
    predicted, annotated, intersection = counts.T
    return OverlapResults(
        dice=float(2 * intersection.sum() / (predicted.sum() + annotated.sum())),
        median_ratio=float(np.median(predicted[annotated > 0] / annotated[annotated > 0])),
        annotated=int(np.count_nonzero(annotated)),
        detected=int(np.count_nonzero(intersection)),
        false_positives=int(np.count_nonzero(predicted[annotated == 0])),
    )


def _compute_boundary_error(predicted_um: Floats, annotated_um: Floats) -> BoundaryError:
    errors_um = (predicted_um - annotated_um)[np.isfinite(annotated_um)]
    known_um = errors_um[np.isfinite(errors_um)]
    answered = len(known_um) / len(errors_um)
    return BoundaryError(error_um=float(np.abs(known_um).mean()), bias_um=float(known_um.mean()), answered=answered)


def _compare_elevation_areas(predicted_um: Floats, annotated_um: Floats) -> tuple[float, float]:
    """Return the correlation and the ratio of the per-B-scan areas, from (B-scan, boundary, column) depths."""
    heights_um = np.stack(
        [
            compute_lesion_height_um(compute_elevation_um(depths_um[:, 1], depths_um[:, 2], 1), connect_bscans=False)
            for depths_um in (predicted_um, annotated_um)
        ]
    )
    areas = np.asarray(heights_um.sum(axis=2, where=np.isfinite(heights_um).all(axis=0)))
    return float(np.corrcoef(areas)[0, 1]), float(areas[0].sum() / areas[1].sum())
