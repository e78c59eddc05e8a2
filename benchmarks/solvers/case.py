"""One graph at one k: running each contender on it in a process of its own, and judging its answer."""

import json
import os
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.solvers.contenders import Ends, PeerEnd, legs
from benchmarks.solvers.watch import watch
from eigen_service.solvers.slepc_ranks import ONE_HOST

Line = dict[str, Any]
"""The `seconds`, `peak` and `outcome` of a run. Ours also has each end's values, and their `bounds`."""


@dataclass
class Case:
    folder: Path
    """Holds the graph as `adjacency.npz`."""
    source: list[str]
    """The options that name the graph to `eigen-service compute`."""
    k: int
    conda: Path
    _legs: dict[tuple[str, tuple[str, ...], float], Line] = field(default_factory=dict)

    def ours(self) -> Line:
        return self._run("ours", {})

    def whole_command(self) -> Line:
        program, out = Path(sys.executable).with_name("eigen-service"), self.folder / f"{self.k}.zarr"
        run = watch([str(program), "compute", *self.source, f"--k={self.k}", f"--out={out}", "--no-cache"])
        return {"seconds": run.seconds, "peak": run.peak, "outcome": "failed" if run.failed else "complete"}

    def against(self, ours: Line, contender: str, cap: float) -> Line:
        """Run a contender's legs until the cap. A leg that two peers share is run once."""
        ends = {side: PeerEnd(bound, ours[side][0], ours[side][-1]) for side, bound in ours["bounds"].items()}
        seconds, peak, outcome = 0.0, 0, "complete"
        for method, sides in legs(contender, ends):
            left = cap - seconds
            if (key := (method, sides, left)) not in self._legs:
                self._legs[key] = self._run(method, {side: ends[side] for side in sides}, left)
            leg = self._legs[key]
            seconds, peak = seconds + leg["seconds"], max(peak, leg["peak"])
            if leg["outcome"] != "complete":
                return {"seconds": seconds, "peak": peak, "outcome": leg["outcome"]}
            if not all(_agree(leg, ours, side) for side in sides):
                outcome = "incomplete"
        return {"seconds": seconds, "peak": peak, "outcome": outcome}

    def _run(self, method: str, ends: Ends, cap: float = float("inf")) -> Line:
        (self.folder / "task.json").write_text(json.dumps({"k": self.k, "ends": ends}))
        started, answer = self.folder / "started", self.folder / "answer.json"
        for file in (started, answer):
            file.unlink(missing_ok=True)
        command = [*self._python(method), "-m", "benchmarks.solvers.contenders", method, str(self.folder)]
        run = watch(command, cap, started)
        if answer.exists():
            return {**json.loads(answer.read_text()), "peak": run.peak, "outcome": "complete"}
        return {"seconds": run.seconds, "peak": run.peak, "outcome": "capped" if run.capped else "failed"}

    def _python(self, method: str) -> list[str]:
        if "SLEPc" not in method:
            return [sys.executable]
        programs = self.conda.absolute() / "bin"
        if method != "SLEPc":  # we start our own ranks
            return [str(programs / "python")]
        settings = ONE_HOST | {"OMP_NUM_THREADS": "1", "PATH": f"{programs}:{os.environ['PATH']}"}
        return [
            "env",
            *(f"{name}={value}" for name, value in settings.items()),
            "mpiexec",
            "-n",
            "2",
            "python",
        ]


def _agree(answer: Line, ours: Line, side: str) -> bool:
    """Whether a peer has the certified values, as far as both residual bounds can tell."""
    values = sorted(answer[side], reverse=side == "top")[: len(ours[side])]
    return len(values) == len(ours[side]) and np.allclose(values, ours[side], 0, 2 * ours["bounds"][side])
