"""Model-labelled atrophy in single B-scans, from the data's ``atrophy.csv`` and from the one in this package."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ubix_engine.arrays import Mask
from ubix_engine.csv_table import read_table
from ubix_engine.errors import UbixError

PACKAGED_LABELS_PATH = Path(__file__).with_name("atrophy.csv")
_LABEL_VALUES = ("yes", "with scar", "no")


@dataclass(frozen=True)
class AtrophyLabel:
    """The atrophy of one B-scan. `is_pure` means no neovascular sign in it; `spans` are fractions of its width."""

    is_pure: bool
    spans: tuple[tuple[float, float], ...]

    def get_column_mask(self, width: int, margin: float = 0) -> Mask:
        """Return the (`width`,) mask of the spans, each widened on both sides by `margin`, a fraction of the width."""
        positions = (np.arange(width) + 0.5) / width
        mask = np.zeros(width, bool)
        for start, end in self.spans:
            mask |= (start - margin <= positions) & (positions <= end + margin)
        return mask


def read_atrophy_labels(directory: Path) -> dict[str, AtrophyLabel]:
    """Return the labels by image path. A row in the table of `directory` overrides the packaged one."""
    labels = {}
    for path in filter(Path.is_file, (PACKAGED_LABELS_PATH, directory / "atrophy.csv")):
        for line, row in read_table(path, ("path", "atrophy", "spans")).rows.items():
            if (label := row["atrophy"].lower()) not in _LABEL_VALUES:
                raise UbixError(f"{path}, line {line}: atrophy must be one of {', '.join(_LABEL_VALUES)}.")
            bounds = (span.split("-") for span in row["spans"].split())
            try:
                spans = tuple((float(start), float(end)) for start, end in bounds)
            except ValueError:
                raise UbixError(f"{path}, line {line}: spans must have the form 0.20-0.45 0.56-0.75.") from None
            labels[row["path"]] = AtrophyLabel(label == "yes", spans)
    return labels
