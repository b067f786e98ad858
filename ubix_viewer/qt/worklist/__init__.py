"""The worklist: the scans to be graded, grouped by patient."""

from ubix_viewer.qt.worklist.page import WorklistPage

__all__ = ["WorklistPage"]
