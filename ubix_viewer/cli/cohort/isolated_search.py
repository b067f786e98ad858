"""Lists the scans in a path in a worker process, because listing runs native decoders that can crash."""

import os
from collections.abc import Generator, Iterator
from pathlib import Path

from ubix_engine import ReadError, list_series, walk
from ubix_engine.io import Series
from ubix_engine.io.directory_listing import list_visible_entries
from ubix_engine.io.format_detection import try_detect_format
from ubix_engine.io.series import create_failed_series
from ubix_viewer.cli.cohort.worker_pool import WorkerCrashedError, WorkerPool

CRASH_MESSAGE = "Reading this crashed the decoder. The file may be damaged, or too large."

_active_search: Iterator[Series] = iter(())  # in a worker process


def search_path(path: str, recursive: bool) -> Iterator[Series]:
    """Yield the scans in `path`, in this process. A path that cannot be listed yields one failed series."""
    try:
        descendants = walk(path) if recursive and os.path.isdir(path) else iter(())  # noqa: PTH112
        if first := next(descendants, None):
            yield first
            yield from descendants
        else:
            yield from list_series(path)
    except ReadError as error:
        yield create_failed_series(error, source=path)


def search_path_in_pool(pool: WorkerPool, path: str, recursive: bool) -> Iterator[Series]:
    """Yield the scans in `path` as a worker finds them. A file that crashes the worker yields a failed series."""
    yield from _CrashTolerantSearch(pool, recursive).search(path, is_root=True)


class _CrashTolerantSearch:
    """After a crash, searches each entry of the directory separately, and skips the scans already yielded."""

    def __init__(self, pool: WorkerPool, recursive: bool) -> None:
        self._pool, self._recursive = pool, recursive
        self._yielded_keys: set[object] = set()
        self._listed_files: set[Path] = set()

    def search(self, path: str, is_root: bool = False) -> Iterator[Series]:
        """Yield the scans in `path` that have not been yielded yet."""
        try:
            with self._pool.lease_worker() as worker:
                worker.call(_start_search, path, self._recursive)
                while series := worker.call(_get_next_series):
                    key = series.info.files or series.info.source, series.info.series
                    if is_root or not (key in self._yielded_keys or series.is_unrelated):
                        self._yielded_keys.add(key)
                        self._listed_files.update(file.absolute() for file in series.info.files)
                        yield series
        except WorkerCrashedError:
            if not (self._recursive and Path(path).is_dir()) or (yield from self._search_entries(Path(path))):
                yield create_failed_series(ReadError(CRASH_MESSAGE), source=path)

    def _search_entries(self, directory: Path) -> Generator[Series, None, bool]:
        """Search each entry. Return whether loose images were skipped, which form a scan only together."""
        entries = [entry for entry in list_visible_entries(directory) if isinstance(entry, Path)]
        has_loose_images = False
        for file in (entry for entry in entries if entry.is_file()):
            if file.absolute() in self._listed_files or not (format_name := try_detect_format(file)):
                continue
            if format_name == "images":
                has_loose_images = True
            else:
                yield from self.search(str(file))
        for subdirectory in (entry for entry in entries if entry.is_dir() and not entry.is_symlink()):
            yield from self.search(str(subdirectory))
        return has_loose_images


def _start_search(path: str, recursive: bool) -> None:
    global _active_search
    _active_search = search_path(path, recursive)


def _get_next_series() -> Series | None:
    return next(_active_search, None)
