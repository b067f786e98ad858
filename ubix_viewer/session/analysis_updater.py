"""Recomputes the analysis of the open scan in the background when the grader changes its settings."""

from collections.abc import Callable
from functools import partial
from typing import Any

from psygnal import Signal

from ubix_engine import Analysis, Settings
from ubix_viewer.session.display_data import DisplayResult

type Defer = Callable[[Callable[[], Any], Callable[[Any], object], Callable[[str], object] | None], None]
"""``defer(task, on_result, on_error)`` runs ``task``, possibly on another thread, and calls back on this one."""


def run_synchronously(
    task: Callable[[], Any], on_result: Callable[[Any], object], on_error: Callable[[str], object] | None = None
) -> None:
    """The :data:`Defer` of a session without an event loop. An exception is passed to ``on_error`` and re-raised."""
    try:
        result = task()
    except Exception as error:
        if on_error:
            on_error(str(error))
        raise
    on_result(result)


class AnalysisUpdater:
    """Runs one update at a time, and keeps the previous result until the update finishes.

    Attributes
    ----------
    updated
        Emitted when :attr:`result` or :attr:`has_failed` changes.
    """

    updated = Signal()

    def __init__(self, model_analysis: Analysis, defer: Defer) -> None:
        self.result: DisplayResult | None = None
        self._model_analysis, self._defer = model_analysis, defer
        self._requested_settings = model_analysis.settings
        self._failed_settings: Settings | None = None
        self._is_updating = False

    @property
    def current(self) -> Analysis | None:
        """The analysis if it was computed with the most recently requested settings, else ``None``."""
        is_current = self.result and self.result.analysis.settings == self._requested_settings
        return self.result.analysis if self.result and is_current else None

    @property
    def has_failed(self) -> bool:
        """Whether the update for the most recently requested settings raised an error."""
        return not self.current and self._failed_settings == self._requested_settings

    def create_fresh_copy(self) -> AnalysisUpdater:
        """Return an updater for the same model analysis, without any grader's settings."""
        return AnalysisUpdater(self._model_analysis, self._defer)

    def request_settings(self, settings: Settings) -> None:
        """Start an update. Of the requests that arrive during an update, as in a drag, only the last is computed."""
        settings = settings.restrict_to_model(self._model_analysis.model)
        if settings != self._requested_settings:
            self._requested_settings, self._failed_settings = settings, None
        if not (self.current or self._is_updating or self.has_failed):
            self._is_updating = True
            task = partial(DisplayResult.from_analysis, self._model_analysis, settings, self.result)
            self._defer(task, self._on_result_computed, lambda _: self._on_update_failed(settings))

    def update_synchronously(self) -> None:
        """Compute the requested result on the calling thread, unless it is current or its update has failed."""
        if not (self.current or self.has_failed):
            self.result = DisplayResult.from_analysis(self._model_analysis, self._requested_settings, self.result)
            self.updated.emit()

    def _on_result_computed(self, result: DisplayResult) -> None:
        self._is_updating = False
        if not self.current:
            self.result = result
            self.request_settings(self._requested_settings)
            self.updated.emit()

    def _on_update_failed(self, settings: Settings) -> None:
        self._is_updating, self._failed_settings = False, settings
        self.request_settings(self._requested_settings)
        self.updated.emit()
