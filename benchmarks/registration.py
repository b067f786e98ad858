"""Registration accuracy on simulated follow-up visits of the real eyes in ``$UBIX_DATA/volumes``."""

import os
from collections import defaultdict
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.common import Table
from tests.simulated_visits import simulate_visit
from ubix_engine import Analysis, Ensemble, Spacing, Volume, list_series
from ubix_engine.anatomy.change import Comparison, compare
from ubix_engine.anatomy.registration import register_scans
from ubix_engine.anatomy.transform import ScanTransform

_VISITS_PER_EYE, _MAX_SHIFT_UM, _MAX_ROTATION_DEG = 4, 800, 8
_MIN_BSCAN_COUNT = 49


class _RegistrationErrors(NamedTuple):
    shift_um: float
    rotation_deg: float
    central_thickness_um: float


def run_benchmark(_: Path) -> Table:
    """Yield the table's header and rows."""
    yield (
        "Pairs",
        "Registered",
        "Worst shift error, µm",
        "Worst rotation error, °",
        "Worst central thickness change, µm",
    )
    directories = sorted(Path(os.environ.get("UBIX_DATA", "../shared/data"), "volumes").glob("*/"))
    ensemble, random = Ensemble(device="cpu"), np.random.default_rng(0)
    volumes = (list_series(directory)[0].load() for directory in directories)
    eyes = [_analyze_with_spacing(volume, ensemble) for volume in volumes if len(volume) >= _MIN_BSCAN_COUNT]
    errors: dict[str, list[_RegistrationErrors | None]] = defaultdict(list)
    for eye in eyes:
        for seed in range(_VISITS_PER_EYE):
            along_um, across_um = random.uniform(-_MAX_SHIFT_UM, _MAX_SHIFT_UM, 2).tolist()
            rotation_deg = random.uniform(-_MAX_ROTATION_DEG, _MAX_ROTATION_DEG)
            visit = simulate_visit(eye.volume, (along_um, across_um), rotation_deg, seed)
            for name, (later, center_offset_um) in _create_variants(visit).items():
                comparison = compare(eye, ensemble.analyze(later))
                errors[name].append(_compute_errors(comparison, (along_um, across_um - center_offset_um), rotation_deg))
    for name, results in errors.items():
        registered = [result for result in results if result]
        shift_um, rotation_deg, thickness_um = np.max(registered, axis=0)
        yield (
            name,
            f"{len(registered)} of {len(results)}",
            f"{shift_um:.0f}",
            f"{rotation_deg:.2f}",
            f"{thickness_um:.1f}",
        )
    matches = [_is_registered_without_metadata(*pair) for pair in permutations(eyes, 2)]
    yield "Different eyes, without laterality or orientation", f"{sum(matches)} of {len(matches)}", "", "", ""


def _analyze_with_spacing(volume: Volume, ensemble: Ensemble) -> Analysis:
    """The simulated shift is in µm, so a scan without a spacing gets the assumed one."""
    analysis = ensemble.analyze(volume)
    if volume.spacing.between:
        return analysis
    return ensemble.analyze(replace(volume, spacing=Spacing(*analysis.survey.working_spacing)))


def _create_variants(visit: Volume) -> dict[str, tuple[Volume, float]]:
    """Return each variant with the offset of its center from the center of ``visit``, across the B-scans."""
    without_localizer, between_um = (
        replace(visit, localizer=None, positions=None, quality=()),
        visit.spacing.between or 0,
    )
    subsampled = replace(
        without_localizer,
        pixels=np.ascontiguousarray(visit.pixels[::2]),
        spacing=replace(visit.spacing, between=2 * between_um),
    )
    center_offset_um = (len(subsampled) - 1 - (len(visit) - 1) / 2) * between_um
    return ({"With localizers": (visit, 0.0)} if visit.localizer else {}) | {
        "En face images only": (without_localizer, 0.0),
        "En face images, every second B-scan": (subsampled, center_offset_um),
    }


def _compute_errors(
    comparison: Comparison, shift_um: tuple[float, float], rotation_deg: float
) -> _RegistrationErrors | None:
    if not (transform := comparison.transform):
        return None
    change = comparison.to_json()["change"]
    return _RegistrationErrors(
        float(np.hypot(*np.subtract(transform.shift, shift_um))),
        abs(transform.rotation_deg - rotation_deg),
        abs(change["thickness_um"]["centre"] or 0) if change else 0.0,
    )


def _is_registered_without_metadata(first: Analysis, second: Analysis) -> bool:
    first_volume, second_volume = (
        replace(analysis.volume, laterality=None, positions=None, first_at_bottom=None) for analysis in (first, second)
    )
    return isinstance(register_scans(first_volume, first.survey, second_volume, second.survey), ScanTransform)
