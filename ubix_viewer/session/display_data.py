"""Data derived for display. It is slow to compute, so it is computed off the UI thread."""

from dataclasses import dataclass, replace
from typing import Self

from ubix_engine import Analysis, Settings, Volume
from ubix_engine.anatomy.geometry import ScanGeometry
from ubix_engine.anatomy.slabs import compute_slabs
from ubix_engine.arrays import Ints, Pixels
from ubix_engine.scan.en_face import Slab, compute_display_range, find_tissue_rows, project_full_depth
from ubix_viewer.presentation import figure_data
from ubix_viewer.presentation.cropping import get_retina_rows
from ubix_viewer.presentation.findings import format_model_findings, get_review_reasons
from ubix_viewer.records.model_runs import ModelRun
from ubix_viewer.session.key_bscans import KeyBScanRange, list_model_key_bscans


@dataclass(frozen=True, eq=False)
class DisplayImages:
    """The display data that needs no analysis.

    Attributes
    ----------
    en_face
        (B-scan, A-scan): the full-depth projection.
    intensity_limits
        The pixel values that are drawn black and white by default.
    tissue_rows
        The rows that contain tissue in any B-scan.
    """

    en_face: Pixels
    intensity_limits: tuple[int, int]
    tissue_rows: range
    geometry: ScanGeometry

    @classmethod
    def from_volume(cls, volume: Volume) -> Self:
        en_face, geometry = project_full_depth(volume), ScanGeometry.from_volume(volume)
        return cls(en_face, compute_display_range(volume), find_tissue_rows(volume), geometry)


@dataclass(frozen=True, eq=False)
class DisplayResult:
    """An analysis under a grader's settings, with the derived values that the views display.

    Attributes
    ----------
    model_run
        The model's own result, without the grader's changes.
    bscan_stages
        (B-scan, 2): the stage index of each B-scan without and with exclusion, or -1.
    slabs
        The (B-scan, A-scan) en face image of each slab.
    retina_rows
        For each B-scan, the rows that contain the retina, or ``None`` if it was not found.
    """

    analysis: Analysis
    model_run: ModelRun
    headline: str
    findings: str
    rationale: str
    summary: str
    warnings: list[str]
    key_bscans: list[KeyBScanRange]
    bscan_stages: Ints
    slabs: dict[Slab, Pixels]
    retina_rows: list[range | None]

    @classmethod
    def from_analysis(cls, model_analysis: Analysis, settings: Settings, previous: DisplayResult | None = None) -> Self:
        """Apply ``settings`` to ``model_analysis``, reusing the parts of ``previous`` that they do not affect."""
        analysis = model_analysis
        if settings != analysis.settings:
            analysis = replace(analysis, settings=settings)
        if previous and previous.analysis.settings.edits == settings.edits:
            slabs = previous.slabs
        else:
            slabs = compute_slabs(analysis.volume, analysis.anatomy)
        if previous:  # the image must not move while the grader corrects a boundary
            retina_rows = previous.retina_rows
        else:
            retina_rows = [get_retina_rows(analysis.anatomy, index) for index in range(len(analysis.volume))]
        return cls(
            analysis,
            previous.model_run if previous else ModelRun.from_analysis(model_analysis),
            analysis.headline,
            format_model_findings(analysis),
            f"{analysis.ground}." if analysis.ubix else "",
            analysis.summary,
            get_review_reasons(analysis),
            list_model_key_bscans(analysis),
            figure_data.get_bscan_stages(analysis),
            slabs,
            retina_rows,
        )
