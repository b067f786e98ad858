"""The codes with which triage reports its results. :mod:`ubix_engine.staging.flag_messages` words them."""

from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto

import numpy as np

from ubix_engine.arrays import Mask
from ubix_engine.staging.findings import Finding


class Flag(StrEnum):
    """A reason to review a scan, or to give no stage. ``docs/guide.md`` defines each."""

    NOT_A_RASTER = "not_a_raster"
    TOO_SMALL = "too_small"
    ORIENTATION = "orientation"
    TOO_FEW_KEPT = "too_few_kept"
    STAGE_CHANGED = "stage_changed"
    OTHER_DISEASE = "other_disease"
    UNEXPLAINED = "unexplained"
    UNDIVIDED = "undivided"
    UNDECLARED_SCALE = "undeclared_scale"
    FOVEA_NOT_FOUND = "fovea_not_found"
    GAP = "gap"
    CENTRE_LOST = "centre_lost"
    MANY_LOST = "many_lost"
    DOUBTFUL_QUALITY = "doubtful_quality"
    HIGH_ENTROPY = "high_entropy"
    ISOLATED = "isolated"
    OUTWEIGHED = "outweighed"
    LOW_PROBABILITY = "low_probability"
    FEW_BSCANS = "few_bscans"


class AtrophyAmbiguity(Enum):
    """Why central atrophy cannot be distinguished from non-central atrophy."""

    NO_FOVEA = auto()
    DISTANCE_UNKNOWN = auto()
    NOT_SEGMENTED = auto()


class DrusenAmbiguity(Enum):
    """Why early AMD cannot be distinguished from intermediate AMD."""

    NOT_SEGMENTED = auto()
    AXIAL_SPACING_UNKNOWN = auto()
    NOT_A_RASTER = auto()


@dataclass(frozen=True)
class GapDetail:
    """The extent of a gap across B-scans (None without a spacing), and whether a diseased B-scan adjoins it."""

    extent_um: float | None
    adjoins_disease: bool


@dataclass(frozen=True, eq=False)
class RaisedFlag:
    """A flag, the (B-scan,) mask of the B-scans that it concerns, and the detail that its code takes, if any."""

    flag: Flag
    bscans: Mask = field(default_factory=lambda: np.zeros(0, bool))
    detail: AtrophyAmbiguity | DrusenAmbiguity | GapDetail | Finding | None = None
