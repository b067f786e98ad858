"""One B-scan as the networks receive it: as stored, augmented, corrupted, or both."""

from dataclasses import dataclass, field
from functools import lru_cache

from numpy.random import Generator

from ubix_engine.anatomy.layers import Boundary
from ubix_engine.anatomy.segmentation import COLUMN_STRIDE, MIN_CONFIDENCE, BScanSegmentation, SegmentationNetwork
from ubix_engine.arrays import Floats
from ubix_engine.inference import BScanInput, extract_flat_band
from ubix_engine.model.bundle import read_shipped_segmentation_graph
from ubix_engine.model.flattening import blank_columns, get_tile_columns
from ubix_engine.model.preprocessing import Preprocessing, prepare_network_input
from ubix_engine.staging.outputs import MAX_ARTIFACT_FRACTION
from ubix_training.synthesis.artifacts import Corruption
from ubix_training.synthesis.augment import augment_bscan, sample_depth_factor
from ubix_training.synthesis.canvas import to_canvas, to_pixels

_MIN_ELEVATION_ROWS, _MIN_LESION_COLUMNS = 4.5, 4


def create_view(
    bscan_input: BScanInput, rng: Generator, *, healthy: bool, augmented: bool, corruption: Corruption | None = None
) -> BScanInput:
    """Return the B-scan after the augmentation and the ``corruption``. A ``healthy`` one may be cropped anywhere."""
    if not augmented and not corruption:
        return bscan_input
    volume, pixels, depth_um = bscan_input
    image = to_canvas(pixels)
    if augmented:
        # A volume has its own B-scans away from the fovea, and off-centre crops would only reveal its label.
        image, depth_um = augment_bscan(image, rng, healthy and len(volume) == 1), depth_um * sample_depth_factor(rng)
    if corruption:
        image = corruption(image, rng)
    return BScanInput(volume, to_pixels(image), depth_um)


@dataclass(frozen=True)
class BandFactory:
    """Makes the ensemble's input by the engine's own steps. It can be pickled, for a data loader's workers."""

    preprocessing: Preprocessing
    segmentation_graph: bytes = field(default_factory=read_shipped_segmentation_graph, repr=False)

    @property
    def segmentation_network(self) -> SegmentationNetwork:
        return _load_segmentation_network(self.segmentation_graph)

    def create_band(self, bscan_input: BScanInput, blank_artifacts: bool = True) -> Floats:
        """Return the band (row, column). Of a wide B-scan, it is the central tile."""
        if not self.preprocessing.is_flat:
            return prepare_network_input(*bscan_input, self.preprocessing)
        return self._create_flat_band(bscan_input, blank_artifacts)[0]

    def create_partial_band(self, bscan_input: BScanInput, healthy: bool, *, shadowed: bool) -> Floats | None:
        """Return the flat band of a cropped or ``shadowed`` B-scan, or None unless what is left shows its label."""
        band, segmentation = self._create_flat_band(bscan_input, blank_artifacts=True)
        artifact_fraction = segmentation.artifact_mask.mean()
        if artifact_fraction > MAX_ARTIFACT_FRACTION or (shadowed and not artifact_fraction):
            return None
        return band if healthy or _has_lesion(segmentation) else None

    def _create_flat_band(self, bscan_input: BScanInput, blank_artifacts: bool) -> tuple[Floats, BScanSegmentation]:
        resampled = bscan_input.resample()
        [segmentation] = self.segmentation_network.segment_bscans([resampled])
        band = extract_flat_band(resampled, segmentation, self.preprocessing)
        if blank_artifacts and segmentation.artifact_mask.mean() <= MAX_ARTIFACT_FRACTION:
            band = blank_columns(band, segmentation.artifact_mask)
        tiles = get_tile_columns(band.shape[1], self.preprocessing.columns)
        return band[:, tiles[len(tiles) // 2]], segmentation


@lru_cache(maxsize=2)
def _load_segmentation_network(graph: bytes) -> SegmentationNetwork:
    return SegmentationNetwork(graph, "cpu")


def _has_lesion(segmentation: BScanSegmentation) -> bool:
    elevation = segmentation.rows[Boundary.BM] - segmentation.rows[Boundary.RPE]
    is_elevated = (segmentation.confidence[Boundary.RPE] >= MIN_CONFIDENCE) & (elevation > _MIN_ELEVATION_ROWS)
    lesion_mask = segmentation.atrophy | is_elevated
    if segmentation.fluid is not None:
        lesion_mask |= segmentation.fluid.max(axis=(0, 1))[::COLUMN_STRIDE] > 0
    return bool((lesion_mask & ~segmentation.artifact_mask).sum() >= _MIN_LESION_COLUMNS)
