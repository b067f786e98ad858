"""A comparison of two analyses with its maps, computed in full so that the UI thread only reads it."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from ubix_engine import Analysis
from ubix_engine.anatomy.change import Comparison, compare
from ubix_engine.anatomy.maps import EnFaceMap, MapKind
from ubix_engine.anatomy.transform import RegistrationFailure, ScanTransform

type AnalysisPair = tuple[Analysis, Analysis]


class SharedMaps(NamedTuple):
    """The maps of the region that both scans cover, all with the later scan's shape (B-scan, A-scan)."""

    earlier: EnFaceMap
    change: EnFaceMap | None
    later: EnFaceMap


@dataclass(frozen=True, eq=False)
class ComparisonResult:
    """``maps`` is empty unless both scans are gradable and registered."""

    analyses: AnalysisPair
    comparison: Comparison
    maps: dict[MapKind, SharedMaps]

    @classmethod
    def compute(cls, analyses: AnalysisPair, registration: ScanTransform | RegistrationFailure | None) -> Self:
        """Compare the (earlier, later) ``analyses``. A known ``registration`` is reused, as edits do not affect it."""
        comparison = compare(*analyses, registration)
        maps = {
            kind: SharedMaps(shared_maps[0], comparison.compute_change_map(kind), shared_maps[1])
            for kind in MapKind
            if comparison.shared and (shared_maps := comparison.get_shared_maps(kind))
        }
        return cls(analyses, comparison, maps)

    def matches_analyses(self, analyses: AnalysisPair) -> bool:
        return is_same_pair(self.analyses, analyses)

    def matches_volumes(self, analyses: AnalysisPair) -> bool:
        return all(own.volume is other.volume for own, other in zip(self.analyses, analyses, strict=True))


def is_same_pair(first: AnalysisPair, second: AnalysisPair) -> bool:
    return first[0] is second[0] and first[1] is second[1]
