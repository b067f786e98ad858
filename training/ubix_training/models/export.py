"""Exports torch networks to ONNX graphs, and checks each graph against torch."""

import logging
import warnings
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import nn

from ubix_engine.anatomy.segmentation import create_feed
from ubix_engine.arrays import Floats
from ubix_engine.errors import UbixError
from ubix_engine.io.demo import create_demo_series
from ubix_engine.model.onnx_session import NamedArrays, create_cpu_session
from ubix_engine.model.resampling import SIZE_STEP, ResampledBScan
from ubix_engine.model.sampling import BUILT_IN_POOLINGS
from ubix_engine.model.stochastic_inference import DROPOUT_MASK_NAME, DROPOUT_MASK_SIZE, INPUT_NAME
from ubix_engine.staging.pooling import EMBEDDINGS_INPUT
from ubix_training.models.inference_modules import EnsembleModule, PoolingModule
from ubix_training.models.member import EnsembleMember
from ubix_training.models.segmentation import SegmentationModule

TOLERANCE = 2e-3
_SEGMENTATION_QUANTILE = 0.98  # a tie in an argmax, or rounding to int8, can fall either way


class ExportedGraphs(NamedTuple):
    main: bytes
    pooling: bytes | None  # ordinal and max pooling need none
    difference: float  # the largest absolute difference from torch's outputs


def export_ensemble(members: list[EnsembleMember], bands: Floats, has_other_disease: bool) -> ExportedGraphs:
    """Export ``members`` as one graph. ``bands`` (N >= 3, rows, columns) are example inputs."""
    recipe, module = members[0].recipe, EnsembleModule(members, has_other_disease).eval()
    feed, whole = {INPUT_NAME: bands[:, None]}, recipe.preprocessing.whole
    if recipe.technique == "dropout":
        feed[DROPOUT_MASK_NAME] = np.random.default_rng(0).uniform(0.8, 1.2, DROPOUT_MASK_SIZE).astype(np.float32)
    other = feed | {INPUT_NAME: np.pad(bands[1:, None], ((0, 0), (0, 0), *[(0, 37 if whole else 0)] * 2))}
    axes = {0: "bscans"} | ({2: "rows", 3: "columns"} if whole else {})
    graph, difference, outputs = _convert_to_onnx(module, feed, other, [axes])
    if recipe.pooling in BUILT_IN_POOLINGS:
        return ExportedGraphs(graph, None, difference)
    embeddings = outputs[EMBEDDINGS_INPUT]
    longer = {EMBEDDINGS_INPUT: np.concatenate([embeddings] * 3)}
    pooling, pooling_difference, _ = _convert_to_onnx(
        PoolingModule(members).eval(), {EMBEDDINGS_INPUT: embeddings}, longer, [{0: "bscans"}]
    )
    return ExportedGraphs(graph, pooling, max(difference, pooling_difference))


def export_segmentation(network: SegmentationModule) -> bytes:
    """Return the ONNX graph of ``network``, which must be in evaluation mode."""
    demo = create_demo_series().load()
    bscans = [ResampledBScan.from_bscan(bscan, 3.9, 352) for bscan in demo.pixels[[8, 47]]]
    example: dict[str, NDArray[Any]] = {
        "pixels": np.zeros((3, 288, 320), np.uint8),
        "levels": np.ones((3, 2), np.float32),
    }
    row_blocks, column_blocks = (torch.export.Dim(name, min=2) for name in ("row_blocks", "column_blocks"))
    axes = [{0: "bscans", 1: SIZE_STEP * row_blocks, 2: SIZE_STEP * column_blocks}, {0: torch.export.Dim.DYNAMIC}]
    return _convert_to_onnx(network, example, create_feed(bscans), axes, _SEGMENTATION_QUANTILE)[0]


def _convert_to_onnx(
    module: nn.Module, example: NamedArrays, check: NamedArrays, axes: list[dict[int, Any]], quantile: float = 1.0
) -> tuple[bytes, float, NamedArrays]:
    """Trace ``module`` on ``example``, and compare the graph with it on ``check``.

    ``axes`` has the dynamic axes of the first inputs. Returns the graph, the ``quantile`` of its absolute difference
    from torch in the worst output, and torch's outputs.
    """
    with torch.no_grad():
        expected = {name: value.numpy() for name, value in module(*map(torch.from_numpy, check.values())).items()}
    for logger_name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(logger_name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        program = torch.onnx.export(
            module,
            tuple(map(torch.from_numpy, example.values())),
            input_names=list(example),
            output_names=list(expected),
            dynamic_shapes=(*axes, *[None] * (len(example) - len(axes))),
            opset_version=18,
            verbose=False,
        )
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # removes stack traces, which contain local paths
    graph: bytes = program.model_proto.SerializeToString()

    pairs = zip(expected.values(), create_cpu_session(graph).run(list(expected), check), strict=True)
    difference = float(np.max([np.quantile(np.abs(np.subtract(*pair, dtype=float)), quantile) for pair in pairs]))
    if not difference <= TOLERANCE:
        raise UbixError(f"The exported graph differs from torch by {difference:.2g}, so no bundle was written.")
    return graph, difference, expected
