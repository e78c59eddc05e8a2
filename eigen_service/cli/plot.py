"""A picture of a store: where its eigenvalues lie, and how far each pair is from exact."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from eigen_storage.console import charts
from eigen_storage.records.spectrum import End, Spectrum, eigenspaces
from eigen_storage.records.unit_form import order_of
from eigen_storage.store import Store
from eigen_storage.system.files.outputs import check_output, replacing

SUFFIXES = (".png", ".svg", ".pdf")
COLOURS = {"top": charts.BLUE, "bottom": charts.ORANGE}
SMALLEST_RESIDUAL = 1e-16
"""A logarithmic axis has no place for 0."""


def plot(store: Store, out: Path, overwrite: bool) -> None:
    check_output(out, SUFFIXES, overwrite)
    about = store.summary()
    name = charts.label(about["name"], 48)
    title = f"{name}: {about['nodes']:,} nodes, {about['edges']:,} edges, operator {about['operator']}"
    with charts.styled():
        picture = charts.render(draw(store.spectrum, title), out.suffix[1:].lower())
    with replacing(out) as partial:
        partial.write_bytes(picture)


def draw(spectrum: Spectrum, title: str) -> Figure:
    """The bottom end is on the left, as on the number line."""
    figure = Figure(figsize=(10, 7.4))
    figure.set_layout_engine("constrained", w_pad=0.12, h_pad=0.08)
    figure.suptitle(title, x=0.015, horizontalalignment="left", fontsize=13, fontweight="bold")
    panels = figure.subplot_mosaic(
        [["all", "all"], ["bottom", "top"], ["bottom residuals", "top residuals"]], height_ratios=[2, 4, 3]
    )
    _histogram(panels["all"], spectrum)
    smooth, _ = order_of(spectrum.operator)
    for side, end in spectrum.ends.items():
        values, residuals = panels[side], panels[f"{side} residuals"]
        values.set_title(f"{side.capitalize()} end: {'low' if side == smooth else 'high'} frequencies")
        residuals.sharex(values)
        if len(end.values):
            _values(values, end, COLOURS[side])
            _residuals(residuals, end, COLOURS[side])
    return figure


def _histogram(axes: Axes, spectrum: Spectrum) -> None:
    first, last = (0, spectrum.top.values.max() or 1) if spectrum.operator == "laplacian" else (-1, 1)
    margin = (last - first) / 200
    values = [end.values.clip(first, last) for end in spectrum.ends.values()]
    colours = [COLOURS[side] for side in spectrum.ends]
    axes.hist(values, bins=161, range=(first, last), stacked=True, rwidth=1, color=colours)
    axes.set(xlim=(first - margin, last + margin), xlabel="eigenvalue", ylabel="stored pairs")
    axes.yaxis.set_major_locator(MaxNLocator(3, integer=True))
    if sum(map(len, values)) < spectrum.top.vectors.shape[0]:
        low, high = spectrum.bottom.values.max(initial=first), spectrum.top.values.min(initial=last)
        axes.axvspan(low, high, color=charts.FAINT, alpha=0.6, linewidth=0, zorder=0, label="not computed")
        axes.legend(loc="upper left")


def _values(axes: Axes, end: End, colour: str) -> None:
    places = np.arange(1, len(end.values) + 1)
    axes.plot(places, end.values, ".", color=colour, markersize=3 if len(places) > 100 else 7)
    gaps = eigenspaces(end.values, end.bound)
    largest = np.diff(gaps).argmax()
    start, stop = gaps[largest : largest + 2]
    if stop - start > 1:
        value = round(float(end.values[start]), 6) + 0.0  # never -0
        cut = (
            stop == len(places)
            and end.next_value is not None
            and abs(end.next_value - end.values[-1]) <= end.bound
        )
        text = f"{stop - start:,} copies of {value:g}" + (", and more past the cut" if cut else "")
        axes.plot([start + 1, stop], [value] * 2, color=colour, alpha=0.25, linewidth=9, label=text)
        axes.legend()
    axes.set_ylabel("eigenvalue")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))


def _residuals(axes: Axes, end: End, colour: str) -> None:
    residuals = np.maximum(end.residuals, SMALLEST_RESIDUAL)
    axes.semilogy(np.arange(1, len(residuals) + 1), residuals, ".", color=colour, markersize=3)
    axes.axhline(end.bound, color=charts.INK, linestyle="--", linewidth=1, label=f"bound {end.bound:.2g}")
    axes.set(ylim=(min(residuals.min(), end.bound) / 10, end.bound * 100))
    axes.set(xlabel="pair, counted from the outside", ylabel="residual norm")
    charts.plain_numbers(axes.yaxis)
    axes.legend(loc="upper right", borderaxespad=0)
