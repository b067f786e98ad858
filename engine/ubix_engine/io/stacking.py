"""Parallel decoding of B-scans into one 8-bit array, within the size limits."""

import math
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ubix_engine.errors import ChecksumError, DamagedFileError, ReadError, SizeLimitError, TruncatedFileError
from ubix_engine.io.error_translation import InternalReadError, translate_read_errors
from ubix_engine.io.grayscale import convert_to_uint8
from ubix_engine.io.series import DecodeCallback, DecodedScan
from ubix_engine.scan.numbering import format_bscan_ranges
from ubix_engine.scan.volume import Localizer
from ubix_engine.threads import WORKER_COUNT

MULTIPLE_VOLUMES_MESSAGE = (
    "This file contains more than one volume, or several values per pixel. Save each volume as a separate file."
)
MAX_VOXELS = 2**32
MAX_SIDE = 8192
MAX_DEFLATE_RATIO = 1032  # The format's theoretical limit: a file that declares more is truncated.
_MAX_EXCESS_MISSING_COUNT = 256  # The number by which missing B-scans may outnumber the present ones.


def validate_shape(*shape: int) -> None:
    """Raise ``ReadError`` if a declared ``shape`` is empty or over the limits. Call it before allocating."""
    shape_text = " x ".join(map(str, shape))
    if min(shape) < 1:
        raise DamagedFileError(f"The file declares an empty scan ({shape_text}).")
    if max(shape) > MAX_SIDE or math.prod(map(int, shape)) > MAX_VOXELS:
        raise SizeLimitError(
            f"The scan is too large ({shape_text}): the limit is {MAX_SIDE} per side and {MAX_VOXELS:,} voxels."
        )


def stack_bscans(
    shape: tuple[int, int, int],
    decode_bscan: Callable[[int], NDArray[Any] | None],
    decode_localizer: Callable[[], Localizer | None] = lambda: None,
    on_progress: DecodeCallback | None = None,
) -> DecodedScan:
    """Decode the localizer and every B-scan of a (B-scan, depth, A-scan) ``shape`` on all cores.

    A B-scan is marked missing if ``decode_bscan`` raises ``ReadError``, or returns ``None`` or another size.
    ``on_progress`` is called while this thread would wait, as long as the B-scans are uint8 and none is missing.
    """
    validate_shape(*shape)
    errors: dict[int, ReadError] = {}

    def try_decode(index: int) -> NDArray[Any] | None:
        try:
            with translate_read_errors():
                bscan = decode_bscan(index)
        except InternalReadError:
            raise
        except ReadError as error:
            errors[index] = error
            return None
        return bscan if bscan is not None and bscan.shape == shape[1:] else None

    pixels: NDArray[Any] | None = None
    missing = set()
    executor = ThreadPoolExecutor(WORKER_COUNT)
    try:
        localizer_future = executor.submit(decode_localizer)
        pending = deque(executor.submit(try_decode, index) for index in range(shape[0]))
        for index in range(shape[0]):
            if (bscan := pending.popleft().result()) is None:
                missing.add(index)
                continue
            if pixels is None:
                pixels = np.zeros(shape, bscan.dtype)
            if not np.can_cast(bscan.dtype, pixels.dtype):
                pixels = pixels.astype(np.promote_types(bscan.dtype, pixels.dtype))
            pixels[index] = bscan
            if on_progress and pending and not pending[0].done() and pixels.dtype == np.uint8 and not missing:
                on_progress(pixels, index + 1)
        localizer = localizer_future.result()
    finally:
        executor.shutdown(cancel_futures=True)
    if pixels is None:
        if errors:
            raise errors[min(errors)]
        raise DamagedFileError("None of the B-scans could be decoded: their data is missing, truncated or damaged.")
    if len(missing) > (present_count := shape[0] - len(missing)) + _MAX_EXCESS_MISSING_COUNT:
        raise TruncatedFileError(f"The scan is truncated: it declares {shape[0]} B-scans and has {present_count}.")
    notes = _create_checksum_notes(errors, shape[0])
    return DecodedScan(convert_to_uint8(pixels), frozenset(missing), localizer, notes=notes)


def _create_checksum_notes(errors: dict[int, ReadError], bscan_count: int) -> tuple[str, ...]:
    has_failed = np.array([isinstance(errors.get(index), ChecksumError) for index in range(bscan_count)])
    if not has_failed.any():
        return ()
    return (f"The file is damaged: {format_bscan_ranges(has_failed)} failed the checksum. Copy or export it again.",)
