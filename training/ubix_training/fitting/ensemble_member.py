"""Trains one member of the ensemble."""

from copy import deepcopy
from pathlib import Path

import msgspec
import numpy as np
import torch
from torch import nn

from ubix_engine.arrays import Floats, Ints
from ubix_engine.errors import UbixError
from ubix_engine.model.bundle import Bundle, compute_checksum, read_shipped_segmentation_graph
from ubix_training.data.dataset import Dataset, LabelledScan
from ubix_training.fitting import distributed
from ubix_training.fitting.batches import CachedBatches, TrainingBatch, TrainingBatches, iterate_validation_batches
from ubix_training.fitting.loop import TrainingSchedule, TrainingState, train_network
from ubix_training.metrics import compute_kappa, compute_log_loss
from ubix_training.models.member import EnsembleMember, StagingNetwork
from ubix_training.models.onnx_weights import load_onnx_weights
from ubix_training.models.volumetric import VolumetricResNet
from ubix_training.recipe import Recipe
from ubix_training.synthesis.views import BandFactory

BATCH_CACHE_DIRECTORY = "batches"


def get_checkpoint_path(checkpoints: Path, index: int) -> Path:
    """Return the checkpoint file of the member ``index``, which counts from 0."""
    return checkpoints / f"member-{index + 1}.pt"


def fit_member(
    dataset: Dataset, recipe: Recipe, index: int, checkpoints: Path, segmentation_graph: bytes | None = None
) -> StagingNetwork:
    """Return member ``index``, on the CPU and in evaluation mode. A finished checkpoint is only loaded.

    ``segmentation_graph``, by default the shipped one, flattens the bands. A checkpoint is valid with any such graph,
    so the two networks can be trained at the same time. With ``shared_stages``, member 0 is trained first.
    """
    trunk_source = (
        fit_member(dataset, recipe, 0, checkpoints, segmentation_graph) if index and recipe.shared_stages else None
    )
    run_hash = compute_run_hash(dataset, recipe)
    band_factory = BandFactory(recipe.preprocessing, segmentation_graph or read_shipped_segmentation_graph())
    source = TrainingBatches(dataset, recipe, 0 if recipe.shared_batches else index, band_factory)
    cache_directory = checkpoints / BATCH_CACHE_DIRECTORY / run_hash[:12]
    batches = CachedBatches(source, index, cache_directory) if recipe.shared_batches else source

    def create_network(is_new: bool) -> StagingNetwork:
        network = (VolumetricResNet if recipe.volumetric else EnsembleMember)(len(dataset.scale.stages), recipe)
        if is_new and recipe.pretrained and distributed.is_main_process():
            if Path(recipe.pretrained).is_dir():
                _load_bundle_member(network, Path(recipe.pretrained), index, batches[0])
            else:
                network.backbone.load_pretrained(recipe.pretrained)
        if recipe.frozen_layers:
            network.backbone.freeze_layers(recipe.frozen_layers)
        if trunk_source is not None and isinstance(network, EnsembleMember):
            network.copy_trunk(trunk_source)
        return network

    def after_step(network: StagingNetwork, state: TrainingState) -> None:
        if recipe.validate_every and (state["finished"] or state["step"] % recipe.validate_every == 0):
            _validate_and_track_best(network, dataset, recipe, band_factory, state)

    shared = ("seed", "learning_rate", "weight_decay", "optimiser", "sharpness", "schedule", "ramp")
    schedule = TrainingSchedule(
        member=index,
        steps=recipe.steps if trunk_source is None else recipe.branch_steps,
        channels_last=not recipe.volumetric,
        **{name: getattr(recipe, name) for name in shared},
    )
    path, title = get_checkpoint_path(checkpoints, index), f"Member {index + 1}/{recipe.members}"
    return train_network(create_network, batches, schedule, path, run_hash, title, after_step)


def compute_run_hash(dataset: Dataset, recipe: Recipe) -> str:
    """Return a checksum of the data and of the recipe fields that affect a member's weights."""
    return compute_checksum(
        msgspec.json.encode([recipe.without_post_training_fields(), dataset.scale.stages, dataset.digest])
    )


def predict_cases(
    network: StagingNetwork,
    dataset: Dataset,
    cases: list[LabelledScan],
    recipe: Recipe,
    band_factory: BandFactory | None = None,
) -> tuple[Ints, Floats]:
    """Return the true stages (case,) and the probabilities (case, stage) of ``cases``, without augmentation.

    Under ``torchrun``, each process predicts a part, and all get the whole result.
    """
    device, pairs = next(network.parameters()).device, []
    own_cases = cases[distributed.get_rank() :: distributed.get_world_size()]
    network.eval()
    with torch.no_grad():
        for batch in iterate_validation_batches(
            dataset, own_cases, recipe, band_factory or BandFactory(recipe.preprocessing)
        ):
            pairs += list(zip(batch.bags.stage.tolist(), network.predict_bags(batch.to(device)).tolist(), strict=True))
    truth, probabilities = map(np.array, zip(*distributed.gather_from_all(pairs), strict=True))
    return truth, probabilities


def _load_bundle_member(network: StagingNetwork, directory: Path, index: int, batch: TrainingBatch) -> None:
    """Start from member ``index`` of the bundle in ``directory``. An output layer of another size keeps its weights."""
    bundle = Bundle.load(directory)
    layer_count = sum(isinstance(module, nn.Conv2d) for module in network.backbone.modules())
    # Shared stages are stored in member 0 alone, so it is loaded first.
    copied_counts = [
        load_onnx_weights(network, bundle.graph, f"members.{member}.", lambda: network.predict_bags(batch))
        for member in sorted({0, index % bundle.manifest.members})
    ]
    if copied_counts[0] < max(layer_count, 1):
        raise UbixError(f"The bundle in {directory} cannot be fine-tuned: its backbone or norm is not the recipe's.")


def _validate_and_track_best(
    network: StagingNetwork, dataset: Dataset, recipe: Recipe, band_factory: BandFactory, state: TrainingState
) -> None:
    """Keep the weights with the best κw, and then the best likelihood. Stop after ``patience`` steps without a better
    κw.
    """
    if distributed.get_world_size() > 1:
        network.load_state_dict(
            distributed.broadcast_from_main({name: v.cpu() for name, v in network.state_dict().items()})
        )
    truth, probabilities = predict_cases(network, dataset, dataset.get_split("val"), recipe, band_factory)
    score = [
        float(np.nan_to_num(compute_kappa(truth, probabilities.argmax(axis=1)))),
        -compute_log_loss(truth, probabilities),
    ]
    best = state["best"]
    if not best or score > best["score"]:
        since = best["since"] if best and score[0] == best["score"][0] else state["step"]
        best = state["best"] = {"score": score, "since": since, "weights": deepcopy(network.state_dict())}
    state["finished"] |= state["step"] - best["since"] >= recipe.patience
    if state["finished"]:
        network.load_state_dict(best.pop("weights"))
