"""Assertions about the authentication of a scheduler that the calling test has started."""

import socket
import ssl

import pytest
from distributed import Client, Security


def assert_certificate_required(address, certificate_path, key_path):
    """Assert that the scheduler at "host:port" accepts only a client with the given key files."""
    valid_security = Security(
        tls_ca_file=certificate_path, tls_client_cert=certificate_path, tls_client_key=key_path
    )
    with Client(f"tls://{address}", security=valid_security, set_as_default=False) as client:
        assert client.scheduler_info()["type"] == "Scheduler"

    # This client trusts the scheduler's certificate, so only the scheduler can reject it.
    invalid_security = Security.temporary()
    invalid_security.tls_ca_file = certificate_path
    for protocol, security in [("tcp", None), ("tls", invalid_security)]:
        with pytest.raises(OSError):
            Client(f"{protocol}://{address}", security=security, timeout=3, set_as_default=False)

    context_without_certificate = ssl.create_default_context(cafile=certificate_path)
    host, port = address.split(":")
    with (
        socket.create_connection((host, int(port)), timeout=10) as tcp_socket,
        pytest.raises(ssl.SSLError, match=r"CERTIFICATE_REQUIRED|EOF"),
        context_without_certificate.wrap_socket(
            tcp_socket, server_hostname="dask-internal", suppress_ragged_eofs=False
        ) as tls_socket,
    ):
        tls_socket.recv(1)
