"""Evaluates single B-scans from scanners and clinics outside the training data, read as the viewer reads them."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from ubix_engine import Analysis, Finding, read_volume
from ubix_engine.csv_table import read_table
from ubix_engine.staging.findings import is_neovascular
from ubix_engine.staging.flags import Flag
from ubix_training.evaluation.bootstrap import Bootstrap
from ubix_training.evaluation.bscans import evaluate_detection
from ubix_training.evaluation.model_under_test import ModelUnderTest
from ubix_training.evaluation.results import ExternalDetection, PositiveCount

type LabelledAnalyses = list[tuple[dict[str, str], Analysis]]


def analyze_directory(tested: ModelUnderTest, directory: Path | None) -> LabelledAnalyses:
    """Return each row of ``index.csv`` in `directory`, which has a path and a label, with its analysis."""
    if directory is None:
        return []
    rows = read_table(directory / "index.csv", ("path", "label")).rows.values()
    return [(row, tested.ensemble.analyze(read_volume(directory / row["path"]))) for row in rows]


def evaluate_by_scanner(tested: ModelUnderTest, external: LabelledAnalyses) -> dict[str, ExternalDetection]:
    """Return, by scanner, the detection of the label "amd" against any other."""
    results = {}
    for scanner in sorted({row["scanner"] for row, _ in external}):
        rows, analyses = zip(*(pair for pair in external if pair[0]["scanner"] == scanner), strict=True)
        bootstrap, diseased = Bootstrap(np.arange(len(rows))), np.array([row["label"].lower() == "amd" for row in rows])
        probabilities = tested.predict_probabilities(analyses, tested.default_settings)
        results[scanner] = ExternalDetection(
            **evaluate_detection(diseased, probabilities, tested.select_stages(probabilities), bootstrap),
            excluded=bootstrap.estimate_fraction(np.array([analysis.excluded[0] for analysis in analyses])),
        )
    return results


def count_lesions(external: LabelledAnalyses, diabetic: LabelledAnalyses) -> dict[str, PositiveCount]:
    """Compare the findings with the ``atrophy`` and ``fluid`` columns of `external`, and the labels of `diabetic`."""
    atrophic, intact = _filter_rows(external, "atrophy", "yes", "with scar"), _filter_rows(external, "atrophy", "no")
    dry_atrophic = [analysis for row, analysis in external if row["atrophy"] == "yes" and row["fluid"] != "yes"]
    no_oedema = _filter_rows(diabetic, "label", "no_oedema")
    checks: dict[str, tuple[list[Analysis], Callable[[Analysis], bool]]] = {
        "Atrophy is segmented": (atrophic, _has_segmented_atrophy),
        "Atrophy is segmented where there is none": (intact, _has_segmented_atrophy),
        "Atrophy is among the findings": (atrophic, _has_atrophy_finding),
        "Atrophy is among the findings where there is none": (intact, _has_atrophy_finding),
        "Dry atrophy is called neovascular": (dry_atrophic, _is_called_neovascular),
        "AMD with fluid is called neovascular": (_filter_rows(external, "fluid", "yes"), _is_called_neovascular),
        "Diabetes without oedema is No AMD": (no_oedema, _has_lowest_stage),
        "Diabetes without oedema is flagged as another disease": (no_oedema, _has_disease_flag),
        "Diabetic oedema is flagged as another disease": (_filter_rows(diabetic, "label", "oedema"), _has_disease_flag),
        "Poor signal is excluded or doubtful": (_filter_rows(diabetic, "label", "poor_signal"), _has_poor_quality),
    }
    return {
        name: PositiveCount(hits=sum(map(predicate, analyses)), total=len(analyses))
        for name, (analyses, predicate) in checks.items()
        if analyses
    }


def _filter_rows(labelled: LabelledAnalyses, column: str, *values: str) -> list[Analysis]:
    return [analysis for row, analysis in labelled if row[column].lower() in values]


def _has_segmented_atrophy(analysis: Analysis) -> bool:
    return bool(analysis.survey.atrophy_mask.any())


def _has_atrophy_finding(analysis: Analysis) -> bool:
    return Finding.ATROPHY in analysis.findings


def _is_called_neovascular(analysis: Analysis) -> bool:
    return is_neovascular(analysis.staging)


def _has_lowest_stage(analysis: Analysis) -> bool:
    return analysis.ubix is not None and analysis.ubix.stage == 0


def _has_disease_flag(analysis: Analysis) -> bool:
    return analysis.triage.has_flag(Flag.OTHER_DISEASE) or analysis.triage.has_flag(Flag.UNEXPLAINED)


def _has_poor_quality(analysis: Analysis) -> bool:
    return bool(analysis.excluded[0]) or analysis.triage.has_flag(Flag.DOUBTFUL_QUALITY)
