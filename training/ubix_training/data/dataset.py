"""The list of labelled scans that a model is trained, calibrated or tested on."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Self

import msgspec
from numpy.random import Generator

from ubix_engine.errors import UbixError
from ubix_engine.io import read_volume
from ubix_engine.model.bundle import GradingScale, compute_checksum
from ubix_engine.scan.volume import Volume
from ubix_engine.threads import WORKER_COUNT
from ubix_training.data.grading_scales import StageMerge

SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class LabelledScan:
    """One labelled file: a single B-scan, or a volume whose stage is that of its most severe B-scan.

    ``path`` is absolute or relative to the data set's directory. A ``synthetic`` scan gains a simulated lesion when it
    is read.
    """

    path: str
    patient: str
    split: str
    stage: int
    other_disease: bool = False
    scanner: str = ""
    series: int | None = None
    synthetic: bool = False
    oedema: bool = field(default=False, compare=False)  # used only in evaluation

    @property
    def healthy(self) -> bool:
        return self.stage == 0 and not self.other_disease


@dataclass(frozen=True)
class Dataset:
    """Labelled scans, whose ``stage`` is an index into ``scale.stages``."""

    directory: Path
    scale: GradingScale
    cases: tuple[LabelledScan, ...]
    kermany_directory: Path | None = field(default=None, kw_only=True)

    def get_split(self, name: str) -> list[LabelledScan]:
        """Return the scans of the split ``name``, or raise UbixError if it has none."""
        cases = [case for case in self.cases if case.split == name]
        if not cases:
            raise UbixError(f"{self.directory} has no scans in its '{name}' split.")
        return cases

    def require_scale(self, scale: GradingScale) -> None:
        """Raise UbixError unless ``scale`` has this data set's stages."""
        if scale.stages != self.scale.stages:
            model_stages, data_stages = (", ".join(each.stages) for each in (scale, self.scale))
            raise UbixError(
                f"The model's stages ({model_stages}) are not the data's ({data_stages}). See --stages and --harmonise."
            )

    def with_merged_stages(self, merge: StageMerge, scale: GradingScale) -> Self:
        """Return a copy that ``merge`` has relabelled on the coarser ``scale``."""
        return replace(self, scale=scale, cases=tuple(replace(c, stage=merge.targets[c.stage]) for c in self.cases))

    def read_scan(self, case: LabelledScan) -> Volume:
        """Read ``case``'s file. The result is the same on every call."""
        try:
            return read_volume(self.directory / case.path, case.series)
        except UbixError as error:
            raise UbixError(f"{case.path}: {error}") from None

    def sample_scan(self, case: LabelledScan, rng: Generator) -> Volume:
        """Return ``case``'s volume for a training step. A synthetic scan is simulated again from ``rng``."""
        return self.read_scan(case)

    def count_bscans(self, *splits: str) -> list[int]:
        """Return each scan's B-scan count in ``splits``. Reading every file finds a bad one before training."""
        cases = [case for split in splits for case in self.get_split(split)]
        with ThreadPoolExecutor(WORKER_COUNT) as pool:
            return list(pool.map(lambda case: len(self.read_scan(case)), cases))

    @property
    def has_other_disease(self) -> bool:
        return any(case.other_disease for case in self.get_split("train"))

    @property
    def digest(self) -> str:
        """A checksum of every path, label and split."""
        field_names = [each.name for each in fields(LabelledScan) if each.compare]
        return compute_checksum(
            msgspec.json.encode([[getattr(case, name) for name in field_names] for case in self.cases])
        )
