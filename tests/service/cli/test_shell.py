"""Both commands in a shell: completion, and output that is not a terminal."""

import subprocess

import pytest
from click.testing import CliRunner

from eigen_service.cli import main as eigen_service
from eigen_trainer.cli import main as trainer
from tests.programs import program

COMMANDS = {"eigen-service": eigen_service, "trainer": trainer}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("eigen-service com", ["plain,compute"]),
        ("eigen-service compute --dataset Cora", ["plain,cora", "plain,cora-full"]),
        ("eigen-service compute --solver b", ["plain,block"]),
        ("eigen-service compute --edges e", ["file,e"]),
        ("eigen-service compute --out e", ["dir,e"]),
        ("eigen-service info e", ["dir,e"]),
        ("eigen-service cache ls --cache e", ["dir,e"]),
        ("trainer sw", ["plain,sweep"]),
        ("trainer run --store e", ["dir,e"]),
        ("trainer predict r", ["file,r"]),
    ],
)
def test_completion(line, expected):
    name, *words = line.split()
    variable = f"_{name.upper().replace('-', '_')}_COMPLETE"
    asking = {variable: "bash_complete", "COMP_WORDS": line, "COMP_CWORD": str(len(words))}
    assert sorted(CliRunner().invoke(COMMANDS[name], prog_name=name, env=asking).stdout.split()) == expected


def test_bash_completes_with_the_installed_script():
    script = """
        eval "$(_EIGEN_SERVICE_COMPLETE=bash_source "$0")"
        COMP_WORDS=(eigen-service compute --dataset pub) COMP_CWORD=3
        _eigen_service_completion "$0" && echo "${COMPREPLY[@]}"
    """
    printed = subprocess.check_output([program("bash"), "-c", script, program("eigen-service")], text=True)
    assert printed == "pubmed\n"


def test_only_the_result_is_printed_off_a_terminal(tmp_path):
    arguments = ["compute", "--dataset", "digits", "--k", "4", "--out", str(tmp_path / "eig.zarr")]
    result = CliRunner().invoke(eigen_service, arguments, env={"FORCE_COLOR": "1"}, color=True)
    assert (result.exit_code, result.stderr) == (0, "")
    assert result.stdout.replace("\n", "").isprintable()
