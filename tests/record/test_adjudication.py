import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from tests.record.conftest import (
    STAGES,
    add_analyzed_scan,
    flush_and_refresh,
    save_grade,
    save_grades,
)
from ubix_viewer.cli.main import main
from ubix_viewer.records.adjudication import GradingComparison
from ubix_viewer.records.gradings import (
    Grader,
    GraderFindings,
    Grading,
)
from ubix_viewer.services.reading_centre import Dispute, ReadingCentreService

START_TIME = datetime(2026, 1, 1, tzinfo=UTC)


def save_findings(records, history, grader_name, **findings):
    records.select_grader(grader_name)
    return flush_and_refresh(records, records.update_grading(history, findings=GraderFindings(**findings)))


def test_a_disagreement_is_listed_until_a_third_grader_adjudicates(records):
    centre = ReadingCentreService(records)
    save_grades(records, add_analyzed_scan(records, 0), Ann="Mild", Ben="Mild")
    save_grades(records, add_analyzed_scan(records, 1), Ann="Late")
    history = save_grades(records, add_analyzed_scan(records, 2), Ann="Mild", Ben="Late")
    history = save_grade(records, history, "Late")
    assert not history.get_grading(records.grader).is_adjudication
    assert centre.list_disputes() == [Dispute(history.scan.id, ("grade",))]
    records.set_grader(Grader("Cy", blinded=True))
    assert (centre.list_disputes(), centre.compute_agreements()) == ([Dispute(history.scan.id, ())], [])
    history = save_grade(records, history, "Mild")
    assert (centre.list_disputes(), history.final_grading.grader) == ([], "Cy")
    save_grade(records, history, "")
    assert centre.list_disputes() == [Dispute(history.scan.id, ())]


@pytest.mark.parametrize("revised_grade", ["Mild", ""])
def test_matching_or_withdrawing_after_seeing_the_other_grade_keeps_the_dispute(records, revised_grade):
    centre = ReadingCentreService(records)
    history = save_grades(records, add_analyzed_scan(records), Ann="Mild", Ben="Late")
    records.disclose(history)
    history = save_grade(records, history, revised_grade)
    assert centre.list_disputes() == [Dispute(history.scan.id, ("grade",))]
    assert [grading.grade for grading in records.disclose(history).masked_gradings] == ["Mild", "Late"]
    assert centre.compute_agreements()[0].agreed == 0


def test_a_grade_can_be_corrected_or_withdrawn_before_another_grade_is_seen(records):
    centre, history = ReadingCentreService(records), add_analyzed_scan(records)
    records.disclose(history)
    history = save_grades(records, save_grades(records, save_grade(records, history, "None"), Ann="Mild"), Ben="Mild")
    assert (centre.list_disputes(), centre.compute_agreements()[0].agreed) == ([], 1)
    save_grades(records, save_grades(records, history, Cy="Late"), Cy="")
    assert centre.list_disputes() == []


def test_a_first_grade_given_after_seeing_the_other_is_counted_as_unmasked(records):
    history = save_grade(records, add_analyzed_scan(records), "Mild")
    records.select_grader("Ben")
    records.disclose(history)
    save_grade(records, save_grade(records, history, "Late"), "Mild")
    [between_graders, *_] = ReadingCentreService(records).compute_agreements()
    assert (between_graders.count, between_graders.agreed, between_graders.unmasked_count) == (1, 0, 1)


def test_a_disputed_finding_is_listed_until_the_adjudicator_assesses_it(records, capsys):
    centre = ReadingCentreService(records)
    history = save_grades(records, add_analyzed_scan(records), Ann="Late", Ben="Late")
    history = save_findings(records, history, "Ann", subretinal_fluid=True, atrophy=False, active=True)
    history = save_findings(records, history, "Ben", subretinal_fluid=False, atrophy=False)
    records.disclose(history)
    history = save_findings(records, history, "Ben", subretinal_fluid=True, atrophy=False)
    assert main(["record", "disagreements", "--json", "--reader", "Ann"]) == 0
    assert json.loads(capsys.readouterr().out)["findings"] == {"subretinal_fluid": {"Ann": True, "Ben": False}}
    findings = {
        agreement.field: agreement.agreed
        for agreement in centre.compute_agreements(include_findings=True)
        if not agreement.scale
    }
    assert findings == {"subretinal_fluid": 0, "atrophy": 1}

    history = save_grades(records, history, Cy="Late")
    assert centre.list_disputes() == [Dispute(history.scan.id, ("subretinal_fluid",))]
    history = save_findings(records, history, "Cy", subretinal_fluid=False)
    assert centre.list_disputes() == []
    consensus = GradingComparison.from_versions(history.versions).find_consensus_findings()
    assert consensus == GraderFindings(subretinal_fluid=False, atrophy=False)


@pytest.mark.parametrize(
    ("delay_seconds", "saw_findings", "expected"),
    [(0.3, ("atrophy",), False), (60, ("atrophy",), True), (60, (), False), (0.3, None, True)],
    ids=["double click", "change after exposure", "change before exposure", "format 2"],
)
def test_masked_finding_when_present_is_changed_to_absent(delay_seconds, saw_findings, expected):
    first = Grading(grade="Mild", saved_at=START_TIME, saw_findings=saw_findings, findings=GraderFindings(atrophy=True))
    second = replace(
        first, saved_at=START_TIME + timedelta(seconds=delay_seconds), findings=GraderFindings(atrophy=False)
    )
    [masked] = GradingComparison.from_versions([first, second]).masked_gradings
    assert masked.findings.atrophy is expected


@pytest.mark.parametrize("options", [[], ["--blind"]])
def test_agreement_compares_masked_grades_between_graders_and_with_the_model(records, capsys, options):
    for seed, (ann, ben) in enumerate([("None", "None"), ("Mild", "Late"), ("Late", "Late"), ("Mild", "Cannot grade")]):
        history = add_analyzed_scan(records, seed, stage_index=STAGES.index(ann))
        history = save_grades(records, history, Ann=ann, Ben=ben)
    records.disclose(history)
    save_grade(records, history, "Mild")
    assert main(["record", "agreement", "--json", *options]) == 0
    graders, ann_with_model, *others = map(json.loads, capsys.readouterr().out.splitlines())
    assert (graders["first"], graders["second"], graders["labels"]) == ("Ann", "Ben", [*STAGES, "Cannot grade"])
    assert graders["matrix"] == [[1, 0, 0, 0], [0, 0, 1, 1], [0, 0, 1, 0], [0, 0, 0, 0]]
    assert (graders["count"], graders["agreed"], graders["staged"], graders["kappa"]) == (4, 2, 3, pytest.approx(0.8))
    assert (ann_with_model["second"], ann_with_model["kappa"]) == ("Model m", 1)
    assert [agreement["first"] for agreement in others] == (["Ben"] if options else ["Ben", "Settled grade"])
