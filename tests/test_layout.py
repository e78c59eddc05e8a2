"""The shape of the source, beyond the rows that import-linter checks."""

import re
from collections import Counter

import pytest

import eigen_service
import eigen_trainer
from eigen_storage.errors import respelt
from eigen_storage.exports import HOMES
from tests.programs import ROOT

SOURCE = [file for top in ("eigen_service", "storage", "trainer") for file in (ROOT / top).rglob("*.py")]


def test_a_class_name_means_one_thing():
    files = [*SOURCE, *(ROOT / "benchmarks").rglob("*.py")]
    names = Counter(
        name for file in files for name in re.findall(r"(?m)^(?:class|type) (\w+)", file.read_text())
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_a_folder_has_about_a_dozen_entries():
    for folder in {file.parent for file in SOURCE if file.parent.name != "baselines"}:
        assert (
            len([each for each in folder.iterdir() if each.suffix in ("", ".py") and each.name[0] != "_"])
            <= 13
        )


@pytest.mark.parametrize("package", [eigen_service, eigen_trainer])
def test_users_need_not_know_the_third_package(package):
    assert {"load_dataset", "read_graph", "open_store", "InputError"} < HOMES.keys() < set(package.__all__)
    assert all(getattr(package, name).__name__ == name for name in package.__all__)


def test_only_known_arguments_are_respelt():
    message = "`k=3` in `my file` needs `k`, not a lone `k"
    spelt = respelt(message, lambda name, value: f"--k {value or 'K'}" if name == "k" else None)
    assert spelt == "--k 3 in `my file` needs --k K, not a lone `k"
