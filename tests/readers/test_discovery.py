"""Grouping of files into scans, sidecar files, zip archives and recursive search."""

import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests import writers
from ubix_engine import ManyScansError, ReadError, list_series, read_volume, walk
from ubix_engine.errors import DamagedFileError, SizeLimitError, UnsupportedFormatError
from ubix_engine.io.formats.images import create_skipped_image_notes

RETINA, OTHER_RETINA = writers.create_retina(), writers.create_retina(seed=1)
LABELS = (RETINA > 200).astype(np.uint8)
AVI = b"RIFF\0\0\0\0AVI LIST"


def save_images(directory, pixels, name):
    for number, bscan in enumerate(pixels):
        Image.fromarray(bscan).save(directory / name(number))


def summarize_walk(directory):
    """Return the B-scan count or the error type of each source, by its path relative to ``directory``."""
    results = {}
    for series in walk(directory):
        source = Path(series.info.source).relative_to(directory).as_posix()
        try:
            results[source] = len(series.load())
        except ReadError as error:
            results[source] = type(error)
    return results


@pytest.mark.parametrize(
    "name",
    [
        lambda scan, n: f"X1_{['OD', 'OS'][scan]}_{n:03}_0000.png",
        lambda scan, n: f"{n}_{['OD', 'OS'][scan]}.png",
        lambda scan, n: f"slice{n}_visit{scan + 1}.png",
        lambda scan, n: f"visit{scan + 1}_slice{n}_512x496.png",
        lambda scan, n: f"{n:03} 202{scan}-0{scan + 3}-15.png",
        lambda scan, n: f"202{scan}0115_{n}_{(n + 12 * scan + 1) ** 3 * 7919 % 100000}.png",
        lambda scan, n: f"visit{scan}_{n}_{100 + 12 * scan + n}.png",
        lambda scan, n: f"v{scan}_{12 * scan + n}.png",
        lambda scan, n: f"{12 * scan + n}_v{scan}.png",
        lambda scan, n: f"{['OD', 'OS'][scan]}_{n}_{(n + 12 * scan) * 7654321 % 2**24:06x}a1.png",
        lambda scan, n: f"{['OD', 'OS'][scan]} {chr(97 + n)}.png",
    ],
)
def test_two_scans_are_separated_for_any_position_of_the_bscan_number(tmp_path, name):
    save_images(tmp_path, RETINA, lambda n: name(0, n))
    save_images(tmp_path, OTHER_RETINA, lambda n: name(1, n))
    one, other = (series.load().pixels for series in list_series(tmp_path))
    assert (np.array_equal(one, RETINA), np.array_equal(other, OTHER_RETINA)) == (True, True)


@pytest.mark.parametrize(
    ("name", "scans", "count"),
    [("{0}_{1}.png", 4, 7), ("{0}_{1}.png", 6, 4), ("{1}_{0}.png", 4, 7), ("{1}_p{0}.png", 6, 4)],
)
def test_bscan_number_is_identified_by_prefix_or_image_similarity(tmp_path, name, scans, count):
    eyes = [writers.create_retina(count, seed=seed) for seed in range(scans)]
    for scan, pixels in enumerate(eyes):
        save_images(tmp_path, pixels, lambda n, scan=scan: name.format(scan, n))
    assert np.array_equal([series.load().pixels for series in list_series(tmp_path)], eyes)


@pytest.mark.parametrize(
    "name",
    [
        lambda n: f"scan_{n}_of_24.png",
        lambda n: f"scan_{n}_10-{15 + (50 + n) // 60}-{(50 + n) % 60:02}.png",
        lambda n: f"10-{15 + (100 + n) // 120}-{(100 + n) // 2 % 60:02}_{n}.png",
        lambda n: f"scan_{n}_at_{n * 0.125:.3f}mm.png",
    ],
)
def test_timestamp_or_position_in_file_names_does_not_split_a_scan(tmp_path, name):
    save_images(tmp_path, cube := writers.create_retina(24), name)
    assert np.array_equal(read_volume(tmp_path).pixels, cube)


@pytest.mark.parametrize(
    "write_scan",
    [
        lambda path: writers.write_itk(path / "scan.nii.gz", RETINA),
        lambda path: writers.write_images(path, RETINA, "scan{}.png"),
        lambda path: writers.write_dicom(path / "a", RETINA),
    ],
)
@pytest.mark.parametrize(
    "write_sidecar",
    [
        lambda path: writers.write_itk(path / "b.nii.gz", LABELS),
        lambda path: writers.write_npy(path / "b.npy", LABELS.T.astype(np.int64)),
        lambda path: writers.write_tiff(path / "b.tif", LABELS * 255),
        lambda path: writers.write_images(path, LABELS * 60, "b{}.png"),
        lambda path: writers.write_itk(path / "b.mha", writers.create_fundus()[None]),
        lambda path: writers.write_images(path, [writers.create_fundus()] * 12, "b{}.png"),
        lambda path: writers.write_images(
            path,
            [np.stack([writers.create_fundus(), writers.create_fundus() // 2, writers.create_fundus() // 4], -1)],
            "b.jpg",
        ),
        lambda path: writers.write_npy(path / "b.npy", np.arange(9)),
    ],
)
def test_fundus_image_and_label_map_are_sidecars(tmp_path, write_scan, write_sidecar):
    write_scan(tmp_path)
    write_sidecar(tmp_path)
    assert np.array_equal(read_volume(tmp_path).pixels, RETINA)
    assert list(summarize_walk(tmp_path).values()) == [12]


def test_sidecars_in_other_directories_are_skipped(tmp_path):
    writers.write_images(tmp_path / "oct", RETINA)
    writers.write_images(tmp_path, [writers.create_fundus()], "fundus.png")
    assert summarize_walk(tmp_path) == {"oct": 12}
    writers.write_images(tmp_path / "masks", LABELS)
    assert np.array_equal(read_volume(tmp_path).pixels, RETINA)


def test_noisy_scan_is_listed_and_loose_bscan_adds_a_note(tmp_path):
    writers.write_images(
        writers.write_images(tmp_path / "a", RETINA, "OD{}.png"), np.tile(RETINA[:, :40], (1, 4, 1)), "OS{}.png"
    )
    assert len(list_series(tmp_path / "a")) == 2
    writers.write_heyex_vol(writers.write_images(tmp_path / "b", RETINA[:1]) / "a.vol", RETINA)
    assert read_volume(tmp_path / "b").notes == create_skipped_image_notes(1)


def test_numbered_images_next_to_xml_export_are_a_separate_series(tmp_path):
    writers.write_images(writers.write_heyex_xml(tmp_path, RETINA), OTHER_RETINA)
    assert sorted(series.info.format for series in list_series(tmp_path)) == ["HEYEX XML", "Image folder"]


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_zip_archive_is_read_without_extraction(tmp_path, method):
    writers.write_heyex_xml(tmp_path / "export" / "right", RETINA)
    writers.write_optovue(
        writers.write_images(tmp_path / "export" / "__MACOSX", RETINA).parent / "left.OCT", OTHER_RETINA
    )
    writers.write_itk(tmp_path / "export" / "pair.hdr", OTHER_RETINA)
    (directory := tmp_path / "sent").mkdir()
    archive = writers.write_zip(directory / "export.zip", tmp_path / "export", method)
    expected = [(v.digest, v.laterality, v.patient) for v in (series.load() for series in walk(tmp_path / "export"))]
    for path in (archive, directory):
        assert [
            (v.digest, v.laterality, v.patient) for v in (series.load() for series in list_series(path))
        ] == expected
    assert (len(expected), list(directory.iterdir())) == (3, [archive])


def test_npz_skips_labels_and_is_skipped_next_to_another_scan(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", image=RETINA, mask=LABELS)
    assert np.array_equal(read_volume(tmp_path / "a.npz").pixels, RETINA)
    volume = read_volume(writers.write_images(tmp_path, OTHER_RETINA))
    assert (np.array_equal(volume.pixels, OTHER_RETINA), len(volume.notes)) == (True, 1)


@pytest.mark.parametrize(
    ("offset", "value", "error_type"),
    [(8, b"\1", UnsupportedFormatError), (10, b"\x09", UnsupportedFormatError), (24, b"\0\0\0\x7f", SizeLimitError)],
)
def test_encrypted_unsupported_or_oversized_zip_is_refused(tmp_path, offset, value, error_type):
    (directory := tmp_path / "export").mkdir()
    writers.write_heyex_vol(directory / "a.vol", RETINA)
    content = bytearray(writers.write_zip(tmp_path / "a.zip", directory).read_bytes())
    start = content.rindex(b"PK\1\2") + offset
    content[start : start + len(value)] = value
    (tmp_path / "a.zip").write_bytes(content)
    with pytest.raises(error_type):
        read_volume(tmp_path / "a.zip")


def test_walk_reports_unsupported_scans_but_not_documents(tmp_path):
    files = {"a.avi": AVI, "b": b"\0\0\0\x18ftypmp42", "c.7z": b"7z", "d.OCT": b"\xa5\xffFRAMEHEADER", "e.raw": b"123"}
    for name, content in (files | {"f.zip": b"PK\3\4cut", "g.OCT": b"1234", "a.pdf": b"%PDF", "a.csv": b"a,b"}).items():
        (tmp_path / name).write_bytes(content)
    with zipfile.ZipFile(tmp_path / "letter.docx", "w") as letter:
        letter.write(writers.write_images(tmp_path / "scan", RETINA) / "1.png", "word/media/image1.png")
    writers.write_itk(tmp_path / "pair.mhd", RETINA)
    unsupported = dict.fromkeys([*files, "g.OCT"], UnsupportedFormatError)
    assert summarize_walk(tmp_path) == {"scan": 12, "pair.mhd": 12, "f.zip": DamagedFileError} | unsupported


@pytest.mark.skipif(sys.platform == "win32", reason="creating a symbolic link needs a privilege")
def test_walk_follows_each_link_target_once_and_reports_other_links(tmp_path):
    writers.write_images(tmp_path / "elsewhere", RETINA)
    (root := tmp_path / "study").mkdir()
    for name, target in {"a": "elsewhere", "again": "elsewhere", "broken": "absent", "up": "."}.items():
        (root / name).symlink_to(tmp_path / target)
    assert summarize_walk(root) == {"a": 12, "again": ReadError, "broken": ReadError, "up": ReadError}
    assert len(read_volume(root)) == 12


def test_dicomdir_does_not_hide_other_formats(tmp_path):
    writers.write_dicom(tmp_path / "DICOM" / "A", RETINA)
    writers.write_heyex_vol(tmp_path / "DICOM" / "a.vol", OTHER_RETINA)
    (tmp_path / "DICOMDIR").write_bytes(bytes(128) + b"DICM")
    assert summarize_walk(tmp_path) == {".": 12, "DICOM/a.vol": 12}


def test_video_raises_only_if_there_is_no_scan(tmp_path):
    (directory := tmp_path / "video").mkdir()
    (directory / "a.avi").write_bytes(AVI)
    for path in (directory, tmp_path):
        with pytest.raises(UnsupportedFormatError, match="video"):
            read_volume(path)
    writers.write_images(tmp_path / "scan", RETINA)
    assert len(read_volume(tmp_path)) == 12
    writers.write_images(tmp_path / "second", OTHER_RETINA)
    with pytest.raises(ManyScansError):
        read_volume(tmp_path)
