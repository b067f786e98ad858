"""Measures eyes again after each perturbation, and derives every measurement's repeatability limit."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from decimal import ROUND_CEILING, Context
from itertools import product
from operator import attrgetter, methodcaller
from typing import NamedTuple, TypedDict

from ubix_engine import Spacing, Volume
from ubix_engine.anatomy.fovea import create_center_fovea
from ubix_engine.anatomy.measurements import ETDRS_FIELDS, Measurements
from ubix_engine.anatomy.quantification import compute_measurements
from ubix_engine.anatomy.repeatability import RepeatabilityLimit, is_sampling_comparable
from ubix_engine.anatomy.segmentation import SegmentationNetwork
from ubix_engine.model.resampling import ROW_UM
from ubix_training.evaluation.anatomy import segment_volume
from ubix_training.evaluation.perturbations import PERTURBATIONS, PerturbationKind

type _ValueGetter = Callable[[Measurements], float | None]

_MIN_ELEVATION_NL, _MIN_DRUSEN_COUNT = 20, 5  # A relative change of a smaller value is not informative.


class MeasurementGroup(NamedTuple):
    """Measurements that share one limit, because too few eyes have each of them.

    Attributes
    ----------
    minimum
        The smallest limit. For a length it is the size of the network's pixel.
    exponent
        See :class:`RepeatabilityLimit`; 0 gives a constant limit.
    example_values
        The magnitudes at which the model card states a limit that is not constant.
    """

    label: str
    unit: str
    names: tuple[str, ...]
    minimum: float
    exponent: float = 0
    example_values: tuple[float, ...] = ()


class RepeatedEye(NamedTuple):
    """The measurements of one eye as scanned, and after each perturbation."""

    name: str
    is_stack: bool
    baseline: Measurements
    repeats: list[tuple[PerturbationKind, Measurements]]


class PerturbationResults(TypedDict):
    """The worst case over all eyes: relative changes, and the number of repeats in which fluid appears or vanishes."""

    repeats: int
    elevation_change: float | None
    drusen_count_change: float | None
    central_thickness_change_um: float | None
    fluid_flips: int


class GroupLimit(TypedDict):
    """The fitted limit of one :class:`MeasurementGroup`, and the number of eyes with a nonzero value."""

    minimum: float
    coefficient: float
    eyes: int


_VOLUME_EXPONENT = 0.667
_COLUMN_UM = 40.0
_FLUID_NAMES = tuple(
    f"fluid.{kind}{zone}_nl" for kind in ("intraretinal", "subretinal") for zone in ("", "_1mm", "_3mm", "_6mm")
)
_DRUSEN_VOLUME_NAMES = tuple(f"drusen.volume{zone}_mm3" for zone in ("", "_3mm", "_5mm"))
MEASUREMENT_GROUPS = (
    MeasurementGroup("Central thickness", "µm", ("thickness_um.centre",), ROW_UM),
    MeasurementGroup("Other ETDRS fields", "µm", tuple(f"thickness_um.{name}" for name in ETDRS_FIELDS[1:]), ROW_UM),
    MeasurementGroup("Foveal thickness", "µm", ("foveal_thickness_um",), ROW_UM),
    MeasurementGroup("Macular volume", "mm³", ("macular_volume_mm3",), 0.1),
    MeasurementGroup("IRF and SRF volume, in any zone", "nL", _FLUID_NAMES, 0.1, _VOLUME_EXPONENT, (1, 10, 100, 1000)),
    MeasurementGroup("PED volume", "nL", ("ped.volume_nl",), 0.1, _VOLUME_EXPONENT, (10, 100, 1000)),
    MeasurementGroup("PED height", "µm", ("ped.max_height_um",), ROW_UM),
    MeasurementGroup("PED width", "µm", ("ped.max_width_um",), _COLUMN_UM),
    MeasurementGroup("Drusen volume, in any zone", "mm³", _DRUSEN_VOLUME_NAMES, 0.001, _VOLUME_EXPONENT, (0.01, 0.1)),
    MeasurementGroup("Drusen count", "", ("drusen.count",), 1, 0.5, (5, 25, 100)),
    MeasurementGroup("Drusen height", "µm", ("drusen.largest_height_um",), ROW_UM),
    MeasurementGroup("Drusen width", "µm", ("drusen.largest_width_um",), _COLUMN_UM),
    MeasurementGroup("Atrophy area", "mm²", ("atrophy.area_mm2",), 0.01, 0.5, (1, 10)),
    MeasurementGroup("Distance from atrophy to the fovea", "µm", ("atrophy.distance_from_fovea_um",), _COLUMN_UM),
    MeasurementGroup("Ellipsoid zone loss area", "mm²", ("ez_loss.area_mm2",), 0.01, 0.5, (1, 10)),
)


def repeat_measurements(network: SegmentationNetwork, name: str, volume: Volume, is_stack: bool) -> RepeatedEye:
    """Measure ``volume`` before and after each perturbation. An unknown spacing is replaced by the assumed one.

    ``is_stack`` marks B-scans that are not adjacent on one retina, which cannot be subsampled and have no fovea.
    """
    if None in (volume.spacing.axial, volume.spacing.lateral, volume.spacing.between):
        volume = replace(volume, spacing=Spacing(*segment_volume(network, volume).working_spacing))

    def measure_volume(scan: Volume) -> Measurements:
        maps = segment_volume(network, scan)
        if not is_stack:
            return maps.measurements
        return compute_measurements(replace(maps.map_set, fovea=create_center_fovea(maps.geometry, located=False)))

    repeats = [
        (perturbation.kind, measure_volume(perturbed))
        for perturbation in PERTURBATIONS
        if not (is_stack and perturbation.kind is PerturbationKind.SUBSAMPLING)
        and (perturbed := perturbation.apply(volume)) is not None
    ]
    return RepeatedEye(name, is_stack, measure_volume(volume), repeats)


def summarize_perturbations(eyes: Sequence[RepeatedEye]) -> dict[str, PerturbationResults]:
    """Return the worst changes for each :class:`PerturbationKind` that applies to any of ``eyes``."""
    return {kind.value: _summarize_pairs(pairs) for kind in PerturbationKind if (pairs := _list_pairs(eyes, [kind]))}


def estimate_limits(eyes: Sequence[RepeatedEye]) -> dict[str, GroupLimit]:
    """Return, by group label, the smallest limit that covers every difference between a repeat and its baseline."""
    return {group.label: _estimate_group_limit(group, eyes) for group in MEASUREMENT_GROUPS}


def expand_limits(limits: dict[str, GroupLimit]) -> dict[str, RepeatabilityLimit]:
    """Convert the result of :func:`estimate_limits` to one limit per measurement name."""
    return {
        name: RepeatabilityLimit(limits[group.label]["minimum"], limits[group.label]["coefficient"], group.exponent)
        for group in MEASUREMENT_GROUPS
        for name in group.names
    }


def compute_elevation_volume_nl(measurements: Measurements) -> float | None:
    """Return the volume of the drusen and the PEDs together."""
    drusen_mm3, ped_nl = measurements.drusen.volume_mm3, measurements.ped.volume_nl
    return None if drusen_mm3 is None or ped_nl is None else 1000 * drusen_mm3 + ped_nl


def _estimate_group_limit(group: MeasurementGroup, eyes: Sequence[RepeatedEye]) -> GroupLimit:
    """A lesion that appears or vanishes raises the minimum, and one that changes in size raises the coefficient."""
    minimum, coefficient, eye_names = group.minimum, 0.0, set()
    for eye, name in product(eyes, group.names):
        pairs = [pair for pair in _list_pairs([eye], PerturbationKind) if is_sampling_comparable(name, *pair)]
        for first, second in _list_values(pairs, methodcaller("get_value", name)):
            if first and second:
                coefficient = max(coefficient, abs(second - first) / ((first + second) / 2) ** group.exponent)
                eye_names.add(eye.name)
            else:
                minimum = max(minimum, first, second)
    return GroupLimit(minimum=_round_up(minimum), coefficient=_round_up(coefficient), eyes=len(eye_names))


def _summarize_pairs(pairs: list[tuple[Measurements, Measurements]]) -> PerturbationResults:
    def find_worst_ratio(get_value: _ValueGetter, min_value: float) -> float | None:
        changes = [second / first - 1 for first, second in _list_values(pairs, get_value) if first >= min_value]
        return max(changes, key=abs, default=None)

    thickness_changes_um = [second - first for first, second in _list_values(pairs, attrgetter("central_thickness_um"))]
    return PerturbationResults(
        repeats=len(pairs),
        elevation_change=find_worst_ratio(compute_elevation_volume_nl, _MIN_ELEVATION_NL),
        drusen_count_change=find_worst_ratio(attrgetter("drusen.count"), _MIN_DRUSEN_COUNT),
        central_thickness_change_um=max(thickness_changes_um, key=abs, default=None),
        fluid_flips=sum(_has_fluid(baseline) != _has_fluid(repeat) for baseline, repeat in pairs),
    )


def _has_fluid(measurements: Measurements) -> bool:
    return bool(measurements.fluid.intraretinal_nl or measurements.fluid.subretinal_nl)


def _list_pairs(
    eyes: Sequence[RepeatedEye], kinds: Iterable[PerturbationKind]
) -> list[tuple[Measurements, Measurements]]:
    selected_kinds = set(kinds)
    return [(eye.baseline, repeat) for eye in eyes for kind, repeat in eye.repeats if kind in selected_kinds]


def _list_values(pairs: list[tuple[Measurements, Measurements]], get_value: _ValueGetter) -> list[tuple[float, float]]:
    values = ((get_value(baseline), get_value(repeat)) for baseline, repeat in pairs)
    return [(first, second) for first, second in values if first is not None and second is not None]


def _round_up(value: float) -> float:
    """Round up to two significant digits."""
    return float(Context(prec=2, rounding=ROUND_CEILING).create_decimal(f"{value:.9f}"))
