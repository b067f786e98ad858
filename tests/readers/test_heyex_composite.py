"""HEYEX composite images with a localizer and a caption, and colour images."""

import numpy as np
import pytest
from PIL import Image, ImageDraw
from pydicom import uid

from tests import writers
from ubix_engine import read_volume
from ubix_engine.errors import NoScanError, UnsupportedFormatError
from ubix_engine.scan.volume import Pattern

RETINA = writers.create_retina()
CAPTURE = {"SOPClassUID": uid.SecondaryCaptureImageStorage, "SharedFunctionalGroupsSequence": None}


def write_secondary_captures(directory, images, modality):
    for number, image in enumerate(images, 1):
        writers.write_dicom(directory / str(number), image[None], Modality=modality, InstanceNumber=number, **CAPTURE)
    return directory


@pytest.mark.parametrize(
    "write",
    [
        writers.write_images,
        writers.write_tiff,
        lambda path, images: writers.write_dicom(path, images, **CAPTURE),
        lambda path, images: write_secondary_captures(path, images, "OP"),
    ],
    ids=["directory", "TIFF", "capture", "captures as photographs"],
)
@pytest.mark.parametrize("caption", [0, 40])
def test_composite_is_split_and_caption_is_cropped(tmp_path, write, caption):
    volume = read_volume(write(tmp_path / "export", writers.create_heyex_composites(RETINA, caption=caption)))
    assert np.array_equal(volume.pixels, RETINA)
    assert np.array_equal(volume.localizer.pixels, writers.create_fundus())
    assert (volume.pattern, volume.first_at_bottom, volume.localizer.approximate) == (Pattern.RASTER, True, True)
    assert (volume.burned_in_annotation, volume.localizer.burned_in_annotation) == (True, True)
    assert np.allclose(volume.localizer.lines, writers.create_raster_lines(12) * 160 / 9, atol=2)


@pytest.mark.parametrize("count", [1, 5])
@pytest.mark.parametrize("localizer", [True, False])
def test_caption_is_cropped_from_full_size_jpeg(tmp_path, count, localizer):
    images = writers.create_heyex_composites(writers.create_retina(count, 496, 768), caption=100, localizer=localizer)
    volume = read_volume(writers.write_images(tmp_path, images, "Doe{:03}.jpg"))
    assert volume.pixels.shape == (count, 496, 768)
    assert volume.localizer.pixels.shape == (496, 496) if localizer else volume.localizer is None


def test_inverted_bscan_next_to_color_localizer_is_read(tmp_path):
    images = writers.create_heyex_composites(255 - RETINA)
    images[:, :160, :160, 2] = 0
    assert np.array_equal(read_volume(writers.write_images(tmp_path, images)).pixels, RETINA)


def test_scan_line_identifies_radial_and_circle_patterns(tmp_path):
    assert (
        read_volume(
            writers.write_images(
                tmp_path / "a", writers.create_heyex_composites(RETINA, writers.create_radial_lines(12))
            )
        ).pattern
        is Pattern.RADIAL
    )
    image = Image.fromarray(writers.create_heyex_composites(RETINA[:1], np.zeros((1, 2, 2)) - 1)[0])
    ImageDraw.Draw(image).circle((80, 80), 35, outline=(0, 255, 0), width=2)
    image.save(tmp_path / "circle.png")
    assert read_volume(tmp_path / "circle.png").pattern is Pattern.CIRCLE


@pytest.mark.parametrize("intensity", [0, 8, 255])
def test_blank_left_half_is_not_a_localizer(tmp_path, intensity):
    cube = writers.create_retina(columns=320)
    cube[..., :160] = intensity
    assert np.array_equal(read_volume(writers.write_images(tmp_path, cube)).pixels, cube)


def test_captured_fundus_photograph_is_not_a_scan(tmp_path):
    with pytest.raises(NoScanError):
        read_volume(write_secondary_captures(tmp_path, [writers.create_fundus()], "OP"))


@pytest.mark.parametrize("black_threshold", [0, 120])
def test_false_color_bscan_is_unsupported(tmp_path, black_threshold):
    intensity = np.arange(256)
    table = np.stack([intensity, 255 - abs(2 * intensity - 255), 255 - intensity], axis=1) * (
        intensity[:, None] >= black_threshold
    )
    with pytest.raises(UnsupportedFormatError, match=r"^This is a false-colour"):
        read_volume(writers.write_images(tmp_path, table.astype(np.uint8)[RETINA]))


def test_animation_is_unsupported(tmp_path):
    first, *rest = map(Image.fromarray, RETINA)
    for name in ("a.png", "a.gif"):
        first.save(tmp_path / name, save_all=True, append_images=rest)
        with pytest.raises(UnsupportedFormatError, match="video"):
            read_volume(tmp_path / name)


def test_darker_lines_of_other_bscans_are_ignored(tmp_path):
    images = writers.create_heyex_composites(writers.create_retina(5, 496, 512), caption=100)
    box = images[:, 83:414:7, 83:414]
    box[box[..., 1] < 255] = 0, 128, 0
    volume = read_volume(writers.write_images(tmp_path, images, "{}.jpg"))
    assert (volume.pattern, volume.first_at_bottom) == (Pattern.RASTER, True)
