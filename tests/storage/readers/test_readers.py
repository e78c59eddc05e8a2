"""Edge lists in text files are read as they mean, or refused with the cause."""

import bz2
import gzip
import lzma
import re
import zipfile

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eigen_storage.errors import InputError
from eigen_storage.readers import ReadOptions, read_graph
from eigen_storage.readers.tables import lines
from eigen_storage.records.graph import Graph, undirected
from tests.storage.readers.files import edges_of

PATH = Graph(undirected(3, np.array([0, 1]), np.array([1, 2])))
KARATE = nx.karate_club_graph()


@pytest.fixture
def read(tmp_path):
    def read(content, name="edges.txt", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_graph(tmp_path / name, options=ReadOptions(**options))

    return read


@pytest.mark.parametrize(
    "content",
    [
        "1,0\n1,2",
        "1\t0\r\n1\t2\r\n",
        "1;0\r1;2\r;\r",
        "1|0\n1|2\n",
        "  1   0 \n\n 1\t2 ",
        "1\t0\n1 2\n",
        "1\t\t0\n1\t\t2\n",
        "1, 0\n 1 , 2\n,\n  \n",
        "1,0,\n1,2,\n",
        ",,\n,1,0\n,1,2\n",
        '"source", "target"\n"0", "1"\n"",""\n"1","2"\n',
        "# a, b and c\n% more\n0 1\n  #later on\n#3 4\n1 2\n# end",
        "\ufeffSource,Target\n0,1\n1,2\n",
        "FROM;TO\n0;1;\n1;2;\n",
        "paper cites\n0 1\n1 2\n",
        "0.000000000000000000e+00 1.0\n1 2e0\n",
        "src;dst\n0,0;1,0\n1,0;2,0\n",
        "0 1\n1 0\n0 1\n1 1\n2 1\n",
        "weight,dst,src\n1,1,0\n1.0,2,1\n",
        "when,Source ID,Target ID\n9,0,1\n9,1,2\n",
        "0 1 1600000000\n1 2 1600000060\n",
        "sep=;\nsource;target\n0;1\n1;2\n",
        "Links from A to B\n1 0\n1 2\n",
        "Friends in 2024\n\npaper,cites\n0,1\n1,2\n",
        "Friends, all;;\r\n;;\r\nMade by;Ann;\r\nSource;Target;Note\r\n0;1;\r\n;;\r\n1;2;x\r\n;;\r\n",
        '"","from","to"\n"1",0,1\n"2",1,2\n',
        '"from" "to"\n"1" 0 1\n"2" 1 2\n',
        "# Directed graph: a.txt \r\n# Nodes: 3 Edges: 2\r\n# FromNodeId\tToNodeId\r\n0\t1\r\n1\t2\r\n",
        "Source,Target,Type,Id,Label,timeset,Weight\n0,1,Undirected,0,,,1.0\n1,2,Undirected,1,,,1.0\n",
    ],
)
def test_ways_to_write_a_path(read, content):
    graph = read(content)
    assert (graph.name, graph.ids, graph.fingerprint) == ("edges", None, PATH.fingerprint)


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("quoting", [0, 1, 2])
def test_what_pandas_writes(read, separator, index, quoting):
    frame = nx.to_pandas_edgelist(KARATE)
    frame["weight"] /= 8
    decimal = "," if separator == ";" else "."
    graph = read(frame.to_csv(sep=separator, index=index, quoting=quoting, decimal=decimal))
    assert edges_of(graph) == {(a, b): weight / 8 for a, b, weight in KARATE.edges(data="weight")}


@pytest.mark.parametrize(
    ("spell", "index"), [(int, True), (float, False), ("n{}".format, False), ((100).__add__, True)]
)
def test_the_column_numbers_of_pandas_are_no_edge(read, spell, index):
    pairs = [(spell(a), spell(b)) for a, b in ((2, 3), (3, 4))]
    assert set(edges_of(read(pd.DataFrame(pairs).to_csv(index=index)))) == set(pairs)


@pytest.mark.parametrize(
    "content",
    ["0,1\n1,2\n1,0\n", "0;1\n1;2\n0;1\n", "0 1\n1 2\n0 0\n", "0\t1\n0\t0\n2\t1\n", "# Nodes: 3\n0 1\n1 2\n"],
)
def test_a_first_row_of_0_and_1_that_is_an_edge(read, content):
    assert read(content).fingerprint == PATH.fingerprint


@pytest.mark.parametrize(
    "content",
    ["0,1\n1,2\n1,3\n2,3\n", "0,1\n1,2\n2,0\n", "0;1\n2;3\n", "0 1\n5 7\n7 9\n9 5\n", "0\t1\n1\t2\n"],
)
def test_a_first_row_of_0_and_1_that_pandas_may_have_written(read, content):
    with pytest.raises(
        InputError, match=r"could be a header or an edge\. Give `header=True` or `header=False`"
    ):
        read(content)
    assert set(edges_of(read(content, header=False))) == {(0, 1), *edges_of(read(content, header=True))}
    assert (0, 1) not in edges_of(read(content, header=True))


def test_the_column_numbers_of_pandas_above_rows_that_do_not_carry_on(read):
    edges = [edge for edge in KARATE.edges if edge != (0, 1)]
    both_ways = sorted(edges + [edge[::-1] for edge in edges])
    for rows in (edges[::-1], both_ways):
        content = pd.DataFrame(rows).to_csv(index=False)
        with pytest.raises(InputError, match="could be a header or an edge"):
            read(content)
        assert set(edges_of(read(content, header=True))) == set(edges)
    headless = pd.DataFrame(KARATE.edges).to_csv(index=False, header=False)
    assert set(edges_of(read(headless, header=False))) == set(KARATE.edges)


@pytest.mark.parametrize("delimiter", [" ", ",", "\t"])
@pytest.mark.parametrize("header", ["source target weight", "a comment"])
def test_what_numpy_writes(tmp_path, delimiter, header):
    path = tmp_path / "edges.txt.gz"
    np.savetxt(path, list(KARATE.edges(data="weight")), delimiter=delimiter, header=header)
    graph = read_graph(path, options=ReadOptions(weight="3" if header == "a comment" else None))
    assert edges_of(graph) == nx.get_edge_attributes(KARATE, "weight")


@pytest.mark.parametrize("delimiter", [" ", ","])
def test_what_networkx_writes(tmp_path, delimiter):
    path = tmp_path / "edges"
    graph = nx.Graph([("a", "b", {"weight": np.float64(0.5), "note": "it's, so"}), ("b", "c")])
    nx.write_edgelist(graph, path, delimiter=delimiter)
    assert edges_of(read_graph(path)) == {("a", "b"): 0.5, ("b", "c"): 1}
    assert "column 'note' ignored" in read_graph(path).notes[-1]
    nx.write_edgelist(nx.path_graph(3), path, delimiter=delimiter)
    assert read_graph(path).fingerprint == PATH.fingerprint
    nx.write_weighted_edgelist(KARATE, path, delimiter=delimiter)
    assert edges_of(read_graph(path, options=ReadOptions(weight="3"))) == nx.get_edge_attributes(
        KARATE, "weight"
    )


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [
        ("gz", gzip.compress),
        ("BZ2", bz2.compress),
        ("xz", lzma.compress),
        ("zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
    ],
)
def test_compression(read, suffix, compress):
    content = compress(b"1 0\n1 2\n")
    assert read(content, f"edges.csv.{suffix}").edges == 2
    with pytest.raises(InputError, match="cut off"):
        read(content[:-4], f"edges.csv.{suffix}")


def test_a_zip_of_one_file(tmp_path):
    path = tmp_path / "edges.csv.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("edges.csv", "0,1\n")
    assert (read_graph(path).name, read_graph(path).edges) == ("edges", 1)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("nodes.csv", "id\n")
    with pytest.raises(InputError, match="holds 2 files"):
        read_graph(path)


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 2), ("utf-16", 1)])
def test_another_encoding_is_named(read, encoding, line):
    content = "from\tto\ncafé\tbar\n".encode(encoding)
    assert read(content, encoding=encoding).ids.tolist() == ["bar", "café"]
    with pytest.raises(InputError, match=f"Line {line} is not UTF-8 text.*`encoding`"):
        read(content)
    with pytest.raises(InputError, match="cannot be read as klingon"):
        read(content, encoding="klingon")


@pytest.mark.parametrize(
    ("content", "ids"),
    [
        ("10 9\n9 -1000000000000\n", [-(10**12), 9, 10]),
        ("7 8\n7.0 9\n7e+00 9\n5 5\n", [5, 7, 8, 9]),
        ("9007199254740993 9007199254740992.0\n", [2**53, 2**53 + 1]),
        ("18446744073709551615 9\n", ["9", "18446744073709551615"]),
        ("007 7\n10 7\n", ["007", "10", "7"]),
        ("1.5 1.50\n", ["1.5", "1.50"]),
        ("0x10 16\n", ["0x10", "16"]),
        ("NA,nan\nnan,null\n", ["NA", "nan", "null"]),
        ("b,a\n1,2\na,1\n", ["1", "2", "a", "b"]),
        ("10,9\n9,a\n", ["10", "9", "a"]),
        ("P53_1,Q9Y2\nA0A1,B2B3\n", ["A0A1", "B2B3", "P53_1", "Q9Y2"]),
        ("New York\tSan Jose\nSan Jose\tRome\n", ["New York", "Rome", "San Jose"]),
        ('from,to\n"Doe, J",é\n"#tag",New York\n', ["#tag", "Doe, J", "New York", "é"]),
        ('from,to\n"a, ""b""",5" disk\n', ['5" disk', 'a, "b"']),
    ],
)
def test_ids_are_labels(read, content, ids):
    assert read(content).ids.tolist() == ids


@given(
    pairs=st.lists(st.tuples(st.integers(-5, 20), st.integers(-5, 20)), min_size=1),
    spell=st.sampled_from([int, "n{}".format]),
    separator=st.sampled_from([",", ", ", ";", "\t", " ", "   "]),
    line_end=st.sampled_from(["\n", "\r\n", "\r", "\n\n", "\n# note\n"]),
    top=st.sampled_from(["", "\ufeff", "My graph\n\n"]),
    block=st.sampled_from([40, lines.BLOCK]),
)
def test_any_edge_list_comes_back(tmp_path_factory, pairs, spell, separator, line_end, top, block):
    edges = [(spell(a), spell(b)) for a, b in pairs]
    path = tmp_path_factory.mktemp("edges") / "edges"
    path.write_bytes(
        (top + "".join(f"{a}{separator}{b}{line_end}" for a, b in [("src", "dst"), *edges])).encode()
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "BLOCK", block)
        graph = read_graph(path)
    assert graph.nodes == len({end for edge in edges for end in edge})
    assert set(edges_of(graph)) == {tuple(sorted(edge)) for edge in edges if edge[0] != edge[1]}


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("source,target,weight\n0,1,0.5\n1,0,.5\n1,2,1250\n", {}),
        ("a,b,Weight\n0,1,0.5\n1,2,1.25e3\n", {}),
        ("# source,target,weight\n0,1,0.5\n1,2,1250\n", {}),
        ('from,to,weight\n0,1,0.5\n1,2,"1,250"\n', {}),
        ("from;to;weight\n0;1;0,5\n1;2;1.250,0\n", {}),
        ("from;to;weight\n0;1;5e-1\n1;2;1.250\n", {"decimal": ","}),
        ("0 1 0,5\n1 2 1250\n", {"weight": "3"}),
        ("from,to,weight,Calls\n0,1,7,0.5\n1,2,7,1250\n", {"weight": "calls"}),
        ("n,who,whom\n0.5,0,1\n1250,1,2\n", {"weight": "n", "source_column": "who", "target_column": "3"}),
    ],
)
def test_weights(read, content, options):
    assert edges_of(read(content, **options)) == {(0, 1): 0.5, (1, 2): 1250}


@pytest.mark.parametrize(("merge", "weight"), [("sum", 9), ("mean", 3), ("min", 1), ("max", 6)])
def test_merging_unequal_weights(read, merge, weight):
    graph = read("from,to,weight\n0,1,1\n1,2,4\n1,0,2\n0,1,6\n", merge=merge)
    assert edges_of(graph) == {(0, 1): weight, (1, 2): 4}


def test_the_notes_say_what_was_done(read, caplog):
    caplog.set_level("INFO")
    graph = read("Calls\nfrom,to,time\n0,1,5\n1,0,5\n1,2,6\n1,2,7\n3,3,8\n")
    assert graph.notes == (
        "1 edge symmetrised",
        "1 duplicate merged",
        "1 self-loop dropped",
        "2 components",
        "1 isolated node",
        "edges.txt: line 1 ('Calls') skipped as a title",
        "edges.txt: column 'time' ignored (`weight` names a column of weights)",
    )
    assert all(note in caplog.text for note in graph.notes)
    assert (graph.adjacency.data == 1).all()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no nodes"),
        ("# nothing\n\n", "no nodes"),
        ("source,target\n", "no nodes"),
        ("# note\n0,1\n\n2\n", "Line 4 ('2') has 1 field"),
        ("0 1\n1 2 3\n", "Line 2 ('1 2 3') has 3 fields"),
        ("ann,bob\nbob,cy,1\ncy,dee,2\n", "Line 2 ('bob,cy,1') has 3 fields"),
        ("source,target\n0,1,5\n", "Line 2 ('0,1,5') has 3 fields"),
        ("from,to,weight\n0,1,0,5\n", "Line 2 ('0,1,0,5') has 4 fields"),
        ("0:1\n", "does not have two ids"),
        ("5,1\n# note\n1,\n", "Line 3 has an empty id"),
        ("0,1\t5\n", "mixes separators"),
        ('0,1\n1,"2\n3,4\n', "Line 2 ('1,\"2') has a quote"),
        ("u,v,weight\n0,1,1\n1,2,-1\n", "Line 3 has the weight -1"),
        ("u,v,weight\n0,1,1\n1,2,\n", "Line 3 has nothing in column 'weight'"),
        ("u,v,weight\n0,1,inf\n", "Line 2 has 'inf'"),
        ("u,v,weight\n0,1,heavy\n", "Line 2 has 'heavy'"),
        ("u;v;weight\n0;1;1,250\n", "Line 2 has '1,250' in column 'weight', where the comma could mark"),
        ("u;v;weight\n0;1;1,5\n1;2;1.5\n", "Line 3 has '1.5' in column 'weight', where other numbers"),
        ("u,v,weight\nx,y,1\ny,x,2\n", "nodes x and y has the weights 1.0 in line 2 and 2.0 in line 3"),
        ("from,to,weight,Weight\n0,1,2,3\n", "2 columns are named 'weight'"),
        ("user,friend\nann,bob\n", "could be a header or an edge"),
        ("Graph 2024\n0 1\n1 2\n", "could be a header or an edge"),
        ("0,5,6\n1,6,7\n2,5,7\n", "may start with a row number"),
        ("day,who,whom\n1600000000,5,6\n1600000000,6,7\n", "may start with a row number or a time"),
        ("0,1,1,0\n1,0,0,1\n1,0,0,0\n0,1,0,0\n", "looks like a matrix"),
        ("5 6 7 8\n6 7 8 9\n", "looks like a matrix"),
        ("0,1\n1,2\nsource,target\n3,4\n", "Line 1 ('0,1') could be a title or data"),
        ("source,target\n0,1\nsource,target\n3,4\n", "Line 3 repeats the header"),
        ("source,target\n(id),(id)\n0,1\n", "Line 2 has words for ids"),
        ("source,target\n0,1\n1,2\nTotal,3\n", "Line 4 could be a row of totals"),
        ("from,to\n#python,#java\nann,#java\n", "Line 2 ('#python,#java') could be a comment or data"),
        ("from,to\n#N/A,1\n1,2\n", "Line 2 ('#N/A,1') could be a comment or data"),
        (b"PAR1\0\0", "Line 1 is not UTF-8 text"),
        ("%%MatrixMarket matrix coordinate pattern general\n2 2 1\n1 2\n", "Matrix Market"),
        ("c a path\np edge 3 2\ne 1 2\ne 2 3\n", "DIMACS"),
        ('<?xml version="1.0"?>\n<graphml>\n', "a format that is not read"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_refused(read, content, cause):
    with pytest.raises(InputError, match=rf"edges\.txt: .*{re.escape(cause)}") as error:
        read(content)
    assert "\n" not in str(error.value)


def test_options_settle_what_is_ambiguous(read):
    assert read("user,friend\nann,bob\n", header=True).nodes == 2
    assert read("from,to\nann,bob\n", header=False).nodes == 4
    assert read("0,5,6\n1,6,7\n", source_column="2", target_column="3").ids.tolist() == [5, 6, 7]
    with pytest.raises(InputError, match=r"no column 'cost'\. The columns are 'from', 'to'"):
        read("from,to\n0,1\n", weight="cost")
    with pytest.raises(InputError, match="must be different columns"):
        read("5 6 7\n", weight="2", source_column="1", target_column="2")


def test_lines_keep_their_numbers_across_blocks(read, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK", 50)
    with pytest.raises(InputError, match="Line 152 has the weight -2"):
        read("from,to,weight\n" + "1,2,3\n\n# note\n" * 50 + "2,3,-2\n")


def test_limits(read, monkeypatch):
    with pytest.raises(InputError, match="50,001 columns, and the limit is 50,000"):
        read(",".join("5" * 50_001))
    monkeypatch.setattr(lines, "LONGEST_LINE", 100)
    with pytest.raises(InputError, match="Line 2 is longer than the limit"):
        read("0,1\n1," + "2" * 200)


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("1,0\n1,2\n2,oops\n", "'oops' is not"),
        ("from,to\nann,bob\nAnn,cy\n", "'Ann' and 'ann' look alike"),
    ],
)
def test_likely_slips_are_pointed_out(read, caplog, content, warning):
    assert read(content).nodes == 4
    assert warning in caplog.text


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"absent\.npz: No such file"):
        read_graph(tmp_path / "absent.npz")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("g.gr", "c a path\np tw 3 2\n1 2\nc more\n2 3\n"),
        ("g.col", "p edge 3 2\ne 1 2\ne 2 3\n"),
        ("g.gr", "c lengths are not weights\np sp 3 2\na 1 2 803\na 2 3 158\n"),
        ("g.lg", "3,2,u,graph\n1,2\n2,3\n"),
    ],
)
def test_files_that_declare_their_size(read, name, content):
    graph = read(content, name)
    assert (graph.ids.tolist(), graph.fingerprint) == ([1, 2, 3], PATH.fingerprint)
    with pytest.raises(InputError, match="declares 2 edges, but 1 follow"):
        read(content[:-1].rpartition("\n")[0], name)
    with pytest.raises(InputError, match="header such as"):
        read("1 2\n", name)


def test_dimacs_lengths_as_weights(read):
    assert edges_of(read("p sp 2 2\na 1 2 803\na 2 1 803\n", "g.gr", weight="3")) == {(1, 2): 803}
