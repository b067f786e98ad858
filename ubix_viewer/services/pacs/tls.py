"""TLS contexts: version 1.2 or later, with the peer's certificate always verified."""

import ssl
from contextlib import suppress
from typing import Any

from ubix_viewer.services.pacs.config import PacsConfig, PacsError


class _ClosableSocket(ssl.SSLSocket):
    def shutdown(self, how: int) -> None:
        """Ignore errors, because pynetdicom does not close a socket whose shutdown raises."""
        with suppress(OSError):
            super().shutdown(how)


class _ServerContext(ssl.SSLContext):
    def wrap_socket(self, *arguments: Any, **keywords: Any) -> ssl.SSLSocket:
        """Defer the handshake to the connection's thread, so that an idle client cannot block the listener."""
        keywords["do_handshake_on_connect"] = False
        return super().wrap_socket(*arguments, **keywords)


def create_client_context(config: PacsConfig) -> ssl.SSLContext:
    """Return the context for connecting to the PACS. It also verifies the host name."""
    return _load_certificates(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), config)


def create_server_context(config: PacsConfig) -> ssl.SSLContext:
    """Return the context for the C-MOVE listener."""
    if not config.certificate_file:
        raise PacsError("C-MOVE over TLS needs a certificate and key for this workstation. Give them, or use C-GET.")
    return _load_certificates(_ServerContext(ssl.PROTOCOL_TLS_SERVER), config)


def check_certificates(config: PacsConfig) -> None:
    """Raise :class:`PacsError` if the certificate files in `config` cannot be loaded. It opens no connection."""
    if config.tls:
        (create_server_context if config.retrieval == "move" else create_client_context)(config)


def _load_certificates(context: ssl.SSLContext, config: PacsConfig) -> ssl.SSLContext:
    context.sslsocket_class = _ClosableSocket
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.verify_mode = ssl.CERT_REQUIRED
    try:
        if config.ca_file:
            context.load_verify_locations(config.ca_file)
        else:
            context.load_default_certs()
    except OSError as error:
        raise PacsError(f"{config.ca_file} is missing, or is not a PEM file of certificates.") from error
    try:
        if config.certificate_file:
            # Without a password argument, OpenSSL prompts on a terminal, which the window lacks.
            context.load_cert_chain(config.certificate_file, config.key_file or None, password="")
    except OSError as error:
        raise PacsError(
            f"The certificate {config.certificate_file} cannot be used. It and its key must be PEM files that belong "
            "together, with no password."
        ) from error
    return context
