"""The seeded training loop of every network, which resumes from its checkpoint."""

import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from ubix_engine.atomic_write import replace_atomically
from ubix_engine.errors import UbixError
from ubix_engine.model.bundle import compute_checksum
from ubix_training.fitting import distributed
from ubix_training.fitting.optimiser import Optimiser, compute_sharpness_aware_gradients

CHECKPOINT_SECONDS = 20.0

type TrainingState = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class TrainingSchedule:
    """The optimisation settings; see ``docs/recipes.md``. ``member`` gives each ensemble member its own seed."""

    seed: int
    member: int = 0
    steps: int
    learning_rate: float
    weight_decay: float
    optimiser: Literal["adamw", "muon"]
    sharpness: float = 0.0
    schedule: Literal["cycle", "constant"] = "cycle"
    ramp: int = 1
    channels_last: bool = True

    def get_learning_rate(self, step: int) -> float:
        """Return the rate at ``step``. A cycle is a linear warm-up over the first tenth, then a cosine decay."""
        if self.schedule == "constant":
            return self.learning_rate
        done = (step + 0.5) / self.steps
        return self.learning_rate * min(done / 0.1, 0.5 + 0.5 * math.cos(math.pi * max(0.0, done - 0.1) / 0.9))

    def seed_torch(self, sample_index: int) -> None:
        """Seed torch from the seed, the member and ``sample_index``, so that a resumed run draws the same numbers."""
        torch.manual_seed(int(compute_checksum(f"{self.seed} {self.member} {sample_index}".encode())[:15], 16))


def train_network[N: nn.Module](
    create_network: Callable[[bool], N],
    batches: Dataset[Any],
    schedule: TrainingSchedule,
    path: Path,
    run_hash: str,
    title: str,
    after_step: Callable[[N, TrainingState], None] | None = None,
) -> N:
    """Return the trained network, on the CPU and in evaluation mode. A finished checkpoint at ``path`` is only loaded.

    Parameters
    ----------
    create_network
        Takes whether the run is new, and returns a module that has a ``backbone`` and maps a batch to loss terms.
    run_hash
        Identifies the data and the settings. A checkpoint with another hash is rejected.
    after_step
        May stop the run, by setting ``finished`` in the state.
    """
    initial_state = {"run": run_hash, "step": 0, "finished": False, "best": None}
    state: TrainingState = distributed.broadcast_from_main(
        torch.load(path, "cpu", weights_only=True) if distributed.is_main_process() and path.exists() else initial_state
    )
    if state["run"] != run_hash:
        raise UbixError(f"{path.parent} is from another recipe or other data. Delete it, or choose another --out.")
    schedule.seed_torch(0)
    network = create_network(not state["step"])
    if state["step"]:
        network.load_state_dict(state["weights"])
    if not state["finished"]:
        _run_training_loop(network, batches, schedule, state, path, title, after_step)
    return network.to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload,no-any-return]


def run_training_step(model: nn.Module, optimiser: Optimiser, batch: object, ramp: float) -> torch.Tensor:
    """Update ``model`` on ``batch``, with the gradient norm clipped to 5, and return the loss."""

    def backpropagate() -> torch.Tensor:
        loss = torch.stack(list(model.train()(batch, ramp).values())).sum()
        model.zero_grad()
        torch.autograd.backward(loss)
        return loss.detach()

    loss = (
        compute_sharpness_aware_gradients(model, backpropagate, optimiser.sharpness)
        if optimiser.sharpness
        else backpropagate()
    )
    if not nn.utils.clip_grad_norm_(model.parameters(), 5.0).isfinite():
        raise UbixError("Training diverged. Lower the recipe's learning_rate, and start again in another --out.")
    optimiser.step()
    return loss


def _run_training_loop[N: nn.Module](
    network: N,
    batches: Dataset[Any],
    schedule: TrainingSchedule,
    state: TrainingState,
    path: Path,
    title: str,
    after_step: Callable[[N, TrainingState], None] | None,
) -> None:
    device = distributed.get_device()
    layout = torch.channels_last if schedule.channels_last else torch.preserve_format
    network.to(device, memory_format=layout)  # type: ignore[call-overload]
    model = (
        DistributedDataParallel(network, find_unused_parameters=True) if distributed.get_world_size() > 1 else network
    )
    optimiser = Optimiser(
        network, schedule.learning_rate, schedule.weight_decay, schedule.optimiser == "muon", schedule.sharpness
    )
    if state["step"]:
        optimiser.load_state(state["optimiser"])
    steps = range(state["step"], schedule.steps)
    sample_indices = [step * distributed.get_world_size() + distributed.get_rank() for step in steps]
    workers = _get_loader_worker_count(device)
    loader = DataLoader(batches, None, sampler=sample_indices, num_workers=workers, pin_memory=workers > 0)
    title, saved = f"{title} on {device.type}", time.monotonic()
    with tqdm(
        desc=title, initial=steps.start, total=steps.stop, mininterval=2, disable=not distributed.is_main_process()
    ) as bar:
        for step, sample_index, batch in zip(steps, sample_indices, loader, strict=True):
            schedule.seed_torch(sample_index + 1)
            optimiser.set_learning_rate(schedule.get_learning_rate(step))
            loss = run_training_step(model, optimiser, batch.to(device), min(1, (step + 1) / schedule.ramp))
            bar.update()
            state |= {"step": step + 1, "finished": step + 1 == schedule.steps}
            if after_step:
                after_step(network, state)
            if distributed.is_main_process() and (state["finished"] or time.monotonic() - saved >= CHECKPOINT_SECONDS):
                best = {"best_kappa": state["best"]["score"][0]} if state["best"] else {}
                bar.set_postfix(loss=float(loss), **best)
                _save_checkpoint(network, optimiser, state, path)
                saved = time.monotonic()
            if state["finished"]:
                break


def _get_loader_worker_count(device: torch.device) -> int:
    """Return 0 on a CPU, where the network needs the cores, and otherwise this GPU's fraction of the cores."""
    if device.type != "cuda":
        return 0
    return max(0, min(16, (os.process_cpu_count() or 1) // torch.cuda.device_count() - 1))


def _save_checkpoint(network: nn.Module, optimiser: Optimiser, state: TrainingState, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    optimiser_state = None if state["finished"] else optimiser.get_state()
    with replace_atomically(path) as temporary_path:
        torch.save(state | {"weights": network.state_dict(), "optimiser": optimiser_state}, temporary_path)
