"""A permutation and flip of a volume's axes."""

from typing import NamedTuple

from ubix_engine.arrays import Pixels

type Axes = tuple[int, int, int]

IDENTITY_AXES: Axes = (0, 1, 2)


class Orientation(NamedTuple):
    """``axes`` are the source axes that become (B-scan, depth, A-scan); ``upside_down`` then reverses the depth."""

    axes: Axes = IDENTITY_AXES
    upside_down: bool = False

    def apply_to(self, pixels: Pixels) -> Pixels:
        """Return a view of the three-dimensional ``pixels`` in this orientation."""
        return pixels.transpose(self.axes)[:, :: -1 if self.upside_down else 1]
