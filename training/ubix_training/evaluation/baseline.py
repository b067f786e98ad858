"""Trains and evaluates the 3D baseline network, which produces no bundle."""

from pathlib import Path

import numpy as np

from ubix_training.data.dataset import Dataset
from ubix_training.evaluation.bootstrap import Bootstrap
from ubix_training.evaluation.bscans import evaluate_agreement
from ubix_training.evaluation.results import StageAgreement
from ubix_training.fitting.distributed import get_device
from ubix_training.fitting.ensemble_member import fit_member, predict_cases
from ubix_training.recipe import Recipe


def evaluate_baseline(dataset: Dataset, recipe: Recipe, checkpoint_directory: Path) -> StageAgreement:
    """Fit the members that `checkpoint_directory` lacks, and evaluate their mean on the test split."""
    cases = dataset.get_split("test")
    members = (fit_member(dataset, recipe, index, checkpoint_directory) for index in range(recipe.members))
    predictions = [predict_cases(member.to(get_device()), dataset, cases, recipe) for member in members]
    truths, member_probabilities = zip(*predictions, strict=True)
    probabilities = np.mean(member_probabilities, axis=0)
    bootstrap = Bootstrap(np.array([case.patient for case in cases]))
    return evaluate_agreement(truths[0], probabilities, probabilities.argmax(axis=1), bootstrap)
