"""Heidelberg XML exports."""

from datetime import time

import numpy as np
import pytest

from tests import writers
from ubix_engine import ReadError, Spacing, list_series, read_volume
from ubix_engine.io.formats.images import UNEVENLY_NUMBERED_NOTE
from ubix_engine.scan.volume import Patient, Pattern


def replace_text(path, old, new):
    assert old in path.read_text("utf-8")
    path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")


def test_xml_tolerates_letter_case_decimal_commas_and_unrelated_files(tmp_path, tiny_pixels):
    directory = writers.write_heyex_xml(tmp_path, tiny_pixels, name="Müller")
    replace_text(directory / "R.xml", "0.0039", "0,0039")
    for path in list(directory.iterdir()):
        path.rename(path.with_name(path.name.swapcase()))
    (directory / "notes.xml").write_text("<notes/>")
    (directory / "._R.xml").write_text("<HEDX>")
    volume = read_volume(directory)
    assert np.array_equal(volume.pixels, tiny_pixels)
    assert (volume.patient, volume.laterality, volume.acquired) == (
        Patient("Müller, Jo", "77"),
        "OD",
        writers.ACQUISITION_DATE,
    )
    assert (volume.spacing, volume.first_at_bottom) == (Spacing(3.9, 11.7, 1500), True)
    assert volume.localizer.lines[0].tolist() == [[15, 75], [75, 75]]


def test_export_with_empty_xml_is_not_read_as_image_directory(tmp_path, tiny_pixels):
    (writers.write_heyex_xml(tmp_path, tiny_pixels) / "R.xml").write_text("")
    with pytest.raises(ReadError, match="empty"):
        read_volume(tmp_path)
    (tmp_path / "R.xml").unlink()
    assert UNEVENLY_NUMBERED_NOTE in read_volume(tmp_path).notes


def test_xml_with_invalid_eye_and_date_gives_unknown_values(tmp_path, tiny_pixels):
    replace_text(writers.write_heyex_xml(tmp_path, tiny_pixels, eye="U") / "U.xml", "2021", "0")
    assert (read_volume(tmp_path).laterality, read_volume(tmp_path).acquired) == (None, None)


def test_two_exports_in_one_directory_are_two_series(tmp_path, tiny_pixels):
    writers.write_heyex_xml(writers.write_heyex_xml(tmp_path, tiny_pixels, "R", "Ann"), tiny_pixels[::-1], "L", "Bob")
    assert [(s.info.laterality, s.info.patient.name) for s in list_series(tmp_path)] == [
        ("OS", "Bob, Jo"),
        ("OD", "Ann, Jo"),
    ]


def test_xml_image_that_is_damaged_or_outside_the_directory_is_missing(tmp_path, tiny_pixels):
    directory = writers.write_heyex_xml(tmp_path / "export", tiny_pixels)
    (directory / "RFFD.tif").rename(tmp_path / "RFFD.tif")
    replace_text(directory / "R.xml", "file:///C:\\Export\\RFFD.tif", "../RFFD.tif")
    (directory / "RFFB.tif").write_bytes(b"II*\0")
    assert read_volume(directory).missing == {1, 3}


def test_vertical_raster_has_no_first_at_bottom(tmp_path, tiny_pixels):
    volume = read_volume(
        writers.write_heyex_xml(tmp_path, tiny_pixels, lines=writers.create_raster_lines(5)[..., ::-1])
    )
    assert (volume.pattern, volume.first_at_bottom, volume.spacing.between) == (Pattern.RASTER, None, 1500)


def test_xml_structure_quality_time_and_thickness_are_read(tmp_path, tiny_pixels):
    path = writers.write_heyex_xml(tmp_path, tiny_pixels) / "R.xml"
    zones = "".join(
        f"<Zone><Name>{name}</Name><AvgThickness>{mm}</AvgThickness></Zone>"
        for name, mm in (("C0", "0,281"), ("N1", 0.35), ("I2", 0.29), ("T2", ""))
    )
    grid = (
        "<ThicknessGrid><Diameter1>1.00</Diameter1><Diameter2>3.00</Diameter2><Diameter3>6.00</Diameter3>"
        f"<CenterPos><Coord><X>45</X><Y>60</Y></Coord></CenterPos>{zones}</ThicknessGrid>"
    )
    time_element = (
        "<AcquisitionTime><Time><Hour>6</Hour><Minute>45</Minute><Second>59.4</Second></Time></AcquisitionTime>"
    )
    replace_text(path, "<Series>", f"<Series>{grid}")
    replace_text(path, "<ID>1</ID>", f"<ID>1</ID>{time_element}")
    replace_text(path, "<Width>", "<ImageQuality>22</ImageQuality><Width>")
    volume = read_volume(path)
    assert volume.vendor_thickness.sectors_um == {"centre": 281, "inner_nasal": 350, "outer_inferior": 290}
    assert volume.vendor_thickness.centre == pytest.approx((1, 15.5))
    assert (volume.quality, volume.acquired_time, len(volume.files)) == ((22,) * 5, time(6, 45, 59), 7)
    replace_text(path, "<Diameter2>3.00", "<Diameter2>2.22")
    replace_text(path, "<Series>", "<Series><ExaminedStructure>Optic Nerve Head</ExaminedStructure>")
    assert (read_volume(path).vendor_thickness, read_volume(path).pattern) == (None, Pattern.DISC)


@pytest.mark.parametrize(
    ("declared", "codec", "name"),
    [
        ("Shift_JIS", "cp932", "髙橋"),
        ("GBK", "gbk", "王"),
        ("ISO-8859-1", "latin-1", "Müller"),
        ("UTF-16", "utf-16", "王"),
    ],
)
def test_xml_is_read_in_its_declared_encoding(tmp_path, tiny_pixels, declared, codec, name):
    path = writers.write_heyex_xml(tmp_path, tiny_pixels, name=name) / "R.xml"
    path.write_text(f'<?xml version="1.0" encoding="{declared}"?>{path.read_text("utf-8")}', codec)
    assert read_volume(tmp_path).patient.name == f"{name}, Jo"
