"""A model with no artifact score, a learnt pooling and four stages, in the window, the report and the command."""

import json

import numpy as np
import pytest
from pypdf import PdfReader

from tests import writers
from tests.viewer.conftest import TIMEOUT_MS
from tests.viewer.input_events import wait_for_analysis
from ubix_engine import Measure, Settings, Volume
from ubix_engine.model.bundle import Calibration
from ubix_engine.model.calibration import UbixParameters
from ubix_engine.model.preprocessing import Preprocessing, prepare_network_input
from ubix_training.build import assemble_bundle
from ubix_training.data.grading_scales import parse_scale
from ubix_training.models.export import export_ensemble
from ubix_training.models.member import EnsembleMember
from ubix_training.recipe import Recipe
from ubix_viewer.cli.main import main
from ubix_viewer.qt.dialogs.exclusion import MethodDialog

STAGES = ("None", "<b>Mild</b>", "Moderate", "Advanced AMD: CNV")


@pytest.fixture(scope="module")
def bundle_directory(tmp_path_factory, cube):
    options = {"pooling": "attention", "loss": "mirel", "technique": "augmentation", "passes": 2}
    recipe = Recipe(members=1, artifacts=(), preprocessing=Preprocessing(24, 64, 96), **options)
    inputs = np.array([prepare_network_input(Volume(cube), bscan, 2000, recipe.preprocessing) for bscan in cube])
    measures = dict.fromkeys([Measure.ENTROPY, Measure.VACUITY], UbixParameters(0.99, 1, 1, 0, 1))
    calibration = Calibration(1, (0,) * 4, (0,) * 4, measures, None, None, None)
    bundle = assemble_bundle(
        export_ensemble([EnsembleMember(4, recipe)], inputs, False), recipe, parse_scale(STAGES), calibration, {}
    )
    bundle.save(directory := tmp_path_factory.mktemp("model"))
    return directory


@pytest.fixture
def scan_path(tmp_path, cube):
    return writers.write_heyex_xml(tmp_path / "doe", cube)


def test_window_offers_the_models_options_and_keeps_the_grading(
    qtbot, opened_window, scan_state, result_panel, grading_panel, bundle_directory
):
    editor = opened_window.session.editor
    editor.update_settings(mode="soft", threshold=0.3, overrides={4: True})
    editor.set_grade("Early AMD")
    previous_headline, stored_settings = wait_for_analysis(qtbot, opened_window).headline, scan_state.grading.settings
    opened_window.model_selector.load_model(bundle_directory)
    qtbot.waitUntil(lambda: bool(scan_state.analysis) and scan_state.analysis.stages == STAGES, timeout=TIMEOUT_MS)
    assert scan_state.analysis.settings == Settings(Measure.VACUITY, overrides={4: True})
    assert any(previous_headline in warning for warning in result_panel.warnings.paragraphs)
    assert tuple(grading_panel.grade_buttons)[:4] == STAGES
    assert "Early AMD" in grading_panel.caution.text()
    dialog = MethodDialog(opened_window.session, scan_state.analysis, opened_window)
    assert (dialog.measure.count(), dialog.measure.currentText()) == (2, Measure.VACUITY.label)
    assert not dialog.mode.isEnabled()
    dialog.ok.click()
    assert scan_state.grading.settings == stored_settings
    editor.update_settings(threshold=0.9)
    settings = wait_for_analysis(qtbot, opened_window).settings
    assert (settings.measure, settings.threshold) == (Measure.VACUITY, 0.9)


def test_report_prints_the_models_stage_names(bundle_directory, scan_path, tmp_path):
    output_path = tmp_path / "report.pdf"
    assert main(["report", str(scan_path), "-o", str(output_path), "--model", str(bundle_directory)]) == 0
    text = " ".join(word for page in PdfReader(output_path).pages for word in page.extract_text().split())
    assert "<b>Mild</b>" in text
    assert "…" not in text


def test_command_uses_the_models_measure_and_rejects_others(capsys, bundle_directory, scan_path):
    command = ["analyze", str(scan_path), "--json", "--model", str(bundle_directory)]
    assert main(command) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["method"]["measure"], result["model"]["pooling"]) == ("vacuity", "attention")
    for options, named_alternative in ((["--mode", "soft"], "max pooling"), (["--measure", "artifact"], "entropy")):
        assert main([*command, *options]) == 1
        assert named_alternative in capsys.readouterr().err
