"""The CSV table of ``ubix analyze``."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from ubix_engine import UbixError
from ubix_engine.atomic_write import translate_write_errors
from ubix_viewer.export import csv_writer, output_files, scan_table
from ubix_viewer.records.scan_history import ScanView


class CohortTable:
    """A new table is written row by row. An existing table is replaced only by :meth:`commit`, with all rows."""

    def __init__(self, path: Path) -> None:
        output_files.validate_output_path(path)
        self.path = path
        self._is_replacing = path.exists() and path.stat().st_size > 0
        self._pending = [csv_writer.encode_header(scan_table.COLUMNS)]
        self._is_started = self._has_result = False

    @property
    def may_overwrite_source(self) -> bool:
        """Whether the existing file could belong to a scan, so that all scans must be listed before it is replaced."""
        return self.path.exists() and self.path.resolve().suffix.lower() != ".csv"

    def validate_sources(self, paths: Sequence[str]) -> None:
        """Raise if one of `paths` is missing and a table would be replaced, or if all are missing."""
        missing = [path for path in paths if not os.path.lexists(path)]
        if missing and (self._is_replacing or len(missing) == len(paths)):
            raise UbixError(f"There is no such file or directory: {missing[0]}. {self.path} was not written.")

    def add_row(self, view: ScanView) -> None:
        """Add the row for `view`. It is written at once, unless an existing table is being replaced."""
        self._pending.append(csv_writer.encode_row(scan_table.COLUMNS, scan_table.get_row_cells(view)))
        self._has_result |= not view.scan.error
        if not self._is_replacing:
            self._flush()

    def commit(self) -> None:
        """Replace the existing table, unless no scan could be read."""
        if self._is_replacing and not self._has_result:
            raise UbixError(f"No scan could be read, so {self.path} was not replaced.")
        self._flush()

    def _flush(self) -> None:
        content = b"".join(self._pending)
        self._pending.clear()
        if self._is_started:
            with translate_write_errors(self.path), self.path.open("ab", buffering=0) as file:
                _append_atomically(file, content)
        else:
            output_files.write_output(self.path, content)
            self._is_started = True


def _append_atomically(file: BinaryIO, content: bytes) -> None:
    """Append all of `content` or, if the disk fills, none of it."""
    original_size = file.tell()
    try:
        while content:
            content = content[file.write(content) :]
    except BaseException:
        file.truncate(original_size)
        raise
