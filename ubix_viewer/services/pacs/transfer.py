"""C-GET and C-MOVE of a study's instances, each in a transfer syntax that the PACS can send."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import batched, groupby

from pydicom.uid import UID
from pynetdicom import evt
from pynetdicom.status import QR_GET_SERVICE_CLASS_STATUS, QR_MOVE_SERVICE_CLASS_STATUS

from ubix_viewer.services.pacs.association import PacsAssociation, format_status, open_association
from ubix_viewer.services.pacs.config import PacsConfig, PacsError
from ubix_viewer.services.pacs.query import STUDY_ROOT_FIND, ListedInstance, Study, build_identifier
from ubix_viewer.services.pacs.sop_classes import TRANSFER_SYNTAXES, build_get_contexts, build_move_contexts
from ubix_viewer.services.pacs.store_handler import StoreHandler, run_move_listener
from ubix_viewer.services.pacs.watchdog import Watchdog

MAX_STUDY_BYTES = 8 * 2**30
_STUDY_ROOT_GET, _STUDY_ROOT_MOVE = UID("1.2.840.10008.5.1.4.1.2.2.3"), UID("1.2.840.10008.5.1.4.1.2.2.2")
_MAX_INSTANCES_PER_REQUEST = 200
_DESTINATION_UNKNOWN_STATUS = 0xA801
_SUBOPERATION_FAILURE_STATUSES = (0xA702, 0xB000)


@dataclass(frozen=True)
class RetrievalProgress:
    """Counts of instances. `total_count` is 0 until the PACS has listed them."""

    received_count: int = 0
    total_count: int = 0
    megabytes: float = 0


class InstanceTransfer:
    """Requests the pending `instances` of `study` for `store_handler`.

    A PACS need not transcode, need not report an instance's transfer syntax, and may consider only the first syntax
    that is offered. So what fails with all syntaxes offered is requested again with each syntax preferred in turn.
    """

    def __init__(
        self,
        config: PacsConfig,
        study: Study,
        instances: Sequence[ListedInstance],
        store_handler: StoreHandler,
        on_progress: Callable[[RetrievalProgress], object] | None,
    ) -> None:
        self._config, self._study, self._instances = config, study, instances
        self._store_handler, self._on_progress = store_handler, on_progress
        self._is_move = config.retrieval == "move"
        self._watchdogs: list[Watchdog] = []
        self._statuses: dict[str, int] = {}  # of each instance's first request
        self._local_address = ""

    def receive_instances(self) -> None:
        """Receive what the PACS can send; the rest stays in ``pending_uids``. A lost connection raises."""
        for preferred_syntax in (None, *TRANSFER_SYNTAXES):
            self._request_pending(preferred_syntax)
            if not self._store_handler.pending_uids or self._is_listener_unreached:
                return

    def describe_failure(self, instance: ListedInstance) -> str:
        """Return why the PACS did not send `instance`, and the remedy."""
        config, status = self._config, self._statuses[instance.uid]
        meanings = QR_MOVE_SERVICE_CLASS_STATUS if self._is_move else QR_GET_SERVICE_CLASS_STATUS
        message = f"The PACS {config} did not send every scan ({format_status(status, meanings)})."
        if self._is_listener_unreached and status != _DESTINATION_UNKNOWN_STATUS:
            message += " It did not connect to this workstation."
        if self._is_listener_unreached:
            destination = f"{config.calling_ae_title} as {self._local_address}, port {config.listen_port}"
            return f"{message} For C-MOVE it must know {destination}."
        if status in _SUBOPERATION_FAILURE_STATUSES:
            return (
                f"{message} Every supported transfer syntax was offered: the PACS is not configured to send the one "
                f"in which the scan is stored, or cannot read its file. Try C-{'GET' if self._is_move else 'MOVE'}."
            )
        return message

    @property
    def _is_listener_unreached(self) -> bool:
        """Whether the PACS opened no second connection during the first C-MOVE."""
        return self._is_move and len(self._watchdogs[0].connections) < 2

    def _request_pending(self, preferred_syntax: UID | None) -> None:
        sop_classes = [STUDY_ROOT_FIND, _STUDY_ROOT_MOVE if self._is_move else _STUDY_ROOT_GET]
        get_contexts = () if self._is_move else build_get_contexts(preferred_syntax)
        with ExitStack() as stack:
            association = stack.enter_context(open_association(self._config, sop_classes, self._poll, get_contexts))
            self._watchdogs.append(association.watchdog)
            self._local_address = association.peer.requestor.address
            if self._is_move:
                association.require_service(_STUDY_ROOT_MOVE, "C-MOVE", "Try C-GET.")
                move_contexts = build_move_contexts(preferred_syntax)
                stack.enter_context(run_move_listener(association, self._store_handler, move_contexts))
            else:
                association.require_service(_STUDY_ROOT_GET, "C-GET", "Try C-MOVE.")
                association.peer.bind(evt.EVT_C_STORE, self._store_handler.handle_store, [association.watchdog])
            pending = [instance for instance in self._instances if instance.uid in self._store_handler.pending_uids]
            for series_uid, series in groupby(pending, key=lambda instance: instance.series_uid):
                for uids in batched((instance.uid for instance in series), _MAX_INSTANCES_PER_REQUEST, strict=False):
                    status = self._send_request(association, series_uid, uids)
                    self._statuses = dict.fromkeys(uids, status) | self._statuses

    def _send_request(self, association: PacsAssociation, series_uid: str, instance_uids: Sequence[str]) -> int:
        """Send one C-GET or C-MOVE, and return its final status."""
        identifier = build_identifier(
            "IMAGE",
            StudyInstanceUID=self._study.uid,
            SeriesInstanceUID=series_uid,
            SOPInstanceUID="\\".join(instance_uids),
        )
        association.require_service(STUDY_ROOT_FIND, "the transfer")
        if self._is_move:
            responses = association.peer.send_c_move(identifier, self._config.calling_ae_title, _STUDY_ROOT_MOVE)
        else:
            responses = association.peer.send_c_get(identifier, _STUDY_ROOT_GET)
        *_, (final_response, _) = responses
        if association.watchdog.interruption:
            raise association.create_disconnect_error("the transfer")
        return association.get_status(final_response, "the transfer")

    def _poll(self) -> None:
        received_bytes = sum(watchdog.received_bytes for watchdog in self._watchdogs)
        if received_bytes > MAX_STUDY_BYTES:
            raise PacsError(f"The study is larger than {MAX_STUDY_BYTES / 2**30:g} GiB.")
        if self._on_progress:
            received_count = len(self._instances) - len(self._store_handler.pending_uids)
            self._on_progress(RetrievalProgress(received_count, len(self._instances), received_bytes / 1e6))
