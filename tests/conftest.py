import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real graphs, with `pyg/` and `graphs/` in it."""
    folder = Path(os.environ.get("EIGEN_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not (folder / "pyg").is_dir():
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"no real graphs in {folder}; set EIGEN_TEST_DATA to their folder")
    return folder


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """Tests never read or write the user's own cache folder or settings."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("user-cache")))
        for name in ("EIGEN_CACHE", "EIGEN_DATA_ROOT", "EIGEN_SOLVER"):
            patch.delenv(name, raising=False)
        yield
