"""Persistent storage of patients, scans, model runs, gradings and treatments. This package does not import Qt."""
