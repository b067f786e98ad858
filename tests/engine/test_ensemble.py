"""The shipped ensemble and its preprocessing, on the synthetic scan."""

import numpy as np
import pytest

from ubix_engine import BundleError, Finding, Spacing, Status, Volume
from ubix_engine.model.augmentation import PaperAugmentation
from ubix_engine.model.flattening import get_tile_columns, smooth_membrane
from ubix_engine.model.preprocessing import Preprocessing, WholeBscan, extract_straight_band, prepare_network_input
from ubix_engine.scan.demo import BLINK_INDICES, FLIPPED_INDICES
from ubix_engine.staging.flags import Flag


def test_demo_is_intermediate_amd_with_only_its_corrupted_bscans_excluded(ensemble, demo):
    analysis = ensemble.analyze(demo)
    assert (analysis.ubix.name, analysis.findings) == ("Intermediate AMD", (Finding.DRUSEN, Finding.ATROPHY))
    assert {raised.flag for raised in analysis.triage.flags} - {Flag.DOUBTFUL_QUALITY} == {Flag.GAP}
    assert not analysis.exclusion.partly_excluded.any()
    assert np.flatnonzero(analysis.excluded).tolist() == [*BLINK_INDICES, *FLIPPED_INDICES]
    assert (analysis.describe_exclusion(BLINK_INDICES[0]), analysis.describe_exclusion(FLIPPED_INDICES[0])) == (
        "Resembles: blink",
        "Resembles: flipped image",
    )


@pytest.mark.parametrize("image_kind", ["black", "white", "noise", "gradient", "fundus", "sideways"])
def test_image_that_is_not_an_upright_bscan_is_not_gradable(ensemble, demo, image_kind):
    pixels = {
        "black": np.zeros((400, 400)),
        "white": np.full((400, 400), 255),
        "noise": np.random.default_rng(0).integers(0, 256, (400, 400)),
        "gradient": np.linspace(0, 255, 400)[:, None].repeat(400, axis=1),
        "fundus": demo.localizer.pixels,
        "sideways": demo.pixels[48].T,
    }[image_kind]
    assert ensemble.analyze(Volume(pixels.astype(np.uint8)[None])).status is Status.NOT_GRADABLE


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 3, 2), (1, 4000, 5), (1, 5, 4000)])
def test_tiny_volume_is_analysed_but_not_gradable(ensemble, shape):
    assert ensemble.analyze(Volume(np.full(shape, 7, np.uint8))).status is Status.NOT_GRADABLE


def test_model_with_nan_scores_is_rejected(ensemble, cube, monkeypatch):
    score = ensemble.runtime.score_bands
    monkeypatch.setattr(ensemble.runtime, "score_bands", lambda bands: score(bands).rescale_logits(np.nan, (0,) * 4))
    with pytest.raises(BundleError, match="not numbers"):
        ensemble.analyze(Volume(cube[:2]))


def test_straight_band_ignores_brightness_position_and_white_padding(demo):
    bscan, settings = demo.pixels[48], Preprocessing()
    band = extract_straight_band(bscan, 3.9, settings)
    padded = bscan.copy()
    padded[:30] = padded[-50:] = 255
    assert band.shape == (160, 320)
    for other in (bscan // 2 + 60, np.roll(bscan, 40, axis=0), padded):
        assert np.abs(extract_straight_band(other, 3.9, settings) - band).mean() < 0.03


def test_straight_band_is_scaled_by_the_axial_spacing(demo):
    bscan, settings = demo.pixels[48], Preprocessing()
    assert (
        np.abs(
            extract_straight_band(bscan.repeat(2, axis=0), 1.95, settings) - extract_straight_band(bscan, 3.9, settings)
        ).max()
        < 0.1
    )
    assert np.array_equal(
        extract_straight_band(bscan, None, settings), extract_straight_band(bscan, 2000 / len(bscan), settings)
    )


def test_whole_bscan_input_has_a_fixed_spacing_and_the_volume_intensity_range():
    pixels = np.full((2, 100, 50), 100, np.uint8)
    pixels[1, 0, :2] = 50, 250
    settings, volume = Preprocessing(row_um=3.9, whole=WholeBscan()), Volume(pixels, spacing=Spacing(7.8, 28))
    assert prepare_network_input(volume, pixels[0], 2000, settings) == pytest.approx(np.full((200, 101), 0.25))
    assert prepare_network_input(Volume(pixels[:1]), pixels[0], 2000, settings) == pytest.approx(np.zeros((513, 432)))


def test_paper_augmentation_has_the_published_rates():
    rng, image = np.random.default_rng(0), np.full((80, 80), 0.5, np.float32)
    samples = [PaperAugmentation.sample(rng) for _ in range(2000)]
    rates = np.mean(
        [(j.affine is not None, j.mirrored, j.noise_seed is not None, bool(j.gamma)) for j in samples], axis=0
    )
    assert rates == pytest.approx([0.15, 0.15, 0.3, 0.3], abs=0.03)
    assert PaperAugmentation(None, 0, False, None, 3)(image) == pytest.approx(image**3)
    assert PaperAugmentation(None, 0, False, 1, None)(image).std() == pytest.approx(0.1, abs=0.01)
    shifted = PaperAugmentation(np.array([[1.0, 0, 20], [0, 1, 0]]), 0, False, None, None)(image)
    assert (shifted[:, :60].min(), shifted[:, 60:].max()) == (0.5, 0)


def test_smoothed_membrane_follows_curvature_and_ignores_outliers():
    truth = 120 + 30 * np.linspace(-1, 1, 160) ** 2
    rows, confidence = truth.copy(), np.ones(160)
    rows[20:26], rows[70:100], confidence[70:100] = 30, 90, 0.2
    assert smooth_membrane(rows, confidence, 160) == pytest.approx(truth, abs=1.5)


@pytest.mark.parametrize("width", [64, 320, 336, 752, 1600])
def test_tiles_cover_every_column(width):
    tiles = get_tile_columns(width, 320)
    assert (tiles.shape[1], np.unique(tiles).tolist()) == (320, list(range(width)))
