"""Runs a bundle's ensemble on bands."""

from collections.abc import Callable

import numpy as np

from ubix_engine.arrays import Floats
from ubix_engine.model.onnx_session import CUDA_BATCH_SIZE, OnnxSession
from ubix_engine.model.onnx_session import Device as Device
from ubix_engine.model.sampling import SamplingConfig
from ubix_engine.model.scores import Scores
from ubix_engine.model.stochastic_inference import StochasticPasses
from ubix_engine.threads import WORKER_COUNT, map_in_threads

type ProgressCallback = Callable[[int, int], None]

MAX_CONCURRENT_BSCANS = 32  # over all CPU threads
# A CPU chunk above eight B-scans is hardly faster, and delays the first layers.
_CHUNK_SIZES = {"cpu": min(8, MAX_CONCURRENT_BSCANS // WORKER_COUNT), "cuda": CUDA_BATCH_SIZE}
_OUTPUT_DTYPES = {"embeddings": np.float32, "evidence": np.float16}


class EnsembleSession(OnnxSession):
    """The session of a bundle's ``ensemble.onnx``."""

    def __init__(self, graph: bytes, device: Device = "auto", sampling: SamplingConfig | None = None) -> None:
        self.sampling = sampling or SamplingConfig()
        self._passes = StochasticPasses(self.sampling)
        super().__init__(graph, device, self.sampling.volume_statistics)

    def get_chunk_size(self, bscan_count: int, requested_size: int | None = None) -> int:
        """Return how many of a volume's ``bscan_count`` B-scans run together."""
        return bscan_count if self.sampling.volume_statistics else requested_size or _CHUNK_SIZES[self.device]

    def score_bands(self, bands: list[Floats]) -> Scores:
        """Return the uncalibrated scores of ``bands``, each (row, column). Volume statistics are taken over all."""
        outputs = self._passes.run(self.run, bands)
        return Scores.from_logits(
            **{name: values.astype(_OUTPUT_DTYPES.get(name, np.float64)) for name, values in outputs.items()}
        )


def map_chunks[Result](
    process_chunk: Callable[[range], Result],
    count: int,
    chunk_size: int,
    progress: ProgressCallback | None = None,
    on_result: Callable[[range, Result], None] | None = None,
) -> list[Result]:
    """Call ``process_chunk`` in worker threads on consecutive index ranges up to ``count``, and return the results.

    After each chunk, ``on_result(indices, result)`` and ``progress(done_count, count)`` are called on this thread.
    If either raises, the remaining chunks are cancelled.
    """
    chunks, results = [range(start, min(start + chunk_size, count)) for start in range(0, count, chunk_size)], []
    with map_in_threads(process_chunk, chunks) as pending_results:
        for chunk, result in zip(chunks, pending_results, strict=True):
            results.append(result)
            if on_result:
                on_result(chunk, result)
            if progress:
                progress(chunk.stop, count)
    return results
