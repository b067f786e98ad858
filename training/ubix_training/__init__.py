"""Builds, calibrates and evaluates the models that UBIX Viewer runs."""
