"""Timings. Run ``python -m benchmarks`` from the checkout, on an idle machine."""
