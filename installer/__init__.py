"""Builds the application that needs no Python. Run ``python -m installer`` from the checkout."""
