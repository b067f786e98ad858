"""The cautions of a comparison: what is unknown, and what can alter the measurements although the eye is unchanged."""

from collections.abc import Iterator
from enum import StrEnum

from ubix_viewer.presentation.formatting import isolate_bidi
from ubix_viewer.services.follow_up import FollowUp, is_confirmed_same_patient

IDENTITY_UNCONFIRMED = "The record does not confirm that these scans are of one patient."
_MIN_OVERLAP_COVERAGE = 0.9


class CautionCode(StrEnum):
    IDENTITY_UNCONFIRMED = "identity_unconfirmed"
    UNDATED = "undated"
    SCANNER_CHANGED = "scanner_changed"
    PATTERN_CHANGED = "pattern_changed"
    MODEL_CHANGED = "model_changed"
    REMEASURED = "remeasured"
    NOT_GRADABLE = "not_gradable"
    EDITED = "edited"
    LOW_COVERAGE = "low_coverage"


type _Cautions = Iterator[tuple[CautionCode, str]]


def find_cautions(follow_up: FollowUp) -> list[tuple[CautionCode, str]]:
    """Return the code and the message of each caution that applies."""
    return [*_check_identity(follow_up), *_check_acquisition(follow_up), *_check_measurement(follow_up)]


def list_cautions(follow_up: FollowUp) -> list[str]:
    return [message for _, message in find_cautions(follow_up)]


def _check_identity(follow_up: FollowUp) -> _Cautions:
    earlier, later = (visit.scan for visit in follow_up.visits)
    if not is_confirmed_same_patient(earlier, later):
        yield CautionCode.IDENTITY_UNCONFIRMED, IDENTITY_UNCONFIRMED
    if not (earlier.acquired and later.acquired):
        yield CautionCode.UNDATED, "A scan has no date, so the order of the two is unknown."


def _check_acquisition(follow_up: FollowUp) -> _Cautions:
    earlier, later = volumes = [visit.analysis.volume for visit in follow_up.visits]
    if earlier.scanner != later.scanner:
        scanners = ", then ".join(isolate_bidi(volume.scanner or "unknown") for volume in volumes)
        verb = "changed" if earlier.scanner and later.scanner else "may have changed"
        yield CautionCode.SCANNER_CHANGED, f"The scanner {verb} ({scanners}), which affects the measurements."
    if earlier.pixels.shape[::2] != later.pixels.shape[::2]:
        patterns = ", then ".join("{} × {}".format(*volume.pixels.shape[::2]) for volume in volumes)
        yield CautionCode.PATTERN_CHANGED, f"The scan pattern changed ({patterns}), which affects small lesions."


def _check_measurement(follow_up: FollowUp) -> _Cautions:
    models = {(visit.analysis.model.fingerprint, visit.analysis.anatomy_fingerprint) for visit in follow_up.visits}
    recorded_runs = [run for visit in follow_up.visits for run in visit.history.runs]
    if len(models) > 1:
        yield CautionCode.MODEL_CHANGED, "The model changed, which affects the measurements."
    elif any((run.model_fingerprint, run.anatomy_fingerprint) not in models for run in recorded_runs):
        yield CautionCode.REMEASURED, "The current model measured both scans, so older reports may give other values."
    for name, visit in zip(("earlier", "later"), follow_up.visits, strict=True):
        if visit.analysis.ubix is None:
            yield CautionCode.NOT_GRADABLE, f"The {name} scan is not gradable."
        if visit.analysis.settings.edits:
            yield CautionCode.EDITED, f"The {name} scan's segmentation was corrected manually."
    coverage = min((values.covered for values in follow_up.comparison.shared or ()), default=1)
    if coverage < _MIN_OVERLAP_COVERAGE:
        yield CautionCode.LOW_COVERAGE, f"Only {coverage:.0%} of the overlap could be measured in both scans."
