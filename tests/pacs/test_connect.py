import logging
import socket
from copy import replace

import pytest

from tests.pacs.servers import LOOPBACK, find_free_port
from ubix_engine.errors import CancelledError
from ubix_viewer.services.pacs.association import send_echo
from ubix_viewer.services.pacs.config import (
    PacsConfig,
    PacsError,
    delete_pacs_config,
    load_pacs_config,
    save_pacs_config,
)
from ubix_viewer.services.pacs.query import StudyQuery, find_studies
from ubix_viewer.services.pacs.retrieve import retrieve_study


@pytest.mark.parametrize("peer", ["PACS@pacs.example.org:104", "MY PACS@10.0.0.5:11112", "A@B@[::1]:4242"])
def test_peer_string_round_trips(peer):
    assert str(PacsConfig.from_peer(peer)) == peer


@pytest.mark.parametrize(
    ("peer", "cause"),
    [
        *((peer, "AE@HOST:PORT") for peer in ("host:104", "AE@host", "AE@host:port", "AE@:104", "")),
        *((f"{title}@host:104", "AE title") for title in ("A" * 17, "Ü", "A\\B")),
        ("AE@host:70000", "1 to 65535"),
        ("AE@two words:104", "host name or an IP address"),
    ],
)
def test_invalid_peer_error_names_cause(peer, cause):
    with pytest.raises(PacsError, match=cause):
        PacsConfig.from_peer(peer)


def test_config_is_saved_loaded_and_deleted(user_directory):
    assert load_pacs_config() is None
    save_pacs_config(selected := PacsConfig.from_peer("PACS@host:104", retrieval="move", tls=True))
    assert load_pacs_config() == selected
    (user_directory / "archive.json").write_text('{"title": "PACS", "host": "host", "port": 0}')
    with pytest.raises(PacsError, match="Set up the PACS again"):
        load_pacs_config()
    delete_pacs_config()
    assert load_pacs_config() is None


def test_config_written_by_release_0_5_0_loads(user_directory):
    user_directory.mkdir()
    (user_directory / "archive.json").write_text(
        '{"title": "A", "host": "h", "port": 1, "own_title": "B", "retrieval": "move", "listen_port": 2, "timeout": 3,'
        ' "tls": true, "authority": "ca.pem", "certificate": "c.pem", "key": "k.pem"}'
    )
    assert load_pacs_config() == PacsConfig("A", "h", 1, "B", "move", 2, 3, True, "ca.pem", "c.pem", "k.pem")


def test_connection_refusals_name_cause(pacs):
    send_echo(pacs)
    with pytest.raises(PacsError, match=r"connection to .* was refused"):
        send_echo(replace(pacs, port=find_free_port()))
    with pytest.raises(PacsError, match="rejected the connection: Called AE title not recognised"):
        send_echo(replace(pacs, called_ae_title="ELSE"))
    with pytest.raises(PacsError, match="STRANGER"):
        find_studies(replace(pacs, calling_ae_title="STRANGER"), StudyQuery("M-77"))


def test_unresponsive_pacs_times_out_or_is_cancelled():
    def cancel():
        raise CancelledError

    with socket.create_server((LOOPBACK, 0)) as unresponsive_server:
        config = PacsConfig("MUTE", *unresponsive_server.getsockname())
        with pytest.raises(PacsError, match=r"timed out: no response for 0\.2 s"):
            send_echo(replace(config, timeout_s=0.2))
        with pytest.raises(CancelledError):
            send_echo(config, cancel)


@pytest.mark.parametrize("retrieval", ["get", "move"])
def test_retrieval_over_tls(tls_pacs, retrieval):
    (study,) = find_studies(tls_pacs, StudyQuery("M-77"))
    assert len(retrieve_study(replace(tls_pacs, retrieval=retrieval), study).files) == 1


def test_certificates_are_checked(tls_pacs, pacs, certificates):
    untrusted = {
        "certificate_file": str(certificates / "untrusted.crt"),
        "key_file": str(certificates / "untrusted.key"),
    }
    for changes, cause in [
        ({"ca_file": ""}, "is not trusted: self-signed"),
        ({"ca_file": untrusted["certificate_file"]}, "is not trusted"),
        ({"host": "localhost"}, "is not trusted: Hostname mismatch"),
        (untrusted, "trust"),
        ({"tls": False}, "needs TLS"),
        ({"port": pacs.port}, "may not use TLS"),
        ({"ca_file": untrusted["key_file"]}, "not a PEM file of certificates"),
        ({"key_file": untrusted["key_file"]}, "belong together"),
    ]:
        with pytest.raises(PacsError, match=cause):
            send_echo(replace(tls_pacs, **changes))


def test_no_identity_reaches_a_log(pacs, caplog, capfd, recwarn):
    caplog.set_level(logging.DEBUG)
    for retrieval, study in zip(("get", "move"), find_studies(pacs, StudyQuery("M-77", "Müller")), strict=False):
        retrieve_study(replace(pacs, retrieval=retrieval), study)
    all_output = f"{caplog.text} {capfd.readouterr()} {[str(warning.message) for warning in recwarn]}"
    assert [word for word in ("ller", "M-77", "19480506", "1.2.10") if word in all_output] == []
