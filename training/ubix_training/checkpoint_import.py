"""Converts the UBIX authors' five-stage checkpoints to a bundle with their published calibration."""

import pickle
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from natsort import natsorted
from torch import Tensor

from ubix_engine.errors import UbixError
from ubix_engine.io.demo import create_demo_series
from ubix_engine.model.bundle import CIRCL, Bundle, compute_checksum
from ubix_engine.model.calibration import Calibration, UbixParameters
from ubix_engine.model.preprocessing import WholeBscan, prepare_network_input
from ubix_engine.model.resampling import ASSUMED_DEPTH_UM
from ubix_engine.model.uncertainty import Measure
from ubix_training.build import assemble_bundle
from ubix_training.models.export import export_ensemble
from ubix_training.models.member import EnsembleMember
from ubix_training.recipe import RECIPES

# The authors' reorientation mirrors a stored B-scan left to right.
RECIPE = msgspec.structs.replace(
    RECIPES["paper"],
    name="ubix-published",
    pooling="max",
    preprocessing=replace(RECIPES["paper"].preprocessing, whole=WholeBscan(mirrored=True)),
)
# For the five max-pooling members together. Ordinal entropy is the one measure with both hard and soft values.
CALIBRATION = Calibration(
    temperature=1.0,
    anchor=(0.0,) * 5,
    logit_floor=(-9.66608, -10.94098, -20.88837, -30.73679, -31.57846),
    ubix={Measure.ORDINAL_ENTROPY: UbixParameters(2.20028, delta=5.0, gamma=1.05, u_min=0.0674, u_max=2.7524)},
)
# The authors' links end in /download, which is the name that wget gives the files.
_CHECKPOINT_NAME = re.compile(r".*\.(pt|pth|tar|ckpt)|download(\.[0-9]+)?", re.IGNORECASE)
# Their code keeps a member as EXPERIMENT/N/saved_models/model_best_METRIC.pt, once for each of several metrics.
_EXPERIMENT, _PUBLISHED_FILE_PREFIX = "pretrained-maxpooling", "model_best_quadratic_weighted_kappa"
_ANY_EXPERIMENT = re.compile(r"pretrained-[a-z]+pooling(_mcdo)?")


def import_published_checkpoints(paths: Sequence[Path]) -> Bundle:
    """Return the bundle of the five checkpoints. ``paths`` are those files, or directories that contain them."""
    files = _find_published_checkpoints(paths)
    checksums = [compute_checksum(file.read_bytes()) for file in files]
    if duplicates := [file for file, each in zip(files, checksums, strict=True) if checksums.count(each) > 1]:
        raise UbixError(f"{duplicates[0]} and {duplicates[-1]} are the same checkpoint.")
    members, demo = [_load_member(file) for file in files], create_demo_series().load()
    bands = np.stack(
        [
            prepare_network_input(demo, bscan, ASSUMED_DEPTH_UM, RECIPE.preprocessing)[::3, ::3]
            for bscan in demo.pixels[::24]
        ]
    )
    source = {"published_by": "de Vente et al. (2024)", "checkpoints": checksums}
    return assemble_bundle(export_ensemble(members, bands, has_other_disease=False), RECIPE, CIRCL, CALIBRATION, source)


def _find_published_checkpoints(paths: Sequence[Path]) -> list[Path]:
    """Return the five checkpoint files. Among more, as in the authors' results directory, select the published ones."""
    files = [file for path in paths for file in (_list_checkpoints(path) if path.is_dir() else [path])]
    if len(files) > RECIPE.members:
        files = [file for file in files if _get_experiment_name(file) == _EXPERIMENT] or files
    if len(files) > RECIPE.members:
        files = [file for file in files if file.name.lower().startswith(_PUBLISHED_FILE_PREFIX)] or files
    for file in files:
        if (experiment := _get_experiment_name(file)) not in (None, _EXPERIMENT):
            raise UbixError(f"{file} belongs to {experiment}. The published calibration is for {_EXPERIMENT}.")
    if len(files) != RECIPE.members:
        raise UbixError(
            f"The published calibration is for all {RECIPE.members} checkpoints, and {len(files)} were found."
        )
    return files


def _list_checkpoints(directory: Path) -> list[Path]:
    return natsorted(
        file for file in directory.rglob("[!.]*") if _CHECKPOINT_NAME.fullmatch(file.name) and file.is_file()
    )


def _get_experiment_name(file: Path) -> str | None:
    """Only the directory name identifies the experiment, as all of them have weights of the same names and shapes."""
    return next(
        (directory.name for directory in file.absolute().parents if _ANY_EXPERIMENT.fullmatch(directory.name)), None
    )


def _load_member(file: Path) -> EnsembleMember:
    weights, member = _load_state_dict(file), EnsembleMember(len(CIRCL.stages), RECIPE)
    for name, parameter in member.named_parameters():
        if not name.startswith("flags."):
            checkpoint_key = name.replace("backbone.", "module.").replace("head.embed.", "module.fc.")
            value = weights.get(checkpoint_key)
            if not isinstance(value, Tensor) or value.shape != parameter.shape or not value.isfinite().all():
                shape = " x ".join(map(str, parameter.shape))
                raise UbixError(
                    f"{file} is not a five-stage max-pooling ResNet-18: it lacks a finite {checkpoint_key} of {shape}."
                )
            parameter.data.copy_(value)
    return member.eval()


def _load_state_dict(file: Path) -> dict[str, Any]:
    """Load the weights without running code: besides tensors, only the authors' loss object and NumPy arrays are
    allowed.
    """
    builders: list[Any] = [np.empty(0).__reduce__()[0], np.float64().__reduce__()[0]]
    number_types = {type(np.dtype(code)) for code in "?bBhHiIlLqQefd"}
    allowed: list[Any] = [torch.nn.CrossEntropyLoss, np.ndarray, np.dtype, *number_types, *builders]
    allowed += [(builder, f"numpy.core.multiarray.{builder.__name__}") for builder in builders]  # as NumPy 1 named them
    try:
        with torch.serialization.safe_globals(allowed):
            content = torch.load(file, "cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise UbixError(
            f"{file} is no checkpoint, or holds objects other than weights, so it was not opened."
        ) from error
    except Exception as error:  # a truncated or foreign file raises many types
        raise UbixError(f"{file} is not a whole PyTorch checkpoint. Download it again.") from error
    if not isinstance(content, dict) or not isinstance(content.get("model_state_dict"), dict):
        raise UbixError(f"{file} has no model_state_dict, so it is not one of the authors' checkpoints.")
    return dict(content["model_state_dict"])
