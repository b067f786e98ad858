"""Formatting of B-scan numbers for users: counted from 1, with consecutive numbers joined into ranges."""

import numpy as np

from ubix_engine.arrays import Mask


def find_runs(mask: Mask) -> list[range]:
    """Return the index range of each run of true values in ``mask``."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return [range(start, stop) for start, stop in edges.reshape(-1, 2).tolist()]


def format_ranges(mask: Mask) -> str:
    """Return the B-scan numbers where ``mask`` is true, such as "9-12, 39-40, 45"."""
    return ", ".join(str(run.stop) if len(run) == 1 else f"{run.start + 1}-{run.stop}" for run in find_runs(mask))


def format_bscan_ranges(mask: Mask) -> str:
    """Like ``format_ranges``, with the noun: "B-scan 4" or "B-scans 9-12, 45"."""
    noun = "B-scan" if mask.sum() == 1 else "B-scans"
    return f"{noun} {format_ranges(mask)}"
