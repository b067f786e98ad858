"""The shipped bundle on whole real eyes. They are for evaluation only: no parameter may be tuned on them."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from tests.analysis_factory import get_flagged_bscans
from ubix_engine import Finding, Spacing, Status, Volume, read_volume
from ubix_engine.staging.flags import Flag
from ubix_engine.staging.stage_mapping import CirclStage

HEYEX_STAGES = {
    "heyex-healthy-a": CirclStage.NO_AMD,
    "heyex-healthy-b": CirclStage.NO_AMD,
    "heyex-amd": CirclStage.INTERMEDIATE,
}
LESION_INDICES = range(49, 61)  # In optovue-lesion.


@pytest.fixture(scope="module")
def analyze_eye(data_directory, ensemble):
    analyses = {}

    def get_analysis(name):
        if name not in analyses:
            analyses[name] = ensemble.analyze(read_volume(data_directory / "volumes" / name))
        return analyses[name]

    return get_analysis


@pytest.mark.parametrize("name", HEYEX_STAGES)
def test_heyex_eye_has_its_stage_with_no_flag_and_no_exclusion(analyze_eye, name):
    analysis = analyze_eye(name)
    assert (analysis.ubix.stage, analysis.status) == (HEYEX_STAGES[name], Status.OK)
    assert analysis.exclusion.usable_mask.all()
    assert set(analysis.findings) == ({Finding.DRUSEN} if analysis.ubix.stage else set())


def test_subfoveal_lesion_is_kept_and_decides_the_stage(analyze_eye):
    analysis = analyze_eye("optovue-lesion")
    assert not analysis.excluded[LESION_INDICES].any()
    assert analysis.ubix.stage > 0
    assert analysis.deciding in LESION_INDICES


def test_oedema_is_the_headline_and_its_deciding_bscan_has_fluid(analyze_eye):
    analysis = analyze_eye("spectralis-oedema")
    assert (analysis.triage.is_other_disease_primary, analysis.status) == (True, Status.REVIEW)
    assert Finding.INTRARETINAL_FLUID in analysis.findings_in(analysis.deciding)


@pytest.mark.parametrize("name", ["optovue-lesion", "topcon-small", "spectralis-oedema"])
def test_clean_eye_keeps_its_bscans(analyze_eye, name):
    assert analyze_eye(name).excluded.mean() <= 0.03


def get_worst_named_stage(analysis):
    """Two stages compete in optovue-lesion, so which is stated can change. The worse one sets the urgency."""
    return max(analysis.ubix.stage, analysis.ubix.competing_stage or 0)


def test_lesion_keeps_its_stage_in_a_wider_scan(analyze_eye, ensemble):
    original = analyze_eye("optovue-lesion")
    pixels = original.volume.pixels[44:66]
    _, row_count, column_count = pixels.shape
    edge_width, padding = column_count // 4, column_count * 3 // 4
    left = np.pad(pixels[..., :edge_width], ((0, 0), (0, 0), (padding, 0)), "reflect")
    right = np.pad(pixels[..., -edge_width:], ((0, 0), (0, 0), (0, padding)), "reflect")
    widened = np.concatenate([left, pixels[..., edge_width:-edge_width], right], axis=2)
    volume = Volume(widened, spacing=Spacing(2000 / row_count, 6000 / column_count, 60))
    assert get_worst_named_stage(ensemble.analyze(volume)) == get_worst_named_stage(original) == CirclStage.CNV


@pytest.mark.parametrize("depth_mm", [3, 6])
def test_lesion_keeps_its_stage_in_a_deeper_scan(analyze_eye, ensemble, depth_mm):
    original = analyze_eye("optovue-lesion")
    pixels = original.volume.pixels[44:66]
    padding_shape = (len(pixels), round(pixels.shape[1] * (depth_mm / 2 - 1) / 2), pixels.shape[2])
    above, below = np.random.default_rng(0).choice(pixels[:, 20:40].ravel(), (2, *padding_shape))
    deeper = ensemble.analyze(Volume(np.concatenate([above, pixels, below], axis=1)))
    assert get_worst_named_stage(deeper) == get_worst_named_stage(original)


def test_narrow_field_without_spacing_keeps_its_stage(analyze_eye, ensemble):
    central_pixels = analyze_eye("heyex-amd").volume.pixels[12:37, :, 133:379]
    assert ensemble.analyze(Volume(central_pixels)).ubix.stage == CirclStage.INTERMEDIATE


def test_scan_that_misses_the_fovea_needs_review(analyze_eye, ensemble):
    volume = analyze_eye("heyex-healthy-b").volume
    analysis = ensemble.analyze(Volume(volume.pixels[:14], spacing=volume.spacing))
    assert Flag.FOVEA_NOT_FOUND in get_flagged_bscans(analysis)
    assert analysis.measurements.central_thickness_um is None


def test_blink_over_the_lesion_is_a_gap(analyze_eye, ensemble):
    pixels = analyze_eye("optovue-lesion").volume.pixels[30:80].copy()
    pixels[20:31] = 0
    assert set(get_flagged_bscans(ensemble.analyze(Volume(pixels)))[Flag.GAP]) >= set(range(20, 31))


@pytest.mark.parametrize("side", [slice(None), slice(None, None, -1)])
def test_shadow_beside_the_lesion_keeps_the_stage(analyze_eye, ensemble, side):
    original = analyze_eye("optovue-lesion")
    pixels = original.volume.pixels[44:66]
    transmission = np.interp(np.linspace(0, 1, pixels.shape[2]), (0.25, 0.32), (0.05, 1))[side]
    shadowed = ensemble.analyze(Volume((pixels * transmission).astype(np.uint8)))
    assert get_worst_named_stage(shadowed) == get_worst_named_stage(original)
    assert shadowed.ubix.stage >= original.ubix.stage


def test_one_neovascular_bscan_in_a_drusen_eye_sets_the_stage(analyze_eye, ensemble, data_directory):
    volume = analyze_eye("heyex-amd").volume
    pixels = volume.pixels.copy()
    with Image.open(data_directory / "bscans/kermany/CNV-103044-9.jpg") as image:
        pixels[20] = image.resize(pixels.shape[:0:-1])
    analysis = ensemble.analyze(replace(volume, pixels=pixels))
    assert analysis.ubix.stage == analysis.scores.stages[20] > CirclStage.INTERMEDIATE


@pytest.mark.parametrize("name", [*HEYEX_STAGES, "optovue-lesion"])
def test_corrupted_bscans_are_excluded_and_leave_the_stage(analyze_eye, ensemble, name):
    original = analyze_eye(name)
    pixels = original.volume.pixels.copy()
    pixels[6:8] = 0
    pixels[8:10] = np.random.default_rng(0).normal(np.median(pixels), pixels.std(), pixels[8:10].shape).clip(0, 255)
    pixels[10:12] = pixels[10:12, ::-1]
    middle_columns = slice(pixels.shape[2] // 3, 2 * pixels.shape[2] // 3)
    pixels[12:14, :, middle_columns] = np.roll(pixels[12:14, :, middle_columns], pixels.shape[1] // 8, axis=1)
    analysis = ensemble.analyze(replace(original.volume, pixels=pixels))
    assert analysis.excluded[6:14].all()
    assert analysis.ubix.stage == original.ubix.stage
