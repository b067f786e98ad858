"""The arguments of ``ubix pacs``. pynetdicom is imported only when an action runs."""

import argparse
from pathlib import Path

from ubix_viewer.cli import options
from ubix_viewer.services.pacs.config import DEFAULT_CALLING_AE_TITLE, DEFAULT_LISTEN_PORT, DEFAULT_TIMEOUT_S


def add_parser(commands: options.Subparsers) -> None:
    pacs = commands.add_parser("pacs", help="find and fetch studies in a PACS, and send it reports")
    pacs.set_defaults(run=_run_action)
    actions = pacs.add_subparsers(required=True, metavar="ACTION", dest="action")
    connection, search = _build_connection_parser(), _build_search_parser()

    actions.add_parser("echo", parents=[connection], help="test the connection")
    actions.add_parser("find", parents=[search, connection], help="list the OCT studies that match, newest first")

    get = actions.add_parser("get", parents=[search, connection], help="fetch the OCT studies that match")
    get.add_argument("--visits", action="store_true", help="also fetch each patient's other OCT studies")
    get.add_argument("-o", "--output", type=Path, metavar="DIR", help="default: a private directory, and the worklist")

    send = actions.add_parser("send", parents=[connection], help="send the report on the scan at PATH, or a saved .dcm")
    options.add_scan_options(send)
    options.add_paper_option(send)
    options.add_grader_option(send)
    options.add_model_options(send)
    send.set_defaults(anonymous=False)
    send.add_argument("--confirm", action="store_true", help="send under an identity that the PACS did not give")

    actions.add_parser("setup", parents=[connection], help="remember a PACS, for the window too")
    actions.add_parser("forget", help="forget the PACS")


def _build_connection_parser() -> argparse.ArgumentParser:
    """Each option's destination is the :class:`PacsConfig` field that it sets, and defaults to None."""
    parser = argparse.ArgumentParser(add_help=False)
    add = parser.add_argument_group("the PACS").add_argument
    add("--peer", metavar="AE@HOST:PORT", help="default: the one that is set up")
    add(
        "--aet",
        dest="calling_ae_title",
        metavar="AE",
        help=f"this workstation's AE title (default: {DEFAULT_CALLING_AE_TITLE})",
    )
    add("--method", dest="retrieval", choices=["get", "move"], type=str.lower, help="C-GET (the default) or C-MOVE")
    add("--listen-port", type=int, metavar="PORT", help=f"where C-MOVE delivers (default: {DEFAULT_LISTEN_PORT})")
    add(
        "--timeout",
        dest="timeout_s",
        type=float,
        metavar="SECONDS",
        help=f"without network traffic (default: {DEFAULT_TIMEOUT_S})",
    )
    add("--tls", action=argparse.BooleanOptionalAction, help="encrypt, and check the PACS certificate")
    add("--ca", dest="ca_file", metavar="FILE", help="the authorities to trust (default: the system's)")
    add("--cert", dest="certificate_file", metavar="FILE", help="this workstation's certificate")
    add(
        "--key",
        dest="key_file",
        metavar="FILE",
        help="its private key; --ca, --cert and --key are PEM files, and imply --tls",
    )
    return parser


def _build_search_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(add_help=False)
    add = parser.add_argument_group("which studies").add_argument
    add("--patient-id", default="", metavar="ID")
    add("--name", default="", help="the beginning of the family name, then of the given name")
    add("--born", metavar="YYYY-MM-DD")
    add("--since", metavar="YYYY-MM-DD", help="the earliest study date")
    add("--until", metavar="YYYY-MM-DD", help="the latest")
    add("--accession", default="", metavar="NUMBER")
    add("--study", default="", metavar="UID")
    parser.add_argument("--json", action="store_true", help="print one JSON line a study")
    return parser


def _run_action(arguments: argparse.Namespace) -> int:
    from ubix_viewer.cli.pacs_actions import ACTIONS

    return ACTIONS[arguments.action](arguments)
