"""The actions of ``ubix pacs``."""

import json
from argparse import Namespace
from collections.abc import Callable
from copy import replace
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ubix_engine import walk
from ubix_viewer.cli import options
from ubix_viewer.cli.report import create_reports
from ubix_viewer.presentation import pacs as messages
from ubix_viewer.records import worklist
from ubix_viewer.records.scans import Scan
from ubix_viewer.services.pacs.association import send_echo
from ubix_viewer.services.pacs.config import (
    PacsConfig,
    PacsError,
    delete_pacs_config,
    load_pacs_config,
    save_pacs_config,
)
from ubix_viewer.services.pacs.query import Study, StudyQuery, find_studies, find_visits, parse_iso_date
from ubix_viewer.services.pacs.retrieve import NoScansError, RetrievedStudy, retrieve_study
from ubix_viewer.services.pacs.send import UnconfirmedIdentityError, read_saved_report, send_report
from ubix_viewer.services.pacs.tls import check_certificates
from ubix_viewer.services.pacs.transfer import RetrievalProgress

_CONNECTION_FIELDS = ("calling_ae_title", "retrieval", "listen_port", "timeout_s", "tls")
_TLS_FILE_FIELDS = ("ca_file", "certificate_file", "key_file")


def _run_echo(arguments: Namespace) -> int:
    send_echo(config := _resolve_config(arguments))
    print(f"{config} responds.")
    return 0


def _run_find(arguments: Namespace) -> int:
    studies = find_studies(_resolve_config(arguments), _build_query(arguments))
    if not studies:
        options.print_warning(messages.NO_MATCH)
    elif arguments.json:
        print("\n".join(json.dumps(_serialize_study(study)) for study in studies))
    else:
        rows = [
            (*messages.STUDY_HEADINGS, "Study UID"),
            *((*messages.format_study_cells(study), study.uid) for study in studies),
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        print("\n".join("  ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in rows))
    if warning := messages.describe_missing_names(studies):
        options.print_warning(warning)
    return 0


def _run_get(arguments: Namespace) -> int:
    config = _resolve_config(arguments)
    matches = find_studies(config, _build_query(arguments))
    if not matches:
        raise PacsError(messages.NO_MATCH)
    requested = dict.fromkeys(matches)
    if arguments.visits:
        for study in {study.patient: study for study in matches}.values():
            requested |= dict.fromkeys(find_visits(config, study))
    received_count = failure_count = 0
    for study in requested:
        try:
            retrieved = _retrieve_with_progress(config, study, arguments.output)
        except PacsError as error:
            # A PACS that omits SOPClassUID also lists studies of photographs alone.
            if arguments.study == study.uid or not isinstance(error, NoScansError):
                options.print_warning(f"Could not fetch {messages.describe_visit(study)}. {error}")
                failure_count += 1
            continue
        received_count += 1
        if retrieved.skipped_count:
            options.print_warning(messages.describe_skipped_files(retrieved))
        if not arguments.output:
            _add_to_worklist(retrieved.directory)
        location = {"folder": str(retrieved.directory), "files": [str(file) for file in retrieved.files]}
        print(json.dumps(_serialize_study(study) | location) if arguments.json else retrieved.directory, flush=True)
    if not (received_count or failure_count):
        raise PacsError(messages.NO_MATCH)
    return 1 if failure_count else 0


def _run_send(arguments: Namespace) -> int:
    config = _resolve_config(arguments)
    saved = None if arguments.demo else read_saved_report(Path(arguments.path))
    dicom_objects = [saved] if saved else _render_report(arguments)
    try:
        result = send_report(config, dicom_objects, arguments.confirm)
    except UnconfirmedIdentityError as error:
        identities = " ".join(f"{heading} {person}." for heading, person in messages.list_identities(error))
        raise PacsError(f"Nothing was sent. {error} {identities} If that is right, add --confirm.") from error
    print(messages.describe_send_result(config, result))
    return 0


def _run_setup(arguments: Namespace) -> int:
    check_certificates(config := _resolve_config(arguments))
    save_pacs_config(config)
    print(f"The PACS is now {config}. Test it with: ubix pacs echo")
    return 0


def _run_forget(_: Namespace) -> int:
    delete_pacs_config()
    print("No PACS is set up.")
    return 0


ACTIONS: dict[str, Callable[[Namespace], int]] = {
    "echo": _run_echo,
    "find": _run_find,
    "get": _run_get,
    "send": _run_send,
    "setup": _run_setup,
    "forget": _run_forget,
}


def _resolve_config(arguments: Namespace) -> PacsConfig:
    """Apply the options to the saved settings. A ``--peer`` that names the saved PACS keeps them, including TLS."""
    named = None if arguments.peer is None else PacsConfig.from_peer(arguments.peer)
    try:
        saved = load_pacs_config()
    except PacsError:
        if not (named and arguments.action == "setup"):
            raise
        saved = None
    config = named if named and str(named).lower() != str(saved).lower() else saved
    if not config:
        raise PacsError("No PACS is set up. Give --peer AE@HOST:PORT, or run ubix pacs setup once.")
    overrides: dict[str, Any] = {
        name: value for name in _CONNECTION_FIELDS if (value := getattr(arguments, name)) is not None
    }
    if files := {name: str(Path(path).absolute()) for name in _TLS_FILE_FIELDS if (path := getattr(arguments, name))}:
        overrides = {"tls": True} | files | overrides
    return replace(config, called_ae_title=(named or config).called_ae_title, **overrides)


def _build_query(arguments: Namespace) -> StudyQuery:
    born, since, until = (
        parse_iso_date(day) if day else None for day in (arguments.born, arguments.since, arguments.until)
    )
    return StudyQuery(arguments.patient_id, arguments.name, born, since, until, arguments.accession, arguments.study)


def _serialize_study(study: Study) -> dict[str, str | None]:
    patient = study.patient
    return {
        "study_uid": study.uid,
        "date": study.study_date.isoformat() if study.study_date else None,
        "patient_id": patient.id,
        "name": patient.name,
        "born": patient.born.isoformat() if patient.born else None,
        "accession": study.accession or None,
        "description": study.description or None,
    }


def _retrieve_with_progress(config: PacsConfig, study: Study, output_directory: Path | None) -> RetrievedStudy:
    """Retrieve `study`, with a progress line if standard error is a terminal."""
    with tqdm(bar_format="{desc}", leave=False, disable=None) as bar:

        def show_progress(progress: RetrievalProgress) -> None:
            bar.set_description_str(messages.describe_retrieval(study, progress))

        return retrieve_study(config, study, output_directory, show_progress)


def _add_to_worklist(directory: Path) -> None:
    """Add the scans in `directory` to the record, so that erasing their patient deletes the files."""
    with options.open_record_service(writable=True) as records:
        records.queue_write(
            partial(worklist.add_unread_scans, found=[Scan.from_series(series) for series in walk(directory)])
        )
        if not records.write_queue.flush():
            options.print_warning(f"The study is not on the worklist. {records.write_queue.error}")


def _render_report(arguments: Namespace) -> list[bytes]:
    (report,) = create_reports(arguments, options.select_series(arguments))
    return report.render_dicom_objects()
