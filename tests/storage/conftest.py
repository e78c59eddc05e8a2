import socket

import pytest


@pytest.fixture(autouse=True)
def reachable_hosts(monkeypatch):
    """A test that would download from a real host fails instead, when its client looks the host up."""
    hosts, look_up = {None, "localhost", "127.0.0.1", "::1"}, socket.getaddrinfo

    def guarded(host, *args, **options):
        if host not in hosts:
            pytest.fail(f"a test asked for {host}")
        return look_up(host, *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    monkeypatch.setenv("no_proxy", "*")  # or a proxy on loopback would pass the request on
    return hosts
