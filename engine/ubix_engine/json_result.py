"""The JSON object that ``ubix analyze --json`` prints. ``docs/commands.md`` describes each field."""

from typing import Any

import numpy as np

from ubix_engine.scan.numbering import find_runs
from ubix_engine.staging.analysis import Analysis
from ubix_engine.staging.pooling import Prediction
from ubix_engine.version import __version__


def serialize_analysis(analysis: Analysis, read_seconds: float = 0.0) -> dict[str, Any]:
    """Return `analysis` as JSON-compatible values, without patient identifiers."""
    volume, model, settings = analysis.volume, analysis.model, analysis.settings
    return {
        "source": volume.source,
        "series": volume.series,
        "status": analysis.status.value,
        "reasons": analysis.reasons,
        "flags": [concern.flag.value for concern in analysis.concerns],
        "headline": analysis.headline,
        "ground": analysis.ground,
        "findings": [finding.value for finding in analysis.findings],
        "urgency": analysis.urgency.name.lower(),
        "notes": analysis.notes,
        "volume": {
            "shape": list(volume.pixels.shape),
            "laterality": volume.laterality,
            "spacing_um": {axis: getattr(volume.spacing, axis) for axis in ("axial", "lateral", "between")},
            "spacing_estimated": sorted(volume.spacing.estimated),
            "format": volume.format,
            "scanner": volume.scanner,
            "pattern": volume.pattern and volume.pattern.value,
            "synthetic": volume.synthetic,
        },
        "stages": list(analysis.stages),
        "mil": _serialize_prediction(analysis.mil),
        "ubix": analysis.ubix and _serialize_prediction(analysis.ubix),
        "method": {"mode": settings.mode, "measure": settings.measure.value, "threshold": analysis.exclusion.threshold},
        "measurements": analysis.measurements.to_json(),
        "bscans": [_serialize_bscan(analysis, index) for index in range(len(volume))],
        "model": {
            "name": model.name,
            "fingerprint": model.fingerprint,
            "anatomy": analysis.anatomy_fingerprint,
            "members": model.members,
            "pooling": model.pooling,
            "technique": model.design.technique,
            "passes": model.design.passes,
            "scale": model.scale.name,
            "limits": model.scale.limits,
            "software": __version__,
        },
        "device": analysis.device,
        "seconds": {"read": round(read_seconds, 4), "analyze": round(analysis.seconds, 4)},
    }


def serialize_error(source: str, reason: str) -> dict[str, Any]:
    """Return the JSON object for a `source` that could not be analysed."""
    return {"source": source, "status": "error", "reasons": [reason]}


def _serialize_prediction(prediction: Prediction) -> dict[str, Any]:
    return {
        "stage": prediction.stage,
        "competing_stage": prediction.competing_stage,
        "probabilities": prediction.probabilities.tolist(),
    }


def _serialize_bscan(analysis: Analysis, index: int) -> dict[str, Any]:
    exclusion, uncertainty = analysis.exclusion, float(analysis.uncertainty[index])
    scores = {
        "stage": int(analysis.scores.stages[index]),
        "probabilities": analysis.scores.probabilities[index].tolist(),
        "uncertainty": uncertainty if np.isfinite(uncertainty) else None,
    }
    return {
        "number": index + 1,
        **(scores if exclusion.scored[index] else dict.fromkeys(scores)),
        "findings": [finding.value for finding in analysis.findings_in(index)],
        "excluded": bool(exclusion.excluded[index]),
        "excluded_columns": [[run.start, run.stop] for run in find_runs(exclusion.excluded_columns[index])],
        "missing": index in analysis.volume.missing,
        "reason": analysis.describe_exclusion(index),
    }
