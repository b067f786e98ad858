"""The trend report."""

from dataclasses import replace
from datetime import date, timedelta

import pytest

from tests.report.factories import (
    CNV,
    MULLER,
    extract_pages,
    find_missing,
    find_present,
    make_eye,
    make_grading,
    make_visit,
    make_wet_eye,
)
from ubix_engine import UbixError
from ubix_viewer.export.report import TrendReport
from ubix_viewer.presentation.quantities import NOT_ASSESSABLE, SUBRETINAL_FLUID
from ubix_viewer.records.acuity import parse_acuity
from ubix_viewer.records.treatments import Treatment
from ubix_viewer.services.timeline import build_timelines

FIRST_DATE = date(2020, 1, 6)


@pytest.fixture(scope="module")
def views():
    """A wet visit graded CNV, then a dry visit, a visit with a blink, and a visit with atrophy."""
    atrophy = {index: {"atrophy": (20, 50)} for index in range(10, 15)}
    visits = (
        make_visit(make_wet_eye(), make_grading(CNV, note="Mr Müller")),
        make_visit(make_eye()),
        make_visit(make_eye(artifact=dict.fromkeys(range(15, 19), 0.9))),
        make_visit(make_eye(lesions=atrophy)),
    )
    return [visit.view for visit in visits]


def make_trend_report(views, visit_count, drug="aflibercept", **options):
    """Return the report on ``visit_count`` visits with injections, six weeks apart, that cycle through ``views``."""
    dates = [FIRST_DATE + timedelta(weeks=6 * index) for index in range(visit_count)]
    dated_views = [
        replace(view := views[index % len(views)], scan=replace(view.scan, id=f"scan-{index}", stated_date=day))
        for index, day in enumerate(dates)
    ]
    treatments = [Treatment("OS", day, drug, parse_acuity("6/12")) for day in dates]
    return TrendReport(build_timelines(dated_views, treatments)[1], dated_views[-1].scan, **options)


def test_trend_lists_visits_treatments_and_acuity(views):
    report = make_trend_report(views, 4)
    (page,) = extract_pages(report)
    fluid = SUBRETINAL_FLUID.format_measurement(report.timeline.entries[0].measurements)
    assert not find_missing(page, MULLER.name, MULLER.id, "OS (left)", "Known MNV", "2020-01-06", "2020-05-11")
    assert not find_missing(page, "aflibercept", "6 weeks", "6/12", fluid, NOT_ASSESSABLE, "GA growth", "simulation")
    assert report.suggest_file_name() == "UBIX_trend_Müller_Jo_ID-4711_2020-05-11_OS.pdf"


@pytest.mark.parametrize(("visit_count", "paper"), [(1, "a4"), (100, "letter")])
def test_trend_fits_one_page(views, visit_count, paper):
    (page,) = extract_pages(make_trend_report(views, visit_count, "a long drug name " * 9, paper=paper))
    assert str(FIRST_DATE + timedelta(weeks=6 * (visit_count - 1))) in page


def test_anonymous_trend_has_no_identifier_or_date(views):
    report = make_trend_report(views, 4, anonymous=True)
    text = f"{extract_pages(report)} {report.suggest_file_name()}"
    assert "Week 18" in text
    assert not find_present(text, "ller", "4711", "1948", "2020", "Jan", "Feb", "Mar")


def test_trend_without_a_volume_cannot_be_dicom(views):
    with pytest.raises(UbixError):
        make_trend_report(views, 1).render_dicom()
