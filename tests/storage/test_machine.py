import psutil
import pytest

from storage import machine


@pytest.mark.parametrize(
    ("limit", "expected"), [("max\n", psutil.virtual_memory().total), ("1000000\n", 10**6)]
)
def test_a_container_limit_counts(monkeypatch, tmp_path, limit, expected):
    (tmp_path / "memory.max").write_text(limit)
    monkeypatch.setattr(machine, "CGROUP_LIMITS", (tmp_path / "absent", tmp_path / "memory.max"))
    assert machine.total_memory() == expected
    assert machine.free_memory() < expected
