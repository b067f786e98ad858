"""Classification of read errors, size limits, and release of files."""

import gzip
import struct
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import SimpleITK
import tifffile
from pydicom import uid

from tests import writers
from tests.readers.test_all_formats import WRITERS
from ubix_engine import ReadError, list_series, read_volume, walk
from ubix_engine.errors import DamagedFileError, NoScanError, TruncatedFileError
from ubix_engine.io.error_translation import InternalReadError


@pytest.mark.parametrize(
    ("error", "message"), [(MemoryError(), "not enough free memory"), (KeyError("Doe"), "itself failed.*KeyError")]
)
@pytest.mark.parametrize(
    "function",
    ["formats.heidelberg.vol.convert_reflectance", "formats.heidelberg.vol.measure_lines", "stacking.convert_to_uint8"],
)
def test_internal_error_is_not_reported_as_damage(tmp_path, tiny_pixels, monkeypatch, function, error, message):
    def raise_error(*_):
        raise error

    writers.write_heyex_vol(tmp_path / "a.vol", tiny_pixels)
    monkeypatch.setattr(f"ubix_engine.io.{function}", raise_error)
    with pytest.raises(InternalReadError, match=message) as caught:
        next(walk(tmp_path)).load()
    assert "damaged" not in str(caught.value)
    assert "Doe" not in str(caught.value)


@pytest.mark.parametrize(("name", "pixels"), [("a.hdr", "a.img"), ("a.mhd", "a.raw"), ("a.nhdr", "a.raw")])
@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_truncated_or_absent_pixel_file_is_refused(tmp_path, tiny_pixels, name, pixels, dtype):
    path, pixels = writers.write_itk(tmp_path / name, tiny_pixels.astype(dtype)), tmp_path / pixels
    for source in (path, pixels, tmp_path):
        assert read_volume(source).files == (path, pixels)
    pixels.write_bytes(pixels.read_bytes()[:-100])
    with pytest.raises(DamagedFileError):
        read_volume(path)
    pixels.unlink()
    with pytest.raises(ReadError, match="not in its directory"):
        read_volume(path)


@pytest.mark.parametrize(
    "header",
    [
        "NDims = 3\nBinaryData = False\nDimSize = 32 24 5\nElementType = MET_DOUBLE\nElementDataFile = LOCAL\n",
        "NRRD0004\ntype: double\ndimension: 3\nsizes: 32 24 5\nencoding: ascii\n\n",
    ],
    ids=["MetaImage", "NRRD"],
)
def test_text_values_shorter_than_their_type_are_not_truncated(tmp_path, tiny_pixels, header):
    path = tmp_path / ("a.nrrd" if header.startswith("NRRD") else "a.mha")
    path.write_text(header + " ".join(map(str, tiny_pixels.ravel())) + "\n", newline="")
    assert read_volume(path).pixels.shape == tiny_pixels.shape


def test_small_file_that_declares_gigabytes_is_not_decoded(tmp_path, tiny_pixels, monkeypatch):
    header = bytearray(writers.write_itk(tmp_path / "a.nii", tiny_pixels).read_bytes()[:352])
    struct.pack_into("<3h", header, 42, 2000, 1000, 1000)
    wrong_length = gzip.compress(header)[:-4] + struct.pack("<I", 352 + 2 * 10**9)
    size = "NDims = 3\nDimSize = 2000 1000 1000\nElementType = MET_UCHAR\n"
    files = {
        "a.nii.gz": gzip.compress(header),
        "b.nii.gz": wrong_length,
        "a.nii": header,
        "a.mha": f"{size}CompressedData = True\nElementDataFile = LOCAL\n".encode(),
        "a.nrrd": b"NRRD0004\ntype: uchar\ndimension: 3\nsizes: 2000 1000 1000\nencoding: gzip\n\n"
        + gzip.compress(b"1"),
        "a.npy": writers.write_npy(tmp_path / "a.npy", tiny_pixels)
        .read_bytes()
        .replace(b"(5, 24, 32), }      ", b"(2000, 1000, 1000)} "),
    }
    monkeypatch.setattr(SimpleITK.ImageFileReader, "Execute", pytest.fail)
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(DamagedFileError):
            list_series(tmp_path / name)


def test_scan_with_thousands_of_missing_bscans_is_truncated(tmp_path, tiny_pixels):
    path = writers.write_heyex_xml(tmp_path, tiny_pixels) / "R.xml"
    path.write_text(path.read_text("utf-8").replace("<NumImages>6", "<NumImages>8000"), "utf-8")
    with pytest.raises(TruncatedFileError, match="7999"):
        read_volume(path)


def test_pickled_array_is_not_loaded(tmp_path):
    with pytest.raises(NoScanError):
        read_volume(writers.write_npy(tmp_path / "a.npy", np.full((20, 20), None)))


def test_central_bscan_is_previewed_only_for_compressed_frames(tmp_path, tiny_pixels):
    for path in (
        writers.write_dicom(tmp_path / "a", tiny_pixels, uid.JPEG2000Lossless),
        writers.write_topcon(tmp_path / "b", tiny_pixels),
    ):
        series = list_series(path)[0]
        assert np.array_equal(series.decode_central_bscan(), tiny_pixels[2])
        path.unlink()
        assert series.decode_central_bscan() is None
    assert list_series(writers.write_dicom(tmp_path / "a", tiny_pixels))[0].decode_central_bscan() is None


def test_compressed_nifti_ignores_uncompressed_file_of_the_same_name(tmp_path, tiny_pixels):
    writers.write_itk(tmp_path / "a.nii", tiny_pixels[::-1].copy())
    assert np.array_equal(read_volume(writers.write_itk(tmp_path / "a.nii.gz", tiny_pixels)).pixels, tiny_pixels)


@pytest.mark.parametrize(
    ("tag", "offset", "value", "truncate"),
    [
        ("StripOffsets", 2, b"\2\0", True),
        ("StripByteCounts", 8, b"\xff\xff\xff\x7f", False),
        ("ImageWidth", 2, b"\2\0", False),
    ],
    ids=["an offset as text", "a strip of 2 GB", "a width as text"],
)
def test_invalid_tiff_tag_raises_damaged_file_error(tmp_path, tiny_pixels, tag, offset, value, truncate):
    tifffile.imwrite(path := tmp_path / "a.tif", tiny_pixels, imagej=True, truncate=truncate)
    content = bytearray(path.read_bytes())
    with tifffile.TiffFile(path) as tiff:
        for start in [page.tags[tag].offset + offset for page in tiff.pages]:
            content[start : start + len(value)] = value
    path.write_bytes(content)
    with pytest.raises(DamagedFileError):
        read_volume(path)


def test_oversized_dicom_attribute_is_not_allocated(tmp_path, tiny_pixels):
    path = writers.write_dicom(tmp_path / "a", tiny_pixels)
    path.write_bytes(path.read_bytes().replace(b"OB\0\0\2\0\0\0", b"OB\0\0\xff\xff\xff\x7f"))
    tracemalloc.start()
    with pytest.raises(DamagedFileError):
        read_volume(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**28


@pytest.mark.skipif(sys.platform != "linux", reason="it lists the open files through /proc")
@pytest.mark.parametrize("name", ["a.npy", "a.tif", "a.nii.gz", "a.dcm", "a.mat", "a.zip"])
@pytest.mark.parametrize("is_damaged", [False, True])
def test_no_file_stays_open_or_mapped(tmp_path, name, is_damaged):
    """Windows cannot move or delete such a file. The raised error is kept, as a caller that displays it would."""
    pixels, directory = writers.create_retina(5), tmp_path / "source"
    directory.mkdir()
    if name == "a.zip":
        path = writers.write_zip(directory / name, writers.write_images(tmp_path / "images", pixels[:1]))
    else:
        path = WRITERS[name](directory / name, pixels)
    if is_damaged:
        content = path.read_bytes()
        path.write_bytes(content[:200] + bytes(4000) + content[4200:] if name == "a.zip" else content[:-9000])
    results = []
    try:
        results += [(series.load(), series.sample and series.sample()) for series in list_series(path)]
    except ReadError as error:
        results.append(error)
    assert isinstance(results[0], ReadError) == is_damaged
    assert path not in [descriptor.resolve() for descriptor in Path("/proc/self/fd").iterdir()]
    assert str(path) not in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize("name", ["a.nrrd", "a.mha", "a.nii"])
@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_file_that_lacks_one_byte_is_refused_and_closed(tmp_path, tiny_pixels, name, dtype):
    path = writers.write_itk(tmp_path / name, tiny_pixels.astype(dtype))
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(TruncatedFileError):
        read_volume(path)
    path.unlink()  # raises on Windows if the file is open
