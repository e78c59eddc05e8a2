"""From a name to a graph: download what is missing, then convert it or reuse the converted copy."""

import logging
from dataclasses import replace
from pathlib import Path

from eigen_storage.console.terminal import progress
from eigen_storage.datasets.converted import content_key, load_copy, save_copy
from eigen_storage.datasets.registry import SOURCES, canonical_name, missing_files, raw_folder
from eigen_storage.datasets.source import Source
from eigen_storage.errors import InputError, ResourceError
from eigen_storage.records.graph import Graph
from eigen_storage.system.machine import total_memory

log = logging.getLogger(__name__)


def load_dataset(name: str, data_root: Path | str | None = None) -> Graph:
    """The named graph with its features, labels and splits.

    `data_root` defaults to EIGEN_DATA_ROOT, and without that to the user's cache folder.
    """
    name = canonical_name(name)
    source = SOURCES[name]
    folder = raw_folder(source, data_root)
    if source.memory:
        _check_memory(name, source.memory)
    if missing := missing_files(source, folder):
        _fetch(name, source, folder, missing)
    graph = _load(name, source, folder)
    if source.edges not in (None, graph.edges):
        log.warning("%s has %d edges in %s, and %d as published.", name, graph.edges, folder, source.edges)
    return graph


def _load(name: str, source: Source, folder: Path) -> Graph:
    files = [folder / file for file in source.files]
    key = content_key(files)
    if graph := load_copy(name, key):
        return graph
    from eigen_storage.datasets.integrity import is_whole
    from eigen_storage.readers.opening import one_line

    with progress(f"Checking {name}"):
        damaged = [file for file in source.files if not is_whole(folder / file, source.limit)]
    if damaged:
        for file in damaged:
            log.warning("%s is cut off or damaged.", folder / file)
        _fetch(name, source, folder, damaged)
        key = content_key(files)
    try:
        with progress(f"Converting {name}"):
            graph = replace(source.read(folder), name=name, metric=source.metric)
    except MemoryError, ImportError, ResourceError:
        raise
    except Exception as error:  # third-party parsers fail in ways of their own on a bad file
        raise InputError(
            f"Cannot read {name} from {folder} ({one_line(error)}). "
            "Correct its files, or delete them to download them again."
        ) from error
    if content_key(files) == key:  # or a file changed while it was read
        save_copy(name, key, graph)
    return graph


def _fetch(name: str, source: Source, folder: Path, files: list[str]) -> None:
    from eigen_storage.datasets.download import fetch

    log.info("Downloading %s into %s", name, folder)
    fetch(source, folder, files)


def _check_memory(name: str, needed: int) -> None:
    if needed > (total := total_memory()):
        raise ResourceError(
            f"Loading {name} needs more than {needed / 1e9:.0f} GB of memory, "
            f"and this machine has {total / 1e9:.0f} GB."
        )
