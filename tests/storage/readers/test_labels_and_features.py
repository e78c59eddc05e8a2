"""Labels, features and splits reach the right nodes, and no feature gives the labels away."""

import csv
import json
import shutil

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.io import savemat

from eigen_storage.readers import read_graph
from tests.storage.examples import dense
from tests.storage.readers.files import LABELS, RING, Files

X = pd.DataFrame({"age": [31, 45, 22, 19, 52, 38], "height": [170, 182, 165, 175, 168, 190]})
NODES = X.assign(label=list("aaabbb")).rename_axis("id")
ORDER = [3, 0, 5, 1, 4, 2]
FROM_ONE = "source,target\n1,2\n2,3\n3,4\n4,5\n5,6\n6,1\n"
ROLES = np.array([[0, 1, 2, 0, 1, 2], [2, 0, 0, 1, 2, 0]])
MASKS = {f"{part}_mask": role == ROLES for role, part in enumerate(("train", "val", "test"))}


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


def labelled(*labels):
    return "id,label\n" + "".join(f"{node},{label}\n" for node, label in enumerate(labels))


@pytest.mark.parametrize(
    ("edges", "rest"),
    [
        (FROM_ONE, {"nodes": LABELS}),
        (FROM_ONE, {"nodes": "id,label\n0,a\n2,b\n"}),
        (FROM_ONE, {"features": X.rename_axis("id").to_csv()}),
        (RING, {"nodes": NODES.rename(lambda node: node + 1).to_csv()}),
        (("g.col", "p edge 6 1\ne 1 2\n"), {"nodes": LABELS}),
    ],
)
def test_ids_that_are_off_by_one(files, edges, rest):
    files.refuse("off by one", edges, **rest)


def test_isolated_nodes_are_not_off_by_one(files):
    assert (
        files.read(FROM_ONE, labelled(*"aaabbbb")).nodes == files.read(RING, labelled(*"aaabbbb")).nodes == 7
    )


@pytest.mark.parametrize(("edge", "row"), [("Ann", "ann"), ("007", "7"), ("1200", '"1,200"')])
def test_an_id_that_is_written_in_two_ways(files, edge, row):
    files.refuse("Line 3 has the id…in the same way", f"from,to\n{edge},bob\n", f"id,label\nbob,a\n{row},b\n")


@pytest.mark.parametrize("gap", ["NA", "nan", "<NA>", "#N/A", "NULL", ""])
@pytest.mark.parametrize("classes", ["ab", "01"])
def test_a_missing_label(files, gap, classes):
    a, b = classes
    assert files.read(nodes=labelled(a, gap, a, b, gap, b)).labels.tolist() == [0, -1, 0, 1, -1, 1]


@pytest.mark.parametrize(
    ("labels", "mark"),
    [
        ((-1, -1, 0, 0, 1, 1), "-1"),
        ((-100.0, -100.0, 1, 1, 2, 2), "-100"),
        (["NA", "NA", "OC", "OC", "SA", "SA"], "NA"),
    ],
)
def test_a_label_that_may_mean_unknown(files, labels, mark):
    files.refuse(f"`unlabelled={mark!r}`, or `unlabelled='blank'`", nodes=labelled(*labels))
    assert files.read(nodes=labelled(*labels), unlabelled=mark).labels.tolist() == [-1, -1, 0, 0, 1, 1]
    assert files.read(nodes=labelled(*labels), unlabelled="blank").labels.tolist() == [0, 0, 1, 1, 2, 2]


def test_parquet_tells_a_gap_from_the_text_na(files):
    frame = NODES.assign(label=["NA", None, "EU", "EU", "NA", "NA"])
    assert files.read(nodes=("n.parquet", frame.to_parquet)).labels.tolist() == [1, -1, 0, 0, 1, 1]


@pytest.mark.parametrize("labels", [(0.37, 1.92, 0.05, 2.48, 1.11, 0.73), (1, 1, 2, 2, '"2,5"', "NA")])
def test_real_numbers_are_no_classes(files, labels):
    files.refuse("holds real numbers", nodes=labelled(*labels))


@pytest.mark.parametrize(
    "answer",
    [{"label_id": [0, 0, 0, 1, 1, 1]}, {"y": [7.5] * 3 + [-2] * 3}, {"is_b": [False] * 3 + [True] * 3}],
)
def test_the_answer_among_the_features(files, answer):
    [name] = answer
    for given in (
        {"nodes": NODES.assign(**answer).to_csv()},
        {"nodes": LABELS, "features": X.assign(**answer).to_csv()},
    ):
        files.refuse(f"read off the feature {name!r}…`ignore_columns`…`keep_columns`", **given)
        assert files.read(**given, ignore_columns=(name,)).feature_names == ("age", "height")
        assert files.read(**given, keep_columns=(name,)).feature_names == ("age", "height", name)


@pytest.mark.parametrize("save", [np.save, lambda path, x: sp.save_npz(path, sp.csr_array(x))])
def test_indicators_of_the_classes_in_a_matrix(files, save):
    labels, noise = np.arange(30) % 3, np.random.default_rng(0).random((30, 2))

    def given(*columns):
        name = "x.npy" if save is np.save else "x.npz"
        return {
            "nodes": labelled(*labels),
            "features": (name, lambda path: save(path, np.c_[noise, *columns])),
        }

    files.refuse("features '3', '4'", **given(labels == 1, labels == 2))
    assert files.read(**given(labels == 1)).features.shape == (30, 3)


@pytest.mark.parametrize("name", ["label", "LABEL", "split", "train_mask", "is_test", "split_3"])
def test_columns_that_are_never_features(files, name):
    graph = files.read(nodes=LABELS, features=X.assign(**{name: [0, 0, 1, 1, 1, 0]}).to_csv(index=False))
    assert (graph.feature_names, graph.features.tolist()) == (("age", "height"), X.to_numpy().tolist())


def test_a_lone_mask_is_neither_feature_nor_split(files):
    graph = files.read(nodes=NODES.assign(train_mask=ROLES[0] == 0).to_csv())
    assert (graph.feature_names, len(graph.splits)) == (("age", "height"), 10)


@pytest.mark.parametrize(
    "file",
    [
        ("n.parquet", NODES.to_parquet),
        ("n.parquet", NODES.iloc[ORDER].rename_axis(None).to_parquet),
        ("n.parquet", NODES.rename_axis("paper").to_parquet),
        ("n.csv", NODES.iloc[ORDER].rename_axis(None).to_csv()),
        ("n.csv", NODES.iloc[ORDER].rename_axis("personId:ID").to_csv()),
        ("n.json", NODES.iloc[ORDER].to_json(orient="index")),
        ("n.json", NODES.iloc[ORDER].reset_index().to_json(orient="records")),
    ],
)
def test_where_a_node_table_keeps_its_ids(files, file):
    graph = files.read(nodes=file)
    assert (graph.labels.tolist(), graph.features.tolist()) == ([0, 0, 0, 1, 1, 1], X.to_numpy().tolist())


def test_an_index_beside_the_real_ids(files):
    files.refuse("`id_column`", nodes=NODES.iloc[ORDER].rename_axis("paper").reset_index().to_csv())


@pytest.mark.parametrize("nodes", [None, LABELS, NODES[["label"]][::-1].to_csv()])
@pytest.mark.parametrize(
    "file",
    [
        X.iloc[ORDER].to_csv(),
        X.iloc[ORDER].to_csv(index_label="Node ID", sep=";"),
        X.iloc[ORDER].to_csv(index_label="paper"),
        X.iloc[ORDER].to_csv(header=False, sep=" "),
        X.iloc[ORDER].assign(id=ORDER).to_csv(index=False),
        X.iloc[ORDER].assign(id=ORDER).reset_index(drop=True).to_csv(),
        X.iloc[ORDER].assign(paper_id=ORDER).to_csv(index=False),
        X.iloc[ORDER].reset_index(names="paper").to_csv(),
        X.iloc[ORDER].rename(str).to_csv(index_label=False, quoting=csv.QUOTE_STRINGS),
        ("x.parquet", X.iloc[ORDER].to_parquet),
        ("x.npy", lambda path: np.save(path, X.iloc[ORDER].reset_index())),
        ("x.npz", lambda path: np.savez(path, x=X.iloc[ORDER], ids=ORDER)),
    ],
)
def test_features_with_ids_are_joined_by_id(files, nodes, file):
    assert files.read(RING, nodes, file).features.tolist() == X.to_numpy().tolist()


def test_an_index_that_may_only_count_the_rows(files):
    given = {"nodes": NODES[["label"]][::-1].to_csv(), "features": X.to_csv()}
    files.refuse("`features_by='id'` or `features_by='row'`", **given)
    assert files.read(**given, features_by="id").features[0].tolist() == [31, 170]
    assert files.read(**given, features_by="row").features[5].tolist() == [31, 170]
    files.refuse(
        "lacks some of the nodes' ids…`features_by='row'`", features=X.set_axis([9, 3, 2, 7, 1, 0]).to_csv()
    )


VALUES = [[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [0, 0, 0], [1, 1, 1]]
POSITIONS = [np.flatnonzero(row).tolist() for row in VALUES]


@pytest.mark.parametrize("lists", [VALUES, POSITIONS])
@pytest.mark.parametrize("form", ["commas", "spaces", "brackets", "parquet", "object", "array"])
def test_a_list_of_features(files, lists, form):
    spell = {"commas": ",".join, "spaces": " ".join, "brackets": lambda row: f"[{', '.join(row)}]"}.get(form)
    cells = [spell(map(str, row)) for row in lists] if spell else lists
    frame = pd.DataFrame({"node_id": range(6), "feature": cells, "label": list("aaabbb")}).iloc[ORDER]
    if spell:
        graph = files.read(nodes=frame.to_csv(sep="\t", index=False))
    elif form == "parquet":
        graph = files.read(nodes=("n.parquet", frame.to_parquet))
    else:
        content = lists if form == "array" else {node: lists[node] for node in ORDER}
        graph = files.read(nodes=LABELS, features=("x.json", json.dumps(content)))
    assert (dense(graph.features).tolist(), graph.classes) == (VALUES, 2)


def test_lists_that_are_unclear_or_damaged(files):
    either = "x.json", json.dumps([[node, 7] for node in range(6)])
    files.refuse("`feature_lists='values'` or `feature_lists='positions'`", features=either)
    assert files.read(features=either, feature_lists="values").features.shape == (6, 2)
    assert files.read(features=either, feature_lists="positions").features.shape == (6, 8)
    files.refuse("Entry 6 has 2 features", features=("x.json", json.dumps([*VALUES[:5], [0, 0]])))
    files.refuse("repeats the key '0'", features=("x.json", '{"0": [1], "0": [2]}'))
    pairs = "id\tfeature\n" + "".join(f"{node}\t{node % 2},{node % 2}\n" for node in range(6))
    files.refuse("lists, or numbers with a decimal comma", nodes=pairs)
    assert files.read(nodes=pairs, decimal=".").features.shape == (6, 2)
    files.refuse("Line 3 has '1 250'", nodes="id;pay\n0;980\n1;1 250\n2;2 000\n")


def npz(name, **arrays):
    return name, lambda path: np.savez(path, **arrays)


def listed(split):
    return {
        part: np.flatnonzero(ROLES[split] == role).tolist() for role, part in enumerate(("tr", "va", "te"))
    }


@pytest.mark.parametrize(
    "given",
    [
        {
            "splits": [
                npz(f"s{at}.npz", **{part: mask[at].astype("u1") for part, mask in MASKS.items()})
                for at in (0, 1)
            ]
        },
        {"splits": [npz("s.npz", **MASKS)]},
        {"splits": [npz("s.npz", **{part: mask.T for part, mask in MASKS.items()})]},
        {"splits": [("s.json", json.dumps([listed(0), listed(1)]))]},
        {
            "splits": [
                ("s.json", json.dumps({part: [listed(0)[part], listed(1)[part]] for part in listed(0)}))
            ]
        },
        {"columns": {f"split_{at}": np.array(["train", "val", "test"])[ROLES[at]] for at in (0, 1)}},
        *(
            {
                "columns": {
                    name.format(part[:-5], at): mask[at] for at in (0, 1) for part, mask in MASKS.items()
                }
            }
            for name in ("{}_mask_{}", "{}.mask.{}", "mask_{}_{}:boolean", "split{1}_{0}")
        ),
    ],
)
def test_several_splits(files, given):
    nodes = NODES.assign(**given.get("columns", {})).iloc[ORDER].to_csv()
    graph = files.read(nodes=nodes, splits=given.get("splits", ()))
    np.testing.assert_equal(list(vars(graph.splits).values()), list(MASKS.values()))
    assert graph.feature_names == ("age", "height")


@pytest.mark.parametrize(
    ("split", "cause"),
    [
        ({"train": [0, 1], "test": [1, 2]}, "in more than one"),
        ({"train": [1, 2], "test": [6]}, "lists the id '6'"),
        ({"train_mask": [True] * 5, "test_mask": [False] * 5}, "5 values for 6 nodes"),
        ({"first": [1]}, "does not name the parts"),
    ],
)
def test_a_split_that_does_not_fit(files, split, cause):
    files.refuse(f"s.json: …{cause}", nodes=LABELS, splits=[("s.json", json.dumps(split))])


@pytest.mark.parametrize(("folder", "name"), [("WebKB/texas/raw", "texas"), ("Actor/raw", "film")])
def test_the_files_of_geom_gcn_against_pyg(real_data, tmp_path, folder, name):
    from torch_geometric import datasets

    raw = shutil.copytree(real_data / "pyg" / folder, tmp_path / folder)
    theirs = (datasets.Actor(raw.parent) if name == "film" else datasets.WebKB(tmp_path / "WebKB", name))[0]
    ours = read_graph(
        raw / "out1_graph_edges.txt", raw / "out1_node_feature_label.txt", splits=raw / f"{name}_split_*"
    )
    np.testing.assert_equal((dense(ours.features), ours.labels), (theirs.x.numpy(), theirs.y.numpy()))
    np.testing.assert_equal(list(vars(ours.splits).values()), [theirs[part].numpy().T for part in MASKS])


def test_real_json_against_plain_python(real_data):
    folder = real_data / "tasks/chameleon-traffic"
    x = read_graph(folder / "chameleon_edges.csv", features=folder / "chameleon.json").features
    assert x.shape == (2277, 3132)
    lists = json.loads((folder / "chameleon.json").read_text())
    assert all(set(x[[int(node)]].indices) == set(words) for node, words in lists.items())

    folder = real_data / "graphs/ogbn-arxiv"
    graph = read_graph(folder / "adj_full.npz", folder / "class_map.json", splits=folder / "role.json")
    assert [mask.sum() for mask in vars(graph.splits).values()] == [90_941, 29_799, 48_603]
    classes = json.loads((folder / "class_map.json").read_text())
    assert graph.labels.tolist() == [classes[str(node)] for node in range(graph.nodes)]


LONG_RING = "source,target\n" + "".join(f"{node},{(node + 1) % 60}\n" for node in range(60))


@pytest.mark.parametrize("ids", [np.arange(60) * 35, np.arange(60) + 20])
def test_files_that_number_their_nodes_differently(files, ids):
    frame = pd.DataFrame({"id": ids, "label": ids % 2, "age": 0.5})
    files.refuse(
        "of its ids are in no edge…in the same way", LONG_RING, frame.iloc[:, :2].to_csv(index=False)
    )
    given = {"edges": LONG_RING, "features": frame.set_index("id").age.to_csv(index_label="paper_id")}
    files.refuse("'paper_id' looks like ids…`ignore_columns`…`features_by='row'`", **given)
    assert files.read(**given, ignore_columns=("paper_id",)).feature_names == ("age",)
    assert files.read(**given, features_by="row").feature_names == ("paper_id", "age")


def test_a_matrix_whose_rows_are_the_nodes(files):
    matrix = "x.npy", lambda path: np.save(path, X)
    some, shuffled = "id,label\n4,b\n1,a\n", NODES[["label"]].iloc[ORDER].to_csv()
    assert files.read(RING, some, matrix).features.tolist() == X.to_numpy().tolist()
    assert files.read(RING, shuffled, matrix, features_by="id").features.tolist() == X.to_numpy().tolist()


def test_a_list_of_features_from_neo4j(files):
    content = "paperId:ID,x:float[]\n" + "".join(f"{node},{node};0.5;2\n" for node in ORDER)
    assert files.read(features=content).features.tolist() == [[node, 0.5, 2] for node in range(6)]


def test_a_lone_column_beside_an_index(files):
    graph = files.read(nodes=NODES.label.rename_axis(None).iloc[ORDER].to_csv())
    assert graph.labels.tolist() == [0, 0, 0, 1, 1, 1]


def test_the_first_node_is_not_taken_for_a_header(files):
    files.refuse("Line 1 is not a header", nodes="0 1\n1 1\n2 0\n", id_column="0", label_column="1")


@pytest.mark.parametrize(
    "given",
    [
        {"nodes": NODES.assign(split=["train", "train", "dev", "test", None, None]).to_csv(na_rep="NA")},
        {"splits": [npz("s.npz", train=[[0], [1]], dev=[[2]], test=[[3]])]},
        {
            "splits": [
                ("s.mat", lambda path: savemat(path, {"train": [1.0, 2], "val": [3, 3], "test": [4, 4]}))
            ]
        },
        {"splits": [("s.mat", lambda path: savemat(path, {"train": [0, 1], "val": [2, 2], "test": [3, 3]}))]},
    ],
)
def test_a_split_as_other_tools_write_it(files, given):
    splits = files.read(**{"nodes": LABELS} | given).splits
    assert [np.flatnonzero(mask).tolist() for mask in vars(splits).values()] == [[0, 1], [2], [3]]
