"""Training, export and calibration of a bundle."""

import dataclasses
import json

import numpy as np
import onnx
import pytest
import torch
from msgspec.structs import replace

from tests import writers
from ubix_engine import Ensemble, UbixError, Volume
from ubix_engine.model.bundle import Bundle
from ubix_engine.model.preprocessing import Preprocessing
from ubix_training.build import assemble_bundle
from ubix_training.cli import main
from ubix_training.data.layouts import load_dataset
from ubix_training.evaluation.model_card import GENERATED_MARKER
from ubix_training.fitting import ensemble_member, loop
from ubix_training.fitting.batches import TrainingBatches
from ubix_training.fitting.optimiser import Optimiser, compute_sharpness_aware_gradients
from ubix_training.models import export
from ubix_training.models.member import EnsembleMember
from ubix_training.recipe import RECIPES, load_recipe

pytestmark = pytest.mark.usefixtures("small_backbone")

SMOKE = RECIPES["smoke"]


@pytest.fixture(scope="module")
def bundle_directory(small_backbone, toy_directory, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("bundle")
    assert main(["fit", str(toy_directory), "--out", str(output_directory), "--recipe", "smoke", "--member", "2"]) == 0
    assert main(["build", str(toy_directory), "--out", str(output_directory), "--recipe", "smoke"]) == 0
    return output_directory


def test_built_bundle_runs_in_the_engine_and_has_no_pickles_or_paths(bundle_directory, cube):
    assert sorted(path.name for path in bundle_directory.iterdir()) == [
        "anatomy.onnx",
        "ensemble.onnx",
        "manifest.json",
    ]
    assert b"ubix_training/" not in (bundle_directory / "ensemble.onnx").read_bytes()
    logits = Ensemble(bundle_directory).analyze(Volume(cube)).scores.logits
    assert logits.shape == (12, 2, 3)
    assert not np.allclose(logits[:, 0], logits[:, 1])


def test_recalibration_on_the_same_data_is_idempotent(bundle_directory, toy_directory, tmp_path):
    assert main(["calibrate", str(toy_directory), "--model", str(bundle_directory), "--out", str(tmp_path)]) == 0
    assert Bundle.load(tmp_path).manifest.calibration == Bundle.load(bundle_directory).manifest.calibration


def test_evaluate_writes_json_plots_and_model_card_tables(toy_directory, tmp_path):
    (tmp_path / "model-card.md").write_text(f"My prose.\n\n{GENERATED_MARKER}\nstale")
    (tmp_path / "recipe.toml").write_text(
        'members = 1\npretrained = ""\nsteps = 1\nbatch = 4\ncalibration_bags = 6\nartifacts = ["blink", "shadow"]'
    )
    options = ["--leave-one-out", str(tmp_path / "recipe.toml"), "--external", str(toy_directory)]
    assert main(["evaluate", str(toy_directory), "--out", str(tmp_path), *options]) == 0
    results, card = json.loads((tmp_path / "evaluation.json").read_text()), (tmp_path / "model-card.md").read_text()
    assert results["bscans"]["all"]["confusion"][0] == [6, 0, 0]
    assert results["exclusion"]["blink"]["value"] == 1
    for bags in (results["bags"], results["bags_mixed"]):
        confusion, low = np.array(bags["confusion"]), bags["errors"]["low"]
        assert low["unflagged"]["value"] <= low["all"]["value"] == np.tril(confusion, -1).sum() / confusion[1:].sum()
    assert set(results["separation"]) == set(Ensemble().manifest.measures)
    assert list(results["untaught"]["kinds"]) == ["blink", "shadow"]
    assert card.startswith("My prose.")
    assert "stale" not in card
    assert {path.stem for path in tmp_path.glob("*.png")} == {"robustness", "uncertainty", "calibration"}


@pytest.mark.parametrize(("optimiser", "sharpness"), [("adamw", 0), ("muon", 0.2)])
def test_resumed_run_gives_the_same_weights(toy_directory, tmp_path, monkeypatch, optimiser, sharpness):
    recipe = replace(SMOKE, batch=4, corrupted=1, optimiser=optimiser, sharpness=sharpness)
    dataset, step, done = load_dataset(toy_directory), loop.run_training_step, []
    straight = ensemble_member.fit_member(dataset, recipe, 0, tmp_path / "straight").state_dict()

    def interrupted(*arguments):
        done.append(True)
        if len(done) == 3:
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop, "run_training_step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        ensemble_member.fit_member(dataset, recipe, 0, tmp_path)
    resumed = ensemble_member.fit_member(dataset, recipe, 0, tmp_path).state_dict()
    assert len(done) == recipe.steps + 1
    assert all(torch.allclose(resumed[name], value, atol=1e-6) for name, value in straight.items())
    with pytest.raises(UbixError, match="another recipe"):
        ensemble_member.fit_member(dataset, replace(recipe, seed=1), 0, tmp_path)


def test_training_reduces_every_loss_term(toy_directory):
    torch.manual_seed(0)
    recipe = replace(SMOKE, batch=6, corrupted=2, preprocessing=Preprocessing(24, 64, 96))
    member, batch = EnsembleMember(3, recipe), TrainingBatches(load_dataset(toy_directory), recipe, 0)[0]
    optimiser, before = Optimiser(member, recipe.learning_rate, 0, muon=False), member(batch, 1)
    for _ in range(30):
        loop.run_training_step(member, optimiser, batch, 1)
    after = member(batch, 1)
    assert all(after[name] < before[name] / 3 for name in ("bag", "bscan", "other_disease", "artifact", "kind"))


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_muon_update_opposes_the_gradient_and_is_well_conditioned(toy_directory, layout):
    torch.manual_seed(0)
    small = Preprocessing(24, 64, 96)
    recipe = replace(SMOKE, backbone="resnet18", optimiser="muon", weight_decay=0, preprocessing=small)
    member = EnsembleMember(3, recipe).to(memory_format=layout)
    before = {name: weight.detach().clone() for name, weight in member.backbone.named_parameters()}
    loop.run_training_step(
        member,
        Optimiser(member, recipe.learning_rate, 0, muon=True),
        TrainingBatches(load_dataset(toy_directory), recipe, 0)[0],
        1,
    )
    moves = {name: weight.detach() - before[name] for name, weight in member.backbone.named_parameters()}
    assert all(move.any() for move in moves.values())
    move, gradient = moves["layer1.0.conv1.weight"], member.backbone.get_parameter("layer1.0.conv1.weight").grad
    assert torch.cosine_similarity(move.flatten(), gradient.flatten(), dim=0) < -0.5
    assert torch.linalg.cond(move.flatten(1)) < 2 < torch.linalg.cond(gradient.flatten(1).sign())


def test_sharpness_aware_step_changes_only_the_gradients():
    model = torch.nn.BatchNorm1d(2)
    model.weight.data, draws = torch.tensor([1.0, 2.0]), []

    def backpropagate():
        model.zero_grad()
        draws.append(torch.rand(4, 2))
        model(draws[-1])
        (loss := model.weight.square().sum() / 2).backward()
        return loss.detach()

    assert compute_sharpness_aware_gradients(model, backpropagate, 0.1) == 2.5
    assert model.weight.grad.tolist() == pytest.approx([1 + 0.1 / 17**0.5, 2 + 0.8 / 17**0.5])
    assert (model.weight.tolist(), model.num_batches_tracked) == ([1, 2], 1)
    assert torch.equal(*draws)


def test_corrupted_bscans_get_no_gradient_from_the_stage_losses(toy_directory):
    member, batch = EnsembleMember(3, SMOKE).eval(), TrainingBatches(load_dataset(toy_directory), SMOKE, 0)[0]
    bands = batch.bands[0].float().requires_grad_()
    terms = member(batch._replace(bands=[bands]), 1)
    (terms["bag"] + terms["bscan"] + terms["other_disease"]).backward()
    assert bands.grad.flatten(1).any(1).tolist() == [True] * SMOKE.batch + [False] * SMOKE.corrupted


def test_early_stopping_keeps_the_weights_with_the_best_kappa(toy_directory, tmp_path, monkeypatch):
    truth, seen = np.array([0, 1, 2]), []
    predictions = iter([[1, 0, 2], [0, 1, 2], [0, 1, 1], [0, 0, 2], [0, 1, 2]])

    def predict(network, *_):
        seen.append(network.head.embed.weight.detach().clone())
        return truth, np.eye(3)[next(predictions)]

    monkeypatch.setattr(ensemble_member, "predict_cases", predict)
    recipe = replace(SMOKE, batch=2, corrupted=1, steps=100, validate_every=2, patience=4)
    for _ in range(2):  # the second time, from the finished checkpoint
        assert torch.equal(
            ensemble_member.fit_member(load_dataset(toy_directory), recipe, 0, tmp_path).head.embed.weight, seen[1]
        )
    assert len(seen) == 4


def test_export_that_differs_from_torch_is_rejected(monkeypatch):
    monkeypatch.setattr(export, "TOLERANCE", -1)
    with pytest.raises(UbixError, match="differs from torch"):
        export.export_ensemble([EnsembleMember(2, RECIPES["paper"])], np.ones((3, 64, 64), np.float32), False)


def test_nifti_layout_builds_a_five_stage_bundle(tmp_path, cube):
    for split, stages in (("train", 5), ("val", 5), ("test", 0)):
        (tmp_path / split).mkdir()
        labels = {f"{split}{stage}": stage for stage in range(stages)}
        (tmp_path / split / "labels.json").write_text(json.dumps(labels))
        for name, stage in labels.items():
            writers.write_itk(tmp_path / split / f"{name}.nii.gz", cube[stage : stage + 6, ::4, ::4])
    assert main(["build", str(tmp_path), "--out", str(tmp_path / "out"), "--recipe", "smoke"]) == 0
    analysis = Ensemble(tmp_path / "out").analyze(Volume(cube))
    assert (len(analysis.mil.probabilities), analysis.stages[3]) == (5, "Advanced AMD: GA")
    assert analysis.model.calibration.other_disease_threshold is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stepz = 1", "unknown field"),
        ("steps = 0", ">= 1"),
        ("=", "not valid"),
        ('base = "x"', "its base"),
        ('norm = "volume"', "artifacts = []"),
        ("passes = 3", "needs the technique"),
        ('pooling = "median"', "pooling"),
        ('base = "paper-3d"', "makes no bundle"),
    ],
)
def test_invalid_recipe_error_names_the_cause(toy_directory, tmp_path, capsys, text, message):
    (tmp_path / "recipe.toml").write_text(text)
    assert main(["build", str(toy_directory), "--out", str(tmp_path), "--recipe", str(tmp_path / "recipe.toml")]) == 1
    assert message in capsys.readouterr().err


def test_recipe_file_overrides_only_its_own_fields(tmp_path):
    (path := tmp_path / "recipe.toml").write_text('base = "paper"\nnorm = "instance"\n[preprocessing]\nrow_um = 5')
    recipe, paper = load_recipe(str(path)), RECIPES["paper"]
    assert recipe.preprocessing == Preprocessing(5, whole=paper.preprocessing.whole)
    assert replace(recipe, norm="volume", preprocessing=paper.preprocessing) == paper
    path.write_text('backbone = "resnet18"')
    assert load_recipe(str(path)).pretrained == RECIPES["ablation-resnet"].pretrained


def test_members_share_a_frozen_trunk_that_is_stored_once_and_can_be_fine_tuned(
    toy_directory, bundle_directory, tmp_path
):
    dataset, recipe = load_dataset(toy_directory), replace(SMOKE, steps=2, shared_stages=1, branch_steps=2)
    second, first = (ensemble_member.fit_member(dataset, recipe, index, tmp_path) for index in (1, 0))
    trunks, branches = zip(*(member.backbone.split_stages(1) for member in (first, second)), strict=True)
    for parts, is_shared in ((trunks, True), (branches, False)):
        assert all(map(torch.equal, *(part.state_dict().values() for part in parts), strict=True)) == is_shared

    batch = TrainingBatches(dataset, recipe, 0)[0]
    graph = export.export_ensemble([first, second], batch.bands[0][:3, 0].float().numpy(), False).main
    convolutions = [node for node in onnx.load_from_string(graph).graph.node if node.op_type == "Conv"]
    assert sum("bands" in node.input for node in convolutions) == 1

    dataclasses.replace(Bundle.load(bundle_directory), graph=graph).with_checksums().save(tmp_path / "bundle")
    ensemble_member._load_bundle_member(loaded := EnsembleMember(3, recipe), tmp_path / "bundle", 1, batch)
    assert torch.allclose(loaded.predict_bags(batch), second.predict_bags(batch), atol=1e-4)


def test_fine_tuned_bundle_names_its_source_without_a_path(bundle_directory):
    source, recipe = Bundle.load(bundle_directory), replace(SMOKE, pretrained=str(bundle_directory))
    graphs = export.ExportedGraphs(source.graph, None, 0)
    bundle = assemble_bundle(graphs, recipe, source.manifest.scale, source.manifest.calibration, {})
    assert bundle.manifest.provenance["recipe"]["pretrained"] == f"bundle {source.manifest.fingerprint}"


def test_fine_tuning_starts_from_the_bundle_member_and_keeps_frozen_layers(toy_directory, bundle_directory, tmp_path):
    dataset = load_dataset(toy_directory)
    recipe = replace(SMOKE, pretrained=str(bundle_directory), steps=1, frozen_layers=5)
    untrained, trained = (
        ensemble_member.fit_member(dataset, replace(recipe, learning_rate=rate), 1, tmp_path / str(rate))
        for rate in (0.0, 0.01)
    )
    assert torch.equal(untrained.backbone.conv_stem.weight, trained.backbone.conv_stem.weight)
    assert not torch.equal(untrained.flags.weight, trained.flags.weight)

    batch, member = TrainingBatches(dataset, recipe, 0)[0], EnsembleMember(3, recipe)
    ensemble_member._load_bundle_member(member, bundle_directory, 1, batch)
    expected = Ensemble(bundle_directory).runtime.score_bands(list(batch.bands[0][:, 0].float().numpy())).logits[:, 1]
    assert member.head.embed(member._extract_features(batch)).detach().numpy() == pytest.approx(expected, abs=1e-4)
    with pytest.raises(UbixError, match="cannot be fine-tuned"):
        ensemble_member.fit_member(dataset, replace(recipe, backbone="resnet18"), 0, tmp_path / "resnet")
