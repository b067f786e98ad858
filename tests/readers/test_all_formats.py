"""Properties of every format: equal pixels, a clear error for damage, and an unmodified source."""

import os
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid

from tests import writers
from ubix_engine import ReadError, Volume, list_series, read_volume
from ubix_engine.errors import DamagedFileError, SizeLimitError
from ubix_engine.io.error_translation import InternalReadError

WRITERS = {
    "a.dcm": writers.write_dicom,
    "12-bit.dcm": lambda path, pixels: writers.write_dicom(path, pixels.astype("u2") * 16, BitsStored=12, HighBit=11),
    "0-100.dcm": lambda path, pixels: writers.write_dicom(path, (pixels / 2.55).round().astype("u2")),
    "inverted.dcm": lambda path, pixels: writers.write_dicom(
        path, 255 - pixels, PhotometricInterpretation="MONOCHROME1"
    ),
    "implicit.dcm": lambda path, pixels: writers.write_dicom(path, pixels, uid.ImplicitVRLittleEndian),
    "jpeg.dcm": lambda path, pixels: writers.write_dicom(path, pixels, uid.JPEGBaseline8Bit),
    "lossless.dcm": lambda path, pixels: writers.write_dicom(path, pixels.astype("u2") * 257, uid.JPEGLosslessSV1),
    "ls.dcm": lambda path, pixels: writers.write_dicom(path, pixels, uid.JPEGLSLossless),
    "j2k.dcm": lambda path, pixels: writers.write_dicom(path, pixels, uid.JPEG2000Lossless),
    "a.vol": writers.write_heyex_vol,
    "a.e2e": lambda path, pixels: writers.write_e2e(
        path, writers.create_e2e_patient(1, "Doe") + writers.create_e2e_series((1, 1, 1), pixels)
    ),
    "a.fda": writers.write_topcon,
    "a.fds": lambda path, pixels: writers.write_topcon(path, pixels, compressed=False),
    "a.mat": writers.write_matlab,
    "a.nii": writers.write_itk,
    "a.nii.gz": lambda path, pixels: writers.write_itk(path, pixels / np.float32(255)),
    "a.mha": lambda path, pixels: writers.write_itk(path, pixels.astype("i2") * 8 - 1000),
    "a.nrrd": writers.write_itk,
    "a.npy": writers.write_npy,
    "a.tif": lambda path, pixels: writers.write_tiff(path, pixels.astype("u2") * 257),
}


@pytest.mark.parametrize("name", WRITERS)
def test_pixels_are_equal_in_every_format_and_under_any_file_name(tmp_path, name):
    cube = writers.create_retina(5)
    (directory := tmp_path / "Müller, J (OD)").mkdir()
    path = WRITERS[name](tmp_path / name, cube)
    for new_name in (name.upper(), "no suffix"):
        path = path.rename(directory / new_name)
        content = path.read_bytes()
        volume = read_volume(path)
        assert np.corrcoef(volume.pixels.ravel()[::7], cube.ravel()[::7])[0, 1] > 0.995
        assert (path.read_bytes(), os.listdir(directory)) == (content, [new_name])  # noqa: PTH208
    assert read_volume(directory).digest == volume.digest
    assert (volume.files, volume.orientation_doubt) == ((path,), None)
    assert pickle.loads(pickle.dumps(list_series(path)[0])).load().digest == volume.digest
    archive = writers.write_zip(tmp_path / "export.zip", directory)
    archived = pickle.loads(pickle.dumps(list_series(archive)[0])).load()
    assert (archived.digest, archived.files) == (volume.digest, (archive,))


@pytest.mark.parametrize("name", WRITERS)
def test_truncated_file_raises_damaged_file_error(tmp_path, name):
    path = WRITERS[name](tmp_path / name, writers.create_retina(6))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(DamagedFileError, match=r"^[^\n]*truncated[^\n]*$"):
        read_volume(path)


@pytest.mark.parametrize(
    "name", ["a.dcm", "lossless.dcm", "j2k.dcm", "a.vol", "a.e2e", "a.fda", "a.fds", "a.tif", "a.npy", "xml", "nidek"]
)
def test_mutated_file_never_causes_an_internal_error(tmp_path, tiny_pixels, name):
    if name == "xml":
        path = writers.write_heyex_xml(tmp_path, tiny_pixels) / "R.xml"
    else:
        path = (WRITERS | {"nidek": writers.write_nidek})[name](tmp_path / name, tiny_pixels)
    original = path.read_bytes()
    position = st.integers(0, 300) | st.integers(0, len(original) - 1)

    @given(st.lists(st.tuples(position, st.binary(min_size=1, max_size=4)), max_size=4), st.none() | position)
    def check_mutation(edits, end):
        content = bytearray(original)
        for start, replacement in edits:
            content[start : start + len(replacement)] = replacement
        path.write_bytes(content[:end])
        try:
            results = [series.load() for series in list_series(path)]
        except InternalReadError:
            raise
        except ReadError as error:
            results = [str(error)]
        assert all(isinstance(result, Volume) or "\n" not in result for result in results)

    check_mutation()


@pytest.mark.parametrize(("content", "message"), [(b"", "empty"), (b"Dear Sir," * 99, "not an OCT file")])
@pytest.mark.parametrize("name", ["a.dcm", "a.vol", "a.txt", "a.e2e"])
def test_empty_or_unrecognized_file_raises_read_error(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ReadError, match=message):
        read_volume(tmp_path / name)


def test_absent_path_and_empty_directory_raise_read_error(tmp_path):
    with pytest.raises(ReadError, match="no such file"):
        read_volume(tmp_path / "absent")
    with pytest.raises(ReadError, match="no OCT scan"):
        read_volume(tmp_path)


def test_oversized_header_raises_size_limit_error(tmp_path, tiny_pixels):
    vol = bytearray(writers.write_heyex_vol(tmp_path / "a.vol", tiny_pixels).read_bytes())
    vol[12:24] = np.array([5000] * 3, "<u4").tobytes()
    (tmp_path / "a.vol").write_bytes(vol)
    (tmp_path / "a.mha").write_text(
        "NDims = 3\nDimSize = 5000 5000 5000\nElementType = MET_UCHAR\nElementDataFile = LOCAL\n"
    )
    writers.write_dicom(tmp_path / "a.dcm", tiny_pixels, NumberOfFrames=2**31 - 1)
    for name in ("a.vol", "a.mha", "a.dcm"):
        with pytest.raises(SizeLimitError):
            read_volume(tmp_path / name)
