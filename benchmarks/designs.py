"""Times the other recipes in the engine. The networks are untrained, which does not change their speed."""

from pathlib import Path

import numpy as np

from benchmarks.common import Table, run_in_subprocess, write_cube
from ubix_engine import Measure
from ubix_engine.model.bundle import THREE_STAGES
from ubix_engine.model.calibration import Calibration, UbixParameters
from ubix_training.build import assemble_bundle
from ubix_training.models.export import export_ensemble
from ubix_training.models.member import EnsembleMember
from ubix_training.recipe import RECIPES, Recipe

_DESIGNS = {
    "`mirel`, one network": RECIPES["mirel"],
    "Attention, five": Recipe(pooling="attention"),
    "Distribution with attention, five": Recipe(pooling="distribution_attention"),
    "TransMIL, five": Recipe(pooling="transmil"),
    "Test-time augmentation, 10 passes of one": Recipe(members=1, technique="augmentation"),
    "MC dropout, 32 passes of one": Recipe(members=1, technique="dropout"),
    "`paper` or the authors' checkpoints, five": RECIPES["paper"],
}
_ANALYZE = """
import sys, time, timeit
from ubix_engine import Ensemble, read_volume
ensemble = Ensemble(sys.argv[1], "cpu")
start = time.perf_counter()
analysis = ensemble.analyze(read_volume(sys.argv[2]))
taken = time.perf_counter() - start
again = timeit.repeat(lambda: analysis.with_settings(overrides={0: True}).status, number=1, repeat=5)
print(taken, 1000 * sorted(again)[2], peak())
"""


def run_benchmark(directory: Path) -> Table:
    scan, rng = write_cube(directory / "cube.dcm"), np.random.default_rng(0)
    keep_all = dict.fromkeys(Measure, UbixParameters(1e9, 1, 1, 0, 1))
    calibration = Calibration(1, (0,) * 3, (0,) * 3, keep_all, None, None, None)
    yield "The cube", "Read and stage, seconds", "Exclude a B-scan, ms", "Peak MB"
    for name, recipe in _DESIGNS.items():
        members = [EnsembleMember(3, recipe) for _ in range(recipe.members)]
        graphs = export_ensemble(
            members, rng.random((4, recipe.preprocessing.rows, 320), np.float32), has_other_disease=False
        )
        assemble_bundle(graphs, recipe, THREE_STAGES, calibration, {}).save(directory / "model")
        seconds, exclusion_ms, peak = run_in_subprocess(_ANALYZE, directory / "model", scan)
        yield name, f"{seconds:.2f}", f"{exclusion_ms:.0f}", f"{peak:.0f}"
