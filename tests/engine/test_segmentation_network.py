"""The shipped segmentation network, on the synthetic scan."""

from dataclasses import replace

import numpy as np
import pytest

from ubix_engine import Volume
from ubix_engine.anatomy.layers import Boundary
from ubix_engine.anatomy.segmentation import DRY_LOGIT, _unflatten_fluid

ILM, EZ, RPE, BM = Boundary
DRUSEN, NORMAL = 47, 8  # B-scans of the demo


def select_bscans(demo, indices, change=np.asarray, **spacing):
    return Volume(np.ascontiguousarray(change(demo.pixels[indices])), spacing=replace(demo.spacing, **spacing))


def test_demo_measurements_match_its_simulated_lesions(ensemble, demo):
    analysis = ensemble.analyze(demo)
    measurements, boundaries = analysis.measurements, analysis.anatomy.boundaries[analysis.exclusion.kept]
    assert not (np.diff(boundaries, axis=1) < 0).any()
    assert np.isfinite(boundaries[:, [ILM, RPE, BM]]).mean() > 0.99
    assert (measurements.fovea.bscan, measurements.fovea.found) == (48, True)
    assert len(analysis.survey.elevations) == 7
    assert max(each.height_um for each in analysis.survey.elevations) == pytest.approx(88, abs=8)
    assert measurements.atrophy.area_mm2 == pytest.approx(0.955, rel=0.15)
    assert measurements.ez_loss.area_mm2 >= measurements.atrophy.area_mm2
    assert not analysis.anatomy.fluid[analysis.exclusion.kept].any()

    restored = ensemble.restore(demo, analysis.outputs.to_bytes())
    assert (restored.measurements, restored.ground) == (measurements, analysis.ground)
    assert np.array_equal(restored.ubix.probabilities, analysis.ubix.probabilities)


@pytest.mark.parametrize("shifts", [90 * np.linspace(-1, 1, 512), 128 * np.linspace(-1, 1, 512) ** 2 - 64])
def test_boundaries_follow_a_tilt_or_a_bowl(ensemble, demo, shifts):
    def shift_ascans(pixels):
        rows = np.clip(np.arange(pixels.shape[1])[:, None] - np.rint(shifts).astype(int), 0, pixels.shape[1] - 1)
        return np.take_along_axis(pixels, rows[None], axis=1)

    reference, shifted = (
        ensemble.analyze(select_bscans(demo, [DRUSEN], change)).anatomy.boundaries[0]
        for change in (np.asarray, shift_ascans)
    )
    assert np.nanmean(np.abs(shifted - shifts - reference)) < 0.6
    assert np.nanmax(shifted[BM] - shifted[RPE]) == pytest.approx(np.nanmax(reference[BM] - reference[RPE]), rel=0.08)


def test_retina_thicker_than_the_band_is_segmented(ensemble, demo):
    reference = ensemble.analyze(select_bscans(demo, [NORMAL])).anatomy.boundaries[0]
    thick = ensemble.analyze(select_bscans(demo, [NORMAL], axial=2.5 * demo.spacing.axial)).anatomy.boundaries[0]
    assert np.isfinite(thick[[ILM, BM]]).mean() > 0.95
    assert np.nanmedian(np.abs(thick - reference)[[ILM, BM]]) < 1.5


def test_detached_hyaloid_is_not_taken_for_the_ilm(ensemble, demo):
    volume = select_bscans(demo, [NORMAL, NORMAL])
    ilm = ensemble.analyze(volume).anatomy.boundaries[0, ILM]
    for offset in (24, 25, 26):
        volume.pixels[1, ilm.astype(int) - offset, np.arange(len(ilm))] = 0.6 * volume.pixels.max()
    assert ensemble.analyze(volume).anatomy.boundaries[1, ILM] == pytest.approx(ilm, abs=2)


@pytest.mark.parametrize("row_step", [1.0, 1.5])
def test_fluid_is_mapped_from_the_band_to_the_bscan(row_step):
    band_logits = np.full((2, 96, 64), DRY_LOGIT, np.int8)
    band_logits[0, 30:50, 10:20], band_logits[1, 40:50, 10:20] = 60, 64
    band_top = np.arange(64, dtype=np.float32)
    logits, first_row = _unflatten_fluid(band_logits, band_top, np.float32(row_step))
    for kind, band_rows in enumerate([(30, 40), (40, 50)]):
        rows = first_row + np.flatnonzero(logits[kind, :, 15] > 0)
        assert (rows[0], rows[-1] + 1) == pytest.approx(15 + row_step * np.array(band_rows), abs=1)
    assert np.flatnonzero((logits > 0).any(axis=(0, 1))).tolist() == list(range(10, 20))
    assert _unflatten_fluid(np.minimum(band_logits, 0), band_top, np.float32(row_step))[0] is None


@pytest.mark.parametrize("rows", [260, 760, 1500])
def test_unknown_depth_is_estimated_from_retinal_thickness(ensemble, demo, rows):
    def set_row_count(pixels):
        if rows < 496:
            return pixels[:, 110 : 110 + rows]
        return np.pad(pixels, ((0, 0), (rows - 496, 0), (0, 0)), constant_values=int(np.median(pixels[:, :50])))

    reference = ensemble.analyze(select_bscans(demo, [NORMAL, DRUSEN, 88]))
    analysis = ensemble.analyze(select_bscans(demo, [NORMAL, DRUSEN, 88], set_row_count, axial=None))
    assert analysis.anatomy.row_um == pytest.approx(3.9, rel=0.2)
    assert analysis.scores.stages.tolist() == reference.scores.stages.tolist()
    assert analysis.measurements.drusen.largest_height_um is None


@pytest.mark.parametrize("left_padding", [0, 384, 768])
def test_lesion_keeps_its_stage_anywhere_in_a_wide_scan(ensemble, demo, left_padding):
    def pad_to_wide_field(pixels):
        left = np.pad(pixels[:, :, :40], ((0, 0), (0, 0), (left_padding, 0)), "reflect")
        right = np.pad(pixels[:, :, -40:], ((0, 0), (0, 0), (0, 768 - left_padding)), "reflect")
        return np.concatenate([left, pixels[:, :, 40:-40], right], axis=2)

    reference, wide = (
        ensemble.analyze(select_bscans(demo, [NORMAL, DRUSEN], change)) for change in (np.asarray, pad_to_wide_field)
    )
    assert wide.scores.stages.tolist() == reference.scores.stages.tolist() != [0, 0]
    position = wide.scores.evidence[1, wide.scores.stages[1]].max(axis=0).argmax() / wide.scores.evidence.shape[-1]
    assert left_padding + 150 < position * 1280 < left_padding + 380


def test_narrow_scan_keeps_its_stage(ensemble, demo):
    reference, narrow = (
        ensemble.analyze(select_bscans(demo, [NORMAL, DRUSEN], cut)) for cut in (np.asarray, lambda p: p[..., 128:384])
    )
    assert narrow.scores.stages.tolist() == reference.scores.stages.tolist()


def test_shadow_beside_a_lesion_excludes_only_its_columns(ensemble, demo):
    volume = select_bscans(demo, [DRUSEN, DRUSEN])
    volume.pixels[1] = volume.pixels[1] * np.clip((400 - np.arange(512)) / 40, 0, 1)
    analysis = ensemble.analyze(volume)
    assert not analysis.excluded.any()
    assert (
        analysis.exclusion.excluded_columns[1, 410:].all(),
        analysis.exclusion.excluded_columns[1, :340].any(),
        analysis.exclusion.excluded_columns[0].any(),
    ) == (1, 0, 0)
    assert analysis.scores.stages[1] == analysis.scores.stages[0] > 0


def test_shadow_of_a_haemorrhage_is_not_excluded(ensemble, demo):
    volume = select_bscans(demo, [DRUSEN])
    volume.pixels[0, 225:, 150:260] //= 8
    assert ensemble.analyze(volume).exclusion.usable_mask.all()


def test_empty_margin_has_no_boundaries_or_drusen(ensemble, demo):
    volume = select_bscans(demo, [NORMAL])
    volume.pixels[:, :, :14] = volume.pixels[:, :, -9:] = 0
    analysis = ensemble.analyze(volume)
    assert np.isnan(analysis.anatomy.boundaries[0, :, :14]).all()
    assert (analysis.exclusion.usable_mask.all(), analysis.measurements.drusen.count) == (True, 0)
