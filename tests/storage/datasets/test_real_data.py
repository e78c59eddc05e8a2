"""Every real graph loads with its published counts."""

import hashlib

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from eigen_storage.datasets import catalogue, load_dataset
from eigen_storage.datasets.download import HASHES
from eigen_storage.datasets.registry import SOURCES
from eigen_storage.readers import read_graph
from tests.storage.datasets.pyg_classes import OPTIONS, assert_pyg_agrees

# nodes, edges, components, features, classes, splits
DATA_SETS = {
    "Texas": (183, 279, 1, 1703, 5, 10),
    "Wisconsin": (251, 450, 1, 1703, 5, 10),
    "Cornell": (183, 277, 1, 1703, 5, 10),
    "Cornell-pre2022": (183, 277, 1, 1703, 5, 10),
    "Chameleon": (2277, 31_371, 1, 2325, 5, 10),
    "Squirrel": (5201, 198_353, 1, 2089, 5, 10),
    "Actor": (7600, 26_659, 1, 932, 5, 10),
    "Cora": (2708, 5278, 78, 1433, 7, 10),
    "CiteSeer": (3327, 4552, 438, 3703, 6, 10),
    "PubMed": (19_717, 44_324, 1, 500, 3, 10),
    "Computers": (13_752, 245_861, 314, 767, 10, 10),
    "Photo": (7650, 119_081, 136, 745, 8, 10),
    "Minesweeper": (10_000, 39_402, 1, 7, 2, 10),
    "Tolokers": (11_758, 519_000, 1, 10, 2, 10),
    "Cornell5": (18_660, 790_777, 17, 4735, 2, 5),
    "chameleon_filtered": (890, 8854, 1, 2325, 5, 10),
    "squirrel_filtered": (2223, 46_998, 1, 2089, 5, 10),
}

# nodes, edges, components, first and last id (None where the ids are 0 … n-1)
FILES = {
    "github-musae/git_edges.csv": (37_700, 289_003, 1, None),
    "soc-Epinions1/soc-Epinions1.txt.gz": (75_879, 405_740, 2, [0, 75_887]),
    "ego-Twitter/ego-twitter-undirected.jlg.gz": (81_306, 1_342_296, 1, [1, 81_306]),
    "ogbn-arxiv/adj_full.npz": (169_343, 1_157_799, 1, None),
    "road-NY/NY.gr.xz": (264_346, 365_050, 1, [1, 264_346]),
    "web-NotreDame/web-NotreDame.txt.gz": (325_729, 1_090_108, 1, None),
    "road-FLA/FLA.gr.xz": (1_070_376, 1_343_951, 1, [1, 1_070_376]),
    "road-NE/NE.gr.xz": (1_524_453, 1_934_010, 1, [1, 1_524_453]),
}


def shape_of(graph):
    return graph.nodes, graph.edges, connected_components(graph.adjacency, directed=False)[0]


@pytest.mark.parametrize("name", DATA_SETS)
def test_data_set(real_data, name, caplog):
    before = set((real_data / "pyg").rglob("*"))
    graph = load_dataset(name, real_data / "pyg")
    assert (*shape_of(graph), graph.features.shape[1], graph.classes, len(graph.splits)) == DATA_SETS[name]
    assert (graph.features.dtype, graph.labels.dtype) == (np.float32, np.int64)
    assert graph.metric == ("roc_auc" if name in ("Minesweeper", "Tolokers") else "accuracy")
    masks = np.array(list(vars(graph.splits).values()))
    assert masks.dtype == bool
    assert (masks.sum(axis=0) <= (graph.labels >= 0)).all()
    assert set((real_data / "pyg").rglob("*")) == before
    assert not caplog.messages


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("texas", [87, 59, 37]),
        ("cora", [1192, 796, 497]),
        ("pubmed", [9463, 6310, 3944]),
        ("computers", [200, 300, 13_252]),
        ("photo", [160, 240, 7250]),
        ("cornell5", [8411, 4205, 4206]),
    ],
)
def test_split_sizes(real_data, name, sizes):
    splits = load_dataset(name, real_data / "pyg").splits
    assert [set(mask.sum(axis=1)) for mask in vars(splits).values()] == [{size} for size in sizes]
    assert (splits.train[0] != splits.train[1]).any()


@pytest.mark.filterwarnings("ignore")  # PyG unpickles under names that NumPy and SciPy have deprecated
@pytest.mark.parametrize("name", [name for name in DATA_SETS if name.lower() in OPTIONS])
def test_pyg_reads_the_same(real_data, name, tmp_path):
    assert_pyg_agrees(load_dataset(name, real_data / "pyg"), real_data / "pyg", tmp_path)


def test_the_pinned_hashes_are_those_of_the_published_files(real_data):
    """The Amazon files at hand were saved again, so they have other bytes than the published ones."""
    published = {
        (url, hashlib.sha256(path.read_bytes()).hexdigest())
        for name, source in SOURCES.items()
        for file, url in source.files.items()
        if (path := real_data / "pyg" / source.folder / file).exists() and name not in ("computers", "photo")
    }
    assert published == HASHES.items()


def test_the_older_cornell_has_the_labels_of_texas(real_data):
    texas, old, new = (
        load_dataset(name, real_data / "pyg") for name in ("texas", "cornell-pre2022", "cornell")
    )
    assert (old.labels == texas.labels).all()
    assert (new.labels != texas.labels).any()


def test_catalogue_shows_what_is_present(real_data):
    present = {entry.name for entry in catalogue(real_data / "pyg") if entry.present}
    assert present == {"digits"} | {name.lower().replace("_", "-") for name in DATA_SETS}


@pytest.mark.parametrize("file", FILES)
def test_edge_file(real_data, file):
    graph = read_graph(real_data / "graphs" / file)
    assert (*shape_of(graph), None if graph.ids is None else graph.ids[[0, -1]].tolist()) == FILES[file]
    assert (graph.adjacency.data == 1).all()
