"""Selection of the old algorithms that apply to a scan, and those for the formats other than DICOM."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

from ubix_engine.io.error_translation import suppress_read_errors
from ubix_engine.io.filename_grouping import create_family_key, filter_short_groups, group_paths
from ubix_engine.io.formats import nidek
from ubix_engine.io.formats.image_files import read_image_size
from ubix_engine.io.formats.images import ImageSequenceDecoder, group_by_size
from ubix_engine.io.formats.tiff_layout import find_pages_of_size
from ubix_engine.io.grayscale import convert_to_uint8
from ubix_engine.io.legacy_digests.decoding import LegacyDecoding
from ubix_engine.io.paths import InputPath, sort_by_name
from ubix_engine.io.series import Series
from ubix_engine.io.zip_archive import clear_archive_cache_on_exit
from ubix_engine.scan.orientation import IDENTITY_AXES, Orientation
from ubix_engine.scan.provenance import PixelNormalization
from ubix_engine.scan.volume import Volume

_V0_4_DEMO_DIGEST = "a0faf950899756f8943de387646d12e6edae843c22f9b2f0464a86b7b1b31222"
_ITK_FORMATS = ("NIfTI", "MetaImage", "NRRD", "SimpleITK")
_LAST_NUMBER = re.compile(r"(\d{1,18})(\D*)$")


def iterate_legacy_decodings(series: Series, volume: Volume, *, include_v0_4: bool = True) -> Iterator[LegacyDecoding]:
    """Yield the earlier decodings of ``series`` that differ from ``volume``, its uncorrected ``load()``, newest first.

    The files are decoded again only if an earlier release may have treated them differently.
    """
    digests = {volume.digest}
    for list_decodings in (_list_v0_5_decodings, _list_v0_4_decodings)[: 2 if include_v0_4 else 1]:
        decodings: list[LegacyDecoding] = []
        with suppress_read_errors(), clear_archive_cache_on_exit():
            decodings = list_decodings(series.raw_decoder, volume)
        for decoding in decodings:
            if decoding.digest not in digests:
                digests.add(decoding.digest)
                yield decoding


def _list_v0_5_decodings(decoder: Any, volume: Volume) -> list[LegacyDecoding]:
    """0.5.0 verified no checksum of an E2E or PNG image, and read a Nidek export as a directory of images."""
    if decoder is None:
        return []
    if volume.format == "DICOM":
        return list(_import_dicom_migration().list_v0_5_decodings(decoder, volume))
    is_e2e_or_images = volume.format == "Heidelberg .e2e" or isinstance(decoder, ImageSequenceDecoder)
    if not (is_e2e_or_images and volume.missing and volume.normalization == PixelNormalization()):
        return []
    pixels = replace(decoder, verify_checksums=False)().pixels
    if volume.format != nidek.FORMAT_NAME:
        return [LegacyDecoding(Volume(pixels).digest)]
    indices = sorted(decoder.paths)
    return [LegacyDecoding(Volume(pixels[indices]).digest, current_indices=tuple(indices))]


def _list_v0_4_decodings(decoder: Any, volume: Volume) -> list[LegacyDecoding]:
    """0.4.0 did not crop, invert or reorient by the pixels, and it grouped frames, pages and files differently."""
    if volume.format == "Synthetic":
        return [LegacyDecoding(_V0_4_DEMO_DIGEST)]
    if decoder is None:
        return []
    old_axes, decodings = IDENTITY_AXES, []
    if volume.format == "DICOM":
        decodings = _import_dicom_migration().list_v0_4_decodings(decoder)
    elif isinstance(decoder, ImageSequenceDecoder):
        decodings = _list_v0_4_image_decodings(decoder)
    elif volume.format in ("Multi-page TIFF", "Image"):
        decodings = _list_v0_4_tiff_decodings(decoder)
    elif volume.format in _ITK_FORMATS:
        old_axes = decoder.spacing_axes
        if len(volume) == 1 < min(decoder.shape):  # It took the colour channels of one B-scan for an axis.
            digest = Volume(convert_to_uint8(decoder.read_values()).transpose(old_axes)).digest
            return [LegacyDecoding(digest, is_reoriented=True, bscan_axis=None)]

    normalization = volume.normalization
    is_reoriented = normalization.orientation != Orientation(old_axes) or normalization.is_mirrored
    if not decodings and (is_reoriented or normalization.is_content_changed):
        decodings = [LegacyDecoding(Volume(decoder().pixels.transpose(old_axes)).digest)]
    if not is_reoriented:
        return decodings
    bscan_axis = old_axes.index(normalization.orientation.axes[0])
    return [
        replace(decoding, is_reoriented=True, bscan_axis=bscan_axis if decoding.bscan_axis == 0 else None)
        for decoding in decodings
    ]


def _list_v0_4_image_decodings(decoder: ImageSequenceDecoder) -> list[LegacyDecoding]:
    """It took the last number in a file name for the B-scan number."""
    paths, decodings = sort_by_name(decoder.source_paths), []
    index_by_path = {path: index for index, path in decoder.paths.items()}
    families = group_paths(paths, create_family_key(paths, lambda stem: _LAST_NUMBER.sub(r"#\2", stem)))
    groups = (
        filter_short_groups([sorted(family, key=_get_last_number) for family in families], len(paths)) if paths else []
    )
    for group in groups or [paths]:
        if group == list(index_by_path) or 2 * len(index_by_path.keys() & group) <= len(index_by_path):
            continue
        old_paths = group_by_size(group, {path: read_image_size(path) for path in group}).get(decoder.shape[1:], [])
        if old_paths and old_paths != list(index_by_path):
            shape = (len(old_paths), *decoder.shape[1:])
            old_decoder = ImageSequenceDecoder(shape, dict(enumerate(old_paths)), verify_checksums=False)
            decodings.append(_create_regrouped_decoding(old_decoder, list(map(index_by_path.get, old_paths))))
    return decodings


def _list_v0_4_tiff_decodings(decoder: Any) -> list[LegacyDecoding]:
    """It stacked all the pages of the most common size, and read colour planes as one B-scan."""
    stack, size = decoder.stack, Counter(decoder.page_sizes).most_common(1)[0][0]
    old_pages = find_pages_of_size(decoder.page_sizes, size)
    old_decoder = replace(
        decoder, stack=replace(stack, pages=old_pages, size=size, has_single_ifd=False), is_planar=False
    )
    if decoder.is_planar:
        return [LegacyDecoding(Volume(old_decoder().pixels).digest, bscan_axis=None)]
    index_by_page = {page: index for index, page in enumerate(stack.pages)}
    if stack.pages == old_pages or index_by_page.keys().isdisjoint(old_pages):
        return []
    return [_create_regrouped_decoding(old_decoder, list(map(index_by_page.get, old_pages)))]


def _create_regrouped_decoding(old_decoder: Any, current_indices: Sequence[int | None]) -> LegacyDecoding:
    digest = Volume(old_decoder().pixels).digest
    return LegacyDecoding(digest, current_indices=tuple(current_indices), is_merged=None in current_indices)


def _get_last_number(path: InputPath) -> int:
    return int(match[1]) if (match := _LAST_NUMBER.search(path.stem)) else 0


def _import_dicom_migration() -> Any:
    """Import on first use, as pydicom takes half a second to load."""
    return import_module("ubix_engine.io.legacy_digests.dicom")
