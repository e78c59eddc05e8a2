"""The `eigen-service` command. Commands import what they need when they run, so that --help is quick."""

import click

from eigen_service.cli.cache import cache
from eigen_service.cli.compute import compute
from eigen_service.cli.stores import datasets, info, plot, verify
from eigen_storage.console.terminal import Commands


@click.group(cls=Commands, commands=[compute, info, verify, plot, datasets, cache])
@click.version_option(package_name="eigen-service")
def main() -> None:
    """Certified top and bottom eigenpairs of large graphs, computed once into a Zarr store."""
    from eigen_storage.system.process import set_up_for_solving

    set_up_for_solving()
