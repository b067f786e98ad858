"""The state of the Compare window: two or three open scans, each registered to the latest of them."""

from functools import cmp_to_key, partial
from itertools import combinations

from psygnal import Signal

from ubix_engine.anatomy.maps import MapKind
from ubix_engine.anatomy.transform import RegistrationFailure, ScanTransform
from ubix_engine.arrays import Pixels
from ubix_viewer.records.scans import Scan
from ubix_viewer.services.eye_history import EyeHistory, build_eye_history
from ubix_viewer.services.follow_up import FollowUp, PatientMismatchError, Visit, is_earlier, require_same_patient
from ubix_viewer.services.record_service import RecordService
from ubix_viewer.services.registered_visit import RegisteredVisit
from ubix_viewer.services.timeline import Timeline, load_timelines
from ubix_viewer.session import ViewerSession
from ubix_viewer.session.analysis_updater import Defer, run_synchronously
from ubix_viewer.session.comparison_result import AnalysisPair, ComparisonResult, SharedMaps, is_same_pair
from ubix_viewer.session.cursor_sync import CursorSync
from ubix_viewer.session.display import DisplaySettings


class ComparisonState:
    """Exposes the change from :attr:`earlier` to :attr:`later`, unless either is masked. Registration is never masked.

    Attributes
    ----------
    sessions
        Oldest first. Scans whose order is unknown keep their positions until :meth:`swap_order` is called.
    timelines
        Those of the later scan's patient; empty until they have been loaded.
    identity_error
        Why the scans cannot be compared, if they belong to different patients; otherwise empty.
    changed
        Emitted after any change except a cursor movement.
    """

    changed = Signal()

    def __init__(self, records: RecordService, session_count: int = 2) -> None:
        self.display = DisplaySettings()
        self.sessions = [ViewerSession(records, self.display) for _ in range(session_count)]
        self.cursor_sync = CursorSync(self.sessions)
        self.defer: Defer = run_synchronously
        self.identity_error = ""
        self.timelines: list[Timeline] = []
        self._records = records
        self._timelines_scan_id = ""
        self._timelines_request = object()
        self._earlier_index = session_count - 2
        self._results: dict[ViewerSession, ComparisonResult] = {}
        self._pending_sessions: set[ViewerSession] = set()
        for session in self.sessions:
            session.scan_state.changed.connect(self._update_state)
        records.grader_changed.connect(self._clear_timelines, priority=1)

    @property
    def earlier(self) -> ViewerSession:
        """The session from which the change is measured: by default, the one before :attr:`later`."""
        return self.sessions[self._earlier_index]

    @property
    def later(self) -> ViewerSession:
        return self.sessions[-1]

    @property
    def is_masked(self) -> bool:
        return self.earlier.scan_state.is_masked or self.later.scan_state.is_masked

    @property
    def is_computing(self) -> bool:
        return bool(self._pending_sessions)

    @property
    def is_both_eyes(self) -> bool:
        volumes = [session.scan_state.volume for session in self.sessions]
        return {volume.laterality for volume in volumes if volume} == {"OD", "OS"}

    @property
    def display_order(self) -> list[ViewerSession]:
        """The sessions from left to right: chronological, except that the right eye is left of the left eye."""
        if not self.is_both_eyes:
            return self.sessions
        return sorted(self.sessions, key=lambda session: bool((scan := get_scan(session)) and scan.eye == "OS"))

    @property
    def can_swap(self) -> bool:
        """Whether the dates leave the order of :attr:`earlier` and :attr:`later` unknown."""
        earlier, later = get_scan(self.earlier), get_scan(self.later)
        if not (earlier and later) or self.identity_error or self.is_both_eyes:
            return False
        return not is_earlier(earlier, later)

    @property
    def registration(self) -> ScanTransform | RegistrationFailure | None:
        """The registration of :attr:`earlier` to :attr:`later`; ``None`` until it has been computed."""
        result = self._results.get(self.earlier)
        return result.comparison.registration if result else None

    @property
    def transform(self) -> ScanTransform | None:
        return self._get_transform(self.earlier)

    @property
    def follow_up(self) -> FollowUp | None:
        """``None`` until it has been computed, and while either scan is masked. It can lag behind an edit."""
        result, earlier, later = self._results.get(self.earlier), self.earlier.scan_state, self.later.scan_state
        if not result or self.is_masked or not (earlier.history and earlier.view and later.history and later.view):
            return None
        return FollowUp(
            Visit(result.analyses[0], earlier.history, earlier.view),
            Visit(result.analyses[1], later.history, later.view),
            result.comparison,
        )

    def compute_follow_up(self) -> FollowUp | None:
        """Return :attr:`follow_up` with all pending edits applied, for export. Blocks."""
        earlier, later = (session.scan_state.get_current_analysis() for session in (self.earlier, self.later))
        result = self._results.get(self.earlier)
        if earlier and later and result and not result.matches_analyses((earlier, later)):
            self._results[self.earlier] = ComparisonResult.compute((earlier, later), self.registration)
        return self.follow_up

    def get_shared_maps(self, kind: MapKind) -> SharedMaps | None:
        result = self._results.get(self.earlier)
        return result.maps.get(kind) if result and not self.is_masked else None

    def get_eye_history(self, session: ViewerSession) -> EyeHistory | None:
        """Return the history as of the scan of ``session``, or ``None`` if it is masked or not in :attr:`timelines`."""
        scan = get_scan(session)
        if not scan or session.scan_state.is_masked:
            return None
        is_recorded = any(scan.id in timeline.scan_ids for timeline in self.timelines)
        return build_eye_history(scan, self.timelines) if is_recorded else None

    def reload_timelines(self) -> None:
        """Load :attr:`timelines` in the background. The result of an older request is dropped."""

        def set_timelines(timelines: list[Timeline]) -> None:
            if request is self._timelines_request and timelines != self.timelines:
                self.timelines = timelines
                self.changed.emit()

        request = self._timelines_request = object()
        if self._timelines_scan_id:
            self.defer(partial(load_timelines, self._records, self._timelines_scan_id), set_timelines, lambda _: None)

    def disconnect_signals(self) -> None:
        """Stop following the record, before the views are deleted."""
        self._records.grader_changed.disconnect(self._clear_timelines)
        for session in self.sessions:
            session.scan_state.disconnect_signals()

    def reslice_earlier(self) -> Pixels | None:
        """Return the earlier volume resliced along the later scan's current B-scan, or ``None`` if unregistered."""
        if not (result := self._results.get(self.earlier)):
            return None
        return RegisteredVisit(*result.analyses, result.comparison.registration).get_bscan(self.later.cursor.index)

    def select_earlier(self, index: int) -> None:
        """Measure the change from ``sessions[index]``, which must not be the last."""
        self._earlier_index = index
        self.changed.emit()

    def swap_order(self) -> None:
        self.sessions[self._earlier_index], self.sessions[-1] = self.later, self.earlier
        self._update_state()

    def _clear_timelines(self) -> None:
        """The sessions update next, and the timelines are then loaded under the new grader's masking."""
        self.timelines, self._timelines_scan_id, self._timelines_request = [], "", object()

    def _get_transform(self, session: ViewerSession) -> ScanTransform | None:
        result = self._results.get(session)
        return result.comparison.transform if result else None

    def _update_state(self) -> None:
        scans = {session: scan for session in self.sessions if (scan := get_scan(session))}
        self.sessions = _sort_by_date(self.sessions, scans)
        self.identity_error = _find_identity_error(list(scans.values()))
        if (later_scan := scans.get(self.later)) and later_scan.id != self._timelines_scan_id:
            self._timelines_scan_id = later_scan.id
            self.reload_timelines()
        for session in self.sessions:
            self._discard_stale_result(session)
        for session in reversed(self.sessions):
            self._request_comparison(session)
        linked_sessions = () if self.identity_error else scans
        self.cursor_sync.set_transforms(self.later, {each: self._get_transform(each) for each in linked_sessions})
        self.changed.emit()

    def _get_analyses(self, session: ViewerSession) -> AnalysisPair | None:
        earlier, later = session.scan_state.unmasked_analysis, self.later.scan_state.unmasked_analysis
        return (earlier, later) if earlier and later and session is not self.later and not self.identity_error else None

    def _discard_stale_result(self, session: ViewerSession) -> None:
        analyses, result = self._get_analyses(session), self._results.get(session)
        if result and not (analyses and result.matches_volumes(analyses)):
            del self._results[session]

    def _request_comparison(self, session: ViewerSession) -> None:
        """Start at most one computation for each session, so that the edits of a drag are coalesced."""
        analyses, result = self._get_analyses(session), self._results.get(session)
        if analyses and not (result and result.matches_analyses(analyses)) and session not in self._pending_sessions:
            self._pending_sessions.add(session)
            self.defer(
                partial(ComparisonResult.compute, analyses, result.comparison.registration if result else None),
                partial(self._on_result, session),
                lambda _message: self._on_error(session, analyses),
            )

    def _on_result(self, session: ViewerSession, result: ComparisonResult) -> None:
        self._pending_sessions.discard(session)
        if (analyses := self._get_analyses(session)) and result.matches_analyses(analyses):
            self._results[session] = result
        self._update_state()

    def _on_error(self, session: ViewerSession, failed_analyses: AnalysisPair) -> None:
        """Discard the outdated result. The same analyses are not retried until the state changes again."""
        self._pending_sessions.discard(session)
        self._results.pop(session, None)
        if (analyses := self._get_analyses(session)) and not is_same_pair(analyses, failed_analyses):
            self._request_comparison(session)
        self.changed.emit()


def get_scan(session: ViewerSession) -> Scan | None:
    history = session.scan_state.history
    return history.scan if history else None


def _sort_by_date(sessions: list[ViewerSession], scans: dict[ViewerSession, Scan]) -> list[ViewerSession]:
    """Sort stably. A session that is not in ``scans``, as it is still loading, keeps its index."""

    def compare_dates(first: ViewerSession, second: ViewerSession) -> int:
        return is_earlier(scans[second], scans[first]) - is_earlier(scans[first], scans[second])

    loaded_sessions = iter(sorted(scans, key=cmp_to_key(compare_dates)))
    return [next(loaded_sessions) if session in scans else session for session in sessions]


def _find_identity_error(scans: list[Scan]) -> str:
    try:
        for first, second in combinations(scans, 2):
            require_same_patient(first, second)
    except PatientMismatchError as error:
        return str(error)
    return ""
