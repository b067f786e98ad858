"""A DICOM association with the PACS, and the translation of its failures into errors."""

import logging
import queue
import socket
import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, override

from pydicom import Dataset
from pydicom.uid import UID
from pynetdicom import AE, build_context, build_role
from pynetdicom.association import Association
from pynetdicom.dimse import DIMSEServiceProvider
from pynetdicom.presentation import PresentationContext
from pynetdicom.status import GENERAL_STATUS, StatusDictType

from ubix_viewer.services.pacs.config import PacsConfig, PacsError
from ubix_viewer.services.pacs.tls import create_client_context
from ubix_viewer.services.pacs.watchdog import PollCallback, Watchdog

# pynetdicom logs every query and response, including patients' names.
logging.getLogger("pynetdicom").setLevel(logging.CRITICAL + 1)
logging.getLogger("pynetdicom").propagate = False

MAX_PDU_BYTES = 2**17
_VERIFICATION = UID("1.2.840.10008.1.1")
_QUEUE_TIMEOUT_S = 0.1


class RequestRefusedError(PacsError):
    """The PACS is reachable, and refused the request."""


class BlockingDimseProvider(DIMSEServiceProvider):
    """Delivers DIMSE messages only to a blocking caller, which is the thread that sent the request.

    When one request quickly follows another, pynetdicom's reactor thread can dequeue a response and discard it, so that
    a study or a series is missing from a query's result. That thread is the only non-blocking caller.
    """

    @override
    def get_msg(self, block: bool = False) -> Any:
        while block and (self.dul.is_alive() or not self.msg_queue.empty()):
            with suppress(queue.Empty):
                return self.msg_queue.get(timeout=_QUEUE_TIMEOUT_S)
        return None, None


@dataclass(frozen=True)
class PacsAssociation:
    """An open association. In its methods, `operation` names the request for error messages."""

    config: PacsConfig
    peer: Association
    watchdog: Watchdog

    def require_service(self, sop_class: UID, operation: str, advice: str = "") -> None:
        """Raise unless the association is established and the PACS has accepted `sop_class`."""
        if any(context.abstract_syntax == sop_class for context in self.peer.rejected_contexts):
            raise RequestRefusedError(f"The PACS {self.config} does not accept {operation}. {advice}".strip())
        if not self.peer.is_established:
            raise self.create_disconnect_error(operation)

    def get_status(self, response: Dataset, operation: str) -> int:
        """Return the status of `response`, or raise if it is empty, which means that the connection was lost."""
        if "Status" not in response:
            raise self.create_disconnect_error(operation)
        return int(response.Status)

    def create_refusal_error(self, operation: str, status: int, meanings: StatusDictType) -> RequestRefusedError:
        """Return the error for a failure `status`; `meanings` is the service's status table."""
        return RequestRefusedError(f"The PACS {self.config} refused {operation} ({format_status(status, meanings)}).")

    def create_disconnect_error(self, operation: str) -> Exception:
        """Return the cause of a connection that ended during `operation`."""
        if isinstance(self.watchdog.interruption, TimeoutError):
            return PacsError(f"The PACS {self.config} timed out: no response for {self.config.timeout_s:g} s.")
        if self.watchdog.interruption:
            return self.watchdog.interruption
        if not self.watchdog.aborted:
            return PacsError(f"The connection to the PACS {self.config} was lost during {operation}.")
        return RequestRefusedError(
            f"The PACS {self.config} aborted the connection during {operation}. "
            f"Ask its administrator whether the AE title {self.config.calling_ae_title} is allowed to do this."
        )


def format_status(status: int, meanings: StatusDictType) -> str:
    """Return `status` in hexadecimal, with its meaning if the status table `meanings` has one."""
    _, meaning = meanings.get(status, ("", ""))
    return f"DICOM status {status:04X}: {meaning}" if meaning else f"DICOM status {status:04X}"


@contextmanager
def open_association(
    config: PacsConfig,
    sop_classes: Sequence[UID],
    on_poll: PollCallback | None,
    storage_contexts: Sequence[PresentationContext] = (),
) -> Iterator[PacsAssociation]:
    """Associate as the user of `sop_classes`, and as the provider of `storage_contexts` for a C-GET."""
    tls_context = create_client_context(config) if config.tls else None
    storage_classes = dict.fromkeys(str(context.abstract_syntax) for context in storage_contexts)
    with Watchdog(config.timeout_s, on_poll) as watchdog:
        try:
            peer = create_application_entity(config).associate(
                config.host,
                config.port,
                [*map(build_context, sop_classes), *storage_contexts],
                config.called_ae_title,
                MAX_PDU_BYTES,
                ext_neg=[build_role(sop_class, scp_role=True) for sop_class in storage_classes],
                tls_args=(tls_context, config.host) if tls_context else None,
                evt_handlers=watchdog.handlers,
            )
        except (OSError, UnicodeError) as error:
            raise PacsError(f"The PACS host {config.host} was not found. Check its name.") from error
        association = PacsAssociation(config, peer, watchdog)
        if not (peer.is_established or peer.rejected_contexts):
            raise _create_association_error(association, tls_context)
        peer.dimse = BlockingDimseProvider(peer)
        yield association
        peer.acse_timeout = config.timeout_s
        peer.release()


def create_application_entity(config: PacsConfig) -> AE:
    """Return this workstation's application entity. Its timeouts are left to the :class:`Watchdog`."""
    entity = AE(config.calling_ae_title)
    entity.maximum_pdu_size = MAX_PDU_BYTES
    entity.acse_timeout = entity.dimse_timeout = entity.network_timeout = None
    entity.connection_timeout = config.timeout_s + 1  # later than the watchdog, which records the cause
    return entity


def send_echo(config: PacsConfig, on_poll: PollCallback | None = None) -> None:
    """Send a C-ECHO, and raise :class:`PacsError` unless it succeeds."""
    operation = "the connection test"
    with open_association(config, [_VERIFICATION], on_poll) as association:
        association.require_service(_VERIFICATION, operation)
        if status := association.get_status(association.peer.send_c_echo(), operation):
            raise association.create_refusal_error(operation, status, GENERAL_STATUS)


def _create_association_error(association: PacsAssociation, tls_context: ssl.SSLContext | None) -> Exception:
    config, response = association.config, association.peer.acceptor.primitive
    if association.watchdog.interruption:
        return association.create_disconnect_error("the association request")
    if association.peer.is_rejected and response:
        return RequestRefusedError(
            f"The PACS {config} rejected the connection: {response.reason_str}. "
            f"Check its AE title, and that this workstation is registered there as {config.calling_ae_title}."
        )
    if not association.watchdog.connections:
        return PacsError(_diagnose_connection(config, tls_context))
    requirement = "needs a trusted certificate for this workstation" if tls_context else "needs TLS"
    return PacsError(f"{config} closed the connection immediately. It is not a DICOM server, or it {requirement}.")


def _diagnose_connection(config: PacsConfig, tls_context: ssl.SSLContext | None) -> str:
    """Reconnect to obtain the socket or TLS error, which pynetdicom does not expose."""
    try:
        with socket.create_connection((config.host, config.port), config.timeout_s) as connection:
            try:
                if tls_context:
                    tls_context.wrap_socket(connection, server_hostname=config.host).close()
            except ssl.SSLCertVerificationError as error:
                return f"The certificate of {config} is not trusted: {error.verify_message.rstrip('.')}."
            except OSError:
                return f"TLS with {config} failed. It may not use TLS on this port, or not trust this workstation."
    except ConnectionRefusedError:
        return f"The connection to {config} was refused. Check the host and port, and that the PACS is running."
    except OSError as error:
        return f"The PACS {config} is unreachable: {error.strerror or error}."
    return f"The PACS {config} was unreachable. Try again."
