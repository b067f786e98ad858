"""Axial discontinuity between adjacent A-scans, which eye movement during a B-scan causes and disease does not."""

import numpy as np

from ubix_engine.arrays import Floats

_NOISE_FLOOR = 0.2
_MIN_RELATIVE_SIGNAL = 0.4
_CANDIDATE_COUNT = 16
# In pixels of the image at half resolution: about 16 µm axially and 40 µm laterally.
_MAX_CONTINUOUS_SHIFT, _MIN_DISCONTINUOUS_SHIFT = 2, 5
_MIN_SEPARATION = 4


def compute_discontinuity(image: Floats) -> float:
    """Return how much an axial shift raises the correlation of adjacent A-scans, from 0 (continuous) to 1.

    `image` is a resampled (row, column) B-scan with even sides, normalized from the background (0) to bright
    tissue (1). The result is the second largest gain, because one edge alone can be the optic disc or the border of
    a lesion.
    """
    signal = np.maximum(image - np.float32(_NOISE_FLOOR), 0)
    row_pairs = signal[0::2] + signal[1::2]
    a_scans = row_pairs[:, 0::2] + row_pairs[:, 1::2]
    norms = np.sqrt(np.square(a_scans).sum(axis=0))
    a_scans = a_scans / (norms + np.float32(1e-6))
    has_signal = norms > _MIN_RELATIVE_SIGNAL * np.median(norms)
    correlations = np.where(has_signal[:-1] & has_signal[1:], (a_scans[:, :-1] * a_scans[:, 1:]).sum(axis=0), np.inf)
    correlations[:_MIN_SEPARATION] = correlations[-_MIN_SEPARATION:] = np.inf
    columns = np.argsort(correlations)[:_CANDIDATE_COUNT]
    columns = columns[np.isfinite(correlations[columns])]
    if not len(columns):
        return 0.0

    fft_size = 2 * len(a_scans)
    left, right = np.fft.rfft(a_scans.T[np.stack([columns, columns + 1])], fft_size)
    cross_correlation = np.fft.irfft(left * right.conj())
    shifts = np.abs(np.fft.fftfreq(fft_size, 1 / fft_size))
    gains = cross_correlation[:, shifts >= _MIN_DISCONTINUOUS_SHIFT].max(axis=1)
    gains -= cross_correlation[:, shifts <= _MAX_CONTINUOUS_SHIFT].max(axis=1)
    return float(gains.max(where=np.abs(columns - columns[gains.argmax()]) >= _MIN_SEPARATION, initial=0))
