"""The files in docker/, without a Docker engine: checked, linted, and their commands run as processes."""

import json
import os
import re
import shutil
import stat
import subprocess
from contextlib import ExitStack

import pytest

from tests import s3
from tests.programs import ROOT, free_ports, listens, program, running, wait_until

DOCKERFILES = sorted((ROOT / "docker").glob("*.Dockerfile"))


def copy_of_docker(folder):
    private = shutil.ignore_patterns(".env", "certificates", "data")
    return shutil.copytree(ROOT / "docker", folder / "docker", ignore=private)


def compose_config(docker, *overlays):
    command = [program("docker-compose"), "--profile", "jobs", "--file", docker / "compose.yaml"]
    for overlay in overlays:
        command += ["--file", docker / f"compose.{overlay}.yaml"]
    return subprocess.run([*command, "config", "--format", "json"], capture_output=True, text=True, env={})


@pytest.fixture(scope="module")
def docker(tmp_path_factory):
    """A copy of the folder, with its secrets made."""
    program("openssl")
    folder = copy_of_docker(tmp_path_factory.mktemp("compose"))
    subprocess.run([folder / "make-secrets.sh"], check=True, capture_output=True)
    return folder


def services_of(docker, *overlays):
    result = compose_config(docker, *overlays)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)["services"]


@pytest.mark.parametrize("file", DOCKERFILES, ids=lambda file: file.stem)
def test_dockerfiles_pass_the_linter_and_end_as_a_user(file):
    linted = subprocess.run([program("hadolint"), "--no-color", file], capture_output=True, text=True)
    assert (linted.returncode, linted.stdout) == (0, "")
    assert re.findall(r"^USER (.*)", file.read_text(), re.MULTILINE)[-1] not in ("0", "root")


def test_what_the_images_copy_is_in_the_build_context():
    allowed = {line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")}
    copied = {name for file in DOCKERFILES for name in re.findall(r"COPY (\w\S*)", file.read_text())}
    project = {"pyproject.toml", "README.md", "LICENSE", "eigen_service", "storage", "trainer"}
    assert copied | project == allowed
    assert all((ROOT / name).exists() for name in allowed)


def test_there_is_no_built_in_password(tmp_path):
    result = compose_config(copy_of_docker(tmp_path))
    assert result.returncode != 0
    assert "make-secrets.sh" in result.stderr


def test_secrets_are_private_and_are_made_once(docker):
    before = {file: file.read_bytes() for file in (docker / ".env", *docker.glob("certificates/*"))}
    subprocess.run([docker / "make-secrets.sh"], check=True)
    assert {file: file.read_bytes() for file in before} == before
    assert [stat.S_IMODE((docker / name).stat().st_mode) for name in (".env", "certificates")] == [
        0o600,
        0o700,
    ]


@pytest.mark.parametrize("overlays", [(), ("tls", "gpu")])
def test_nothing_is_privileged_or_published_beyond_loopback(docker, overlays):
    services = services_of(docker, *overlays)
    assert services.keys() == {"s3", "scheduler", "worker", "compute", "trainer"}
    for service in services.values():
        assert ROOT / service["build"]["dockerfile"] in DOCKERFILES
        assert service["cap_drop"] == ["ALL"]
        assert not service.keys() & {"user", "privileged", "network_mode"}
        assert {port["host_ip"] for port in service.get("ports", [])} <= {"127.0.0.1"}
    assert ("ports" in services["scheduler"]) == ("tls" in overlays)
    assert not services["worker"].keys() & {"ports", "container_name"}, "which would stop it from scaling"


class Stack:
    """The services as processes, with loopback for every host, free ports, and folders for volumes."""

    def __init__(self, services, docker, folder):
        self.services, self.folder = services, folder
        self.dask_port, *ports = free_ports(1 + len(s3.PORT_FLAGS))
        self.s3_ports = dict(zip(s3.PORT_FLAGS, ports, strict=True))
        self.replacements = {
            r"0\.0\.0\.0|(?<=//)(s3|scheduler)(?=:)": "127.0.0.1",
            r"\b8333\b": str(self.s3_ports["-s3.port"]),
            r"\b8786\b": str(self.dask_port),
            "/var/lib/s3": str(folder),
            "/run/secrets": str(docker / "certificates"),
        }

    def local(self, text):
        pattern = "|".join(f"(?P<p{at}>{each})" for at, each in enumerate(self.replacements))
        return re.sub(pattern, lambda match: [*self.replacements.values()][int(match.lastgroup[1:])], text)

    def process(self, name):
        """The arguments of `subprocess` for a service."""
        service = self.services[name]
        first, *rest = map(self.local, service["command"])
        if name == "s3":  # in a container its other ports are its own
            rest += [f"{flag}={port}" for flag, port in self.s3_ports.items() if flag != "-s3.port"]
            rest += s3.socket_flags(self.folder)
        elif name == "worker":
            rest += ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
        mounted = {volume["target"]: volume["source"] for volume in service.get("volumes", [])}
        environment = s3.without_s3_settings(os.environ) | s3.client_environment(1, "", "")
        environment |= {key: self.local(value) for key, value in service.get("environment", {}).items()}
        environment["XDG_CACHE_HOME"] = str(self.folder / mounted.get("/var/cache/eigen", name))
        return [program(first), *rest], {"env": environment, "cwd": self.folder}

    def run(self, name, *more, **changes):
        command, options = self.process(name)
        options["env"] |= changes
        return subprocess.run([*command, *more], capture_output=True, text=True, timeout=120, **options)

    def start(self, processes):
        processes.callback(s3.remove_grpc_sockets, self.s3_ports)
        for name in ("s3", "scheduler", *["worker"] * self.services["worker"]["deploy"]["replicas"]):
            command, options = self.process(name)
            processes.enter_context(running(command, **options))
        health = list(map(self.local, self.services["s3"]["healthcheck"]["test"][1:]))
        wait_until(lambda: subprocess.run(health, capture_output=True).returncode == 0)
        wait_until(lambda: listens(self.dask_port))


def output_of(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_the_services_compute_cache_and_train(docker, tmp_path):
    stack = Stack(services_of(docker), docker, tmp_path)
    with ExitStack() as processes:
        stack.start(processes)
        assert output_of(stack.run("compute", "--json"))["cache"] == "miss"
        assert output_of(stack.run("compute", "--json", "--overwrite"))["cache"] == "hit"
        assert output_of(stack.run("trainer", "--json", "--epochs", "60"))["test_mean"] > 0.8
        refused = stack.run("trainer", AWS_SECRET_ACCESS_KEY="wrong")
        assert refused.returncode == 1
        assert "A request to s3://eigen failed" in refused.stderr


def test_with_tls_only_holders_of_a_certificate_are_served(docker, tmp_path):
    stack = Stack(services_of(docker, "tls"), docker, tmp_path)
    strangers = copy_of_docker(tmp_path)
    subprocess.run([strangers / "make-secrets.sh"], check=True, capture_output=True)
    with ExitStack() as processes:
        stack.start(processes)
        assert output_of(stack.run("compute", "--json", "--no-cache", "--out", "eig.zarr"))["k"] == 128
        refused = stack.run(
            "compute",
            DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT=str(strangers / "certificates/dask.pem"),
            DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT="1s",
        )
        assert refused.returncode == 1
        assert "No Dask scheduler answers" in refused.stderr
