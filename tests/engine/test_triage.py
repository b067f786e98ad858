"""Status, flags and urgency, on a max-pooled three-stage model."""

from dataclasses import replace

import numpy as np
import pytest

from tests.analysis_factory import create_analysis, get_flagged_bscans
from ubix_engine import Status, Urgency
from ubix_engine.json_result import serialize_analysis
from ubix_engine.model.bundle import GradingScale
from ubix_engine.scan.volume import Pattern
from ubix_engine.staging.flags import Flag

BSCAN_COUNT = 25
HEALTHY = [0] * BSCAN_COUNT
FLUID = {11: {"fluid": 2}, 12: {"fluid": 2}}


def create_stages(drusen=(), neovascular=()):
    return [2 if index in neovascular else int(index in drusen) for index in range(BSCAN_COUNT)]


def create_healthy_logits(member_count=2):
    return np.tile([6.0, -4, -4], (BSCAN_COUNT, member_count, 1))


def replace_scale(analysis, scale):
    return replace(analysis, model=replace(analysis.model, scale=scale))


@pytest.mark.parametrize("stages", [HEALTHY, create_stages(drusen=[11, 12, 13])])
def test_peripheral_blink_raises_no_flag(stages):
    analysis = create_analysis(stages, artifact={0: 1.0})
    assert (analysis.status, analysis.reasons) == (Status.OK, [])


@pytest.mark.parametrize("mode", ["hard", "soft"])
@pytest.mark.parametrize("excluded_count", [25, 13])
def test_too_few_kept_bscans_give_no_stage(mode, excluded_count):
    analysis = create_analysis(HEALTHY, artifact=dict.fromkeys(range(excluded_count), 1.0)).with_settings(mode=mode)
    assert (analysis.status, analysis.ubix, analysis.deciding) == (Status.NOT_GRADABLE, None, None)
    assert get_flagged_bscans(analysis) == {Flag.TOO_FEW_KEPT: list(range(excluded_count))}
    assert analysis.mil.name not in analysis.headline + analysis.summary
    assert serialize_analysis(analysis)["ubix"] is None


@pytest.mark.parametrize("pattern", [Pattern.CIRCLE, Pattern.RADIAL, Pattern.DISC, Pattern.OTHER])
def test_only_macular_rasters_are_staged(pattern):
    analysis = create_analysis(HEALTHY, pattern=pattern)
    assert (analysis.ubix, get_flagged_bscans(analysis)) == (None, {Flag.NOT_A_RASTER: []})
    assert pattern in analysis.ground


def test_unknown_orientation_gives_no_stage_and_no_measurements():
    analysis = create_analysis(HEALTHY, orientation_doubt="The orientation is unknown.")
    assert (analysis.ubix, analysis.measurements.central_thickness_um) == (None, None)
    assert analysis.reasons == [analysis.volume.orientation_doubt]


@pytest.mark.parametrize(
    ("stages", "options", "flag", "expected_indices"),
    [
        (create_stages(neovascular=[3, 4]), {"artifact": {3: 1, 4: 1}}, Flag.STAGE_CHANGED, [3, 4]),
        (HEALTHY, {"artifact": {9: 1, 10: 1}}, Flag.CENTRE_LOST, [10]),
        (HEALTHY, {"missing": frozenset({11})}, Flag.CENTRE_LOST, [11]),
        (HEALTHY, {"artifact": dict.fromkeys(range(6), 1)}, Flag.MANY_LOST, [0, 1, 2, 3, 4, 5]),
        (HEALTHY, {"artifact": {3: 0.3}}, Flag.DOUBTFUL_QUALITY, [3]),
        (HEALTHY, {"other": [11, 12]}, Flag.OTHER_DISEASE, [11, 12]),
        (HEALTHY, {"lesions": FLUID}, Flag.UNEXPLAINED, [11, 12]),
        (HEALTHY, {"lesions": {5: {"atrophy": (70, 90)}, 6: {"atrophy": (70, 90)}}}, Flag.UNEXPLAINED, [5, 6]),
        (create_stages(drusen=[7]), {}, Flag.ISOLATED, [7]),
        ([0], {}, Flag.FEW_BSCANS, []),
    ],
)
def test_flag_is_raised_alone_and_names_its_bscans(stages, options, flag, expected_indices):
    analysis = create_analysis(stages, **options)
    flagged = get_flagged_bscans(analysis)
    flagged.pop(Flag.GAP, None)
    assert (analysis.status, flagged) == (Status.REVIEW, {flag: expected_indices})
    assert all(reason.endswith(".") for reason in analysis.reasons)


def test_uncertain_model_needs_review():
    analysis = create_analysis(logits=np.tile([0.5, 0, -3], (BSCAN_COUNT, 2, 1)))
    assert {concern.flag for concern in analysis.concerns} == {Flag.HIGH_ENTROPY, Flag.LOW_PROBABILITY}


def test_outweighed_bscans_are_flagged_and_the_highest_dissents():
    logits = create_healthy_logits()
    logits[5:7], logits[9] = (-2, 2, -4), (-2, -4, 2)
    analysis = create_analysis(logits=logits)
    assert (get_flagged_bscans(analysis), analysis.dissenting) == ({Flag.OUTWEIGHED: [5, 6, 9]}, 9)
    assert analysis.with_settings(overrides={5: True, 6: True, 9: True}).dissenting is None


@pytest.mark.parametrize(("drusen_logit", "expected"), [(2, {Flag.OUTWEIGHED: [5]}), (-0.5, {})])
def test_single_outweighed_bscan_is_flagged_only_if_confident(drusen_logit, expected):
    logits = create_healthy_logits()
    logits[5] = -2, drusen_logit, -9
    assert get_flagged_bscans(create_analysis(logits=logits)) == expected


def test_stage_that_no_bscan_supports_is_isolated():
    logits = create_healthy_logits(member_count=3)
    logits[[3, 9, 15], [0, 1, 2]] = -2, 12, -4
    assert get_flagged_bscans(create_analysis(logits=logits))[Flag.ISOLATED] == []


def test_missing_bscan_is_neither_pooled_nor_excluded():
    analysis = create_analysis(create_stages(neovascular=[0]), artifact={0: 1}, missing=frozenset({0}))
    assert (analysis.mil.stage, analysis.excluded.any()) == (0, False)
    bscan = serialize_analysis(analysis)["bscans"][0]
    assert (bscan["stage"], bscan["missing"], bool(bscan["reason"])) == (None, True, True)


def test_summary_names_the_excluded_bscans_and_the_stage_without_exclusion():
    analysis = create_analysis(create_stages(drusen=[12, 13], neovascular=[1]), artifact={0: 1, 1: 1, 2: 1, 20: 1})
    assert "(1-3, 21)" in analysis.summary
    assert analysis.summary.endswith(analysis.stages[2])
    assert analysis.deciding == 12


@pytest.mark.parametrize(("stage", "expected"), [(1, Urgency.ROUTINE), (2, Urgency.SOON)])
def test_urgency_follows_the_declared_stages_and_not_their_names(stage, expected):
    scale = GradingScale("Local", ("None", "Non-neovascular AMD", "Wet AMD"), neovascular=(2,), atrophic=())
    stages = [stage if index in (11, 12) else 0 for index in range(BSCAN_COUNT)]
    assert replace_scale(create_analysis(stages), scale).urgency is expected


@pytest.mark.parametrize(("lesions", "expected"), [({}, Urgency.REVIEW), (FLUID, Urgency.SOON)])
def test_undeclared_scale_needs_review_and_its_stage_sets_no_urgency(lesions, expected):
    analysis = create_analysis(create_stages(neovascular=[11, 12]), lesions=lesions)
    analysis = replace_scale(analysis, GradingScale("Local", ("None", "Dry", "Neovascular")))
    assert ([concern.flag for concern in analysis.concerns], analysis.urgency) == ([Flag.UNDECLARED_SCALE], expected)
