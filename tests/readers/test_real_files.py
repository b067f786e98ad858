"""Real exports and vendor files."""

import numpy as np
import pydicom
import pytest
from PIL import Image

from tests import writers
from ubix_engine import Status, Volume, read_volume
from ubix_engine.errors import NoScanError, TruncatedFileError
from ubix_engine.io.formats.heidelberg.e2e import get_intensity_table
from ubix_engine.io.formats.heidelberg.e2e_chunks import Chunk, read_payload


@pytest.mark.parametrize(
    ("name", "eye", "lateral", "first"),
    [("healthy-a", "OD", 11.7, "6183B9D0"), ("healthy-b", "OS", 11.7, "AABE7950"), ("amd", "OS", 12.2, "FD430890")],
)
def test_heyex_export_is_read_in_scan_order(data_directory, name, eye, lateral, first):
    directory = data_directory / "volumes" / f"heyex-{name}"
    volume = read_volume(directory)
    assert (volume.pixels.shape, volume.laterality, volume.first_at_bottom) == ((49, 496, 512), eye, True)
    assert (volume.spacing.axial, volume.spacing.lateral) == (3.9, lateral)
    with Image.open(directory / f"{first}.tif") as image:
        assert np.array_equal(volume.pixels[0], image.convert("L"))
    assert (volume.fundus_axes.tolist(), volume.geometry_key) == ([[1, 0], [0, -1]], "")
    assert volume.localizer.lines.shape == (49, 2, 2)


@pytest.mark.parametrize(("name", "count"), [("optovue-lesion", 100), ("topcon-small", 98), ("spectralis-oedema", 19)])
def test_image_directory_has_no_metadata(data_directory, name, count):
    volume = read_volume(data_directory / "volumes" / name)
    assert (len(volume), volume.laterality, volume.spacing.axial, volume.acquired) == (count, None, None, None)


@pytest.mark.parametrize(
    ("name", "shape", "eye", "lateral", "gradable"),
    [
        ("spectralis-line.vol", (1, 496, 768), "OD", 11.82, True),
        ("spectralis-circle.vol", (1, 496, 768), "OD", 14.72, False),
        ("topcon-one-bscan.fda", (1, 650, 512), "OS", 11.72, True),
        ("topcon-stub.fds", (4, 3, 2), "OS", None, False),
        ("eyepy-dummy.vol", (10, 40, 50), "OD", 11.82, False),
    ],
)
def test_vendor_file_has_expected_shape_eye_and_spacing(data_directory, ensemble, name, shape, eye, lateral, gradable):
    volume = read_volume(data_directory / "formats" / name)
    assert (volume.pixels.shape, volume.laterality) == (shape, eye)
    assert volume.spacing.lateral == pytest.approx(lateral, abs=0.01)
    assert (ensemble.analyze(volume).status is not Status.NOT_GRADABLE) == gradable


@pytest.mark.parametrize(
    ("name", "error_type"),
    [("spectralis-stripped.E2E", TruncatedFileError), ("spectralis-localizer-only.dcm", NoScanError)],
)
def test_vendor_file_without_a_scan_is_refused(data_directory, name, error_type):
    with pytest.raises(error_type):
        read_volume(data_directory / "formats" / name)


def test_real_e2e_bscan_is_not_excluded(data_directory, ensemble):
    words = np.frombuffer(
        (data_directory / "formats" / "spectralis-stripped.E2E").read_bytes()[-496 * 512 * 2 :], "<u2"
    )
    assert not ensemble.analyze(Volume(get_intensity_table()[words].reshape(1, 496, 512))).excluded.any()


def test_real_lossless_jpeg_localizer_is_decoded(data_directory, tmp_path, tiny_pixels):
    source = data_directory / "formats" / "spectralis-localizer-only.dcm"
    (tmp_path / "fundus").write_bytes(source.read_bytes())
    groups = writers.create_frame_locations(writers.create_raster_lines(5), pydicom.dcmread(source).SOPInstanceUID)
    localizer = read_volume(
        writers.write_dicom(tmp_path / "oct", tiny_pixels, PerFrameFunctionalGroupsSequence=groups)
    ).localizer
    assert localizer.pixels.shape == (768, 768)
    assert localizer.pixels.std() > 10


def test_real_e2e_chunks_pass_their_checksums_unless_cut_short(data_directory):
    path = data_directory / "formats" / "spectralis-stripped.E2E"
    ranges = [(148, 27), (235, 27), (408, 507_924), (322, 26)]  # The last is what remains of the localizer.
    payloads = [read_payload(path, Chunk(offset, size, (), 0, 0, True)) for offset, size in ranges]
    assert [payload.is_intact for payload in payloads] == [True, True, True, False]
