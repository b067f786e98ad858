"""The position of each B-scan on the fundus, in every format that records it."""

import numpy as np
import pytest
from pydicom import uid

from tests import writers
from ubix_engine import Spacing, read_volume
from ubix_engine.scan.volume import Pattern

RETINA = writers.create_retina()
LATERAL_MM, AXIAL_MM = 6 / 192, 0.0121
EVEN_LINES = writers.create_raster_lines(12, height=5.5)
UNEVEN_STEPS = np.array([0, 2, 4, 6, 7, 8, 9, 10, 11, 12, 14, 16])
UNEVEN_LINES = writers.create_raster_lines(17, height=4)[UNEVEN_STEPS]
FIRST_INFERIOR, FIRST_SUPERIOR = np.diag([1, -1]), np.diag([1, 1])
HORIZONTAL_COSINES = (1, 0, 0, 0, 1, 0)


def write_dicom(path, *group_lists, pixels=RETINA, **pixel_measures):
    measures = writers.create_dataset(
        **{"PixelSpacing": [AXIAL_MM, LATERAL_MM], "SliceThickness": 0.05} | pixel_measures
    )
    return writers.write_dicom(
        path,
        pixels,
        SharedFunctionalGroupsSequence=[writers.create_dataset(PixelMeasuresSequence=[measures])],
        PerFrameFunctionalGroupsSequence=writers.merge_frame_groups(*group_lists),
    )


def write_patient_coordinates(path, lines):
    """On the fundus x is the patient's x, and y is minus the patient's z."""
    x, y = (lines[0, 1] - lines[0, 0]) / 6
    positions = np.stack([lines[:, 0, 0], np.zeros(len(lines)), -lines[:, 0, 1]], axis=1)
    return write_dicom(path, writers.create_frame_positions(positions, (round(x, 6), 0, round(-y, 6), 0, 1, 0)))


def create_rotation(degrees):
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cosine, -sine], [sine, cosine]])


WRITERS = {
    "xml": lambda path, lines: writers.write_heyex_xml(path, RETINA, lines=lines),
    "vol": lambda path, lines: writers.write_heyex_vol(path, RETINA, lines=lines),
    "e2e": lambda path, lines: writers.write_e2e(path, writers.create_e2e_series((1, 1, 1), RETINA, lines=lines)),
    "dicom localizer coordinates": lambda path, lines: write_dicom(path, writers.create_frame_locations(lines)),
    "dicom patient coordinates": write_patient_coordinates,
}


@pytest.mark.parametrize("format_name", WRITERS)
@pytest.mark.parametrize("degrees", [0, 30, 90, 180, -90])
def test_rotated_raster_has_its_axes_and_spacing(tmp_path, format_name, degrees):
    rotation = create_rotation(degrees)
    volume = read_volume(WRITERS[format_name](tmp_path / "scan", (EVEN_LINES - 4.5) @ rotation.T + 4.5))
    assert np.allclose(volume.fundus_axes, rotation @ FIRST_INFERIOR, atol=1e-4)
    assert (volume.pattern, volume.spacing.between) == (Pattern.RASTER, pytest.approx(500, abs=0.1))
    assert volume.get_bscan_offsets(12).tolist() == list(range(12))
    assert (volume.first_at_bottom, bool(volume.geometry_key)) == ((None, True) if degrees else (True, False))


@pytest.mark.parametrize("format_name", WRITERS)
def test_uneven_raster_keeps_each_position_and_has_no_missing_bscan(tmp_path, format_name):
    volume = read_volume(WRITERS[format_name](tmp_path / "scan", UNEVEN_LINES))
    assert (len(volume), volume.missing) == (12, frozenset())
    assert np.allclose(volume.get_bscan_offsets(12) * volume.spacing.between, 250 * UNEVEN_STEPS, atol=0.1)


@pytest.mark.parametrize("format_name", ["xml", "vol", "e2e"])
def test_lines_out_of_order_give_no_spacing_or_direction(tmp_path, format_name):
    volume = read_volume(WRITERS[format_name](tmp_path / "scan", EVEN_LINES[[0, 2, 1, *range(3, 12)]]))
    assert (volume.spacing.between, volume.fundus_axes, volume.first_at_bottom) == (None, None, None)


def test_sheared_raster_has_ascan_offsets(tmp_path):
    lines = EVEN_LINES + np.linspace(0, 0.6, 12)[:, None, None] * (1, 0)
    volume = read_volume(WRITERS["vol"](tmp_path / "scan", lines))
    assert np.allclose(volume.get_ascan_offsets(12), np.linspace(0, 0.1, 12))


def test_coordinates_rounded_to_localizer_pixels_are_evenly_spaced(tmp_path):
    lines = np.round(writers.create_raster_lines(97, height=5.9) * 90) / 90
    volume = read_volume(writers.write_heyex_vol(tmp_path / "scan", writers.create_retina(97, 8, 8), lines=lines))
    assert volume.get_bscan_offsets(97).tolist() == list(range(97))


@pytest.mark.parametrize("keyword", ["SliceThickness", "SpacingBetweenSlices"])
def test_dicom_coordinates_outrank_a_wrong_declared_spacing(tmp_path, keyword):
    path = write_dicom(tmp_path / "a", writers.create_frame_locations(EVEN_LINES), **{keyword: 0.125})
    assert read_volume(path).spacing == Spacing(12.1, 31.25, 500)


def test_dicom_positions_that_contradict_the_coordinates_make_the_spacing_estimated(tmp_path):
    positions = writers.create_frame_positions(np.outer(range(12), (0, 0, 0.1)))
    volume = read_volume(write_dicom(tmp_path / "a", writers.create_frame_locations(EVEN_LINES), positions))
    assert volume.spacing == Spacing(12.1, 31.25, 500, frozenset({"between"}))


def test_dicom_coordinates_use_the_aspect_ratio_of_the_localizer_pixels(tmp_path):
    attributes = {"SOPClassUID": uid.OphthalmicPhotography8BitImageStorage, "Modality": "OP", "SOPInstanceUID": "1.2.9"}
    writers.write_dicom(tmp_path / "localizer", RETINA[:1], PixelSpacing=[0.125, 0.1], **attributes)
    path = write_dicom(tmp_path / "a", writers.create_frame_locations(EVEN_LINES * (1, 0.8)))
    assert read_volume(path).spacing.between == read_volume(tmp_path).spacing.between == 500


def test_dicom_positions_without_orientation_give_offsets_but_no_direction(tmp_path):
    volume = read_volume(
        write_dicom(tmp_path / "a", writers.create_frame_positions(np.outer(UNEVEN_STEPS, (0, 0, 0.25))))
    )
    assert (volume.fundus_axes, volume.first_at_bottom) == (None, None)
    assert np.allclose(volume.get_bscan_offsets(12) * volume.spacing.between, 250 * UNEVEN_STEPS, atol=0.1)


@pytest.mark.parametrize("pixel_spacing", [[1, 1], [0.002, 0.002]])
def test_dicom_orientation_is_not_trusted_with_a_placeholder_spacing(tmp_path, pixel_spacing):
    groups = writers.create_frame_positions(np.outer(range(12), (0, 0, 0.004)), HORIZONTAL_COSINES)
    assert read_volume(write_dicom(tmp_path / "a", groups, PixelSpacing=pixel_spacing)).fundus_axes is None


@pytest.mark.parametrize(
    ("stack_numbers", "expected_missing"), [([*range(1, 6), *range(7, 14)], {5}), (range(1, 13), set())]
)
def test_dicom_gap_is_missing_only_if_the_numbering_skips(tmp_path, stack_numbers, expected_missing):
    locations = writers.create_frame_locations(np.delete(writers.create_raster_lines(13), 5, axis=0))
    volume = read_volume(write_dicom(tmp_path / "a", locations, writers.create_stack_groups(stack_numbers)))
    assert volume.missing == expected_missing
    distances_um = volume.get_bscan_offsets(len(volume))[volume.present] * volume.spacing.between
    assert np.allclose(distances_um, 500 * np.delete(np.arange(13), 5), atol=0.1)


def test_shuffled_frames_of_an_uneven_raster_are_sorted_by_position(tmp_path):
    order = [0, 5, 3, 9, 1, 7, 2, 10, 4, 8, 6, 11]
    path = write_dicom(tmp_path / "a", writers.create_frame_locations(UNEVEN_LINES[order]), pixels=RETINA[order])
    assert np.array_equal(read_volume(path).pixels, RETINA)


def test_position_of_an_absent_last_bscan_is_extrapolated(tmp_path):
    chunks = [chunk for chunk in writers.create_e2e_series((1, 1, 1), RETINA, lines=EVEN_LINES) if chunk[1] != 22]
    volume = read_volume(writers.write_e2e(tmp_path / "a", chunks))
    assert volume.missing == {11}
    assert np.allclose(volume.positions.lines, EVEN_LINES - 4.5, atol=1e-4)


@pytest.mark.parametrize("is_compressed", [True, False])
def test_topcon_raster_starts_superior(tmp_path, is_compressed):
    volume = read_volume(writers.write_topcon(tmp_path / "a", RETINA, is_compressed))
    assert (volume.fundus_axes.tolist(), volume.first_at_bottom) == (FIRST_SUPERIOR.tolist(), False)
    assert np.allclose(volume.positions.lines[[0, -1]], [[[0, 0], [6, 0]], [[0, 2.75], [6, 2.75]]])


def test_unverified_directions_are_unknown(tmp_path):
    paths = (
        writers.write_topcon(tmp_path / "vertical.fda", RETINA, mode=6),
        writers.write_nidek(tmp_path / "nidek", RETINA),
        writers.write_zeiss(tmp_path / "192x12.img", writers.create_retina(rows=1024)),
    )
    assert [read_volume(path).fundus_axes for path in paths] == [None] * 3


def test_reordering_the_axes_discards_the_positions(tmp_path):
    volume = read_volume(WRITERS["vol"](tmp_path / "scan", EVEN_LINES))
    assert volume.reorient((0, 1, 2), upside_down=True).positions is volume.positions
    assert volume.reorient((2, 1, 0)).fundus_axes is None
