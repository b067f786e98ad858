"""Inference of axis order, depth direction and polarity, and validation of the spacing."""

from itertools import permutations

import numpy as np
import pytest

from tests import writers
from ubix_engine import Spacing, read_volume
from ubix_engine.errors import UnsupportedFormatError
from ubix_engine.io import list_orientation_choices
from ubix_engine.io.normalization import INVERTED_NOTE

RETINA = writers.create_retina()
SPACING = (0.0313, 0.0121, 0.48)  # x, y, z


@pytest.mark.parametrize("axes", list(permutations(range(3))))
@pytest.mark.parametrize("step", [1, -1])
def test_orientation_is_inferred_without_axis_metadata(tmp_path, axes, step):
    stored = RETINA[:, ::step].transpose(axes)
    for path in (
        writers.write_npy(tmp_path / "a.npy", stored),
        writers.write_itk(tmp_path / "a.nii", stored.copy(), signs=(-1, -1, 1)),
    ):
        volume = read_volume(path)
        assert np.array_equal(volume.pixels, RETINA)
        assert (volume.orientation_doubt, volume.spacing) == (None, Spacing())
        assert volume.normalization.orientation == (tuple(np.argsort(axes)), step < 0)


@pytest.mark.parametrize("axes", list(permutations(range(3))))
def test_spacing_is_permuted_with_the_axes(tmp_path, axes):
    spacing = np.array(SPACING[::-1])[list(axes)][::-1].tolist()
    volume = read_volume(writers.write_itk(tmp_path / "a.nrrd", RETINA.transpose(axes).copy(), spacing))
    assert np.array_equal(volume.pixels, RETINA)
    assert volume.spacing == Spacing(12.1, 31.3, 480)


def test_bscan_axis_of_square_cube_is_inferred_from_eye_motion(tmp_path):
    cube = writers.create_retina(64, 160, 64)
    assert np.array_equal(read_volume(writers.write_npy(tmp_path / "a.npy", cube.transpose(1, 2, 0))).pixels, cube)


@pytest.mark.parametrize(
    ("stored", "signs"),
    [
        (RETINA[:, ::-1], (1, -1, 1)),
        (RETINA[:, ::-1, ::-1], (-1, -1, 1)),
        (RETINA[..., ::-1], (-1, 1, 1)),
        (RETINA, (-1, -1, 1)),
    ],
    ids=["dcm2niix", "rotated", "mirrored", "a default that the retina contradicts"],
)
def test_direction_matrix_is_applied_unless_contradicted(tmp_path, stored, signs):
    assert np.array_equal(
        read_volume(writers.write_itk(tmp_path / "a.nii.gz", stored.copy(), SPACING, signs)).pixels, RETINA
    )


@pytest.mark.parametrize("count", [12, 400])
def test_dense_scan_keeps_its_axis_order(tmp_path, count):
    cube = writers.create_retina(count)
    volume = read_volume(writers.write_itk(tmp_path / "a.mha", cube, (0.0117, 0.0121, 0.005)))
    assert np.array_equal(volume.pixels, cube)
    assert volume.spacing == Spacing(12.1, 11.7, 5)


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1), (1, 0, 2), (2, 1, 0)])
def test_three_channels_are_one_bscan(tmp_path, axes):
    stored = np.repeat(RETINA[0, ..., None], 3, axis=2).transpose(axes).copy()
    for path in (writers.write_npy(tmp_path / "a.npy", stored), writers.write_itk(tmp_path / "a.nii", stored)):
        assert np.array_equal(read_volume(path).pixels, RETINA[:1])


def test_three_bscans_are_not_channels_and_two_volumes_are_refused(tmp_path):
    assert np.array_equal(read_volume(writers.write_npy(tmp_path / "a.npy", RETINA[:3])).pixels, RETINA[:3])
    assert np.array_equal(read_volume(writers.write_npy(tmp_path / "a.npy", np.stack([RETINA] * 3, -1))).pixels, RETINA)
    with pytest.raises(UnsupportedFormatError):
        read_volume(writers.write_npy(tmp_path / "a.npy", np.stack([RETINA, RETINA])))


def test_images_are_flipped_only_if_nearly_all_are_upside_down(tmp_path):
    assert np.array_equal(read_volume(writers.write_images(tmp_path, RETINA[:, ::-1])).pixels, RETINA)
    assert np.array_equal(read_volume(writers.write_images(tmp_path, RETINA.transpose(0, 2, 1))).pixels, RETINA)
    mixed = np.concatenate([RETINA[:5], RETINA[5:, ::-1]])
    volume = read_volume(writers.write_images(tmp_path, mixed))
    assert (np.array_equal(volume.pixels, mixed), volume.orientation_doubt) == (True, None)


def test_blinks_and_black_padding_do_not_change_orientation(tmp_path):
    cube = writers.create_retina(60) + np.uint8(10)
    cube[15:35], cube[:, :30], cube[:, 100:] = 0, 0, 0
    volume = read_volume(writers.write_npy(tmp_path / "a.npy", cube))
    assert (np.array_equal(volume.pixels, cube), volume.orientation_doubt) == (True, None)


def test_ambiguous_orientation_is_not_staged_until_reoriented(tmp_path, ensemble):
    symmetric = np.maximum(RETINA, RETINA[:, ::-1])
    volume = read_volume(writers.write_npy(tmp_path / "a.npy", symmetric.T))
    assert volume.orientation_doubt
    assert ensemble.analyze(volume).ubix is None
    choice = list_orientation_choices(volume)[0]
    reoriented = volume.reorient(choice.axes, choice.upside_down)
    assert (reoriented.pixels.shape, choice.bscan_count, reoriented.orientation_doubt) == (RETINA.shape, 12, None)
    assert np.array_equal(choice.preview, reoriented.pixels[6])


def test_black_on_white_images_are_inverted(tmp_path):
    paths = (writers.write_images(tmp_path / "a", 255 - RETINA), writers.write_tiff(tmp_path / "a.tif", 255 - RETINA))
    for path in (
        *paths,
        writers.write_heyex_xml(tmp_path / "xml", 255 - RETINA),
        writers.write_npy(tmp_path / "a.npy", 255 - RETINA.T),
    ):
        volume = read_volume(path)
        assert np.array_equal(volume.pixels, RETINA)
        assert INVERTED_NOTE in volume.notes


def test_white_padding_does_not_cause_inversion(tmp_path):
    padded = np.pad(RETINA[:, 30:110], ((0, 0), (50, 50), (0, 0)), constant_values=255)
    assert np.array_equal(read_volume(writers.write_images(tmp_path, padded)).pixels, padded)


@pytest.mark.parametrize(
    ("spacing", "reason"),
    [
        ((0.002, 0.002, 0.004), "OCT-Converter"),
        ((0.02, 0.004, 0.1), "retina would be about 100 µm"),
        ((0.012, 0.012, 0.012), "same in all three"),
        ((0.0025, 0.0121, 0.1), "0.5 mm wide"),
    ],
)
def test_placeholder_spacing_is_unknown(tmp_path, spacing, reason):
    measures = writers.create_dataset(PixelSpacing=list(spacing[1::-1]), SliceThickness=spacing[2])
    dicom = writers.write_dicom(
        tmp_path / "a",
        RETINA,
        SharedFunctionalGroupsSequence=[writers.create_dataset(PixelMeasuresSequence=[measures])],
    )
    for path in (dicom, writers.write_itk(tmp_path / "a.mha", RETINA, spacing)):
        volume = read_volume(path)
        assert (volume.spacing, np.array_equal(volume.pixels, RETINA)) == (Spacing(), True)
        assert reason in volume.notes[-1]


def test_impossible_axial_spacing_makes_all_spacings_unknown(tmp_path):
    assert read_volume(writers.write_itk(tmp_path / "a.mha", RETINA, (0.05, 0.05, 0.05))).spacing == Spacing()
