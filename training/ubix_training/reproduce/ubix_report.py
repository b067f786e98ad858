"""``ubix-train reproduce ubix``: the comparisons of the paper's Figures 4 and 8 to 11, as tables and plots."""

from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from matplotlib.figure import Figure

from ubix_engine import Measure
from ubix_engine.model.uncertainty import UNCERTAINTY_FORMULAS
from ubix_training.data.dataset import Dataset
from ubix_training.evaluation.bootstrap import Bootstrap, Estimate
from ubix_training.evaluation.markdown import format_estimate, format_table
from ubix_training.evaluation.plots import BLUE, GREEN, ORANGE, save_figure
from ubix_training.metrics import compute_kappa
from ubix_training.reproduce.ubix import (
    BAG_COUNT,
    BAG_SIZE,
    MIL,
    TEST_SCANNER,
    TRAINING_BAG_SIZE,
    TRAINING_SCANNER,
    evaluate_variants,
)
from ubix_training.synthesis.artifacts import PAPER_ARTIFACTS

_CORRUPTED = f"{TEST_SCANNER}, corrupted"
_SETS = {TRAINING_SCANNER: (TRAINING_SCANNER,), TEST_SCANNER: (TEST_SCANNER,), _CORRUPTED: tuple(PAPER_ARTIFACTS)}
_STYLES = {MIL: ("MIL", ORANGE), "soft": ("Soft UBIX", GREEN), "hard": ("Hard UBIX", BLUE)}


class _ComparisonRow(NamedTuple):
    variant: str
    measure: Measure = Measure.ORDINAL_ENTROPY


class _PaperComparison(NamedTuple):
    title: str
    published: str
    lines: dict[str, _ComparisonRow]


_POOLINGS = {
    "Max": "single",
    "Mean": "mean",
    "Attention": "attention",
    "Distribution": "distribution",
    "Distribution with attention": "distribution_attention",
    "TransMIL": "transmil",
}
COMPARISONS = {
    "baselines": _PaperComparison(
        "Baselines (Figure 4), with ordinal entropy",
        "On its volumes with blinks, the paper has κw 0.346 for one MIL network, 0.479 for the ensemble and 0.708 for "
        "UBIX. It calibrates on clean volumes, as the last rows do; all others see half of their bags corrupted.",
        {
            "One network": _ComparisonRow("single"),
            "Ensemble": _ComparisonRow("ensemble"),
            "Ensemble, calibrated clean": _ComparisonRow("unstressed"),
        },
    ),
    "measures": _PaperComparison(
        "Measures (Figure 8), on the ensemble",
        "The paper finds ordinal entropy best on Topcon, and the two ordinal measures best on Bioptigen.",
        {each.label: _ComparisonRow("ensemble", each) for each in UNCERTAINTY_FORMULAS},
    ),
    "techniques": _PaperComparison(
        "Techniques (Figure 9), with ordinal entropy",
        "The paper finds that UBIX gains most with the deep ensemble. Our dropout rate is 0.1, where its is 0.5.",
        {
            "Deep ensemble": _ComparisonRow("ensemble"),
            "MC dropout": _ComparisonRow("dropout"),
            "Test-time augmentation": _ComparisonRow("augmentation"),
            "MaxLogit": _ComparisonRow("single", Measure.MAX_LOGIT),
        },
    ),
    "pooling": _PaperComparison(
        "Pooling (Figure 10), with MaxLogit",
        "The paper's text gives no figures. Its calibration excludes nothing under max or distribution pooling. "
        "Our distribution poolings have no dropout, with which they learn nothing in so few steps.",
        {name: _ComparisonRow(variant, Measure.MAX_LOGIT) for name, variant in _POOLINGS.items()},
    ),
    "normalisation": _PaperComparison(
        "Normalisation (Figure 11), with ordinal entropy",
        "The paper finds that instance normalisation loses less between scanners than batch normalisation by volume.",
        {
            "Batch, by volume": _ComparisonRow("volume"),
            "Instance": _ComparisonRow("instance"),
            "Batch, frozen": _ComparisonRow("single"),
        },
    ),
    "vacuity": _PaperComparison(
        "MIREL's vacuity against the artifact score",
        "Neither paper has these. Each is one network, with our augmentation, on 32 labelled B-scans a step.",
        {
            "Artifact score": _ComparisonRow("default", Measure.ARTIFACT),
            "MIREL, vacuity": _ComparisonRow("mirel", Measure.VACUITY),
        },
    ),
}


def reproduce_ubix(dataset: Dataset, output_directory: Path, steps: int, workers: int) -> None:
    """Train each variant for ``steps`` steps on ``dataset``, and write the tables and plots to ``output_directory``."""
    variants, seconds = evaluate_variants(dataset, output_directory / "checkpoints", steps, workers)
    results = {
        key: {
            name: _summarize_conditions(variants[line.variant]["conditions"], line.measure)
            for name, line in each.lines.items()
        }
        for key, each in COMPARISONS.items()
    }
    parts = [
        "# UBIX across scanners",
        f"Written by `ubix-train reproduce ubix --steps {steps}`, in {seconds / 60:.0f} minutes of processor time.",
        f"Each network is an ImageNet MobileNetV3-Small on 112 x 224 pixels, trained for {steps} steps of three "
        f"bags of {TRAINING_BAG_SIZE} {TRAINING_SCANNER} B-scans, from bag labels and with the paper's augmentation. "
        f"Each test set is {BAG_COUNT} bags of {BAG_SIZE} "
        "B-scans, assembled with a lesion in 5-30% of them. The corrupted set is the second scanner's four times, each "
        "bag with one of the paper's artifacts. Figures are κw, with 95% intervals over the lesions' patients; they "
        "leave out the variation between training runs. AUC is the uncertainty's, for finding corrupted B-scans.",
    ]
    for key, comparison in COMPARISONS.items():
        save_figure(_plot_comparison(results[key]), output_directory / f"{key}.png")
        parts += [f"## {comparison.title}", comparison.published, _format_table(results[key]), f"![κw]({key}.png)"]
    (output_directory / "results.json").write_bytes(msgspec.json.encode({"seconds": seconds, **results}) + b"\n")
    (output_directory / "README.md").write_text("\n\n".join(parts) + "\n", "utf-8")


def _summarize_conditions(conditions: dict[str, Any], measure: Measure) -> dict[str, Any]:
    methods = {mode: MIL if mode == MIL else f"{mode} {measure}" for mode in _STYLES}
    sets = _SETS | {kind: (kind,) for kind in PAPER_ARTIFACTS}
    return {
        "auc": float(np.mean([conditions[kind]["auc"][measure] for kind in PAPER_ARTIFACTS])),
        "kappa_w": {
            mode: {name: _estimate_kappa([conditions[part] for part in parts], method) for name, parts in sets.items()}
            for mode, method in methods.items()
            if method in conditions[TRAINING_SCANNER]["stages"]
        },
    }


def _estimate_kappa(conditions: list[Any], method: str) -> Estimate:
    truth, patients = (np.concatenate([each[key] for each in conditions]) for key in ("truth", "patient"))
    predicted = np.concatenate([each["stages"][method] for each in conditions])
    return Bootstrap(patients).estimate_statistic(lambda i: compute_kappa(truth[i], predicted[i]))


def _format_table(lines: dict[str, Any]) -> str:
    rows = [
        [
            *((name, "MIL") if mode == MIL else ("", _STYLES[mode][0])),
            *(format_estimate(sets[each], "z.2f") for each in _SETS),
            *(f"{sets[kind]['value']:z.2f}" for kind in PAPER_ARTIFACTS),
            f"{line['auc']:.2f}" if mode == "hard" else "",
        ]
        for name, line in lines.items()
        for mode, sets in line["kappa_w"].items()
    ]
    return format_table(["", "", *_SETS, *(kind.capitalize() for kind in PAPER_ARTIFACTS), "AUC"], rows)


def _plot_comparison(lines: dict[str, Any]) -> Figure:
    figure = Figure((10, 1.3 + 0.55 * len(lines)), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(_SETS), sharex=True, sharey=True), _SETS, strict=True):
        for offset, (mode, (label, colour)) in zip((-0.22, 0, 0.22), _STYLES.items(), strict=True):
            points = {y: e["kappa_w"][mode][name] for y, e in enumerate(lines.values()) if mode in e["kappa_w"]}
            heights = np.array(list(points)) + offset
            axes.hlines(heights, *([each[end] for each in points.values()] for end in ("low", "high")), color=colour)
            axes.plot([each["value"] for each in points.values()], heights, "o", ms=5, color=colour, label=label)
        axes.set(title=name, xlabel="κw", ylim=(len(lines) - 0.5, -0.5))
        axes.set_yticks(range(len(lines)), list(lines))
        axes.grid(axis="x", alpha=0.25)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    return figure
