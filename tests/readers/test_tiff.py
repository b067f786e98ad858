"""Plain, ImageJ and OME TIFF stacks."""

import numpy as np
import pytest
import tifffile

from tests import writers
from ubix_engine import Spacing, list_series, read_volume, walk
from ubix_engine.errors import TruncatedFileError

RETINA, OTHER_RETINA = writers.create_retina(), writers.create_retina(seed=1)


def write_tiff(path, pixels, **options):
    tifffile.imwrite(path, pixels, **options)
    return path


@pytest.mark.parametrize(("unit", "scale"), [("micron", 1), ("um", 1), ("mm", 1e-3)])
def test_imagej_voxel_size_is_read(tmp_path, unit, scale):
    metadata = {"axes": "ZYX", "unit": unit, "spacing": 480 * scale}
    path = write_tiff(
        tmp_path / "a.tif", RETINA, imagej=True, resolution=(1 / 31.3 / scale, 1 / 12.1 / scale), metadata=metadata
    )
    assert read_volume(path).spacing == Spacing(12.1, 31.3, 480)


def test_ome_voxel_size_is_read(tmp_path):
    sizes = {"PhysicalSizeX": 31.3, "PhysicalSizeY": 12.1, "PhysicalSizeZ": 0.48, "PhysicalSizeZUnit": "mm"}
    volume = read_volume(
        write_tiff(tmp_path / "a.ome.tif", RETINA, compression="lzw", metadata={"axes": "ZYX", **sizes})
    )
    assert (volume.spacing, np.array_equal(volume.pixels, RETINA)) == (Spacing(12.1, 31.3, 480), True)


@pytest.mark.parametrize("options", [{}, {"imagej": True}])
def test_print_resolution_is_not_a_voxel_size(tmp_path, options):
    assert read_volume(write_tiff(tmp_path / "a.tif", RETINA, resolution=(2540, 2540), **options)).spacing == Spacing()


@pytest.mark.parametrize("kind", ["imagej", "ome", "shaped"])
@pytest.mark.parametrize(("axes", "label"), [("TZYX", "time point 2"), ("ZCYX", "channel 2")])
def test_hyperstack_is_split_into_series(tmp_path, kind, axes, label):
    both = np.stack([RETINA, OTHER_RETINA], axis=0 if axes[0] == "T" else 1)
    path = write_tiff(tmp_path / "a.tif", both, photometric="minisblack", metadata={"axes": axes}, **{kind: True})
    one, other = (series.load() for series in list_series(path))
    assert (np.array_equal(one.pixels, RETINA), np.array_equal(other.pixels, OTHER_RETINA), other.label) == (
        True,
        True,
        label,
    )


def test_label_channel_is_skipped(tmp_path):
    both = np.stack([RETINA, (RETINA > 200).astype(np.uint8)], axis=1)
    assert np.array_equal(read_volume(write_tiff(tmp_path / "a.tif", both, imagej=True)).pixels, RETINA)


@pytest.mark.parametrize("options", [{"imagej": True}, {"imagej": True, "byteorder": ">"}, {}])
def test_single_ifd_stack_is_read_completely_or_refused(tmp_path, options):
    path = write_tiff(tmp_path / "a.tif", RETINA.astype("u2"), truncate=True, **options)
    assert np.array_equal(read_volume(tmp_path).pixels, RETINA)
    (tmp_path / "b.tif").write_bytes(path.read_bytes())
    assert [series.bscan_count for series in walk(tmp_path)] == [12, 12]
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(TruncatedFileError):
        read_volume(path)


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}, {}])
def test_truncated_stack_is_refused(tmp_path, options):
    path = write_tiff(tmp_path / "a.tif", RETINA, **options)
    path.write_bytes(path.read_bytes()[: RETINA.size // 2])
    with pytest.raises(TruncatedFileError):
        read_volume(path)


def test_pages_are_grouped_by_size_even_if_appended_separately(tmp_path):
    path = writers.write_tiff(tmp_path / "a.tif", [writers.create_fundus(), *RETINA, *OTHER_RETINA[:, :, :150]])
    assert [series.load().pixels.shape for series in list_series(path)] == [RETINA.shape, (12, 160, 150)]
    for bscan in RETINA:
        write_tiff(tmp_path / "b.tif", bscan, append=True)
    assert np.array_equal(read_volume(tmp_path / "b.tif").pixels, RETINA)


def test_rgb_and_min_is_white_pages_are_converted(tmp_path):
    assert np.array_equal(read_volume(write_tiff(tmp_path / "a.tif", np.stack([RETINA] * 3, -1))).pixels, RETINA)
    assert np.array_equal(
        read_volume(write_tiff(tmp_path / "a.tif", 255 - RETINA, photometric="miniswhite")).pixels, RETINA
    )


@pytest.mark.parametrize("count", [3, 4])
def test_bscans_saved_as_color_planes_are_read(tmp_path, count):
    path = write_tiff(tmp_path / "a.tif", RETINA[:count], photometric="rgb", planarconfig="separate")
    assert np.array_equal(read_volume(path).pixels, RETINA[:count])
