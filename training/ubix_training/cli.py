"""The ``ubix-train`` command. Parsing is apart from :mod:`ubix_training.commands`, which imports torch."""

import argparse
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from ubix_engine.errors import UbixError


def main(argv: Sequence[str] | None = None) -> int:
    """Run ``ubix-train`` with ``argv``, by default the process's arguments, and return the exit status."""
    arguments = _create_parser().parse_args(argv)
    try:
        if not find_spec("torch"):
            raise UbixError("Training needs the train extra: pip install '.[train]'")
        from ubix_training import commands

        getattr(commands, f"run_{arguments.command.replace('-', '_')}")(arguments)
    except (UbixError, OSError) as error:
        print(f"ubix-train: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\nInterrupted. Run the same command to resume.", file=sys.stderr)
        return 130
    return 0


def _create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="ubix-train", description="Build and evaluate models for UBIX Viewer.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND", dest="command")
    output_options = argparse.ArgumentParser(add_help=False)
    output_options.add_argument("--out", type=Path, required=True, metavar="DIR")
    kermany_options = argparse.ArgumentParser(add_help=False, parents=[output_options])
    kermany_options.add_argument(
        "--kermany", type=Path, metavar="DIR", help="also use kermany_large.csv, whose images are in DIR"
    )
    fine_tuning_options = argparse.ArgumentParser(add_help=False)
    fine_tuning_options.add_argument("--fine-tune", type=Path, metavar="DIR", help="start from this bundle's weights")
    scale_options = argparse.ArgumentParser(add_help=False)
    for meaning in ("neovascular", "atrophic"):
        scale_options.add_argument(
            f"--{meaning}", nargs="*", metavar="NAME", help=f"the {meaning} stages of a scale of your own, if any"
        )
    data_options = argparse.ArgumentParser(add_help=False, parents=[kermany_options])
    data_options.add_argument(
        "data", type=Path, metavar="DATA", help="a CSV table, or a directory with index.csv or labels.json"
    )
    data_options.add_argument(
        "--stages", nargs="+", metavar="NAME", help="circl, three, or DATA's stages, healthiest first"
    )
    training = argparse.ArgumentParser(add_help=False, parents=[data_options, fine_tuning_options, scale_options])
    training.add_argument(
        "--recipe", metavar="NAME|FILE", help="default, fine-tune, volumes, paper, mirel, smoke or a TOML file"
    )
    evaluation_options = argparse.ArgumentParser(add_help=False, parents=[data_options])
    evaluation_options.add_argument("--model", type=Path, metavar="DIR", help="a bundle other than the shipped one")
    evaluation_options.add_argument(
        "--harmonise", type=int, nargs="+", metavar="N", help="for each stage of the finer scale, the coarser's, from 0"
    )

    build = commands.add_parser("build", parents=[training], help="fit, calibrate and export a bundle")
    build.add_argument("--keep-checkpoints", action="store_true", help="leave the torch weights in DIR/checkpoints")
    fit = commands.add_parser("fit", parents=[training], help="fit some members only, for build to finish")
    fit.add_argument("--member", type=int, nargs="+", required=True, metavar="N", help="counted from 1")
    anatomy = commands.add_parser(
        "anatomy", parents=[kermany_options, fine_tuning_options], help="train and export the segmentation network"
    )
    anatomy.add_argument("data", type=Path, metavar="DATA", help="a directory with bscans, lesions and layers.npz")
    anatomy.add_argument("--steps", type=_parse_positive_int, default=16_000, metavar="N", help="default 16000")
    anatomy.add_argument(
        "--batch", type=_parse_positive_int, default=12, metavar="N", help="B-scans in a step; default 12"
    )
    anatomy.add_argument("--seed", type=int, default=0, metavar="N")
    calibrate = commands.add_parser(
        "calibrate", parents=[evaluation_options, scale_options], help="refit a bundle on DATA's validation split"
    )
    calibrate.add_argument("--anatomy", type=Path, metavar="FILE", help="replace the bundle's segmentation network")

    evaluate = commands.add_parser(
        "evaluate", parents=[evaluation_options], help="measure a bundle on DATA's test split"
    )
    evaluate.add_argument("--external", type=Path, metavar="DIR", help="B-scans from other scanners, with index.csv")
    evaluate.add_argument("--diabetic", type=Path, metavar="DIR", help="B-scans with and without oedema, likewise")
    evaluate.add_argument("--tracings", type=Path, metavar="DIR", help="B-scans that people traced, with lines.npz")
    evaluate.add_argument(
        "--neovascular-scans", type=Path, metavar="DIR", help="B-scans with experts' outlines of fluid and PED"
    )
    evaluate.add_argument("--volumes", type=Path, metavar="DIR", help="a directory of whole eyes")
    evaluate.add_argument(
        "--leave-one-out", metavar="RECIPE", help="train without each artifact kind, such as 'ablation'"
    )
    evaluate.add_argument(
        "--folds", type=_parse_positive_int, metavar="N", help="leave several kinds out at once, in N models"
    )
    evaluate.add_argument(
        "--card", type=Path, metavar="FILE", help="the model card to update; default DIR/model-card.md"
    )
    commands.add_parser("baseline", parents=[training], help="train the 3D ResNet-18, and measure it on the test split")

    published = commands.add_parser(
        "import-published", parents=[output_options], help="bundle the UBIX authors' checkpoints"
    )
    published.add_argument(
        "checkpoints", type=Path, nargs="+", metavar="PATH", help="the five files, or their directory"
    )

    papers = commands.add_parser("reproduce", help="repeat a paper's experiments").add_subparsers(
        required=True, dest="paper"
    )
    mirel = _add_experiment_arguments(
        papers.add_parser("mirel", help="the MIREL poster's table, on MNIST-bags"), "digits"
    )
    mirel.add_argument("--seeds", type=int, choices=range(1, 6), default=5, help="for the repeated rows; default 5")
    mirel.add_argument("--rows", nargs="+", default=(), metavar="NAME", help="run only these, and keep the rest in DIR")
    mirel.add_argument("--epochs", type=_parse_positive_int, default=200, metavar="N", help="at most; default 200")
    ubix = _add_experiment_arguments(
        papers.add_parser("ubix", help="the UBIX paper's comparisons, on public B-scans"), "bscans"
    )
    ubix.add_argument(
        "--steps", type=_parse_positive_int, default=300, metavar="N", help="for each network; default 300"
    )
    return parser


def _add_experiment_arguments(parser: argparse.ArgumentParser, directory_name: str) -> argparse.ArgumentParser:
    parser.add_argument("data", type=Path, nargs="?", metavar="DATA", help=f"default $UBIX_DATA/{directory_name}")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default reproduction/PAPER")
    parser.add_argument(
        "--jobs", type=_parse_positive_int, metavar="N", help="runs side by side; default one a core, up to 4"
    )
    parser.set_defaults(default_directory=directory_name)
    return parser


def _parse_positive_int(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError("must be a whole number above 0")
    return int(text)


if __name__ == "__main__":
    sys.exit(main())
