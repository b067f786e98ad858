import gzip
import json

import numpy as np
import pytest
import torch
from msgspec.structs import replace

from ubix_engine.model.preprocessing import Preprocessing
from ubix_training.cli import main
from ubix_training.reproduce import mirel, mirel_report, mnist_bags, ubix, ubix_report
from ubix_training.reproduce.small_mil_model import SmallMilModel

pytestmark = pytest.mark.usefixtures("small_backbone")


def write_idx(path, array):
    path.parent.mkdir(exist_ok=True)
    header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
    path.write_bytes(gzip.compress(header + array.astype(np.uint8).tobytes()))


def test_bags_follow_the_protocol():
    bags = mnist_bags.BagSet.sample(torch.arange(100.0), np.arange(100) % 10 == 9, 1000, 96)
    instances, (_, mask, stage) = bags.select_bags(torch.arange(1000))
    assert stage.tolist() == [1, 0] * 500
    assert torch.equal(instances % 10 == 9, bags.positive)
    assert float(mask.sum(1).float().mean()) == pytest.approx(9.5, abs=0.2)
    assert float(bags.positive.sum() / mask[::2].sum()) == pytest.approx(0.46, abs=0.03)


def test_dirichlet_scores_use_the_top_and_the_total_evidence():
    outputs = {"test": [[9, 1], [1, 8], [6, 5]], "OOD-F": [[1, 2]], "OOD-K": [[5.2, 5.2]]}
    expected = {"Acc.": 200 / 3, "Conf.": 100, "OOD-F": 100, "OOD-K": 100 / 3, "UE": 700 / 9}
    assert mirel.compute_scores(outputs, np.array([0, 1, 1])) == pytest.approx(expected)


@pytest.mark.parametrize("name", mirel.METHODS)
def test_each_mirel_method_can_overfit_a_tiny_set(name):
    torch.manual_seed(0)
    positive = np.arange(40) % 4 == 0
    bags = mnist_bags.BagSet.sample(torch.eye(4).repeat(10, 1), positive, 64, 0)
    model = SmallMilModel(torch.nn.Linear(4, 16), 16, mirel.METHODS[name].method)
    model.fit({"train": bags, "val": bags}, 40, 0.01)
    assert mirel._predict_bags(model.eval(), bags)[0].argmax(1).tolist() == [1, 0] * 32


def test_reproduce_mirel_writes_every_row_and_resumes(tmp_path, monkeypatch, capsys):
    command = [
        "reproduce",
        "mirel",
        str(tmp_path),
        "--out",
        str(tmp_path),
        "--epochs",
        "1",
        "--seeds",
        "2",
        "--jobs",
        "1",
    ]
    assert main(command) == 1
    assert "train-images-idx3-ubyte.gz is missing" in capsys.readouterr().err
    rng, draw = np.random.default_rng(0), mnist_bags.BagSet.sample
    for name in ("mnist/train", "mnist/t10k", "fashion-mnist/t10k", "kmnist/t10k"):
        write_idx(tmp_path / f"{name}-images-idx3-ubyte.gz", rng.integers(256, size=(20, 28, 28)))
        write_idx(tmp_path / f"{name}-labels-idx1-ubyte.gz", np.arange(20) % 10)
    monkeypatch.setattr(mnist_bags.BagSet, "sample", lambda images, positive, _, seed: draw(images, positive, 8, seed))
    assert main(command) == 0
    rows, page = json.loads((tmp_path / "results.json").read_text())["rows"], (tmp_path / "README.md").read_text()
    assert set(rows) == set(mirel_report.POSTER)
    assert (len(rows["ABMIL + MIREL"]), len(rows["Max"])) == (2, 1)
    assert "(86.5)" in page
    assert {path.name for path in tmp_path.glob("*.png")} == {"toy.png", "confidence.png"}
    monkeypatch.setattr(mirel, "_run_method", lambda *_: pytest.fail("a finished run ran again"))
    assert main(command) == 0
    assert (tmp_path / "README.md").read_text() == page
    assert main([*command, "--seeds", "1", "--rows", "DSMIL + MIREL"]) == 0
    again = json.loads((tmp_path / "results.json").read_text())["rows"]
    assert again == rows | {"DSMIL + MIREL": rows["DSMIL + MIREL"][:1]}
    assert main([*command, "--rows", "DSMIL+"]) == 1
    assert "is not a row" in capsys.readouterr().err


def test_ubix_variants_use_max_pooling_unless_they_vary_it():
    assert all(recipe.pooling in ("max", name) for name, recipe in ubix.create_variants(2).items())


def test_reproduce_ubix_compares_variants_on_the_same_bags(toy_directory, tmp_path, monkeypatch):
    every, chosen = ubix.create_variants(2), ubix_report.COMPARISONS["vacuity"]
    assert {line.variant for each in ubix_report.COMPARISONS.values() for line in each.lines.values()} == set(every)
    small = {"pretrained": "", "batch": 4, "preprocessing": Preprocessing(24, 64, 96), "calibration_bags": 6}
    monkeypatch.setattr(
        ubix, "create_variants", lambda _: {n: replace(every[n], **small) for n in ("default", "mirel")}
    )
    monkeypatch.setattr(ubix, "BAG_COUNT", 12)
    monkeypatch.setattr(ubix_report, "COMPARISONS", {"vacuity": chosen})
    header, *rows = (toy_directory / "index.csv").read_text().splitlines()
    rows = [
        f"{toy_directory}/{row}".replace(",Toy,", f",{(ubix.TRAINING_SCANNER, ubix.TEST_SCANNER)[n % 6 > 2]},")
        for n, row in enumerate(rows)
    ]
    (tmp_path / "index.csv").write_text("\n".join([header, *rows]))
    assert main(["reproduce", "ubix", str(tmp_path), "--out", str(tmp_path), "--jobs", "1"]) == 0
    one, other = (json.loads(next(tmp_path.glob(f"*/{name} *.json")).read_text()) for name in ("default", "mirel"))
    assert one["conditions"]["blink"]["truth"] == other["conditions"]["Optovue"]["truth"]
    assert "MIREL, vacuity" in (tmp_path / "README.md").read_text()
    assert (tmp_path / "vacuity.png").exists()
