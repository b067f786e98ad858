"""Turns network outputs into a stage, findings, flags and an urgency."""
