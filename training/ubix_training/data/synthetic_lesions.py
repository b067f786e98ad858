"""Adds an atrophy class, and simulated atrophy and small drusen, to B-scans that are labelled on three stages."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from ubix_engine.model.bundle import CLASSES, GradingScale
from ubix_engine.scan.volume import Volume
from ubix_engine.staging.fusion import LesionClass
from ubix_training.data.dataset import Dataset, LabelledScan
from ubix_training.data.layouts import get_kermany_path
from ubix_training.data.segmentation_labels import LabelEntry, SegmentationLabels
from ubix_training.synthesis import lesions
from ubix_training.synthesis.canvas import to_pixels

FOUR_CLASSES = GradingScale(
    "Classes", CLASSES, neovascular=(LesionClass.NEOVASCULAR.value,), atrophic=(LesionClass.ATROPHY.value,)
)
_CLASS_OF_STAGE = (LesionClass.NONE, LesionClass.DRUSEN, LesionClass.NEOVASCULAR)
_MIN_ATROPHY_COLUMNS = 22
_VALIDATION_STRIDE = 4  # every nth validation B-scan gets a synthetic copy


@dataclass(frozen=True)
class SyntheticLesionDataset(Dataset):
    """Its synthetic scans are copies of segmented B-scans, which gain a lesion or a bright choroid when read."""

    labels: SegmentationLabels
    entries: dict[str, LabelEntry]

    def read_scan(self, case: LabelledScan) -> Volume:
        return self.sample_scan(case, np.random.default_rng(list(case.path.encode())))

    def sample_scan(self, case: LabelledScan, rng: Generator) -> Volume:
        if not case.synthetic:
            return super().read_scan(case)
        bscan = self.labels.read_bscan(entry := self.entries[case.path])
        if case.stage == LesionClass.DRUSEN and entry.label == "normal":
            lesions.add_small_drusen(bscan, rng)
        elif case.stage != LesionClass.ATROPHY:
            lesions.add_bright_choroid(bscan, rng)
        else:
            if rng.random() < 0.3:
                lesions.add_drusen(bscan, rng)
            lesions.add_atrophy(bscan, rng, _MIN_ATROPHY_COLUMNS)
        return Volume(to_pixels(bscan.image)[None])


def add_atrophy_class(dataset: Dataset, labels: SegmentationLabels) -> SyntheticLesionDataset:
    """Relabel three-stage ``dataset`` with :data:`FOUR_CLASSES`, and add synthetic copies of its dry B-scans.

    A B-scan that ``labels`` marks as atrophy without neovascular signs gets that class, whatever its stage.
    """
    prefix = f"{dataset.directory.resolve().name}/"
    entries = {entry.path.removeprefix(prefix): entry for entry in labels.entries if entry.path.startswith(prefix)}
    if labels.kermany_directory:
        kermany_entries = (entry for entry in labels.entries if entry.layers_index is None)
        entries |= {get_kermany_path(labels.kermany_directory, entry.path): entry for entry in kermany_entries}
    cases, copies = [], []
    for index, case in enumerate(dataset.cases):
        entry = entries.get(case.path)
        pure = entry and entry.atrophy and entry.atrophy.is_pure
        cases.append(case := replace(case, stage=int(LesionClass.ATROPHY if pure else _CLASS_OF_STAGE[case.stage])))
        eligible = case.split == "train" or (case.split == "val" and index % _VALIDATION_STRIDE == 0)
        dry = case.stage <= LesionClass.DRUSEN and not case.other_disease
        layers_index = entry.layers_index if entry else None
        if eligible and dry and layers_index is not None and lesions.supports_synthesis(labels.confident[layers_index]):
            copies.append(replace(case, stage=int(LesionClass.ATROPHY), synthetic=True))
            if case.split == "train":
                copies += [
                    replace(case, stage=stage, synthetic=True) for stage in {case.stage, LesionClass.DRUSEN.value}
                ]
    return SyntheticLesionDataset(
        dataset.directory, FOUR_CLASSES, (*cases, *copies), labels, entries, kermany_directory=dataset.kermany_directory
    )
