"""The order and batching of a volume's B-scans, on the CPU and on a mock GPU."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from ubix_engine import Ensemble, Volume
from ubix_engine.errors import CancelledError
from ubix_engine.model import cuda_diagnostics, onnx_session


class MockCudaSession:
    """Claims to run on CUDA, and records each call's input shapes. With an ``error``, every call raises it."""

    def __init__(self, cpu_session, error=None):
        self.cpu_session, self.error, self.shapes = cpu_session, error, []
        self.get_inputs, self.get_outputs = cpu_session.get_inputs, cpu_session.get_outputs

    def get_providers(self):
        return ["CUDAExecutionProvider"]

    def run(self, names, feed):
        if self.error:
            raise self.error
        self.shapes.append(tuple(values.shape for values in feed.values()))
        return self.cpu_session.run(names, feed)


@pytest.fixture(scope="module")
def volume(cube, demo):
    return Volume(cube, spacing=demo.spacing)


@pytest.fixture(scope="module")
def expected_logits(ensemble, volume):
    return pytest.approx(ensemble.analyze(volume).outputs.scores.logits, abs=1e-3)


def create_decoding_series(volume):
    """Return a series that reports each B-scan as it is decoded into a blank volume."""

    def load(on_progress):
        partial = replace(volume, pixels=np.zeros_like(volume.pixels))
        for index, bscan in enumerate(volume.pixels):
            on_progress(partial, index)
            partial.pixels[index] = bscan
        return partial

    return SimpleNamespace(load=load)


@pytest.mark.parametrize("chunk", [1, 5, 64])
def test_scores_do_not_depend_on_the_chunk_size(ensemble, volume, expected_logits, chunk):
    assert ensemble.analyze(volume, chunk=chunk).outputs.scores.logits == expected_logits


def test_scores_do_not_depend_on_the_other_bscans(ensemble, volume, expected_logits):
    single = ensemble.analyze(replace(volume, pixels=volume.pixels[5:6]))
    assert single.outputs.scores.logits[0] == pytest.approx(expected_logits.expected[5], abs=1e-3)


def test_layers_are_reported_central_bscan_first(ensemble, volume):
    chunks = []
    analysis = ensemble.analyze(volume, chunk=3, on_layers=lambda *chunk: chunks.append(chunk))
    indices, boundaries = map(np.concatenate, zip(*chunks, strict=True))
    assert (indices[:3].tolist(), sorted(indices)) == ([6, 5, 7], list(range(12)))
    assert np.nanmedian(np.abs(boundaries - analysis.anatomy.boundaries[indices])) < 0.1
    assert np.isnan(boundaries[indices == 1]).all()  # a blink


def test_progress_callback_can_cancel_the_analysis(ensemble, volume):
    calls = []

    def cancel_at_half(done_count, total_count):
        calls.append((done_count, total_count))
        if done_count >= 6:
            raise CancelledError

    with pytest.raises(CancelledError):
        ensemble.analyze(volume, progress=cancel_at_half, chunk=3)
    assert calls == [(3, 12), (6, 12)]


def test_bscans_run_during_decoding_are_not_run_again(ensemble, volume, expected_logits):
    loaded, partial_outputs = ensemble.load_volume(create_decoding_series(volume))
    calls = []
    analysis = ensemble.analyze(loaded, partial_outputs=partial_outputs, progress=lambda *call: calls.append(call))
    assert calls == [(12, 12)]
    assert analysis.outputs.scores.logits == expected_logits


def test_partial_outputs_are_ignored_for_a_reordered_volume(ensemble, volume, expected_logits):
    loaded, partial_outputs = ensemble.load_volume(create_decoding_series(volume))
    analysis = ensemble.analyze(replace(loaded, pixels=loaded.pixels[::-1]), partial_outputs=partial_outputs)
    assert analysis.outputs.scores.logits[::-1] == expected_logits


def test_inference_waits_for_decoding_if_the_depth_must_be_estimated(ensemble, cube):
    assert ensemble.load_volume(create_decoding_series(Volume(cube)))[1] is None


def test_gpu_receives_batches_of_one_shape(monkeypatch, volume, expected_logits):
    monkeypatch.setattr(onnx_session, "CUDA_BATCH_SIZE", 5)
    ensemble = Ensemble(device="cpu")
    segmentation_session = ensemble.segmentation_network._session = MockCudaSession(
        ensemble.segmentation_network._session
    )
    ensemble_session = ensemble.runtime._session = MockCudaSession(ensemble.runtime._session)
    assert ensemble.analyze(volume).outputs.scores.logits == expected_logits
    assert segmentation_session.shapes == [((5, 256, 320), (5, 2))] * 3
    assert set(ensemble_session.shapes) == {((5, 1, 96, 320),)}


def test_gpu_failure_falls_back_to_the_cpu(volume, expected_logits):
    ensemble = Ensemble(device="cpu")
    ensemble.runtime._session = MockCudaSession(ensemble.runtime._session, RuntimeError("out of memory"))
    analysis = ensemble.analyze(volume)
    assert analysis.device == "cpu"
    assert "memory is full" in ensemble.runtime.why_not_cuda
    assert analysis.outputs.scores.logits == expected_logits


def test_reported_device_is_that_of_the_session(monkeypatch, capfd, volume, expected_logits):
    monkeypatch.setattr(onnx_session, "_get_cuda_error", lambda: None)
    ensemble = Ensemble(device="cuda")
    assert capfd.readouterr().out == ""
    analysis = ensemble.analyze(volume)
    assert (analysis.device == "cpu") == bool(ensemble.runtime.why_not_cuda)
    assert analysis.outputs.scores.logits == expected_logits


def test_warm_up_inputs_are_accepted_by_both_graphs(ensemble):
    for network in (ensemble.segmentation_network, ensemble.runtime):
        feed = {each.name: onnx_session._create_warm_up_input(each)[:2] for each in network._session.get_inputs()}
        assert all(len(values) == 2 for values in network.run(feed).values())


@pytest.mark.parametrize(
    ("cause", "remedy"),
    [
        ("CUDA failure 35: CUDA driver version is insufficient for CUDA runtime version ; GPU=0", "580 or later"),
        ("NOT_IMPLEMENTED : cuDNN is unavailable or disabled for CUDA Execution Provider", "cuDNN 9 is missing"),
        ("libcudnn.so.9: cannot open shared object file", "cuDNN 9 is missing"),
        ("libcublasLt.so.13: cannot open shared object file", "install the cuda extra"),
        ("CUDA failure 100: no CUDA-capable device is detected ; GPU=-1", "nvidia-smi"),
        ("CUDA failure 209: no kernel image is available for execution on the device", "too old"),
        ("CUDA failure 719: unspecified launch failure ; GPU=0", "(CUDA failure 719: unspecified launch failure)"),
    ],
)
def test_cuda_error_message_names_the_cause_and_the_remedy(cause, remedy):
    signature = "std::conditional_t<THRW, void, common::Status> onnxruntime::CudaCall(ERRTYPE, const char*) " * 8
    message = cuda_diagnostics.describe_cuda_error(RuntimeError(signature + cause))
    assert remedy in message
    assert "std::" not in message
