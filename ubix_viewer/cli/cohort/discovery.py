"""The scans that the command line names, found lazily so that the first result does not wait for a long search."""

import os
import re
from collections.abc import Callable, Generator, Iterable, Sequence
from itertools import count
from pathlib import Path, PurePath

from ubix_engine.io import Series
from ubix_engine.io.demo import create_demo_series
from ubix_viewer.export.label_volumes import is_exported_label_volume

_MAX_STEM_BYTES = 200
_OUTPUT_NAME_PATTERN = re.compile(r"(.+)-(?:scan|labels)\.nrrd", re.IGNORECASE)
_SUFFIX_PATTERN = re.compile(r"\.[a-z][a-z0-9]{1,4}(\.gz)?$", re.IGNORECASE)


def find_scans(
    paths: Sequence[str], search: Callable[[str], Iterable[Series]], include_demo: bool, layers_directory: Path | None
) -> Generator[tuple[Series, str]]:
    """Yield each scan that `search` finds in `paths`, with a unique stem for its label volume.

    Earlier outputs in `layers_directory` are skipped in a directory search. One that is named in `paths` is analyzed,
    and its stem is reserved so that it is not overwritten.
    """
    used_stems = {
        match[1].casefold() for path in paths if (match := _OUTPUT_NAME_PATTERN.fullmatch(PurePath(path).name))
    }
    if include_demo:
        yield create_demo_series(), _reserve_stem("demo", used_stems)
    for path in paths:
        for series in search(path):
            if not layers_directory:
                yield series, ""
            elif not _is_earlier_output(series, path, layers_directory):
                yield series, _reserve_stem(_derive_stem(series, path), used_stems)


def _is_earlier_output(series: Series, search_root: str, layers_directory: Path) -> bool:
    files = series.info.files
    return bool(files) and Path(search_root).is_dir() and is_exported_label_volume(files[0], layers_directory)


def _derive_stem(series: Series, search_root: str) -> str:
    """Return the scan's path relative to `search_root`, or else its name, as a file name without a suffix."""
    source = Path(series.info.source)
    relative_parts = source.relative_to(search_root).parts if source.is_relative_to(search_root) else ()
    stem = _SUFFIX_PATTERN.sub("", "_".join(relative_parts) or PurePath(os.path.abspath(source)).name)  # noqa: PTH100
    stem = os.fsencode(stem.lstrip("."))[-_MAX_STEM_BYTES:].decode(errors="ignore") or "scan"
    return f"{stem}-series-{series.info.series}" if series.info.series else stem


def _reserve_stem(stem: str, used_stems: set[str]) -> str:
    candidates = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    unique_stem = next(candidate for candidate in candidates if candidate.casefold() not in used_stems)
    used_stems.add(unique_stem.casefold())
    return unique_stem
