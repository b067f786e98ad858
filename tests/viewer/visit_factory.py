"""Writes a patient's visits directly to the record, with a phantom's measurements instead of a model's."""

import io
from functools import cache

import numpy as np
from PIL import Image

from tests.phantoms import Dome, Phantom, render_bscans
from tests.viewer.conftest import DOE
from ubix_engine.io.series import DecodedScan, Series
from ubix_engine.scan.volume import ScanInfo
from ubix_viewer.records import worklist
from ubix_viewer.records.acuity import parse_acuity
from ubix_viewer.records.gradings import get_current_time
from ubix_viewer.records.model_runs import ModelRun
from ubix_viewer.records.treatments import Treatment
from ubix_viewer.services.analysis_pipeline import open_scan

STAGES = NO_AMD, INTERMEDIATE, GA, CNV = "No AMD", "Intermediate AMD", "Advanced AMD: GA", "Advanced AMD: CNV"
CENTRAL_BLINK = tuple(range(14, 35))


def record_visit(
    records,
    day,
    eye="OD",
    patient=DOE,
    *,
    scanner="Spectralis",
    radius=0,
    fluid=0,
    excluded=(),
    field=6400,
    **run_fields,
):
    """Record an analyzed scan, and return its history.

    ``radius`` is that of central atrophy, ``fluid`` the height of subretinal fluid, and ``field`` the side of the
    scanned square, all in µm. ``excluded`` are indices among 49 B-scans.
    """
    measurements, thumbnail = _measure_phantom(radius, fluid, excluded, field)
    source = f"/scans/{patient.id}-{eye}-{day}-{len(excluded)}"
    info = ScanInfo(source=source, patient=patient, acquired=day, scanner=scanner, laterality=eye)
    pixels = np.random.default_rng(list(source.encode())).integers(0, 256, (5, 24, 32), dtype=np.uint8)
    history = open_scan(Series(info, len(pixels), lambda: DecodedScan(pixels)), records).history
    stage = CNV if fluid else GA if radius else INTERMEDIATE
    defaults = {"model_fingerprint": "m", "headline": stage, "stage": stage, "measurements": measurements.to_json()}
    run = ModelRun(
        id="run", created_at=get_current_time(), scale="Test", stages=STAGES, status="ok", **defaults | run_fields
    )
    records.queue_write(lambda connection: worklist.add_result(connection, history, run, b"", thumbnail))
    assert records.write_queue.flush()
    return records.refresh_history(history)


def record_grade(records, history, grade, **values):
    history = records.update_grading(history, grade=grade, stages=STAGES, neovascular=grade == CNV, **values)
    assert records.write_queue.flush()
    return history


def record_treatment(records, history, day, drug="aflibercept", acuity="", interval_weeks=None):
    """Record a treatment of the eye that ``history`` shows."""
    treatment = Treatment(history.scan.eye, day, drug, parse_acuity(acuity) if acuity else None, interval_weeks)
    records.save_treatment(history.scan.id, treatment)
    assert records.write_queue.flush()


@cache
def _measure_phantom(radius, fluid, excluded, field):
    atrophy = (Dome(0, 0, radius),) if radius else ()
    lesions = {"drusen": (Dome(1500, 0, 600, 80),), "subretinal": (Dome(0, 0, 900, fluid),)}
    retinal_maps = Phantom(49, 128, field, field, atrophy=atrophy, ez_loss=atrophy, **lesions).create_maps(excluded)
    Image.fromarray(render_bscans(retinal_maps.anatomy)[24]).resize((160, 96)).save(jpeg := io.BytesIO(), "JPEG")
    return retinal_maps.measurements, jpeg.getvalue()
