"""The open eye's history and its registered previous visit, both loaded in the background."""

from collections.abc import Callable
from functools import partial

from psygnal import Signal

from ubix_engine import Ensemble, Volume
from ubix_engine.errors import CancelledError
from ubix_viewer.presentation import scan_metadata
from ubix_viewer.presentation.eye_history import HistoryLine, list_history_lines
from ubix_viewer.records.database import RecordError
from ubix_viewer.records.scans import Scan
from ubix_viewer.services.eye_history import EyeHistory, load_eye_history
from ubix_viewer.services.registered_visit import RegisteredVisit, load_registered_visit
from ubix_viewer.session.analysis_updater import Defer
from ubix_viewer.session.scan_state import ScanState

type _LoadedHistory = tuple[EyeHistory | None, list[HistoryLine]]

_NO_HISTORY: _LoadedHistory = (None, [])


class EyeHistoryState:
    """Follows ``scan_state``. Call :meth:`reload_history` when the record changes.

    Attributes
    ----------
    history
        ``None`` until it is loaded, while the scan is masked, and if the eye is unknown.
    lines
        The text of :attr:`history`.
    is_loaded
        Whether :attr:`history` has been queried for the open scan.
    """

    changed = Signal()

    def __init__(self, scan_state: ScanState, defer: Defer) -> None:
        self._scan_state, self._defer = scan_state, defer
        self.history: EyeHistory | None = None
        self.lines: list[HistoryLine] = []
        self.is_loaded = False
        self._request_number = 0
        self._is_loading = False
        self._loaded_grade = ""
        scan_state.opened.connect(self._on_scan_opened)
        scan_state.changed.connect(self._on_scan_changed)

    def reload_history(self) -> None:
        """Query the record. Requests that arrive during a query are coalesced into one more query."""
        self._request_number += 1
        view = self._scan_state.view
        if view and not self._is_loading:
            self._is_loading = True
            on_result = partial(self._on_history_loaded, self._request_number)
            self._defer(partial(self._load_history, view.scan), on_result, lambda _: on_result(_NO_HISTORY))

    def _load_history(self, scan: Scan) -> _LoadedHistory:
        try:
            history = load_eye_history(self._scan_state.record_service, scan)
        except RecordError:  # the window already reports an unreadable record
            return _NO_HISTORY
        if not history:
            return _NO_HISTORY
        _ = history.known_mnv  # cached here, as it searches every visit
        return history, list_history_lines(history)

    def _on_history_loaded(self, request_number: int, loaded: _LoadedHistory) -> None:
        self._is_loading = False
        if request_number != self._request_number:
            self.reload_history()
        else:
            self.is_loaded = True
            self._publish_history(loaded)

    def _publish_history(self, loaded: _LoadedHistory) -> None:
        self.history, self.lines = loaded
        self.changed.emit()

    def _on_scan_opened(self) -> None:
        self.is_loaded, self._loaded_grade = False, self._scan_state.grading.grade
        self._publish_history(_NO_HISTORY)
        self.reload_history()

    def _on_scan_changed(self) -> None:
        """A grade can unmask the history or establish known MNV, and withdrawing it can mask the history again."""
        if (grade := self._scan_state.grading.grade) != self._loaded_grade:
            self._loaded_grade = grade
            if self._scan_state.is_masked:
                self._publish_history(_NO_HISTORY)
            self.reload_history()


class PreviousVisitState:
    """Registers the previous visit as soon as the open scan is analyzed, so that it can be shown without delay.

    Attributes
    ----------
    is_shown
        Whether the previous visit replaces the current B-scan.
    error_message
        Why the previous visit could not be loaded, or empty.
    """

    changed = Signal()

    def __init__(
        self, scan_state: ScanState, eye_history: EyeHistoryState, get_ensemble: Callable[[], Ensemble], defer: Defer
    ) -> None:
        self._scan_state, self._eye_history = scan_state, eye_history
        self._get_ensemble, self._defer = get_ensemble, defer
        self.visit: RegisteredVisit | None = None
        self.error_message = ""
        self.is_shown = False
        self._request: tuple[str, Volume] | None = None
        scan_state.changed.connect(self._update_request)
        eye_history.changed.connect(self._update_request)

    @property
    def is_available(self) -> bool:
        """Whether the eye has a previous visit that the grader may see."""
        return self._request is not None

    def set_shown(self, is_shown: bool) -> None:
        """Show or hide the visit. Showing it after an error tries again, as its file may have become reachable."""
        self.is_shown = is_shown and self.is_available
        if self.is_shown and self.error_message:
            self._load_visit()
        self.changed.emit()

    def _update_request(self) -> None:
        history, analysis = self._eye_history.history, self._scan_state.analysis
        previous = history.previous if history else None
        request = (previous.scan.id, analysis.volume) if previous and analysis else None
        if request != self._request:
            self._request, self.visit, self.error_message, self.is_shown = request, None, "", False
            self._load_visit()
            self.changed.emit()

    def _load_visit(self) -> None:
        request, analysis, records = self._request, self._scan_state.analysis, self._scan_state.record_service
        if not (request and analysis):
            return

        def check_cancelled(*_: int) -> None:
            if request is not self._request:
                raise CancelledError

        self.error_message = ""
        self._defer(
            lambda: load_registered_visit(request[0], analysis, self._get_ensemble(), records, check_cancelled),
            lambda visit: self._on_visit_loaded(request, visit, ""),
            lambda message: self._on_visit_loaded(request, None, message),
        )

    def _on_visit_loaded(self, request: tuple[str, Volume], visit: RegisteredVisit | None, message: str) -> None:
        if request is self._request:
            hides_names = self._scan_state.record_service.grader.hide_names
            self.visit, self.error_message = visit, scan_metadata.UNREADABLE if message and hides_names else message
            self.changed.emit()
