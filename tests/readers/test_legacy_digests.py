"""Gradings are stored under a scan's digest. The expected digests come from running releases 0.4.0 and 0.5.0."""

import shutil

import numpy as np
import pytest
import tifffile

from tests import writers
from tests.readers.test_all_formats import WRITERS
from tests.readers.test_dicom_objects import create_palette_attributes, write_concatenation
from ubix_engine import list_series
from ubix_engine.io.demo import create_demo_series
from ubix_engine.io.legacy_digests import iterate_legacy_decodings

RETINA, OTHER_RETINA = writers.create_retina(), writers.create_retina(seed=1)
SPACING = (0.0313, 0.0121, 0.48)
UNCHANGED_FILES = WRITERS | {
    "xml": writers.write_heyex_xml,
    "png": writers.write_images,
    "color": lambda path, pixels: writers.write_images(
        path, np.stack([pixels, pixels, pixels + np.uint8(9)], -1), "{}.bmp"
    ),
    "192x12.img": lambda path, _: writers.write_zeiss(path, writers.create_retina(rows=1024)),
    "a.oct": writers.write_optovue,
}
del UNCHANGED_FILES["jpeg.dcm"]  # A lossy encoder's output can change.
DIGESTS = dict.fromkeys(UNCHANGED_FILES, "09af41a27adb") | {
    "a.nii.gz": "96c6ddeff34e",
    "12-bit.dcm": "96c6ddeff34e",
    "0-100.dcm": "290ed0574ce4",
    "lossless.dcm": "96c6ddeff34e",
    "a.fds": "96c6ddeff34e",
    "a.mha": "96c6ddeff34e",
    "a.tif": "96c6ddeff34e",
    "color": "e44ae4220e09",
    "192x12.img": "b2aacf30da9e",
    "a.oct": "96c6ddeff34e",
}


def write_hyperstack(path, **options):
    tifffile.imwrite(path, np.stack([RETINA, OTHER_RETINA]), imagej=True, metadata={"axes": "TZYX"}, **options)
    return path


# How to write each file that 0.4.0 decoded differently, and the current index of its B-scan 1 in the last series.
V0_4_FILES = {
    "axes.nii": (lambda path: writers.write_itk(path, RETINA.T.copy()), None),
    "dcm2niix.nii": (lambda path: writers.write_itk(path, RETINA[:, ::-1].copy(), SPACING, (1, -1, 1)), 1),
    "dense.mha": (lambda path: writers.write_itk(path, RETINA, (0.0313, 0.0121, 0.005)), None),
    "channels.nii": (lambda path: writers.write_itk(path, np.stack([RETINA[0]] * 3, -1)), None),
    "inverted": (lambda path: writers.write_images(path, 255 - RETINA), 1),
    "inverted xml": (lambda path: writers.write_heyex_xml(path, 255 - RETINA), 1),
    "composite": (
        lambda path: writers.write_images(
            path, np.concatenate([np.stack([writers.create_fundus()] * 12), RETINA], axis=2)
        ),
        1,
    ),
    "two eyes": (
        lambda path: writers.write_images(
            writers.write_images(path, RETINA, "OD_{}_0.png"), OTHER_RETINA, "OS_{}_0.png"
        ),
        None,
    ),
    "hyperstack.tif": (write_hyperstack, None),
    "one directory.tif": (lambda path: write_hyperstack(path, truncate=True), None),
    "parts": (lambda path: write_concatenation(path, (2, 3)).parent, 5),
    "palette": (lambda path: writers.write_dicom(path, RETINA ^ 0x55, **create_palette_attributes()), 1),
    "in stack": (
        lambda path: writers.write_dicom(
            path, RETINA, PerFrameFunctionalGroupsSequence=writers.create_stack_groups(range(12, 0, -1))
        ),
        10,
    ),
}
V0_4_DIGESTS = {
    "axes.nii": "f7a2711fd247",
    "dcm2niix.nii": "1cd69b599033",
    "dense.mha": "2634c6113970",
    "channels.nii": "d7c5bcc78035",
    "inverted": "eb89ba8daa9d",
    "inverted xml": "eb89ba8daa9d",
    "composite": "41bec7750e23",
    "two eyes": "983735ddac36",
    "hyperstack.tif": "983735ddac36",
    "one directory.tif": "565cede08cbf",
    "parts": "93de5e6c41f8",
    "palette": "e68d517e306c",
    "in stack": "09af41a27adb",
}


UNEVEN_LINES = writers.create_raster_lines(17)[[0, 2, 4, 6, 7, 8, 9, 10, 11, 12, 14, 16]]


def write_duplicate_instance(directory):
    shutil.copyfile(writers.write_spectralis_dicom(directory / "a.dcm", RETINA), directory / "a (1).dcm")
    return directory / "a.dcm"


def write_duplicate_frame(directory):
    for number, bscan in enumerate(RETINA, 1):
        writers.write_dicom(directory / f"{number}.dcm", bscan[None], InstanceNumber=number)
    shutil.copyfile(directory / "1.dcm", directory / "1 - Copy.dcm")
    return directory


def write_uneven_raster(path):
    return writers.write_dicom(
        path, RETINA, PerFrameFunctionalGroupsSequence=writers.create_frame_locations(UNEVEN_LINES)
    )


def write_damaged_e2e(path):
    content = bytearray(writers.write_e2e(path, writers.create_e2e_series((1, 1, 1), RETINA)).read_bytes())
    content[len(content) // 3] ^= 0x7F
    path.write_bytes(content)
    return path


def write_incomplete_nidek(directory):
    (writers.write_nidek(directory, RETINA).parent / "EXAMoct_c_002.bmp").unlink()
    (directory / "EXAM.bmp").unlink()
    return directory


# How to write each file that 0.5.0 decoded differently, that release's digest, and where its B-scans 1 and 12 are now.
V0_5_FILES = {
    "pad byte": (lambda path: writers.write_spectralis_dicom(path, RETINA, {1, 7}), "80ab010c4169", (1, None)),
    "duplicate instance": (write_duplicate_instance, "e6184f97f10a", (1, 0)),
    "duplicate frame": (write_duplicate_frame, "4cd387c0c5f5", (0, 11)),
    "uneven raster": (write_uneven_raster, "c5cc289d41fc", (None, 9)),
    "damaged e2e": (write_damaged_e2e, "33ebd757a0e7", (1, 12)),
    "incomplete nidek": (write_incomplete_nidek, "0aeb5cf06d3a", (2, None)),
}


def list_decodings(series, **options):
    return list(iterate_legacy_decodings(series, series.load(), **options))


@pytest.mark.parametrize("name", UNCHANGED_FILES)
def test_digest_is_stable_and_has_no_legacy_decoding(tmp_path, name):
    [series] = list_series(UNCHANGED_FILES[name](tmp_path / name, RETINA))
    assert (series.load().digest[:12], list_decodings(series)) == (DIGESTS[name], [])


@pytest.mark.parametrize("name", V0_4_FILES)
def test_digest_of_release_0_4_is_reproduced(tmp_path, name):
    write_file, expected_index = V0_4_FILES[name]
    series_list = list_series(write_file(tmp_path / name))
    decodings = [decodings[0] for decodings in map(list_decodings, series_list) if decodings]
    assert {decoding.digest[:12] for decoding in decodings} == {V0_4_DIGESTS[name]}
    assert decodings[-1].get_current_index(1) == expected_index
    assert decodings[-1].is_reoriented == name.endswith((".nii", ".mha"))
    assert decodings[-1].is_merged == (name in ("two eyes", "hyperstack.tif"))
    assert list_decodings(series_list[-1], include_v0_4=False) == []


@pytest.mark.parametrize("name", V0_5_FILES)
def test_digest_of_release_0_5_is_reproduced(tmp_path, name):
    write_file, expected_digest, expected_indices = V0_5_FILES[name]
    [series] = list_series(write_file(tmp_path / name))
    [decoding] = list_decodings(series, include_v0_4=False)
    assert (decoding.digest[:12], decoding.is_merged) == (expected_digest, False)
    assert (decoding.get_current_index(1), decoding.get_current_index(12)) == expected_indices


def test_index_is_mapped_through_a_stored_axis_correction(tmp_path):
    [series] = list_series(writers.write_itk(tmp_path / "a.nii", RETINA.T.copy()))
    assert list_decodings(series)[0].get_current_index(7, axes=(2, 1, 0)) == 7


def test_demo_has_the_digest_of_release_0_4(demo):
    [decoding] = iterate_legacy_decodings(create_demo_series(), demo)
    assert decoding.digest.startswith("a0faf9508997")
