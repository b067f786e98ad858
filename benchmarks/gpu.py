"""Times both networks on CUDA against the baseline, and checks that their results agree with the CPU's."""

from pathlib import Path

import numpy as np
import torch

from benchmarks.baseline import create_paper_ensemble
from benchmarks.common import Table, create_cube, measure_seconds
from ubix_engine import Ensemble, Spacing, Volume
from ubix_engine.anatomy.segmentation import create_feed
from ubix_engine.inference import BScanInput, extract_flat_band


def run_benchmark(directory: Path) -> Table:
    ensemble = Ensemble(device="cuda")
    if ensemble.runtime.why_not_cuda or not torch.cuda.is_available():
        yield (f"Not run: {ensemble.runtime.why_not_cuda or 'torch has no CUDA'}",)
        return
    volume = Volume(create_cube(), spacing=Spacing(2.6, 11.7, 47))
    gpu, cpu = ensemble.analyze(volume), Ensemble(device="cpu").analyze(volume)
    bscans = [BScanInput(volume, pixels, gpu.outputs.depth_um).resample() for pixels in volume.pixels]
    feed, preprocessing = create_feed(bscans), ensemble.manifest.preprocessing
    bands = [extract_flat_band(*pair, preprocessing) for pair in zip(bscans, gpu.outputs.segmentations, strict=True)]

    def run_both_networks() -> object:
        """Like the baseline, start from preprocessed inputs in host memory, and end with the outputs there."""
        return ensemble.segmentation_network.run(feed), ensemble.runtime.score_bands(bands)

    seconds_by_step = {
        "Baseline": measure_seconds(create_paper_ensemble("cuda"), 9),
        "Both networks": measure_seconds(run_both_networks, 21),
        "Resample, measure and stage": measure_seconds(lambda: ensemble.analyze(volume).status, 21),
    }
    yield torch.cuda.get_device_name(), "Milliseconds", "Times faster"
    for name, seconds in seconds_by_step.items():
        yield name, f"{1000 * seconds:.0f}", f"{seconds_by_step['Baseline'] / seconds:.1f}"

    kept = cpu.exclusion.kept
    logit_error = np.abs(gpu.outputs.scores.logits - cpu.outputs.scores.logits)[kept].max()
    error_um = np.nanmax(np.abs(gpu.anatomy.boundaries - cpu.anatomy.boundaries)[kept]) * gpu.anatomy.row_um
    assert gpu.ubix is not None
    assert cpu.ubix is not None
    is_same = gpu.ubix.stage == cpu.ubix.stage and np.array_equal(gpu.exclusion.usable_mask, cpu.exclusion.usable_mask)
    agreement = f"{'the same' if is_same else 'DIFFERENT'} stage and exclusions"
    yield f"Against the CPU: logits within {logit_error:.0e}, boundaries within {error_um:.1f} µm, {agreement}", "", ""
