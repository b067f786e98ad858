"""An ONNX Runtime session, on CUDA where a trial batch succeeds, and otherwise on the CPU."""

import io
import os
import threading
from contextlib import redirect_stdout
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ubix_engine.errors import BundleError
from ubix_engine.model import cuda_diagnostics
from ubix_engine.threads import WORKER_COUNT

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, as the library loads
import onnxruntime

onnxruntime.set_default_logger_severity(4)  # failures are raised, and reported in one line

type Device = Literal["auto", "cpu", "cuda"]
type NamedArrays = dict[str, NDArray[Any]]

CUDA_BATCH_SIZE = 64
_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
# TF32 moves logits by hundredths, enough to change an exclusion. The exhaustive search costs seconds for each shape.
_CUDA_OPTIONS = {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}
_WARM_UP_SIDE = 128


class OnnxSession:
    """Runs a graph whose inputs are batches, unless their first axis has a fixed length.

    With ``whole_volume``, a batch is a volume that supplies the batch statistics, so it is never split or padded.

    Attributes
    ----------
    why_not_cuda
        None on CUDA; otherwise the reason, as a phrase.
    """

    def __init__(self, graph: bytes, device: Device = "auto", whole_volume: bool = False) -> None:
        self._graph, self._whole_volume = graph, whole_volume
        self._gpu_lock = threading.Lock()
        self.why_not_cuda = "the CPU was chosen" if device == "cpu" else _get_cuda_error() or self._start_cuda()
        if self.why_not_cuda:
            self._session = create_cpu_session(graph, whole_volume)

    @property
    def device(self) -> Literal["cpu", "cuda"]:
        """The session's own provider. The package lists CUDA as available even on a machine without a GPU."""
        return "cuda" if _CUDA in self._session.get_providers() else "cpu"

    @property
    def input_names(self) -> list[str]:
        return [each.name for each in self._session.get_inputs()]

    @property
    def output_names(self) -> list[str]:
        return [each.name for each in self._session.get_outputs()]

    def run(self, feed: NamedArrays) -> NamedArrays:
        """Return the outputs by name. It is thread-safe, and falls back to the CPU for good if the GPU fails."""
        if self.device == "cuda":
            with self._gpu_lock:
                try:
                    return self._run(feed) if self._whole_volume else self._run_in_fixed_batches(feed)
                except Exception as error:  # ONNX Runtime's errors share no base class
                    self.why_not_cuda = cuda_diagnostics.describe_cuda_error(error)
                    self._session = create_cpu_session(self._graph, self._whole_volume)
        try:
            return self._run(feed)
        except Exception as error:
            raise BundleError(f"The model could not be run: {_get_first_line(error)}") from error

    def _run(self, feed: NamedArrays) -> NamedArrays:
        session = self._session
        names = [output.name for output in session.get_outputs()]
        return dict(zip(names, session.run(names, feed), strict=True))

    def _run_in_fixed_batches(self, feed: NamedArrays) -> NamedArrays:
        """Split and pad the batch to ``CUDA_BATCH_SIZE``, because cuDNN plans its kernels again for each new shape."""
        batched_names = [each.name for each in self._session.get_inputs() if not isinstance(each.shape[0], int)]
        count, results = len(feed[batched_names[0]]), []
        for start in range(0, count, CUDA_BATCH_SIZE):
            end = start + CUDA_BATCH_SIZE
            indices = slice(start, end) if end <= count else np.minimum(np.arange(start, end), count - 1)
            results.append(self._run(feed | {name: feed[name][indices] for name in batched_names}))
        if len(results) == 1:
            return {name: values[:count] for name, values in results[0].items()}
        return {name: np.concatenate([result[name] for result in results])[:count] for name in results[0]}

    def _start_cuda(self) -> str | None:
        """Return why CUDA does not work, or ``None`` once it has run a batch."""
        try:
            with redirect_stdout(
                io.StringIO()
            ):  # it prints the libraries that it misses, which would corrupt JSON output
                onnxruntime.preload_dlls()
            self._session = _create_session(self._graph, [(_CUDA, _CUDA_OPTIONS), _CPU])
            if self.device != "cuda":
                return cuda_diagnostics.MISSING_LIBRARIES_MESSAGE
            self._run({each.name: _create_warm_up_input(each) for each in self._session.get_inputs()})
        except Exception as error:
            return cuda_diagnostics.describe_cuda_error(error)
        return None


def create_cpu_session(graph: bytes, whole_volume: bool = False) -> Any:
    """Return an ``onnxruntime.InferenceSession``, or raise BundleError if ``graph`` is not valid."""
    try:
        return _create_session(graph, [_CPU], whole_volume)
    except Exception as error:
        raise BundleError(f"The model's graph cannot be loaded: {_get_first_line(error)}") from error


def _create_session(graph: bytes, providers: list[Any], whole_volume: bool = False) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = WORKER_COUNT if whole_volume else 1  # otherwise each thread runs its own chunk
    if whole_volume:  # the memory arena and the blocked layout would each take gigabytes
        options.enable_cpu_mem_arena = options.enable_mem_pattern = options.enable_mem_reuse = False
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    return onnxruntime.InferenceSession(graph, options, providers=providers, enable_fallback=False)


def _create_warm_up_input(description: Any) -> NDArray[Any]:
    defaults = [CUDA_BATCH_SIZE] + [_WARM_UP_SIDE] * (len(description.shape) - 1)
    shape = [
        side if isinstance(side, int) else default for side, default in zip(description.shape, defaults, strict=True)
    ]
    return np.ones(shape, np.uint8 if description.type == "tensor(uint8)" else np.float32)


def _get_cuda_error() -> str | None:
    if _CUDA not in onnxruntime.get_available_providers():
        return "this ONNX Runtime is built without CUDA"
    return cuda_diagnostics.get_driver_error()


def _get_first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:200]
