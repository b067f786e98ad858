"""Detection of a file's format from its first bytes. The suffix is used only for formats without a signature."""

import re
import zlib
from typing import NamedTuple

from ubix_engine.io.checksums import GZIP_SIGNATURE
from ubix_engine.io.error_translation import suppress_read_errors
from ubix_engine.io.paths import InputPath, find_sibling, read_head

_HEAD_BYTES = 1024
_SIGNATURES = {
    "dicom": re.compile(rb".{128}DICM", re.DOTALL),
    "heidelberg.vol": re.compile(rb"HSF-OCT|ep-v\d"),
    "heidelberg.e2e": re.compile(rb"CMDb|E2EMultipleVolumeFile"),
    "heidelberg.xml_export": re.compile(rb".*<\0?H\0?E\0?D\0?X", re.DOTALL),
    "topcon": re.compile(rb"FOCTF"),
    "matlab": re.compile(rb"MATLAB \d"),
    "npy": re.compile(rb"\x93NUMPY"),
    "tiff": re.compile(rb"II[*+]\0|MM\0[*+]"),
    "images": re.compile(rb"\x89PNG|\xff\xd8\xff|BM.{4}\0\0\0\0|\0\0\0\x0cjP  |RIFF.{4}WEBP", re.DOTALL),
}
_NIDEK_ELEMENT = re.compile(rb"<(NAVIS-EX|RS)[\s>]")
# Raw pixels can also start like this, so it is tested last.
_DICOM_WITHOUT_PREAMBLE = re.compile(rb"[\x02\x08]\0[\0-\x16]\0(?:UL|UI|CS|OB|.\0\0\0)", re.DOTALL)
_OFFICE_DOCUMENT = re.compile(rb"\[Content_Types\]\.xml|_rels/|docProps/|mimetype")
_NIFTI_SIGNATURE, _NIFTI_HEADER_BYTES = b"n+1\0", 348
_IMAGE_SUFFIXES = {".bmp", ".jp2", ".jpeg", ".jpg", ".pgm", ".png", ".tif", ".tiff", ".webp"}
_ITK_SUFFIXES = {".gipl", ".hdr", ".mha", ".mhd", ".mnc", ".mrc", ".nhdr", ".nii", ".nrrd", ".vtk"}
_OFFICE_SUFFIXES = {".docx", ".key", ".numbers", ".odp", ".ods", ".odt", ".pages", ".pptx", ".xlsm", ".xlsx"}
_VOLUME_SUFFIXES = {".dcm", ".e2e", ".fda", ".fds", ".npy", ".vol"}

_EXPORT_ADVICE = "Export the scan as DICOM, or as one greyscale image per B-scan."
UNRECOGNIZED_FORMAT_MESSAGE = "This is not an OCT file in a format that UBIX Viewer reads, or its header is damaged."
VIDEO_MESSAGE = f"This is a video, which is not supported: its compression alters the B-scans. {_EXPORT_ADVICE}"


class _UnsupportedFormat(NamedTuple):
    signature: bytes | None
    suffixes: str
    message: str


_UNSUPPORTED_FORMATS = (
    _UnsupportedFormat(
        rb"RIFF.{4}AVI |.{4}ftyp(?!hei|mif|avif)|\x1aE\xdf\xa3|0&\xb2u",
        ".avi .mkv .mov .mp4 .mpg .webm .wmv",
        VIDEO_MESSAGE,
    ),
    _UnsupportedFormat(rb"GIF8", ".gif", f"This is a GIF image or video, which is not supported. {_EXPORT_ADVICE}"),
    _UnsupportedFormat(
        rb"7z\xbc\xaf|Rar!", ".7z .rar", "This is a 7-Zip or RAR archive. Extract it, and open the result."
    ),
    _UnsupportedFormat(
        rb".{257}ustar",
        ".tar .tgz .gz .bz2 .xz",
        "This is a tar or compressed archive. Extract it, and open the result.",
    ),
    _UnsupportedFormat(rb".{0,64}FRAMEHEADER", "", f"Bioptigen .oct files are not supported. {_EXPORT_ADVICE}"),
    _UnsupportedFormat(rb"\x89HDF", ".h5 .hdf5", "HDF5 files are not supported. Save the volume as NIfTI or .npy."),
    _UnsupportedFormat(None, ".sdb .edb", "This is part of HEYEX's database. Export the scan as .e2e, XML or DICOM."),
    _UnsupportedFormat(None, ".opt .bopt .soct", f"Optopol files are not supported. {_EXPORT_ADVICE}"),
    _UnsupportedFormat(None, ".exd", f"Canon exports are not supported. {_EXPORT_ADVICE}"),
    _UnsupportedFormat(None, ".raw .foct", f"This is a raw file, with no header to give its size. {_EXPORT_ADVICE}"),
)


def detect_format(path: InputPath) -> str | None:
    """Return "zip", or the name of the reader of ``path`` in the ``formats`` package, or ``None``."""
    head, suffix = read_head(path, _HEAD_BYTES), path.suffix.lower()
    if head.startswith(b"PK\x03\x04"):  # Tested first, as an uncompressed member can match another signature.
        return None if suffix in _OFFICE_SUFFIXES or _OFFICE_DOCUMENT.match(head, 30) else "zip"
    for format_name, signature in _SIGNATURES.items():
        if signature.match(head):
            return format_name
    if _match_itk_signature(head) or suffix in _ITK_SUFFIXES:
        return "itk"
    if suffix == ".xml" and _NIDEK_ELEMENT.search(head.replace(b"\0", b"")):
        return "nidek"
    if suffix == ".xml" and b">" not in head:  # A failed export, whose images must not be stacked in name order.
        return "heidelberg.xml_export"
    if suffix == ".img" and not find_header_file(path):
        return "zeiss"
    if suffix == ".oct" and b"FRAMEHEADER" not in head:
        return "optovue"
    if suffix not in (".img", ".raw", ".bin") and _DICOM_WITHOUT_PREAMBLE.match(head):
        return "dicom"
    return "images" if suffix in _IMAGE_SUFFIXES else "zip" if suffix == ".zip" else None


def try_detect_format(path: InputPath) -> str | None:
    """Like ``detect_format``, but return ``None`` for a directory or an unreadable file."""
    with suppress_read_errors():
        return detect_format(path) if path.is_file() else None
    return None


def find_header_file(path: InputPath) -> InputPath | None:
    """Return the header file that describes the raw pixel file at ``path``, if there is one."""
    pixel_path = path.with_suffix("") if path.suffix.lower() == ".gz" else path
    is_pixel_file = pixel_path.suffix.lower() in (".img", ".raw", ".zraw")
    return find_sibling(pixel_path, ".hdr", ".mhd", ".nhdr") if is_pixel_file else None


def has_scan_suffix(path: InputPath) -> bool:
    """Return whether ``path`` is named like a scan, so that it counts as damaged if no reader recognizes it."""
    return path.suffix.lower() in _VOLUME_SUFFIXES or path.name.lower().endswith(".nii.gz")


def get_unsupported_format_message(path: InputPath) -> str | None:
    """Return what to do with the unrecognized file at ``path``, if its format is known to be used for scans."""
    if find_header_file(path) or has_scan_suffix(path):
        return None
    head, suffix = read_head(path, _HEAD_BYTES), path.suffix.lower()
    for signature, _, message in _UNSUPPORTED_FORMATS:
        if signature and re.match(signature, head, re.DOTALL):
            return message
    return next((message for _, suffixes, message in _UNSUPPORTED_FORMATS if suffix in suffixes.split()), None)


def detect_itk_suffix(path: InputPath) -> str | None:
    """Return the standard suffix for the content of ``path``, if it is NIfTI, MetaImage or NRRD."""
    return _match_itk_signature(read_head(path, _HEAD_BYTES))


def _match_itk_signature(head: bytes) -> str | None:
    if head.startswith(GZIP_SIGNATURE):
        try:
            header = zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(head, _NIFTI_HEADER_BYTES)
        except zlib.error:
            return None
        return ".nii.gz" if header.endswith(_NIFTI_SIGNATURE) else None
    if head[:_NIFTI_HEADER_BYTES].endswith(_NIFTI_SIGNATURE):
        return ".nii"
    return ".nrrd" if head.startswith(b"NRRD") else ".mha" if re.match(rb"\s*(ObjectType|NDims)\s*=", head) else None
