"""The figures of a report, to be made inside `charts.styled()`. Scores come as fractions, and go as %."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from eigen_storage.console import charts
from eigen_storage.console.charts import BLUE, INK, MUTED, ORANGE, PALETTE
from eigen_trainer.reports.findings import AgainstK, Confusion, Filter, Scatter
from eigen_trainer.reports.subject import TRIAL_COLUMNS, ReportedModel
from eigen_trainer.runs.results import RunResult

WIDTH = 10.4
"""Inches, at which text is as large as the page's. A figure in one of two columns is half as wide."""
GREY = "#a9b1be"
ROLES = {"validation": BLUE, "test": ORANGE}
STATES = {"complete": BLUE, "pruned": GREY}
METRIC_NAMES = {"accuracy": "accuracy", "macro_f1": "macro F1", "roc_auc": "ROC AUC"}
MOST_CURVES = 20


def scores_by_split(result: RunResult) -> Figure:
    figure, (axes,) = _panels(1, 2.7)
    fits = [fit for fit in result.fits if not fit.failure]
    splits = sorted({fit.split for fit in fits})
    places = np.array([splits.index(fit.split) for fit in fits])
    scores = 100 * np.array([(fit.val, fit.test.get(result.metric)) for fit in fits], float).T
    axes.vlines(places, *scores, color=GREY, linewidth=1)
    for own, mean, colour in zip(scores, (result.val_mean, result.test_mean), ROLES.values(), strict=True):
        axes.plot(places, own, "o", color=colour, markersize=7, markeredgecolor="white")
        if mean is not None:
            axes.axhline(100 * mean, color=colour, linestyle="--", linewidth=1)
    axes.set_xticks(range(len(splits)), map(str, splits))
    axes.set(xlabel="split", ylabel=_in_percent(result.metric), xlim=(-0.5, len(splits) - 0.5))
    axes.margins(y=0.15)
    axes.xaxis.grid(False)
    return figure


def scores_by_model(results: Sequence[RunResult]) -> Figure:
    figure, (axes,) = _panels(1, 0.7 + 0.42 * len(results))
    for row, result in enumerate(results):
        roles = zip((result.val_scores, result.test_scores), ROLES.values(), (-0.16, 0.16), strict=True)
        for scores, colour, shift in roles:
            if len(x := 100 * np.array(scores)):
                axes.plot(
                    x, [row + shift] * len(x), "o", color=colour, alpha=0.3, markersize=5, markeredgewidth=0
                )
                axes.plot(x.mean(), row + shift, "D", color=colour, markersize=7, markeredgecolor="white")
    axes.set_yticks(range(len(results)), [result.model for result in results], color=INK)
    axes.set(xlabel=_in_percent(results[0].metric), ylim=(len(results) - 0.5, -0.5))
    return figure


def responses(filters: Mapping[str, Filter]) -> Figure:
    figure, panels = _panels(len(filters), 3.5 if len(filters) == 1 else 2.8, 2 if len(filters) == 4 else 3)
    for axes, (name, each) in zip(panels, filters.items(), strict=True):
        x, best = each.values, each.best
        for edge in best.edges:
            axes.axvline(edge, color=MUTED, linewidth=0.7, linestyle=(0, (1.5, 3)))
        axes.axhline(0, color=GREY, linewidth=0.8)
        for other in each.others[:MOST_CURVES]:
            axes.plot(x, other, color=BLUE, alpha=0.14, linewidth=0.8)
        if "bins" in best.parts:
            axes.fill_between(
                x, best.total - best.parts["bins"], best.total, color=BLUE, alpha=0.12, linewidth=0
            )
        if "GPR" in best.parts:
            axes.plot(x, best.parts["GPR"], color=ORANGE, linestyle="--", linewidth=1.6, zorder=3)
        axes.plot(x, best.total, color=BLUE, linewidth=2)
        marks = np.unique(np.round(each.stored * 300)) / 300
        axes.plot(
            marks, [0.015] * len(marks), "|", color=MUTED, mew=0.6, transform=axes.get_xaxis_transform()
        )
        axes.set(xlabel=f"eigenvalue λ of the {best.operator} operator", ylabel="h(λ)")
        axes.margins(0.01, 0.08)
        axes.xaxis.grid(False)
        axes.set_title(name)
    return figure


def curves(entries: Sequence[ReportedModel]) -> Figure:
    """The fits of one model, or the first fit of each of several."""
    figure, panels = _panels(3, 2.9)
    columns = {
        "train_loss": "Training loss",
        "val_loss": "Validation loss",
        "val_score": "Validation score, %",
    }
    starts = []
    for entry, colour in zip(entries, PALETTE, strict=False):
        fits = [fit for fit in entry.trained.result.fits if not fit.failure]
        fits = fits[: MOST_CURVES if len(entries) == 1 else 1]
        by_fit = entry.trained.curves.groupby(["split", "seed"])
        for fit in fits:
            epochs = by_fit.get_group((fit.split, fit.seed))
            starts.append(epochs.val_loss.iloc[0])
            for axes, column in zip(panels, columns, strict=True):
                y = epochs[column].to_numpy() * (100 if column == "val_score" else 1)
                axes.plot(y, color=colour, linewidth=1, alpha=max(0.3, len(fits) ** -0.5))
                dot = colour if len(entries) > 1 else ORANGE
                axes.plot(
                    fit.best_epoch, y[fit.best_epoch], "o", color=dot, markeredgecolor="white", zorder=3
                )
    for axes, title in zip(panels, columns.values(), strict=True):
        axes.set(title=title, xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    for axes in panels[:2]:  # a loss that runs away would flatten all the others
        axes.set_ylim(0, min(1.05 * axes.dataLim.y1, 2 * max(starts)) or 1)
    return figure


def against_k(series: Mapping[str, AgainstK], metric: str) -> Figure:
    figure, panels = _panels(len(series), 2.7)
    for axes, (name, each) in zip(panels, series.items(), strict=True):
        for scores, colour in zip(each.scores.T, ROLES.values(), strict=True):
            axes.plot(100 * scores, "o-", color=colour, markeredgecolor="white", markersize=7)
        axes.set_xticks(range(len(each.ks)), map(str, each.ks))
        axes.set(xlabel="k, eigenpairs at each end", ylabel=_in_percent(metric))
        axes.set_title(name)
    return figure


def confusion(found: Confusion, names: Sequence[str], width: float) -> Figure:
    side = min(width, max(WIDTH / 2, 0.25 * len(found.classes)))
    figure, (axes,) = _panels(1, 0.92 * side, width=width)
    shares = found.counts / np.maximum(found.totals, 1)[:, None]
    colours = LinearSegmentedColormap.from_list("shares", ["#f6f8fc", "#7fa9ea", "#173f87"])
    axes.pcolormesh(shares, cmap=colours, vmin=0, vmax=1, edgecolors="white", linewidth=1.5)
    for (row, column), share in np.ndenumerate(shares if len(shares) <= 12 else np.empty((0, 0))):
        if count := found.counts[row, column]:
            colour = "white" if share > 0.55 else INK
            axes.text(column + 0.5, row + 0.5, f"{count:,}", ha="center", va="center", color=colour, size=9)
    middles, labels = np.arange(len(shares)) + 0.5, [charts.label(names[c], 18) for c in found.classes]
    axes.set_xticks(middles, labels)
    if max(map(len, labels)) > 3:
        axes.set_xticks(middles, labels, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(middles, labels)
    axes.set(xlabel="predicted", ylabel="true", aspect="equal", ylim=(len(shares), 0), frame_on=False)
    axes.tick_params(length=0)
    axes.grid(False)
    return figure


def scatters(found: Mapping[str, Scatter], colours: Sequence[str], width: float) -> Figure:
    """`colours` has one for each class."""
    figure, panels = _panels(len(found), 4.5 if len(found) < 3 else 3.3, width=width)
    for axes, (name, each) in zip(panels, found.items(), strict=True):
        size = np.clip(16_000 / len(each.points) / min(len(found), 2), 5, 40)
        (x, y), own = each.points.T, [colours[label] for label in each.labels]
        axes.scatter(x, y, s=size, c=own, alpha=0.8, linewidths=0, rasterized=True)
        axes.set_title(name)
        axes.set_axis_off()
    return figure


def search(entries: Sequence[ReportedModel]) -> Figure:
    """Each trial, and the best so far. With a study for each split, that is the mean of their best."""
    figure, (axes,) = _panels(1, 2.8)
    for entry, colour in zip(entries, PALETTE, strict=False):
        assert entry.trials is not None
        scores = entry.trials.assign(
            score=100 * entry.trials.val_score.where(entry.trials.state == "complete")
        )
        best = scores.pivot(index="trial", columns="study", values="score").cummax().ffill()
        axes.step(best.index, best.mean(axis=1, skipna=False), where="post", color=colour, linewidth=1.8)
        for state, trials in _by_state(entry.trials):
            if state == "complete" or len(entries) == 1:
                dot = colour if state == "complete" else STATES[state]
                axes.plot(trials.trial, 100 * trials.val_score, "o", color=dot, alpha=0.7, markeredgewidth=0)
    axes.set(xlabel="trial", ylabel="validation score, %")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure


def settings(trials: pd.DataFrame) -> Figure:
    """The validation score against each setting that was searched."""
    names = [name for name in trials.columns if name not in TRIAL_COLUMNS]
    figure, panels = _panels(len(names), 1.9, 4)
    for axes, name in zip(panels, names, strict=True):
        values = trials[name]
        numeric = pd.api.types.is_numeric_dtype(values) and values.notna().all()
        if not numeric or values.nunique() <= 7:
            places, choices = pd.factorize(
                values if numeric else values.astype(str).fillna("none"), sort=True
            )
            labels = [f"{choice:.3g}" if isinstance(choice, float) else str(choice) for choice in choices]
            axes.set_xticks(range(len(choices)), labels, rotation=40 if len("".join(labels)) > 21 else 0)
            axes.set_xlim(-0.5, len(choices) - 0.5)
            values = pd.Series(places, trials.index)
        elif 0 < 30 * values.min() < values.max() and values.median() < values.max() / 4:
            axes.set_xscale("log")
            charts.plain_numbers(axes.xaxis)
        for state, some in _by_state(trials):
            axes.plot(
                values[some.index],
                100 * some.val_score,
                "o",
                color=STATES[state],
                alpha=0.7,
                markeredgewidth=0,
            )
        axes.set_title(name, fontsize=10, color=MUTED)
        axes.tick_params(labelsize=9)
        axes.margins(y=0.1)
    return figure


def _by_state(trials: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    return ((state, trials[trials.state == state]) for state in reversed(STATES))


def _panels(count: int, height: float, across: int = 3, width: float = WIDTH) -> tuple[Figure, list[Axes]]:
    """`height` is that of one row."""
    columns = min(count, across)
    rows = -(-count // columns)
    figure = Figure(figsize=(width, rows * height))
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def _in_percent(metric: str) -> str:
    return f"{METRIC_NAMES[metric]}, %"
