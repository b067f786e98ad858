"""The operations of a reading centre, which span all graded scans: disputes, agreement and consensus grades."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import batched, chain
from pathlib import Path
from typing import NamedTuple

from ubix_engine import ReadError
from ubix_engine.scan.orientation import Orientation
from ubix_engine.scan.volume import Spacing
from ubix_engine.text import fold_text
from ubix_viewer.records import agreement, history_store, merging
from ubix_viewer.records.adjudication import GRADE_FIELD, GradingComparison
from ubix_viewer.records.agreement import Agreement
from ubix_viewer.records.gradings import GraderFindings, Grading
from ubix_viewer.records.masking import MaskedError
from ubix_viewer.records.merging import MergeSummary
from ubix_viewer.records.scan_history import ScanHistory, ScanView
from ubix_viewer.records.scans import Scan
from ubix_viewer.services.record_service import RecordService
from ubix_viewer.services.scan_locator import find_current_series

_BATCH_SIZE = 500


class Dispute(NamedTuple):
    """A scan that awaits adjudication. ``fields`` are "grade" and finding names; empty while the scan is masked."""

    scan_id: str
    fields: tuple[str, ...]


class ConsensusCase(NamedTuple):
    """A scan, with the current number of its series, and its consensus grade and findings."""

    scan: Scan
    grade: str
    findings: GraderFindings


@dataclass(frozen=True)
class ConsensusSet:
    """The consensus grades on one scale. ``omitted_counts`` counts the other graded scans by reason."""

    stages: tuple[str, ...]
    cases: list[ConsensusCase]
    omitted_counts: Counter[str]


class ReadingCentreService:
    """Each method reads the whole record, which can take seconds, and applies the masking policy of ``records``."""

    def __init__(self, records: RecordService) -> None:
        self.records = records

    def iter_histories(self, min_graders: int = 1) -> Iterator[ScanHistory]:
        """Yield the unmasked history of each scan that ``min_graders`` or more have worked on."""
        return chain.from_iterable(self._iter_batches(min_graders))

    def iter_views(self) -> Iterator[ScanView]:
        """Disclose each scan that has a grading."""
        return chain.from_iterable(map(self.records.disclose_all, self._iter_batches()))

    def list_disputes(self) -> list[Dispute]:
        """Return the scans on which masked grades or findings differ, and have not been adjudicated."""
        policy = self.records.policy
        return [
            Dispute(history.scan.id, () if policy.is_masked(history) else disputed_fields)
            for history in self.iter_histories(min_graders=2)
            if (disputed_fields := GradingComparison.from_versions(history.versions).disputed_fields)
        ]

    def compute_agreements(self, blind_only: bool = False, include_findings: bool = False) -> list[Agreement]:
        """See :func:`agreement.compute_agreements`. The totals identify no scan, so they are no exposure."""
        scans = ((comparison, history.runs) for history, comparison in self._iter_visible_comparisons())
        return agreement.compute_agreements(scans, blind_only, include_findings)

    def build_consensus_set(self, min_graders: int = 2, scale: str = "") -> ConsensusSet:
        """Collect the consensus grades on the scale named ``scale``; by default, on the most frequent scale."""
        if not self.records.policy.shows_identity:
            raise MaskedError("A table for training contains paths, which are hidden from this grader.")
        omitted_counts: Counter[str] = Counter()
        candidates: list[tuple[ScanHistory, Grading, GraderFindings]] = []
        for history, comparison in self._iter_visible_comparisons():
            if consensus := comparison.find_consensus(GRADE_FIELD, min_graders):
                candidates.append((history, consensus, comparison.find_consensus_findings(min_graders)))
            elif GRADE_FIELD in comparison.disputed_fields:
                omitted_counts["in dispute"] += 1
            elif comparison.find_consensus(GRADE_FIELD, min_graders=1):
                omitted_counts[f"with fewer than {min_graders} graders"] += 1
        scale_counts = Counter(
            consensus.stages
            for _, consensus, _ in candidates
            if consensus.grade in consensus.stages and fold_text(scale) in ("", fold_text(consensus.scale))
        )
        stages = scale_counts.most_common(1)[0][0] if scale_counts else ()
        cases, exported_histories = [], []
        for history, consensus, findings in candidates:
            if reason := _find_omission_reason(history.scan, consensus, stages):
                omitted_counts[reason] += 1
            elif scan := _with_current_series_number(history.scan):
                cases.append(ConsensusCase(scan, consensus.grade, findings))
                exported_histories.append(history)
            else:
                omitted_counts["whose file is missing or changed"] += 1
        self.records.disclose_all(exported_histories)
        return ConsensusSet(stages, cases, omitted_counts)

    def find_spacing(self, scan_id: str) -> Spacing:
        """Return the scan's corrected spacing: from its run or, as format 2 did not store it, from its file."""
        for history in self.records.load_histories([scan_id]):
            if history.run and history.run.spacing:
                return history.run.spacing
            with suppress(ReadError):
                return history.scan.corrections.apply_to(find_current_series(history.scan).load()).spacing
        return Spacing()

    def merge_record(self, source_path: Path) -> MergeSummary:
        """See :func:`merging.merge_record`."""
        self.records.write_queue.flush()
        return merging.merge_record(self.records.database, source_path)

    def _iter_batches(self, min_graders: int = 1) -> Iterator[list[ScanHistory]]:
        self.records.write_queue.flush()
        with self.records.database.begin_read() as connection:
            scan_ids = history_store.list_scan_ids_with_gradings(connection, min_graders)
        return map(self.records.load_histories, batched(scan_ids, _BATCH_SIZE, strict=False))

    def _iter_visible_comparisons(self) -> Iterator[tuple[ScanHistory, GradingComparison]]:
        policy = self.records.policy
        for history in self.iter_histories():
            if not (view := policy.apply(history)).is_masked:
                yield history, GradingComparison.from_versions(view.versions)


def _find_omission_reason(scan: Scan, consensus: Grading, stages: tuple[str, ...]) -> str:
    """Return why training cannot use the scan, or an empty string."""
    reasons = {
        "with a grade that is not a stage": consensus.grade not in consensus.stages,
        "on another scale": consensus.stages != stages,
        "not opened since an upgrade": not scan.source,
        "synthetic": scan.synthetic,
        "whose grade may be about another scan": bool(consensus.caution),
        "reoriented by hand": scan.corrections.orientation != Orientation(),
    }
    return next((reason for reason, applies in reasons.items() if applies), "")


def _with_current_series_number(scan: Scan) -> Scan | None:
    try:
        return replace(scan, series=find_current_series(scan).info.series)
    except ReadError:
        return None
