"""The commands, snippets and links of the README and docs/."""

from urllib.parse import urlsplit

import pytest

from tests.docs import pages, scaling
from tests.docs.pages import PAGES, Block
from tests.docs.reader import Reader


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
