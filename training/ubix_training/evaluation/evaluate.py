"""Runs every evaluation, and writes the JSON results, the plots and the model card's tables."""

import sys
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from ubix_engine import Analysis, walk
from ubix_engine.atomic_write import replace_atomically
from ubix_engine.scan.numbering import format_ranges
from ubix_training.calibration.scored_split import ORIGINAL_VIEW, ViewSpec
from ubix_training.data.dataset import Dataset
from ubix_training.evaluation import bscans, external_validation, model_card, plots
from ubix_training.evaluation.anatomy_report import evaluate_anatomy, write_limits
from ubix_training.evaluation.bags import AUGMENTED_VIEWS, BagEvaluation, evaluate_drift
from ubix_training.evaluation.held_out_artifacts import evaluate_held_out_artifacts
from ubix_training.evaluation.model_under_test import ModelUnderTest
from ubix_training.evaluation.results import EvaluationResults, EyeResult, ModelIdentity
from ubix_training.evaluation.untaught_artifacts import UNTAUGHT_ARTIFACTS
from ubix_training.recipe import Recipe
from ubix_training.synthesis.artifacts import PAPER_ARTIFACTS, TRAINING_ARTIFACTS

_MAX_CORRUPTED_CASES = 200


@dataclass(frozen=True)
class EvaluationDirectories:
    """The optional data sets that are used for evaluation only. ``docs/training.md`` describes each."""

    external: Path | None = None
    diabetic: Path | None = None
    tracings: Path | None = None
    volumes: Path | None = None
    neovascular: Path | None = None


def evaluate_model(
    tested: ModelUnderTest,
    dataset: Dataset,
    output_directory: Path,
    directories: EvaluationDirectories,
    held_out_recipe: Recipe | None = None,
    fold_count: int | None = None,
) -> EvaluationResults:
    """Evaluate on the test split, and write ``evaluation.json`` and the plots to `output_directory`.

    Artifacts are simulated on a sample of 200 cases. With `held_out_recipe`, `fold_count` more models are trained.
    """
    model, ensemble = tested.model, tested.ensemble
    if not tested.merge:
        dataset.require_scale(model.scale)
    clean_split = tested.score_test_split(dataset, {ORIGINAL_VIEW: ViewSpec()})
    sample_size = int((clean_split.case_indices < _MAX_CORRUPTED_CASES).sum())
    corrupted_split = tested.score_test_split(dataset, _create_views(model.artifact_kinds), sample_size)
    external = external_validation.analyze_directory(tested, directories.external)
    diabetic = external_validation.analyze_directory(tested, directories.diabetic)
    eyes = (ensemble.analyze(series.load()) for series in walk(directories.volumes)) if directories.volumes else ()

    print("Staging bags and computing intervals", file=sys.stderr)
    # Under volume statistics a B-scan's scores depend on the other B-scans, so its rows cannot be evaluated alone.
    is_independent = not model.design.volume_statistics
    has_synthetic_bags = is_independent and clean_split.has_bscan_labels
    bags = BagEvaluation.from_split(tested, clean_split)
    mixed_bags = BagEvaluation.from_split(tested, clean_split, mixed=True) if has_synthetic_bags else None
    wide_bags = BagEvaluation.from_split(tested, corrupted_split, wide=True) if has_synthetic_bags else None
    results = EvaluationResults(
        model=_describe_model(tested, dataset),
        anatomy=evaluate_anatomy(
            ensemble.segmentation_network,
            boundaries_directory=directories.tracings,
            neovascular_directory=directories.neovascular,
            volumes_directory=directories.volumes,
            dry_bscan_paths=_list_dry_bscans(dataset) if clean_split.has_bscan_labels else (),
        ),
        lesions=external_validation.count_lesions(external, diabetic),
        bscans=bscans.evaluate_staging(tested, clean_split),
        external=external_validation.evaluate_by_scanner(tested, external),
        bags=bags.evaluate_staging(),
        bags_mixed=mixed_bags.evaluate_staging() if mixed_bags else None,
        drift=evaluate_drift(tested, corrupted_split) if has_synthetic_bags else {},
        robustness=BagEvaluation.from_split(tested, corrupted_split).evaluate_robustness(),
        robustness_wide=wide_bags.evaluate_robustness() if wide_bags else {},
        exclusion=bscans.evaluate_exclusion(tested, clean_split, corrupted_split) if is_independent else {},
        exclusion_by_quality_checks=bscans.evaluate_quality_checks(tested, corrupted_split) if is_independent else {},
        separation=bscans.evaluate_separation(tested, corrupted_split) if is_independent else {},
        flags=bags.estimate_flag_rates(),
        eyes=dict(map(_summarize_eye, eyes)),
        untaught=None,
    )
    if held_out_recipe:
        work_directory = output_directory / "checkpoints"
        results["untaught"] = evaluate_held_out_artifacts(dataset, held_out_recipe, work_directory, fold_count)
    output_directory.mkdir(parents=True, exist_ok=True)
    (output_directory / "evaluation.json").write_bytes(msgspec.json.encode(results) + b"\n")
    if results["anatomy"]["limits"]:
        write_limits(results["anatomy"], output_directory / "repeatability.json")
    plots.save_plots(results, corrupted_split, output_directory)
    return results


def write_model_card(results: EvaluationResults, plot_directory: Path, card_path: Path) -> None:
    """Replace the text after the marker line of `card_path` with the tables of `results`."""
    marker = model_card.GENERATED_MARKER
    prose = card_path.read_text("utf-8").partition(marker)[0] if card_path.exists() else "# Model card\n"
    plot_url = plot_directory.resolve().relative_to(card_path.parent.resolve(), walk_up=True).as_posix()
    with replace_atomically(card_path) as temporary_path:
        tables = model_card.format_results(results, plot_url)
        temporary_path.write_text(f"{prose.rstrip()}\n\n{marker}\n\n{tables}", "utf-8")


def _create_views(taught_kinds: tuple[str, ...]) -> dict[str, ViewSpec]:
    views = {ORIGINAL_VIEW: ViewSpec()} | dict.fromkeys(AUGMENTED_VIEWS, ViewSpec(augmented=True))
    views |= {kind: ViewSpec(corruptions=[TRAINING_ARTIFACTS[kind]]) for kind in taught_kinds}
    views |= {kind: ViewSpec(corruptions=[corruption]) for kind, corruption in UNTAUGHT_ARTIFACTS.items()}
    return views | {name: ViewSpec(corruptions=[PAPER_ARTIFACTS[kind]]) for kind, name in bscans.PAPER_VIEWS.items()}


def _list_dry_bscans(dataset: Dataset) -> list[Path]:
    """Return the test B-scans with neither a neovascular stage nor another disease; none if the scale does not say."""
    if dataset.scale.neovascular is None:
        return []
    cases = (case for case in dataset.get_split("test") if case.stage not in dataset.scale.neovascular)
    return [dataset.directory / case.path for case in cases if not case.other_disease]


def _describe_model(tested: ModelUnderTest, dataset: Dataset) -> ModelIdentity:
    model = tested.model
    return ModelIdentity(
        name=model.name,
        fingerprint=model.fingerprint,
        anatomy=tested.ensemble.segmentation_network.fingerprint,
        stages=dataset.scale.stages,
        own_stages=model.scale.stages,
        fusion=model.calibration.fusion if model.divided else None,
        single_bscan_fusion=model.calibration.single_bscan_fusion,
        measurement_error=model.calibration.measurement_error if model.divided else None,
    )


def _summarize_eye(analysis: Analysis) -> tuple[str, EyeResult]:
    volume, exclusion = analysis.volume, analysis.exclusion
    name = Path(volume.source).name + (f", series {volume.series}" if volume.series else "")
    return name, EyeResult(
        headline=analysis.headline,
        status=analysis.status.value,
        findings=[finding.value for finding in analysis.findings],
        drusen_mm3=analysis.measurements.drusen.volume_mm3,
        bscans_by_stage=np.bincount(analysis.scores.stages[exclusion.kept], minlength=len(analysis.stages)).tolist(),
        excluded=format_ranges(exclusion.excluded | exclusion.partly_excluded),
        reasons=analysis.reasons,
    )
