"""The step of an erasure that reads files: attributing reviews of format 1 to the patient's unopened scans."""

from contextlib import suppress

from ubix_engine import ReadError
from ubix_viewer.records import erasure, history_store, scan_store
from ubix_viewer.services.repository import RecordRepository
from ubix_viewer.services.scan_locator import find_current_series


def claim_legacy_reviews(repository: RecordRepository, scan_id: str) -> None:
    """Decode the patient's files that are listed but were never opened, and join each matching review to the patient.

    Nothing is decoded unless an unattributed review is stored.
    """
    with repository.database.begin_read() as connection:
        if not erasure.list_legacy_reviews(connection):
            return
    histories = repository.load_histories(repository.list_patient_scan_ids(scan_id))
    for placeholder in (history.scan for history in histories if not history.scan.digest):
        with suppress(ReadError):
            series = find_current_series(placeholder)
            history = repository.find_volume_history(series, series.load())
            if any(version.is_legacy for version in history.versions):
                with repository.database.begin_write() as connection:
                    scan_store.join_patients(connection, scan_id, history_store.ensure_scan(connection, history).id)
