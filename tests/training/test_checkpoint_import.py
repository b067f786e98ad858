"""Checkpoints in the layout of the UBIX authors', constructed here."""

import random
import zipfile
from datetime import date

import numpy as np
import pytest
import torch
from torch.nn import functional

from ubix_engine import Ensemble, Measure, Spacing, UbixError, Volume
from ubix_training import checkpoint_import
from ubix_training.cli import main


def create_resnet18_state(seed, stages=5):
    """torchvision's names, written out apart from our own network."""
    source, state = torch.Generator().manual_seed(seed), {}

    def layer(conv, norm, inputs, outputs, kernel):
        state[f"{conv}.weight"] = torch.randn(outputs, inputs, kernel, kernel, generator=source) / kernel / inputs**0.5
        for name in ("weight", "bias", "running_mean", "running_var"):
            state[f"{norm}.{name}"] = torch.rand(outputs, generator=source) + (-0.5 if name == "bias" else 0.5)
        state[f"{norm}.num_batches_tracked"] = torch.tensor(9)

    layer("conv1", "bn1", 1, 64, 7)
    for number, width in enumerate((64, 128, 256, 512), 1):
        for block, inputs in enumerate((max(64, width // 2), width)):
            prefix = f"layer{number}.{block}"
            layer(f"{prefix}.conv1", f"{prefix}.bn1", inputs, width, 3)
            layer(f"{prefix}.conv2", f"{prefix}.bn2", width, width, 3)
            if inputs != width:
                layer(f"{prefix}.downsample.0", f"{prefix}.downsample.1", inputs, width, 1)
    state |= {"fc.weight": torch.randn(stages, 512, generator=source) / 20, "fc.bias": torch.zeros(stages)}
    return {f"module.{name}": value for name, value in state.items()}


def compute_reference_logits(state, x):
    """Each B-scan's logits, with the batch statistics of the whole volume."""

    def layer(x, conv, norm, stride=1):
        weight = state[f"module.{conv}.weight"]
        x = functional.conv2d(x, weight, None, stride, weight.shape[-1] // 2)
        return functional.batch_norm(x, None, None, state[f"module.{norm}.weight"], state[f"module.{norm}.bias"], True)

    x = functional.max_pool2d(layer(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for prefix in (f"layer{number}.{block}" for number in range(1, 5) for block in (0, 1)):
        stride = 1 + (f"module.{prefix}.downsample.0.weight" in state)
        y = layer(layer(x, f"{prefix}.conv1", f"{prefix}.bn1", stride).relu(), f"{prefix}.conv2", f"{prefix}.bn2")
        x = (y + (layer(x, f"{prefix}.downsample.0", f"{prefix}.downsample.1", 2) if stride == 2 else x)).relu()
    return functional.linear(x.mean((2, 3)), state["module.fc.weight"], state["module.fc.bias"])


def create_training_state():
    """What the authors' training saves beside the weights."""
    layer, loss = torch.nn.Linear(3, 5), torch.nn.CrossEntropyLoss()
    optimiser = torch.optim.Adam(layer.parameters())
    loss(layer(torch.ones(1, 3)), torch.tensor([2])).backward()
    optimiser.step()
    generators = {"numpy": (np.random.RandomState(0).get_state(),), "torch": (torch.get_rng_state(),)}
    return {
        "epoch": 7,
        "iteration": 21_500,
        "optimizer_state_dict": optimiser.state_dict(),
        "loss": loss,
        "random_states": generators | {"random": random.Random(0).getstate()},
        "best_val_scalars": {"best_kappa": np.float64(0.8), "best_loss": np.inf},
        "latest_es_monitor_batch": 21_500,
    }


@pytest.fixture(scope="module")
def checkpoint_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("downloads")
    for seed in range(5):
        torch.save(
            {"model_state_dict": create_resnet18_state(seed), **create_training_state()}, directory / f"model {seed}.PT"
        )
    with zipfile.ZipFile(directory / "model 4.PT") as new, zipfile.ZipFile(directory / "old", "w") as old:
        for name in new.namelist():  # as NumPy 1 wrote it
            content = new.read(name)
            old.writestr(name, content.replace(b"numpy._core", b"numpy.core") if name.endswith(".pkl") else content)
    (directory / "old").replace(directory / "model 4.PT")
    (directory / "notes.txt").write_text("stray")
    return directory


def test_import_writes_a_five_stage_bundle_with_the_published_calibration(checkpoint_directory, tmp_path):
    assert main(["import-published", str(checkpoint_directory), "--out", str(tmp_path)]) == 0
    pixels = np.random.default_rng(0).integers(20, 221, (4, 70, 90), dtype=np.uint8)
    analysis = Ensemble(tmp_path).analyze(Volume(pixels, spacing=Spacing(3.9, 13.9)))
    scaled = torch.tensor((pixels[:, None, :, ::-1] - 20) / 200, dtype=torch.float32)
    expected = np.stack([compute_reference_logits(create_resnet18_state(seed), scaled) for seed in range(5)], axis=1)
    assert analysis.scores.logits == pytest.approx(expected, abs=1e-3)
    assert analysis.stages[3] == "Advanced AMD: GA"
    assert (analysis.settings.measure, analysis.exclusion.threshold, analysis.departures) == (
        Measure.ORDINAL_ENTROPY,
        2.20028,
        [],
    )
    assert analysis.exclusion.parameters.midpoint == pytest.approx(2.8867, abs=1e-4)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: torch.save({"model_state_dict": {}, "when": date.min}, path), "objects other than weights"),
        (
            lambda path: torch.save({"model_state_dict": create_resnet18_state(9, stages=2)}, path),
            "module.fc.weight of 5 x",
        ),
        (lambda path: torch.save([1], path), "no model_state_dict"),
        (lambda path: path.write_bytes(b"PK\3\4cut short"), "not a whole"),
        (lambda path: path.write_text("<html>Sign in</html>"), "is no checkpoint"),
    ],
)
def test_file_that_is_not_a_published_checkpoint_is_rejected(checkpoint_directory, tmp_path, capsys, write, message):
    write(tmp_path / "odd.pt")
    files = [tmp_path / "odd.pt", *sorted(checkpoint_directory.glob("*.PT"))[1:]]
    assert main(["import-published", *map(str, files), "--out", str(tmp_path / "out")]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("copies", "message"), [(1, "all 5 checkpoints"), (5, "the same checkpoint")])
def test_calibration_needs_five_different_members(checkpoint_directory, tmp_path, capsys, copies, message):
    assert main(["import-published", *[str(checkpoint_directory / "model 0.PT")] * copies, "--out", str(tmp_path)]) == 1
    assert message in capsys.readouterr().err


def test_published_checkpoints_are_selected_from_a_results_directory(tmp_path):
    for experiment in ("pretrained-maxpooling", "pretrained-maxpooling_mcdo", "pretrained-meanpooling"):
        for member in range(5):
            directory = tmp_path / "results" / "models" / experiment / str(member) / "saved_models"
            directory.mkdir(parents=True)
            for save in ("latest", "best_kappa", "best_quadratic_weighted_kappa"):
                (directory / f"model_{save}.pt").touch()
    ours = tmp_path / "results" / "models" / "pretrained-maxpooling"
    expected = sorted(ours.glob("*/*/model_best_quadratic_weighted_kappa.pt"))
    for paths in ([tmp_path], [ours], sorted(ours.iterdir())):
        assert checkpoint_import._find_published_checkpoints(paths) == expected
    for other in ("pretrained-meanpooling", "pretrained-maxpooling_mcdo"):
        with pytest.raises(UbixError, match=f"belongs to {other}"):
            checkpoint_import._find_published_checkpoints([ours.with_name(other)])


def test_checkpoints_are_found_under_the_names_that_wget_gives_them(tmp_path):
    names = ["download", "download.1", "download.2", "download.3", "download.4"]
    for name in (*names, "download.log", "._download.pt"):
        (tmp_path / name).touch()
    assert [file.name for file in checkpoint_import._find_published_checkpoints([tmp_path])] == names
