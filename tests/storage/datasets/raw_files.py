"""One small synthetic graph, written out in the raw layout of each data set that is not at hand."""

import json
import pickle
from collections import defaultdict

import numpy as np
import scipy.sparse as sp
from scipy.io import savemat

NODES = 120
_rng = np.random.default_rng(0)
EDGES = np.stack([np.arange(NODES), (np.arange(NODES) + 1) % NODES])
ADJACENCY = sp.csr_array((np.ones(NODES), tuple(EDGES)))
FEATURES = _rng.integers(2, size=(NODES, 6)).astype(np.float32)
LABELS = np.arange(NODES) % 2
TRAIN, VAL, TEST = np.split(_rng.permutation(NODES), [40, 100])
MASKS = [np.isin(np.arange(NODES), part) for part in (TRAIN, VAL, TEST)]


def write_csv(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, rows, fmt="%s", delimiter=",")


def ogb_splits(folder):
    for name, part in {"train": TRAIN, "valid": VAL, "test": TEST}.items():
        write_csv(folder / f"{name}.csv.gz", part)


def ogb_csv(folder, split="time"):
    tables = {"edge": EDGES.T, "node-feat": FEATURES, "node-label": LABELS, "num-edge-list": [NODES]}
    for name, rows in tables.items():
        write_csv(folder / f"raw/{name}.csv.gz", rows)
    ogb_splits(folder / "split" / split)


def ogb_binary(folder):
    """The training nodes' labels are NaN, as most are in the real set."""
    (folder / "raw").mkdir()
    np.savez(folder / "raw/data.npz", edge_index=EDGES, node_feat=FEATURES)
    np.savez(folder / "raw/node-label.npz", node_label=np.where(MASKS[0], np.nan, LABELS)[:, None])
    ogb_splits(folder / "split/time")


def webkb(folder):
    nodes = [f"{i}\t{','.join(map(str, FEATURES[i]))}\t{LABELS[i]}\n" for i in range(NODES)]
    (folder / "out1_node_feature_label.txt").write_text("node_id\tfeature\tlabel\n" + "".join(nodes))
    np.savetxt(folder / "out1_graph_edges.txt", EDGES.T, fmt="%d", delimiter="\t", header="node_id\tnode_id")
    geom_gcn_splits(folder, "texas")


def geom_gcn_splits(folder, name):
    masks = dict(zip(("train_mask", "val_mask", "test_mask"), np.uint8(MASKS), strict=True))
    for i in range(10):
        np.savez(folder / f"{name}_split_0.6_0.2_{i}.npz", **masks)


def planetoid(folder, protocol=2, matrix=sp.csr_matrix):
    """The last 20 nodes are the test nodes, in a shuffled order."""
    test = np.random.default_rng(1).permutation(np.arange(100, NODES))
    parts = {"graph": defaultdict(list, {int(node): [int(other)] for node, other in EDGES.T})}
    for prefix, rows in {"": np.arange(10), "all": np.arange(100), "t": test}.items():
        parts |= {f"{prefix}x": matrix(FEATURES[rows]), f"{prefix}y": np.eye(2, dtype=np.int32)[LABELS[rows]]}
    for name, content in parts.items():
        (folder / f"ind.cora.{name}").write_bytes(pickle.dumps(content, protocol))
    np.savetxt(folder / "ind.cora.test.index", test, fmt="%d")
    geom_gcn_splits(folder, "cora")


def wiki_cs(folder):
    train, val, test = (mask.tolist() for mask in MASKS)
    graph = {"features": FEATURES.tolist(), "labels": LABELS.tolist(), "links": EDGES[1, :, None].tolist()}
    masks = {"train_masks": [train] * 20, "val_masks": [val] * 20, "stopping_masks": [val] * 20}
    (folder / "data.json").write_text(json.dumps(graph | masks | {"test_mask": test}))


def cora_full(folder, **others):
    """Its words have weights."""
    matrices = {"adj": ADJACENCY, "attr": sp.csr_array(FEATURES * np.linspace(0.1, 3, 6))}
    parts = ("data", "indices", "indptr", "shape")
    arrays = {f"{name}_{part}": getattr(matrix, part) for name, matrix in matrices.items() for part in parts}
    np.savez(folder / "cora.npz", labels=LABELS, **arrays | others)


def flickr(folder):
    sp.save_npz(folder / "adj_full.npz", ADJACENCY)
    np.save(folder / "feats.npy", FEATURES)
    (folder / "class_map.json").write_text(json.dumps(dict(enumerate(LABELS.tolist()))))
    (folder / "role.json").write_text(
        json.dumps({"tr": TRAIN.tolist(), "va": VAL.tolist(), "te": TEST.tolist()})
    )


def penn94(folder):
    savemat(folder / "data.mat", {"A": ADJACENCY, "local_info": np.insert(FEATURES, 1, LABELS + 1, axis=1)})
    np.save(folder / "fb100-Penn94-splits.npy", [{"train": TRAIN, "valid": VAL, "test": TEST}] * 5)
