"""Evaluates a bundle on data that was not used to train or calibrate it."""
