"""What the benchmarks keep of their results."""

import json
import subprocess
import sys

from benchmarks.provenance import caption, provenance
from tests.programs import ROOT


def test_the_solvers_results_name_their_commit_and_machine(tmp_path):
    (edges := tmp_path / "graphs/github-musae/git_edges.csv").parent.mkdir(parents=True)
    edges.write_text("source,target\n" + "".join(f"{node},{node + 1}\n" for node in range(30)))
    options = ["--data", tmp_path, "--results", (file := tmp_path / "results.jsonl")]
    options += ["--graph=github", "--k=2", "--only=LAPACK"]
    printed = subprocess.check_output(
        [sys.executable, "-m", "benchmarks.solvers", *options], cwd=ROOT, text=True
    )
    ours, peer = (json.loads(line)["provenance"] for line in file.read_text().splitlines())
    assert ours == peer
    assert ours["machine"] == provenance()["machine"]
    assert caption(ours) in printed
