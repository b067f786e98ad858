"""Training batches for the segmentation network. Each is a pure function of the seed and the step."""

from collections import Counter
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from ubix_engine.anatomy.depth_estimation import compute_depth_correction
from ubix_engine.anatomy.layers import Boundary, Fluid
from ubix_engine.anatomy.segmentation import COLUMN_STRIDE
from ubix_engine.arrays import Floats, Ints
from ubix_engine.model.resampling import ASSUMED_DEPTH_UM, DEFAULT_COLUMNS, ResampledBScan
from ubix_training.data.segmentation_labels import LabelEntry, SegmentationLabels
from ubix_training.synthesis import lesions
from ubix_training.synthesis.augment import add_shadow, augment_appearance
from ubix_training.synthesis.canvas import HEIGHT, WIDTH, estimate_levels, sample_log_uniform, to_pixels
from ubix_training.synthesis.labelled_bscan import LabelledBScan
from ubix_training.synthesis.warp import Warp

INPUT_ROWS = 256
_GROUP_WEIGHTS = {
    "normal": 0.14,
    "drusen": 0.24,
    "exudative": 0.08,
    "outlined": 0.07,
    "atrophy": 0.08,
    "atrophy look-alike": 0.015,
    "subretinal fluid": 0.19,
    "intraretinal fluid": 0.11,
    "exudative without boundaries": 0.035,
    "dry without boundaries": 0.04,
}
_SIMULATOR_WEIGHTS = {
    (lesions.add_atrophy,): 0.1,
    (lesions.add_drusen, lesions.add_atrophy): 0.05,
    (lesions.add_ez_loss,): 0.09,
    (lesions.add_drusen, lesions.add_ez_loss): 0.04,
    (lesions.add_bright_choroid,): 0.06,
    (lesions.add_drusen,): 0.17,
    (lesions.add_cuticular_drusen,): 0.16,
    (lesions.add_cysts,): 0.1,
    (lesions.add_ped,): 0.14,
    (lesions.add_subretinal_fluid,): 0.05,
    (lesions.add_ped, lesions.add_subretinal_fluid): 0.04,
}
_LESION_PROBABILITY, _HYALOID_PROBABILITY, _SHADOW_PROBABILITY, _ZOOM_PROBABILITY = 0.55, 0.25, 0.1, 0.2
_STEEP_PROBABILITY, _STEEP_SHAPE_SD = 0.45, 50.0  # a 10° tilt or a 500 µm bowl is about 85 canvas rows
_MAX_ZOOM_CROP = 0.58  # of the width: a 3 mm field of unknown width fills the input as a 7 mm one does


class SegmentationBatch(NamedTuple):
    """Row coordinates are measured from the top edge of ``pixels``."""

    pixels: Tensor  # (N, row, column), uint8
    levels: Tensor  # (N, 2): background and contrast
    clean_pixels: Tensor  # the same geometry without the appearance augmentation, for pseudo-labelling
    clean_levels: Tensor
    boundaries: Tensor  # (N, boundary, column / 2)
    confident: Tensor  # of the same shape
    in_image: Tensor  # (N, 2): the first and last row coordinates of the B-scan
    light: Tensor  # (N, column / 2): the fraction of the signal that a simulated shadow leaves
    fluid: Tensor  # (N, row, column)
    lesions: Tensor  # (N, 2, column / 4): atrophy and ellipsoid zone loss
    lesion_weights: Tensor

    def to(self, device: torch.device) -> Self:
        return type(self)(*(tensor.to(device, non_blocking=True) for tensor in self))


class SegmentationBatches(torch.utils.data.Dataset[SegmentationBatch]):
    """Each kind of label has a fixed fraction of the samples, in which a patient with many B-scans is down-weighted."""

    def __init__(self, labels: SegmentationLabels, batch_size: int, seed: int) -> None:
        self.labels, self.batch_size, self.seed = labels, batch_size, seed
        self._entries = labels.get_split("train")
        self._groups = np.array([_get_group(labels, entry) for entry in self._entries])
        keys = [(group, entry.patient) for group, entry in zip(self._groups, self._entries, strict=True)]
        bscan_counts = Counter(keys)
        weights = np.array([bscan_counts[key] ** -0.5 for key in keys])
        for group in set(self._groups):
            weights[self._groups == group] *= _GROUP_WEIGHTS[group] / weights[self._groups == group].sum()
        self._probabilities = weights / weights.sum()

    def __getitem__(self, step: int) -> SegmentationBatch:
        rng = np.random.default_rng([self.seed, step])
        indices = rng.choice(len(self._entries), self.batch_size, p=self._probabilities)
        samples = [self._create_sample(self._entries[index], self._groups[index], rng) for index in indices]
        return SegmentationBatch(*(torch.from_numpy(np.stack(arrays)) for arrays in zip(*samples, strict=True)))

    def _create_sample(self, entry: LabelEntry, group: str, rng: Generator) -> tuple[NDArray[Any], ...]:
        """Return the fields of :class:`SegmentationBatch` for one augmented B-scan."""
        bscan = self.labels.read_bscan(entry)
        depth_factor = sample_log_uniform(rng, *((0.85, 1.18) if rng.random() < 0.65 else (0.68, 1.45)))
        axial_um = _estimate_axial_um(bscan, entry) * depth_factor
        # The B-scans with outlines are cropped in depth, and lack the choroid that the simulators need.
        can_simulate = group in ("normal", "drusen") and not entry.mask and lesions.supports_synthesis(bscan.confident)
        if has_lesion := can_simulate and rng.random() < _LESION_PROBABILITY:
            simulators = list(_SIMULATOR_WEIGHTS)[rng.choice(len(_SIMULATOR_WEIGHTS), p=[*_SIMULATOR_WEIGHTS.values()])]
            for add_lesion in simulators:
                add_lesion(bscan, rng)
        if bscan.confident[Boundary.ILM].mean() > 0.9 and rng.random() < _HYALOID_PROBABILITY:
            lesions.add_posterior_hyaloid(bscan, rng)
        limits = {"max_crop": _MAX_ZOOM_CROP} if rng.random() < _ZOOM_PROBABILITY else {}
        limits |= {"shape_sd": _STEEP_SHAPE_SD} if rng.random() < _STEEP_PROBABILITY else {}
        bscan = bscan.apply_warp(Warp.sample(bscan.image, rng, entry.label == "normal" and not has_lesion, **limits))

        image = bscan.image
        light: Floats = np.ones(WIDTH, np.float32)
        if rng.random() < _SHADOW_PROBABILITY:
            image, light = add_shadow(image, rng)
        image = augment_appearance(image, rng) if rng.random() < 0.85 else image
        views = [ResampledBScan.from_bscan(to_pixels(each), axial_um) for each in (image, bscan.image)]
        scale = len(views[0].pixels) / HEIGHT
        top = round(estimate_levels(bscan.image)[2] * scale - INPUT_ROWS * rng.uniform(0.3, 0.7))
        inputs = [array for view in views for array in (view.get_rows(range(top, top + INPUT_ROWS)), view.levels)]
        return *inputs, *_resample_labels(bscan, light, scale, top)


def _get_group(labels: SegmentationLabels, entry: LabelEntry) -> str:
    """Return the B-scan's key in ``_GROUP_WEIGHTS``."""
    if entry.atrophy:
        return "atrophy" if entry.atrophy.spans else "atrophy look-alike"
    if entry.is_dry:
        return "dry without boundaries" if entry.layers_index is None else entry.label
    if entry.mask:
        return "outlined"
    fluid = labels.read_fluid_mask(entry)
    for kind, group in ((Fluid.SUBRETINAL, "subretinal fluid"), (Fluid.INTRARETINAL, "intraretinal fluid")):
        if fluid is not None and (fluid == kind).any():
            return group
    return "exudative without boundaries" if entry.layers_index is None else "exudative"


def _estimate_axial_um(bscan: LabelledBScan, entry: LabelEntry) -> float:
    """Spectralis images span the assumed depth. Others were cropped, and are scaled by their retinal thickness."""
    assumed_um = ASSUMED_DEPTH_UM / HEIGHT
    thickness = bscan.boundaries[Boundary.BM] - bscan.boundaries[Boundary.ILM]
    thickness = thickness[bscan.confident[Boundary.BM] & bscan.confident[Boundary.ILM]]
    if entry.scanner == "Spectralis" or len(thickness) < WIDTH / 4:
        return assumed_um
    return assumed_um * float(np.clip(compute_depth_correction(thickness * assumed_um), 0.5, 1.5))


def _resample_labels(bscan: LabelledBScan, light: Floats, scale: float, top: int) -> tuple[NDArray[Any], ...]:
    """Move the labels to the input, which has ``scale`` rows for a canvas row and starts at its own row ``top``."""
    centres = _get_column_centres(COLUMN_STRIDE)
    boundaries = np.array([np.interp(centres, np.arange(WIDTH) + 0.5, rows) for rows in bscan.boundaries])
    rows = np.clip((top + np.arange(INPUT_ROWS) + 0.5) / scale, 0, HEIGHT - 1).astype(np.intp)
    column_labels = (bscan.atrophy, bscan.ez_loss)
    return (
        (boundaries * scale - top).astype(np.float32),
        bscan.confident[:, _get_nearest_columns(COLUMN_STRIDE)],
        np.clip([-top, HEIGHT * scale - top], 0, INPUT_ROWS).astype(np.float32),
        light[_get_nearest_columns(COLUMN_STRIDE)],
        bscan.fluid[rows][:, _get_nearest_columns(1)],
        np.array([labels.mask for labels in column_labels])[:, _get_nearest_columns(2 * COLUMN_STRIDE)],
        np.array([labels.weight for labels in column_labels])[:, _get_nearest_columns(2 * COLUMN_STRIDE)],
    )


def _get_column_centres(stride: int) -> Floats:
    """Return the canvas coordinate of each output column, for an output of this ``stride``."""
    return (np.arange(DEFAULT_COLUMNS // stride) + 0.5) * stride * WIDTH / DEFAULT_COLUMNS


def _get_nearest_columns(stride: int) -> Ints:
    return _get_column_centres(stride).astype(np.intp)
