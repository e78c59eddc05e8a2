"""`eigen-service plot`."""

from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
from click.testing import CliRunner

from eigen_service.cli import main
from eigen_service.cli.plot import draw
from eigen_storage.console import charts
from eigen_storage.records.graph import Graph, undirected
from tests.trainer.oracles import communities, dense_spectrum, dense_store


def plot(store, out, *options):
    return CliRunner().invoke(
        main, ["plot", str(store.path), "--out", str(out), *options], catch_exceptions=False
    )


def test_the_points_are_the_values_and_residuals():
    spectrum = dense_spectrum(communities(), 6)
    spectrum = replace(spectrum, top=replace(spectrum.top, residuals=np.linspace(1e-9, 1e-8, 6)))
    with charts.styled():
        drawn = {axes.get_label(): axes.lines for axes in draw(spectrum, "").axes}
    for name, values in (
        ("top", spectrum.top.values),
        ("bottom", spectrum.bottom.values),
        ("top residuals", spectrum.top.residuals),
    ):
        np.testing.assert_array_equal(drawn[name][0].get_ydata(), values)


def test_a_name_stays_text_and_no_file_is_lost(tmp_path):
    graph = replace(communities(triangles=4), name=r"$\oops{$ <b>")
    store, out = dense_store(tmp_path / "eig.zarr", graph, 8), tmp_path / "s.svg"
    out.write_text("mine")
    assert "--overwrite" in plot(store, out).stderr
    assert "must end in .png" in plot(store, tmp_path / "s.gif").stderr
    assert out.read_text() == "mine"
    assert plot(store, out, "--overwrite").exit_code == 0
    texts = [text.text for text in ElementTree.parse(out).iterfind(".//{*}text")]
    assert {"5 copies of 1", f"{graph.name}: 132 nodes, {graph.edges} edges, operator gcn"} <= {*texts}


def test_a_single_node_has_a_picture(tmp_path):
    store = dense_store(tmp_path / "eig.zarr", Graph(undirected(1, *np.zeros((2, 0), int))), 1)
    plot(store, tmp_path / "new" / "s.PNG")
    assert (tmp_path / "new" / "s.PNG").read_bytes().startswith(b"\x89PNG")
