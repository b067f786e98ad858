"""Detection of sidecar files: the fundus images and label maps that are saved next to a scan."""

from enum import Enum, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ubix_engine.io.error_translation import suppress_read_errors
from ubix_engine.io.retina_statistics import MIN_RETINA_SIDE, is_layered
from ubix_engine.io.series import MIN_STACK_SIZE, Series

_MAX_LABEL_COUNT = 32


class ContentType(Enum):
    SCAN = auto()
    LABELS = auto()
    PHOTOGRAPH = auto()
    UNCLEAR = auto()


def find_sidecar_indices(series_list: list[Series]) -> set[int]:
    """Return the indices of the sidecars in ``series_list``. With no scan in the list, nothing is a sidecar."""
    if sum(series.bscan_count > 0 for series in series_list) < 2:
        return set()
    classified = [(classify_content(series), series.bscan_count) for series in series_list]
    scan_lengths = {bscan_count for content_type, bscan_count in classified if content_type is ContentType.SCAN}
    return {
        index
        for index, (content_type, bscan_count) in enumerate(classified)
        if (content_type is ContentType.LABELS and bscan_count in scan_lengths)
        or (content_type is ContentType.PHOTOGRAPH and scan_lengths)
    }


def remove_sidecars(series_list: list[Series]) -> list[Series]:
    """Return ``series_list`` without the fundus images and label maps that accompany its scans."""
    sidecar_indices = find_sidecar_indices(series_list)
    return [series for index, series in enumerate(series_list) if index not in sidecar_indices]


def classify_content(series: Series) -> ContentType:
    """Classify ``series`` from a few of its slices. A format that stores only OCT is not sampled."""
    if not series.sample:
        return ContentType.SCAN if series.bscan_count else ContentType.UNCLEAR
    with suppress_read_errors():
        slices = [np.nan_to_num(image.astype(np.float32), posinf=0, neginf=0) for image in series.sample()]
        if min(slices[0].shape) < MIN_RETINA_SIDE:
            return ContentType.UNCLEAR
        if all(map(_is_label_map, slices)):
            return ContentType.LABELS if any(map(np.ptp, slices)) else ContentType.UNCLEAR
        if any(map(_contains_bscan, slices)):
            return ContentType.SCAN
        is_photograph_sequence = series.info.format == "Image folder" and all(map(_is_smooth, slices))
        if series.bscan_count < MIN_STACK_SIZE or is_photograph_sequence:
            return ContentType.PHOTOGRAPH
    return ContentType.UNCLEAR


def _contains_bscan(image: NDArray[Any]) -> bool:
    """The axes are not yet known, and a HEYEX composite has its B-scan at the upper right."""
    upper_right = image[: len(image) * 4 // 5, image.shape[1] // 2 :]
    return any(map(is_layered, (image, image.T, upper_right)))


def _is_label_map(image: NDArray[Any]) -> bool:
    """A label map has few values, in large patches."""
    return bool(np.mean(image[:, 1:] == image[:, :-1]) > 0.9) and len(np.unique(image)) <= _MAX_LABEL_COUNT


def _is_smooth(image: NDArray[Any]) -> bool:
    """Distinguish a photograph from the noise of a failed scan, which must be reported as a scan."""
    return bool(np.abs(np.diff(image[::2, ::2])).mean() < 0.6 * image.std())
