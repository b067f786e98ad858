"""Blocks for the clinician's conclusion, the model's result, a grader's corrections, and warnings."""

from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QPainter, QPen

from ubix_engine import Analysis, Urgency
from ubix_viewer.export.report.layout import TEXT_COLOUR, Block
from ubix_viewer.export.report.page_elements import build_bullets
from ubix_viewer.export.report.report_data import ReportData
from ubix_viewer.export.report.typography import BODY, BOLD, CENTRE, HEADING, HEADLINE, SMALL, TextStyle
from ubix_viewer.presentation import findings, grading_labels
from ubix_viewer.presentation.quantities import SUMMARY_QUANTITIES
from ubix_viewer.records.model_runs import ModelRun

# (fill, text). The fill darkens with urgency, so that the order is visible in greyscale.
_BADGE_COLOURS = {
    Urgency.ROUTINE: ("#ffffff", TEXT_COLOUR),
    Urgency.REVIEW: ("#fbe3a6", TEXT_COLOUR),
    Urgency.SOON: ("#f0953c", TEXT_COLOUR),
    Urgency.URGENT: ("#8f0f1b", "#ffffff"),
}
_BADGE_HEIGHT = 19
_MAX_BRIEF_REASON_COUNT = 2


def build_conclusion(data: ReportData, width: float, style: TextStyle = HEADLINE) -> list[Block]:
    """Return the clinician's grade in ``style``, with its findings and signature."""
    grading = data.conclusion
    return [
        SMALL.build_line("Clinician's conclusion"),
        *style.build_paragraph(grading.grade or grading_labels.NOT_GRADED, width),
        *BOLD.build_sentences(grading_labels.format_grader_findings(grading.findings), width),
        *BODY.build_paragraph(data.format_signature(grading) if grading.grade else "", width),
    ]


def build_model_result(data: ReportData, width: float, is_primary: bool = False) -> list[Block]:
    """Return the model's own result, without corrections. It ``is_primary`` if the page has no conclusion."""
    analysis = data.model_analysis
    label = f"Model's result ({analysis.model.scale.name})"
    return [
        *SMALL.build_paragraph(f"{label}. No clinician has graded this scan." if is_primary else label, width),
        _build_headline(analysis, HEADLINE if is_primary else HEADING, width),
        *BODY.build_paragraph(f"{analysis.ground.rstrip('.')}.", width),
        *BOLD.build_sentences(findings.format_model_findings(analysis), width),
    ]


def build_corrections(data: ReportData, width: float) -> list[Block]:
    """Return who corrected what, the result after that, and the model's own values where they differ."""
    if not data.is_corrected:
        return []
    analysis, model_analysis = data.analysis, data.model_analysis
    changed_method = analysis.method if analysis.method != model_analysis.method else ""
    changes = "; ".join(filter(None, (grading_labels.describe_edits(analysis.settings), changed_method)))
    result = f"Result after the corrections: {analysis.headline}. {findings.format_model_findings(analysis)}"
    model_values = [
        f"{quantity.label} {text}."
        for quantity in SUMMARY_QUANTITIES
        if (text := quantity.format_measurement(model_analysis.measurements))
        != quantity.format_measurement(analysis.measurements)
    ]
    return [
        Block(4),
        *BOLD.build_paragraph(f"Corrected by {data.corrector}: {changes}.", width),
        *BODY.build_sentences(result, width),
        *BODY.build_sentences(f"Before the corrections: {' '.join(model_values)}" if model_values else "", width),
    ]


def build_warnings(data: ReportData, width: float, overflow_location: str = "") -> list[Block]:
    """Return disagreements and cautions in bold, followed by the reasons for review.

    With an ``overflow_location``, such as "on the next page", a long list of reasons is cut to the first.
    """
    conclusion = data.conclusion
    priority_messages = [
        grading_labels.format_disagreement(conclusion, ModelRun.from_analysis(data.model_analysis), data.was_known_mnv),
        *(
            f"Another grader's grade is {grading.grade} ({data.format_signature(grading)})."
            for grading in data.other_gradings
            if grading.grade and grading.grade != conclusion.grade
        ),
        conclusion.caution,
        data.notice,
    ]
    reasons = list_review_reasons(data)
    if overflow_location and len(reasons) > _MAX_BRIEF_REASON_COUNT:
        reasons = [reasons[0], f"{len(reasons) - 1} more reasons for review are {overflow_location}."]
    return [*build_bullets(priority_messages, width, BOLD), *build_bullets(reasons, width)]


def list_review_reasons(data: ReportData) -> list[str]:
    """Return the model's reasons for review, followed by any that only the corrected result has."""
    reasons = findings.get_review_reasons(data.model_analysis)
    added = [reason for reason in findings.get_review_reasons(data.analysis) if reason not in reasons]
    return [
        *(reason for reason in reasons if reason != data.model_analysis.ground),
        *(f"After the corrections: {reason}" for reason in added),
    ]


def get_measurement_title(*scans: ReportData) -> str:
    """Return the title of a table of the measurements of ``scans``, which says whether they include corrections."""
    return "Measured after corrections" if any(data.is_corrected for data in scans) else "Measured by the model"


def _build_headline(analysis: Analysis, style: TextStyle, width: float) -> Block:
    """Return the headline, with the urgency in a badge at the right."""
    fill_colour, text_colour = _BADGE_COLOURS[analysis.urgency]
    label, badge_style = findings.get_urgency_label(analysis.urgency), TextStyle(11, bold=True, colour=text_colour)
    badge_width = badge_style.measure_width(label) + 20
    lines = style.build_paragraph(analysis.headline, width - badge_width - 8)

    def draw(painter: QPainter, area: QRectF) -> None:
        for index, line in enumerate(lines):
            line.draw(painter, area.translated(0, index * style.height))
        top = area.top() + (style.height - _BADGE_HEIGHT) / 2
        badge = QRectF(area.right() - badge_width, top, badge_width, _BADGE_HEIGHT)
        painter.setPen(QPen(QColor(TEXT_COLOUR), 0.6))
        painter.setBrush(QColor(fill_colour))
        painter.drawRoundedRect(badge, _BADGE_HEIGHT / 2, _BADGE_HEIGHT / 2)
        badge_style.draw_text(painter, badge.center().x(), badge.top() + 1.8, label, CENTRE)

    return Block(len(lines) * style.height, draw)
