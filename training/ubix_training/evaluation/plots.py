"""The model card's plots: the paper's Figures 6 and 7 for the evaluated model, and its reliability diagram."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ubix_engine import Measure
from ubix_training.calibration.scored_split import ORIGINAL_VIEW, ScoredSplit
from ubix_training.evaluation.bags import CORRUPTED_FRACTIONS, METHOD_LABELS
from ubix_training.evaluation.bscans import PAPER_VIEWS
from ubix_training.evaluation.results import Estimates, EvaluationResults, Robustness, StageAgreement

BLUE, GREEN, ORANGE = "#0072b2", "#009e73", "#d55e00"
_STYLE_BY_METHOD = {"mil": (ORANGE, "-"), "soft": (GREEN, ":"), "hard": (BLUE, "-")}


def save_plots(results: EvaluationResults, corrupted_split: ScoredSplit, output_directory: Path) -> None:
    """Write ``robustness.png``, ``calibration.png`` and, if the model supports it, ``uncertainty.png``."""
    agreements: dict[str, StageAgreement] = {"Bags": results["bags"]}
    if results["bscans"]:
        agreements["Single B-scans"] = results["bscans"]["all"]
    save_figure(_plot_robustness(results["robustness"]), output_directory / "robustness.png")
    save_figure(_plot_reliability(agreements), output_directory / "calibration.png")
    if results["separation"]:
        save_figure(_plot_uncertainty(results["separation"], corrupted_split), output_directory / "uncertainty.png")


def save_figure(figure: Figure, path: Path) -> None:
    """Write `figure` to `path` in the manual's style, without a software version in its metadata."""
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=80, metadata={"Software": None})


def _plot_robustness(results: dict[str, Robustness]) -> Figure:
    figure, percentages = Figure((10, 2.9), layout="constrained"), 100 * np.array(CORRUPTED_FRACTIONS)
    for axes, (kind, result) in zip(figure.subplots(1, len(results), sharey=True), results.items(), strict=True):
        for method, curve in result["kappa_w"].items():
            color, line_style = _STYLE_BY_METHOD[method]
            values, lows, highs = np.transpose([(point["value"], point["low"], point["high"]) for point in curve])
            axes.plot(percentages, values, line_style, color=color, label=METHOD_LABELS[method])
            axes.fill_between(percentages, lows, highs, color=color, alpha=0.14, linewidth=0)
        axes.set(title=kind.capitalize(), xlabel="Bags corrupted (%)")
    figure.axes[0].set_ylabel("κw")
    figure.axes[0].legend(frameon=False, loc="lower left")
    return figure


def _plot_uncertainty(separation: dict[str, dict[str, Estimates]], split: ScoredSplit) -> Figure:
    figure, rows = Figure((10, 5), layout="constrained"), split.get_rows(ORIGINAL_VIEW, PAPER_VIEWS["blink"])
    for position, measure in enumerate(map(Measure, separation), 1):
        axes = figure.add_subplot(2, (len(separation) + 1) // 2, position)
        values_by_view, result = split.scores.compute_uncertainty(measure)[rows], separation[measure]["blink"]
        bins = np.histogram_bin_edges(values_by_view, 40).tolist()
        for values, label, color in zip(values_by_view, ("Clean", "Blink"), (BLUE, ORANGE), strict=True):
            axes.hist(values, bins, density=True, log=True, alpha=0.6, color=color, label=label)
        axes.set(title=f"AUC {result['auc']['value']:.3f}, XB {result['xie_beni']['value']:.2g}", xlabel=measure.label)
    figure.supylabel("Density", size="medium")
    figure.axes[0].legend(frameon=False, loc="upper center")
    return figure


def _plot_reliability(agreements: Mapping[str, StageAgreement]) -> Figure:
    figure = Figure((4 * len(agreements), 3.4), layout="constrained")
    for position, (title, agreement) in enumerate(agreements.items(), 1):
        axes = figure.add_subplot(1, len(agreements), position)
        confidences, accuracies, counts = agreement["reliability"]
        axes.plot([0.3, 1], [0.3, 1], ":", color="grey")
        axes.plot(confidences, accuracies, "o-", color=BLUE)
        for confidence, accuracy, count in zip(confidences, accuracies, counts, strict=True):
            axes.annotate(f"n={count}", (confidence, accuracy), (-4, 6), textcoords="offset points", ha="right", size=8)
        axes.set(title=title, xlabel="Probability of the most probable stage", ylabel="Fraction correct")
    return figure
