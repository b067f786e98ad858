"""The reading centre window: adjudication and agreement statistics."""

from ubix_viewer.qt.reading_centre.window import ReadingCentreWindow

__all__ = ["ReadingCentreWindow"]
