"""Assembles rows of a scored split into bags, which replace volumes where the data has only single B-scans."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from ubix_engine.arrays import Ints, Mask
from ubix_training.calibration.scored_split import ScoredSplit
from ubix_training.data.dataset import LabelledScan

BAG_SIZES = (19, 25, 49, 61, 97, 128)
"""The B-scan counts of common scan protocols."""


def draw_cases(split: ScoredSplit, count: int, rng: Generator) -> Ints:
    """Sample `count` case indices with replacement, with equal probability for each stage."""
    stages = np.array([case.stage for case in split.cases])
    weights = 1 / np.bincount(stages)[stages]
    return rng.choice(len(stages), count, p=weights / weights.sum())


def assemble_bag(
    split: ScoredSplit,
    case_index: int,
    size: int,
    view_names: Sequence[str],
    rng: Generator,
    wide: bool = False,
    mixed: bool = False,
) -> Ints:
    """Return the rows of a bag that has the label of the case at `case_index`.

    A volume is its own bag. For a single B-scan, the rows with the same patient and label form a contiguous lesion of
    at most 5-30% of `size`, and healthy rows from the same scanner fill the rest. With `wide`, the lesion's rows are
    repeated to reach that fraction. With `mixed`, up to 60% of the rest is one other patient's milder disease.
    """
    rows, case = split.get_rows(*view_names), split.cases[case_index]
    if (case_mask := split.case_indices == case_index).sum() > 1:
        return np.asarray(rows[rng.integers(len(rows)), case_mask])

    def shuffle_rows(bscan_mask: Mask) -> Ints:
        return rng.permutation(rows[:, bscan_mask].ravel())

    same_label = _match_patient_and_label(split, case)
    lesion, lesion_size = shuffle_rows(same_label), max(2, round(size * rng.uniform(0.05, 0.3)))
    lesion = np.resize(lesion, lesion_size) if wide else lesion[:lesion_size]

    healthy = split.get_case_attribute("healthy") & (split.get_case_attribute("scanner") == case.scanner)
    background = np.resize(shuffle_rows(healthy if healthy.any() else same_label), size - len(lesion))
    candidates = split.cases if mixed else ()
    if milder_cases := [
        other for other in candidates if 0 < other.stage < case.stage and other.scanner == case.scanner
    ]:
        milder = _match_patient_and_label(split, milder_cases[rng.integers(len(milder_cases))])
        milder_count = round(len(background) * rng.uniform(0, 0.6))
        background[:milder_count] = np.resize(shuffle_rows(milder), milder_count)
    return np.insert(background, rng.integers(len(background) + 1), lesion)


def corrupt_bag(split: ScoredSplit, bag: Ints, view_name: str, rng: Generator) -> tuple[Ints, Mask]:
    """Replace one or two runs, each 2-15% of `bag`, with the named view (section 5.2 of the paper).

    Return the new rows and the mask of those that were replaced.
    """
    corrupted = np.zeros(len(bag), bool)
    for _ in range(rng.integers(1, 3)):
        length = max(1, round(len(bag) * rng.uniform(0.02, 0.15)))
        start = rng.integers(len(bag) - length + 1)
        corrupted[start : start + length] = True
    return np.where(corrupted, split.get_rows(view_name)[0][bag % len(split)], bag), corrupted


def _match_patient_and_label(split: ScoredSplit, case: LabelledScan) -> Mask:
    masks = [split.get_case_attribute(name) == getattr(case, name) for name in ("patient", "stage", "other_disease")]
    return np.asarray(np.all(masks, axis=0))
