"""The options of `compute` that describe a user's files."""

from dataclasses import fields

import pytest
from click.testing import CliRunner

from eigen_service.cli import main
from eigen_service.cli.sources import FILE_OPTIONS
from eigen_storage.readers import ReadOptions
from eigen_storage.store import open_store


@pytest.fixture
def compute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "calls.csv").write_text("at;who;whom;minutes\n1;ann;zoé;1,250\n2;zoé;ann;2\n", "cp1252")
    (tmp_path / "people.csv").write_text(
        "name,team,fold,town,age\nzoé,b,val,Rome,3\nann,a,train,Oslo,4\n", "cp1252"
    )
    return lambda options: CliRunner().invoke(main, ["compute", "--k", "1", *options.split()])


def test_every_option_reaches_the_store(compute):
    result = compute(
        "--edges calls.csv --header --source-column who --target-column whom --weight minutes --merge sum "
        "--nodes people.csv --id-column name --label-column team --split-column fold --ignore-column town "
        "--decimal , --encoding cp1252"
    )
    assert result.exit_code == 0, result.output
    assert "column 'at' ignored" in result.stderr
    graph = open_store("eig.zarr").graph
    assert (graph.ids.tolist(), graph.class_names.tolist()) == (["ann", "zoé"], ["a", "b"])
    assert (graph.adjacency[0, 1], graph.features.tolist()) == (3.25, [[4], [3]])
    assert graph.splits.val.tolist() == [[False, True]]
    assert set(FILE_OPTIONS) == {"edges", "nodes", "features", "splits"} | {
        field.name for field in fields(ReadOptions)
    }


def test_corrected_headers_are_not_the_same_result(compute, tmp_path):
    (tmp_path / "edges.csv").write_text("source,target\nann,bob\n")
    options = "--edges edges.csv --nodes nodes.csv"
    (tmp_path / "nodes.csv").write_text("id,age,size\nann,1,2\nbob,3,4\n")
    assert compute(options).exit_code == 0
    (tmp_path / "nodes.csv").write_text("id,size,age\nann,1,2\nbob,3,4\n")
    assert "other names of features. Pass --overwrite" in compute(options).stderr
    assert compute(f"{options} --overwrite").exit_code == 0
    assert open_store("eig.zarr").graph.feature_names == ("size", "age")


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--dataset digits --edges calls.csv", 2, "either --dataset NAME or --edges FILE"),
        ("--dataset digits --nodes people.csv", 2, "--nodes goes with --edges"),
        ("--edges calls.csv --ignore-column town", 2, "--ignore-column goes with --nodes"),
        ("--edges calls.csv --nodes people.csv --label-column a --label-column b", 2, "given 2 times"),
        ("--edges calls.csv --edges people.csv", 2, "--edges is given 2 times"),
        ("--edges calls.csv --weight 3 --unweighted", 2, "either --weight or --unweighted"),
        ("--edges calls.csv --out= --overwrite", 2, "--out has an empty value"),
        ("--edges calls.csv", 1, "calls.csv: Line 2 is not UTF-8"),
    ],
)
def test_a_mistake_is_one_line(compute, options, status, message):
    result = compute(options)
    assert result.exit_code == status
    assert message in result.stderr
    assert len(result.stderr.strip().splitlines()) == 1


@pytest.mark.parametrize(
    ("content", "remedy"),
    [
        ("0,1\n1,2\n", "Give --header or --no-header."),
        ("user,item\n1,1\n", "Give --bipartite if those are different nodes, or --no-bipartite if"),
        ("from;to;weight\n1;2;1,250\n", "Give --decimal , or --decimal ."),
        ("a is b\nb has c\nc is a\n", "with --source-column and --target-column."),
    ],
)
def test_a_question_names_its_options_as_flags(compute, tmp_path, content, remedy):
    (tmp_path / "edges.csv").write_text(content)
    assert remedy in compute("--edges edges.csv").stderr
