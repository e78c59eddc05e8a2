"""A quick fault campaign. The checks are those of `campaign.py`."""

import json
import random
import subprocess

import pytest

from tests.programs import ROOT, program, unavailable
from tests.storage.cache import campaign


@pytest.fixture
def site(address):
    return campaign.Site(f"{address}/cache", f"{address}/eig.zarr")


def test_kill_9_in_each_phase(site):
    # A round on S3 is slow, and `test_urls.py` stops the upload of a store at each of its steps.
    phases = ("publish entry",) if "://" in site.out else tuple(campaign.PHASES)
    assert len(campaign.kills(site, len(phases), random.Random(0), phases)) == len(phases)


def test_damaged_chunks(site):
    assert campaign.damage(site, 3, random.Random(0)).total() == 3


def test_the_server_dies_in_an_upload(s3, tmp_path):
    assert campaign.outages(s3, tmp_path, 2, random.Random(0)).keys() == {
        "server killed under the store: old store",
        "server killed under the cache: new store",
    }


def test_the_disk_fills_up(tmp_path):
    if subprocess.run([program("unshare"), "--map-root-user", "--mount", "true"], check=False).returncode:
        unavailable("this user cannot make a mount namespace for a small disk")
    tally = json.loads(subprocess.check_output([*campaign.FULL_DISK_COMMAND, tmp_path, "2"], cwd=ROOT))
    assert tally == {"disk full under the store: old store": 1, "disk full under the cache: new store": 1}
