"""Loading, verifying and migrating bundles.

Release 0.5.0 wrote ``bundle-format-3``, with tiny graphs, and its outputs on three B-scans of the demo.
"""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import ubix_resources
from ubix_engine import BundleError, Ensemble, UbixError, Volume
from ubix_engine.model.bundle import FORMAT_VERSION, THREE_STAGES, Bundle, Manifest, compute_checksum
from ubix_engine.staging.outputs import NetworkOutputs

FORMAT_3_BUNDLE = Path(__file__).with_name("bundle-format-3")
FORMAT_3_OUTPUTS = Path(__file__).with_name("outputs-format-3.npz")


@pytest.fixture
def format_3_volume(demo):
    return Volume(demo.pixels[[8, 47, 48]], spacing=demo.spacing)


@pytest.fixture
def bundle_directory(tmp_path):
    """The tiny bundle, saved in the current format."""
    Bundle.load(FORMAT_3_BUNDLE).with_checksums().save(tmp_path / "model")
    return tmp_path / "model"


def write_text(name, text):
    return lambda directory: (directory / name).write_text(text)


def delete_file(name):
    return lambda directory: (directory / name).unlink()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (delete_file("manifest.json"), "not a model bundle"),
        (delete_file("anatomy.onnx"), r"not a model bundle.*anatomy\.onnx"),
        (write_text("manifest.json", "{"), "damaged"),
        (write_text("manifest.json", '{"format_version": 1}'), "missing required field"),
        (write_text("manifest.json", '{"format_version": 99}'), "newer UBIX Viewer"),
        (write_text("ensemble.onnx", "x"), r"ensemble\.onnx does not match its checksum"),
        (write_text("anatomy.onnx", "x"), r"anatomy\.onnx does not match its checksum"),
    ],
)
def test_damaged_or_newer_bundle_is_rejected(bundle_directory, damage, message):
    damage(bundle_directory)
    with pytest.raises(BundleError, match=message):
        Ensemble(bundle_directory)


def test_stage_index_outside_the_scale_is_rejected(bundle_directory):
    manifest = json.loads((bundle_directory / "manifest.json").read_text())
    manifest["scale"]["neovascular"] = [5]
    (bundle_directory / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(BundleError, match=r"scale\.neovascular"):
        Bundle.load(bundle_directory)


def test_loaded_bundle_uses_its_own_segmentation_network(bundle_directory):
    expected = compute_checksum((FORMAT_3_BUNDLE / "anatomy.onnx").read_bytes())[:12]
    for model in (bundle_directory, Bundle.load(bundle_directory), Bundle.load(FORMAT_3_BUNDLE)):
        assert Ensemble(model, "cpu").segmentation_network.fingerprint == expected


def test_shipped_bundle_is_current_and_matches_its_model_card(ensemble):
    manifest, bundle = ensemble.manifest, Bundle.load()
    assert (manifest.format_version, manifest.members) == (FORMAT_VERSION, 5)
    assert all(len(graph) < 25e6 and b'.py", line' not in graph for graph in bundle.graph_files.values())
    model_card = ubix_resources.MODEL_CARD.read_text("utf-8")
    assert manifest.fingerprint in model_card
    assert ensemble.segmentation_network.fingerprint in model_card
    assert replace(manifest, name="other").fingerprint != manifest.fingerprint


def test_format_3_bundle_gives_the_outputs_that_its_release_gave(format_3_volume):
    ensemble = Ensemble(FORMAT_3_BUNDLE, "cpu")
    analysis, released = ensemble.analyze(format_3_volume), NetworkOutputs.from_bytes(FORMAT_3_OUTPUTS.read_bytes())
    assert ensemble.fingerprint == "82555aeb2814"
    assert (ensemble.manifest.scale.neovascular, ensemble.manifest.scale.atrophic) == ((4,), (3,))
    assert analysis.outputs.scores.logits == pytest.approx(released.scores.logits, abs=1e-3)
    assert analysis.outputs.segmentations[1].rows == pytest.approx(released.segmentations[1].rows, abs=0.1)
    assert analysis.anatomy.ez_loss is None


def test_outputs_stored_by_release_0_5_0_are_restored(format_3_volume):
    ensemble = Ensemble(FORMAT_3_BUNDLE, "cpu")
    restored, fresh = (
        ensemble.restore(format_3_volume, FORMAT_3_OUTPUTS.read_bytes()),
        ensemble.analyze(format_3_volume),
    )
    assert restored.ubix.probabilities == pytest.approx(fresh.ubix.probabilities, abs=1e-2)
    restored_fluid, fresh_fluid = restored.anatomy.fluid > 0, fresh.anatomy.fluid > 0
    assert (restored_fluid & fresh_fluid).sum() > 0.95 * (restored_fluid | fresh_fluid).sum() > 0


def test_format_3_bundle_without_a_segmentation_network_gets_the_shipped_one(ensemble, tmp_path, format_3_volume):
    (shutil.copytree(FORMAT_3_BUNDLE, tmp_path / "model") / "anatomy.onnx").unlink()
    old_ensemble = Ensemble(tmp_path / "model", "cpu")
    assert old_ensemble.segmentation_network.fingerprint == ensemble.segmentation_network.fingerprint
    assert old_ensemble.analyze(format_3_volume).exclusion.kept.all()


def _create_three_stage_graph():
    """Return a graph with the inputs and outputs of formats 1 and 2, which scores every B-scan as drusen."""
    outputs = {"logits": np.tile([0, 6, 0], (5, 1)), "artifact": 0, "other_disease": 0, "artifact_kind": np.eye(12)[0]}
    nodes = [helper.make_node("Shape", ["bands"], ["count"], end=1)]
    constants = []
    for name, value in outputs.items():
        constants.append(numpy_helper.from_array(np.asarray(value, np.float32), f"one {name}"))
        constants.append(numpy_helper.from_array(np.array(np.shape(value), np.int64), f"sides of {name}"))
        nodes.append(helper.make_node("Concat", ["count", f"sides of {name}"], [f"shape of {name}"], axis=0))
        nodes.append(helper.make_node("Expand", [f"one {name}", f"shape of {name}"], [name]))
    bands = helper.make_tensor_value_info("bands", TensorProto.FLOAT, ["bscans", 1, 160, 320])
    results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
    graph = helper.make_graph(nodes, "released", [bands], results, constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10).SerializeToString()


@pytest.mark.parametrize(("version", "fingerprint"), [(1, "4d04761beb19"), (2, "65df50a80be5")])
def test_format_1_and_2_bundles_keep_their_fingerprint_stages_and_pooling(tmp_path, cube, version, fingerprint):
    text = Path(__file__).with_name(f"manifest-format-{version}.json").read_text()
    released, graph = Manifest.decode(text.encode()), _create_three_stage_graph()
    assert released.fingerprint == fingerprint
    (tmp_path / "ensemble.onnx").write_bytes(graph)
    (tmp_path / "manifest.json").write_text(text.replace(released.checksums["ensemble.onnx"], compute_checksum(graph)))
    analysis = Ensemble(tmp_path).analyze(Volume(cube))
    assert (analysis.stages, analysis.ubix.name) == (("No AMD", "Drusen", "Neovascular AMD"), "Drusen")
    assert analysis.model.scale == THREE_STAGES
    assert not analysis.pooling.is_ordinal
    assert not analysis.exclusion.excluded_columns.any()
    if version == 1:
        with pytest.raises(UbixError, match=r"no measure 'max_logit'\. It has artifact, ordinal_entropy"):
            analysis.with_settings(measure="max_logit")
