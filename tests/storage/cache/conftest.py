import pytest

from eigen_storage.cache import open_cache
from tests.s3 import serving


@pytest.fixture(scope="package")
def s3(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(params=["folder", "s3"])
def address(request, tmp_path):
    """An empty place on each back end."""
    return str(tmp_path / "place") if request.param == "folder" else request.getfixturevalue("s3").new_url()


@pytest.fixture
def cache(address):
    return open_cache(address)
