"""The PACS connection settings and their file. This module opens no connection."""

import re
from pathlib import Path
from typing import Any, Literal, Self

import msgspec

from ubix_engine import UbixError
from ubix_engine.atomic_write import replace_atomically
from ubix_viewer.records.database import get_data_directory

DEFAULT_CALLING_AE_TITLE = "UBIX"
DEFAULT_LISTEN_PORT = 11112
DEFAULT_TIMEOUT_S = 30
MAX_TIMEOUT_S = 3600
_PEER_PATTERN = re.compile(r"(?P<title>.+)@(?:\[(?P<ipv6>[^]]+)\]|(?P<host>[^@:]+)):(?P<port>[0-9]{1,9})")
_AE_TITLE_PATTERN = re.compile(r"[ -\[\]-~]{1,16}")  # printable ASCII except the backslash


class PacsError(UbixError):
    """The PACS is not configured, is unreachable, or failed a request."""


class PacsConfig(msgspec.Struct, frozen=True):
    """The address of a PACS, and this workstation's identity towards it. It is stored as ``archive.json``.

    Attributes
    ----------
    called_ae_title, calling_ae_title
        The AE titles of the PACS and of this workstation.
    retrieval
        C-GET or C-MOVE. With ``"move"``, the PACS opens a second association to ``listen_port``.
    timeout_s
        Maximum time without network traffic. It does not limit the duration of a transfer.
    ca_file
        PEM file of trusted certificate authorities; empty for the system's.
    certificate_file, key_file
        This workstation's PEM files. ``key_file`` is empty if the certificate file contains the key.
    """

    called_ae_title: str = msgspec.field(name="title")
    host: str
    port: int
    calling_ae_title: str = msgspec.field(name="own_title", default=DEFAULT_CALLING_AE_TITLE)
    retrieval: Literal["get", "move"] = "get"
    listen_port: int = DEFAULT_LISTEN_PORT
    timeout_s: float = msgspec.field(name="timeout", default=DEFAULT_TIMEOUT_S)
    tls: bool = False
    ca_file: str = msgspec.field(name="authority", default="")
    certificate_file: str = msgspec.field(name="certificate", default="")
    key_file: str = msgspec.field(name="key", default="")

    def __post_init__(self) -> None:
        for title in (self.called_ae_title, self.calling_ae_title):
            if not (_AE_TITLE_PATTERN.fullmatch(title) and title.strip()):
                raise PacsError(f"AE title {title!r} is invalid; expected 1 to 16 ASCII characters, no backslash.")
        if not re.fullmatch(r"[\w.:%-]+", self.host):
            raise PacsError(f"Host {self.host!r} is invalid; expected a host name or an IP address.")
        for port in (self.port, self.listen_port):
            if not 1 <= port <= 65535:
                raise PacsError(f"Port {port} is invalid; expected 1 to 65535.")
        if not 0 < self.timeout_s <= MAX_TIMEOUT_S:
            raise PacsError(f"The timeout is {self.timeout_s:g} s; expected more than 0 and at most {MAX_TIMEOUT_S}.")

    @classmethod
    def from_peer(cls, peer: str, **fields: Any) -> Self:
        """Parse `peer` as ``AE@HOST:PORT``, with an IPv6 address in square brackets."""
        if not (match := _PEER_PATTERN.fullmatch(peer.strip())):
            raise PacsError(f"Peer {peer!r} is invalid; expected AE@HOST:PORT, such as PACS@pacs.example.org:104.")
        return cls(match["title"], match["ipv6"] or match["host"], int(match["port"]), **fields)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.called_ae_title}@{host}:{self.port}"


def load_pacs_config() -> PacsConfig | None:
    """Return the saved configuration, or None if there is none."""
    try:
        return msgspec.json.decode(_get_config_path().read_bytes(), type=PacsConfig)
    except FileNotFoundError:
        return None
    except (OSError, msgspec.DecodeError, PacsError) as error:
        raise PacsError(f"The PACS settings in {_get_config_path()} are unreadable. Set up the PACS again.") from error


def save_pacs_config(config: PacsConfig) -> None:
    """Save `config` for both the window and the command."""
    get_data_directory(create=True)
    with replace_atomically(_get_config_path()) as temporary_path:
        temporary_path.write_bytes(msgspec.json.format(msgspec.json.encode(config)))


def delete_pacs_config() -> None:
    """Delete the saved configuration, if there is one."""
    _get_config_path().unlink(missing_ok=True)


def _get_config_path() -> Path:
    return get_data_directory() / "archive.json"
