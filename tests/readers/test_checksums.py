"""Damaged data that a format's checksum can detect never reaches a volume."""

import gzip
import zipfile

import numpy as np
import pytest
import SimpleITK
import tifffile
from scipy.io import savemat

from tests import writers
from ubix_engine import read_volume
from ubix_engine.errors import ChecksumError, DamagedFileError, TruncatedFileError
from ubix_engine.scan.volume import Patient

RETINA = writers.create_retina(5, 128, 256)


def write_compressed_itk(path):
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(RETINA), str(path), useCompression=True)


def write_stored_zip(path):
    with zipfile.ZipFile(path, "w") as archive, archive.open("a.npy", "w") as member:
        np.save(member, RETINA)


WRITERS = {
    **dict.fromkeys(("a.nii.gz", "a.mha", "a.mhd", "a.nrrd", "a.nhdr"), write_compressed_itk),
    "a.mat": lambda path: savemat(path, {"images": np.moveaxis(RETINA, 0, -1)}, do_compression=True),
    "a.zip": write_stored_zip,
    "a.png": lambda path: writers.write_images(path.parent, RETINA[:1], path.name),
    "a.tif": lambda path: tifffile.imwrite(path, RETINA[0], compression="zlib"),
}


def flip_bit(path, offset):
    content = bytearray(path.read_bytes())
    content[offset] ^= 4
    path.write_bytes(content)


@pytest.mark.parametrize("name", WRITERS)
def test_flipped_bit_in_compressed_pixels_is_refused(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    assert np.array_equal(read_volume(path).pixels[0], RETINA[0])
    pixel_path = max(tmp_path.iterdir(), key=lambda file: file.stat().st_size)
    for fraction in np.linspace(0.3, 0.98, 8):
        flip_bit(pixel_path, offset := int(fraction * pixel_path.stat().st_size))
        with pytest.raises(DamagedFileError, match="damaged"):
            read_volume(path)
        flip_bit(pixel_path, offset)


def test_gzip_with_wrong_crc_or_no_trailer_is_refused(tmp_path):
    path = writers.write_itk(tmp_path / "a.nii.gz", np.tile(RETINA, (8, 1, 1)))  # Longer than zlib's read-ahead.
    flip_bit(path, -6)
    with pytest.raises(ChecksumError):
        read_volume(path)
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(TruncatedFileError):
        read_volume(path)


def test_gzip_with_several_members_is_read(tmp_path):
    content = writers.write_itk(tmp_path / "a.nii", RETINA).read_bytes()
    (tmp_path / "b.nii.gz").write_bytes(gzip.compress(content[:50_000]) + gzip.compress(content[50_000:]))
    assert np.array_equal(read_volume(tmp_path / "b.nii.gz").pixels, RETINA)


def test_png_with_wrong_crc_is_a_missing_bscan(tmp_path):
    flip_bit(writers.write_images(tmp_path, RETINA) / "2.png", -14)
    volume = read_volume(tmp_path)
    assert (volume.missing, len(volume.notes)) == ({1}, 1)


@pytest.mark.parametrize("has_checksums", [True, False])
def test_damaged_e2e_image_is_missing_if_the_file_has_checksums(tmp_path, has_checksums):
    chunks = writers.create_e2e_series((1, 1, 1), RETINA)
    path = writers.write_e2e(tmp_path / "a.e2e", chunks, has_checksums=has_checksums)
    flip_bit(path, path.read_bytes().index(chunks[-3][3]) + 1000)
    assert read_volume(path).missing == ({3} if has_checksums else set())


def test_e2e_image_with_damaged_directory_entry_is_not_moved(tmp_path):
    path = writers.write_e2e(tmp_path / "a.e2e", writers.create_e2e_series((1, 1, 1), RETINA))
    flip_bit(path, -44 + 28)  # The slice ID in the last entry.
    volume = read_volume(path)
    assert np.flatnonzero(volume.present).tolist() == [0, 1, 2, 3]


def test_anonymized_e2e_patient_is_read_with_a_note(tmp_path):
    chunks = writers.create_e2e_patient(1, "Doe") + writers.create_e2e_series((1, 1, 1), RETINA)
    path = writers.write_e2e(tmp_path / "a.e2e", chunks)
    note_count = len(read_volume(path).notes)
    path.write_bytes(path.read_bytes().replace(b"Doe\0", b"Xxx\0", 1))
    volume = read_volume(path)
    assert (volume.patient, volume.missing, len(volume.notes)) == (Patient("Xxx, Jo", "P1"), set(), note_count + 1)
