"""Data-parallel training under ``torchrun``."""

import subprocess
import sys

from ubix_training.data.layouts import load_dataset
from ubix_training.fitting import ensemble_member, loop
from ubix_training.fitting.batches import TrainingBatches
from ubix_training.models.member import EnsembleMember
from ubix_training.recipe import load_recipe


def test_two_processes_under_torchrun_average_their_gradients(toy_directory, tmp_path):
    (recipe_file := tmp_path / "recipe.toml").write_text(
        'base = "smoke"\nmembers = 1\nsteps = 1\nvalidate_every = 1\nchunk = 9\ndropout = 0.0\nloss = "mirel"'
    )
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = ["fit", toy_directory, "--out", tmp_path, "--recipe", recipe_file, "--member", "1"]
    done = subprocess.run([*launch, "--nproc-per-node=2", "-m", "ubix_training", *command], capture_output=True)
    assert (done.returncode, done.stderr.count(b"No AMD: ")) == (0, 1), done.stderr.decode()

    dataset, recipe = load_dataset(toy_directory), load_recipe(str(recipe_file))
    loop.TrainingSchedule(seed=0, steps=1, learning_rate=0, weight_decay=0, optimiser="adamw").seed_torch(0)
    member = EnsembleMember(3, recipe)
    losses = [sum(member(TrainingBatches(dataset, recipe, 0)[draw], 1 / recipe.ramp).values()) for draw in (0, 1)]
    sum(losses).backward()
    moved = ensemble_member.fit_member(dataset, recipe, 0, tmp_path / "checkpoints").flags.weight - member.flags.weight
    assert (moved.sign() == -member.flags.weight.grad.sign()).float().mean() > 0.99  # Adam's first step is the sign
