"""Runs the benchmarks, and prints each one's table as Markdown."""

import argparse
import os
import platform
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from ubix_engine.threads import WORKER_COUNT

SECTIONS = (
    *("cpu", "peer", "gpu", "scale", "designs", "readers", "window", "follow_up", "registration"),
    *("record", "cohort", "pacs", "reports"),
)


def print_section(section: str) -> None:
    """Run the benchmark module `section` with a temporary record."""
    with TemporaryDirectory() as directory:
        os.environ["XDG_DATA_HOME"] = directory
        print(f"\n## {section}\n", flush=True)
        for row_index, row in enumerate(import_module(f"benchmarks.{section}").run_benchmark(Path(directory))):
            print(f"| {' | '.join(row)} |" + ("" if row_index else "\n|" + " --- |" * len(row)), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("sections", nargs="*", choices=SECTIONS, help="default: all")
    sections = parser.parse_args().sections or SECTIONS
    print(f"{platform.machine()}, {WORKER_COUNT} cores used, Python {platform.python_version()}")
    for section in sections:
        print_section(section)


if __name__ == "__main__":
    main()
