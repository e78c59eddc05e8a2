"""The commands, snippets and links of the README and docs/."""

import re
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import eigen_service
import eigen_trainer
from eigen_trainer.models import MODELS
from tests.docs import pages, scaling
from tests.docs.pages import PAGES, Block
from tests.docs.reader import Reader
from tests.programs import ROOT, program


@pytest.fixture
def reader(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home/.cache"))
    scaling.scale_python(monkeypatch)
    return Reader()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_can_be_followed(page, reader):
    blocks = pages.blocks(page)
    for block in blocks:
        reader.follow(block)
    assert reader.followed >= sum(block.language not in ("", "text") for block in blocks)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in (url for url in map(urlsplit, pages.links(page)) if not url.scheme):
        target = page.parent / link.path if link.path else page
        assert target.exists(), link.path
        assert not link.fragment or link.fragment in pages.anchors(target), link.geturl()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_files_that_a_page_names_exist(page):
    named = re.findall(r"`((?:benchmarks|eigen_service|storage|tests|trainer)/[\w/.]*)`", page.read_text())
    assert [name for name in named if "NAME" not in name and not (ROOT / name).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_says_what_its_plus_or_minus_is(page):
    assert " ± " not in page.read_text() or "standard deviation" in page.read_text()


@pytest.mark.parametrize("package", [eigen_service, eigen_trainer])
def test_the_reference_has_every_export_and_each_has_a_docstring(package):
    listed = re.findall(r"(?m)^::: eigen_\w+(?:\.exports)?\.(\w+)$", (ROOT / "docs/api.md").read_text())
    assert set(package.__all__) <= set(listed)
    docstrings = {name: getattr(package, name).__doc__ for name in package.__all__}
    # A dataclass without one is given its signature.
    assert [name for name, text in docstrings.items() if not text or text.startswith(f"{name}(")] == []


def test_the_model_of_the_contributors_guide_trains(reader, monkeypatch):
    (recipe,) = (block for block in pages.blocks(ROOT / "CONTRIBUTING.md") if block.language == "python")
    reader.follow(recipe)
    monkeypatch.setitem(MODELS, "tempered", reader.names["Tempered"])
    scaling.make_store(store := Path("eig.zarr"))
    result = eigen_trainer.fit(store, model="tempered", splits=0, temperature=4.0)
    assert (result.config.settings["temperature"], result.failed) == (4, 0)


def test_the_hosted_workflow_is_valid():
    subprocess.run([program("actionlint"), ROOT / ".github/workflows/ci.yml"], check=True)


@pytest.mark.parametrize(
    "line",
    [
        "eigen-service compute --dataset coraa --k 3",
        "eigen-service compute --dataset cora --k 3 --ranks two",
        "docker compose run --rm compute eigen-service cache list",
        "python -m benchmarks.reading --edge 5",
        "make everything",
        "eigenservice info eig.zarr",
    ],
)
def test_a_wrong_command_is_caught(line, reader):
    with pytest.raises(AssertionError):
        reader.follow(Block("sh", line))
