"""`python -m benchmarks.reproduction`, with a small synthetic graph in the place of Texas."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner

from benchmarks.provenance import caption, provenance
from benchmarks.reproduction import records
from benchmarks.reproduction.__main__ import main, selected
from benchmarks.reproduction.printing import markdown
from benchmarks.reproduction.records import Budget, Record
from benchmarks.reproduction.tables import FIRST, ON_REQUEST, TABLES, Cell
from benchmarks.reproduction.targets import verdicts
from benchmarks.reproduction.winners import write_presets
from eigen_trainer.config import presets
from eigen_trainer.config.presets import Preset
from eigen_trainer.models import model_type
from tests.trainer.oracles import communities, dense_store


def record(
    model="ppgnn", settings="tuned", val=0.5, test=0.5, dataset="texas", protocol="published", **budget
):
    config = {"model": model, "splits": [0, 1], "settings": {"lr": val, "metric": "accuracy"}}
    result = {"val_mean": val, "test_mean": test, "test_std": 0.0, "failed": 0}
    return Record(Cell(dataset, protocol, model, settings), Budget(**budget), "", config, result, 0.0)


def test_it_runs_resumes_prints_and_writes_a_preset_that_repeats_the_score(tmp_path, own_presets):
    dense_store(tmp_path / "stores" / "texas.zarr", replace(communities(), name="texas"), 60)
    file = tmp_path / "records.jsonl"

    def reproduce(options):
        common = ["--work", str(tmp_path), "--table", "1", "--dataset", "texas", "--epochs", "4"]
        result = CliRunner().invoke(main, [*common, *options.split()], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    budget = "--trials 2 --tuning-splits 1 --write-presets"
    reproduce(f"--model mlp {budget}")
    printed = reproduce(f"--model mlp --model ppgnn-plus {budget}")
    mlp, tuned, preset = records.read(file)
    assert [each.config["splits"] for each in (mlp, tuned)] == [[0, 1, 2]] * 2
    assert (preset.cell.settings, preset.result) == ("preset", tuned.result)
    assert mlp.provenance == tuned.provenance == preset.provenance == provenance()
    assert caption(provenance()) in printed
    assert presets.find("texas", None, "published").source == tuned.command
    (line,) = (line for line in printed.splitlines() if line.startswith("| PP-GNN+ (ours), `ppgnn-plus` |"))
    assert f"| {100 * tuned.result['test_mean']:.2f} ± " in line
    assert "[1] | not run |" in line
    assert "| PP-GNN, `ppgnn` | not run (89.73 ± 4.90) |" in printed
    assert "| Geom-GCN | quoted (67.57*) |" in printed
    assert "the best of 2 trials on validation, over the first 1 splits; at most 4 epochs" in printed

    before = file.read_text()
    assert reproduce(tuned.command.removeprefix(records.COMMAND)) == reproduce("--print") == printed
    assert file.read_text() == before
    file.write_text(before + json.dumps({"cell": 1}))
    assert "Line 4" in CliRunner().invoke(main, ["--records", str(file), "--print"]).stderr


def test_a_record_without_a_commit_is_never_given_one(tmp_path):
    file = Path(shutil.copy(Path(records.__file__).with_name("measured.jsonl"), tmp_path))
    records.add(file, replace(record(), provenance=provenance()))
    first, *_, last = records.read(file)
    assert (first.provenance, last.provenance.keys()) == (None, {"commit", "machine"})
    assert "not recorded" in markdown(TABLES["poster"], records.shown([first], False))


def test_the_tables_cover_what_was_published_with_models_that_exist():
    for table in TABLES.values():
        assert table.published.keys() <= {row.name for row in table.rows}
        assert all(tuple(line) == table.datasets for line in table.published.values())
        for model, fixed in {(cell.model, cell.fixed) for cell in table.cells}:
            model_type(model).settings_type.parse(dict(fixed))
    assert sum(bool(table.published) for table in TABLES.values()) == 6
    assert TABLES["4"].published["GPR-GNN"]["cora"] == TABLES["2"].published["GPR-GNN"]["cora"]
    assert "--table 3 --dataset ogbn-arxiv" in markdown(TABLES["3"], {})


def test_the_main_models_go_first_and_large_downloads_wait_to_be_named():
    cells = selected(tuple(TABLES), dataset=())
    later = [cell.model not in FIRST for cell in cells]
    assert later == sorted(later)
    assert not {cell.dataset for cell in cells} & {*ON_REQUEST}
    assert {cell.split_protocol for cell in selected(("poster",), dataset=("cora",))} == {"balanced"}


def test_the_largest_budget_is_shown_whatever_it_scored():
    large, other = record(test=0.1, trials=20), record("gcn", trials=5)
    shown = records.shown([large, record(test=0.9, trials=5), record(trials=99, splits=1), other], False)
    assert shown == {large.cell: large, other.cell: other}
    assert "unequal tuning budgets on texas" in markdown(TABLES["1"], shown)


def test_presets_are_chosen_on_validation_and_keep_the_papers(own_presets):
    paper = Preset("ppgnn", "published", "paper", "a paper", None, {"lr": 1})
    presets.save("texas", paper)
    unfit = [record(val=0.9, per_split=True), record(val=0.9, splits=1)]
    write_presets([record(val=0.7, test=0.1), record(val=0.6, test=0.9), *unfit])
    assert presets.find("texas", None, "published").settings == {"lr": 0.7}
    write_presets([record(settings="paper", val=0.8)])
    assert presets.find("texas", None, "published") == replace(paper, val=0.8)


def test_the_defaults_become_the_preset_only_where_a_search_did_worse(own_presets):
    write_presets([record(settings="defaults", val=0.8), record("gcn", "defaults", 0.9), record(val=0.7)])
    assert [(each.model, each.val) for each in presets.read("texas")] == [("ppgnn", 0.8)]


@pytest.mark.parametrize(
    ("test", "budget", "met"), [(0.86, {}, True), (0.85, {}, False), (1, {"splits": 2}, None)]
)
def test_a_target_is_judged_on_whole_results_only(test, budget, met):
    found = verdicts(records.shown([record("ppgnn-plus", "preset", test=test, **budget)], False))
    assert {"texas" in text: verdict for text, verdict in found} == {True: met, False: None}
