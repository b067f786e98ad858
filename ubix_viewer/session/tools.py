"""The mouse tools of the B-scan view, and the edits that they create."""

from enum import StrEnum

from ubix_engine.anatomy.edits import AtrophyEdit, BoundaryEdit, Edit, FluidEdit, Points
from ubix_engine.anatomy.layers import Boundary, Fluid


class Tool(StrEnum):
    PAN = "Pan"
    CALIPER = "Caliper"
    ILM = "Redraw the ILM"
    EZ = "Redraw the ellipsoid zone"
    RPE = "Redraw the RPE"
    BM = "Redraw Bruch's membrane"
    INTRARETINAL = "Outline intraretinal fluid"
    SUBRETINAL = "Outline subretinal fluid"
    NO_FLUID = "Erase fluid"
    ATROPHY = "Mark atrophy"
    NO_ATROPHY = "Erase atrophy"


BOUNDARY_TOOLS = {Tool.ILM: Boundary.ILM, Tool.EZ: Boundary.EZ, Tool.RPE: Boundary.RPE, Tool.BM: Boundary.BM}
FLUID_TOOLS = {Tool.INTRARETINAL: Fluid.INTRARETINAL, Tool.SUBRETINAL: Fluid.SUBRETINAL, Tool.NO_FLUID: None}
CORRECTION_TOOLS = (*BOUNDARY_TOOLS, *FLUID_TOOLS, Tool.ATROPHY, Tool.NO_ATROPHY)
ERASER_TOOLS = (Tool.NO_FLUID, Tool.NO_ATROPHY)


def create_edit(tool: Tool, bscan: int, stroke: Points) -> Edit:
    """Return the edit that ``stroke``, a sequence of (column, row), makes on B-scan ``bscan`` with ``tool``."""
    if tool in BOUNDARY_TOOLS:
        return BoundaryEdit(bscan, BOUNDARY_TOOLS[tool], _remove_backtracking(stroke))
    if tool in FLUID_TOOLS:
        return FluidEdit(bscan, FLUID_TOOLS[tool], stroke)
    columns = [column for column, _ in stroke]
    return AtrophyEdit(bscan, round(min(columns)), round(max(columns)), tool is Tool.ATROPHY)


def _remove_backtracking(stroke: Points) -> Points:
    """Return one row per column, sorted by column. Where ``stroke`` passes a column twice, the later pass wins."""
    low = high = stroke[-1][0]
    points = [stroke[-1]]
    for column, row in reversed(stroke[:-1]):
        if not low <= column <= high:
            points.append((column, row))
            low, high = min(low, column), max(high, column)
    return tuple(sorted(points))
