"""Heidelberg's .vol and .e2e files."""

from datetime import date, time

import numpy as np
import pytest

from tests import writers
from ubix_engine import list_series, read_volume
from ubix_engine.scan.volume import Patient, Pattern


def test_radial_pattern_is_detected_from_coordinates(tmp_path, tiny_pixels):
    paths = (
        writers.write_heyex_xml(tmp_path / "xml", tiny_pixels, lines=writers.create_radial_lines(5)),
        writers.write_heyex_vol(tmp_path / "a.vol", tiny_pixels, lines=writers.create_radial_lines(5)),
        writers.write_e2e(
            tmp_path / "a.e2e", writers.create_e2e_series((1, 1, 1), tiny_pixels, lines=writers.create_radial_lines(5))
        ),
    )
    assert {read_volume(path).pattern for path in paths} == {Pattern.RADIAL}


def test_vol_metadata_and_empty_pixel_marker_are_read(tmp_path, tiny_pixels):
    path = writers.write_heyex_vol(tmp_path / "a.vol", tiny_pixels, "Müller")
    path.write_bytes(path.read_bytes()[:-4] + np.finfo("<f4").max.tobytes())
    volume = read_volume(path)
    assert (volume.patient, volume.laterality, volume.acquired) == (
        Patient(None, "Müller", date(1950, 1, 1)),
        "OS",
        writers.ACQUISITION_DATE,
    )
    assert volume.pixels.flat[-1] == 0  # The largest float marks an empty pixel.
    assert np.array_equal(volume.pixels[:-1], tiny_pixels[:-1])


@pytest.mark.parametrize("prefix", [b"", b"E2EMultipleVolumeFile".ljust(64, b"\0")])
def test_e2e_series_keep_their_own_patient_eye_and_date(tmp_path, tiny_pixels, prefix):
    later = date(2023, 5, 6)
    chunks = (
        writers.create_e2e_patient(1, "Doe")
        + writers.create_e2e_series((1, 1, 1), tiny_pixels, "R")
        + writers.create_e2e_series((1, 2, 2), tiny_pixels[1:], "L", later)
    )
    chunks += (
        writers.create_e2e_series((2, 3, 3), tiny_pixels[2:], "")
        + writers.create_e2e_patient(2, "Müller")
        + writers.create_e2e_series((3, 4, 4), tiny_pixels, "L")
    )
    shuffled = [chunks[i] for i in np.random.default_rng(0).permutation(len(chunks))]
    volumes = [series.load() for series in list_series(writers.write_e2e(tmp_path / "a.e2e", shuffled, prefix))]
    assert [(v.patient.name, v.laterality, v.acquired, len(v)) for v in volumes] == [
        ("Doe, Jo", "OD", writers.ACQUISITION_DATE, 5),
        ("Doe, Jo", "OS", later, 4),
        ("Müller, Jo", None, writers.ACQUISITION_DATE, 3),
        (None, "OS", writers.ACQUISITION_DATE, 5),
    ]
    assert np.array_equal(volumes[0].pixels, tiny_pixels)
    assert volumes[0].spacing.estimated == {"between"}
    assert volumes[0].localizer.approximate


def test_e2e_absent_and_empty_bscans_are_missing(tmp_path, tiny_pixels):
    chunks = [
        (k, i, t, b"" if (i, t) == (2, 0x40000000) else c)
        for k, i, t, c in writers.create_e2e_series((1, 1, 1), tiny_pixels)
        if i != 8
    ]
    volume = read_volume(writers.write_e2e(tmp_path / "a.e2e", chunks))
    assert volume.missing == {1, 4}
    assert "Skipped 1 empty" in volume.notes[1]


@pytest.mark.parametrize(
    ("code", "pattern"), [(2, "raster"), (3, "optic disc"), (6, "anterior segment"), (13, "anterior segment")]
)
def test_e2e_structure_code_sets_the_pattern(tmp_path, tiny_pixels, code, pattern):
    volume = read_volume(
        writers.write_e2e(tmp_path / "a", writers.create_e2e_series((1, 1, 1), tiny_pixels, structure=code))
    )
    assert (volume.pattern, volume.acquired_time) == (pattern, time(11, 6, 40))


def test_vol_quality_is_read(tmp_path, tiny_pixels):
    assert read_volume(writers.write_heyex_vol(tmp_path / "a", tiny_pixels)).quality == (31.5,) * 5


@pytest.mark.parametrize(
    ("acquired_as", "series_letter", "image_letter", "expected_eye", "has_conflict"),
    [
        ("R", "L", "L", "OS", True),
        ("L", "R", "R", "OD", True),
        ("R", "R", "R", "OD", False),
        ("", "L", "L", "OS", False),
        ("R", "\0", "\0", "OD", False),
        ("R", "L", "\0", None, True),
        ("R", "L", "R", None, True),
    ],
)
def test_e2e_corrected_eye_needs_series_and_image_chunks_to_agree(
    tmp_path, tiny_pixels, acquired_as, series_letter, image_letter, expected_eye, has_conflict
):
    key = (1, 1, 1)
    chunks = writers.create_e2e_series(key, tiny_pixels, acquired_as)
    chunks += [(key, -1, 3, bytes(4) + series_letter.encode() + bytes(91))]
    chunks += [(key, slice_id, 5, bytes(2) + image_letter.encode() + bytes(56)) for slice_id in (0, 2)]
    volume = read_volume(writers.write_e2e(tmp_path / "a.e2e", chunks))
    assert (volume.laterality, any("conflict" in note for note in volume.notes)) == (expected_eye, has_conflict)
