"""Parses grading scales and grades, and merges a finer scale into a coarser one."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from ubix_engine.arrays import Floats
from ubix_engine.csv_table import parse_whole_number
from ubix_engine.errors import UbixError
from ubix_engine.model.bundle import CIRCL, THREE_STAGES, GradingScale, find_preset_scale
from ubix_engine.text import fold_text

PRESETS = {"circl": CIRCL, "three": THREE_STAGES}
_GRADE_PREFIX = re.compile(r"^(grade|stage|category) ?")

# A grade or a stage name as it is compared: a number, or else its folded text.
type GradeKey = int | str


def parse_scale(names: Sequence[str]) -> GradingScale:
    """Return the scale for ``--stages``: ``names`` is a preset's name, or the stages, healthiest first."""
    if len(names) == 1 and names[0].lower() in PRESETS:
        return PRESETS[names[0].lower()]
    keys = {_get_grade_key(name) for name in names}
    if len(names) < 2 or len(keys) < len(names) or "" in keys:
        raise UbixError(f"--stages takes {' or '.join(PRESETS)}, or two or more different names, healthiest first.")
    return find_preset_scale(names) or _create_local_scale(names)


def declare_stage_meanings(
    scale: GradingScale, neovascular_names: Sequence[str] | None, atrophic_names: Sequence[str] | None
) -> GradingScale:
    """Return ``scale`` with these stages declared. If only one list is given, the other is the scale's own or empty."""
    if neovascular_names is None and atrophic_names is None:
        return scale
    stage_by_key = _index_stages(scale)

    def find_stages(names: Sequence[str] | None, declared: tuple[int, ...] | None) -> tuple[int, ...]:
        if names is None:
            return declared or ()
        if unknown := [name for name in names if _get_grade_key(name) not in stage_by_key]:
            raise UbixError(f"'{unknown[0]}' is not a stage; expected one of {', '.join(scale.stages)}.")
        return tuple(sorted({stage_by_key[_get_grade_key(name)] for name in names}))

    neovascular, atrophic = (
        find_stages(neovascular_names, scale.neovascular),
        find_stages(atrophic_names, scale.atrophic),
    )
    return replace(scale, neovascular=neovascular, atrophic=atrophic)


def parse_grades(
    grades: Mapping[str, str], scale: GradingScale | None, expected: GradingScale | None = None
) -> tuple[GradingScale, list[int]]:
    """Return the scale and each grade's stage index. ``grades`` is keyed by location, for the error messages.

    A grade is a stage's name. On a ``scale`` that the user stated, it can also be the stage's position, unless the
    stages are named by numbers. Without a ``scale``, ``expected`` is tried first.
    """
    chosen = scale or _infer_scale(grades, expected)
    stage_by_key = _index_stages(chosen)
    alternative = ". For other stages, use --stages."

    named_by_numbers = any(isinstance(name, int) for name in stage_by_key)
    by_position = scale is not None and not named_by_numbers
    numbers, count = _get_numeric_grades(grades.values()), len(chosen.stages)
    if by_position:
        first = 1 if count in numbers and 0 not in numbers else 0
        stage_by_key |= {first + stage: stage for stage in range(count)}
        alternative = f", or a number from {first} to {first + count - 1}."

    for location, grade in grades.items():
        if _get_grade_key(grade) not in stage_by_key:
            raise UbixError(f"{location}: the grade '{grade}' is not one of {', '.join(chosen.stages)}{alternative}")
    if by_position and numbers and 0 not in numbers and count not in numbers:
        raise UbixError(f"No grade is 0 or {count}, so it is unclear whether they count from 0 or 1. Write the names.")
    return chosen, [stage_by_key[_get_grade_key(grade)] for grade in grades.values()]


@dataclass(frozen=True)
class StageMerge:
    """``targets`` has, for each stage of a finer scale, the index of its stage on a coarser one."""

    targets: tuple[int, ...]

    @classmethod
    def from_scales(cls, one: GradingScale, other: GradingScale, targets: Sequence[int]) -> Self:
        """Validate the user's ``targets`` against the two scales, of which either can be the finer."""
        coarse, fine = sorted((len(one.stages), len(other.stages)))
        skips_none = all(after - before in (0, 1) for before, after in pairwise(targets))
        if len(targets) != fine or not skips_none or targets[0] != 0 or targets[-1] != coarse - 1:
            raise UbixError(f"--harmonise needs {fine} numbers that rise from 0 to {coarse - 1} and skip none.")
        return cls(tuple(targets))

    def __call__(self, probabilities: Floats) -> Floats:
        """Sum the ``probabilities`` (..., finer stage) of merged stages. Apply it after max pooling."""
        coarse = self.targets[-1] + 1
        belongs_to = np.eye(coarse)[list(self.targets)]  # (finer stage, coarser stage)
        return np.asarray(probabilities @ belongs_to)


CIRCL_TO_THREE = StageMerge((0, 1, 1, 1, 2))
"""The three-stage scale has no atrophy stage, so GA is merged with the other dry stages."""


def _infer_scale(grades: Mapping[str, str], expected: GradingScale | None) -> GradingScale:
    """Return the first candidate scale that matches the most grades. The last has a stage for each number in use."""
    candidates = [expected] if expected else []
    candidates += PRESETS.values()
    numbers = _get_numeric_grades(grades.values())
    if len(numbers) > 1:
        candidates.append(_create_local_scale(f"Grade {number}" for number in sorted(numbers)))

    keys = [_get_grade_key(grade) for grade in grades.values()]

    def count_matching_grades(scale: GradingScale) -> int:
        names = _index_stages(scale)
        return sum(key in names for key in keys)

    best = max(candidates, key=count_matching_grades)
    if not count_matching_grades(best):
        location, grade = next(iter(grades.items()))
        raise UbixError(f"{location}: the grade '{grade}' is on no known scale. List the stages with --stages.")
    return best


def _create_local_scale(stages: Iterable[str]) -> GradingScale:
    return GradingScale("Local scale", tuple(stages), "Only these stages are assessed.")


def _index_stages(scale: GradingScale) -> dict[GradeKey, int]:
    return {_get_grade_key(name): stage for stage, name in enumerate(scale.stages)}


def _get_numeric_grades(grades: Iterable[str]) -> set[int]:
    return {key for key in map(_get_grade_key, grades) if isinstance(key, int)}


def _get_grade_key(grade: str) -> GradeKey:
    """Return 2 for "Grade 2", "2" and "2,0", and "no amd" for "No  AMD"."""
    text = fold_text(grade)
    number = parse_whole_number(_GRADE_PREFIX.sub("", text))
    return text if number is None else number
