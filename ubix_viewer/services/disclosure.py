"""Prepares an analyzed scan for export: applies the masking policy and the corrections, and records the exposure."""

from dataclasses import replace

from ubix_engine import Analysis, Settings
from ubix_viewer.records.model_runs import ModelRun
from ubix_viewer.records.scan_history import ScanHistory
from ubix_viewer.services.follow_up import Visit
from ubix_viewer.services.record_service import RecordService


def disclose_visit(analysis: Analysis, history: ScanHistory, records: RecordService) -> Visit:
    """Return the scan as the current grader may see it, and record the exposure.

    The visit's analysis has the settings of ``view.edited_grading``, as in the worklist, whatever those of
    ``analysis``. Raises MaskedError if the scan is masked from the grader.
    """
    records.require_unmasked(history)
    model_analysis = get_model_analysis(analysis)
    run = ModelRun.from_analysis(model_analysis)
    view = records.disclose(history, run)
    if not (grading := view.edited_grading):
        return Visit(model_analysis, history, view)
    view = replace(view, run=run.with_remeasured_gradings([grading], model_analysis))
    return Visit(_apply_settings(analysis, grading.settings.restrict_to_model(analysis.model)), history, view)


def get_model_analysis(analysis: Analysis) -> Analysis:
    """Return the model's own result: ``analysis`` with the default settings, or itself if it has them."""
    return _apply_settings(analysis, Settings(analysis.model.measure))


def _apply_settings(analysis: Analysis, settings: Settings) -> Analysis:
    return analysis if settings == analysis.settings else replace(analysis, settings=settings)
