"""Formats evaluation results as the generated half of a model card, in Markdown."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from statistics import fmean
from typing import Any

from ubix_engine import Measure
from ubix_training.evaluation.anatomy_report import format_anatomy_results
from ubix_training.evaluation.bags import METHOD_LABELS
from ubix_training.evaluation.bootstrap import RESAMPLE_COUNT
from ubix_training.evaluation.markdown import format_estimate, format_percentage, format_table
from ubix_training.evaluation.results import BagStaging, EvaluationResults, ModelIdentity, Robustness, StageAgreement

GENERATED_MARKER = "<!-- Everything below is written by ubix-train evaluate. -->"
_DETECTION_TITLES = {"auc": "AUC", "sensitivity": "Sensitivity", "specificity": "Specificity"}
_AGREEMENT_TITLES = {"kappa_w": "κw", "kappa": "κ", **_DETECTION_TITLES, "ece": "Calibration error (ECE)"}


def format_results(results: EvaluationResults, plot_url: str) -> str:
    """Return every table of `results`. `plot_url` is the directory of the plots, relative to the card."""
    model = results["model"]
    blocks = [
        f"## Results for {model['name']} {model['fingerprint']}, with the segmentation network {model['anatomy']}",
        f"Brackets hold 95% intervals from {RESAMPLE_COUNT} bootstrap resamples of patients. An interval of zero width "
        "means only that the sample held no error.",
        *format_anatomy_results(results["anatomy"]),
        *_format_bscans(results),
        *_format_bags(results, plot_url),
        *_format_fusion(model),
        *_format_eyes(results),
        *_format_robustness(results, plot_url),
        *_format_errors(results),
        *_format_artifacts(results, plot_url),
        *_format_held_out_artifacts(results),
        *_format_flags(results),
    ]
    return "\n\n".join(blocks) + "\n"


def _format_bscans(results: EvaluationResults) -> Iterator[str]:
    if sources := results["bscans"]:
        stages = results["model"]["stages"]
        yield "### Single B-scans of the test split"
        yield "AUC, sensitivity and specificity are for AMD of any stage. Other diseases count as no AMD."
        rows = _format_metric_rows(sources, {"count": "B-scans", **_AGREEMENT_TITLES})
        for stage, name in enumerate(stages):
            rows.append(
                [f"Recall, {name}", *(format_percentage(source["recall"][stage]) for source in sources.values())]
            )
        for name in sources["all"]["rates"]:
            rows.append([name, *(format_percentage(source["rates"][name]) for source in sources.values())])
        yield format_table(["", *sources], rows + _format_confusion_rows(sources, stages))
    if scanners := results["external"]:
        yield "### Single B-scans from other scanners"
        rows = _format_metric_rows(scanners, {"count": "B-scans", "kappa": "κ", **_DETECTION_TITLES})
        rows.append(["Excluded", *(format_percentage(scanner["excluded"]) for scanner in scanners.values())])
        yield format_table(["", *scanners], rows)
    if counts := results["lesions"]:
        yield "### Lesions on those scanners, and in a diabetic clinic"
        rows = [[name, f"{count['hits']} of {count['total']}"] for name, count in counts.items()]
        yield format_table(["", "B-scans"], rows)


def _format_bags(results: EvaluationResults, plot_url: str) -> Iterator[str]:
    bags = _get_clean_bags(results)
    yield "### Volumes"
    yield "Test bags under hard UBIX." + (
        " In a clean bag the lesion lies among healthy B-scans; in a mixed one, up to 60% of those show milder disease."
        if results["bags_mixed"]
        else ""
    )
    rows = _format_metric_rows(bags, {"count": "Bags", **_AGREEMENT_TITLES})
    yield format_table(["", *bags], rows + _format_confusion_rows(bags, results["model"]["stages"]))
    yield f"![Reliability diagram]({plot_url}/calibration.png)"
    if drift := results["drift"]:
        yield (
            "Healthy bags that are staged as AMD. Bags share B-scans, so one false positive affects many. In an "
            "augmented bag, two thirds of the B-scans are distorted."
        )
        rows = [[size, *map(format_percentage, estimates.values())] for size, estimates in drift.items()]
        yield format_table(["B-scans in the bag", "Original", "Augmented", "Augmented, with no flag"], rows)


def _format_fusion(model: ModelIdentity) -> Iterator[str]:
    if not (error := model["measurement_error"]):
        return
    yield "### Fitted combination of logits and measurements"
    rows = []
    for scan, fusion in (("Volume", model["fusion"]), ("Single B-scan", model["single_bscan_fusion"])):
        for field in fields(fusion) if fusion else ():
            step = getattr(fusion, field.name)
            weights = ", ".join(f"{name.replace('_', ' ')} {weight:.2f}" for name, weight in step.weights)
            rows.append([scan, field.name.capitalize(), f"{step.gain:.2f}", f"{step.bias:.2f}", weights or "none"])
    yield format_table(["Scan", "Step", "Gain of the ensemble's log-odds", "Bias", "Measurement weights"], rows)
    yield (
        f"The standard deviations at the cut-offs are {error.druse_height_sd_um:.1f} µm for druse height and "
        f"{error.atrophy_edge_sd_um:.0f} µm for the distance of atrophy from the fovea. Atrophy that cannot be located "
        f"is central with a probability of {error.central_atrophy_fraction:.0%}."
    )


def _format_eyes(results: EvaluationResults) -> Iterator[str]:
    if not results["eyes"]:
        return
    yield "### Whole eyes"
    rows = (
        [
            name,
            eye["headline"],
            ", ".join(eye["findings"]).replace("_", " ") or "none",
            _format_counts(eye["bscans_by_stage"]),
            eye["excluded"] or "none",
            " ".join(eye["reasons"]) or "none",
        ]
        for name, eye in results["eyes"].items()
    )
    yield format_table(["Eye", "Result", "Findings", "B-scans by stage", "Excluded", "Reasons for review"], rows)


def _format_robustness(results: EvaluationResults, plot_url: str) -> Iterator[str]:
    yield "### Every bag corrupted, as in section 5.2 of the paper"
    yield (
        'The values are κw. "Ideal" excludes exactly the corrupted B-scans, and "Loss" is that of hard UBIX against '
        "clean bags. Each p-value is paired against MIL and Bonferroni-corrected."
    )
    yield _format_robustness_table(results["robustness"])
    yield f"![The paper's Figure 6]({plot_url}/robustness.png)"
    if results["robustness_wide"]:
        yield "With each lesion's B-scans repeated to fill 5-30% of its bag, so that an artifact seldom covers it:"
        yield _format_robustness_table(results["robustness_wide"])


def _format_robustness_table(results_by_kind: dict[str, Robustness]) -> str:
    first_result = next(iter(results_by_kind.values()))
    methods = [METHOD_LABELS[method] for method in first_result["kappa_w"]]
    tests = [f"p, {method}" for method in first_result["p_against_mil"]]
    rows = (
        [
            kind,
            *(format_estimate(curve[-1]) for curve in result["kappa_w"].values()),
            format_estimate(result["ideal"]),
            format_estimate(result["loss"]),
            *(f"{p_value:.3f}" for p_value in result["p_against_mil"].values()),
        ]
        for kind, result in results_by_kind.items()
    )
    return format_table(["Artifact", *methods, "Ideal", "Loss", *tests], rows)


def _format_errors(results: EvaluationResults) -> Iterator[str]:
    yield "### Wrong stages"
    yield "Each percentage is of the bags for which that error is possible."
    errors_by_name = {name: result["errors"] for name, result in _get_clean_bags(results).items()}
    errors_by_name |= {f"With {kind}": result["errors"] for kind, result in results["robustness"].items()}
    rows = (
        [name, *(format_percentage(estimate) for estimates in errors.values() for estimate in estimates.values())]
        for name, errors in errors_by_name.items()
    )
    yield format_table(["Bags", "Too low", "Too low, no flag", "Too high", "Too high, no flag"], rows)


def _format_artifacts(results: EvaluationResults, plot_url: str) -> Iterator[str]:
    if exclusion := results["exclusion"]:
        yield "### Artifacts"
        yield (
            "A shadow or a partial blink counts as excluded if at least a quarter of the B-scan's width is. "
            "The untaught kinds are simulated only for this table."
        )
        columns = {"Excluded": exclusion}
        if results["exclusion_by_quality_checks"]:
            yield (
                "The last column ignores the ensemble's artifact output. It leaves the segmentation confidence and the "
                "A-scan discontinuity, whose thresholds are fitted on clean B-scans."
            )
            columns["Excluded by the quality checks alone"] = results["exclusion_by_quality_checks"]
        rows = [
            [
                f"**{name}**" if name.startswith("all ") else name,
                *(format_percentage(column[name]) for column in columns.values()),
            ]
            for name in exclusion
        ]
        yield format_table(["Test B-scans", *columns], rows)
    if separation := results["separation"]:
        yield "The AUC with which each measure separates corrupted from clean B-scans:"
        rows = [
            [Measure(name).label, *(format_estimate(estimates["auc"]) for estimates in kinds.values())]
            for name, kinds in separation.items()
        ]
        yield format_table(["Measure", *results["robustness"]], rows)
        yield f"![The paper's Figure 7]({plot_url}/uncertainty.png)"
        yield "XB is the Xie-Beni index; lower is better. `evaluation.json` has it for every artifact."


def _format_held_out_artifacts(results: EvaluationResults) -> Iterator[str]:
    if not (held_out := results["untaught"]):
        return
    yield "### Held-out artifacts"
    yield (
        f"Each row is from one of {held_out['folds']} smaller models ({held_out['members']} member, "
        f"{held_out['steps']} steps of {held_out['batch']} B-scans), trained and calibrated without that kind or any "
        "kind that is simulated by the same operation."
    )
    keys, kinds = ("excluded", "clean_excluded"), held_out["kinds"]
    rows = [[kind, *(format_percentage(estimates[key]) for key in keys)] for kind, estimates in kinds.items()]
    rows.append(["mean", *(f"{fmean(estimates[key]['value'] for estimates in kinds.values()):.1%}" for key in keys)])
    yield format_table(["Held-out kind", "Excluded", "Clean B-scans excluded"], rows)


def _format_flags(results: EvaluationResults) -> Iterator[str]:
    yield "### Flags on clean test bags"
    yield "A flag that was never raised is not listed."
    rows = [
        [f"`{flag}`", *map(format_percentage, groups.values())]
        for flag, groups in results["flags"].items()
        if any(estimate["value"] > 0 for estimate in groups.values())
    ]
    yield format_table(["Flag", "Healthy", "AMD", "Other disease", "Of that, oedema"], rows)


def _get_clean_bags(results: EvaluationResults) -> dict[str, BagStaging]:
    mixed = results["bags_mixed"]
    return {"Clean": results["bags"], **({"Mixed": mixed} if mixed else {})}


def _format_confusion_rows(columns: Mapping[str, StageAgreement], stages: Sequence[str]) -> list[list[str]]:
    return [
        [f"{name}, staged as", *(_format_counts(column["confusion"][stage]) for column in columns.values())]
        for stage, name in enumerate(stages)
    ]


def _format_metric_rows(columns: Mapping[str, Any], titles: dict[str, str]) -> list[list[str]]:
    return [[title, *(format_estimate(column[key]) for column in columns.values())] for key, title in titles.items()]


def _format_counts(counts: Sequence[int]) -> str:
    return " / ".join(map(str, counts))
