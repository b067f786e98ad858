"""Orthanc and DCMTK servers for the tests, and a TCP proxy that injects faults."""

import json
import os
import shutil
import socket
import subprocess
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from copy import replace
from pathlib import Path

import pydicom
from pynetdicom import AE, build_context

from ubix_viewer.services.pacs.association import BlockingDimseProvider
from ubix_viewer.services.pacs.config import PacsConfig
from ubix_viewer.services.pacs.tls import create_client_context

LOOPBACK = "127.0.0.1"
ORTHANC_PATH = shutil.which("Orthanc", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
DCMQRSCP_PATH = shutil.which("dcmqrscp")
_DCMQRSCP_CONFIG = """MaxPDUSize = 131072
MaxAssociations = 16
HostTable BEGIN
workstation = (UBIX, {host}, {listen_port})
HostTable END
VendorTable BEGIN
VendorTable END
AETable BEGIN
DCMTK {directory} RW (200, 1024mb) workstation
AETable END
"""


def find_free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])


@contextmanager
def run_orthanc(directory: Path, certificates: Path | None = None, encoding: str = "Utf8") -> Iterator[PacsConfig]:
    """Run a private Orthanc in `directory`. It serves only the AE titles below, and only to loopback clients."""
    config = PacsConfig("ORTHANC", LOOPBACK, find_free_port(), listen_port=find_free_port())
    workstation = {"AET": "UBIX", "Host": LOOPBACK, "Port": config.listen_port, "UseDicomTls": bool(certificates)}
    configuration = {
        "StorageDirectory": str(directory),
        "IndexDirectory": str(directory),
        "SyncStorageArea": False,
        "HttpServerEnabled": False,
        "DicomAet": config.called_ae_title,
        "DicomPort": config.port,
        "DicomCheckCalledAet": True,
        "DicomCheckModalityHost": True,
        "DicomAlwaysAllowEcho": False,
        "DicomAlwaysAllowStore": False,
        "DefaultEncoding": encoding,
        "DicomModalities": {
            "us": workstation,
            "may-only-store": workstation
            | {"AET": "CAMERA", "AllowFind": False, "AllowGet": False, "AllowMove": False},
            "may-only-search": workstation
            | {"AET": "DESK", "AllowStore": False, "AllowGet": False, "AllowMove": False},
        },
    }
    if certificates:
        certificate, key = str(certificates / "trusted.crt"), str(certificates / "trusted.key")
        config = replace(config, tls=True, ca_file=certificate, certificate_file=certificate, key_file=key)
        configuration |= {
            "DicomTlsEnabled": True,
            "DicomTlsCertificate": certificate,
            "DicomTlsPrivateKey": key,
            "DicomTlsTrustedCertificates": certificate,
        }
    (directory / "orthanc.json").write_text(json.dumps(configuration))
    log = directory / "orthanc.log"
    with log.open("wb") as output:
        environment = os.environ | {"TCP_NODELAY": "1"}
        process = subprocess.Popen([str(ORTHANC_PATH), directory / "orthanc.json"], stderr=output, env=environment)
    try:
        while b"Orthanc has started" not in log.read_bytes():
            assert process.poll() is None, log.read_text()
            time.sleep(0.05)
        yield config
    finally:
        process.kill()
        process.wait()


@contextmanager
def run_dcmqrscp(directory: Path, paths: Iterable[Path], *options: str) -> Iterator[PacsConfig]:
    """Run DCMTK's archive on copies of `paths`. It never transcodes, and serves only UBIX on loopback."""
    config = PacsConfig("DCMTK", LOOPBACK, find_free_port(), listen_port=find_free_port())
    (storage := directory / "storage").mkdir(parents=True)
    subprocess.run(["dcmqridx", storage, *(path.copy_into(storage) for path in paths)], check=True)
    config_path = directory / "dcmqrscp.cfg"
    config_path.write_text(_DCMQRSCP_CONFIG.format(host="localhost", listen_port=config.listen_port, directory=storage))
    command = [str(DCMQRSCP_PATH), "--quiet", "--config", config_path, *options, str(config.port)]
    with subprocess.Popen(command, env=os.environ | {"TCP_NODELAY": "1"}) as process:
        try:
            while not _is_listening(config.port):
                assert process.poll() is None
                time.sleep(0.02)
            yield config
        finally:
            process.kill()


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def store_files(config: PacsConfig, *paths: Path, title: str = "UBIX") -> list[int]:
    """Send `paths` by C-STORE from the AE title `title`, and return each status."""
    files = [pydicom.dcmread(path) for path in paths]
    contexts = {(file.SOPClassUID, file.file_meta.TransferSyntaxUID) for file in files}
    association = AE(title).associate(
        config.host,
        config.port,
        [build_context(*context) for context in contexts],
        config.called_ae_title,
        tls_args=(create_client_context(config), config.host) if config.tls else None,
    )
    association.dimse = BlockingDimseProvider(association)
    assert association.dul.socket
    assert association.dul.socket.socket
    association.dul.socket.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    statuses = [association.send_c_store(file).Status for file in files]
    association.release()
    return statuses


@contextmanager
def run_faulty_proxy(
    config: PacsConfig, *, byte_limit: int | None = None, stall: bool = False, pause: float = 0
) -> Iterator[PacsConfig]:
    """Forward `byte_limit` bytes from the PACS, then disconnect or, with `stall`, stop responding."""
    connections: list[socket.socket] = []

    def forward_bytes(source: socket.socket, target: socket.socket, remaining_bytes: int | None) -> None:
        with suppress(OSError):
            while (data := source.recv(2**15)) and (
                remaining_bytes is None or (remaining_bytes := remaining_bytes - len(data)) >= 0
            ):
                target.sendall(data)
                time.sleep(pause * (len(data) > 2**13))
        if not stall:
            close_sockets(source, target)

    def close_sockets(*sockets: socket.socket) -> None:
        for each in sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def accept_clients() -> None:
        with suppress(OSError):
            while True:
                client, upstream = server.accept()[0], socket.create_connection((config.host, config.port))
                connections.extend((client, upstream))
                threading.Thread(target=forward_bytes, args=(client, upstream, None), daemon=True).start()
                threading.Thread(target=forward_bytes, args=(upstream, client, byte_limit), daemon=True).start()

    server = socket.create_server((LOOPBACK, 0))
    threading.Thread(target=accept_clients, daemon=True).start()
    try:
        yield replace(config, port=server.getsockname()[1])
    finally:
        close_sockets(server, *connections)
