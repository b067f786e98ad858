"""Repeatability limits: the largest change in each measurement that acquisition differences alone produce.

``ubix-train evaluate`` estimates them from simulated repeat scans, so they are lower bounds.
"""

import math
from functools import cache

import msgspec

import ubix_resources
from ubix_engine.anatomy.measurements import Measurements

LIMITS_PATH = ubix_resources.DIRECTORY / "repeatability.json"
SAMPLING_DEPENDENT_NAMES = ("drusen.count", "drusen.largest_height_um", "drusen.largest_width_um")
"""A sparser raster misses drusen and their apexes, so these are compared only between rasters of similar density."""
_BSCAN_DISTANCE_TOLERANCE = 0.25


class RepeatabilityLimit(msgspec.Struct, frozen=True):
    """A limit of ``coefficient * value ** exponent``, and at least ``minimum``, in the measurement's unit.

    Segmentation errors lie on a lesion's surface, so ``exponent`` is 2/3 for a volume and 1/2 for an area.
    """

    minimum: float
    coefficient: float
    exponent: float

    def evaluate_at(self, value: float) -> float:
        """Return the limit for a measurement of magnitude ``value``."""
        return max(self.minimum, self.coefficient * math.pow(abs(value), self.exponent))


class RepeatabilityLimits(msgspec.Struct, frozen=True):
    """The limits by dotted measurement name, and the fingerprint of the segmentation network that they describe."""

    segmentation: str
    limits: dict[str, RepeatabilityLimit]


@cache
def load_limits() -> RepeatabilityLimits:
    """Return the limits that ship with the model."""
    return msgspec.json.decode(LIMITS_PATH.read_bytes(), type=RepeatabilityLimits)


def get_limit(name: str, value: float) -> float:
    """Return the limit of the measurement ``name``, such as "fluid.subretinal_nl", at the magnitude ``value``."""
    return load_limits().limits[name].evaluate_at(value)


def is_sampling_comparable(name: str, earlier: Measurements, later: Measurements) -> bool:
    """Return ``False`` if ``name`` depends on the distance between B-scans, and that is known to differ."""
    if name not in SAMPLING_DEPENDENT_NAMES or not (earlier.max_bscan_distance_um and later.max_bscan_distance_um):
        return True
    return math.isclose(earlier.max_bscan_distance_um, later.max_bscan_distance_um, rel_tol=_BSCAN_DISTANCE_TOLERANCE)


def is_significant_change(name: str, earlier: Measurements, later: Measurements) -> bool | None:
    """Return whether ``name`` changed by more than its limit at the mean of both values.

    The result is ``None`` if a value is missing, or if the two are not comparable.
    """
    earlier_value, later_value = earlier.get_value(name), later.get_value(name)
    if earlier_value is None or later_value is None or not is_sampling_comparable(name, earlier, later):
        return None
    return round(abs(later_value - earlier_value), 6) > get_limit(name, (earlier_value + later_value) / 2)


def list_significant_changes(earlier: Measurements, later: Measurements) -> tuple[str, ...]:
    """Return the dotted names of all measurements whose change exceeds their limit."""
    return tuple(name for name in load_limits().limits if is_significant_change(name, earlier, later))
