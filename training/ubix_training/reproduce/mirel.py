"""The table of the MIREL poster (Liu and Ji, 2024), on MNIST-bags."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import torch
from torch import Tensor

from ubix_engine.model.bundle import compute_checksum
from ubix_training.fitting.evidential import compute_log_evidence
from ubix_training.metrics import compute_auc
from ubix_training.mil_config import MilConfig
from ubix_training.models.bayes import BayesPooling
from ubix_training.models.pooling import WeightedPooling
from ubix_training.reproduce.jobs import JobResult, run_jobs
from ubix_training.reproduce.mnist_bags import OOD_DATASETS, BagSet, load_mnist_bags
from ubix_training.reproduce.small_mil_model import SmallMilModel, create_lenet

SEEDS = (42, 17, 26, 50, 82)
LEVELS, COLUMNS = ("bag", "instance"), ("Acc.", "Conf.", *OOD_DATASETS, "UE")
ENSEMBLE = "Deep ensemble"


class MethodConfig(NamedTuple):
    """One row of the table. A ``repeated`` one runs with every seed, and a prediction averages ``samples`` passes.

    ``unit_normal`` initialises the bag classifier from N(0, 1), as the authors do for DSMIL. That is 39 times torch's
    standard deviation, and gives out-of-distribution bags about as much evidence as negative ones.
    """

    method: MilConfig
    repeated: bool = False
    dropout: float = 0.0
    samples: int = 1
    unit_normal: bool = False


_create_config = partial(MilConfig, embedding=0, hidden=256)
METHODS = {
    "Mean": MethodConfig(_create_config(pooling="mean")),
    "Mean + MIREL": MethodConfig(_create_config(pooling="mean", loss="mirel")),
    "Max": MethodConfig(_create_config(pooling="embedding_max")),
    "Max + MIREL": MethodConfig(_create_config(pooling="embedding_max", loss="mirel")),
    "DSMIL": MethodConfig(_create_config(pooling="dsmil")),
    "DSMIL + MIREL": MethodConfig(_create_config(pooling="dsmil", loss="mirel"), repeated=True),
    "DSMIL + MIREL, N(0, 1)": MethodConfig(
        _create_config(pooling="dsmil", loss="mirel"), repeated=True, unit_normal=True
    ),
    "ABMIL": MethodConfig(_create_config(pooling="attention"), repeated=True),
    "ABMIL + MIREL": MethodConfig(_create_config(pooling="attention", loss="mirel"), repeated=True),
    "MC dropout": MethodConfig(_create_config(pooling="attention"), dropout=0.25, samples=10),
    "I-EDL": MethodConfig(_create_config(pooling="attention", loss="evidential")),
    "Bayes-MIL": MethodConfig(_create_config(pooling="bayes"), samples=16),
}


def run_methods(
    names: Sequence[str], data: Path, work_directory: Path, seeds: int, epochs: int, workers: int
) -> dict[str, list[JobResult]]:
    """Return the runs of each method in ``names``, with ``epochs``, and ``outputs`` and ``scores`` at both levels."""
    sets = load_mnist_bags(data)
    images = compute_checksum(b"".join(each.instances.numpy().tobytes() for each in sets.values()))
    jobs = {}
    for name in names:
        digest = compute_checksum(msgspec.json.encode([METHODS[name], images]))[:8]
        for seed in SEEDS[: seeds if METHODS[name].repeated else 1]:
            jobs[f"{name}, seed {seed}, {epochs} epochs, {digest}"] = (name, seed)
    results = run_jobs(
        {key: partial(_run_method, data, *job, epochs) for key, job in jobs.items()}, work_directory, workers
    )

    runs = defaultdict(list)
    for key, (name, _) in jobs.items():
        runs[name].append(results[key])
    if "ABMIL" in runs:
        runs[ENSEMBLE] = [_average_outputs([run["outputs"] for run in runs["ABMIL"]])]
    _, bags = sets["test"].select_bags(torch.arange(len(sets["test"])))
    truth = {"bag": bags.stage.numpy(), "instance": sets["test"].positive.numpy()}
    for run in chain.from_iterable(runs.values()):
        run["scores"] = {level: compute_scores(run["outputs"][level], truth[level]) for level in LEVELS}
    return dict(runs)


def compute_scores(outputs: dict[str, Any], truth: Any) -> dict[str, float]:
    """Return the table's columns in percent, for one level's ``outputs``.

    Conf. is the AUROC of the top α or probability for a correct prediction. OOD is that of S for being a digit.
    """
    in_distribution, confidence = np.array(outputs["test"]), compute_confidences(outputs)
    correct = in_distribution.argmax(axis=1) == truth
    tasks = {"Conf.": compute_auc(correct, in_distribution.max(axis=1))}
    for name in OOD_DATASETS:
        both = np.concatenate([confidence["test"], confidence[name]])
        tasks[name] = compute_auc(np.arange(len(both)) < len(in_distribution), both)
    fractions = {"Acc.": correct.mean(), **tasks, "UE": np.mean(list(tasks.values()))}
    return {name: 100 * float(share) for name, share in fractions.items()}


def compute_confidences(outputs: dict[str, Any]) -> dict[str, Any]:
    """Return S for Dirichlet ``outputs``, in which every α exceeds 1, and otherwise the top probability."""
    arrays = {name: np.array(values) for name, values in outputs.items()}
    return {name: each.sum(axis=1) if each.min() >= 1 else each.max(axis=1) for name, each in arrays.items()}


def _average_outputs(outputs: list[JobResult]) -> JobResult:
    means = {
        level: {s: np.mean([o[level][s] for o in outputs], axis=0) for s in ("test", *OOD_DATASETS)} for level in LEVELS
    }
    return {"outputs": means}


def _run_method(data: Path, name: str, seed: int, epochs: int) -> JobResult:
    row, sets = METHODS[name], load_mnist_bags(data)
    torch.manual_seed(seed)
    model = SmallMilModel(create_lenet(row.dropout), 800, row.method)
    if row.unit_normal:
        for parameter in model.head.pooling.get_submodule("classifier").parameters():
            torch.nn.init.normal_(parameter)
    result: JobResult = {"epochs": model.fit(sets, epochs), "outputs": {level: {} for level in LEVELS}}
    model.train(row.samples > 1)
    for part in ("test", *OOD_DATASETS):
        samples = [_predict_bags(model, sets[part]) for _ in range(row.samples)]
        for level, each in zip(LEVELS, zip(*samples, strict=True), strict=True):
            result["outputs"][level][part] = torch.stack(each).mean(0).tolist()
    return result


@torch.no_grad()
def _predict_bags(model: SmallMilModel, bags: BagSet) -> tuple[Tensor, Tensor]:
    """Return α or the probabilities, for each bag and for each instance."""
    parts = [_compute_outputs(model, bags, chosen) for chosen in torch.split(torch.arange(len(bags)), 25)]
    of_bags, of_instances = (torch.cat(each) for each in zip(*parts, strict=True))
    return of_bags, of_instances


def _compute_outputs(model: SmallMilModel, bags: BagSet, chosen: Tensor) -> tuple[Tensor, Tensor]:
    """Without MIREL, a model that has attention scores its instances by it, scaled from 0 to 1 within each bag."""
    (instances, (index, mask, _)), head = bags.select_bags(chosen), model.head
    embeddings = head.embed(features := model.encoder(instances))
    pooled = head.pooling(embeddings[index], mask).double()
    of_bags = compute_log_evidence(pooled).exp() + 1 if head.method.evidential else pooled.softmax(1)
    if head.residual is not None:
        return of_bags, head.compute_instance_evidence(
            features, head.compute_instance_logits(embeddings)
        ).double().exp() + 1
    if not isinstance(head.pooling, WeightedPooling):
        return of_bags, head.compute_instance_logits(embeddings).double().softmax(1)
    attention = head.pooling.compute_attention(embeddings[index], mask).double()
    if not isinstance(head.pooling, BayesPooling):
        attention -= attention.masked_fill(~mask, 1).amin(1, keepdim=True)
        attention /= attention.amax(1, keepdim=True).clamp(min=1e-30)
    return of_bags, torch.stack([1 - attention[mask], attention[mask]], 1)
