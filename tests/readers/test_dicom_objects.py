"""DICOM object types, scan patterns, stacks and concatenations."""

from datetime import time

import numpy as np
import pytest
from pydicom import uid

from tests import writers
from ubix_engine import ReadError, list_series, read_volume
from ubix_engine.scan.provenance import DicomInstance, DicomSource
from ubix_engine.scan.volume import Pattern

CUBE = writers.create_retina(12, 24, 32)


def create_code_sequence(value):
    return [writers.create_dataset(CodeValue=value, CodingSchemeDesignator="SCT", CodeMeaning="Any")]


def create_nonlinear_locations(points):
    locations = (
        writers.create_dataset(OphthalmicImageOrientation="NONLINEAR", ReferenceCoordinates=p.ravel().tolist())
        for p in points
    )
    return [writers.create_dataset(OphthalmicFrameLocationSequence=[position]) for position in locations]


def write_concatenation(directory, parts, offsets=True):
    for part in parts:
        tags = {"ConcatenationUID": "1.2.5", "InConcatenationNumber": part, "InConcatenationTotalNumber": 3}
        tags["ConcatenationFrameOffsetNumber"] = 4 * part - 4 if offsets else None
        path = writers.write_dicom(
            directory / f"{9 - part}", CUBE[4 * part - 4 : 4 * part], SOPInstanceUID=f"1.9.{part}", **tags
        )
    return path


@pytest.mark.parametrize(
    ("tags", "pattern"),
    [
        ({"AnatomicRegionSequence": create_code_sequence("81016008")}, Pattern.DISC),
        ({"AnatomicRegionSequence": create_code_sequence("T-AA630")}, Pattern.DISC),
        ({"AnatomicRegionSequence": create_code_sequence("5665001")}, None),
        ({"PrimaryAnatomicStructureSequence": create_code_sequence("28726007")}, Pattern.ANTERIOR),
        (
            {
                "SharedFunctionalGroupsSequence": [
                    writers.create_dataset(
                        FrameAnatomySequence=[
                            writers.create_dataset(AnatomicRegionSequence=create_code_sequence("31636006"))
                        ]
                    )
                ]
            },
            Pattern.ANTERIOR,
        ),
        ({"ScanPatternTypeCodeSequence": create_code_sequence("128282")}, Pattern.RADIAL),
        ({"ScanPatternTypeCodeSequence": create_code_sequence("128284")}, Pattern.CIRCLE),
        ({"ScanPatternTypeCodeSequence": create_code_sequence("128279")}, None),
        ({"ProtocolName": "cirrus optic disc 200x200"}, Pattern.DISC),
        ({"ProtocolName": "spectralis_onh_rc_hr_oct"}, Pattern.DISC),
        ({"SeriesDescription": "3D Disc"}, Pattern.DISC),
        ({"ProtocolName": "Anterior Segment Cube 512x128"}, Pattern.ANTERIOR),
        ({"ProtocolName": "Wide angle, macula and disc"}, None),
        ({"ProtocolName": "Discovery study Angiography 6x6"}, None),
    ],
)
def test_pattern_is_read_from_codes_and_protocol_name(tmp_path, tiny_pixels, tags, pattern):
    assert read_volume(writers.write_dicom(tmp_path / "a", tiny_pixels, **tags)).pattern is pattern


def test_per_column_coordinates_distinguish_raster_from_circle(tmp_path, tiny_pixels):
    lines = [np.stack([np.full(32, 75.0 - 10 * n), np.linspace(15, 75, 32)], axis=1) for n in range(5)]
    raster = read_volume(
        writers.write_dicom(
            tmp_path / "a", tiny_pixels, PerFrameFunctionalGroupsSequence=create_nonlinear_locations(lines)
        )
    )
    assert (raster.pattern, raster.first_at_bottom) == (Pattern.RASTER, True)
    angles = np.linspace(0, 6.2, 32)
    circle = create_nonlinear_locations([45 + 20 * np.stack([np.sin(angles), np.cos(angles)], axis=1)])
    assert (
        read_volume(
            writers.write_dicom(tmp_path / "a", tiny_pixels[:1], PerFrameFunctionalGroupsSequence=circle)
        ).pattern
        == "circle"
    )


@pytest.mark.parametrize("offsets", [True, False])
@pytest.mark.parametrize("parts", [(1, 2, 3), (1, 3), (2, 3), (1, 2), (2,)])
def test_absent_concatenation_part_gives_missing_bscans(tmp_path, parts, offsets):
    for path in (write_concatenation(tmp_path, parts, offsets), tmp_path):
        volume = read_volume(path)
        assert volume.missing == {index for index in range(12) if index // 4 + 1 not in parts}
        assert np.array_equal(volume.pixels[volume.present], CUBE[volume.present])
        assert volume.files == tuple(tmp_path / f"{9 - part}" for part in parts)
        instances = tuple(DicomInstance(uid.OphthalmicTomographyImageStorage, f"1.9.{part}") for part in parts)
        assert volume.dicom == DicomSource("1.2.3", "1.2.3.4", instances)


def test_frames_without_position_are_ordered_by_stack_number(tmp_path, tiny_pixels):
    order = [5, 3, 4, 1, 2]
    groups = writers.create_stack_groups(order)
    path = writers.write_dicom(
        tmp_path / "a", tiny_pixels[np.array(order) - 1], PerFrameFunctionalGroupsSequence=groups
    )
    assert np.array_equal(read_volume(path).pixels, tiny_pixels)


def test_two_stacks_in_one_file_are_two_series(tmp_path):
    groups = writers.create_stack_groups([index // 2 + 1 for index in range(12)], stack_ids="01")
    series_list = list_series(writers.write_dicom(tmp_path / "a", CUBE, PerFrameFunctionalGroupsSequence=groups))
    assert np.array_equal([series.load().pixels for series in series_list], [CUBE[::2], CUBE[1::2]])


def create_palette_attributes(scale=257):
    table = (np.arange(256) ^ 0x55).astype("<u2") * scale
    tags = {"PhotometricInterpretation": "PALETTE COLOR"}
    for color in ("Red", "Green", "Blue"):
        tags[f"{color}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        tags[f"{color}PaletteColorLookupTableData"] = table.tobytes()
    return tags


@pytest.mark.parametrize("scale", [257, 256, 1])
def test_palette_is_applied(tmp_path, tiny_pixels, scale):
    assert np.array_equal(
        read_volume(writers.write_dicom(tmp_path / "a", tiny_pixels ^ 0x55, **create_palette_attributes(scale))).pixels,
        tiny_pixels,
    )


def test_ideographic_name_and_acquisition_time_are_read(tmp_path, tiny_pixels):
    volume = read_volume(
        writers.write_dicom(tmp_path / "a", tiny_pixels, SpecificCharacterSet="ISO_IR 192", PatientName="=山田^太郎")
    )
    assert (volume.patient.name, volume.acquired_time) == ("山田, 太郎", time(10, 15))


@pytest.mark.parametrize(
    ("sop_class", "message"),
    [
        (uid.EncapsulatedPDFStorage, "Encapsulated PDF"),
        (uid.OphthalmicOpticalCoherenceTomographyBscanVolumeAnalysisStorage, "flow of an OCT angiography"),
        (uid.RawDataStorage, "scrambled"),
    ],
)
def test_error_names_the_type_of_a_non_tomogram(tmp_path, tiny_pixels, sop_class, message):
    with pytest.raises(ReadError, match=message):
        read_volume(
            writers.write_dicom(tmp_path / "a", tiny_pixels, SOPClassUID=sop_class, Manufacturer="Carl Zeiss Meditec")
        )


def test_fundus_image_with_tomography_class_is_skipped(tmp_path, tiny_pixels):
    writers.write_dicom(tmp_path / "fundus", tiny_pixels[:1], Modality="OP", SeriesInstanceUID="1.2.8")
    writers.write_dicom(tmp_path / "oct", tiny_pixels)
    assert np.array_equal(read_volume(tmp_path).pixels, tiny_pixels)


@pytest.mark.parametrize(
    "syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian]
)
def test_large_file_is_read_exactly_and_its_truncation_is_detected(tmp_path, syntax):
    pixels = writers.create_retina(12, 301, 333)
    path = writers.write_dicom(tmp_path / "scan.dcm", pixels, syntax)
    assert np.array_equal(read_volume(path).pixels, pixels)
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(ReadError):
        read_volume(path)
