"""The experiments of de Vente et al. (2024) on public B-scans: train on one scanner, and test on another."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ubix_engine import Ensemble, Settings, UbixError, Volume
from ubix_engine.model.bundle import compute_checksum
from ubix_engine.model.preprocessing import Preprocessing
from ubix_training.build import build_bundle
from ubix_training.calibration.bag_assembly import assemble_bag, corrupt_bag, draw_cases
from ubix_training.calibration.scored_split import ORIGINAL_VIEW, ViewSpec
from ubix_training.data.dataset import Dataset, LabelledScan
from ubix_training.evaluation.model_under_test import ModelUnderTest
from ubix_training.fitting.ensemble_member import compute_run_hash, fit_member
from ubix_training.metrics import compute_auc
from ubix_training.recipe import Recipe
from ubix_training.reproduce.jobs import JobResult, run_jobs
from ubix_training.synthesis.artifacts import PAPER_ARTIFACTS
from ubix_training.synthesis.canvas import to_canvas, to_pixels

TRAINING_SCANNER, TEST_SCANNER = "Spectralis", "Optovue"
BAG_COUNT, BAG_SIZE, TRAINING_BAG_SIZE = 300, 25, 12
MIL = "mil"
_TEST_BSCANS = 600


@dataclass(frozen=True)
class AssembledVolumeDataset(Dataset):
    """Each training B-scan is read as a volume: itself, one to three more of its stage, and healthy ones."""

    def read_scan(self, case: LabelledScan) -> Volume:
        read = super().read_scan
        if case.split != "train":
            return read(case)
        rng, cases = np.random.default_rng(list(case.path.encode())), self.get_split("train")
        same_stage_count, stages = int(rng.integers(1, 4)), np.array([each.stage for each in cases])
        requested_stages = [case.stage] * same_stage_count + [0] * (TRAINING_BAG_SIZE - 1 - same_stage_count)
        chosen = [case, *(cases[rng.choice(np.flatnonzero(stages == stage))] for stage in requested_stages)]
        return Volume(rng.permutation([to_pixels(to_canvas(read(each).pixels[0])) for each in chosen]))


def create_variants(steps: int) -> dict[str, Recipe]:
    """Return the recipes by name: the paper's method on the small backbone at half the pixels, ours, and MIREL."""
    small = Preprocessing(row_um=11.1, rows=112, columns=224)
    ramp = max(1, steps // 10)
    base_recipe = Recipe(pooling="max", members=1, preprocessing=small, steps=steps, ramp=ramp, calibration_bags=120)
    create_variant = partial(
        msgspec.structs.replace,
        base_recipe,
        augmentation="paper",
        batch=3 * TRAINING_BAG_SIZE,
        bags=0,
        bscan_labels=False,
        artifacts=(),
        healthy_weight=1.0,
        learning_rate=2e-4,
        distribution_dropout=0.0,
    )
    poolings = ("mean", "attention", "distribution", "distribution_attention", "transmil")
    return {
        "ensemble": create_variant(members=5),
        "unstressed": create_variant(members=5, calibration="paper"),
        "single": create_variant(),
        "augmentation": create_variant(technique="augmentation"),
        "dropout": create_variant(technique="dropout", dropout=0.1),
        **{pooling: create_variant(pooling=pooling) for pooling in poolings},
        "volume": create_variant(norm="volume"),
        "instance": create_variant(norm="instance"),
        "default": base_recipe,
        "mirel": msgspec.structs.replace(base_recipe, loss="mirel", artifacts=()),
    }


def get_method_name(settings: Settings | None) -> str:
    """Return the results key for UBIX with ``settings``, or for plain MIL with None."""
    return f"{settings.mode} {settings.measure}" if settings else MIL


def evaluate_variants(
    dataset: Dataset, work_directory: Path, steps: int, workers: int
) -> tuple[dict[str, JobResult], float]:
    """Train and test every variant. Return each one's results, and the total CPU time in seconds."""
    single, target_dataset = _split_by_scanner(dataset)
    fits, tests = {}, {}
    for name, recipe in create_variants(steps).items():
        source_dataset = (
            single if recipe.bscan_labels else AssembledVolumeDataset(single.directory, single.scale, single.cases)
        )
        directory = work_directory / compute_run_hash(source_dataset, recipe)[:10]
        for index in range(recipe.members):
            fits[f"member {index + 1} of {directory.name}"] = partial(
                _fit_variant, source_dataset, recipe, index, directory
            )
        key = compute_checksum(msgspec.json.encode([recipe, dataset.digest]))[:10]
        tests[name, f"{name} {key}"] = partial(_test_variant, source_dataset, target_dataset, recipe, directory)
    trained = run_jobs(fits, work_directory, workers)
    tested = run_jobs({key: job for (_, key), job in tests.items()}, work_directory, workers)
    seconds = sum(result["seconds"] for result in (trained | tested).values())
    return {name: tested[key] for name, key in tests}, seconds


def _split_by_scanner(dataset: Dataset) -> tuple[Dataset, Dataset]:
    """Return each scanner's data without other diseases. All of the second scanner's is in the test split."""
    source_dataset, target_dataset = (
        [c for c in dataset.cases if c.scanner == name and not c.other_disease]
        for name in (TRAINING_SCANNER, TEST_SCANNER)
    )
    if not source_dataset or not target_dataset:
        raise UbixError(
            f"This needs B-scans whose scanner is {TRAINING_SCANNER}, and others whose scanner is {TEST_SCANNER}."
        )
    return replace(dataset, cases=tuple(source_dataset)), replace(
        dataset, cases=tuple(replace(c, split="test") for c in target_dataset)
    )


def _fit_variant(dataset: Dataset, recipe: Recipe, index: int, directory: Path) -> JobResult:
    fit_member(dataset, recipe, index, directory)
    return {}


def _test_variant(source_dataset: Dataset, target_dataset: Dataset, recipe: Recipe, directory: Path) -> JobResult:
    """The bags depend only on the data, so every variant is tested on the same ones."""
    candidate = ModelUnderTest(Ensemble(build_bundle(source_dataset, recipe, directory)))
    modes: list[Any] = ["hard", "soft"] if candidate.model.allows_soft else ["hard"]
    choices = [None, *(Settings(each, mode) for each in candidate.model.measures for mode in modes)]
    conditions = {}
    for scanner, dataset, kinds in (
        (TRAINING_SCANNER, source_dataset, {}),
        (TEST_SCANNER, target_dataset, PAPER_ARTIFACTS),
    ):
        views = {ORIGINAL_VIEW: ViewSpec()} | {
            kind: ViewSpec(corruptions=[corruption]) for kind, corruption in kinds.items()
        }
        split, rng = candidate.score_test_split(dataset, views, _TEST_BSCANS), np.random.default_rng(0)
        cases = draw_cases(split, BAG_COUNT, rng)
        clean = [assemble_bag(split, case, BAG_SIZE, [ORIGINAL_VIEW], rng, wide=True) for case in cases]
        for view in views:
            bags, corrupted_masks = zip(*(corrupt_bag(split, bag, view, rng) for bag in clean), strict=True)
            analyses = [candidate.analyze_bag(split, bag) for bag in bags]
            values = {
                m: np.concatenate([a.outputs.scores.compute_uncertainty(m) for a in analyses])
                for m in candidate.model.measures
            }
            conditions[scanner if view == ORIGINAL_VIEW else view] = {
                "truth": [split.cases[case].stage for case in cases],
                "patient": np.unique([split.cases[case].patient for case in cases], return_inverse=True)[1].tolist(),
                "stages": {
                    get_method_name(each): candidate.predict_stages(analyses, each).tolist() for each in choices
                },
                "auc": {
                    m.value: compute_auc(np.concatenate(corrupted_masks), each)
                    for m, each in values.items()
                    if view != ORIGINAL_VIEW
                },
            }
    return {"conditions": conditions}
