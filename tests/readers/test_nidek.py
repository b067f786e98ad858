"""Nidek NAVIS-EX exports."""

import numpy as np
import pytest

from tests import writers
from ubix_engine import ReadError, Spacing, list_series, read_volume, walk
from ubix_engine.scan.volume import Pattern

RETINA = writers.create_retina()


def test_eye_spacing_and_localizer_are_read_and_marked_as_estimated(tmp_path):
    path = writers.write_nidek(tmp_path / "export", RETINA, eye="L")
    for source in (path, path.parent, writers.write_zip(tmp_path / "a.zip", path.parent)):
        volume = read_volume(source)
        assert np.array_equal(volume.pixels, RETINA)
        assert (volume.laterality, volume.pattern) == ("OS", Pattern.RASTER)
        assert volume.spacing == Spacing(12.1, 31.25, 375, frozenset({"axial", "lateral", "between"}))
        assert np.array_equal(volume.localizer.pixels, writers.create_fundus())
        assert np.allclose(volume.localizer.lines[0], [[30, 42.5], [130, 42.5]])
        assert volume.localizer.approximate
        assert "unverified" in volume.notes[0]


def test_letter_case_and_utf16_are_tolerated(tmp_path):
    path = writers.write_nidek(tmp_path, RETINA, eye="Right")
    path.write_text(path.read_text(), "utf-16")
    for file in list(tmp_path.iterdir()):
        file.rename(file.with_name(file.name.swapcase()))
    assert read_volume(tmp_path).laterality == "OD"


def test_two_exports_in_one_directory_keep_their_eyes(tmp_path):
    writers.write_nidek(tmp_path, RETINA, "R", name="A1")
    writers.write_nidek(tmp_path, RETINA[:6], "L", "DiscMap", name="A10")
    summary = [(series.info.laterality, series.bscan_count, series.info.pattern) for series in walk(tmp_path)]
    assert summary == [("OD", 12, Pattern.RASTER), ("OS", 6, Pattern.DISC)]


def test_absent_images_are_missing(tmp_path):
    writers.write_nidek(tmp_path, RETINA)
    for name in ("EXAMoct_c_003.bmp", "EXAMoct_c_012.bmp", "EXAM.bmp"):
        (tmp_path / name).unlink()
    volume = read_volume(tmp_path)
    assert (volume.missing, volume.localizer) == ({2, 11}, None)


def test_line_scan_is_one_bscan_and_no_image_is_an_error(tmp_path):
    path = writers.write_nidek(tmp_path, RETINA[:1], pattern="MaculaLine")
    image_path = (tmp_path / "EXAMoct_c_001.bmp").rename(tmp_path / "EXAMoct_c_xh1.bmp")
    [series] = list_series(tmp_path)
    assert (len(series.load()), series.info.pattern, series.info.spacing.between) == (1, Pattern.LINE, None)
    image_path.unlink()
    with pytest.raises(ReadError, match="not in the directory"):
        read_volume(path)
