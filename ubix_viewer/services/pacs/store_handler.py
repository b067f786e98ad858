"""The C-STORE provider of a retrieval. It accepts only the requested instances."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import cast

import pydicom
from pynetdicom import evt
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.dsutils import encode_file_meta
from pynetdicom.events import Event
from pynetdicom.presentation import PresentationContext

from ubix_engine.io.formats.dicom.metadata import parse_patient
from ubix_viewer.services.pacs.association import PacsAssociation, create_application_entity
from ubix_viewer.services.pacs.config import PacsError
from ubix_viewer.services.pacs.query import Study
from ubix_viewer.services.pacs.sop_classes import IMAGE_CLASSES
from ubix_viewer.services.pacs.tls import create_server_context
from ubix_viewer.services.pacs.watchdog import Watchdog

INSTANCE_FILE_PATTERN = "[0-9a-f]" * 16 + ".dcm"
_SUCCESS_STATUS, _NOT_AUTHORIZED_STATUS, _OUT_OF_RESOURCES_STATUS = 0x0000, 0x0124, 0xA700
_PREAMBLE = bytes(128) + b"DICM"


def hash_uid(uid: str) -> str:
    """Return 16 hexadecimal digits for `uid`, which are a safe file name and disclose nothing."""
    return hashlib.sha256(uid.encode()).hexdigest()[:16]


def get_instance_path(directory: Path, instance_uid: str) -> Path:
    """Return the path in `directory` under which an instance is stored."""
    return directory / f"{hash_uid(instance_uid)}.dcm"


class StoreHandler:
    """Writes the requested image instances of `study` to `directory` unchanged, and discards other SOP classes.

    Attributes
    ----------
    pending_uids
        The requested instances that have not been received.
    """

    def __init__(self, study: Study, requested_uids: Iterable[str], directory: Path) -> None:
        self.pending_uids = set(requested_uids)
        self._study, self._directory = study, directory

    def handle_store(self, event: Event, watchdog: Watchdog) -> int:
        """Handle a C-STORE request and return its status. A fatal error interrupts the transfer through `watchdog`."""
        request = cast(C_STORE, event.request)
        instance_uid = str(request.AffectedSOPInstanceUID)
        if instance_uid not in self.pending_uids:
            return _NOT_AUTHORIZED_STATUS
        if request.AffectedSOPClassUID in IMAGE_CLASSES:
            path = get_instance_path(self._directory, instance_uid)
            try:
                with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                    file.write(_PREAMBLE + encode_file_meta(event.file_meta))
                    file.write(cast(BytesIO, request.DataSet).getbuffer())
            except OSError as error:
                watchdog.interrupt(PacsError(f"A retrieved file could not be written: {error.strerror}."))
                return _OUT_OF_RESOURCES_STATUS
            if mismatch := self._check_identity(path, instance_uid):
                watchdog.interrupt(mismatch)
                return _NOT_AUTHORIZED_STATUS
        self.pending_uids.discard(instance_uid)
        return _SUCCESS_STATUS

    def _check_identity(self, path: Path, instance_uid: str) -> PacsError | None:
        header = pydicom.dcmread(path, stop_before_pixels=True)
        patient_id = parse_patient(header).id
        actual = header.get("SOPInstanceUID"), header.get("StudyInstanceUID"), patient_id
        if actual == (instance_uid, self._study.uid, self._study.patient.id):
            return None
        message = "The PACS sent a file of another patient or study."
        if patient_id and not patient_id.isascii():
            message += " Or its query responses drop characters from the ID: have it configured for UTF-8."
        return PacsError(message)


@contextmanager
def run_move_listener(
    association: PacsAssociation, store_handler: StoreHandler, contexts: Sequence[PresentationContext]
) -> Iterator[None]:
    """Listen for a C-MOVE's sub-operations, only on the local address of `association`."""
    config, watchdog = association.config, association.watchdog
    entity = create_application_entity(config)
    entity.require_called_aet = True
    try:
        server = entity.start_server(
            (association.peer.requestor.address, config.listen_port),
            block=False,
            ssl_context=create_server_context(config) if config.tls else None,
            evt_handlers=[*watchdog.handlers, (evt.EVT_C_STORE, store_handler.handle_store, [watchdog])],
            contexts=list(contexts),
        )
    except OSError as error:
        raise PacsError(f"Port {config.listen_port} cannot be opened for C-MOVE: {error.strerror}.") from error
    try:
        yield
    finally:
        if server:
            server.shutdown()
