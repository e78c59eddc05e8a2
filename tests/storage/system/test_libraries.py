"""What a user sees of PyG: no warning where it works, and one line where it does not."""

import subprocess
import sys

import pytest


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_importing_the_transform_is_silent():
    result = python("from eigen_service import AddLaplacianEigenvectorPE")
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("breakage", "advice"),
    [
        ("import torch; del torch.jit.script", "cannot be imported beside torch"),
        # Python 3.15 requires an argument that PyG leaves out.
        ("pyg(); import typing; typing._eval_type = lambda a, b, c, type_params: a", "Use Python 3.14"),
    ],
)
def test_a_pyg_that_cannot_work_is_one_line(breakage, advice):
    result = python(f"from eigen_storage.system.libraries import pyg, pyg_layers; {breakage}; pyg_layers()")
    last = result.stderr.splitlines()[-1]
    assert last.startswith("eigen_storage.errors.ResourceError")
    assert advice in last
