"""User messages about PACS studies and transfers, for the window and the command."""

from ubix_engine.scan.volume import Patient
from ubix_engine.text import format_count
from ubix_viewer.presentation.formatting import isolate_bidi
from ubix_viewer.services.pacs.config import PacsConfig
from ubix_viewer.services.pacs.query import Study, is_same_patient
from ubix_viewer.services.pacs.retrieve import RetrievedStudy
from ubix_viewer.services.pacs.send import SendResult, UnconfirmedIdentityError
from ubix_viewer.services.pacs.transfer import RetrievalProgress

STUDY_HEADINGS = ("Name", "Patient ID", "Born", "Study date", "Accession", "Description")
NO_MATCH = "No OCT study matches. Check the spelling, or search by fewer fields."
_MAX_LISTED_PATIENTS = 5


def format_study_cells(study: Study) -> tuple[str, ...]:
    """Return the cells of `study` in the order of `STUDY_HEADINGS`."""
    patient = study.patient
    attributes = (patient.name, patient.id, patient.born, study.study_date, study.accession, study.description)
    return tuple(str(value or "") for value in attributes)


def describe_matches(studies: list[Study]) -> str:
    """Return the number of `studies`, with a warning if they belong to several patients or lack names."""
    return f"{_describe_match_count(studies)} {describe_missing_names(studies)}".strip()


def describe_missing_names(studies: list[Study]) -> str:
    """Return a warning if one of `studies` has a blank name, else an empty string."""
    if all(study.patient.name for study in studies):
        return ""
    return "The PACS returned a blank name. It may drop non-Latin letters unless it is configured for UTF-8."


def _describe_match_count(studies: list[Study]) -> str:
    if not studies:
        return NO_MATCH
    if len(studies) == 1:
        return "1 OCT study."
    if all(is_same_patient(study.patient, studies[0].patient) for study in studies):
        return f"{len(studies)} OCT studies of one patient, newest first."
    return f"{len(studies):,} OCT studies of more than one patient, newest first. Check the name and birth date."


def describe_visit(study: Study) -> str:
    """Return a phrase such as "the visit of 2021-03-04"."""
    return f"the visit of {study.study_date}" if study.study_date else "an undated visit"


def describe_retrieval(study: Study, progress: RetrievalProgress) -> str:
    """Return the progress line for the retrieval of `study`."""
    if not progress.total_count:
        return f"Fetching {describe_visit(study)}"
    counts = f"{progress.received_count} of {progress.total_count} files"
    return f"Fetching {describe_visit(study)}: {counts}, {progress.megabytes:,.0f} MB"


def describe_patient(patient: Patient) -> str:
    """Return the name, ID and birth date of `patient`, safe to embed in text of either direction."""
    name = isolate_bidi(patient.name or "No name")
    id_label = f"ID {isolate_bidi(patient.id)}" if patient.id else "no ID"
    return f"{name} ({id_label}, born {patient.born})" if patient.born else f"{name} ({id_label})"


def list_identities(error: UnconfirmedIdentityError) -> list[tuple[str, str]]:
    """Return (heading, patient) rows for the report's patient and the conflicting patients in the PACS."""
    pacs_rows = [("The PACS holds", describe_patient(other)) for other in error.pacs_patients[:_MAX_LISTED_PATIENTS]]
    return [("The report names", describe_patient(error.patient)), *pacs_rows]


def describe_report(patient: Patient) -> str:
    return f"the report on {describe_patient(patient)}"


def describe_skipped_files(retrieved: RetrievedStudy) -> str:
    """Return the warning for a study whose photographs or other non-scans could not all be sent."""
    skipped = format_count(retrieved.skipped_count, "other file")
    return f"Every scan of {describe_visit(retrieved.study)} was fetched. The PACS could not send {skipped}."


def describe_send_result(config: PacsConfig, result: SendResult, report_name: str = "the report") -> str:
    """Return the status message for `result`, with its warnings."""
    if result.is_new:
        return " ".join((f"Sent {report_name} to {config}.", *result.warnings))
    return " ".join((f"{config} has {report_name} already. It was not sent again.", *result.warnings))
