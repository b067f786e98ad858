"""The poster's figure of the residual estimator's effect, on bags of points in the plane."""

from typing import Any

import numpy as np
import torch
from torch import nn

from ubix_training.fitting.evidential import compute_log_alpha, compute_log_evidence, compute_vacuity
from ubix_training.mil_config import MilConfig
from ubix_training.reproduce.mnist_bags import BagSet
from ubix_training.reproduce.small_mil_model import SmallMilModel

PLOT_RADIUS = 8.0
_CENTRES = ((2.0, 2.0), (-2.0, 2.0), (-2.0, -2.0), (2.0, -2.0))  # the first is positive


def run_toy_experiment(epochs: int) -> dict[str, Any]:
    """Return the points, and maps of the probability and the vacuity that T and R give a single instance."""
    rng = np.random.default_rng(0)
    cluster = rng.integers(len(_CENTRES), size=2000)
    points = torch.tensor(np.array(_CENTRES)[cluster] + rng.normal(0, 0.5, (len(cluster), 2)), dtype=torch.float32)
    sets = {"train": BagSet.sample(points, cluster == 0, 500, 1), "val": BagSet.sample(points, cluster == 0, 100, 2)}
    torch.manual_seed(0)
    encoder = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU())
    model = SmallMilModel(encoder, 64, MilConfig(pooling="attention", embedding=0, hidden=64, loss="mirel"))
    model.fit(sets, epochs, learning_rate=1e-3)

    axis = torch.linspace(-PLOT_RADIUS, PLOT_RADIUS, 161)
    with torch.no_grad():
        features = encoder(torch.cartesian_prod(axis, axis).flip(1))
        instance_logits = model.head.compute_instance_logits(features)
        evidence = {
            "T": compute_log_evidence(instance_logits),
            "R": model.head.compute_instance_evidence(features, instance_logits),
        }
    maps = {
        name: [each.view(len(axis), -1).numpy() for each in (compute_log_alpha(z).softmax(1)[:, 1], compute_vacuity(z))]
        for name, z in evidence.items()
    }
    return {"points": points[:400].numpy(), "positive": cluster[:400] == 0, "maps": maps}
