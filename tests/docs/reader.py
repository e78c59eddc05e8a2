"""Someone who types what a page says, from its top, in an empty folder."""

import ast
import json
import os
import re
import runpy
import shlex
import subprocess
import sys
import tomllib
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import click
import pytest
from click.testing import CliRunner

from eigen_service.cli import main as eigen_service
from eigen_trainer.cli import main as trainer
from tests.docs import pages, scaling
from tests.programs import ROOT

OURS = {"eigen-service": eigen_service, "trainer": trainer}
NEEDS_MORE = re.compile(r"://|=/|--ranks|cuda|docker|\.conda|dask_jobqueue")
"""A server, a shared folder, MPI, a GPU, Docker or Slurm. From there on, a block is parsed and not run."""
FOR_BASH = re.compile(r"cat >|mkdir |_\w+_COMPLETE=")
OTHER_PROGRAMS = re.compile(
    r"(\S*/)?(cd|cp|dask|docker|echo|export|micromamba|pip|pre-commit|python3?|source|ssh|sudo|\S+\.sh)"
)
PROGRAM = re.compile(rf"{FOR_BASH.pattern}|{OTHER_PROGRAMS.pattern}\b|(make|eigen-service|trainer) ")


class Reader:
    def __init__(self):
        self.names = {"__name__": "manual"}
        self.toml = None
        self.followed = 0

    def follow(self, block):
        if block.language == "python":
            self._python(block.text)
        elif block.language == "toml":
            tomllib.loads(block.text)
            self.toml = block.text
        elif block.language == "json":
            json.loads(block.text)
        elif block.language in ("sh", "bash") or (not block.language and PROGRAM.match(block.text)):
            self._shell(block.text)
        else:
            return  # a diagram, or what a command prints
        self.followed += 1

    def _python(self, code):
        tree = ast.parse(code)
        texts = [node.value for node in ast.walk(tree) if isinstance(getattr(node, "value", None), str)]
        if NEEDS_MORE.search(ast.unparse(tree)):
            for line in (text for text in texts if text.partition(" ")[0] in OURS):
                self._command(line, run=False)
        else:
            self._provide(texts)
            exec(compile(tree, "<manual>", "exec"), self.names)

    def _shell(self, script):
        subprocess.run(["bash", "-n"], input=script, text=True, check=True)
        run = True
        for line in pages.commands(script):
            if run and FOR_BASH.match(line):
                path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
                subprocess.run(["bash", "-ec", line], check=True, env=os.environ | {"PATH": path})
            else:
                words = shlex.split(line, comments=True)
                run = run and (words[0] == "pip" or not NEEDS_MORE.search(" ".join(words)))
                self._command(line, run)

    def _command(self, line, run):
        words = shlex.split(line, comments=True)
        if words[0] in OURS and run:
            self._run(OURS[words[0]], words[1:])
        elif ours := re.search(r"(?:^|/bin/|--rm \w+ )(eigen-service|trainer) (.*)", shlex.join(words)):
            with _parsing_only():
                _invoke(OURS[ours[1]], shlex.split(ours[2]))
        elif benchmark := re.search(r"python -m (benchmarks\S*)(.*)", shlex.join(words)):
            _parse_benchmark(benchmark[1], shlex.split(benchmark[2]))
        elif words[0] == "make":
            assert set(words[1:]) <= set(re.findall(r"(?m)^([\w-]+):", (ROOT / "Makefile").read_text())), line
        else:
            assert OTHER_PROGRAMS.fullmatch(words[0]) or FOR_BASH.match(line), f"Nothing checks: {line}"

    def _run(self, group, words):
        if words[0] != "compute":
            self._provide(words)
        _invoke(group, scaling.scaled(group.commands.get(words[0], group), words))

    def _provide(self, names):
        """A store that the page takes for granted, and the TOML that it has shown last."""
        for path in (Path(name) for name in names if re.fullmatch(r"[\w-]+\.(zarr|toml)", name)):
            if path.suffix == ".zarr" and not path.exists():
                scaling.make_store(path)
            elif not path.exists() and self.toml:
                path.write_text(self.toml)


@contextmanager
def _parsing_only():
    """Click checks the options and their values, but not that files exist, and calls no command."""
    with (
        patch.object(click.Command, "invoke"),
        patch.object(click.Path, "convert", lambda _, value, *__: value),
    ):
        yield


def _parse_benchmark(module, words):
    path = ROOT.joinpath(*module.split("."))
    file = path / "__main__.py" if path.is_dir() else path.with_suffix(".py")
    assert "@click." in file.read_text(), f"{module} is no Click command, so parsing it would run it."
    with _parsing_only(), patch.object(sys, "argv", [module, *words]), pytest.raises(SystemExit) as ended:
        runpy.run_path(str(file), run_name="__main__")
    assert not ended.value.code, f"{module} {shlex.join(words)}"


def _invoke(command, words):
    result = CliRunner().invoke(command, words, catch_exceptions=False)
    assert result.exit_code == 0, f"{shlex.join(words)}\n{result.output}"
