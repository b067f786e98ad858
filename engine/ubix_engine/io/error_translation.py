"""Translation of the exceptions raised while reading into ``ReadError`` types that name the cause."""

import logging
import traceback
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ubix_engine.errors import CancelledError, DamagedFileError, ReadError, UbixError

_logger = logging.getLogger(__name__)
_logger.addHandler(logging.NullHandler())


class InternalReadError(ReadError):
    """Reading failed because of a bug or a lack of memory. The file may be intact."""


@contextmanager
def translate_read_errors() -> Iterator[None]:
    """Convert any other exception in the block to a ``ReadError``. An unexpected type is an ``InternalReadError``."""
    try:
        yield
    except UbixError, CancelledError:
        raise
    except FileNotFoundError as error:
        raise ReadError("There is no such file or directory.") from error
    except MemoryError as error:
        message = "There is not enough free memory to read this scan. Close other programs and retry."
        raise InternalReadError(message) from error
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            raise ReadError(f"The file cannot be read: {error.strerror}.") from error
        raise _create_internal_error(error) from error


@contextmanager
def translate_parser_errors() -> Iterator[None]:
    """Wrap a call to a third-party parser, which may raise any exception type for damaged data.

    Those exceptions become a ``DamagedFileError``. Errors of the system or the installation pass through.
    """
    try:
        yield
    except UbixError, CancelledError, MemoryError, ImportError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno:  # A parser's own OSError has no error number.
            raise
        raise DamagedFileError from error


@contextmanager
def suppress_read_errors() -> Iterator[None]:
    """Skip the rest of the block if the file cannot be read. An ``InternalReadError`` is still raised."""
    try:
        with translate_read_errors():
            yield
    except InternalReadError:
        raise
    except ReadError:
        pass


def ignore_parser_warnings(package: str, message_patterns: Iterable[str]) -> None:
    """Ignore the warnings of ``package`` whose message starts with one of the regular expressions.

    Use it only for file defects that the parser tolerates or that the reader reports itself. Call it before each
    parse: ``warnings.catch_warnings`` is not thread-safe, and the host program may have reset the filters.
    """
    warnings.filterwarnings("ignore", "|".join(message_patterns), module=rf"{package}\.")


def _create_internal_error(error: Exception) -> InternalReadError:
    """Omit the exception's message, which can quote the file's name or content."""
    frame, line_number = list(traceback.walk_tb(error.__traceback__))[-1]
    description = f"{type(error).__name__} in {frame.f_globals.get('__name__')}, line {line_number}"
    _logger.error("A reader failed: %s", description)
    return InternalReadError(f"UBIX Viewer itself failed while reading this scan ({description}). Please report it.")
