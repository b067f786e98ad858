"""A scan that has been found in a source but not yet decoded."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NoReturn, Protocol, Self

from numpy.typing import NDArray

from ubix_engine.arrays import Pixels
from ubix_engine.errors import NoScanError, ReadError
from ubix_engine.io.error_translation import translate_read_errors
from ubix_engine.io.grayscale import convert_to_uint8
from ubix_engine.io.paths import InputPath
from ubix_engine.io.zip_archive import clear_archive_cache_on_exit
from ubix_engine.scan.provenance import PixelNormalization
from ubix_engine.scan.volume import Localizer, ScanInfo, Volume

MIN_STACK_SIZE = 4
"""Fewer loose images than this are treated as screenshots when another scan is in the same directory."""

type DecodeCallback = Callable[[Pixels, int], None]
"""Receives the output array and the number of leading B-scans that are decoded so far."""


@dataclass(frozen=True)
class DecodedScan:
    """The result of decoding. ``info_overrides`` replace fields of ``Series.info``, and ``notes`` extend its notes."""

    pixels: Pixels
    missing: frozenset[int] = frozenset()
    localizer: Localizer | None = None
    normalization: PixelNormalization = PixelNormalization()  # noqa: RUF009 (it is frozen)
    info_overrides: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


type Decoder = Callable[[], DecodedScan]


class IncrementalDecoder(Protocol):
    """A decoder of compressed frames, which are slow enough to be worth using before all are decoded."""

    def __call__(self, on_progress: DecodeCallback | None = None) -> DecodedScan: ...

    def decode_bscan(self, index: int) -> NDArray[Any] | None: ...


@dataclass(frozen=True)
class Series:
    """A listed scan. It is sent to worker processes, so its callables must be picklable.

    Attributes
    ----------
    info, bscan_count
        The metadata and the number of B-scans according to the headers; decoding can change both.
        ``bscan_count`` is 0 for a file that was found but cannot be read.
    is_unrelated
        Whether such a file is intact and contains no OCT.
    raw_decoder
        Decodes the pixels as stored, before any normalization. Only ``legacy_digests`` uses it.
    incremental_decoder
        Gives the same result as ``decode``, for compressed frames.
    sample
        Decodes a few slices, for formats that also store photographs and label maps.
    image_paths
        The image files that belong to this scan, and are therefore not listed separately.
    """

    info: ScanInfo
    bscan_count: int
    decode: Decoder = field(repr=False)
    is_unrelated: bool = False
    raw_decoder: Decoder | None = field(default=None, repr=False)
    incremental_decoder: IncrementalDecoder | None = field(default=None, repr=False)
    sample: Callable[[], list[NDArray[Any]]] | None = field(default=None, repr=False)
    image_paths: tuple[InputPath, ...] = field(default=(), repr=False)

    def load(self, on_progress: Callable[[Volume, int], None] | None = None) -> Volume:
        """Decode the scan, or raise ``ReadError``.

        For compressed 8-bit frames, ``on_progress(partial_volume, decoded_count)`` is called in this thread whenever
        it would otherwise wait for the decoding threads. ``partial_volume.pixels[:decoded_count]`` is final. The
        returned volume shares that array, but decoding can still change its ``spacing`` and ``missing``.
        """
        partial_volume: Volume | None = None

        def report_progress(pixels: Pixels, decoded_count: int) -> None:
            nonlocal partial_volume
            partial_volume = partial_volume or Volume(pixels, **self.info.get_fields())
            if on_progress:
                on_progress(partial_volume, decoded_count)

        with translate_read_errors(), clear_archive_cache_on_exit():
            decoder = self.incremental_decoder
            decoded = decoder(report_progress) if decoder and on_progress else self.decode()
        fields = self.info.get_fields() | decoded.info_overrides
        fields["notes"] = self.info.notes + decoded.notes
        return Volume(decoded.pixels, decoded.missing, decoded.localizer, decoded.normalization, **fields)

    def decode_central_bscan(self) -> Pixels | None:
        """Decode B-scan ``bscan_count // 2`` as a preview. Return ``None`` if that fails or would save no time."""
        if not self.incremental_decoder:
            return None
        try:
            with translate_read_errors(), clear_archive_cache_on_exit():
                bscan = self.incremental_decoder.decode_bscan(self.bscan_count // 2)
                return None if bscan is None else convert_to_uint8(bscan)
        except ReadError:
            return None

    def replace_info(self, **fields: Any) -> Self:
        """Return a copy with these fields of ``info`` replaced."""
        return replace(self, info=replace(self.info, **fields))

    def add_notes(self, *notes: str) -> Self:
        """Return a copy with ``notes`` appended to ``info.notes``."""
        return self.replace_info(notes=self.info.notes + notes)


def create_failed_series(error: ReadError, label: str = "", source: str = "") -> Series:
    """Return a placeholder that raises ``error`` when loaded, so that one bad file does not abort a listing."""
    raise_error = partial(_raise_error, type(error), str(error))
    return Series(ScanInfo(source=source, label=label), 0, raise_error, isinstance(error, NoScanError))


def try_list_series(list_function: Callable[[], list[Series]], label: str = "") -> list[Series]:
    """Return the result of ``list_function``, or one failed series with ``label`` if it raises."""
    try:
        with translate_read_errors():
            return list_function()
    except ReadError as error:
        return [create_failed_series(error, label)]


def _raise_error(error_type: type[ReadError], message: str) -> NoReturn:
    raise error_type(message)
