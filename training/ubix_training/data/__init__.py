"""Labelled scans: their tables, grading scales and splits."""
