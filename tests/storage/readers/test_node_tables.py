"""Node tables and feature matrices, joined with the edges on their ids."""

import re

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from eigen_storage.errors import InputError
from eigen_storage.readers import ReadOptions, read_graph
from eigen_storage.records.packing import describe, pack, same_content, unpack
from eigen_storage.records.splits import stratified
from eigen_storage.store import open_store
from tests.storage.examples import dense, save

EDGES = "source,target\nann,bob\nbob,cy\n"
FRAME = pd.DataFrame(
    {
        "id": ["cy", "ann", "dee", "bob"],
        "label": ["Cats, big", "None", None, "=1+1"],
        "split": ["test", "train", "train", "val"],
        "age": [1.125, 31, 19, 45],
        "score": [-0.25, 0.5, 3, 1234.5],
    }
)
FEATURES = [[31, 0.5], [45, 1234.5], [1.125, -0.25], [19, 3]]


@pytest.fixture
def read(tmp_path):
    def read(nodes, edges=EDGES, features=None, **options):
        (tmp_path / "edges.csv").write_text(edges)
        if isinstance(nodes, str):
            (tmp_path / "nodes.csv").write_bytes(nodes.encode())
            nodes = tmp_path / "nodes.csv"
        return read_graph(tmp_path / "edges.csv", nodes, features, ReadOptions(**options))

    return read


def assert_clean(graph):
    assert graph.ids.tolist() == ["ann", "bob", "cy", "dee"]
    assert graph.class_names.tolist() == ["=1+1", "Cats, big", "None"]
    assert graph.labels.tolist() == [2, 0, 1, -1]
    assert [np.flatnonzero(mask).tolist() for mask in vars(graph.splits).values()] == [[0], [1], [2]]
    assert (graph.features.dtype, dense(graph.features).tolist()) == (np.float32, FEATURES)


@pytest.mark.parametrize(
    "content",
    [
        FRAME.to_csv(index=False),
        FRAME.to_csv(),
        FRAME.reset_index().to_csv(sep="\t", lineterminator="\r"),
        FRAME.to_csv(sep=" ", quoting=1),
        FRAME.set_index("id").to_csv(sep=";", decimal=",", quoting=2),
        FRAME.rename(columns=str.upper).replace({"val": "Validation", "test": "TEST"}).to_csv(index=False),
        FRAME[["age", "score", "split", "label", "id"]].assign(timeset=None).to_csv(index=False),
        "# " + FRAME.to_csv(index=False),
        "\ufeffMembers;;;;\r\nID;17;;;\r\n;;;;\r\n"
        + FRAME.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
        + ";;;;\r\n",
    ],
)
def test_ways_to_save_a_node_table(read, content):
    assert_clean(read(content))


def test_parquet(read, tmp_path):
    FRAME.astype({"label": "category"}).set_index("id").to_parquet(tmp_path / "nodes.parquet")
    assert_clean(read(tmp_path / "nodes.parquet"))


def test_other_columns_as_gephi_has_them(read):
    frame = FRAME.rename(columns={"id": "name", "label": "modularity_class", "split": "Fold"})
    content = frame.assign(Label="shown", town="Rome").to_csv(index=False)
    chosen = {"id_column": "Name", "label_column": "modularity class", "split_column": "3"}
    graph = read(content, **chosen, ignore_columns=("town",))
    assert_clean(graph)
    assert "nodes.csv: columns 'Label', 'town' ignored" in graph.notes


def test_labels_that_are_all_different_are_no_classes(read):
    nodes = "Id,Label,class\n" + "".join(f"{i},n{i},{i % 2}\n" for i in range(20))
    with pytest.raises(InputError, match=r"20 values for 20 nodes.*`label_column`"):
        read(nodes, "source,target\n0,1\n")
    assert read(nodes, "source,target\n0,1\n", label_column="class").classes == 2
    assert read(nodes, "source,target\n0,1\n", ignore_columns=("label",)).feature_names == ("class",)


def test_names_and_notes_reach_the_store(read, tmp_path):
    graph = read(FRAME.to_csv())
    store = open_store(save(tmp_path / "eig.zarr", graph))
    assert_clean(store.graph)
    assert len(store.graph.feature_names) == graph.features.shape[1]
    assert store.summary()["notes"] == list(store.graph.notes) == list(graph.notes)
    assert same_content(graph, read(FRAME.to_csv(index=False)))
    assert same_content(graph, unpack(pack(graph), describe(graph)))
    assert not same_content(graph, read(FRAME.replace({"None": "Some"}).to_csv()))


@pytest.mark.parametrize(
    ("written", "labels", "names"),
    [
        ("1,0,1", [1, 0, 1], None),
        ("1.0,,0.0", [1, -1, 0], None),
        ("1,nan,0", [1, -1, 0], None),
        ("1,-1,1", [1, 0, 1], ["-1", "1"]),
        ("10,9,1000000000000", [1, 0, 2], ["9", "10", "1000000000000"]),
        ("01,1,é", [0, 1, 2], ["01", "1", "é"]),
        ("cat,Cat,cat", [1, 0, 1], ["Cat", "cat"]),
    ],
)
def test_labels(read, written, labels, names):
    rows = zip(("ann", "bob", "cy"), written.split(","), strict=True)
    graph = read("id,label\n" + "".join(f"{node},{label}\n" for node, label in rows))
    assert graph.labels.tolist() == labels
    assert (None if graph.class_names is None else graph.class_names.tolist()) == names
    assert (graph.features, len(graph.splits)) == (None, 10)


def test_ids_are_ordered_across_both_files(read):
    edges = "from,to\n10,9\n"
    assert read("id,x\n10.0,1\n9e0,2\n", edges).features.tolist() == [[2], [1]]
    assert read("id\n10\nx\n", edges).ids.tolist() == ["10", "9", "x"]


def test_without_features_a_node_may_be_left_out(read):
    assert read("id,label\nbob,x\n").labels.tolist() == [-1, 0, -1]


def test_true_and_false_are_features(read):
    assert read("id,x\nann,True\nbob,FALSE\ncy,1\n").features.ravel().tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("id,x\nann,1\nbob,2\ncy,3\n\n ann,4\n", "nodes.csv: Line 6 repeats the id 'ann' of line 2"),
        ("id,x\nann,1\nbob,2\n", "edges.csv: Line 3 has an edge to the node 'cy', which has no features"),
        ("id,x\nann,1\nbob,tall\n", "nodes.csv: Line 3 has 'tall' in column 'x'"),
        ("id,x,y\nann,1,2\nbob,3,\n", "nodes.csv: Line 3 has nothing in column 'y'"),
        ("id,x\nann,NaN\n", "nodes.csv: Line 2 has 'NaN' in column 'x'"),
        ("id,x\nann,1\nbob,1e39\n", "nodes.csv: Line 3 has the feature 1e+39"),
        ("id,label,split\nann,a,extra\n", "nodes.csv: Line 2 has the split 'extra'"),
        ("id,label\n,a\n", "nodes.csv: Line 2 has an empty id"),
        ("id,x\nann,1\nbob,2\ncy,3\nTotal,6\n", "nodes.csv: Line 5 could be a row of totals"),
        ("id,label\n1,a\n", "nodes.csv: None of its ids, such as 1, is in the edges"),
        ("name,label\nann,a\n", "nodes.csv: None of the columns 'name', 'label' is named id"),
        ("5,a\n6,b\n", "nodes.csv: Line 1 is not a header"),
        ("id,label\n", "nodes.csv: The table has a header but no nodes"),
    ],
)
def test_what_is_wrong_is_refused(read, nodes, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        read(nodes)


WRITERS = {
    "x.npy": np.save,
    "x.npz": lambda path, x: sp.save_npz(path, sp.csr_array(x)),
    "x.mtx": lambda path, x: scipy.io.mmwrite(path, sp.coo_array(x)),
    "x.txt": np.savetxt,
    "x.csv": lambda path, x: pd.DataFrame(x).to_csv(path),
    "x.tsv": lambda path, x: pd.DataFrame(x).to_csv(path, sep="\t", index=False),
    "x.parquet": lambda path, x: pd.DataFrame(x, columns=["a", "b"]).to_parquet(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_feature_matrix_follows_the_node_table_or_the_ids(read, tmp_path, name):
    x = FRAME[["age", "score"]].to_numpy(copy=True)
    WRITERS[name](tmp_path / name, x)
    graph = read(FRAME.assign(age="old").to_csv(), features=tmp_path / name)
    assert_clean(graph)
    assert sp.issparse(graph.features) == name.endswith(("npz", "mtx"))
    np.testing.assert_equal(dense(read(None, "9 7\n8 10\n", tmp_path / name).features), x)
    with pytest.raises(InputError, match=rf"{name}: The matrix has \d rows for 2 nodes"):
        read(None, "0 3\n", tmp_path / name)
    x[2, 1] = np.inf
    WRITERS[name](tmp_path / name, x)
    with pytest.raises(InputError, match=rf"{name}: (Row 3|Line [349]) has .*(?i:inf)"):
        read(FRAME.to_csv(), features=tmp_path / name)


def test_a_table_beside_a_matrix_names_its_rows(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((3, 3)))
    (tmp_path / "nodes.csv").write_text("id,label\n1,a\n2,b\n3,a\n")
    with pytest.raises(InputError, match=r"ids \(1 to 3\) are off by one"):
        read_graph(tmp_path / "a.npy", tmp_path / "nodes.csv")
    (tmp_path / "nodes.csv").write_text("id,label\n1,a\n2,b\n5,a\n")
    with pytest.raises(InputError, match="Line 4 has the id 5, but the nodes of the edge file are 0 to 2"):
        read_graph(tmp_path / "a.npy", tmp_path / "nodes.csv")


@given(st.lists(st.integers(-1, 4), min_size=1, max_size=200).map(np.array))
def test_stratified_splits(labels):
    masks = np.array(list(vars(stratified(labels)).values()))
    assert (masks.sum(axis=0) == (labels >= 0)).all()
    np.testing.assert_equal(masks, list(vars(stratified(labels)).values()))
    for label in set(labels) - {-1}:
        counts, size = masks[:, :, labels == label].sum(axis=2), (labels == label).sum()
        assert (abs(counts.T - np.array([0.6, 0.2, 0.2]) * size) <= 1.01).all()
        assert (counts[: min(size, 3)] > 0).all()
