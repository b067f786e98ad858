"""Everything that a report may print about one scan."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property

import msgspec

from ubix_engine import Analysis, Volume, __version__
from ubix_engine.arrays import Mask, Pixels
from ubix_engine.scan.en_face import compute_display_range, project_full_depth
from ubix_engine.scan.volume import Localizer
from ubix_viewer.export.report.identity import PrintedIdentity
from ubix_viewer.presentation import eye_history as history_labels
from ubix_viewer.presentation import grading_labels, scan_metadata
from ubix_viewer.presentation.cropping import find_text_mask
from ubix_viewer.presentation.formatting import WITHHELD
from ubix_viewer.presentation.measurement_change import FormattedChange
from ubix_viewer.presentation.quantities import Quantity
from ubix_viewer.records.gradings import Grading
from ubix_viewer.records.scan_history import ScanView
from ubix_viewer.records.scans import Scan
from ubix_viewer.services.disclosure import get_model_analysis
from ubix_viewer.services.eye_history import EyeHistory


@dataclass(frozen=True, eq=False)
class ReportData:
    """One scan's analysis and gradings. Pages take all names, dates, free text and images from here.

    Attributes
    ----------
    analysis
        Computed with the settings of ``view.edited_grading``, so it includes that grader's corrections.
    view
        What the masking policy discloses about the scan.
    anonymous
        Whether to withhold names, paths, dates, free text, and images that may contain text.
    notice
        A warning to print in bold, such as that the model has changed since the grading.
    """

    analysis: Analysis
    view: ScanView
    anonymous: bool = False
    eye_history: EyeHistory | None = None
    notice: str = ""

    @property
    def volume(self) -> Volume:
        return self.analysis.volume

    @property
    def scan(self) -> Scan:
        return self.view.scan

    @cached_property
    def identity(self) -> PrintedIdentity:
        return PrintedIdentity.from_scan(self.scan, self.anonymous)

    @property
    def scan_time(self) -> str:
        return WITHHELD if self.anonymous else scan_metadata.format_scan_time(self.volume)

    @property
    def source_name(self) -> str:
        if self.identity.is_withheld:
            return WITHHELD
        return scan_metadata.format_source_name(self.volume) or scan_metadata.UNKNOWN

    @property
    def notes(self) -> list[str]:
        return scan_metadata.get_visible_notes(self.volume, self.analysis, self.identity.is_withheld)

    @cached_property
    def model_analysis(self) -> Analysis:
        """The model's own result: ``analysis`` with the default settings and no corrections."""
        return get_model_analysis(self.analysis)

    @property
    def is_corrected(self) -> bool:
        return self.model_analysis is not self.analysis

    @property
    def corrector(self) -> str:
        """The name of the grader whose corrections ``analysis`` includes."""
        return grading_labels.format_grader_name((self.view.edited_grading or self.view.grading).grader)

    @cached_property
    def conclusion(self) -> Grading:
        """The grading printed first: an adjudication, else the current grader's grade, else the latest grade."""
        own, final = self.view.grading, self.view.final_grading
        return final if final.grade and (final.is_adjudication or not own.grade) else own

    @cached_property
    def other_gradings(self) -> list[Grading]:
        """The gradings other than ``conclusion`` that have a grade, a finding or a note."""
        gradings = {grading.grader: grading for grading in (self.view.grading, *self.view.other_gradings)}
        gradings.pop(self.conclusion.grader, None)
        return [grading for grading in gradings.values() if _has_content(grading)]

    @property
    def was_known_mnv(self) -> bool:
        """Whether an earlier scan of the eye was graded neovascular."""
        return self.eye_history is not None and self.eye_history.has_prior_mnv_grade

    @cached_property
    def known_mnv(self) -> str:
        return history_labels.format_known_mnv(self.eye_history, self.analysis) if self.eye_history else ""

    @cached_property
    def history_lines(self) -> list[history_labels.HistoryLine]:
        """The eye's previous visit, injections, acuity and fellow eye. Another visit's note is never printed."""
        if not self.eye_history:
            return []
        lines = history_labels.list_history_lines(self.eye_history, include_dates=not self.anonymous)
        return [line for line in lines if line.code is not history_labels.HistoryCode.NOTE]

    @cached_property
    def changes(self) -> dict[Quantity, FormattedChange]:
        """Each displayed quantity's change since the last visit; empty if that has no measurements."""
        return history_labels.format_changes(self.eye_history, self.analysis) if self.eye_history else {}

    @cached_property
    def grey_limits(self) -> tuple[int, int]:
        return compute_display_range(self.volume)

    @cached_property
    def en_face(self) -> Pixels:
        return project_full_depth(self.volume)

    @property
    def localizer(self) -> Localizer | None:
        """The localizer, if it has scan lines. Scanners burn names into localizers, so it is withheld with them."""
        localizer = self.volume.localizer
        return localizer if localizer and localizer.lines is not None and not self.identity.is_withheld else None

    @cached_property
    def text_mask(self) -> Mask:
        return find_text_mask(self.volume)

    @property
    def may_print_bscans(self) -> bool:
        """False if the identity is withheld and the source declares burnt-in text, which can overlap the retina."""
        return not (self.identity.is_withheld and self.volume.burned_in_annotation)

    def get_note(self, grading: Grading) -> str:
        """Return the note of ``grading``, or "withheld" if the identity is, as a note can name the patient."""
        return WITHHELD if self.identity.is_withheld and grading.note else grading.note

    def format_signature(self, grading: Grading) -> str:
        return grading_labels.format_signature(grading, include_date=not self.anonymous)

    @property
    def free_text(self) -> str:
        """All printed text that came from users or files, for checking font coverage."""
        texts = [self.identity.name, self.identity.id, self.source_name, self.volume.scanner or "", *self.notes]
        for grading in (self.conclusion, *self.other_gradings):
            texts += [grading.grader, grading.grade, self.get_note(grading)]
        return " ".join([*texts, *(line.text for line in self.history_lines)])

    @cached_property
    def fingerprint(self) -> str:
        """A digest of everything that is printed about the scan."""
        analysis, volume, annotations = self.analysis, self.volume, self.view.grading
        gradings = [
            (
                (self.format_signature(grading), grading.grade, grading.scale),
                (grading.findings, self.get_note(grading), grading.caution),
            )
            for grading in (self.conclusion, *self.other_gradings)
            if _has_content(grading)
        ]
        return compute_digest(
            (__version__, analysis.model.fingerprint, analysis.anatomy_fingerprint),
            (self.scan.digest, self.scan.corrections.orientation, sorted(volume.missing), volume.geometry_key),
            (self.identity, self.scan_time, self.source_name, volume.scanner, self.notes),
            (scan_metadata.format_eye(volume), scan_metadata.format_spacing(volume), volume.pattern),
            (volume.first_at_bottom, volume.orientation_doubt, volume.vendor_thickness),
            (replace(analysis.settings, overrides={}), sorted(analysis.settings.overrides.items())),
            (gradings, annotations.calipers, annotations.key_images, self.is_corrected and self.corrector),
            (self.notice, self.known_mnv, self.history_lines, list(self.changes.values())),
        )


def compute_digest(*content: object) -> str:
    """Return the SHA-256 of ``content``, which consists of types that msgspec can convert."""
    return hashlib.sha256(ascii(msgspec.to_builtins(content, order="deterministic")).encode()).hexdigest()


def _has_content(grading: Grading) -> bool:
    return bool(grading.grade or grading.note or grading_labels.format_grader_findings(grading.findings))
