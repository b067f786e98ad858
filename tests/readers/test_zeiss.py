"""Zeiss .img files."""

from datetime import time

import numpy as np
import pytest

from tests import writers
from ubix_engine import ReadError, list_series, read_volume, walk
from ubix_engine.errors import NoScanError, TruncatedFileError
from ubix_engine.scan.volume import Pattern


def test_zeiss_metadata_is_parsed_from_file_name(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (20, 1024, 200), dtype=np.uint8)
    volume = read_volume(
        writers.write_zeiss(tmp_path / "POST1_Macular Cube 200x20_3-4-2021_9-8-0_OD_sn1_cube_z.IMG", pixels)
    )
    assert np.array_equal(volume.pixels, pixels)
    assert (volume.laterality, volume.patient.id, volume.acquired) == ("OD", "POST1", writers.ACQUISITION_DATE)
    assert volume.spacing.estimated == {"axial", "lateral", "between"}
    disc = writers.write_zeiss(tmp_path / "P_Optic Disc Cube 200x20_3-4-2021_9-8-0_OS_sn1_cube_z.img", pixels)
    assert read_volume(disc).pattern is Pattern.DISC
    assert read_volume(writers.write_zeiss(tmp_path / "POST 200x20.img", pixels)).laterality is None
    with pytest.raises(ReadError, match="512x128"):
        read_volume(writers.write_zeiss(tmp_path / "cube.img", pixels))


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("Macular Cube 100x10_3-4-2021_9-8-7_OD_sn1_cube_z", Pattern.RASTER),
        ("ONH Angiography 100x10_3-4-2021_9-8-7_OD_sn1_cube_z", Pattern.DISC),
        ("Anterior Segment Cube 100x10_3-4-2021_9-8-7_OD_sn1_cube_z", Pattern.ANTERIOR),
        ("Angiography (12mmx12mm) 100x10_3-4-2021_9-8-7_OD_sn1_FlowCube_z", Pattern.FLOW),
        ("Angiography 12x12 mm 100x10_3-4-2021_9-8-7_OD_sn1_cube_z", Pattern.RASTER),
    ],
)
def test_zeiss_pattern_comes_from_protocol_not_patient_id(tmp_path, name, pattern):
    volume = read_volume(writers.write_zeiss(tmp_path / f"FLOW_{name}.img", writers.create_retina(10, 1024, 100)))
    assert (volume.pattern, volume.acquired_time) == (pattern, time(9, 8, 7))


def create_empty_export(directory, protocol, shape, content="cube_z"):
    """Only the name and the size are needed for listing, so the file is sparse."""
    path = directory / f"P3x3_{protocol}_3-4-2021_9-8-7_OS_sn1_{content}.img"
    with path.open("wb") as file:
        file.truncate(np.prod(shape))
    return path


@pytest.mark.parametrize(
    ("protocol", "shape", "lateral", "between"),
    [
        ("Macular Cube 512x128", (128, 1024, 512), 11.719, 46.875),
        ("Angiography 3x3 mm", (245, 1024, 245), 12.245, 12.245),
        ("Angiography 8x8 mm", (350, 1024, 350), 22.857, 22.857),
        ("Angiography 4.5x4.5 mm", (350, 1024, 350), 12.857, 12.857),
        ("Angio (3mmx3mm)", (300, 1536, 300), 10, 10),
        ("Angio (12mmx12mm)", (500, 1536, 500), 24, 24),
        ("Angio (15mmx9mm) 100x10", (10, 1536, 100), None, 900),
        ("HD 21 Line", (21, 1024, 1024), None, None),
        ("HD 5 Line Raster", (5, 1024, 1024), None, None),
        ("5 Line Raster", (5, 1024, 4096), None, None),
        ("HD 1 Line 100x", (1, 1024, 1024), None, None),
    ],
)
def test_shape_and_field_size_come_from_the_protocol(tmp_path, protocol, shape, lateral, between):
    [series] = list_series(create_empty_export(tmp_path, protocol, shape))
    spacing = series.info.spacing
    assert (series.bscan_count, spacing.axial, spacing.lateral, spacing.between) == (shape[0], 1.953, lateral, between)
    assert not any(map(spacing.is_exact, ("axial", "lateral", "between")))


def test_line_raster_is_decoded(tmp_path):
    pixels = writers.create_retina(5, 1024, 1024)
    path = writers.write_zeiss(tmp_path / "P_HD 5 Line Raster_3-4-2021_9-8-7_OD_sn1_lineEnhanced.img", pixels)
    assert np.array_equal(read_volume(path).pixels, pixels)


@pytest.mark.parametrize("protocol", ["Macular Cube 512x128", "Angiography 3x3 mm"])
def test_cube_truncated_to_the_size_of_a_line_raster_is_refused(tmp_path, protocol):
    with pytest.raises(TruncatedFileError):
        list_series(create_empty_export(tmp_path, protocol, (21, 1024, 1024)))


def test_hidef_file_next_to_a_cube_is_skipped(tmp_path):
    hidef_path = create_empty_export(tmp_path, "Macular Cube 512x128", (2, 1024, 1024), "hidef")
    create_empty_export(tmp_path, "Macular Cube 512x128", (128, 1024, 512))
    assert [series.bscan_count for series in (*list_series(tmp_path), *walk(tmp_path))] == [128, 128]
    with pytest.raises(NoScanError, match="cube_z"):
        read_volume(hidef_path)
