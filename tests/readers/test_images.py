"""Directories of image files, and intensity conversion."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pydicom import uid
from scipy.io import savemat

from tests import writers
from ubix_engine import ManyScansError, Spacing, list_series, read_volume, walk
from ubix_engine.errors import UnsupportedFormatError
from ubix_engine.io.formats.images import create_skipped_image_notes


def test_images_are_in_numeric_order_without_unrelated_files(tmp_path, tiny_pixels):
    pixels = np.concatenate([tiny_pixels, tiny_pixels[::-1], tiny_pixels])
    writers.write_images(tmp_path, pixels, "Scan {}.png")
    (tmp_path / "Scan 7.png").rename(tmp_path / "SCAN 7.PNG")
    for name in ("Thumbs.db", "._Scan 1.png", "notes.txt", ".DS_Store"):
        (tmp_path / name).write_bytes(b"unrelated")
    Image.new("L", (50, 50)).save(tmp_path / "Scan 0.png")
    Image.new("L", (32, 24)).save(tmp_path / "localizer.png")
    volume = read_volume(tmp_path)
    assert np.array_equal(volume.pixels, pixels)
    assert volume.notes == create_skipped_image_notes(2)


def test_report_and_table_next_to_scan_are_skipped(tmp_path, tiny_pixels):
    writers.write_dicom(
        writers.write_images(tmp_path, tiny_pixels) / "report.dcm", tiny_pixels, SOPClassUID=uid.EncapsulatedPDFStorage
    )
    savemat(tmp_path / "grades.mat", {"grade": 1})
    assert np.array_equal(read_volume(tmp_path).pixels, tiny_pixels)
    assert len(list(walk(tmp_path))) == 1


def test_separators_previews_and_parent_logo_do_not_affect_the_scan(tmp_path, tiny_pixels):
    directory = writers.write_images(
        writers.write_images(tmp_path / "scan", tiny_pixels, "Image {}.png"), tiny_pixels[:2], "preview{}.png"
    )
    (directory / "Image 2.png").rename(directory / "image_2.png")
    Image.new("L", (99, 99)).save(tmp_path / "logo.png")
    assert np.array_equal(read_volume(tmp_path).pixels, tiny_pixels)


def test_scan_saved_in_two_formats_is_not_merged(tmp_path, tiny_pixels):
    assert [
        series.bscan_count
        for series in list_series(
            writers.write_images(writers.write_images(tmp_path, tiny_pixels), tiny_pixels, "{}.bmp")
        )
    ] == [5, 5]


def test_two_eyes_in_one_directory_are_separate_series(tmp_path, tiny_pixels):
    writers.write_images(writers.write_images(tmp_path, tiny_pixels, "OD_{}.png"), tiny_pixels[:4], "OS_{}.png")
    assert [(s.bscan_count, s.info.laterality) for s in list_series(tmp_path)] == [(5, None), (4, None)]


def test_damaged_image_is_missing_and_skipped_number_adds_a_note(tmp_path, tiny_pixels):
    writers.write_images(tmp_path, np.concatenate([tiny_pixels, tiny_pixels]))
    (tmp_path / "2.png").write_bytes(b"")
    (tmp_path / "3.png").write_bytes((tmp_path / "3.png").read_bytes()[:200])
    (tmp_path / "6.png").unlink()
    volume = read_volume(tmp_path)
    assert volume.missing == {1, 2}
    assert "skips after B-scan 5" in volume.notes[0]


def test_grayscale_saved_as_color_is_read_but_photograph_is_refused(tmp_path, tiny_pixels):
    for mode in ("RGB", "RGBA", "P"):
        Image.fromarray(tiny_pixels[0]).convert(mode).save(tmp_path / "a.png")
        assert np.array_equal(read_volume(tmp_path / "a.png").pixels, tiny_pixels[:1])
    Image.new("RGB", (300, 300), (190, 80, 30)).save(tmp_path / "fundus.jpg")
    with pytest.raises(UnsupportedFormatError, match="fundus photograph"):
        read_volume(tmp_path / "fundus.jpg")


def test_outlier_pixel_does_not_change_intensity_scale(tmp_path):
    cube = writers.create_retina(3)
    values = cube.astype(np.float32)
    values[0, 0, :3] = 1e9, np.inf, np.nan
    assert read_volume(writers.write_itk(tmp_path / "a.nrrd", values)).pixels.mean() == pytest.approx(
        cube.mean(), rel=0.15
    )


def test_itk_spacing_orders_the_axes(tmp_path, tiny_pixels):
    straight = read_volume(writers.write_itk(tmp_path / "a.mha", tiny_pixels, (0.0117, 0.0039, 0.12)))
    swapped = read_volume(writers.write_itk(tmp_path / "b.mha", tiny_pixels.transpose(2, 0, 1), (0.0039, 0.12, 0.0117)))
    assert straight.spacing == swapped.spacing == Spacing(3.9, 11.7, 120)
    assert np.array_equal(swapped.pixels, tiny_pixels)
    assert read_volume(writers.write_itk(tmp_path / "c.mhd", tiny_pixels)).spacing == Spacing()


def test_walk_lists_unreadable_files_and_parent_of_two_scans_raises(tmp_path, tiny_pixels):
    writers.write_images(tmp_path / "a" / "deep", tiny_pixels)
    assert len(read_volume(tmp_path)) == 5
    writers.write_heyex_xml(tmp_path / "b", tiny_pixels)
    with pytest.raises(ManyScansError, match="--recursive"):
        read_volume(tmp_path)
    (tmp_path / "bad.vol").write_bytes(b"HSF-OCT")
    series_list = [(Path(series.info.source), series.bscan_count) for series in walk(tmp_path)]
    assert series_list == [(tmp_path / "bad.vol", 0), (tmp_path / "a" / "deep", 5), (tmp_path / "b", 5)]
