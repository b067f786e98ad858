"""The panels of the scan page."""
