"""Connected components of an en face mask, and statistics over them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ubix_engine.arrays import Floats, Ints, Mask

_WITHIN_BSCAN = np.array([[0, 0, 0], [1, 1, 1], [0, 0, 0]], bool)


@dataclass(frozen=True, eq=False)
class Components:
    """Labeled regions. A chord is a maximal run of one label along a B-scan.

    Attributes
    ----------
    labels
        (B-scan, A-scan): 0 for the background, and 1 to ``count`` for the components.
    count
        The length of every per-component array, in which label ``n`` has index ``n - 1``.
    """

    labels: Ints
    count: int

    @classmethod
    def from_mask(cls, mask: Mask, connect_bscans: bool = True) -> Self:
        """Label ``mask``. With ``connect_bscans``, chords that overlap in adjacent B-scans are one component."""
        if not mask.any():
            return cls(np.zeros(mask.shape, np.int32), 0)
        from scipy import ndimage  # The import takes 0.3 s, which commands that measure nothing should not pay.

        return cls(*ndimage.label(mask, None if connect_bscans else _WITHIN_BSCAN))

    @property
    def max_chord_lengths(self) -> Floats:
        """(component,): the number of A-scans in the longest chord."""
        return self.maximize_over_chords(np.diff(self._chord_starts, append=len(self._foreground)))

    def reduce_chords(self, operation: np.ufunc, values: Floats) -> Floats:
        """Return (chord,): the (B-scan, A-scan) map ``values`` reduced over each chord, as by ``np.add``."""
        return np.asarray(operation.reduceat(values.take(self._foreground), self._chord_starts))

    def maximize_over_chords(self, chord_values: Floats | Ints) -> Floats:
        """Return (component,): the maximum of ``chord_values``; -inf for a label that has no pixel."""
        maxima = np.full(self.count, -np.inf)
        np.maximum.at(maxima, self.labels.take(self._foreground[self._chord_starts]) - 1, chord_values.astype(float))
        return maxima

    def compute_maxima(self, values: Floats) -> Floats:
        """Return (component,): the maximum of the (B-scan, A-scan) map ``values``."""
        return self.maximize_over_chords(self.reduce_chords(np.maximum, values))

    def locate_maxima(self, values: Floats) -> Ints:
        """Return the flat index of the maximum of ``values`` in each component that has a pixel, in label order."""
        indices = self.labels.take(self._foreground) - 1
        is_maximum = values.take(self._foreground) == self.compute_maxima(values)[indices]
        return self._foreground[is_maximum][np.unique(indices[is_maximum], return_index=True)[1]]

    def create_mask(self, is_selected: Mask) -> Mask:
        """Return the (B-scan, A-scan) mask of the components for which ``is_selected`` is true."""
        if not is_selected.any():
            return np.zeros(self.labels.shape, bool)
        return np.asarray(np.concatenate([[False], is_selected]).take(self.labels))

    @cached_property
    def _foreground(self) -> Ints:
        return np.flatnonzero(self.labels != 0)

    @cached_property
    def _chord_starts(self) -> Ints:
        """Indices into :attr:`_foreground`."""
        foreground = self._foreground
        is_new_run = (np.diff(foreground, prepend=-2) > 1) | (foreground % self.labels.shape[1] == 0)
        return np.flatnonzero(is_new_run | (np.diff(self.labels.take(foreground), prepend=0) != 0))
