"""Options that several subcommands share. The engine is imported only by the functions that need it."""

import argparse
import glob
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ubix_engine import Ensemble
    from ubix_engine.io import Series
    from ubix_viewer.services.record_service import RecordService

type Subparsers = argparse._SubParsersAction[argparse.ArgumentParser]


def add_model_options(parser: argparse.ArgumentParser) -> None:
    """Add ``--model`` and ``--device`` to `parser`."""
    parser.add_argument("--model", type=Path, metavar="DIR", help="a bundle other than the shipped one")
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")


def add_scan_options(parser: argparse.ArgumentParser) -> None:
    """Add the optional PATH, ``--demo`` and ``--series`` to `parser`."""
    parser.add_argument("path", nargs="?", metavar="PATH", help="a scan's file or directory")
    parser.add_argument("--demo", action="store_true", help="use the synthetic scan")
    parser.add_argument("--series", type=int, metavar="N", help="which scan, if PATH holds several")


def add_paper_option(parser: argparse.ArgumentParser) -> None:
    """Add ``--paper`` to `parser`."""
    parser.add_argument("--paper", choices=["a4", "letter"], default="a4", type=str.lower)


def add_grader_option(parser: argparse.ArgumentParser) -> None:
    """Add ``--reader`` to `parser`."""
    parser.add_argument("--reader", metavar="NAME", help="act as this grader, with their gradings and masking")


def parse_positive_int(text: str) -> int:
    """Convert `text` for argparse, refusing zero and negative values."""
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive integer")
    return int(text)


def expand_wildcards(paths: Iterable[str]) -> list[str]:
    """Expand ``*`` and ``?``, which Windows shells pass on. A path that exists, or matches nothing, is unchanged."""
    expanded = []
    for path in paths:
        is_pattern = ("*" in path or "?" in path) and not os.path.lexists(path)
        matches = sorted(glob.glob(path.replace("[", "[[]"))) if is_pattern else []  # noqa: PTH207
        expanded += matches or [path]
    return expanded


def select_series(arguments: argparse.Namespace) -> Series:
    """Return the scan that the options of :func:`add_scan_options` select."""
    from ubix_engine import UbixError
    from ubix_engine.io import choose_series
    from ubix_engine.io.demo import create_demo_series

    if arguments.demo:
        return create_demo_series()
    if len(paths := expand_wildcards([arguments.path])) > 1:
        raise UbixError(f"{arguments.path} matches {len(paths)} paths; expected one.")
    return choose_series(paths[0], arguments.series)


def load_ensemble(arguments: argparse.Namespace) -> Ensemble:
    """Load the model that the options of :func:`add_model_options` select, and warn if CUDA was requested in vain."""
    from ubix_engine import Ensemble

    ensemble = Ensemble(arguments.model, arguments.device)
    if warning := describe_cpu_fallback(ensemble, arguments.device):
        print_warning(warning)
    return ensemble


def describe_cpu_fallback(ensemble: Ensemble, requested_device: str) -> str:
    """Return why `ensemble` runs on the CPU if `requested_device` is ``"cuda"``, else an empty string."""
    reason = ensemble.runtime.why_not_cuda
    return f"running on the CPU, because {reason}." if requested_device == "cuda" and reason else ""


def print_warning(message: str) -> None:
    """Print `message` on standard error, after the program's name."""
    print(f"ubix: {message}", file=sys.stderr, flush=True)


@contextmanager
def open_record_service(grader_name: str | None = None, writable: bool = False) -> Iterator[RecordService]:
    """Open the record as `grader_name` or unattributed, and warn afterwards if an exposure could not be stored."""
    from ubix_viewer.services.record_service import open_records

    with open_records(grader_name, writable) as records:
        yield records
    if records.exposure_error:
        print_warning(f"This viewing was not recorded, so a later grade may pass as masked. {records.exposure_error}")
