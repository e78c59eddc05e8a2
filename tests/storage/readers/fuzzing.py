"""Mutated files for every reader. Each must give a graph or a one-line error, in capped memory and time.

python -m tests.storage.readers.fuzzing FILES [FIRST_SEED]
"""

import bz2
import faulthandler
import gzip
import io
import json
import logging
import lzma
import random
import re
import resource
import sys
import tempfile
import traceback
import warnings
import zipfile
from collections import Counter
from compression import zstd
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse as sp

from eigen_storage.errors import InputError
from eigen_storage.readers import ReadOptions, read_graph
from tests.storage.readers.files import LABELS, RING

MOST_BYTES, MOST_SECONDS = 6 * 2**30, 60
ENDS = np.array([[0, 1], [1, 2], [2, 3], [3, 4], [4, 5], [5, 0]])
ADJACENCY = sp.csr_array((np.arange(1.0, 7), ENDS.T))
X = np.arange(18.0).reshape(6, 3) % 5
NODES = pd.DataFrame({"label": list("aaabbb"), "split": ["train", "val", "test"] * 2, "age": X[:, 0] / 4})
MASKS = {f"{part}_mask": NODES["split"].to_numpy() == part for part in ("train", "val", "test")}
WORDS = [
    *(
        b"",
        b" ",
        b"\t",
        b"\n",
        b"\r",
        b",",
        b";",
        b"|",
        b'"',
        b"#",
        b"%",
        b"{",
        b"[",
        b"]",
        b"{}",
        b"[]",
        b"\0",
    ),
    *(
        b"0",
        b"1",
        b"-1",
        b"7",
        b"1.5",
        b"1,5",
        b"1.000",
        b"1e400",
        b"1e-400",
        b"nan",
        b"NA",
        b"null",
        b"true",
    ),
    *(
        b"2147483648",
        b"100000000000",
        b"9" * 30,
        b"9" * 5000,
        b"id",
        b"label",
        b"weight",
        "٣²é".encode(),
        b"\xff",
    ),
]
OPTIONS = [
    *({"weight": "3"}, {"unweighted": True}, {"merge": "sum"}, {"header": True}, {"header": False}),
    *({"bipartite": True}, {"decimal": ","}, {"decimal": "."}, {"unlabelled": "-1"}, {"id_column": "1"}),
    *(
        {"features_by": "id"},
        {"feature_lists": "positions"},
        {"feature_lists": "values"},
        {"label_column": "2"},
    ),
    {"source_column": "1", "target_column": "2"},
]
COMPRESSORS = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress, ".zst": zstd.compress}


def saved(write, *args, **arrays):
    write(file := io.BytesIO(), *args, **arrays)
    return file.getvalue()


def csr_parts(name, matrix):
    return {f"{name}_{part}": getattr(matrix, part) for part in ("data", "indices", "indptr", "shape")}


def samples():
    """Each is its argument of `read_graph`, its suffix and its content."""
    edges = pd.DataFrame(ENDS, columns=["source", "target"]).assign(weight=1.5)
    lists = NODES.assign(feature=X.tolist())
    by_role = {
        "edges": [
            (".csv", RING),
            (".csv", "Links;;\r\n;;\r\n" + edges.to_csv(sep=";", decimal=",", lineterminator="\r\n")),
            (".csv", 'user,item,time\n"a, b",x,5\nc,x,6\nc,y,7\n'),
            (".txt", "# Nodes: 3\n0\t1\t4\n1\t2\t4\n2\t0\t9\n"),
            (".txt", "a b {'weight': 2}\nb c {}\n"),
            (".txt", "% bip posweighted\n% 3 2 2\n1 1 2\n1 2 3\n2 2 4\n"),
            (".col", "c ring\np edge 4 3\ne 1 2\ne 2 3\ne 3 1\n"),
            (".lg", "3,2,u,graph\n1,2\n2,3\n"),
            (".graph", "% path\n4 2 011\n5 2 7\n5 1 7 3 8\n5 2 8\n5\n"),
            (".metis", "4 2\n2\n1 3\n2\n\n"),
            (".sif", "a\tpp\tb\tc\nb\tpp\tc\nd\n"),
            (".adjlist", "# list\n0 1 2\n1 2\n3\n"),
            (".mtx", saved(scipy.io.mmwrite, ADJACENCY + ADJACENCY.T)),
            (".mtx", saved(scipy.io.mmwrite, (ADJACENCY + ADJACENCY.T).toarray())),
            (".mtx", "%3 3 2\n2 1\n3 2\n"),
            (".npy", saved(np.save, ENDS)),
            (".npy", saved(np.save, ADJACENCY.toarray())),
            (".npy", saved(np.save, np.rec.fromarrays(ENDS.T.astype("U2"), names="u,v"))),
            *(
                (".npz", saved(sp.save_npz, ADJACENCY.asformat(form)))
                for form in ("csr", "coo", "dia", "bsr")
            ),
            (".npz", saved(np.savez, **csr_parts("adj", ADJACENCY), **csr_parts("attr", sp.csr_array(X)))),
            (".npz", saved(np.savez, edges=ENDS, x=X, y=ENDS[:, 0] % 2, class_names=["a", "b"], **MASKS)),
            (".mat", saved(scipy.io.savemat, {"Problem": {"A": ADJACENCY}, "X": X, "group": np.eye(6, 2)})),
            (".parquet", saved(edges.set_index("source").to_parquet, compression=None)),
        ],
        "nodes": [
            (".csv", NODES.to_csv(index_label="id")),
            (".csv", NODES.drop(columns="split").assign(**MASKS).to_csv(sep=";")),
            (
                ".txt",
                "node_id\tfeature\tlabel\n" + "".join(f"{i}\t{i % 2},0,0\t{i // 2}\n" for i in range(6)),
            ),
            (".json", lists.to_json(orient="index")),
            (".parquet", saved(lists.to_parquet, compression=None)),
        ],
        "features": [
            (".csv", pd.DataFrame(X)[::-1].to_csv()),
            (".txt", saved(np.savetxt, X, fmt="%g")),
            (".json", json.dumps({node: list(range(node)) for node in range(6)})),
            (".npy", saved(np.save, X)),
            (".npz", saved(sp.save_npz, sp.csr_array(X))),
            (".mtx", saved(scipy.io.mmwrite, sp.coo_array(X))),
        ],
        "splits": [
            (".npz", saved(np.savez, **MASKS)),
            (".json", json.dumps([{"tr": [0, 3], "va": [1], "te": [[2], [4, 5]]}])),
        ],
    }
    return [
        (role, suffix, content.encode() if isinstance(content, str) else content)
        for role, files in by_role.items()
        for suffix, content in files
    ]


def mutated(content, rng):
    for _ in range(rng.choice([1, 1, 2, 4])):
        start = rng.randrange(len(content) + 1)
        end = min(start + rng.choice([0, 1, 1, 4, 20]), len(content))
        lines, word = content.split(b"\n"), rng.choice(WORDS)
        if (kind := rng.randrange(8)) < 3 and (tokens := list(re.finditer(rb"[\w.]+", content))):
            start, end = rng.choice(tokens).span()
        match kind:
            case 0 | 1 | 3:
                content = content[:start] + word + content[end:]
            case 2:  # as long as it was, so that a binary file stays aligned
                content = content[:start] + word[: end - start].ljust(end - start) + content[end:]
            case 4 | 5:
                content = content[:start] + rng.randbytes(end - start) + content[end:]
            case 6:
                content = content[:start]
            case 7:
                lines[rng.randrange(len(lines))] = rng.choice(lines)
                content = b"\n".join(lines)
    return content


def with_a_mutated_member(content, rng):
    """An archive's checksums would catch nearly every change to its bytes."""
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        victim = rng.choice(old.namelist())
        for name in old.namelist():
            new.writestr(name, mutated(old.read(name), rng) if name == victim else old.read(name))
    return file.getvalue()


def outcome(seed, files, folder):
    rng = random.Random(seed)
    role, suffix, content = files[seed % len(files)]
    content = (with_a_mutated_member if suffix == ".npz" and rng.random() < 0.8 else mutated)(content, rng)
    if rng.random() < 0.1:
        codec = rng.choice(list(COMPRESSORS))
        suffix, content = suffix + codec, COMPRESSORS[codec](content)
        content = mutated(content, rng) if rng.random() < 0.5 else content
    (path := folder / f"file{suffix}").write_bytes(content)
    given = {"edges": folder / "ring.csv"} | ({"nodes": folder / "labels.csv"} if role != "edges" else {})
    options = ReadOptions(**rng.choice(OPTIONS) if rng.random() < 0.3 else {})
    try:
        graph = read_graph(**given | {role: path}, options=options)
    except InputError as error:
        if len(str(error).splitlines()) > 1:
            raise
        return "errors"
    adjacency = graph.adjacency
    assert not (adjacency != adjacency.T).nnz
    assert (np.isfinite(adjacency.data) & (adjacency.data > 0)).all()
    return "graphs"


def main(count, first=0):
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    logging.disable()
    files, outcomes = samples(), Counter()
    warnings.simplefilter("error")
    with tempfile.TemporaryDirectory() as name:
        (Path(name) / "ring.csv").write_text(RING)
        (Path(name) / "labels.csv").write_text(LABELS)
        for seed in range(first, first + count):
            faulthandler.dump_traceback_later(MOST_SECONDS, exit=True)
            try:
                outcomes[outcome(seed, files, Path(name))] += 1
            except Exception:
                print(f"Seed {seed}:", traceback.format_exc(-4), file=sys.stderr)
                outcomes["faults"] += 1
    print(json.dumps(outcomes))
    return bool(outcomes["faults"])


if __name__ == "__main__":
    faulthandler.enable()
    sys.exit(main(*map(int, sys.argv[1:])))
