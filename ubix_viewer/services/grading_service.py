"""The current grader, and each scan as that grader may see and grade it."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from sqlite3 import Connection
from typing import Any

from psygnal import Signal

from ubix_engine import Analysis
from ubix_engine.io.legacy_digests import LegacyDecoding
from ubix_viewer.records import graders, history_store
from ubix_viewer.records.changes import CorrectionChange, GradingChange
from ubix_viewer.records.database import RecordDatabase, RecordError
from ubix_viewer.records.gradings import Exposure, Grader
from ubix_viewer.records.masking import MaskedError, MaskingPolicy, list_exposures
from ubix_viewer.records.model_runs import ModelRun, get_result_fields
from ubix_viewer.records.scan_history import ScanHistory, ScanView
from ubix_viewer.records.scans import Corrections, Scan
from ubix_viewer.services.repository import RecordRepository


class GradingService:
    """Applies the current grader's :class:`MaskingPolicy` to a :class:`RecordRepository`.

    A method that returns a :class:`ScanView` records the exposure. Changes are saved in the background. A read raises
    :class:`RecordError` if the record is unavailable, unless its docstring says otherwise.

    Attributes
    ----------
    grader_changed
        Emitted when the grader, or the grader's masking options, have changed.
    """

    grader_changed = Signal()

    def __init__(self, database: RecordDatabase | None = None, is_unattributed: bool = False) -> None:
        self.database = database or RecordDatabase()
        self.repository = RecordRepository(self.database)
        self.write_queue = self.repository.write_queue
        # A background task keeps the value that this had when the task was submitted.
        self._requesting_grader = ContextVar[Grader]("requesting_grader")
        self.grader = Grader()
        self._is_unattributed = is_unattributed

    @property
    def grader(self) -> Grader:
        """The current grader. Assigning one, unlike :meth:`set_grader`, stores and emits nothing."""
        return self._grader

    @grader.setter
    def grader(self, grader: Grader) -> None:
        self._grader = grader
        self._requesting_grader.set(grader)

    @property
    def policy(self) -> MaskingPolicy:
        return MaskingPolicy(self.grader, self._is_unattributed)

    @property
    def exposure_error(self) -> str:
        """After :meth:`close`, the reason why an exposure may not have been recorded; otherwise empty."""
        return self.repository.exposure_log_error or self.write_queue.error

    def close(self) -> None:
        """Make a last attempt to save the queued changes, and stop the write queue."""
        self.write_queue.close()

    def queue_write(self, write: Callable[[Connection], object], scan_id: str = "", expendable: bool = False) -> None:
        """See :meth:`RecordRepository.queue_write`."""
        self.repository.queue_write(write, scan_id, expendable)

    def list_unsaved_scans(self) -> list[Scan]:
        """Return the scans with changes that are not on disk. ``write_queue.error`` gives the reason."""
        scans = {change.history.scan.id: change.history.scan for change in self.write_queue.unsaved_changes}
        return [self.policy.redact_scan(scan) for scan in scans.values()]

    # Graders

    def list_graders(self) -> list[Grader]:
        """Return the graders, the most recently selected first; none if the record is unavailable."""
        with suppress(RecordError), self.database.begin_read() as connection:
            return graders.list_graders(connection)
        return []

    def resolve_grader(self, name: str) -> Grader:
        """Return the known grader with ``name`` and their masking options, or else a new grader."""
        return graders.resolve_grader(name, [self.grader, *self.list_graders()])

    def set_grader(self, grader: Grader) -> None:
        """Make ``grader`` the current grader, and store their masking options."""
        self.grader = grader
        self.queue_write(partial(graders.save_current_grader, grader=grader))
        self.grader_changed.emit()

    def select_grader(self, name: str) -> None:
        """Switch to the grader with ``name``, who keeps their stored masking options."""
        self.set_grader(self.resolve_grader(name))

    def set_blinding(self, blinded: bool, hide_names: bool) -> None:
        """Change the current grader's masking options."""
        self.set_grader(replace(self.grader, blinded=blinded, hide_names=hide_names))

    # Histories, which are unmasked, and their views

    def find_history(self, scan: Scan, legacy_decodings: Iterable[LegacyDecoding] = ()) -> ScanHistory:
        """See :meth:`RecordRepository.find_history`."""
        return self.repository.find_history(scan, legacy_decodings)

    def refresh_history(self, history: ScanHistory) -> ScanHistory:
        """See :meth:`RecordRepository.refresh_history`."""
        return self.repository.refresh_history(history)

    def load_histories(self, scan_ids: Sequence[str]) -> list[ScanHistory]:
        """See :meth:`RecordRepository.load_histories`."""
        return self.repository.load_histories(scan_ids)

    def disclose(self, history: ScanHistory, run: ModelRun | None = None) -> ScanView:
        """Return the view of a scan that is about to be displayed or exported, and record the exposure.

        Unless the scan is masked, that includes the model's result, which the caller may hold before it is stored.
        ``run`` replaces the stored run in the view.
        """
        policy = self._get_requester_policy()
        view = policy.apply(history)
        if view.is_masked:
            return view
        self._record_exposures(policy, [(history, view)], {Exposure.MODEL})
        return replace(view, run=run or view.run)

    def disclose_all(self, histories: Sequence[ScanHistory]) -> list[ScanView]:
        """Return the views of stored scans for a list, and record what they contain as exposures."""
        policy = self._get_requester_policy()
        views = [policy.apply(history) for history in histories]
        self._record_exposures(policy, zip(histories, views, strict=True))
        return views

    def load_views(self, scan_ids: Sequence[str]) -> list[ScanView]:
        """Load and disclose the stored scans in ``scan_ids``."""
        return self.disclose_all(self.load_histories(scan_ids))

    def load_scans(self, scan_ids: Sequence[str]) -> list[Scan]:
        """Return only the scans' metadata, which is no exposure."""
        return [self.policy.redact_scan(history.scan) for history in self.load_histories(scan_ids)]

    def require_unmasked(self, history: ScanHistory) -> None:
        """Raise :class:`MaskedError` if the model's result on the scan is hidden from the grader."""
        if self._get_requester_policy().is_masked(history):
            raise MaskedError(f"{history.scan.code} is masked for this blinded grader. Grade the scan first.")

    def record_handover(self, view: ScanView) -> None:
        """Record that the current grader may have seen ``view``, which was displayed to the previous grader."""
        additional = set() if view.is_masked else {Exposure.MODEL}
        self._record_exposures(self.policy, [(ScanHistory(view.scan), view)], additional)

    def would_be_blind(self, history: ScanHistory) -> bool:
        """Return whether a grade given now would be recorded as blind."""
        history = self.repository.with_all_exposures(history)
        return not any(history.has_exposure(self.grader, exposure) for exposure in (Exposure.MODEL, Exposure.GRADE))

    def update_grading(self, history: ScanHistory, analysis: Analysis | None = None, **values: Any) -> ScanHistory:
        """Add a version of the grader's :class:`Grading` in which the fields in ``values`` are changed.

        ``analysis`` is the result under the grading's settings, even if it is masked. It supplies the grade's scale.
        """
        if analysis:
            values = get_result_fields(analysis, history.scan, values.get("grade")) | values
        elif "settings" in values:
            values = {"measurements": None} | values
        history = self.repository.with_all_exposures(history)
        return self.repository.queue_change(GradingChange(history, self.grader, values))

    def update_corrections(self, history: ScanHistory, corrections: Corrections) -> ScanHistory:
        """Save the scan's ``corrections``, and return ``history`` with them applied."""
        return self.repository.queue_change(CorrectionChange(history, corrections))

    def load_network_outputs(self, digest: str, input_hash: str) -> bytes | None:
        """Return the cached outputs for these pixels and inputs; ``None`` if absent or the record is unavailable."""
        with suppress(RecordError), self.database.begin_read() as connection:
            return history_store.load_network_outputs(connection, digest, input_hash)
        return None

    def has_legacy_reviews(self) -> bool:
        """Return whether any review of format 1 is stored; ``False`` if the record is unavailable."""
        with suppress(RecordError):
            return self.repository.has_legacy_reviews()
        return False

    def _get_requester_policy(self) -> MaskingPolicy:
        """Return :attr:`policy`; or, in a task that was submitted before a handover, that of the previous grader.

        An export that is still being written belongs to that grader. Views discard their pending loads at a handover.
        """
        policy = self.policy
        requester = self._requesting_grader.get(policy.grader)
        return policy if requester.name == policy.grader.name else replace(policy, grader=requester)

    def _record_exposures(
        self, policy: MaskingPolicy, shown: Iterable[tuple[ScanHistory, ScanView]], additional: Iterable[Exposure] = ()
    ) -> None:
        name = None if policy.is_unattributed else policy.grader.name
        exposures = [(history, list_exposures(view, name).union(additional)) for history, view in shown]
        self.repository.record_exposures(name, exposures)
