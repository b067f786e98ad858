"""Every variant learns, exports and runs in the engine; and the formulas that they are made of."""

import copy
from typing import get_args

import numpy as np
import pytest
import torch
from msgspec.structs import replace

from ubix_engine import Ensemble, Measure, Settings, UbixError, Volume
from ubix_engine.inference import BScanInput
from ubix_engine.model.bundle import Bundle
from ubix_engine.model.preprocessing import Preprocessing, WholeBscan
from ubix_engine.model.sampling import PoolingName
from ubix_training.build import build_bundle
from ubix_training.data.layouts import load_dataset
from ubix_training.fitting import ensemble_member, evidential
from ubix_training.fitting.batches import TrainingBatch, TrainingBatches
from ubix_training.fitting.loop import run_training_step
from ubix_training.fitting.loss import UNLABELLED, compute_stage_losses
from ubix_training.fitting.optimiser import Optimiser
from ubix_training.mil_config import MilConfig
from ubix_training.models.head import BagIndex, MilHead
from ubix_training.models.member import EnsembleMember
from ubix_training.recipe import RECIPES
from ubix_training.synthesis.views import BandFactory

pytestmark = pytest.mark.usefixtures("small_backbone")

POOLINGS = get_args(PoolingName.__value__)
TINY = replace(RECIPES["smoke"], members=1, batch=6, bags=6, artifacts=(), embedding=32, bscan_labels=False, ramp=10)
TINY = replace(TINY, preprocessing=Preprocessing(24, 64, 96), steps=40, shared_batches=4)
PAPER = replace(RECIPES["paper"], members=1, steps=2, batch=6, preprocessing=Preprocessing(30, whole=WholeBscan(60)))
VARIANTS = {
    **{pooling: replace(TINY, pooling=pooling) for pooling in POOLINGS},
    "attention": replace(TINY, pooling="attention", members=2, technique="augmentation", passes=2),
    "transmil": replace(TINY, pooling="transmil", learning_rate=2e-4),
    "max": replace(TINY, pooling="max", loss="mirel", residual="additive", fisher=0.01, bscan_labels=True),
    "dsmil": replace(TINY, pooling="dsmil", loss="mirel"),
    "mean": replace(TINY, pooling="mean", loss="evidential"),
    "dropout": replace(TINY, technique="dropout", dropout=0.1, passes=3),
    "paper": PAPER,
    "instance": replace(PAPER, norm="instance", technique="dropout", dropout=0.1, passes=2),
}


@pytest.fixture(scope="module")
def get_bundle(toy_directory, tmp_path_factory):
    directories = {}

    def bundle(name):
        if name not in directories:
            directories[name] = tmp_path_factory.mktemp(name)
            build_bundle(load_dataset(toy_directory), VARIANTS[name], directories[name] / "checkpoints").save(
                directories[name]
            )
        return directories[name]

    return bundle


@pytest.mark.parametrize("name", VARIANTS)
def test_variant_can_overfit_a_tiny_set(toy_directory, name):
    torch.manual_seed(0)
    recipe = replace(VARIANTS[name], batch=9, bags=0, learning_rate=1e-3)
    member, batch = EnsembleMember(3, recipe), TrainingBatches(load_dataset(toy_directory), recipe, 0)[0]
    optimiser = Optimiser(member, recipe.learning_rate, recipe.weight_decay, muon=False)
    assert set(batch.bags.stage.tolist()) == {0, 1, 2}
    for step in range(400):  # the distribution poolings need 90-170, by seed and by the order of rounding
        run_training_step(member, optimiser, batch, 1)
        if step % 5 == 4:
            probabilities = member.predict_bags(batch).gather(1, batch.bags.stage[:, None])
            if probabilities.min() > 0.55:
                break
    assert probabilities.min() > 0.55


# The graphs of these two poolings are parts of those of "distribution_attention" and "dsmil".
@pytest.mark.parametrize("name", [name for name in VARIANTS if name not in ("distribution", "embedding_max")])
def test_variant_runs_in_the_engine_and_exclusion_equals_removal(get_bundle, toy_directory, cube, name):
    ensemble, recipe = Ensemble(get_bundle(name)), VARIANTS[name]
    analysis = ensemble.analyze(Volume(cube), Settings(ensemble.manifest.measure, threshold=1e9, overrides={1: True}))
    assert analysis.scores.logits.shape == (12, recipe.members * recipe.design.passes, 3)
    assert analysis.scores.logits.std(axis=0).max() > 0.001
    assert all(
        np.isfinite(analysis.scores.compute_uncertainty(measure)).all() for measure in ensemble.manifest.measures
    )
    assert (Measure.VACUITY is ensemble.manifest.measure) == recipe.evidential
    assert np.array_equal(ensemble.analyze(Volume(cube)).scores.logits, analysis.scores.logits)
    if recipe.norm != "volume":
        without = ensemble.analyze(Volume(np.delete(cube, 1, axis=0)), chunk=5)
        assert analysis.staging.pooled.probabilities == pytest.approx(without.mil.probabilities, abs=1e-5)
    assert ensemble.analyze(Volume(cube[:1])).mil.probabilities.sum() == pytest.approx(1)
    if recipe.pooling in ("ordinal", "max"):
        assert analysis.with_settings(mode="soft").staging.pooled
    else:
        with pytest.raises(UbixError, match="Soft UBIX needs ordinal or max pooling"):
            analysis.with_settings(mode="soft")


@pytest.mark.parametrize("name", ["transmil", "dsmil", "paper"])
def test_engine_probabilities_match_torch(get_bundle, toy_directory, cube, name):
    bundle, recipe, volume = Bundle.load(get_bundle(name)), VARIANTS[name], Volume(cube)
    member = ensemble_member.fit_member(load_dataset(toy_directory), recipe, 0, get_bundle(name) / "checkpoints")
    bands = torch.tensor(
        np.array([[BandFactory(recipe.preprocessing).create_band(BScanInput(volume, each, 2000))] for each in cube])
    )
    batch = TrainingBatch(
        [bands], None, None, None, BagIndex.from_membership(torch.ones(1, 12, dtype=torch.bool), None)
    )
    plain = copy.replace(bundle.manifest, calibration=copy.replace(bundle.manifest.calibration, temperature=1))
    probabilities = Ensemble(copy.replace(bundle, manifest=plain)).analyze(volume).mil.probabilities
    assert probabilities == pytest.approx(member.predict_bags(batch)[0].tolist(), abs=1e-4)


@pytest.mark.parametrize("name", ["dropout", "attention"])
def test_passes_differ_from_each_other_and_follow_the_seed(get_bundle, cube, name):
    bundle = Bundle.load(get_bundle(name))
    reseeded = copy.replace(
        bundle, manifest=copy.replace(bundle.manifest, design=copy.replace(bundle.manifest.design, seed=1))
    )
    first, second = (Ensemble(each).analyze(Volume(cube)).scores.logits for each in (bundle, reseeded))
    assert len(np.unique(first[0, :, 0])) == first.shape[1]
    assert not np.array_equal(first, second)


def test_volume_statistics_ignore_missing_bscans_and_chunks_and_have_a_limit(get_bundle, cube, monkeypatch):
    ensemble, holed = Ensemble(get_bundle("paper")), cube.copy()
    holed[[0, 5, 11]] = 0
    analysis = ensemble.analyze(Volume(holed, frozenset({0, 5, 11})), chunk=2)
    expected = ensemble.analyze(Volume(np.delete(cube, [0, 5, 11], axis=0))).scores.logits
    assert np.array_equal(analysis.scores.logits[analysis.volume.present], expected)
    assert not np.allclose(ensemble.analyze(Volume(cube)).scores.logits[1], expected[0], atol=1e-4)
    monkeypatch.setattr("ubix_engine.volume_inference.MAX_BATCH_PIXELS", 10_000)
    with pytest.raises(UbixError, match="too much for this model"):
        ensemble.analyze(Volume(cube))


def test_damaged_pooling_graph_is_rejected(get_bundle, tmp_path):
    Bundle.load(get_bundle("mean")).save(tmp_path)
    (tmp_path / "pooling.onnx").write_bytes(b"")
    with pytest.raises(UbixError, match=r"pooling\.onnx does not match"):
        Ensemble(tmp_path)


@pytest.mark.parametrize("pooling", POOLINGS)
def test_pooling_ignores_padding(pooling):
    torch.manual_seed(0)
    head, sizes = MilHead(8, 3, MilConfig(pooling=pooling, embedding=6)).eval(), (1, 2, 5, 7, 10)
    h = head.embed(torch.randn(len(sizes), 10, 8))
    together = head.pooling(h, torch.arange(10) < torch.tensor(sizes)[:, None])
    apart = torch.cat([head.pooling(bag[None, :size]) for bag, size in zip(h, sizes, strict=True)])
    assert torch.allclose(together, apart, atol=1e-5)
    assert torch.allclose(head.compute_instance_logits(h[:, 0])[0].softmax(0), apart[0].softmax(0), atol=1e-5)


def test_distribution_pooling_is_a_binned_gaussian_density():
    pooling = MilHead(1, 2, MilConfig(pooling="distribution", embedding=0)).pooling
    expected = sum(np.exp(-((np.linspace(0, 1, 11) - value) ** 2) / 0.02) for value in (0.2, 0.9))
    densities = pooling.compute_densities(torch.tensor([[[0.2], [0.9]]]).logit(), None)
    assert densities[0, 0].tolist() == pytest.approx(expected / expected.sum(), abs=1e-6)


def test_chunks_give_the_same_gradient_as_the_whole_bag(toy_directory):
    recipe, gradients = replace(TINY, batch=10, norm="instance", dropout=0.0, pooling="attention"), []
    batch, sizes = TrainingBatches(load_dataset(toy_directory), recipe, 0)[0], []
    for chunk in (0, 3):
        torch.manual_seed(0)
        member = EnsembleMember(3, replace(recipe, chunk=chunk))
        member.backbone.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
        sum(member(batch, 1).values()).backward()
        gradients.append(member.backbone.conv_stem.weight.grad)
    assert (sizes[0], max(sizes[1:])) == (10, 3)
    assert torch.allclose(*gradients, atol=1e-3 * gradients[0].abs().max())


@pytest.mark.parametrize(
    ("alpha", "stage", "expected"),
    [
        ((2, 5), 1, (0.092813, 4.632631, 0.193147, -0.396084)),
        ((1.5, 2, 6, 1.2, 1.1), 2, (0.140250, 3.520070, 0.311747, -0.681965)),
    ],
)
def test_fisher_loss_terms_match_reference_values(alpha, stage, expected):
    z = (torch.tensor(alpha, dtype=torch.float64) - 1).log()
    assert [float(term) for term in evidential.compute_fisher_terms(z, torch.tensor(stage))] == pytest.approx(
        expected, abs=1e-6
    )
    assert float(evidential.compute_vacuity(z)) == pytest.approx(len(alpha) / sum(alpha))


def test_loss_and_its_gradient_stay_finite_at_the_extremes_of_evidence():
    z = torch.tensor([[20.0, 20], [20, -20], [-20, -20], [-20, 20]], requires_grad=True)
    evidential.compute_dirichlet_loss(z, torch.zeros(4, dtype=torch.long), MilConfig(fisher=0.05), 1).sum().backward()
    assert z.grad.isfinite().all()


def test_instance_loss_with_two_stages_equals_mirel():
    torch.manual_seed(0)
    (teacher, z), method, stage = torch.randn(2, 2, 4, 2), MilConfig(), torch.tensor([0, 1])
    belief = (teacher[1, :, 1].exp() + 1) / (teacher[1].exp() + 1).sum(1)
    witness = (belief[:, None] / belief.sum() * z[1].exp()).sum(0).log()
    negative = evidential.compute_dirichlet_loss(z[0], torch.zeros(4, dtype=torch.long), method, 0.5).mean()
    expected = torch.stack([negative, evidential.compute_dirichlet_loss(witness, stage[1], method, 0.5)])
    mask = torch.ones(2, 4, dtype=torch.bool)
    assert torch.allclose(evidential.compute_instance_loss(teacher, z, mask, stage, method, 0.5), expected, atol=1e-6)


def test_evidence_above_the_bag_stage_is_penalised_outside_the_witness():
    teacher, mask = torch.tensor([[[-9.0, 9, -9], [9, -9, -9]]]), torch.ones(1, 2, dtype=torch.bool)
    milder, worse = teacher.clone() / 3, teacher.clone() / 3
    worse[0, 1] = torch.tensor([-3.0, -3, 3])
    low, high = (
        evidential.compute_instance_loss(teacher, z, mask, torch.tensor([1]), MilConfig(), 1) for z in (milder, worse)
    )
    assert high > low + 1


def test_instance_loss_trains_the_residual_and_the_encoder_but_not_the_bag_head():
    head, features = MilHead(8, 2, MilConfig(pooling="attention", loss="mirel")), torch.randn(4, 8, requires_grad=True)
    bags = BagIndex.from_membership(
        torch.tensor([[True, True, False, False], [False, False, True, True]]), torch.tensor([0, 1])
    )
    compute_stage_losses(head, features, bags, 1)["instance"].backward()
    assert {name.split(".")[0] for name, p in head.named_parameters() if p.grad is not None} == {"residual"}
    assert features.grad.any()
    alone = head.compute_instance_logits(head.embed(features))
    assert torch.equal(head.compute_instance_evidence(features, alone).sign(), alone.sign())


def test_bag_loss_pools_by_maximum_and_unlabelled_bscans_add_nothing():
    head, logits = MilHead(2, 2, MilConfig()), torch.tensor([[2.0, 0], [0, 1], [9, 9]], requires_grad=True)
    head.embed = torch.nn.Identity()
    bags = BagIndex.from_membership(torch.tensor([[True, True, False]]), torch.tensor([1]))
    terms = compute_stage_losses(head, logits, bags, 1, torch.tensor([UNLABELLED] * 3))
    assert (terms["bag"].item(), terms["bscan"].item()) == pytest.approx((0.5 * np.log(1 + np.e), 0))
    sum(terms.values()).backward()
    assert (logits.grad != 0).tolist() == [[True, False], [False, True], [False, False]]
