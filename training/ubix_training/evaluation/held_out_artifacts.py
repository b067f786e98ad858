"""Cross-validation over artifact kinds: how often a model excludes a kind that it was not trained on."""

from pathlib import Path

import msgspec
from msgspec.structs import replace

from ubix_engine import Ensemble
from ubix_engine.model.bundle import MANIFEST_FILE, Bundle
from ubix_training.build import build_bundle
from ubix_training.calibration.scored_split import ORIGINAL_VIEW, ViewSpec
from ubix_training.data.dataset import Dataset
from ubix_training.evaluation.bootstrap import Bootstrap
from ubix_training.evaluation.bscans import find_excluded_bscans
from ubix_training.evaluation.model_under_test import ModelUnderTest
from ubix_training.evaluation.results import Estimates, HeldOutArtifacts
from ubix_training.recipe import Recipe
from ubix_training.synthesis.artifacts import TRAINING_ARTIFACTS, split_into_folds

_MAX_TEST_BSCANS = 200


def evaluate_held_out_artifacts(
    dataset: Dataset, recipe: Recipe, work_directory: Path, fold_count: int | None = None
) -> HeldOutArtifacts:
    """Build a bundle without the artifact kinds of each fold, and test it on those kinds.

    Each bundle is saved under `work_directory`, and a later run reuses it.
    """
    folds = split_into_folds(recipe.artifacts, fold_count)
    estimates: dict[str, Estimates] = {}
    for kinds in folds:
        fold_recipe = replace(recipe, artifacts=tuple(kind for kind in recipe.artifacts if kind not in kinds))
        fold_directory = work_directory / "_".join(kinds).replace(" ", "-")
        tested = ModelUnderTest(Ensemble(_load_or_build_bundle(dataset, fold_recipe, fold_directory)))
        views = {ORIGINAL_VIEW: ViewSpec()} | {kind: ViewSpec(corruptions=[TRAINING_ARTIFACTS[kind]]) for kind in kinds}
        split = tested.score_test_split(dataset, views, _MAX_TEST_BSCANS)
        bootstrap = Bootstrap(split.get_case_attribute("patient"))
        excluded = {name: bootstrap.estimate_fraction(find_excluded_bscans(tested, split, name)) for name in views}
        estimates |= {kind: {"excluded": excluded[kind], "clean_excluded": excluded[ORIGINAL_VIEW]} for kind in kinds}
    return HeldOutArtifacts(
        folds=len(folds),
        members=recipe.members,
        steps=recipe.steps,
        batch=recipe.batch,
        kinds={kind: estimates[kind] for kind in recipe.artifacts},
    )


def _load_or_build_bundle(dataset: Dataset, recipe: Recipe, directory: Path) -> Bundle:
    if (directory / MANIFEST_FILE).exists():
        bundle = Bundle.load(directory)
        if bundle.manifest.provenance.get("recipe") == msgspec.json.decode(msgspec.json.encode(recipe)):
            return bundle
    bundle = build_bundle(dataset, recipe, directory)
    bundle.save(directory)
    return bundle
