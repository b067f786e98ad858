"""Writes a scan's segmentation as NRRD files, without overwriting files from other software."""

from contextlib import suppress
from pathlib import Path

from ubix_engine import Analysis, UbixError

_GENERATOR_FIELD = b"generator:=UBIX Viewer"
_HEADER_BYTES = 2048


def write_label_volumes(analysis: Analysis, directory: Path, name: str) -> list[Path]:
    """Write ``NAME-labels.nrrd`` and ``NAME-scan.nrrd`` in ``directory``, and return their paths."""
    from ubix_engine.anatomy.labels import write_labels

    for path in (directory / f"{name}-labels.nrrd", directory / f"{name}-scan.nrrd"):
        if path.exists() and not is_exported_label_volume(path, directory):
            raise UbixError(f"{path} was not written by UBIX Viewer, and is not overwritten. Choose another directory.")
    return write_labels(analysis.volume, analysis.survey, directory, name)


def is_exported_label_volume(path: Path, directory: Path) -> bool:
    """Return whether ``path`` is a file that :func:`write_label_volumes` wrote in ``directory``."""
    with suppress(OSError):
        if path.suffix == ".nrrd" and path.parent.samefile(directory):
            with path.open("rb") as file:
                return _GENERATOR_FIELD in file.read(_HEADER_BYTES)
    return False
