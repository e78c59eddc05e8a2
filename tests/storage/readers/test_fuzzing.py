"""A short form of the fuzz run. It has a process of its own, so that an abort is a failure like any other."""

import json
import subprocess
import sys

from tests.programs import ROOT

FILES = 1000


def test_mutated_files_give_a_graph_or_one_line():
    command = [sys.executable, "-m", "tests.storage.readers.fuzzing", str(FILES)]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    outcomes = json.loads(result.stdout)
    assert outcomes["graphs"] + outcomes["errors"] == FILES
    assert min(outcomes.values()) > FILES / 10
