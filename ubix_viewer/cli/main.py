"""The ``ubix`` command. Only the selected subcommand's module is imported, to keep start-up short."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

COMMAND_NAMES = ("analyze", "report", "compare", "record", "pacs", "doctor")
_INTERRUPTED_STATUS = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line `argv`, by default the process's own, and return the exit status."""
    argv = sys.argv[1:] if argv is None else list(argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # on Windows, a pipe defaults to the ANSI code page
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    parser = _build_parser(argv[0] if argv and argv[0] in COMMAND_NAMES else None)
    arguments = parser.parse_args(argv)
    if "demo" in arguments and not (arguments.demo or arguments.path):
        parser.error("give a PATH, or --demo")
    return _dispatch_command(arguments)


def _build_parser(command_name: str | None) -> argparse.ArgumentParser:
    """Return the parser of `command_name`, or of the whole program if it is None."""
    parser = argparse.ArgumentParser(prog="ubix", description="Stage AMD in retinal OCT scans.", suggest_on_error=True)
    if not command_name:
        from ubix_engine import __version__
        from ubix_engine.staging.messages import RESEARCH_USE

        parser.epilog = RESEARCH_USE
        parser.add_argument("--version", action="version", version=f"UBIX Viewer {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in [command_name] if command_name else COMMAND_NAMES:
        import_module(f"ubix_viewer.cli.{name}").add_parser(subparsers)
    return parser


def _dispatch_command(arguments: argparse.Namespace) -> int:
    try:
        status = int(arguments.run(arguments))
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return _INTERRUPTED_STATUS
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        from ubix_viewer.services.error_log import describe_error

        print(f"ubix: {describe_error(error)}", file=sys.stderr)
    return 1
