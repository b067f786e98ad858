"""Exports to files: PDF reports, DICOM objects, CSV tables and label volumes."""
