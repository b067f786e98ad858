"""The commands of ``ubix-train``. ``run_NAME`` implements the command NAME."""

import os
import shutil
import statistics
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from ubix_engine import Ensemble, UbixError
from ubix_engine.atomic_write import replace_atomically
from ubix_engine.model.bundle import CIRCL, MANIFEST_FILE, SEGMENTATION_GRAPH, THREE_STAGES, Bundle, GradingScale
from ubix_engine.threads import WORKER_COUNT
from ubix_training import build, checkpoint_import
from ubix_training.data.dataset import SPLITS, Dataset
from ubix_training.data.grading_scales import CIRCL_TO_THREE, StageMerge, declare_stage_meanings, parse_scale
from ubix_training.data.layouts import add_kermany, load_dataset
from ubix_training.data.segmentation_labels import SegmentationLabels
from ubix_training.evaluation import evaluate as evaluating
from ubix_training.evaluation.baseline import evaluate_baseline
from ubix_training.evaluation.markdown import format_estimate
from ubix_training.evaluation.model_under_test import ModelUnderTest
from ubix_training.fitting import distributed
from ubix_training.fitting.ensemble_member import BATCH_CACHE_DIRECTORY, fit_member, get_checkpoint_path
from ubix_training.fitting.segmentation import fit_segmentation
from ubix_training.models.export import export_segmentation
from ubix_training.recipe import Recipe, load_recipe
from ubix_training.reproduce.mirel_report import reproduce_mirel
from ubix_training.reproduce.ubix_report import reproduce_ubix

_CHECKPOINTS = "checkpoints"


def run_build(arguments: Namespace) -> None:
    dataset, recipe = _load_dataset_and_recipe(arguments)
    if recipe.volumetric:
        raise UbixError("The 3D network gives no B-scan scores, so it makes no bundle. Use ubix-train baseline.")
    _fit_members(dataset, recipe, range(recipe.members), arguments)
    if not distributed.is_main_process():
        return
    checkpoint_directory = arguments.out / _CHECKPOINTS
    bundle = build.build_bundle(dataset, recipe, checkpoint_directory, _read_segmentation_graph(arguments))
    _save_bundle(bundle, arguments.out)
    shutil.rmtree(checkpoint_directory / BATCH_CACHE_DIRECTORY, ignore_errors=True)
    if not arguments.keep_checkpoints:
        for index in range(recipe.members):
            get_checkpoint_path(checkpoint_directory, index).unlink()
        with suppress(OSError):
            checkpoint_directory.rmdir()


def run_anatomy(arguments: Namespace) -> None:
    if (arguments.out / MANIFEST_FILE).exists():
        raise UbixError(
            f"{arguments.out} is a bundle, whose checksums cover its {SEGMENTATION_GRAPH}. "
            "Choose another --out, then add the network to the bundle with calibrate --anatomy."
        )
    labels, path = SegmentationLabels.load(arguments.data, arguments.kermany), arguments.out / SEGMENTATION_GRAPH
    initial_graph = arguments.fine_tune and Bundle.load(arguments.fine_tune).segmentation_graph
    network = fit_segmentation(
        labels, arguments.steps, arguments.batch, arguments.seed, arguments.out / _CHECKPOINTS, initial_graph
    )
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(export_segmentation(network))
    print(f"Wrote the segmentation network to {path}")


def run_fit(arguments: Namespace) -> None:
    dataset, recipe = _load_dataset_and_recipe(arguments)
    if not all(1 <= member <= recipe.members for member in arguments.member):
        raise UbixError(f"--member must be from 1 to {recipe.members} for this recipe.")
    _fit_members(dataset, recipe, [member - 1 for member in arguments.member], arguments)


def run_calibrate(arguments: Namespace) -> None:
    bundle = Bundle.load(arguments.model)
    scale = declare_stage_meanings(bundle.manifest.scale, arguments.neovascular, arguments.atrophic)
    bundle = replace(bundle, manifest=replace(bundle.manifest, scale=scale))
    if arguments.anatomy:
        bundle = replace(bundle, segmentation_graph=arguments.anatomy.read_bytes())
    dataset, merge = _load_evaluation_dataset(arguments, scale)
    if merge:
        raise UbixError("A model cannot be calibrated on grades that are coarser than its own stages.")
    _save_bundle(build.recalibrate_bundle(bundle, dataset), arguments.out)


def run_evaluate(arguments: Namespace) -> None:
    leave_one_out_recipe = arguments.leave_one_out and load_recipe(arguments.leave_one_out)
    ensemble, output_directory = Ensemble(arguments.model), arguments.out
    dataset, merge = _load_evaluation_dataset(arguments, ensemble.manifest.scale)
    if not merge and (ensemble.manifest.scale.stages, dataset.scale) == (CIRCL.stages, THREE_STAGES):
        merge = CIRCL_TO_THREE
    directories = evaluating.EvaluationDirectories(
        arguments.external, arguments.diabetic, arguments.tracings, arguments.volumes, arguments.neovascular_scans
    )
    results = evaluating.evaluate_model(
        ModelUnderTest(ensemble, merge), dataset, output_directory, directories, leave_one_out_recipe, arguments.folds
    )
    evaluating.write_model_card(results, output_directory, card := arguments.card or output_directory / "model-card.md")
    print(f"Wrote the results to {output_directory}, and the model card to {card}")


def run_baseline(arguments: Namespace) -> None:
    dataset, recipe = _load_dataset_and_recipe(arguments, "paper-3d", SPLITS)
    _fit_members(dataset, recipe, range(recipe.members), arguments)
    if distributed.is_main_process():
        results = evaluate_baseline(dataset, recipe, arguments.out / _CHECKPOINTS)
        (arguments.out / "baseline.json").write_bytes(msgspec.json.encode(results) + b"\n")
        print(f"Weighted kappa {format_estimate(results['kappa_w'])}. Wrote {arguments.out / 'baseline.json'}")


def run_import_published(arguments: Namespace) -> None:
    _save_bundle(checkpoint_import.import_published_checkpoints(arguments.checkpoints), arguments.out)


def run_reproduce(arguments: Namespace) -> None:
    data = arguments.data or Path(os.environ.get("UBIX_DATA", "../shared/data"), arguments.default_directory)
    output_directory = arguments.out or Path("reproduction", arguments.paper)
    workers = arguments.jobs or min(WORKER_COUNT, 4)
    if arguments.paper == "mirel":
        reproduce_mirel(data, output_directory, arguments.seeds, arguments.epochs, workers, arguments.rows)
    else:
        reproduce_ubix(load_dataset(data), output_directory, arguments.steps, workers)
    print(f"Wrote the tables to {output_directory / 'README.md'}")


def _load_data(arguments: Namespace, expected_scale: GradingScale | None = None) -> Dataset:
    dataset = load_dataset(arguments.data, arguments.stages and parse_scale(arguments.stages), expected_scale)
    return add_kermany(dataset, arguments.kermany) if arguments.kermany else dataset


def _load_dataset_and_recipe(
    arguments: Namespace, default_recipe: str = "", splits: tuple[str, ...] = SPLITS[:2]
) -> tuple[Dataset, Recipe]:
    """Without ``--recipe`` or a ``default_recipe``, volumes get the recipe "volumes" and B-scans "default"."""
    recipe = load_recipe(name) if (name := arguments.recipe or default_recipe) else None
    dataset = _load_data(arguments)
    dataset = replace(dataset, scale=declare_stage_meanings(dataset.scale, arguments.neovascular, arguments.atrophic))
    if distributed.is_main_process():
        _print_split_counts(dataset)
    has_volumes = statistics.median(dataset.count_bscans(*splits)) > 1
    recipe = recipe or load_recipe("volumes" if has_volumes else "default")
    if arguments.fine_tune:
        Bundle.load(arguments.fine_tune)  # fails early if it is no bundle
        recipe = msgspec.structs.replace(recipe, pretrained=str(arguments.fine_tune))
    return build.prepare_dataset(dataset, recipe), recipe


def _read_segmentation_graph(arguments: Namespace) -> bytes | None:
    """Return the network that is in ``--out``, or else that of the bundle to fine-tune, or None for the shipped one."""
    if (path := Path(arguments.out, SEGMENTATION_GRAPH)).is_file():
        return path.read_bytes()
    return Bundle.load(arguments.fine_tune).segmentation_graph if arguments.fine_tune else None


def _fit_members(dataset: Dataset, recipe: Recipe, indices: Iterable[int], arguments: Namespace) -> None:
    with distributed.join_process_group():
        segmentation_graph = distributed.broadcast_from_main(_read_segmentation_graph(arguments))
        for index in indices:
            fit_member(dataset, recipe, index, arguments.out / _CHECKPOINTS, segmentation_graph)


def _load_evaluation_dataset(arguments: Namespace, model: GradingScale) -> tuple[Dataset, StageMerge | None]:
    """Return the data, merged to the ``model``'s scale if it is finer, and the merge for the model if it is coarser."""
    dataset, merge = _load_data(arguments, None if arguments.harmonise else model), None
    if arguments.harmonise:
        merge = StageMerge.from_scales(model, dataset.scale, arguments.harmonise)
        if len(dataset.scale.stages) >= len(model.stages):
            dataset, merge = dataset.with_merged_stages(merge, model), None
    _print_split_counts(dataset)
    return dataset, merge


def _print_split_counts(dataset: Dataset) -> None:
    """Print the scans of each stage and split, so that a misread grade is seen before training starts."""
    counts = Counter((case.stage, case.split) for case in dataset.cases)
    for stage, name in enumerate(dataset.scale.stages):
        print(f"{name}: {', '.join(f'{counts[stage, split]} {split}' for split in SPLITS)}", file=sys.stderr)


def _save_bundle(bundle: Bundle, output_directory: Path) -> None:
    bundle.save(output_directory)
    print(f"Wrote the bundle to {output_directory}")
