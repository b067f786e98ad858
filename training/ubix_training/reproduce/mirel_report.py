"""``ubix-train reproduce mirel``: our table beside the poster's, and its plots."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from matplotlib.figure import Figure

from ubix_engine.errors import UbixError
from ubix_training.evaluation.markdown import format_table
from ubix_training.evaluation.plots import BLUE, GREEN, ORANGE, save_figure
from ubix_training.reproduce.jobs import JobResult
from ubix_training.reproduce.mirel import COLUMNS, LEVELS, METHODS, compute_confidences, run_methods
from ubix_training.reproduce.toy_experiment import PLOT_RADIUS, run_toy_experiment

# The poster's means over five seeds: Acc., Conf., OOD-F, OOD-K and UE for bags, then for instances.
_DSMIL_MIREL = ((96.50, 87.26, 87.27, 62.03, 78.85), (97.19, 73.79, 73.29, 57.58, 68.22))
POSTER = {
    "Mean": ((93.38, 87.02, 77.57, 54.66, 73.08), (86.52, 66.49, 79.36, 57.43, 67.76)),
    "Mean + MIREL": ((93.50, 87.01, 75.26, 57.69, 73.32), (92.45, 91.49, 69.98, 56.70, 72.72)),
    "Max": ((94.56, 87.82, 75.23, 62.44, 75.17), (92.53, 81.86, 76.97, 62.53, 73.79)),
    "Max + MIREL": ((95.96, 87.85, 84.17, 66.75, 79.59), (96.82, 84.22, 80.81, 61.15, 75.40)),
    "DSMIL": ((96.22, 87.56, 71.13, 60.71, 73.13), (70.16, 64.64, 59.75, 57.50, 60.63)),
    "DSMIL + MIREL": _DSMIL_MIREL,
    "DSMIL + MIREL, N(0, 1)": _DSMIL_MIREL,
    "ABMIL": ((95.74, 86.91, 82.93, 74.37, 81.41), (75.03, 61.28, 63.68, 52.63, 59.20)),
    "ABMIL + MIREL": ((96.48, 86.63, 92.84, 79.95, 86.47), (87.71, 90.73, 78.13, 67.02, 78.63)),
    "Deep ensemble": ((96.06, 87.36, 80.07, 74.33, 80.59), (75.56, 71.89, 70.48, 55.22, 65.87)),
    "MC dropout": ((96.28, 88.46, 89.57, 78.24, 85.42), (75.61, 68.40, 68.34, 58.61, 65.12)),
    "I-EDL": ((96.08, 86.78, 85.51, 73.15, 81.82), (75.45, 60.72, 63.91, 54.14, 59.59)),
    "Bayes-MIL": ((96.44, 85.63, 81.02, 57.04, 74.57), (91.64, 82.24, 60.77, 42.06, 61.69)),
}
_SETS = {"test": ("MNIST", BLUE), "OOD-F": ("Fashion-MNIST", ORANGE), "OOD-K": ("KMNIST", GREEN)}


class _MirelResults(msgspec.Struct):
    """``results.json``. For each row, every run's scores by level and column, and the epochs that it trained for."""

    rows: dict[str, list[dict[str, dict[str, float | None]]]]
    epochs: dict[str, list[int]]


def reproduce_mirel(
    data: Path, output_directory: Path, seeds: int, epochs: int, workers: int, only: Sequence[str] = ()
) -> None:
    """Run the experiments on the digits in ``data``, and write the results. With ``only``, update just those rows."""
    if unknown := [name for name in only if name not in METHODS]:
        raise UbixError(f"'{unknown[0]}' is not a row to run. Choose from: {'; '.join(METHODS)}.")
    results = _load_results(output_directory / "results.json") if only else _MirelResults({}, {})
    runs = run_methods(only or list(METHODS), data, output_directory / "checkpoints", seeds, epochs, workers)
    for name, each in runs.items():
        results.rows[name] = [run["scores"] for run in each]
        if name in METHODS:
            results.epochs[name] = [run["epochs"] for run in each]
    if not only:
        save_figure(
            _plot_confidence({name: runs[name][0] for name in ("ABMIL", "ABMIL + MIREL")}),
            output_directory / "confidence.png",
        )
        save_figure(_plot_toy_experiment(run_toy_experiment(epochs)), output_directory / "toy.png")
    (output_directory / "results.json").write_bytes(msgspec.json.encode(results) + b"\n")
    (output_directory / "README.md").write_text(_format_page(results), "utf-8")


def _load_results(path: Path) -> _MirelResults:
    try:
        return msgspec.json.decode(path.read_bytes(), type=_MirelResults)
    except (FileNotFoundError, msgspec.DecodeError) as error:
        raise UbixError(f"{path} holds no results of this version to update. Run once without --rows.") from error


def _format_page(results: _MirelResults) -> str:
    epochs = [count for counts in results.epochs.values() for count in counts]
    parts = [
        "# MIREL on MNIST-bags",
        f"Written by `ubix-train reproduce mirel`: {len(epochs)} runs, which stopped after {min(epochs)} to "
        f"{max(epochs)} epochs.",
        "Each cell is ours, then the poster's mean of five seeds in brackets, in percent. ± is the deviation over our "
        "runs. The deep ensemble is the mean of ABMIL's runs. Conf. is the AUROC for telling right answers from wrong, "
        "OOD-F and OOD-K for telling digits from Fashion-MNIST and KMNIST, and UE their mean. Our OOD bags come from "
        "those sets' test images, and the poster's from their training images. N(0, 1) is DSMIL with its bag "
        "classifier started as the authors' initialiser starts it.",
    ]
    for index, level in enumerate(LEVELS):
        rows = [
            [name, str(len(runs)), *map(partial(_format_cell, runs, level), COLUMNS, poster[index], strict=False)]
            for name, poster in POSTER.items()
            if (runs := results.rows.get(name))
        ]
        parts += [f"## {level.capitalize()}s", format_table(["Method", "Runs", *COLUMNS], rows)]
    parts += [
        "## Confidence, for the first seed",
        "![Histograms of confidence](confidence.png)",
        "## Bags of points in the plane",
        "The cluster at the top right is positive, and only bags are labelled.",
        "![What T and R say across the plane](toy.png)",
    ]
    return "\n\n".join(parts) + "\n"


def _format_cell(runs: list[Any], level: str, column: str, published: float) -> str:
    values = np.array([run[level][column] for run in runs], float)  # JSON stores an undefined AUROC as null
    deviation = f" ± {values.std():.1f}" if len(values) > 1 else ""
    return f"{values.mean():.1f}{deviation} ({published:.1f})"


def _plot_confidence(runs: dict[str, JobResult]) -> Figure:
    figure = Figure((9, 5), layout="constrained")
    for line, level in zip(figure.subplots(2, 2), LEVELS, strict=True):
        for axes, (name, run) in zip(line, runs.items(), strict=True):
            evidential, values = METHODS[name].method.evidential, compute_confidences(run["outputs"][level])
            if evidential:
                values = {part: np.log10(each) for part, each in values.items()}
            bins = np.histogram_bin_edges(np.concatenate(list(values.values())), 40)
            for part, (label, colour) in _SETS.items():
                axes.hist(values[part], bins, density=True, histtype="step", linewidth=1.5, color=colour, label=label)
            axes.set(title=f"{name}, {level}s", xlabel="log₁₀ S" if evidential else "Top probability", ylabel="Density")
    figure.axes[0].legend(frameon=False, loc="upper left")
    return figure


def _plot_toy_experiment(result: dict[str, Any]) -> Figure:
    figure, names = Figure((7.6, 6.4), layout="constrained"), {"T": "Bag head T", "R": "Residual estimator R"}
    grid, colours = figure.subplots(2, 2, sharex=True, sharey=True), np.where(result["positive"], ORANGE, BLUE)
    for line, (name, maps) in zip(grid, result["maps"].items(), strict=True):
        for axes, values, title, colormap in zip(
            line, maps, ("P(positive)", "vacuity"), ("RdBu_r", "Greys"), strict=True
        ):
            image = axes.imshow(
                values, colormap, vmin=0, vmax=1, origin="lower", extent=(-PLOT_RADIUS, PLOT_RADIUS) * 2
            )
            axes.scatter(*result["points"].T, s=9, c=colours, edgecolors="white", linewidths=0.3)
            axes.set_title(f"{names[name]}: {title}", size="medium")
            figure.colorbar(image, ax=axes, shrink=0.8)
    return figure
