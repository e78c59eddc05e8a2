"""A real S3 server, SeaweedFS, on loopback."""

import json
import os
import secrets
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest import mock

from eigen_storage.system.places import locate
from tests.programs import free_ports, listens, program, running, wait_until

BUCKET = "team"
SERVICES = ("master", "volume", "filer", "s3")
PORT_FLAGS = [f"-{service}.{port}" for service in SERVICES for port in ("port", "port.grpc")]


def client_environment(port, key, secret):
    """All that an S3 client may go by. It never looks for credentials, or a server, anywhere else."""
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": key,
        "AWS_SECRET_ACCESS_KEY": secret,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }


def without_s3_settings(environment):
    return {name: value for name, value in environment.items() if not name.startswith(("AWS_", "FSSPEC_"))}


def socket_flags(folder):
    return [f"-{service}.localSocket={folder / service}.sock" for service in ("filer", "s3")]


def remove_grpc_sockets(ports):
    """SeaweedFS has no flag for where these go, and cannot remove them when it is killed."""
    for service in SERVICES:
        Path(f"/tmp/seaweedfs-{service}-grpc-{ports[f'-{service}.port.grpc']}.sock").unlink(missing_ok=True)


class Server:
    """It can be killed, and started again with its data. `writer` and `reader` are clients' environments."""

    def __init__(self, folder):
        self._folder, self._process = folder, ExitStack()
        self._ports = dict(zip(PORT_FLAGS, free_ports(len(PORT_FLAGS)), strict=True))
        self.port = self._ports["-s3.port"]
        self.writer, self.reader = (
            client_environment(self.port, secrets.token_hex(8), secrets.token_hex(16)) for _ in range(2)
        )
        identities = [
            _identity("writer", self.writer, ["Admin", "Read", "List", "Write"]),
            _identity("reader", self.reader, ["Read", "List"]),
        ]
        (folder / "s3.json").write_text(json.dumps({"identities": identities}))

    def start(self):
        """SeaweedFS holds back all writes but its very first until it has been up for 15 s."""
        command = [program("weed"), "server", f"-dir={self._folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
        command += ["-s3", f"-s3.config={self._folder / 's3.json'}", "-s3.port.iceberg=0"]
        command += ["-master.telemetry=false", "-master.electionTimeout=100ms", "-volume.minFreeSpace=100MiB"]
        command += ["-master.volumeSizeLimitMB=256", "-volume.max=64", *socket_flags(self._folder)]
        command += [f"{flag}={port}" for flag, port in self._ports.items()]
        log = self._process.enter_context((self._folder / "log").open("a"))
        environment = without_s3_settings(os.environ)
        self._process.enter_context(running(command, stdout=log, stderr=log, env=environment))
        wait_until(lambda: listens(self.port))
        wait_until(self._takes_writes)

    def kill(self):
        self._process.close()
        remove_grpc_sockets(self._ports)

    def new_url(self):
        return f"s3://{BUCKET}/{secrets.token_hex(4)}"

    def _takes_writes(self):
        with suppress(OSError):
            locate(f"s3://{BUCKET}").write("ready", bytes(4096))  # SeaweedFS makes the bucket
            return True
        return False


@contextmanager
def serving(folder):
    """A running server, which this process and its children use as `writer` meanwhile."""
    server = Server(folder)
    with mock.patch.dict(os.environ, without_s3_settings(os.environ) | server.writer, clear=True):
        try:
            server.start()
            yield server
        finally:
            server.kill()


def _identity(name, environment, actions):
    keys = {"accessKey": environment["AWS_ACCESS_KEY_ID"], "secretKey": environment["AWS_SECRET_ACCESS_KEY"]}
    return {"name": name, "credentials": [keys], "actions": actions}
