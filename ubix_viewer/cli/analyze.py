"""``ubix analyze``. It imports the engine only after starting its worker, so that both processes load in parallel."""

import argparse
from contextlib import closing
from pathlib import Path

from ubix_viewer.cli import options
from ubix_viewer.cli.cohort.worker_pool import WorkerPool


def add_parser(subparsers: options.Subparsers) -> None:
    parser = subparsers.add_parser("analyze", help="stage and measure one or more scans")
    parser.add_argument("path", nargs="*", metavar="PATH", help="a scan's file or directory; * and ? are wildcards")
    parser.add_argument("--demo", action="store_true", help="use the synthetic scan")
    parser.add_argument("--recursive", action="store_true", help="analyze every scan under each directory")
    parser.add_argument("--json", action="store_true", help="print one JSON line per scan")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="also write a table; an interrupted one is resumed")
    parser.add_argument("--layers", type=Path, metavar="DIR", help="also write a label volume for each scan")
    parser.add_argument("--measure", type=_parse_measure, metavar="NAME", help="uncertainty; default: the model's own")
    parser.add_argument("--mode", choices=["hard", "soft"], default="hard", help="exclude or down-weight B-scans")
    parser.add_argument("--axes", type=_parse_axes, metavar="A,B,C", help="the axes that are B-scan, depth and A-scan")
    parser.add_argument("--upside-down", action="store_true", help="the vitreous is at the bottom")
    parser.add_argument("--jobs", type=options.parse_positive_int, metavar="N", help="analyze N scans in parallel")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="analyze on this Dask cluster")
    options.add_model_options(parser)
    parser.set_defaults(run=run_command)


def run_command(arguments: argparse.Namespace) -> int:
    """Analyze the paths in `arguments`, and return 1 if a scan could not be read."""
    arguments.path = options.expand_wildcards(arguments.path)
    needs_search_worker = arguments.recursive or len(arguments.path) > 1
    with closing(WorkerPool(initial_size=2 if needs_search_worker else 1)) as pool:
        from ubix_viewer.cli.cohort.pipeline import analyze_paths

        return 0 if analyze_paths(arguments, pool) else 1


def _parse_axes(text: str) -> tuple[int, ...]:
    axes = text.replace(",", " ").split()
    if sorted(axes) != ["0", "1", "2"]:
        raise argparse.ArgumentTypeError(f"'{text}' is not a permutation of 0, 1 and 2, such as 2,0,1")
    return tuple(map(int, axes))


def _parse_measure(text: str) -> str:
    from ubix_engine import Measure

    if text not in Measure:
        raise argparse.ArgumentTypeError(f"'{text}' is not one of {', '.join(Measure)}")
    return text
