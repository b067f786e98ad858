"""The irregularities of real DICOM exports: copies, padding, non-conforming values and burnt-in text."""

import shutil

import numpy as np
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

from tests import writers
from ubix_engine import list_series, read_volume

RETINA, OTHER_RETINA = writers.create_retina(6, 24, 32), writers.create_retina(6, 24, 32, seed=1)
PHOTOGRAPH = {"SOPClassUID": uid.OphthalmicPhotography8BitImageStorage, "Modality": "OP", "SOPInstanceUID": "1.2.9"}


def write_single_frames(directory):
    return [
        writers.write_dicom(directory / f"{n}.dcm", bscan[None], InstanceNumber=n + 1) for n, bscan in enumerate(RETINA)
    ]


def write_two_parts(directory):
    return [
        writers.write_spectralis_dicom(
            directory / f"{part}.dcm",
            pixels,
            SOPInstanceUID=f"1.9.{part}",
            InConcatenationNumber=part,
            InConcatenationTotalNumber=2,
        )
        for part, pixels in enumerate(np.split(RETINA, 2), 1)
    ]


@pytest.mark.parametrize(
    "write_files",
    [
        lambda directory: [writers.write_spectralis_dicom(directory / "a.dcm", RETINA)],
        lambda directory: [writers.write_dicom(directory / "a.dcm", RETINA)],
        write_single_frames,
        write_two_parts,
    ],
    ids=["concatenation of one", "multi-frame", "single frames", "two parts"],
)
def test_copy_of_an_instance_counts_once(tmp_path, write_files):
    paths = write_files(tmp_path)
    copy_path = shutil.copyfile(paths[-1], tmp_path / "a copy (1).dcm")
    for source in (tmp_path, paths[0], copy_path):
        volume = read_volume(source)
        assert np.array_equal(volume.pixels, RETINA)
        assert len(volume.dicom.instances) == len(volume.files) == len(paths)


def test_transcoded_and_truncated_copies_count_once(tmp_path):
    content = writers.write_spectralis_dicom(tmp_path / "long name.dcm", RETINA).read_bytes()
    writers.write_spectralis_dicom(tmp_path / "jpeg-ls.dcm", RETINA, syntax=uid.JPEGLSLossless)
    (tmp_path / "a.dcm").write_bytes(content[: len(content) // 2])
    assert np.array_equal(read_volume(tmp_path).pixels, RETINA)


def test_two_volumes_with_one_concatenation_uid_are_separate_series(tmp_path):
    writers.write_spectralis_dicom(tmp_path / "a.dcm", RETINA)
    path = writers.write_spectralis_dicom(tmp_path / "b.dcm", OTHER_RETINA, SOPInstanceUID="1.2.3.4.2")
    assert np.array_equal([series.load().pixels for series in list_series(tmp_path)], [RETINA, OTHER_RETINA])
    assert np.array_equal(read_volume(path).pixels, OTHER_RETINA)


@pytest.mark.parametrize("is_numbered", [True, False])
def test_distinct_frames_with_one_instance_uid_are_all_kept(tmp_path, is_numbered):
    for number, bscan in enumerate(RETINA, 1):
        instance_number = number if is_numbered else None
        writers.write_dicom(
            tmp_path / f"{number}.dcm", bscan[None], SOPInstanceUID="1.2", InstanceNumber=instance_number
        )
    assert np.array_equal(read_volume(tmp_path).pixels, RETINA)


@pytest.mark.parametrize("syntax", writers.ENCODERS)
@pytest.mark.parametrize("padding", [b"\x92", b"\xd9", b"\x00\x17\xff"])
def test_bytes_after_the_end_of_a_frame_are_ignored(tmp_path, syntax, padding):
    expected = read_volume(writers.write_dicom(tmp_path / "a", RETINA, syntax))
    pixel_data = encapsulate([bytes(writers.ENCODERS[syntax](bscan)) + padding for bscan in RETINA], has_bot=False)
    assert (
        read_volume(writers.write_dicom(tmp_path / "a", RETINA, syntax, PixelData=pixel_data)).digest == expected.digest
    )


@pytest.mark.parametrize(
    ("original", "replacement"),
    [
        (b"ISO_IR 100", b"ISO IR 100"),
        (b"ISO_IR 100", b"ISO_IR 192"),
        (b"ISO_IR 100", b"WINDOWS125"),
        (b"1.2.3.4\0", b"1.02.x.4"),
        (b"1.2.840.10008.1.2.1\0", b"1.2.840.10008.1.2\0\0\0"),
    ],
    ids=["misspelt character set", "wrong character set", "unknown character set", "invalid UID", "wrong syntax"],
)
def test_nonconforming_value_is_tolerated_without_a_warning(tmp_path, original, replacement):
    path = writers.write_dicom(tmp_path / "a", RETINA)
    path.write_bytes(path.read_bytes().replace(original, replacement))
    assert np.array_equal(read_volume(path).pixels, RETINA)


@pytest.mark.parametrize(("value", "expected"), [("YES", True), ("NO", False), (None, False)])
def test_burned_in_annotation_is_read_for_bscans_and_localizer(tmp_path, value, expected):
    groups = writers.create_frame_locations(writers.create_raster_lines(6))
    for bscan_value, localizer_value in ((value, "NO"), ("NO", value)):
        writers.write_dicom(tmp_path / "localizer", RETINA[:1], BurnedInAnnotation=localizer_value, **PHOTOGRAPH)
        writers.write_dicom(
            tmp_path / "a", RETINA, BurnedInAnnotation=bscan_value, PerFrameFunctionalGroupsSequence=groups
        )
        volume = read_volume(tmp_path / "a")
        assert volume.burned_in_annotation is (expected and bscan_value == value)
        assert volume.localizer.burned_in_annotation is (expected and localizer_value == value)


def test_screen_captures_and_image_files_may_have_burned_in_annotation(tmp_path):
    paths = (
        writers.write_dicom(
            tmp_path / "a", RETINA, SOPClassUID=uid.SecondaryCaptureImageStorage, BurnedInAnnotation="NO"
        ),
        writers.write_images(tmp_path / "b", RETINA),
        writers.write_tiff(tmp_path / "c", RETINA),
        writers.write_heyex_vol(tmp_path / "d", RETINA),
    )
    assert [read_volume(path).burned_in_annotation for path in paths] == [True, None, None, False]
