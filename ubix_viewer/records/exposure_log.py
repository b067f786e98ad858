"""Exposures whose viewer is unknown, as when a command runs without ``--reader``.

They are kept in an append-only file beside the record, so that such a command neither creates, migrates nor locks the
record. Each line is a one-way hash of a pixel digest and an exposure, and identifies no patient.
"""

from collections.abc import Iterable
from pathlib import Path

from ubix_viewer.records.database import RecordError
from ubix_viewer.records.gradings import Exposure
from ubix_viewer.records.identity import hash_values


class ExposureLog:
    """The log file at ``path``. Both methods raise :class:`RecordError` if it cannot be accessed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._written_lines: set[bytes] | None = None

    def append_exposures(self, exposures: Iterable[tuple[str, Exposure]]) -> None:
        """Append the pairs of a pixel digest and an exposure that the log does not contain yet."""
        if self._written_lines is None:
            self._written_lines = set(self._read_content().splitlines(keepends=True))
        if new_lines := {_encode_line(*exposure) for exposure in exposures} - self._written_lines:
            try:
                self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
                self.path.touch(0o600)
                with self.path.open("ab") as file:
                    file.write(b"".join(new_lines))
            except OSError as error:
                raise RecordError(f"{self.path} cannot be written: {error.strerror}.") from error
            self._written_lines |= new_lines

    def read_exposures(self, digest: str) -> set[Exposure]:
        """Return the logged exposures of the pixels with ``digest``, including those of other processes."""
        content = self._read_content()
        return {exposure for exposure in Exposure if _encode_line(digest, exposure) in content}

    def _read_content(self) -> bytes:
        try:
            return self.path.read_bytes()
        except FileNotFoundError, NotADirectoryError:
            return b""
        except OSError as error:
            raise RecordError(f"{self.path} cannot be read: {error.strerror}.") from error


def _encode_line(digest: str, exposure: Exposure) -> bytes:
    return f"{hash_values('exposure', digest, exposure.value)}\n".encode()
