"""Converts a volume's segmentations to and from named arrays, in which a record stores them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ubix_engine.anatomy.segmentation import COLUMN_STRIDE, BScanSegmentation

# The stored key of each field that is stacked over the B-scans. Release 0.5.0 stored the first five.
_KEYS = {
    "rows": "rows",
    "confidence": "confidence",
    "atrophy": "atrophy",
    "artifact_mask": "spoilt",
    "fluid_top": "fluid_top",
    "ez_loss": "ez_loss",
    "discontinuity": "discontinuity",
}


def pack_segmentations(segmentations: Sequence[BScanSegmentation]) -> dict[str, NDArray[Any]]:
    """Return the fields of a volume's ``segmentations`` as arrays, by stored key."""
    arrays = {
        key: np.stack([getattr(each, name) for each in segmentations])
        for name, key in _KEYS.items()
        if getattr(segmentations[0], name) is not None
    }
    return arrays | {f"fluid {index}": each.fluid for index, each in enumerate(segmentations) if each.fluid is not None}


def unpack_segmentations(arrays: Mapping[str, NDArray[Any]]) -> tuple[BScanSegmentation, ...]:
    """Invert :func:`pack_segmentations`. Other keys are ignored, and the half-resolution fluid of 0.5.0 is enlarged."""
    stacked = {name: arrays[key] for name, key in _KEYS.items() if key in arrays}
    segmentations = []
    for index, rows in enumerate(stacked["rows"]):
        fluid = arrays.get(f"fluid {index}")
        if fluid is not None and fluid.shape[2] == rows.shape[1]:
            fluid = fluid.repeat(COLUMN_STRIDE, axis=1).repeat(COLUMN_STRIDE, axis=2)
        segmentations.append(
            BScanSegmentation(**{name: values[index] for name, values in stacked.items()}, fluid=fluid)
        )
    return tuple(segmentations)
