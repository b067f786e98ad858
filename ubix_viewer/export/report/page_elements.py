"""Blocks that all reports use: the letterhead, fields, headings, bullets, the signature and the footer."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date

from PySide6.QtCore import QRectF, QSizeF
from PySide6.QtGui import QPainter

from ubix_engine import __version__
from ubix_engine.staging.messages import RESEARCH_USE
from ubix_viewer.export.report.layout import (
    GUTTER,
    MUTED_COLOUR,
    TEXT_COLOUR,
    Block,
    build_breakable_row,
    build_row,
    build_rule,
    split_width,
    stack_blocks,
)
from ubix_viewer.export.report.metadata import ReportMetadata, deduplicate
from ubix_viewer.export.report.typography import BODY, BOLD, HEADING, RIGHT, SMALL, TextStyle, find_unprintable
from ubix_viewer.presentation import scan_metadata
from ubix_viewer.presentation.formatting import SEPARATOR, isolate_bidi

_NAME_STYLE = TextStyle(17, bold=True)
_FOOTER_STYLE = TextStyle(9, bold=True)
_FOOTER_NAME_FRACTIONS = (0.42, 0.16)  # of the page width, for the name and the ID


def build_letterhead(title: str, metadata: ReportMetadata, eye_label: str, width: float) -> list[Block]:
    """Return the title line, the patient's name beside ``eye_label``, and the notices on the whole report."""
    eye_width = _NAME_STYLE.measure_width(eye_label)
    name_width = width - eye_width - GUTTER
    name_lines = _NAME_STYLE.build_paragraph(metadata.identity.name, name_width)
    return [
        _build_justified_line(SMALL, title, f"Reported {date.today()}"),
        *build_breakable_row((name_width, name_lines), (eye_width, [_NAME_STYLE.build_line(eye_label)])),
        *BOLD.build_paragraph(f"{scan_metadata.SYNTHETIC}." if metadata.is_synthetic else "", width),
        *BOLD.build_paragraph(get_font_warning(metadata), width),
        *SMALL.build_paragraph(metadata.image_notice, width),
        Block(3),
    ]


def build_fields(values: Mapping[str, str], proportions: Sequence[float], width: float) -> list[Block]:
    """Return a row of ``values`` under their labels, in columns of ``proportions``."""
    columns = (
        (column_width, [SMALL.build_line(label), *BODY.build_paragraph(text, column_width)])
        for (label, text), column_width in zip(values.items(), split_width(width, *proportions), strict=True)
    )
    return build_breakable_row(*columns)


def build_heading(text: str, first_block: Block) -> Block:
    """Return a heading and ``first_block`` as one block, so that no page ends with a heading."""
    return stack_blocks(Block(10), HEADING.build_line(text), Block(4), first_block)


def build_bullets(messages: Iterable[str], width: float, style: TextStyle = BODY) -> list[Block]:
    """Return a bulleted paragraph for each non-empty message."""
    return [line for message in messages if message for line in style.build_paragraph(message, width, "•")]


def build_signature(width: float) -> Block:
    """Return the lines for the signer's name, the signature and the date."""
    columns = (
        (column_width, [Block(24), build_rule(1, MUTED_COLOUR), SMALL.build_line(label)])
        for label, column_width in zip(("Signed by", "Signature", "Date"), split_width(width, 4, 4, 2), strict=True)
    )
    return build_row(*columns)


def append_signature(blocks: Sequence[Block], page: QSizeF) -> list[Block]:
    """Return ``blocks`` and the signature, which is at the bottom of the page if they fit on one."""
    signature = build_signature(page.width())
    free_height = page.height() - sum(block.height + block.stretch for block in (*blocks, signature))
    return [*blocks, Block(max(0, int(free_height))), signature]


def get_font_warning(metadata: ReportMetadata) -> str:
    """Return a warning if the report has characters that no installed font has; otherwise an empty string."""
    if not find_unprintable(metadata.free_text):
        return ""
    return (
        "This computer has no font for some characters, which are printed as Unicode numbers, such as [U+D55C]. "
        "Install the Noto fonts and export the report again."
    )


def build_footer(metadata: ReportMetadata, width: float, page_number: int, page_count: int) -> list[Block]:
    """Return the footer, which identifies the patient, the eye, the model and the scans on every page."""
    provenance = SEPARATOR.join([f"UBIX Viewer {__version__}", *metadata.provenance])
    digests = (f"Scan SHA-256 {digest}" for digest in metadata.scan_digests)
    page_label = f"Page {page_number} of {page_count}"
    return [
        build_rule(5, TEXT_COLOUR),
        _build_justified_line(_FOOTER_STYLE, format_footer_identity(metadata, width), page_label),
        *_FOOTER_STYLE.build_paragraph(" ".join([RESEARCH_USE, *metadata.scale_limits]), width),
        *SMALL.build_paragraph("\n".join([provenance, *digests]), width),
    ]


def format_footer_identity(metadata: ReportMetadata, width: float) -> str:
    """Return the name, the ID and the eye. A name or ID that exceeds its fraction of ``width`` is elided."""
    names = (
        isolate_bidi(_FOOTER_STYLE.elide(name, fraction * width))
        for name, fraction in zip(metadata.identity.footer_names, _FOOTER_NAME_FRACTIONS, strict=False)
    )
    synthetic_label = scan_metadata.SYNTHETIC if metadata.is_synthetic else ""
    return SEPARATOR.join(deduplicate([*names, *metadata.eye_labels, synthetic_label]))


def _build_justified_line(style: TextStyle, left_text: str, right_text: str) -> Block:
    def draw(painter: QPainter, area: QRectF) -> None:
        style.draw_text(painter, area.left(), area.top(), left_text)
        style.draw_text(painter, area.right(), area.top(), right_text, RIGHT)

    return Block(style.height, draw)
