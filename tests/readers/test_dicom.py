"""DICOM metadata, frame order and transfer syntaxes."""

import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

from tests import writers
from ubix_engine import ManyScansError, Spacing, list_series, read_volume
from ubix_engine.errors import UnsupportedFormatError
from ubix_engine.io.metadata import UNVERIFIED_FORMAT_NOTE
from ubix_engine.scan.volume import Patient, Pattern


def test_metadata_is_read(tmp_path, tiny_pixels):
    volume = read_volume(writers.write_dicom(tmp_path / "a", tiny_pixels))
    assert (volume.patient, volume.laterality, volume.acquired) == (
        Patient("Müller, Jo", "77"),
        "OS",
        writers.ACQUISITION_DATE,
    )
    assert volume.spacing == Spacing(3.9, 11.7, 50, frozenset({"between"}))  # SliceThickness is nominal.
    assert volume.notes == (UNVERIFIED_FORMAT_NOTE,)


def test_spacing_is_read_from_per_frame_groups(tmp_path, tiny_pixels):
    groups = [writers.create_pixel_measures(0.002, 0.01)] * 5
    path = writers.write_dicom(
        tmp_path / "a", tiny_pixels, SharedFunctionalGroupsSequence=None, PerFrameFunctionalGroupsSequence=groups
    )
    assert read_volume(path).spacing.axial == 2


@pytest.mark.parametrize("spacing", [(1, 1), (3.9, 11.7), (0.0000039, 0.0000117)])
def test_placeholder_or_implausible_spacing_is_unknown(tmp_path, tiny_pixels, spacing):
    declared = read_volume(
        writers.write_dicom(
            tmp_path / "a", tiny_pixels, SharedFunctionalGroupsSequence=[writers.create_pixel_measures(*spacing)]
        )
    ).spacing
    assert (declared.axial, declared.lateral) == (None, None)


@pytest.mark.parametrize("tags", [{"ImageLaterality": "B"}, {"ImageLaterality": None}, {"Laterality": "R"}])
def test_ambiguous_laterality_is_unknown(tmp_path, tiny_pixels, tags):
    assert read_volume(writers.write_dicom(tmp_path / "a", tiny_pixels, **tags)).laterality is None


def test_frames_are_ordered_by_position_and_a_gap_is_missing(tmp_path, tiny_pixels):
    volume = read_volume(
        writers.write_dicom(
            tmp_path / "a",
            tiny_pixels,
            PerFrameFunctionalGroupsSequence=writers.create_frame_positions(
                np.outer([0, 0.2, 0.1, 0.4, 0.5], (0, 0, 1))
            ),
        )
    )
    assert np.array_equal(volume.pixels[[0, 2, 1, 4, 5]], tiny_pixels)
    assert (volume.missing, volume.spacing.between) == ({3}, 100)


def test_absent_frame_count_is_derived_from_pixel_data(tmp_path, tiny_pixels):
    for syntax in (uid.ExplicitVRLittleEndian, uid.JPEG2000Lossless):
        assert np.array_equal(
            read_volume(writers.write_dicom(tmp_path / "a", tiny_pixels, syntax, NumberOfFrames=None)).pixels,
            tiny_pixels,
        )


@pytest.mark.parametrize("syntax", [uid.JPEG2000Lossless, uid.JPEGLosslessSV1])
def test_undecodable_frame_is_missing(tmp_path, tiny_pixels, syntax):
    frames = [writers.ENCODERS[syntax](frame) for frame in tiny_pixels]
    frames[2] = frames[2][: len(frames[2]) // 2]
    assert read_volume(
        writers.write_dicom(tmp_path / "a", tiny_pixels, syntax, PixelData=encapsulate(frames))
    ).missing == {2}


@pytest.mark.parametrize("dicomdir", [False, True])
def test_single_frame_files_are_grouped_by_eye_and_patient(tmp_path, tiny_pixels, dicomdir):
    for name, eye, patient in (("a", "R", "1"), ("b", "L", "1"), ("c", "L", "2")):
        for number in (1, 2, 4, 5):
            tags = {"ImageLaterality": eye, "PatientID": patient, "InstanceNumber": number}
            writers.write_dicom(tmp_path / "DICOM" / name / f"IM{9 - number}", tiny_pixels[number - 1][None], **tags)
    (tmp_path / "README.TXT").write_text("Export")
    if dicomdir:
        (tmp_path / "DICOMDIR").write_bytes(bytes(128) + b"DICM")
    volumes = [series.load() for series in list_series(tmp_path / "DICOMDIR" if dicomdir else tmp_path)]
    assert [(v.laterality, v.patient.id, v.series) for v in volumes] == [("OD", "1", 1), ("OS", "1", 2), ("OS", "2", 3)]
    assert volumes[0].missing == {2}
    assert np.array_equal(volumes[0].pixels[[0, 1, 3, 4]], tiny_pixels[[0, 1, 3, 4]])
    assert read_volume(tmp_path / "DICOM" / "a" / "IM5").digest == volumes[0].digest
    with pytest.raises(ManyScansError, match="3 scans"):
        read_volume(tmp_path)


def test_only_the_referenced_localizer_is_used(tmp_path, tiny_pixels):
    photo = {"SOPClassUID": uid.OphthalmicPhotography8BitImageStorage, "Modality": "OP"}
    writers.write_dicom(tmp_path / "decoy", tiny_pixels[:1], **photo)
    writers.write_dicom(tmp_path / "fundus", tiny_pixels[1:2], SOPInstanceUID="1.2.9", **photo)
    path = writers.write_dicom(
        tmp_path / "oct",
        tiny_pixels,
        PerFrameFunctionalGroupsSequence=writers.create_frame_locations(writers.create_raster_lines(5)),
    )
    for volume in (read_volume(path), read_volume(tmp_path)):
        assert np.array_equal(volume.localizer.pixels, tiny_pixels[1])
        assert volume.localizer.lines[0].tolist() == [[15, 75], [75, 75]]
        assert (volume.pattern, volume.first_at_bottom) == (Pattern.RASTER, True)


def test_file_without_preamble_is_read(tmp_path, tiny_pixels):
    path = writers.write_dicom(tmp_path / "a", tiny_pixels)
    path.write_bytes(path.read_bytes()[132:])
    assert np.array_equal(read_volume(path).pixels, tiny_pixels)


def test_rle_is_decoded(tmp_path, tiny_pixels):
    data = pydicom.dcmread(writers.write_dicom(tmp_path / "a", tiny_pixels))
    data.compress(uid.RLELossless)
    data.save_as(tmp_path / "a")
    assert np.array_equal(read_volume(tmp_path / "a").pixels, tiny_pixels)


def test_radial_coordinates_give_radial_pattern(tmp_path, tiny_pixels):
    volume = read_volume(
        writers.write_dicom(
            tmp_path / "a",
            tiny_pixels,
            PerFrameFunctionalGroupsSequence=writers.create_frame_locations(writers.create_radial_lines(5)),
        )
    )
    assert (volume.pattern, volume.spacing.between) == (Pattern.RADIAL, None)


def test_scrambled_zeiss_export_is_unsupported(tmp_path, tiny_pixels):
    frames = encapsulate(
        [bytes(b ^ 0x5A for b in writers.ENCODERS[uid.JPEG2000Lossless](frame)) for frame in tiny_pixels]
    )
    path = writers.write_dicom(
        tmp_path / "a", tiny_pixels, uid.JPEG2000Lossless, Manufacturer="Carl Zeiss Meditec", PixelData=frames
    )
    with pytest.raises(UnsupportedFormatError, match="Zeiss"):
        read_volume(path)
