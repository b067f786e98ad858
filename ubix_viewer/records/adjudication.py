"""Disagreement and consensus between the graders of one scan.

Both are computed from each grader's masked grade and findings: those given before exposure to another grader's. A
grader who later changes a value to match therefore does not remove a disagreement.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Self

from ubix_viewer.records.gradings import FINDING_NAMES, GraderFindings, Grading

GRADE_FIELD = "grade"
COMPARED_FIELDS = (GRADE_FIELD, *FINDING_NAMES)
# A finding's button passes through "present" to reach "absent". Two clicks within this time are one entry.
FINDING_ENTRY_TIME = timedelta(seconds=3)


def get_field_value(grading: Grading, field_name: str) -> str | bool | None:
    """Return the grade or the finding named ``field_name``, or ``None`` if it was not given."""
    return (grading.grade or None) if field_name == GRADE_FIELD else getattr(grading.findings, field_name)


@dataclass(frozen=True)
class GradingComparison:
    """The graders' values on one scan.

    Attributes
    ----------
    masked_gradings
        For each grader who is not an adjudicator, a grading that holds the masked grade and findings.
    adjudications
        The latest version of each adjudicator, the most recent first.
    """

    masked_gradings: tuple[Grading, ...]
    adjudications: tuple[Grading, ...]

    @classmethod
    def from_versions(cls, versions: Iterable[Grading]) -> Self:
        """Compare all graders' ``versions``, which are ordered oldest first."""
        versions_by_grader = defaultdict(list)
        for version in versions:
            versions_by_grader[version.grader].append(version)
        adjudications = [own[-1] for own in versions_by_grader.values() if own[-1].is_adjudication]
        if len(versions_by_grader) - len(adjudications) < 2:
            adjudications = []  # only a third grader can adjudicate
        adjudications.sort(key=lambda grading: grading.graded_at.timestamp() if grading.graded_at else 0, reverse=True)
        masked = (_build_masked_grading(own) for own in versions_by_grader.values() if own[-1] not in adjudications)
        return cls(tuple(masked), tuple(adjudications))

    @property
    def disputed_fields(self) -> tuple[str, ...]:
        """The names in :data:`COMPARED_FIELDS` whose masked values differ and have not been adjudicated."""
        return tuple(
            field_name
            for field_name in COMPARED_FIELDS
            if _have_different_values(self.masked_gradings, field_name)
            and not _select_with_value(self.adjudications, field_name)
        )

    def can_adjudicate(self, grader_name: str) -> bool:
        """Return whether the other graders disagree, and ``grader_name`` has not graded the scan independently."""
        if any(grading.grader == grader_name and grading.grade for grading in self.masked_gradings):
            return False
        others = [grading for grading in self.masked_gradings if grading.grader != grader_name]
        return any(_have_different_values(others, field_name) for field_name in COMPARED_FIELDS)

    def find_consensus(self, field_name: str = GRADE_FIELD, min_graders: int = 2) -> Grading | None:
        """Return a grading with the final value of ``field_name``.

        That is the adjudicated value, or else the masked value on which all graders, at least ``min_graders``, agree.
        """
        if adjudications := _select_with_value(self.adjudications, field_name):
            return adjudications[0]
        gradings = _select_with_value(self.masked_gradings, field_name)
        return None if len(gradings) < min_graders or _have_different_values(gradings, field_name) else gradings[0]

    def find_consensus_findings(self, min_graders: int = 2) -> GraderFindings:
        """Return the consensus value of each finding, or ``None`` for a finding without one."""
        gradings = {name: self.find_consensus(name, min_graders) for name in FINDING_NAMES}
        return GraderFindings(
            **{name: getattr(grading.findings, name) for name, grading in gradings.items() if grading}
        )


def _select_with_value(gradings: Iterable[Grading], field_name: str) -> list[Grading]:
    return [grading for grading in gradings if get_field_value(grading, field_name) is not None]


def _have_different_values(gradings: Iterable[Grading], field_name: str) -> bool:
    return len({get_field_value(grading, field_name) for grading in gradings} - {None}) > 1


def _build_masked_grading(versions: Sequence[Grading]) -> Grading:
    """Combine one grader's masked grade and masked findings."""
    grade_index = _find_masked_grade_index(versions)
    findings = {name: _find_masked_finding(versions, name, grade_index) for name in FINDING_NAMES}
    return replace(versions[grade_index], findings=GraderFindings(**findings))


def _find_masked_grade_index(versions: Sequence[Grading]) -> int:
    """Return the index of the version that gave the masked grade, or of the last version if there is none.

    That is the last blind grade; else the last grade before exposure to another grade; else the first grade. A
    withdrawal counts only if it precedes that exposure, or withdraws an adjudication.
    """
    graded_indices = [index for index, version in enumerate(versions) if version.grade]
    latest = versions[-1]
    is_withdrawn = not latest.grade and (not latest.saw_grade or any(version.is_adjudication for version in versions))
    if is_withdrawn or not graded_indices:
        return len(versions) - 1
    blind_indices = [index for index in graded_indices if versions[index].is_blind]
    unexposed_indices = [index for index in graded_indices if not versions[index].saw_grade]
    selected = versions[(blind_indices or unexposed_indices or graded_indices[:1])[-1]]
    # Later versions copy the grade and its exposure flags, so go back to the version that gave it.
    return next(index for index in graded_indices if _is_same_grade(versions[index], selected))


def _is_same_grade(first: Grading, second: Grading) -> bool:
    return (first.grade, first.graded_at, first.is_blind) == (second.grade, second.graded_at, second.is_blind)


def _find_masked_finding(versions: Sequence[Grading], name: str, grade_index: int) -> bool | None:
    """Return the last value before exposure to another grader's finding ``name``, or else the first value after it.

    Format 2 did not record that exposure, so it is assumed to follow the masked grade.
    """
    masked_value, entered_at = None, None
    for index, version in enumerate(versions):
        value = getattr(version.findings, name)
        is_exposed = index > grade_index if version.saw_findings is None else name in version.saw_findings
        is_same_entry = masked_value is True and value is False and _is_within_entry_time(version, entered_at)
        if value != masked_value and (not is_exposed or masked_value is None or is_same_entry):
            masked_value, entered_at = value, version.saved_at
    return masked_value


def _is_within_entry_time(version: Grading, entered_at: datetime | None) -> bool:
    if version.saw_findings is None or not (version.saved_at and entered_at):
        return False
    return version.saved_at - entered_at <= FINDING_ENTRY_TIME
