"""Graders and their gradings. A grading is stored separately from the model's result and from other graders' work."""

import math
from dataclasses import dataclass, field, fields, replace
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, Self

from ubix_engine import Settings
from ubix_engine.model.bundle import GradingScale, find_preset_scale
from ubix_engine.scan.orientation import Orientation
from ubix_engine.scan.volume import Spacing
from ubix_viewer.records.serialization import stored_as

OTHER_DISEASE, CANNOT_GRADE = "Other disease", "Cannot grade"
UNNAMED_GRADER = "Unnamed reader"


def list_grade_choices(scale: GradingScale) -> tuple[str, ...]:
    """Return the stages of ``scale``, followed by the grades that are not stages."""
    atrophy_grades = () if scale.atrophic else ("Geographic atrophy",)
    return tuple(dict.fromkeys((*scale.stages, *atrophy_grades, OTHER_DISEASE, CANNOT_GRADE)))


def get_scale_fields(scale: GradingScale, grade: str) -> dict[str, Any]:
    """Return the :class:`Grading` fields that store what ``grade`` means on ``scale``."""
    return {"scale": scale.name, "stages": scale.stages, "neovascular": _is_neovascular_stage(scale, grade)}


def get_current_time() -> datetime:
    """Return the current time in the local time zone."""
    return datetime.now(UTC).astimezone()


@dataclass(frozen=True)
class Grader:
    """A person who grades, and their masking options. ``name`` is empty until a name is chosen.

    Attributes
    ----------
    blinded
        Whether the model's result and other graders' work are hidden on each scan until this grader has graded it.
    hide_names
        Whether the case code replaces every name, ID, birth date and path.
    """

    name: str = ""
    blinded: bool = False
    hide_names: bool = False


@dataclass(frozen=True)
class GraderFindings:
    """A grader's findings; ``None`` means not assessed. ``detachment`` is PED, and ``active`` is MNV activity."""

    intraretinal_fluid: bool | None = None
    subretinal_fluid: bool | None = None
    detachment: bool | None = None
    atrophy: bool | None = None
    active: bool | None = None


FINDING_NAMES = tuple(finding.name for finding in fields(GraderFindings))


class Exposure(StrEnum):
    """Information that can bias a grader: the model's result, or another grader's grade or finding."""

    MODEL = "model"
    GRADE = "grade"
    INTRARETINAL_FLUID = "intraretinal_fluid"
    SUBRETINAL_FLUID = "subretinal_fluid"
    DETACHMENT = "detachment"
    ATROPHY = "atrophy"
    ACTIVE = "active"


@dataclass(frozen=True)
class Caliper:
    """A line on the B-scan with index ``bscan``. ``x`` is the A-scan and ``y`` the row, in pixels."""

    bscan: int
    x0: float
    y0: float
    x1: float
    y1: float

    @property
    def length_px(self) -> float:
        return math.hypot(self.x1 - self.x0, self.y1 - self.y0)

    def compute_length_um(self, spacing: Spacing) -> float | None:
        """Return the length in µm, or ``None`` if ``spacing`` lacks an axis along which the line extends."""
        extents = ((self.x1 - self.x0, spacing.lateral), (self.y1 - self.y0, spacing.axial))
        if any(pixels and not spacing_um for pixels, spacing_um in extents):
            return None
        return math.hypot(*(pixels * (spacing_um or 0) for pixels, spacing_um in extents))


@dataclass(frozen=True, kw_only=True)
class Grading:
    """One immutable version of one grader's work on one scan. Each change adds a version.

    Attributes
    ----------
    id, saved_at
        Of this version; empty and ``None`` if the grader has saved nothing.
    scale, stages
        The grading scale of ``grade``.
    neovascular
        Whether the scale declares ``grade`` neovascular; ``None`` if unknown, as in formats 1 and 2.
    graded_at, saw_model, saw_grade
        The time of the grade, and whether the grader had been exposed to the model's result or to another grade.
    saw_findings
        The names of other graders' findings to which the grader had been exposed; ``None`` in formats 1 and 2.
    is_adjudication
        Whether the grade was given by a third grader to resolve a disagreement.
    key_images
        The indices of the B-scans selected for the report.
    orientation
        The scan's orientation when the overrides, edits, calipers and key images were placed.
    model_fingerprint, anatomy_fingerprint, corrections_hash
        The networks and corrections in use at the time, as in :class:`ModelRun`.
    model_result, measurements
        The headline under ``settings``, and the measurements if ``settings`` are not the default.
    is_legacy
        Whether this version was migrated from format 1, which identified a scan by its pixels only.
    caution
        A warning to display if the grade may refer to another scan.
    """

    id: str = ""
    grader: str = field(default="", metadata=stored_as("reader"))
    saved_at: datetime | None = field(default=None, metadata=stored_as("at"))
    scale: str = ""
    stages: tuple[str, ...] = ()
    grade: str = ""
    neovascular: bool | None = None
    graded_at: datetime | None = None
    saw_model: bool = False
    saw_grade: bool = False
    saw_findings: tuple[str, ...] | None = None
    is_adjudication: bool = field(default=False, metadata=stored_as("settles"))
    findings: GraderFindings = GraderFindings()
    note: str = field(default="", repr=False)
    settings: Settings = field(default_factory=Settings)
    calipers: tuple[Caliper, ...] = ()
    key_images: tuple[int, ...] = ()
    orientation: Orientation = field(default_factory=Orientation)
    model_fingerprint: str = field(default="", metadata=stored_as("model"))
    anatomy_fingerprint: str = field(default="", metadata=stored_as("anatomy"))
    corrections_hash: str = field(default="", metadata=stored_as("corrected"))
    model_result: str = field(default="", metadata=stored_as("model_answer"))
    measurements: dict[str, Any] | None = None
    is_legacy: bool = field(default=False, metadata=stored_as("inherited"))
    caution: str = ""

    @property
    def grader_label(self) -> str:
        return self.grader or UNNAMED_GRADER

    @property
    def is_blind(self) -> bool:
        """Whether there is a grade, given without exposure to the model's result or to another grade."""
        return bool(self.grade) and not self.saw_model and not self.saw_grade

    @property
    def is_neovascular(self) -> bool:
        """Whether the grade is a neovascular stage of its scale."""
        if self.neovascular is not None:
            return self.neovascular
        preset_scale = find_preset_scale(self.stages)
        return bool(preset_scale and _is_neovascular_stage(preset_scale, self.grade))

    @property
    def has_edits(self) -> bool:
        """Whether the grader has changed the exclusion, the fovea or the segmentation."""
        return self.settings != Settings()

    def with_orientation(self, orientation: Orientation) -> Self:
        """Return a copy without the annotations whose coordinates are invalid under ``orientation``."""
        if orientation == self.orientation:
            return self
        same_bscans = orientation.axes[0] == self.orientation.axes[0]
        overrides = self.settings.overrides if same_bscans else {}
        settings = Settings(self.settings.measure, self.settings.mode, self.settings.threshold, overrides)
        key_images = self.key_images if same_bscans else ()
        return replace(
            self, settings=settings, calipers=(), key_images=key_images, measurements=None, orientation=orientation
        )


def _is_neovascular_stage(scale: GradingScale, grade: str) -> bool | None:
    return None if scale.neovascular is None else any(scale.stages[index] == grade for index in scale.neovascular)
