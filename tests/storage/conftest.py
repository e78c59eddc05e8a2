import urllib.request

import pytest


@pytest.fixture(autouse=True)
def _loopback_only(monkeypatch):
    """A test that would download from a real host fails instead."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def urlopen(url, **options):
        if not url.startswith("http://127.0.0.1:"):
            pytest.fail(f"a test asked for {url}")
        return direct.open(url, **options)

    monkeypatch.setattr(urllib.request, "urlopen", urlopen)
