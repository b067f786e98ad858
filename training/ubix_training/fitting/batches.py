"""Training batches for the ensemble. Each is a pure function of the seed, the member and the step."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ubix_engine.anatomy.depth_estimation import estimate_depth_um
from ubix_engine.arrays import Floats, Ints, Mask
from ubix_engine.atomic_write import replace_atomically
from ubix_engine.inference import BScanInput
from ubix_engine.model.augmentation import PaperAugmentation
from ubix_engine.model.resampling import ASSUMED_DEPTH_UM
from ubix_engine.scan.volume import Volume
from ubix_engine.staging.fusion import LesionClass
from ubix_training.data.dataset import Dataset, LabelledScan
from ubix_training.data.synthetic_lesions import FOUR_CLASSES
from ubix_training.fitting.loss import UNLABELLED
from ubix_training.models.head import BagIndex
from ubix_training.recipe import Recipe
from ubix_training.synthesis.artifacts import PARTIAL_ARTIFACT_KINDS, TRAINING_ARTIFACTS
from ubix_training.synthesis.views import BandFactory, create_view

_AUGMENTATION_PROBABILITY, _SHADOW_PROBABILITY, _ZOOM_PROBABILITY = 0.85, 0.12, 0.12
_REAL_ATROPHY_WEIGHT = 0.4
_SYNTHETIC_WEIGHTS = {LesionClass.NONE: 0.12, LesionClass.DRUSEN: 0.3, LesionClass.ATROPHY: 0.3}


class TrainingBatch(NamedTuple):
    """The clean B-scans come first in ``bands``, then the corrupted ones."""

    bands: list[Tensor]  # stacks of (B-scan, 1, rows, columns) that run through the network together
    stage: Tensor  # (clean,), UNLABELLED inside a diseased volume
    other_disease: Tensor  # (clean,), likewise
    kind: Tensor  # (corrupted,)
    bags: BagIndex

    def to(self, device: torch.device) -> Self:
        def move_tensors(parts: Sequence[Tensor]) -> list[Tensor]:
            return [part.to(device, non_blocking=True) for part in parts]

        stage, other_disease, kind = move_tensors(self[1:4])
        return type(self)(move_tensors(self.bands), stage, other_disease, kind, BagIndex(*move_tensors(self.bags)))


class _BScanSource(NamedTuple):
    case_index: int  # within the batch
    case: LabelledScan
    volume: Volume
    bscan: int
    depth_um: float
    augmentation: PaperAugmentation | None = None

    @property
    def bscan_input(self) -> BScanInput:
        return BScanInput(self.volume, self.volume.pixels[self.bscan], self.depth_um)


class TrainingBatches(torch.utils.data.Dataset[TrainingBatch]):
    """Within a scanner, each label is sampled equally often. ``Recipe.scanner_balance`` weights the scanners."""

    def __init__(self, dataset: Dataset, recipe: Recipe, member: int, band_factory: BandFactory | None = None) -> None:
        self.dataset, self.recipe, self.member = dataset, recipe, member
        self._band_factory = band_factory or BandFactory(recipe.preprocessing)
        self._cases = dataset.get_split("train")
        groups = [(case.scanner, case.stage, case.other_disease, case.synthetic) for case in self._cases]
        group_sizes = Counter(groups)
        scanner_sizes = Counter(case.scanner for case in self._cases if not case.synthetic)
        weights = np.array([*map(self._get_sampling_weight, self._cases)]) / [group_sizes[group] for group in groups]
        weights *= [scanner_sizes[case.scanner] ** (1 - recipe.scanner_balance) for case in self._cases]
        self.probabilities = weights / weights.sum()

    def __getitem__(self, step: int) -> TrainingBatch:
        recipe = self.recipe
        rng = np.random.default_rng([recipe.seed, self.member, step])
        cases: list[LabelledScan] = []
        sources: list[_BScanSource] = []
        while len(sources) < recipe.batch:
            case = self._cases[rng.choice(len(self._cases), p=self.probabilities)]
            volume = self.dataset.sample_scan(case, rng)
            present, augmentation = np.flatnonzero(volume.present).tolist(), None
            depth_um = _get_depth_um(volume, self._band_factory)
            if recipe.augmentation == "paper":
                augmentation = PaperAugmentation.sample(rng)
                present = _shift_indices(present, augmentation.bscan_shift)
            stride = -(-len(present) // recipe.bscans_per_volume)
            chosen = present[rng.integers(stride) :: stride]
            sources += [_BScanSource(len(cases), case, volume, index, depth_um, augmentation) for index in chosen]
            cases.append(case)

        copies = recipe.corrupted if recipe.artifacts else 0
        kinds = (step * copies + np.arange(copies)) % max(1, len(recipe.artifacts))
        corrupted_sources = [sources[i] for i in rng.integers(len(sources), size=copies)]
        bands = [self._create_band(source, None, rng) for source in sources]
        bands += [
            self._create_band(s, recipe.artifacts[kind], rng) for s, kind in zip(corrupted_sources, kinds, strict=True)
        ]
        stages: Ints = np.array([case.stage for case in cases])
        bags, stages = (
            sample_bags(stages, recipe.bags, rng) if recipe.bags else (np.eye(len(cases), dtype=bool), stages)
        )
        return _collate_batch(sources, bands, kinds, bags, stages, recipe)

    def _get_sampling_weight(self, case: LabelledScan) -> float:
        if case.synthetic:
            return _SYNTHETIC_WEIGHTS[LesionClass(case.stage)]
        if self.dataset.scale == FOUR_CLASSES and case.stage == LesionClass.ATROPHY:
            return _REAL_ATROPHY_WEIGHT
        return self.recipe.healthy_weight if case.healthy else 1.0

    def _create_band(self, source: _BScanSource, artifact_kind: str | None, rng: Generator) -> Floats:
        """A shadow is an artifact while it is in the band. Once it is blanked, the rest is to be staged."""
        augmentation, band = source.augmentation, None
        augmented = not augmentation and rng.random() < _AUGMENTATION_PROBABILITY
        if not artifact_kind and self.recipe.preprocessing.is_flat:
            band = self._sample_partial_band(source, augmented, rng)
        if band is None:
            corruption = TRAINING_ARTIFACTS[artifact_kind] if artifact_kind else None
            view = create_view(
                source.bscan_input, rng, healthy=source.case.healthy, augmented=augmented, corruption=corruption
            )
            blank_artifacts = not artifact_kind or (artifact_kind not in PARTIAL_ARTIFACT_KINDS and rng.random() < 0.6)
            band = self._band_factory.create_band(view, blank_artifacts)
        return augmentation(band) if augmentation else band

    def _sample_partial_band(self, source: _BScanSource, augmented: bool, rng: Generator) -> Floats | None:
        """Return None, or sometimes the band of a shadowed B-scan, or of a central crop at full width."""
        bscan_input, healthy, corruption = source.bscan_input, source.case.healthy, None
        if (choice := rng.random()) < _SHADOW_PROBABILITY:
            corruption = TRAINING_ARTIFACTS[rng.choice(PARTIAL_ARTIFACT_KINDS)]
        elif choice < _SHADOW_PROBABILITY + _ZOOM_PROBABILITY:
            column_count = bscan_input.pixels.shape[1]
            left, right = (column_count * rng.uniform(0.12, 0.28, 2)).astype(np.intp)
            bscan_input = bscan_input._replace(pixels=bscan_input.pixels[:, left : column_count - right])
        else:
            return None
        view = create_view(bscan_input, rng, healthy=healthy, augmented=augmented, corruption=corruption)
        return self._band_factory.create_partial_band(view, healthy, shadowed=corruption is not None)


class CachedBatches(torch.utils.data.Dataset[TrainingBatch]):
    """The first ``shared_batches`` of ``source``, cached in ``directory``.

    Each member takes them in its own order, and every second pass is mirrored.
    """

    def __init__(self, source: TrainingBatches, member: int, directory: Path) -> None:
        self._source, self._directory = source, directory
        self._order = np.random.default_rng([source.recipe.seed, member]).permutation(source.recipe.shared_batches)

    def __getitem__(self, step: int) -> TrainingBatch:
        epoch, position = divmod(step, len(self._order))
        batch = self._load_batch(int(self._order[position]))
        return batch._replace(bands=[stack.flip(-1) for stack in batch.bands]) if epoch % 2 else batch

    def _load_batch(self, index: int) -> TrainingBatch:
        path = self._directory / f"{index}.pt"
        if path.exists():
            *parts, bags = torch.load(path, weights_only=True)
            return TrainingBatch._make([*parts, BagIndex(*bags)])
        batch = self._source[index]
        self._directory.mkdir(parents=True, exist_ok=True)
        with replace_atomically(path) as temporary_path:
            torch.save([*batch[:-1], list(batch.bags)], temporary_path)
        return batch


def iterate_validation_batches(
    dataset: Dataset, cases: list[LabelledScan], recipe: Recipe, band_factory: BandFactory
) -> Iterator[TrainingBatch]:
    """Yield ``cases`` in order and without augmentation, each as one bag of all its B-scans."""
    sources: list[_BScanSource] = []
    stages: list[int] = []
    for index, case in enumerate(cases, 1):
        volume = dataset.read_scan(case)
        present = np.flatnonzero(volume.present).tolist()
        depth_um = estimate_depth_um(volume, band_factory.segmentation_network)
        sources += [_BScanSource(len(stages), case, volume, index, depth_um) for index in present]
        stages.append(case.stage)
        if len(sources) >= recipe.batch or index == len(cases):
            bands = [band_factory.create_band(source.bscan_input) for source in sources]
            yield _collate_batch(
                sources, bands, np.arange(0), np.eye(len(stages), dtype=bool), np.array(stages), recipe
            )
            sources, stages = [], []


def sample_bags(stages: Ints, count: int, rng: Generator) -> tuple[Mask, Ints]:
    """Return the membership (bag, case) of ``count`` bags, and each bag's stage.

    A bag has one to three cases of its stage, among a random subset of the milder ones in ``stages``.
    """
    targets = rng.choice(np.unique(stages), count)
    bags = np.zeros((count, len(stages)), bool)
    for bag, target in zip(bags, targets, strict=True):
        bag |= (stages < max(int(target), 1)) & (rng.random(len(stages)) < rng.random())
        bag[rng.choice(np.flatnonzero(stages == target), rng.integers(1, 4))] = True
    return bags, targets


def _get_depth_um(volume: Volume, band_factory: BandFactory) -> float:
    """A single B-scan's depth is assumed: estimating it is slow, and the augmentation varies it by more."""
    if not volume.spacing.axial and len(volume) == 1:
        return ASSUMED_DEPTH_UM
    return estimate_depth_um(volume, band_factory.segmentation_network)


def _shift_indices(bscans: list[int], shift: int) -> list[int]:
    """Drop ``shift`` B-scans from one end, unless the volume is too short."""
    return bscans if len(bscans) <= 4 * abs(shift) else bscans[max(shift, 0) : len(bscans) + min(shift, 0)]


def _collate_batch(
    sources: list[_BScanSource], bands: list[Floats], kinds: Ints, bags: Mask, stages: Ints, recipe: Recipe
) -> TrainingBatch:
    def get_stack_key(index: int) -> tuple[object, ...]:
        """B-scans of one size run together, unless the network must see each volume by itself."""
        separate = recipe.volumetric or (recipe.norm == "volume" and len(sources[index].volume) > 1)
        return bands[index].shape, sources[index].case_index if separate else None

    def get_labels(source: _BScanSource) -> tuple[int, int]:
        known = source.case.healthy or len(source.volume) == 1
        return (source.case.stage, source.case.other_disease) if known else (UNLABELLED, UNLABELLED)

    stacks = [np.stack([bands[index] for index in run]) for _, run in groupby(range(len(bands)), get_stack_key)]
    stage, other_disease = torch.tensor([*map(get_labels, sources)], dtype=torch.int64).T
    membership = torch.from_numpy(bags[:, [source.case_index for source in sources]])
    return TrainingBatch(
        [torch.from_numpy(each[:, None]).half() for each in stacks],
        stage,
        other_disease,
        torch.from_numpy(kinds),
        BagIndex.from_membership(membership, torch.from_numpy(stages)),
    )
