"""Inheritance of gradings from a scan that an earlier release decoded to different pixels, and so to another digest."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from sqlite3 import Connection

from msgspec import structs

from ubix_engine.io.legacy_digests import LegacyDecoding
from ubix_engine.scan.orientation import IDENTITY_AXES
from ubix_viewer.records.gradings import Grading
from ubix_viewer.records.history_store import load_histories
from ubix_viewer.records.scan_history import ScanHistory
from ubix_viewer.records.scan_matching import find_stored_scan
from ubix_viewer.records.scans import Corrections, Scan

_MERGED_SCAN_CAUTION = (
    "This grade was given when this scan was loaded together with another eye or visit, and may be about either."
)


def find_legacy_history(connection: Connection, scan: Scan, decodings: Iterable[LegacyDecoding]) -> ScanHistory | None:
    """Return the history stored under the first of ``decodings`` that has one, with current B-scan indices."""
    for decoding in decodings:
        if legacy_scan := find_stored_scan(connection, replace(scan, digest=decoding.digest)):
            [history] = load_histories(connection, [legacy_scan.id])
            corrections = legacy_scan.corrections
            if decoding.is_reoriented:
                corrections = replace(corrections, axes=IDENTITY_AXES, upside_down=False)
            if decoding.is_merged:
                corrections = replace(corrections, eye=None)
            versions = tuple(_remap_grading(version, decoding, corrections) for version in history.versions)
            return ScanHistory(replace(scan, corrections=corrections), versions, (), history.exposures, legacy_scan.id)
    return None


def _remap_grading(version: Grading, decoding: LegacyDecoding, corrections: Corrections) -> Grading:
    """Convert the B-scan indices of ``version``. Pixel coordinates are dropped if the B-scans were reoriented."""
    get_index = partial(decoding.get_current_index, axes=version.orientation.axes)
    get_index_of_same_pixels = (lambda _: None) if decoding.is_reoriented else get_index
    settings = version.settings
    return replace(
        version,
        settings=replace(
            settings,
            overrides={i: value for old, value in settings.overrides.items() if (i := get_index(old)) is not None},
            fovea=_remap_fovea(settings.fovea, get_index_of_same_pixels),
            edits=tuple(
                structs.replace(edit, bscan=index)
                for edit in settings.edits
                if (index := get_index_of_same_pixels(edit.bscan)) is not None
            ),
        ),
        calipers=tuple(
            replace(caliper, bscan=index)
            for caliper in version.calipers
            if (index := get_index_of_same_pixels(caliper.bscan)) is not None
        ),
        key_images=tuple(dict.fromkeys(index for index in map(get_index, version.key_images) if index is not None)),
        orientation=corrections.orientation if decoding.is_reoriented else version.orientation,
        measurements=None,
        caution=_MERGED_SCAN_CAUTION if decoding.is_merged else version.caution,
    )


def _remap_fovea(
    fovea: tuple[float, float] | None, get_index: Callable[[int], int | None]
) -> tuple[float, float] | None:
    if fovea is None or (index := get_index(round(fovea[0]))) is None:
        return None
    return index + fovea[0] - round(fovea[0]), fovea[1]
