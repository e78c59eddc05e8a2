"""The fault campaign, on a folder and on SeaweedFS (`make tools`). It stops at the first failed check.

python -m benchmarks.cache_faults [--kills 92 12] [--seed 0]
"""

import json
import logging
import os
import random
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

import click

from tests.s3 import serving
from tests.storage.cache import campaign


def report(where: str, tally: Mapping[str, int]) -> None:
    for outcome, count in sorted(tally.items()):
        click.echo(f"{count:4}  {where:6}  {outcome}")


@click.command(help=__doc__)
@click.option("--kills", type=(int, int), default=(92, 12), help="On a folder, and on S3.")
@click.option("--damages", type=(int, int), default=(18, 6), help="On a folder, and on S3.")
@click.option("--full-disks", default=10)
@click.option("--outages", default=4)
@click.option("--seed", default=0)
def main(kills: tuple[int, int], damages: tuple[int, int], full_disks: int, outages: int, seed: int) -> None:
    logging.disable(logging.WARNING)
    rng = random.Random(seed)
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as data:
        os.environ["XDG_CACHE_HOME"] = f"{folder}/home"
        with serving(Path(data)) as server:
            places = {"folder": f"{folder}/local", "S3": server.new_url()}
            for at, (where, address) in enumerate(places.items()):
                site = campaign.Site(f"{address}/cache", f"{address}/eig.zarr")
                report(where, campaign.kills(site, kills[at], rng))
                report(where, campaign.damage(site, damages[at], rng))
            report("S3", campaign.outages(server, Path(folder, "outages"), outages, rng))
        command = [*campaign.FULL_DISK_COMMAND, folder, str(full_disks)]
        report("folder", json.loads(subprocess.check_output(command)))
    click.echo("No wrong result, no half-visible entry, no lost store.")


if __name__ == "__main__":
    main()
