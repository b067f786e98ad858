"""Agreement statistics between pairs of graders, and between graders and models."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ubix_engine.agreement import compute_kappa
from ubix_viewer.records.adjudication import GRADE_FIELD, GradingComparison, get_field_value
from ubix_viewer.records.gradings import FINDING_NAMES, Grading
from ubix_viewer.records.model_runs import ModelRun

CONSENSUS_LABEL = "Settled grade"
_FINDING_LABELS = ("no", "yes")


@dataclass(frozen=True)
class Agreement:
    """Two raters on the scans that both rated on one scale. A rater is a grader, the consensus or a model.

    The attribute names are the keys of ``ubix record agreement --json``.

    Attributes
    ----------
    labels
        ``stages``, followed by any other grade that was given, such as "Cannot grade".
    matrix
        Scan counts by ``labels``. Rows are the ``first`` rater's, and columns the ``second`` rater's.
    field
        "grade", or the name of a finding, whose ``stages`` are "no" and "yes".
    unmasked_count
        The number of scans on which one of two graders had been exposed to another's value before giving their own.
    """

    first: str
    second: str
    scale: str
    stages: tuple[str, ...]
    labels: tuple[str, ...]
    matrix: tuple[tuple[int, ...], ...]
    field: str = GRADE_FIELD
    unmasked_count: int = 0

    @property
    def count(self) -> int:
        return sum(map(sum, self.matrix))

    @property
    def agreed(self) -> int:
        """The number of scans with equal ratings."""
        return sum(row[index] for index, row in enumerate(self.matrix))

    @property
    def staged(self) -> int:
        """The number of scans to which both gave a stage. Only these count for κ, as other grades are unordered."""
        return sum(sum(row[: len(self.stages)]) for row in self.matrix[: len(self.stages)])

    @property
    def kappa(self) -> float | None:
        """Cohen's κ with quadratic weights; ``None`` if chance alone gives complete agreement."""
        stage_count = len(self.stages)
        kappa = compute_kappa(np.array(self.matrix)[:stage_count, :stage_count])
        return None if math.isnan(kappa) else kappa


class _Rating(NamedTuple):
    rater: str
    label: str
    scale: str
    stages: tuple[str, ...]
    is_unmasked: bool = False


class _TableKey(NamedTuple):
    """Identifies one confusion matrix. The field order is the order of the summary."""

    finding_index: int  # -1 for the grade
    includes_model: bool
    first: str
    second: str
    stages: tuple[str, ...]


def compute_agreements(
    scans: Iterable[tuple[GradingComparison, Iterable[ModelRun]]],
    blind_only: bool = False,
    include_findings: bool = False,
) -> list[Agreement]:
    """Compare each pair of graders, then each grader and the consensus with each model, then the graders' findings.

    Masked values count. Adjudications do not count for their grader, because only difficult scans have one.

    Parameters
    ----------
    scans
        The gradings and the model runs of each scan.
    blind_only
        Whether to omit the graders who gave no blind grade on a scan.
    """
    pairs_by_table: dict[_TableKey, list[tuple[_Rating, _Rating]]] = defaultdict(list)
    for comparison, runs in scans:
        gradings = [grading for grading in comparison.masked_gradings if grading.is_blind or not blind_only]
        consensus = None if blind_only else comparison.find_consensus()
        for key, pair in _iter_grade_pairs(gradings, consensus, runs):
            pairs_by_table[key].append(pair)
        for key, pair in _iter_finding_pairs(gradings) if include_findings else ():
            pairs_by_table[key].append(pair)
    return [_build_agreement(key, pairs) for key, pairs in sorted(pairs_by_table.items())]


def _iter_grade_pairs(
    gradings: Iterable[Grading], consensus: Grading | None, runs: Iterable[ModelRun]
) -> Iterator[tuple[_TableKey, tuple[_Rating, _Rating]]]:
    ratings = sorted(
        _Rating(grading.grader_label, grading.grade, grading.scale, grading.stages, grading.saw_grade)
        for grading in gradings
        if grading.grade
    )
    pairs = [(False, first, second) for first, second in combinations(ratings, 2)]
    if consensus:
        ratings.append(_Rating(CONSENSUS_LABEL, consensus.grade, consensus.scale, consensus.stages))
    for run in {run.model_fingerprint: run for run in runs}.values():
        model_rating = _Rating(f"Model {run.model_fingerprint}", run.grade, run.scale, run.stages)
        pairs += [(True, rating._replace(is_unmasked=False), model_rating) for rating in ratings]
    for includes_model, first, second in pairs:
        if first.stages == second.stages:
            yield _TableKey(-1, includes_model, first.rater, second.rater, first.stages), (first, second)


def _iter_finding_pairs(gradings: list[Grading]) -> Iterator[tuple[_TableKey, tuple[_Rating, _Rating]]]:
    for finding_index, name in enumerate(FINDING_NAMES):
        ratings = sorted(
            _Rating(
                grading.grader_label,
                _FINDING_LABELS[bool(value)],
                "",
                _FINDING_LABELS,
                name in (grading.saw_findings or ()),
            )
            for grading in gradings
            if (value := get_field_value(grading, name)) is not None
        )
        for first, second in combinations(ratings, 2):
            yield _TableKey(finding_index, False, first.rater, second.rater, _FINDING_LABELS), (first, second)


def _build_agreement(key: _TableKey, pairs: list[tuple[_Rating, _Rating]]) -> Agreement:
    counts = Counter((first.label, second.label) for first, second in pairs)
    labels = (*key.stages, *sorted({label for pair in counts for label in pair} - set(key.stages)))
    return Agreement(
        key.first,
        key.second,
        scale=pairs[-1][0].scale,
        stages=key.stages,
        labels=labels,
        matrix=tuple(tuple(counts[row, column] for column in labels) for row in labels),
        field=GRADE_FIELD if key.finding_index < 0 else FINDING_NAMES[key.finding_index],
        unmasked_count=sum(first.is_unmasked or second.is_unmasked for first, second in pairs),
    )
