"""A grader's corrections to the segmentation, in the scan's pixels. The structs' fields and tags are stored."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from msgspec import Struct
from PIL import Image, ImageDraw

from ubix_engine.anatomy.layers import Anatomy, Boundary, Fluid
from ubix_engine.arrays import Floats, Pixels

type Points = tuple[tuple[float, float], ...]


class BoundaryEdit(Struct, frozen=True, tag="boundary"):
    """Replaces ``boundary`` between the leftmost and the rightmost of the (column, row) ``points``."""

    bscan: int
    boundary: Boundary
    points: Points


class AtrophyEdit(Struct, frozen=True, tag="atrophy"):
    """Marks the columns ``start:stop`` as atrophic or, without ``present``, as not atrophic."""

    bscan: int
    start: int
    stop: int
    present: bool = True


class FluidEdit(Struct, frozen=True, tag="fluid"):
    """Fills the polygon ``outline`` of (column, row) points with ``fluid``; ``None`` erases both kinds."""

    bscan: int
    fluid: Fluid | None
    outline: Points


type Edit = BoundaryEdit | AtrophyEdit | FluidEdit


def apply_edits(anatomy: Anatomy, edits: Sequence[Edit]) -> Anatomy:
    """Return a copy of ``anatomy`` with ``edits`` applied in order.

    Marking atrophy also marks ellipsoid zone loss, and drawing the ellipsoid zone clears it.
    """
    if not edits:
        return anatomy
    boundaries, confidence, atrophy = anatomy.boundaries.copy(), anatomy.confidence.copy(), anatomy.atrophy.copy()
    fluid = dict(anatomy.fluid_by_bscan)
    bscan_count, column_count = atrophy.shape
    for edit in edits:
        if not 0 <= edit.bscan < bscan_count:
            raise ValueError(f"edit.bscan is {edit.bscan}; expected an index from 0 to {bscan_count - 1}")
        match edit:
            case BoundaryEdit():
                _draw_boundary(boundaries[edit.bscan], confidence[edit.bscan], edit, anatomy.row_count)
            case AtrophyEdit():
                atrophy[edit.bscan, max(edit.start, 0) : max(edit.stop, 0)] = edit.present
            case FluidEdit():
                labels = fluid.pop(edit.bscan, np.zeros((anatomy.row_count, column_count), np.uint8))
                if (labels := _fill_outline(labels, edit)).any():
                    fluid[edit.bscan] = labels
    ez_loss = anatomy.ez_loss
    if ez_loss is not None:
        ez_loss = (ez_loss & np.isnan(boundaries[:, Boundary.EZ])) | atrophy
    return replace(
        anatomy, boundaries=boundaries, confidence=confidence, atrophy=atrophy, fluid_by_bscan=fluid, ez_loss=ez_loss
    )


def _draw_boundary(boundaries: Floats, confidence: Floats, edit: BoundaryEdit, row_count: int) -> None:
    """Edit one B-scan's (boundary, A-scan) arrays in place. A crossed boundary is moved, to keep the order."""
    if not edit.points:
        return
    point_columns, point_rows = np.array(sorted(edit.points)).T
    columns = np.arange(max(round(point_columns[0]), 0), min(round(point_columns[-1]) + 1, boundaries.shape[1]))
    rows = np.clip(np.interp(columns, point_columns, point_rows), 0, row_count)
    above, below = slice(None, edit.boundary), slice(edit.boundary + 1, None)
    boundaries[above, columns] = np.minimum(boundaries[above, columns], rows)
    boundaries[below, columns] = np.maximum(boundaries[below, columns], rows)
    boundaries[edit.boundary, columns] = rows
    confidence[edit.boundary, columns] = 1


def _fill_outline(labels: Pixels, edit: FluidEdit) -> Pixels:
    if len(edit.outline) < 2:
        return labels
    image = Image.fromarray(labels).copy()
    ImageDraw.Draw(image).polygon(edit.outline, fill=int(edit.fluid or 0))
    return np.asarray(image)
