"""Topcon and Optovue files."""

from datetime import date, time

import numpy as np
import pytest

from tests import writers
from ubix_engine import Spacing, read_volume
from ubix_engine.errors import TruncatedFileError
from ubix_engine.scan.volume import Patient, Pattern


def test_topcon_encoding_is_detected_from_chunks_not_suffix(tmp_path):
    cube = writers.create_retina(3, 48, 512)
    volume = read_volume(writers.write_topcon(tmp_path / "a.fds", cube))
    assert np.array_equal(volume.pixels, cube)
    assert (volume.patient, volume.laterality) == (Patient("Müller, Jo", "77", date(1950, 1, 1)), "OD")
    assert volume.spacing.lateral == 11.719
    assert volume.localizer.pixels[0, 0].tolist() == [200, 0, 0]
    assert read_volume(writers.write_topcon(tmp_path / "b.fda", cube, False, mode=3)).pattern is Pattern.OTHER


def test_topcon_fixation_time_and_raw_localizer_are_read(tmp_path, tiny_pixels):
    patterns = [
        read_volume(writers.write_topcon(tmp_path / "a", tiny_pixels, fixation=code)).pattern
        for code in (0, 1, 2, 3, 15)
    ]
    assert patterns == [Pattern.RASTER, Pattern.DISC, Pattern.RASTER, Pattern.RASTER, Pattern.RASTER]
    volume = read_volume(writers.write_topcon(tmp_path / "a", tiny_pixels, compressed=False))
    assert (volume.localizer.pixels[0, 0].tolist(), len(volume.localizer.lines)) == ([200, 0, 0], 5)
    assert volume.acquired_time == time(9)


def test_optovue_export_is_read(tmp_path):
    path = writers.write_optovue(tmp_path / "Retina Map.OCT", cube := writers.create_retina())
    volume = read_volume(tmp_path)
    assert np.corrcoef(volume.pixels.ravel(), cube.ravel())[0, 1] > 0.999
    assert (volume.laterality, volume.pattern, volume.spacing) == ("OS", None, Spacing())
    assert read_volume(writers.write_optovue(tmp_path / "3D Disc.OCT", cube)).pattern is Pattern.DISC
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(TruncatedFileError):
        read_volume(path)
