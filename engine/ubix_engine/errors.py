"""Errors caused by the input, not by the program. Each message is one line that can be shown to a user."""


class UbixError(Exception):
    """Base class of the errors that the user can correct."""


class ReadError(UbixError):
    """A path does not contain a readable scan."""


class NoScanError(ReadError):
    """An intact file of a known format contains no OCT. It is skipped when a scan is in the same directory."""


class ManyScansError(ReadError):
    """A path contains several scans where one was expected."""


class UnsupportedFormatError(ReadError):
    """A file's format, compression or pixel type is not supported."""


class SizeLimitError(ReadError):
    """A file declares more data than the size limits allow."""


class DamagedFileError(ReadError):
    """A file violates its own format."""

    def __init__(self, message: str = "The file is truncated or damaged.") -> None:
        super().__init__(message)


class TruncatedFileError(DamagedFileError):
    """A file ends before the data that it declares."""

    def __init__(self, message: str = "The file is truncated: it ends before the data that it declares.") -> None:
        super().__init__(message)


class ChecksumError(DamagedFileError):
    """A file's content does not match its stored checksum."""

    def __init__(self, message: str = "The file is damaged: it fails its checksum. Copy or export it again.") -> None:
        super().__init__(message)


class InvalidSpacingError(UbixError, ValueError):
    """An argument of ``Spacing`` is not a valid distance in micrometres."""


class BundleError(UbixError):
    """A model bundle is missing, damaged, or from a newer release."""


class CancelledError(Exception):
    """Raised by a progress callback to cancel the operation that called it."""
