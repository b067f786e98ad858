"""The log of internal errors. It contains no patient data."""

import traceback
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from ubix_engine import UbixError, __version__
from ubix_engine.io.error_translation import InternalReadError
from ubix_viewer.records.database import get_data_directory


def get_log_path() -> Path:
    """Return the path of ``errors.log``, beside the record."""
    return get_data_directory() / "errors.log"


def log_error(error: BaseException) -> str:
    """Log an internal ``error``, and return a message for the user."""
    with suppress(OSError):
        get_data_directory(create=True)
        get_log_path().touch(0o600)
        with get_log_path().open("a", encoding="utf-8") as file:
            file.write(format_log_entry(error))
    return f"Internal error ({type(error).__name__}). A log without patient data is in {get_log_path()}"


def format_log_entry(error: BaseException) -> str:
    """Format the type and the traceback of ``error``. Its message is omitted, because it can contain a name."""
    frames = "".join(
        f"  {'/'.join(Path(frame.filename).parts[-2:])}:{frame.lineno} in {frame.name}\n"
        for frame in traceback.extract_tb(error.__traceback__)
    )
    return f"{datetime.now():%Y-%m-%d %H:%M:%S} UBIX Viewer {__version__}: {type(error).__name__}\n{frames}\n"


def describe_error(error: Exception) -> str:
    """Return a message for the user about any ``error``, and log it if it is internal."""
    if isinstance(error, InternalReadError) and error.__cause__ and not isinstance(error.__cause__, MemoryError):
        log_error(error.__cause__)
    return str(error) if isinstance(error, UbixError) else log_error(error)
