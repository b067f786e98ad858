"""Atomic file replacement: a concurrent reader sees either the old or the new content."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ubix_engine.errors import UbixError


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to. It replaces ``path`` if the block succeeds, and is deleted otherwise."""
    temporary_path = path.parent / f".ubix-{os.urandom(6).hex()}.part"
    with translate_write_errors(path):
        try:
            yield temporary_path
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Convert an ``OSError`` in the block to a ``UbixError`` that names ``path``."""
    try:
        yield
    except OSError as error:
        raise UbixError(f"Could not write {path}: {error.strerror}.") from error
