"""Exclusion of B-scans and columns, and how what was excluded is reported."""

import copy
import json
from dataclasses import fields, replace

import numpy as np
import pytest

from tests.analysis_factory import (
    COLUMN_UM,
    DRUSEN,
    NEOVASCULAR,
    NONE,
    create_analysis,
    create_circl_analysis,
    get_flagged_bscans,
)
from ubix_engine import Spacing, Status, Urgency
from ubix_engine.json_result import serialize_analysis
from ubix_engine.model.calibration import ConfidenceThresholds
from ubix_engine.model.discontinuity import compute_discontinuity
from ubix_engine.staging.flags import Flag
from ubix_engine.staging.outputs import NetworkOutputs
from ubix_engine.staging.stage_mapping import CirclStage

BSCAN_COUNT = 25
LARGE_DRUSE = (60, 96, 300)


def test_only_artifact_columns_are_excluded():
    analysis = create_circl_analysis((4, 5), DRUSEN, {"drusen": [LARGE_DRUSE], "spoilt": (150, 160)})
    assert (analysis.ubix.stage, analysis.excluded.any(), analysis.status) == (
        CirclStage.INTERMEDIATE,
        False,
        Status.OK,
    )
    assert serialize_analysis(analysis)["bscans"][4]["excluded_columns"] == [[150, 160]]
    assert np.isnan(analysis.survey.thickness_um[4, 150:]).all()
    assert not analysis.with_settings(overrides={4: False, 5: False}).exclusion.excluded_columns.any()


def test_shadow_beside_a_lesion_does_not_lower_the_stage():
    whole = [NEOVASCULAR if index in (11, 12) else NONE for index in range(BSCAN_COUNT)]
    analysis = create_circl_analysis((11, 12), DRUSEN, {"drusen": [LARGE_DRUSE], "spoilt": (0, 50)}, whole=whole)
    assert analysis.ubix.stage == CirclStage.CNV
    assert Flag.STAGE_CHANGED not in get_flagged_bscans(analysis)


def test_stage_changed_names_only_the_bscans_that_changed_it():
    whole = [NEOVASCULAR if index in (3, 20) else NONE for index in range(BSCAN_COUNT)]
    lesions = {20: {"spoilt": (0, 40)}, 22: {"spoilt": (0, 40)}}
    analysis = create_circl_analysis(whole=whole, artifact={0: 1, 3: 1}, lesions=lesions)
    assert get_flagged_bscans(analysis)[Flag.STAGE_CHANGED] == [3, 20]


@pytest.mark.parametrize(
    ("options", "expected_indices"),
    [
        ({"artifact": {5: 1, 6: 1}}, [5, 6]),
        ({"missing": frozenset({5})}, [5]),
        ({"lesions": {5: {"spoilt": (60, 100)}}}, [5]),
        ({"indices": (1, 2), "lesion_class": DRUSEN, "lesion": {"drusen": [(80, 96, 300)]}, "artifact": {0: 1}}, [0]),
    ],
)
def test_gap_names_its_bscans(options, expected_indices):
    assert get_flagged_bscans(create_circl_analysis(**options))[Flag.GAP] == expected_indices


def test_blink_over_the_only_fluid_is_a_gap_and_stays_urgent():
    options = {"indices": range(6, 11), "lesion_class": NEOVASCULAR, "lesions": {7: {"fluid": 2}, 8: {"fluid": 2}}}
    analysis = create_circl_analysis(**options, artifact={7: 1, 8: 1})
    assert (analysis.ubix.stage, analysis.urgency) == (CirclStage.CNV, Urgency.URGENT)
    assert get_flagged_bscans(analysis)[Flag.GAP] == [7, 8]
    assert analysis.measurements.fluid.subretinal_nl is None
    assert "not assessable" in analysis.ground


def test_blink_on_the_fovea_raises_fovea_not_found():
    analysis = create_circl_analysis(artifact=dict.fromkeys(range(10, 15), 1))
    assert {Flag.FOVEA_NOT_FOUND, Flag.GAP, Flag.CENTRE_LOST} <= set(get_flagged_bscans(analysis))
    assert analysis.measurements.central_thickness_um is None


def test_peripheral_or_narrow_gap_raises_no_flag():
    peripheral = create_circl_analysis(artifact={0: 1})
    assert peripheral.status is Status.OK
    assert peripheral.with_settings(fovea=(8, 80)).triage.has_gap
    dense = create_analysis([NONE] * 128, five=True, artifact={40: 1}, spacing=Spacing(7.8, COLUMN_UM, 47))
    assert dense.status is Status.OK


@pytest.mark.parametrize("five", [False, True])
@pytest.mark.parametrize("mode", ["hard", "soft"])
def test_bscans_with_nan_scores_are_excluded(five, mode):
    logits = create_analysis([NONE] * BSCAN_COUNT, five=five).outputs.scores.logits
    logits[3] = np.nan
    analysis = create_analysis(logits=logits, five=five, artifact={20: np.nan})
    analysis = analysis.with_settings(mode=mode, overrides={3: False})
    assert np.flatnonzero(analysis.excluded).tolist() == [3, 20]
    result = json.loads(json.dumps(serialize_analysis(analysis), allow_nan=False))
    assert (result["ubix"]["stage"], result["mil"]["stage"], result["bscans"][3]["stage"]) == (0, 0, None)
    unscored = create_analysis([NONE] * BSCAN_COUNT, five=five, artifact=dict.fromkeys(range(BSCAN_COUNT), np.nan))
    assert unscored.with_settings(mode=mode).status is Status.NOT_GRADABLE


def test_low_confidence_raises_the_artifact_score_unless_the_bscan_has_a_lesion():
    analysis = create_circl_analysis((2,), NEOVASCULAR)
    outputs = analysis.outputs.select_bscans(np.arange(3))
    first, *others = outputs.segmentations
    outputs = replace(
        outputs, segmentations=(first, *(replace(other, confidence=other.confidence * 0.75) for other in others))
    )
    thresholds = ConfidenceThresholds((0.8, 0.9), (0.6, 0.7), (NEOVASCULAR,))
    calibration = copy.replace(analysis.model.calibration, confidence_thresholds=thresholds)
    confident, unconfident, diseased = outputs.apply_calibration(calibration).scores.artifact
    assert confident == 0
    assert diseased < calibration.doubtful_artifact_threshold < analysis.exclusion.threshold < unconfident


def test_discontinuity_detects_tears_but_not_tilt_or_shadow():
    rows, columns = np.mgrid[:128, :320]

    def render_band(centre_rows):
        return np.exp(-(((rows - centre_rows) / 6) ** 2)).astype(np.float32)

    assert compute_discontinuity(render_band(40 + columns / 6)) == 0
    assert compute_discontinuity(render_band(64) * (np.abs(columns - 160) > 40)) == 0
    assert compute_discontinuity(np.zeros((128, 320), np.float32)) == 0
    assert compute_discontinuity(render_band(50 + 20 * (np.abs(columns - 159.5) < 40))) > 0.5


def test_discontinuity_above_its_threshold_excludes_the_bscan():
    analysis = create_circl_analysis()
    segmentations = list(analysis.outputs.segmentations)
    segmentations[3], segmentations[4] = (replace(segmentations[3], discontinuity=value) for value in (0.31, 0.29))
    calibration = copy.replace(analysis.model.calibration, discontinuity_threshold=0.3)
    outputs = replace(analysis.outputs, segmentations=tuple(segmentations)).apply_calibration(calibration)
    assert np.flatnonzero(replace(analysis, outputs=outputs).excluded).tolist() == [3]


def test_outputs_survive_serialization():
    lesion = {"fluid": 2, "atrophy": (10, 40), "spoilt": (140, 160)}
    outputs = create_circl_analysis((11, 12), NEOVASCULAR, lesion).outputs
    restored = NetworkOutputs.from_bytes(outputs.to_bytes())
    assert np.array_equal(restored.scores.logits, outputs.scores.logits)
    for actual, expected in zip(restored.segmentations, outputs.segmentations, strict=True):
        assert all(
            np.array_equal(getattr(actual, field.name), getattr(expected, field.name)) for field in fields(actual)
        )
