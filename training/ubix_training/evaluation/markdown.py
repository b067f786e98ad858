"""Markdown formatting of tables and estimates."""

import math
from collections.abc import Iterable, Sequence

from ubix_training.evaluation.bootstrap import Estimate


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a Markdown table, with the pipes in its cells escaped."""
    lines = ((cell.replace("|", r"\|") for cell in row) for row in (header, ["---"] * len(header), *rows))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def format_estimate(estimate: Estimate | int, format_spec: str = ".3f") -> str:
    """Return text such as "0.956 [0.936, 0.973]", or a count as it is."""
    if isinstance(estimate, int):
        return str(estimate)
    if not math.isfinite(estimate["value"]):
        return "no data"
    return f"{estimate['value']:{format_spec}} [{estimate['low']:{format_spec}}, {estimate['high']:{format_spec}}]"


def format_percentage(estimate: Estimate) -> str:
    """Return text such as "1.5% [0.5%, 2.9%]"."""
    return format_estimate(estimate, ".1%")
