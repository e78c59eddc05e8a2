"""Our import names leave a user's own modules alone. `benchmarks.release` tries the same on an install."""

import subprocess
import sys

from benchmarks.release import USERS_FILES


def test_a_script_runs_beside_its_own_trainer_and_storage(tmp_path):
    for name, text in USERS_FILES.items():
        (tmp_path / name).write_text(text)
    assert float(subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path)) > 0.9
