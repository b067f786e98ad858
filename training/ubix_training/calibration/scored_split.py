"""The network outputs for every B-scan of a data split, in one or more augmented or corrupted views."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache, partial
from itertools import groupby
from typing import Any, NamedTuple, Self

import numpy as np
from tqdm import tqdm

from ubix_engine.anatomy.depth_estimation import estimate_depth_um
from ubix_engine.arrays import Ints
from ubix_engine.inference import BScanInput, InferencePipeline
from ubix_engine.model.ensemble_session import ProgressCallback, map_chunks
from ubix_engine.model.preprocessing import get_input_shape
from ubix_engine.model.resampling import ROW_UM, get_resampled_column_count
from ubix_engine.model.scores import Scores
from ubix_engine.scan.volume import Spacing, Volume
from ubix_engine.staging.outputs import NetworkOutputs
from ubix_training.data.dataset import Dataset, LabelledScan
from ubix_training.synthesis.artifacts import Corruption
from ubix_training.synthesis.views import create_view

ORIGINAL_VIEW = "stored"
_PLACEHOLDER_ROWS, _PLACEHOLDER_COLUMNS, _PLACEHOLDER_FIELD_UM = 768, 160, 6000.0
PLACEHOLDER_DEPTH_UM = _PLACEHOLDER_ROWS * ROW_UM
_STATISTICS_GROUP_SIZE = 25  # Single B-scans that are normalized together, for a model that uses volume statistics.


@dataclass(frozen=True)
class ViewSpec:
    """A transformation of every B-scan of a split. One of `corruptions` is sampled for each B-scan."""

    augmented: bool = False
    corruptions: Sequence[Corruption] = ()


class _BScanReference(NamedTuple):
    case_index: int
    bscan_index: int
    depth_um: float
    batch_key: object  # Consecutive B-scans with equal keys can run in one batch.


@dataclass(frozen=True, eq=False)
class ScoredSplit:
    """A row is one B-scan in one view. `outputs` holds all rows of the first view, then of the second, and so on.

    Attributes
    ----------
    case_indices
        For each B-scan, its index in `cases`.
    get_bag_outputs
        Returns the outputs of the given rows as one volume. Under volume statistics, it runs the networks again.
    """

    cases: list[LabelledScan]
    case_indices: Ints
    view_names: list[str]
    outputs: NetworkOutputs
    get_bag_outputs: Callable[[Ints], NetworkOutputs]

    @classmethod
    def score_dataset(
        cls,
        dataset: Dataset,
        split: str,
        views: Mapping[str, ViewSpec],
        pipeline: InferencePipeline,
        seed: int,
        max_bscans: int | None = None,
    ) -> Self:
        """Score whole cases of `split`, in an order given by `seed`, until `max_bscans` is reached."""
        cases, sources = _select_bscans(dataset, split, pipeline, seed, max_bscans)
        read_scan, view_specs = lru_cache(16)(dataset.read_scan), list(views.values())

        def create_input(row: int) -> BScanInput:
            source, view = sources[row % len(sources)], view_specs[row // len(sources)]
            rng, case = np.random.default_rng([seed, row]), cases[source.case_index]
            corruption = view.corruptions[int(rng.integers(len(view.corruptions)))] if view.corruptions else None
            volume = read_scan(case)
            original = BScanInput(volume, volume.pixels[source.bscan_index], source.depth_um)
            return create_view(original, rng, healthy=case.healthy, augmented=view.augmented, corruption=corruption)

        def score_rows(rows: Sequence[int], progress: ProgressCallback | None = None) -> NetworkOutputs:
            def score_chunk(indices: Sequence[int]) -> NetworkOutputs:
                return _drop_evidence(pipeline.run([create_input(rows[index]) for index in indices]))

            chunk_size = pipeline.ensemble_session.get_chunk_size(len(rows))
            return NetworkOutputs.concatenate(map_chunks(score_chunk, len(rows), chunk_size, progress))

        parts, row_count = [], len(sources) * len(views)
        batches = groupby(range(row_count), lambda row: (row // len(sources), sources[row % len(sources)].batch_key))
        with tqdm(desc=f"Scoring the {split} split", total=row_count, mininterval=2, leave=False) as progress_bar:
            for _, rows in batches:
                parts.append(score_rows(list(rows), partial(_update_progress, progress_bar, int(progress_bar.n))))
        outputs, rescore_rows = NetworkOutputs.concatenate(parts), cache(score_rows)

        def get_bag_outputs(rows: Ints) -> NetworkOutputs:
            if pipeline.ensemble_session.sampling.volume_statistics:
                return rescore_rows(tuple(rows.tolist()))
            return outputs.select_bscans(rows)

        return cls(cases, np.array([source.case_index for source in sources]), list(views), outputs, get_bag_outputs)

    def __len__(self) -> int:
        return len(self.case_indices)

    @property
    def scores(self) -> Scores:
        """The ensemble's scores of every row."""
        return self.outputs.scores

    @property
    def has_bscan_labels(self) -> bool:
        """Whether every case is a single B-scan."""
        return len(self) == len(self.cases)

    def transform_outputs(self, transform: Callable[[NetworkOutputs], NetworkOutputs]) -> Self:
        """Return a copy with `transform`, such as a calibration, applied to `outputs` and to each bag's outputs."""
        return replace(
            self, outputs=transform(self.outputs), get_bag_outputs=lambda rows: transform(self.get_bag_outputs(rows))
        )

    def get_rows(self, *view_names: str) -> Ints:
        """Return the (view, B-scan) row indices of the named views."""
        return np.array([self.view_names.index(name) * len(self) + np.arange(len(self)) for name in view_names])

    def get_case_attribute(self, attribute: str) -> np.ndarray:
        """Return an attribute of :class:`LabelledScan` for each B-scan."""
        if attribute not in self._attribute_cache:
            values = np.array([getattr(case, attribute) for case in self.cases])
            self._attribute_cache[attribute] = values[self.case_indices]
        return self._attribute_cache[attribute]

    @cached_property
    def _attribute_cache(self) -> dict[str, np.ndarray]:
        return {}


def create_placeholder_volume(bscan_count: int) -> Volume:
    """Return a blank volume, `PLACEHOLDER_DEPTH_UM` deep, on which rows can be measured and staged.

    Several B-scans form a 6 mm raster. A single B-scan has no spacing, like the image file that it comes from.
    """
    lateral_um, between_um = _PLACEHOLDER_FIELD_UM / _PLACEHOLDER_COLUMNS, _PLACEHOLDER_FIELD_UM / bscan_count
    spacing = Spacing(ROW_UM, lateral_um, between_um) if bscan_count > 1 else Spacing()
    return Volume(np.broadcast_to(np.uint8(0), (bscan_count, _PLACEHOLDER_ROWS, _PLACEHOLDER_COLUMNS)), spacing=spacing)


def _select_bscans(
    dataset: Dataset, split: str, pipeline: InferencePipeline, seed: int, max_bscans: int | None
) -> tuple[list[LabelledScan], list[_BScanReference]]:
    all_cases = dataset.get_split(split)
    cases: list[LabelledScan] = []
    sources: list[_BScanReference] = []
    for index in np.random.default_rng(seed).permutation(len(all_cases)):
        volume = dataset.read_scan(all_cases[index])
        statistics_group = len(cases) if len(volume) > 1 else -1 - len(cases) // _STATISTICS_GROUP_SIZE
        batch_key = (
            get_input_shape(volume, pipeline.preprocessing),
            get_resampled_column_count(volume),
            statistics_group if pipeline.ensemble_session.sampling.volume_statistics else 0,
        )
        depth_um = estimate_depth_um(volume, pipeline.segmentation_network)
        present_indices = np.flatnonzero(volume.present).tolist()
        sources += [_BScanReference(len(cases), bscan_index, depth_um, batch_key) for bscan_index in present_indices]
        cases.append(all_cases[index])
        if max_bscans and len(sources) >= max_bscans:
            break
    return cases, sources


def _drop_evidence(outputs: NetworkOutputs) -> NetworkOutputs:
    """Remove the evidence maps, whose shape differs between scans."""
    empty = np.empty((len(outputs.segmentations), 0))
    return replace(
        outputs,
        scores=replace(outputs.scores, evidence=empty),
        whole_scores=replace(outputs.whole_scores, evidence=empty),
    )


def _update_progress(progress_bar: tqdm[Any], offset: int, done_count: int, _total_count: int) -> None:
    progress_bar.update(offset + done_count - progress_bar.n)
