"""Fits the calibration of a bundle on the validation split."""
