"""Segmentation training, simulated lesions and the atrophy class, on B-scans of the demo."""

import shutil
import zipfile
from copy import deepcopy

import numpy as np
import pytest
import torch
from PIL import Image

import ubix_resources
from ubix_engine import Ensemble, UbixError, Volume
from ubix_engine.anatomy.layers import Boundary, Fluid
from ubix_engine.model.bundle import Bundle
from ubix_engine.staging.fusion import LesionClass
from ubix_training.build import prepare_dataset
from ubix_training.cli import main
from ubix_training.data.atrophy import PACKAGED_LABELS_PATH, read_atrophy_labels
from ubix_training.data.layouts import add_kermany, load_dataset
from ubix_training.data.segmentation_labels import SegmentationLabels
from ubix_training.fitting.segmentation import SegmentationTrainer
from ubix_training.fitting.segmentation_batches import SegmentationBatches
from ubix_training.models.segmentation import (
    COARSE_STRIDE,
    MEMBRANE_ROW,
    CoarseLogits,
    decode_boundaries,
    fit_band_geometry,
)
from ubix_training.recipe import Recipe
from ubix_training.synthesis import lesions
from ubix_training.synthesis.labelled_bscan import UNKNOWN_FLUID
from ubix_training.synthesis.warp import Warp

pytestmark = pytest.mark.usefixtures("small_backbone")

ILM, EZ, RPE, BM = Boundary


@pytest.fixture(scope="module")
def labelled_directory(toy_directory, ensemble, tmp_path_factory):
    """The toy B-scans, with the shipped network's boundaries as labels, and two more in the Kermany layout."""
    data = tmp_path_factory.mktemp("labelled")
    shutil.copytree(toy_directory, data / "bscans")
    (data / "lesions").mkdir()
    (data / "lesions" / "index.csv").write_text("path,patient,split,label,mask\nabsent.png,p,test,drusen,\n")
    (data / "atrophy.csv").write_text(
        "path,atrophy,spans\nbscans/57.png,yes,0.17-0.33\nbscans/58.png,YES,0.17-0.33\nscans/b.png,yes,0.17-0.33\n"
    )
    paths = sorted((data / "bscans").glob("*.png"))
    lines = ensemble.analyze(Volume(np.array([Image.open(path) for path in paths]))).anatomy.boundaries
    eighths, names = np.nan_to_num(8 * lines).astype(np.int16), [f"bscans/{path.name}" for path in paths]
    np.savez(data / "layers.npz", path=names, eighths=eighths, sure=np.isfinite(lines))
    (data / "kermany" / "scans").mkdir(parents=True)
    for name in ("a.png", "b.png"):
        shutil.copy(data / "bscans" / "60.png", data / "kermany" / "scans" / name)
    rows = [f"scans/{name}.png,Toy,k{name},train,neovascular" for name in "ab"]
    (data / "kermany_large.csv").write_text("\n".join(["path,scanner,patient,split,label", *rows]))
    fluid = np.zeros((320, 384), np.uint8)
    fluid[150:160, 100:140] = Fluid.SUBRETINAL
    with zipfile.ZipFile(data / "fluid_labels.zip", "w") as archive, archive.open("scans/a.png.png", "w") as file:
        Image.fromarray(fluid).save(file, "PNG")
    return data


def read_labelled_bscan(directory, name):
    labels = SegmentationLabels.load(directory)
    return labels.read_bscan(next(entry for entry in labels.entries if entry.path == f"bscans/{name}.png"))


def get_mean_intensity(bscan, boundary, offset, columns):
    rows = np.clip(bscan.boundaries[boundary, columns] + offset, 0, len(bscan.image) - 1).astype(int)
    return bscan.image[rows, np.flatnonzero(columns)].mean()


def test_commands_train_both_networks_into_one_bundle(labelled_directory, tmp_path, cube, capsys):
    options = ["--out", str(tmp_path), "--kermany", str(labelled_directory / "kermany")]
    anatomy_command = ["anatomy", str(labelled_directory), *options, "--steps", "2", "--batch", "2"]
    assert main([*anatomy_command, "--fine-tune", str(ubix_resources.BUNDLE)]) == 0
    segmentation_graph = (tmp_path / "anatomy.onnx").read_bytes()
    (recipe := tmp_path / "recipe.toml").write_text('base = "smoke"\nmembers = 1\nsteps = 3\nshared_batches = 2')
    assert main(["build", str(labelled_directory / "bscans"), *options, "--recipe", str(recipe)]) == 0
    assert not (tmp_path / "checkpoints" / "batches").exists()
    assert Bundle.load(tmp_path).segmentation_graph == segmentation_graph != Bundle.load().segmentation_graph
    analysis = Ensemble(tmp_path).analyze(Volume(cube))
    assert (analysis.outputs.scores.logits.shape, len(analysis.stages)) == ((12, 1, 4), 5)
    assert analysis.anatomy.boundaries.shape == (12, 4, 512)

    assert main(anatomy_command) == 1
    assert "calibrate --anatomy" in capsys.readouterr().err
    options = ["--model", str(tmp_path), "--out", str(tmp_path / "replaced")]
    shipped_path = ubix_resources.BUNDLE / "anatomy.onnx"
    assert main(["calibrate", str(labelled_directory / "bscans"), *options, "--anatomy", str(shipped_path)]) == 0
    replaced = Bundle.load(tmp_path / "replaced")
    assert (replaced.graph, replaced.segmentation_graph) == (Bundle.load(tmp_path).graph, shipped_path.read_bytes())


def test_fine_tuning_starts_from_the_outputs_of_the_graph(labelled_directory, ensemble):
    batch, trainer = SegmentationBatches(SegmentationLabels.load(labelled_directory), 4, 0)[0], SegmentationTrainer()
    trainer.load_graph(Bundle.load().segmentation_graph, batch)
    expected = ensemble.segmentation_network.run({"pixels": batch.pixels.numpy(), "levels": batch.levels.numpy()})
    with torch.no_grad():
        rows = trainer.backbone(batch.pixels, batch.levels)["rows"].numpy()
    assert np.quantile(np.abs(rows - expected["rows"]), 0.9) < 0.01


@pytest.mark.parametrize(("thickness", "row_step"), [(40, 1), (130, 2)])
def test_band_follows_a_tilted_membrane_and_holds_the_ilm(thickness, row_step):
    membrane = 150 + 0.4 * (np.arange(320) + 0.5)
    rows = membrane.reshape(-1, COARSE_STRIDE).mean(axis=1) - [[thickness], [0]]
    rows[1, 20] -= 60  # an outlier
    distance = (np.arange(40)[:, None] + 0.5) - rows[:, None] / COARSE_STRIDE
    geometry = fit_band_geometry(
        CoarseLogits(torch.tensor(-(distance[None] ** 2), dtype=torch.float32), torch.zeros(1, 1, 40))
    )
    assert geometry.row_step.item() == pytest.approx(row_step, abs=0.02)
    assert (geometry.top + MEMBRANE_ROW * geometry.row_step)[0, 0].numpy() == pytest.approx(membrane, abs=1)


def test_ilm_above_the_image_does_not_stretch_the_band():
    distance = (torch.arange(28)[:, None] + 0.5) - torch.tensor([20, 156])[:, None, None] / COARSE_STRIDE
    coarse = CoarseLogits(-distance.square().expand(1, 2, 28, 40), torch.full((1, 1, 40), -130.0))
    assert fit_band_geometry(coarse).row_step.item() == 1


def test_boundary_lies_at_a_confident_peak_and_between_two_similar_peaks():
    logits = torch.full((1, 1, 40, 3), -20.0)
    logits[0, 0, 10], logits[0, 0, 30] = torch.tensor([[0.9, 0.51, 0.49], [0.1, 0.49, 0.51]]).log()
    rows, _ = decode_boundaries(logits, 1)
    assert rows[0, 0].tolist() == pytest.approx([10.5, 20.5, 20.5], abs=0.6)


def test_kermany_rows_get_their_fluid_and_atrophy_labels(labelled_directory):
    kermany_directory = labelled_directory / "kermany"
    labels = SegmentationLabels.load(labelled_directory, kermany_directory)
    with_fluid, with_atrophy = map(labels.read_bscan, labels.entries[-2:])
    assert ((with_fluid.fluid == Fluid.SUBRETINAL).sum(), with_fluid.confident.any()) == (400, False)
    assert with_atrophy.atrophy.mask.any()
    assert with_atrophy.ez_loss.mask[with_atrophy.atrophy.mask].all()

    dataset = prepare_dataset(add_kermany(load_dataset(labelled_directory / "bscans"), kermany_directory), Recipe())
    stages = {case.patient: case.stage for case in dataset.cases}
    assert (stages["ka"], stages["kb"]) == (LesionClass.NEOVASCULAR, LesionClass.ATROPHY)


@pytest.mark.parametrize("seed", range(3))
def test_simulated_ez_loss_darkens_the_ellipsoid_zone_and_is_not_atrophy(labelled_directory, seed):
    before = read_labelled_bscan(labelled_directory, 3)
    before.image[before.boundaries[EZ].astype(int), np.arange(before.image.shape[1])] = 0.9
    lesions.add_ez_loss(after := deepcopy(before), np.random.default_rng(seed))
    patch = after.ez_loss.mask
    assert get_mean_intensity(after, EZ, 0, patch) < 0.8 * get_mean_intensity(before, EZ, 0, patch)
    assert not after.atrophy.mask.any()
    assert not after.confident[EZ, patch].any()


def test_simulated_hyaloid_changes_only_the_vitreous(labelled_directory):
    before = read_labelled_bscan(labelled_directory, 3)
    lesions.add_posterior_hyaloid(after := deepcopy(before), np.random.default_rng(0))
    rows, columns = np.nonzero(after.image != before.image)
    assert len(rows)
    assert (rows < before.boundaries[ILM, columns]).all()
    assert np.array_equal(after.boundaries, before.boundaries)


def test_batch_depends_only_on_the_seed_and_the_step(labelled_directory):
    one, other = (SegmentationBatches(SegmentationLabels.load(labelled_directory), 3, seed=0) for _ in range(2))
    other[1]
    assert all(np.array_equal(a, b) for a, b in zip(one[7], other[7], strict=True))


@pytest.mark.parametrize("seed", range(3))
def test_simulated_atrophy_darkens_the_outer_retina_and_brightens_the_choroid(labelled_directory, seed):
    before = read_labelled_bscan(labelled_directory, 3)
    lesions.add_atrophy(after := deepcopy(before), np.random.default_rng(seed))
    patch = after.atrophy.mask
    assert get_mean_intensity(after, BM, 25, patch) > get_mean_intensity(before, BM, 25, patch)
    assert get_mean_intensity(after, BM, -8, patch) < get_mean_intensity(before, BM, -8, patch)


@pytest.mark.parametrize(
    "add_lesion",
    [lesions.add_drusen, lesions.add_small_drusen, lesions.add_cuticular_drusen, lesions.add_ped, lesions.add_cysts],
)
def test_labels_follow_a_simulated_lesion_through_a_warp(labelled_directory, add_lesion):
    bscan, rng = read_labelled_bscan(labelled_directory, 3), np.random.default_rng(1)
    add_lesion(bscan, rng)
    bscan = bscan.apply_warp(Warp.sample(bscan.image, rng, healthy=False))
    everywhere = np.ones(bscan.image.shape[1], bool)
    assert (np.diff(bscan.boundaries, axis=0) >= 0).all()
    assert get_mean_intensity(bscan, RPE, 0, everywhere) > 0.6 > 0.2 > get_mean_intensity(bscan, ILM, -4, everywhere)
    assert (bscan.fluid == Fluid.INTRARETINAL).any() == (add_lesion is lesions.add_cysts)


def test_unlabelled_neovascular_bscan_is_not_a_negative_example(labelled_directory):
    neovascular, healthy = read_labelled_bscan(labelled_directory, 60), read_labelled_bscan(labelled_directory, 3)
    assert (neovascular.atrophy.weight.mean() < 0.1, (neovascular.fluid == UNKNOWN_FLUID).any()) == (True, True)
    assert (healthy.atrophy.weight.all(), healthy.fluid.any()) == (True, False)


def test_malformed_atrophy_span_is_rejected(tmp_path):
    assert all(label.spans or not label.is_pure for label in read_atrophy_labels(PACKAGED_LABELS_PATH.parent).values())
    (tmp_path / "atrophy.csv").write_text("path,atrophy,spans\na.png,yes,left\n")
    with pytest.raises(UbixError, match="line 2: spans"):
        read_atrophy_labels(tmp_path)
