"""The mapping from four classes to five stages, its fusion with measurements, and ordinal pooling."""

import copy
import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tests.analysis_factory import (
    ATROPHY,
    COLUMN_UM,
    DRUSEN,
    NEOVASCULAR,
    NONE,
    create_analysis,
    create_circl_analysis,
    get_flagged_bscans,
)
from ubix_engine import Finding, Spacing, Status, Urgency
from ubix_engine.anatomy.edits import AtrophyEdit
from ubix_engine.json_result import serialize_analysis
from ubix_engine.model.calibration import Fusion, FusionStep, MeasurementError
from ubix_engine.model.uncertainty import softmax
from ubix_engine.staging import ordinal
from ubix_engine.staging.flags import AtrophyAmbiguity, DrusenAmbiguity, Flag
from ubix_engine.staging.fusion import compute_step_log_odds, fuse_probabilities
from ubix_engine.staging.stage_mapping import CirclStage

NO_AMD, EARLY, INTERMEDIATE, GA, CNV = CirclStage
LARGE_DRUSE, MEDIUM_DRUSE, SMALL_DRUSE = (60, 96, 300), (60, 38, 150), (60, 22, 75)
FUSION = Fusion(
    neovascular=FusionStep(0.5, 0, (("subretinal_fluid", 8),)),
    atrophy=FusionStep(0.5, 0, (("atrophy", 12),)),
    drusen=FusionStep(1, -1, (("rpe_elevation", 1),)),
)
LOGITS = arrays(float, st.tuples(st.integers(2, 12), st.just(2), st.just(4)), elements=st.floats(-9, 9))


def replace_calibration(analysis, **changes):
    calibration = copy.replace(analysis.model.calibration, **changes)
    return replace(analysis, model=replace(analysis.model, calibration=calibration))


def create_uncertain_analysis(class_probabilities, lesion):
    """Return an analysis in which B-scans 11 and 12 have `class_probabilities` and show `lesion`."""
    logits = create_circl_analysis().outputs.scores.logits
    logits[11:13] = np.log(class_probabilities)
    return create_analysis(logits=logits, five=True, lesions=dict.fromkeys((11, 12), lesion))


@pytest.mark.parametrize(
    ("indices", "lesion_class", "lesion", "expected_stage"),
    [
        ((), NONE, None, NO_AMD),
        ((8, 9), DRUSEN, {"drusen": [MEDIUM_DRUSE]}, EARLY),
        ((8, 9), DRUSEN, {"drusen": [LARGE_DRUSE]}, INTERMEDIATE),
        ((1, 2), DRUSEN, {"drusen": [(8, 96, 300)]}, NO_AMD),  # Outside the 6 mm grid.
        ((5, 6), ATROPHY, {"atrophy": (70, 90)}, INTERMEDIATE),
        ((11, 12), ATROPHY, {"atrophy": (20, 50)}, INTERMEDIATE),
        ((11, 12), ATROPHY, {"atrophy": (70, 90)}, GA),
        ((11, 12), DRUSEN, {"atrophy": (70, 90)}, GA),
        ((11, 12), NEOVASCULAR, {"atrophy": (70, 90)}, CNV),  # CIRCL counts a past lesion.
        ((11, 12), DRUSEN, {"drusen": [LARGE_DRUSE], "fluid": 2}, CNV),
    ],
)
def test_stage_follows_circl_table_1(indices, lesion_class, lesion, expected_stage):
    analysis = replace_calibration(create_circl_analysis(indices, lesion_class, lesion), fusion=FUSION)
    assert (analysis.ubix.stage, analysis.status) == (expected_stage, Status.OK)
    assert analysis.ground.startswith(analysis.ubix.name)
    assert analysis.ubix.probabilities.sum() == pytest.approx(1)


@pytest.mark.parametrize(("drusen_per_bscan", "expected_stage"), [(5, EARLY), (6, INTERMEDIATE)])
def test_more_than_fifteen_medium_drusen_are_intermediate(drusen_per_bscan, expected_stage):
    drusen = [(30 + 20 * index, 38, 150) for index in range(drusen_per_bscan)]
    assert create_circl_analysis((6, 9, 16), DRUSEN, {"drusen": drusen}).ubix.stage == expected_stage


@pytest.mark.parametrize(("sd_um", "expected_probability"), [(2, 0.977), (4, 0.841), (8, 0.691)])
def test_measurement_error_splits_probability_at_the_large_cutoff(sd_um, expected_probability):
    analysis = create_circl_analysis((8, 9), DRUSEN, {"drusen": [(60, 49, 150)]})
    analysis = replace_calibration(analysis, measurement_error=MeasurementError(druse_height_sd_um=sd_um))
    assert analysis.ubix.probabilities[INTERMEDIATE] == pytest.approx(expected_probability, abs=0.01)


@pytest.mark.parametrize("druse", [SMALL_DRUSE, MEDIUM_DRUSE, LARGE_DRUSE, (60, 35, 450)])
@pytest.mark.parametrize("lateral_um", [COLUMN_UM / 2, COLUMN_UM])
def test_unknown_field_width_does_not_change_the_drusen_stage(druse, lateral_um):
    known, unknown = (
        create_circl_analysis((8, 9), DRUSEN, {"drusen": [druse]}, spacing=spacing)
        for spacing in (Spacing(7.8, lateral_um, 250), Spacing(7.8))
    )
    assert known.ubix.probabilities == pytest.approx(unknown.ubix.probabilities)


@pytest.mark.parametrize(
    ("lesion_class", "lesion", "options", "expected"),
    [
        (DRUSEN, {}, {"spacing": Spacing()}, DrusenAmbiguity.NOT_SEGMENTED),
        (DRUSEN, {"drusen": [(60, 50, 150)]}, {"spacing": Spacing()}, DrusenAmbiguity.AXIAL_SPACING_UNKNOWN),
        (ATROPHY, {"atrophy": (70, 90)}, {"pit": False}, AtrophyAmbiguity.NO_FOVEA),
        (ATROPHY, {"atrophy": (20, 50)}, {"spacing": Spacing()}, AtrophyAmbiguity.DISTANCE_UNKNOWN),
        (ATROPHY, {}, {}, AtrophyAmbiguity.NOT_SEGMENTED),
    ],
)
def test_unsupported_distinction_raises_undivided(lesion_class, lesion, options, expected):
    analysis = create_circl_analysis((11, 12), lesion_class, lesion, **options)
    assert analysis.triage.ambiguity is expected
    assert Flag.UNDIVIDED in [concern.flag for concern in analysis.concerns]


@pytest.mark.parametrize("drusen", [[SMALL_DRUSE], [(60, 22, 300)], [(60, 22, 110), (63, 21, 110)]])
def test_small_drusen_are_no_amd_with_a_confidence_that_depends_on_the_raster_density(drusen):
    sparse = create_circl_analysis((8, 9), DRUSEN, {"drusen": drusen})
    assert (sparse.ubix.stage, sparse.ubix.competing_stage) == (NO_AMD, EARLY)
    classes = [DRUSEN if index in (40, 41) else NONE for index in range(128)]
    lesions = {index: {"drusen": drusen} for index in (40, 41)}
    dense = create_analysis(classes, five=True, lesions=lesions, spacing=Spacing(7.8, COLUMN_UM, 47))
    assert (dense.ubix.stage, dense.status, dense.findings) == (NO_AMD, Status.OK, (Finding.DRUSEN,))


def test_single_bscan_cannot_show_that_drusen_are_small():
    analysis = create_analysis([DRUSEN], five=True, lesions={0: {"drusen": [SMALL_DRUSE]}})
    assert (analysis.ubix.stage, analysis.triage.ambiguity) == (EARLY, DrusenAmbiguity.NOT_A_RASTER)


@pytest.mark.parametrize(
    ("spacing", "expected_text"),
    [
        (Spacing(7.8, COLUMN_UM, 250), "druse, 96 µm high"),
        (Spacing(7.8, COLUMN_UM, 250, frozenset({"axial"})), "druse, about 96 µm high"),
        (Spacing(), "druse in B-scan"),
    ],
)
def test_reason_gives_a_height_only_as_exactly_as_the_spacing(spacing, expected_text):
    assert expected_text in create_circl_analysis((8, 9), DRUSEN, {"drusen": [LARGE_DRUSE]}, spacing=spacing).ground


def test_reason_names_only_the_segmented_signs():
    analysis = create_circl_analysis((11, 12), DRUSEN, {"drusen": [LARGE_DRUSE], "fluid": 2})
    reason = replace_calibration(analysis, fusion=FUSION).ground
    assert "subretinal fluid with drusen" in reason
    assert "lesion" not in reason


def test_noncentral_atrophy_is_named_in_the_headline_until_the_fovea_is_moved_onto_it():
    analysis = create_circl_analysis((5, 6), ATROPHY, {"atrophy": (70, 90)})
    assert "non-central geographic atrophy" in analysis.headline
    moved = analysis.with_settings(fovea=(5, 80))
    assert (moved.ubix.stage, moved.triage.has_noncentral_atrophy) == (GA, False)


def test_atrophy_edit_overrides_the_ensemble():
    drusen = create_circl_analysis((11, 12), DRUSEN, {"drusen": [LARGE_DRUSE]})
    assert drusen.with_settings(edits=(AtrophyEdit(12, 75, 95),)).ubix.stage == GA
    atrophy = create_circl_analysis((12,), ATROPHY, {"atrophy": (70, 90)})
    erased = atrophy.with_settings(edits=(AtrophyEdit(12, 60, 100, present=False),))
    assert erased.ubix.stage < GA
    assert Finding.ATROPHY not in erased.findings


def test_competing_stages_are_both_named_and_the_worse_sets_the_urgency():
    analysis = create_uncertain_analysis([0.01, 0.74, 0.01, 0.24], {"drusen": [LARGE_DRUSE]})
    assert (analysis.ubix.stage, analysis.ubix.competing_stage, analysis.urgency) == (INTERMEDIATE, CNV, Urgency.SOON)
    assert all(analysis.stages[stage] in analysis.headline for stage in (INTERMEDIATE, CNV))
    assert analysis.dissenting in (11, 12)
    assert Flag.LOW_PROBABILITY in get_flagged_bscans(analysis)
    assert serialize_analysis(analysis)["ubix"]["competing_stage"] == CNV


def test_improbable_median_stage_is_not_stated():
    analysis = create_uncertain_analysis([0.001, 0.485, 0.04, 0.474], {"drusen": [LARGE_DRUSE]})
    assert {analysis.ubix.stage, analysis.ubix.competing_stage} == {INTERMEDIATE, CNV}


@given(arrays(float, 5, elements=st.floats(-6, 6)))
def test_stated_stage_has_at_least_twenty_percent(logits):
    probabilities = softmax(logits)
    assert probabilities[ordinal.select_stage(probabilities)] >= 0.2 - 1e-12


@given(LOGITS, st.sampled_from(["subretinal_fluid", "atrophy", "rpe_elevation"]), st.floats(0, 3))
def test_fusion_is_monotone_in_each_measurement(logits, feature_name, increase):
    features = dict.fromkeys(("subretinal_fluid", "atrophy", "rpe_elevation"), np.zeros(len(logits)))
    before, after = (
        ordinal.compute_exceedance(fuse_probabilities(compute_step_log_odds(logits), values, FUSION))
        for values in (features, features | {feature_name: np.full(len(logits), increase)})
    )
    assert (after >= before - 1e-12).all()
    assert (before[..., NEOVASCULAR] > 0).all()


@pytest.mark.parametrize(("bscan_count", "is_amd"), [(1, True), (2, False), (25, False)])
def test_single_bscan_has_its_own_fusion(bscan_count, is_amd):
    logits = create_circl_analysis().outputs.scores.logits[:bscan_count]
    logits[0] = np.log([0.4, 0.58, 0.01, 0.01])
    analysis = create_analysis(logits=logits, five=True, lesions={0: {"drusen": [LARGE_DRUSE]}})
    analysis = replace_calibration(analysis, fusion=Fusion(drusen=FusionStep(bias=-1)), single_bscan_fusion=Fusion())
    assert (analysis.ubix.stage > NO_AMD) == is_amd


@given(LOGITS)
def test_default_fusion_keeps_the_ensemble_probabilities(logits):
    assert fuse_probabilities(compute_step_log_odds(logits), {}, Fusion()) == pytest.approx(softmax(logits), abs=1e-9)


@given(LOGITS, st.data())
def test_adding_a_bscan_never_lowers_an_exceedance_probability(logits, data):
    probabilities = softmax(logits).mean(axis=1)
    subset = np.delete(probabilities, data.draw(st.integers(0, len(logits) - 1)), axis=0)
    pooled, pooled_subset = ordinal.pool_probabilities(probabilities), ordinal.pool_probabilities(subset)
    assert pooled.sum() == pytest.approx(1)
    assert (ordinal.compute_exceedance(pooled) >= ordinal.compute_exceedance(pooled_subset) - 1e-9).all()


def test_one_neovascular_bscan_among_drusen_sets_the_stage():
    analysis = create_analysis([DRUSEN] * 12 + [NEOVASCULAR] + [DRUSEN] * 12, five=True)
    assert (analysis.ubix.stage, analysis.deciding) == (CNV, 12)


def test_findings_are_reported_per_bscan_and_set_the_urgency():
    analysis = create_circl_analysis((11, 12), NEOVASCULAR, {"fluid": 2}, lesions={5: {"atrophy": (70, 90)}})
    assert (analysis.findings, analysis.urgency) == ((Finding.ATROPHY, Finding.SUBRETINAL_FLUID), Urgency.URGENT)
    assert [bscan["findings"] for bscan in serialize_analysis(analysis)["bscans"]][4:6] == [[], ["atrophy"]]
    assert create_circl_analysis((11, 12), NEOVASCULAR).urgency is Urgency.SOON
    assert create_circl_analysis().urgency is Urgency.ROUTINE


def test_json_has_the_fluid_zones_ped_and_ez_loss():
    result = json.loads(json.dumps(serialize_analysis(create_circl_analysis((11, 12), NEOVASCULAR, {"fluid": 2}))))
    measurements = result["measurements"]
    assert 0 < measurements["fluid"]["subretinal_3mm_nl"] <= measurements["fluid"]["subretinal_6mm_nl"]
    assert measurements["ped"] == {"volume_nl": 0, "max_height_um": 0, "max_width_um": 0}
    assert "area_mm2" in measurements["ez_loss"]


def test_other_disease_is_primary_over_one_drusen_bscan():
    lesions = {9: {"fluid": 1}, 10: {"fluid": 1}}
    analysis = create_circl_analysis((18,), DRUSEN, {"drusen": [LARGE_DRUSE]}, lesions=lesions, other=[10, 11, 12])
    assert (analysis.triage.is_other_disease_primary, analysis.deciding) == (True, 10)
    assert get_flagged_bscans(analysis)[Flag.OTHER_DISEASE] == [9, 10, 11, 12]
