"""Label volumes and slabs."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK

from tests.phantoms import Dome, Phantom, render_bscans
from ubix_engine.anatomy.labels import Label, create_label_volume, write_labels
from ubix_engine.anatomy.layers import Boundary
from ubix_engine.anatomy.slabs import compute_slab_mean, compute_slabs
from ubix_engine.errors import UbixError
from ubix_engine.scan.en_face import Slab
from ubix_engine.scan.volume import Volume

CYST = Dome(0, -1500, 700, 100)
ELEVATIONS = Dome(900, 300, 500, 90), Dome(2000, 1024, 150, 60)
PHANTOM = Phantom(25, 96, drusen=ELEVATIONS, atrophy=(Dome(-1500, 0, 600),), cysts=(CYST,))
VOLUME = Volume(render_bscans(PHANTOM.create_anatomy()), spacing=PHANTOM.spacing)


@pytest.fixture(scope="module")
def maps():
    return PHANTOM.create_maps()


def test_labels_match_the_measurements_and_omit_excluded_bscans():
    maps, spacing = PHANTOM.create_maps(excluded=[20]), PHANTOM.spacing
    labels = create_label_volume(maps)
    voxel_mm3 = spacing.axial * spacing.lateral * spacing.between / 1e9
    assert set(np.unique(labels)) == {0, *Label} - {Label.SUBRETINAL_FLUID}
    assert (labels == Label.INTRARETINAL_FLUID).sum() * voxel_mm3 == pytest.approx(CYST.volume_mm3, rel=0.03)
    masks = {Label.DRUSEN: maps.drusen_mask, Label.PED: maps.ped_mask, Label.EZ_LOSS: maps.ez_loss_mask}
    assert all(np.array_equal((labels == label).any(axis=1), mask) for label, mask in masks.items())
    assert np.count_nonzero(labels[0], axis=0) == pytest.approx(300 / spacing.axial, abs=1)
    assert not labels[20].any()


def test_scan_that_is_not_an_itk_image_is_written_with_its_labels(tmp_path, maps):
    labels, scan = map(SimpleITK.ReadImage, write_labels(VOLUME, maps, tmp_path / "new", "eye"))
    assert labels.GetSpacing() == scan.GetSpacing() == pytest.approx((6.4 / 96, 0.004, 0.256))
    assert np.array_equal(SimpleITK.GetArrayFromImage(scan), VOLUME.pixels)
    assert np.array_equal(SimpleITK.GetArrayFromImage(labels), create_label_volume(maps))


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1), (1, 2, 0)])
@pytest.mark.parametrize("flipped_axes", [(), (1,), (2,), (1, 2)])
def test_labels_have_the_geometry_and_orientation_of_an_itk_source(tmp_path, maps, axes, flipped_axes):
    source = SimpleITK.GetImageFromArray(np.flip(VOLUME.pixels, flipped_axes).transpose(axes) * np.float32(7))
    source.SetSpacing((0.01, 0.02, 0.03))
    source.SetOrigin((5, -2, 1))
    source.SetDirection((0, 1, 0, 1, 0, 0, 0, 0, -1))
    SimpleITK.WriteImage(source, tmp_path / "eye.mha")
    volume = replace(VOLUME, format="MetaImage", files=(tmp_path / "eye.mha",))
    (labels,) = map(SimpleITK.ReadImage, write_labels(volume, maps, tmp_path, "eye"))
    assert labels.IsSameImageGeometryAs(source)
    expected = np.flip(create_label_volume(maps), flipped_axes).transpose(axes)
    assert np.array_equal(SimpleITK.GetArrayFromImage(labels), expected)


def test_non_ascii_output_path_works_where_itk_rejects_it(tmp_path, maps, monkeypatch):
    def write_ascii_path_only(image, path, **options):
        if not str(path).isascii():
            raise RuntimeError
        write_image(image, path, **options)

    write_image = SimpleITK.WriteImage
    monkeypatch.setattr(SimpleITK, "WriteImage", write_ascii_path_only)
    labels_path, _ = write_labels(VOLUME, maps, tmp_path / "Müller", "眼")
    ascii_path = labels_path.rename(tmp_path / "labels.nrrd")  # on Windows, ITK cannot read the original path either
    assert np.array_equal(SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(ascii_path)), create_label_volume(maps))


def test_source_with_a_non_utf8_name_is_written_with_its_labels(tmp_path, maps):
    volume = replace(VOLUME, format="MetaImage", files=(tmp_path / "caf\udce9.mha",))
    assert len(write_labels(volume, maps, tmp_path, "eye")) == 2


def test_unwritable_output_directory_is_named_in_the_error(tmp_path, maps):
    (tmp_path / "regular-file").touch()
    with pytest.raises(UbixError, match="regular-file"):
        write_labels(VOLUME, maps, tmp_path / "regular-file", "eye")


def test_slabs_follow_the_boundaries_and_are_black_where_they_are_unknown():
    anatomy = PHANTOM.create_anatomy()
    assert (compute_slab_mean(VOLUME, anatomy, Boundary.RPE, -30, 0) == 190).all()
    anatomy.boundaries[3] = np.nan
    assert np.array_equal(np.flatnonzero(compute_slabs(VOLUME, anatomy)[Slab.BELOW_RPE].max(axis=1) == 0), [3])
