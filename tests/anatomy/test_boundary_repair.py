"""Post-processing of scripted network outputs."""

from dataclasses import replace

import numpy as np
import pytest

from tests.analysis_factory import COLUMN_COUNT, COLUMN_UM, ROW_COUNT, create_segmentation
from ubix_engine import Spacing, Volume
from ubix_engine.anatomy.layers import Boundary
from ubix_engine.anatomy.postprocessing import postprocess_segmentations
from ubix_engine.model.resampling import ROW_UM

ILM, EZ, RPE, BM = Boundary


def create_anatomy(segmentations, between_um=None):
    pixels = np.zeros((len(segmentations), ROW_COUNT, COLUMN_COUNT), np.uint8)
    volume = Volume(pixels, spacing=Spacing(ROW_UM, COLUMN_UM, between_um))
    return postprocess_segmentations(segmentations, volume, ROW_COUNT * ROW_UM)


def test_boundaries_are_ordered_and_only_short_gaps_are_interpolated():
    segmentation = create_segmentation()
    segmentation.rows[EZ, 30:34], segmentation.rows[RPE, 50:55] = 67, 40
    segmentation.confidence[RPE, 50:55] = segmentation.confidence[ILM, 70:130] = 0.3
    (boundaries,) = create_anatomy([segmentation]).boundaries
    assert boundaries[RPE, 52] == 66
    assert boundaries[EZ, 31] <= boundaries[RPE, 31]
    assert np.isnan(boundaries[ILM, 72:128]).all()


def test_wide_ped_with_low_confidence_keeps_its_height():
    segmentation = create_segmentation()
    segmentation.rows[EZ, 60:100], segmentation.rows[RPE, 60:100] = 45, 50
    segmentation.confidence[EZ:, 60:100] = 0.3
    (boundaries,) = create_anatomy([segmentation]).boundaries
    assert (boundaries[RPE, 80], boundaries[BM, 80]) == (50, 68)


@pytest.mark.parametrize("sag_rows", [-40, 40])
def test_curvature_does_not_change_the_height_of_a_ped_that_hides_the_membrane(sag_rows):
    segmentation = create_segmentation()
    segmentation.rows[EZ, 45:115], segmentation.rows[RPE, 45:115] = 45, 50
    segmentation.confidence[BM, 45:115] = 0.3
    segmentation.rows[:] += sag_rows * (0.5 - np.linspace(-1, 1, COLUMN_COUNT) ** 2)
    (boundaries,) = create_anatomy([segmentation]).boundaries
    assert boundaries[BM, 80] - boundaries[RPE, 80] == pytest.approx(18, abs=0.3)


@pytest.mark.parametrize(("between_um", "height_um", "expected_rows"), [(50, 31.2, 1), (120, 31.2, 4), (50, 78, 10)])
def test_low_isolated_elevation_is_removed_only_in_a_dense_scan(between_um, height_um, expected_rows):
    segmentations = [create_segmentation(), create_segmentation(drusen=[(60, height_um, 300)]), create_segmentation()]
    assert 66 - create_anatomy(segmentations, between_um).boundaries[1, RPE, 60] == pytest.approx(expected_rows)


def test_atrophy_requires_ez_loss_and_the_ez_boundary_is_absent_there():
    columns = np.arange(COLUMN_COUNT)
    atrophy, ez_loss = (columns >= 40) & (columns < 80), (columns >= 60) & (columns < 100)
    anatomy = create_anatomy([replace(create_segmentation(), atrophy=atrophy, ez_loss=ez_loss)])
    assert np.array_equal(anatomy.atrophy[0], atrophy & ez_loss)
    assert np.isnan(anatomy.boundaries[0, EZ, ez_loss]).all()
    assert np.isfinite(anatomy.boundaries[0, RPE]).all()


def test_atrophy_is_kept_if_the_network_has_no_ez_output():
    anatomy = create_anatomy([replace(create_segmentation(), atrophy=np.ones(COLUMN_COUNT, bool), ez_loss=None)])
    assert anatomy.ez_loss is None
    assert anatomy.atrophy.all()
