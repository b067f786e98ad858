"""``ubix doctor``."""

import argparse

from ubix_viewer.cli import options


def add_parser(commands: options.Subparsers) -> None:
    parser = commands.add_parser("doctor", help="show versions, the device and the model")
    options.add_model_options(parser)
    parser.set_defaults(run=run_command)


def run_command(arguments: argparse.Namespace) -> int:
    from ubix_viewer.services.diagnostics import collect_diagnostics

    for name, value in collect_diagnostics(options.load_ensemble(arguments)).items():
        print(f"{name + ':':<22}{value}")
    return 0
