"""Limits, read from synthetic copies of what Linux shows a process."""

import os
import subprocess
import sys

import psutil
import pytest
from click.testing import CliRunner

from eigen_storage.system import machine
from eigen_trainer.cli import main as trainer
from tests.programs import program

V2_TASK = "system.slice/slurmstepd.scope/job_7/step_0/user/task_0"
V1_TASK = "slurm/uid_1000/job_7/step_0/task_0"
V1_UNLIMITED = 2**63 - 4096
LAYOUTS = {
    "slurm v2": (
        [f"0::/{V2_TASK}"],
        ["/ {}/v2 rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate"],
        {
            f"v2/{V2_TASK}/memory.max": "max",
            f"v2/{V2_TASK}/cpu.max": "max 100000",
            f"v2/{V2_TASK}/../memory.max": 3 * 10**9,
            f"v2/{V2_TASK}/../../../memory.max": 10**9,
            f"v2/{V2_TASK}/../../../memory.stat": "anon 400000000\nfile 600000000",
            f"v2/{V2_TASK}/../../../cpu.max": "250000 100000",
            "v2/system.slice/slurmstepd.scope/job_8/memory.max": 1,
        },
    ),
    "slurm v1": (
        [f"4:memory:/{V1_TASK}", "3:cpuset:/other", "2:cpu,cpuacct:/slurm/job_7/step_0", "0::/"],
        [
            "/ {}/memory rw - cgroup cgroup rw,memory",
            "/ {}/cpuset rw - cgroup cgroup rw,cpuset",
            "/ {}/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct",
            "/ {}/unified rw - cgroup2 cgroup2 rw",
        ],
        {
            f"memory/{V1_TASK}/memory.limit_in_bytes": V1_UNLIMITED,
            "memory/slurm/uid_1000/job_7/memory.limit_in_bytes": 10**9,
            "memory/slurm/uid_1000/job_7/memory.stat": "rss 0\ntotal_rss 400000000",
            "cpu,cpuacct/slurm/job_7/step_0/cpu.cfs_quota_us": -1,
            "cpu,cpuacct/slurm/job_7/step_0/cpu.cfs_period_us": 100000,
            "cpu,cpuacct/slurm/job_7/cpu.cfs_quota_us": 150000,
            "cpu,cpuacct/slurm/job_7/cpu.cfs_period_us": 50000,
        },
    ),
    "container v2": (
        ["0::/"],
        ["/ {}/v2 ro - cgroup2 cgroup rw"],
        {
            "v2/memory.max": "max",
            "v2/memory.high": 10**9,
            "v2/memory.stat": "anon 400000000",
            "v2/cpu.max": "300000 100000",
        },
    ),
    "container v1": (
        ["4:memory:/docker/abc", "1:cpu:/docker/abc"],
        [
            "/docker/abc {}/memory ro - cgroup cgroup rw,memory",
            "/docker/abc {}/cpu ro - cgroup cgroup rw,cpu",
        ],
        {
            "memory/memory.limit_in_bytes": 10**9,
            "memory/memory.stat": "total_rss 400000000",
            "cpu/cpu.cfs_quota_us": 300000,
            "cpu/cpu.cfs_period_us": 100000,
        },
    ),
}


@pytest.fixture
def process(monkeypatch, tmp_path):
    """The folder that stands for /proc/self, on a machine of 64 cores."""
    monkeypatch.setattr(machine, "PROCESS", tmp_path)
    monkeypatch.setattr("dask.system.CPU_COUNT", 64)
    machine.cpu_count.cache_clear()
    yield tmp_path
    machine.cpu_count.cache_clear()


@pytest.mark.parametrize(("groups", "mounts", "files"), LAYOUTS.values(), ids=LAYOUTS)
def test_the_lowest_limit_of_a_group_and_those_above_it_counts(process, groups, mounts, files):
    mounts = ["/ / rw - ext4 /dev/sda1 rw", *mounts]
    (process / "cgroup").write_text("\n".join(groups))
    (process / "mountinfo").write_text("".join(f"36 32 0:33 {each.format(process)}\n" for each in mounts))
    for name, content in files.items():
        (process / name).parent.mkdir(parents=True, exist_ok=True)
        (process / name).write_text(f"{content}\n")
    assert (machine.total_memory(), machine.free_memory(), machine.cpu_count()) == (10**9, 6 * 10**8, 3)


def test_without_cgroups_the_machine_is_the_limit(process):
    assert (machine.total_memory(), machine.cpu_count()) == (psutil.virtual_memory().total, 64)
    assert 0 < machine.free_memory() < machine.total_memory()


@pytest.mark.parametrize(("asked", "threads"), [({}, "1"), ({"OMP_NUM_THREADS": "2"}, "2")])
def test_the_trainer_keeps_to_a_cpu_quota(process, monkeypatch, asked, threads):
    (process / "cgroup").write_text("0::/job/step")
    (process / "mountinfo").write_text(f"36 32 0:33 / {process} rw - cgroup2 cgroup2 rw")
    (process / "cpu.max").write_text("100000 100000")
    monkeypatch.setattr(os, "environ", dict(asked))
    assert CliRunner().invoke(trainer, ["run", "--help"]).exit_code == 0
    assert os.environ["OMP_NUM_THREADS"] == threads


def on_windows(code):
    """Python as far as our imports can tell. Libraries are loaded first, since they would ask for more."""
    prelude = (
        "import click, os, runpy, subprocess, sys; sys.platform = 'win32'; del os.register_at_fork; "
        "sys.modules.update(fcntl=None, resource=None); "
    )
    return subprocess.run([sys.executable, "-c", prelude + code], capture_output=True, text=True)


@pytest.mark.parametrize("command", ["eigen-service", "trainer"])
def test_on_windows_a_command_asks_for_wsl(command):
    result = on_windows(f"runpy.run_path({program(command)!r}, run_name='__main__')")
    (line,) = result.stderr.splitlines()
    assert (result.returncode, line[:6]) == (1, "Error:")
    assert "WSL" in line


@pytest.mark.parametrize(
    "entry", ["import eigen_service", "from eigen_trainer import fit", "import eigen_storage.store"]
)
def test_on_windows_an_import_asks_for_wsl(entry):
    line = on_windows(entry).stderr.splitlines()[-1]
    assert line.startswith("ImportError:")
    assert "WSL" in line
