"""`trainer report`: what its pages hold, and whether what they draw is right."""

import base64
import re
import shutil
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from eigen_storage.records.splits import class_balanced
from eigen_trainer import fit
from eigen_trainer.ops.placement import Placement
from eigen_trainer.reports.findings import Findings
from eigen_trainer.reports.subject import Subject
from eigen_trainer.runs.checkpoints import read_all
from tests.trainer.equations import expected_logits
from tests.trainer.oracles import communities, dense_store

QUICK = ("--epochs", 8, "--device", "cpu", "--splits", "0,1")
OF_ANY_RUN = {"Scores per split", "Training curves"}
OF_PPGNN = OF_ANY_RUN | {"Learned frequency response", "Embeddings", "Confusion matrix", "Accuracy against k"}


class Page(HTMLParser):
    """Its tags, its text, and the text in each figure by the figure's title."""

    def __init__(self, path="report.html"):
        super().__init__()
        self.tags, self.text, self.figures = set(), "", {}
        source = Path(path).read_text("utf-8")
        assert not re.search(r"https?:|href|url\(|@import", source)
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if address := dict(attributes).get("src"):
            svg = ElementTree.fromstring(base64.b64decode(address.removeprefix("data:image/svg+xml;base64,")))
            self.figures[dict(attributes)["alt"]] = [text.text for text in svg.iterfind(".//{*}text")]

    def handle_data(self, text):
        self.text += text


def test_a_run_is_one_file_in_which_text_stays_text(trainer, store, tmp_path):
    names = np.array(["<script>a</script>", r"$\frac{$ & $x^2$", "_猫\x01"], object)
    graph = replace(store.graph, name="<h6>{{ 7 * 7 }}", class_names=names)
    path = dense_store(tmp_path / "eig.zarr", graph, 8).path
    printed = trainer("run", "--store", path, *QUICK, "--out", "run").stdout
    trainer("report", "run")
    page = Page()
    assert page.figures.keys() == OF_PPGNN
    assert not page.tags & {"script", "h6", "link"}
    assert all(text in page.text for text in (graph.name, *names[:2], *re.findall(r"\d+\.\d\d", printed)))
    assert {*names[:2], "_猫�"} <= {*page.figures["Confusion matrix"]}

    assert "--overwrite" in trainer("report", "run", fails=True)
    assert "other data" in trainer("report", "run", "--overwrite", "--store", store.path, fails=True)
    shutil.rmtree(path)
    assert "no store at" in trainer("report", "run", "--overwrite").stderr
    assert Page().figures.keys() == OF_ANY_RUN


@pytest.mark.parametrize(("command", "name"), [("report", "report.html"), ("predict", "predictions.csv")])
def test_overwriting_follows_a_link_and_keeps_the_file_private(trainer, store, command, name):
    trainer("run", "--store", store.path, "--model", "mlp", *QUICK, "--out", "run")
    (target := Path("private")).touch(0o600)
    Path(name).symlink_to(target)
    trainer(command, "run", "--overwrite")
    assert Path(name).is_symlink()
    assert (target.stat().st_mode & 0o777, target.stat().st_size > 0) == (0o600, True)
    target.chmod(0o400)
    assert "read-only" in trainer(command, "run", "--overwrite", fails=True)


@pytest.mark.parametrize("models", ["ppgnn-plus", "mlp", "mlp,ppgnn-plus"])
def test_a_report_says_what_its_figures_are_even_without_the_store(trainer, store, tmp_path, models):
    path = shutil.copytree(store.path, tmp_path / "eig.zarr")
    command = ("compare", "--models") if "," in models else ("run", "--model")
    printed = trainer(*command, models, "--store", path, *QUICK, "--out", "run").stdout
    shutil.rmtree(path)
    trainer("report", "run")
    text = Page().text
    assert all("±" in each and "standard deviation" in each for each in (printed, text))
    assert ("shares were fitted on the validation nodes" in text) == ("ppgnn-plus" in models)


def test_a_sweep_shows_its_trials(trainer, store):
    Path("space.json").write_text('{"filter_lr": [null, 0.1], "init": ["random"], "lr": [0.01, 1e30]}')
    options = ("--model", "ppgnn", "--space", "space.json", "--per-split", "--trials", 4)
    trainer("sweep", "--store", store.path, *QUICK, *options)
    trainer("report", *Path("sweeps").iterdir(), "--k", "3,5")
    page = Page()
    assert page.figures.keys() == OF_PPGNN | {"Trials", "Validation score against each setting"}
    assert {"filter_lr", "none", "random"} <= {*page.figures["Validation score against each setting"]}
    assert page.figures["Accuracy against k"][:2] == ["3", "5"]
    assert all(text in page.text for text in ("diverged at epoch", "trained again", "On split 1"))


def test_a_comparison_shows_each_model_where_it_applies(trainer, store):
    trainer(
        "compare", "--store", store.path, *QUICK, "--models", "ppgnn,gprgnn,mlp", "--trials", 1, "--out", "c"
    )
    trainer("report", "c", "--out", "new/c.html")
    figures, models = Page("new/c.html").figures, {"ppgnn", "gprgnn", "mlp"}
    assert models & {*figures["Scores"]} == models & {*figures["Embeddings"]} == models
    assert models & {*figures["Learned frequency response"]} == {"ppgnn", "gprgnn"}
    assert "Trials" in figures


def test_a_run_without_features_or_eigenpairs_has_a_report(trainer, lacking):
    options, model = lacking
    trainer("run", *options, "--out", "run")
    trainer("report", "run")
    page, filters = Page(), {"Learned frequency response"} if model == "ppgnn-plus" else set()
    assert page.figures.keys() == OF_ANY_RUN | {"Embeddings", "Confusion matrix"} | filters
    assert model in page.text
    assert ("shares were fitted" in page.text) == (model == "ppgnn-plus")


@pytest.mark.parametrize("name", ["store", "featureless"])
def test_a_report_trains_again_without_eigenpairs(trainer, request, name):
    store, options = request.getfixturevalue(name), {"splits": 0, "epochs": 3, "device": "cpu"}
    result, without = fit(store, out="run", **options), fit(store, k=0, **options)
    trainer("report", "run", "--k", 0)
    assert Page().figures["Accuracy against k"][:2] == ["0", "24"]
    again = Findings(Subject.read(Path("run")).entries[0].trained, store, Placement.named("cpu")).retrained(
        [0]
    )
    assert again.scores.tolist() == [[each.val_mean, each.test_mean] for each in (without, result)]


def test_findings_agree_with_the_run_and_with_the_equation(trainer, store):
    options = {"splits": [7], "split_protocol": "balanced", "epochs": 25, "device": "cpu"}
    result = fit(store, k=16, eta_gpr=0.05, out="run", **options)
    subject = Subject.read(Path("run"))
    findings = Findings(subject.entries[0].trained, subject.store(None), Placement.named("cpu"))
    labels, masks = store.graph.labels, class_balanced(store.graph.labels)

    counts, tested = np.zeros((3, 3), int), masks.test[7]
    np.add.at(counts, (labels[tested], result.probabilities[0].argmax(1)[tested]), 1)
    np.testing.assert_array_equal(findings.confusion().counts, counts)
    assert sorted(findings.scatter(99).labels) == sorted(labels[~masks.train[7]])
    assert findings.scatter(10).points.shape == (10, 2)

    assert list(findings.shares().values()) == read_all(Path("run"))[0]._groups()["best"]["shares"].tolist()
    cut = findings.truncated()
    assert cut.ks == [0, 1, 2, 4, 8, 16]
    assert cut.scores[-1].tolist() == pytest.approx([result.val_mean, result.test_mean])
    (checkpoint,) = read_all(Path("run"))
    no_bins = checkpoint.spec.settings.model_copy(update={"eta_low": 0, "eta_high": 0})
    right = (
        expected_logits("ppgnn-plus", store.graph, no_bins, checkpoint._groups()["best"]).argmax(1) == labels
    )
    assert cut.scores[0].tolist() == pytest.approx([right[masks.val[7]].mean(), right[tested].mean()])

    again, alone = findings.retrained([2]), fit(store, k=2, eta_gpr=0.05, **options)
    assert again.ks == [2, 16]
    assert again.scores.tolist() == [[alone.val_mean, alone.test_mean], [result.val_mean, result.test_mean]]


def test_a_graph_with_one_class_and_no_test_nodes_has_a_report(trainer, tmp_path):
    graph = communities(12, classes=1, splits=1)
    graph = replace(graph, splits=replace(graph.splits, test=np.zeros((1, 12), bool)))
    fit(dense_store(tmp_path / "eig.zarr", graph, 6), epochs=2, out="run")
    trainer("report", "run")
    assert Page().figures.keys() == OF_PPGNN - {"Embeddings", "Confusion matrix"}


def test_what_cannot_be_reported_gets_one_line(trainer, store):
    fit(store, splits=0, epochs=1, out="run")
    for options, message in [
        (["absent"], "no run, sweep or comparison"),
        ([store.path], "no run, sweep or comparison"),
        (["run", "--out", "report.pdf"], "must end in .html"),
        (["run", "--k", "-1"], "--k"),
        (["run", "--k", "99"], "holds 24 pairs"),
    ]:
        assert message in trainer("report", *options, fails=True)
    Path("run/metrics.csv").write_text("nothing")
    assert "damaged" in trainer("report", "run", fails=True)
    Path("run/result.json").unlink()
    assert "has not finished" in trainer("report", "run", fails=True)
    assert [path.name for path in Path().iterdir()] == ["run"]
