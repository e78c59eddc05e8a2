"""Putting a report together. Figures are images inside the file, and all text is escaped."""

import base64
import logging
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from eigen_storage.console import charts
from eigen_storage.console.terminal import with_flags
from eigen_storage.errors import EigenError
from eigen_storage.store import Store
from eigen_storage.system.files.outputs import replacing
from eigen_trainer.data.checks import check_k, labels_of
from eigen_trainer.models import model_type
from eigen_trainer.ops.placement import Placement
from eigen_trainer.reports import figures
from eigen_trainer.reports.findings import MOST_CLASSES, Findings
from eigen_trainer.reports.subject import Subject
from eigen_trainer.runs.results import percent, spread

log = logging.getLogger(__name__)

MOST_MODELS = 6
"""Of a comparison, the best on validation. Tables show all."""
MOST_POINTS = {"run": 1500, "sweep": 1500, "comparison": 750}
"""Of one t-SNE, which takes seconds for that many."""
FIGURE_SUFFIXES = (".pdf", ".svg")

type Key = list[tuple[str, str]]
"""Names and their colours."""


def write_report(
    source: Path,
    out: Path,
    store: Store | None,
    placement: Placement,
    ks: Sequence[int] = (),
    folder: Path | None = None,
) -> None:
    """The store defaults to the one trained on. If that is gone, the figures that need it are left out.

    With `ks`, the score against k comes from training again with each. `folder` gets each figure as a file.
    """
    subject, missing = Subject.read(source), None
    for entry in subject.entries[:MOST_MODELS]:
        model_type(entry.name)  # a user's class must have been named
    try:
        store = subject.store(store)
        check_k(store, max(ks, default=0))
    except EigenError as error:
        if store or ks:
            raise
        log.warning(missing := f"The figures that need the store are left out. {with_flags(str(error))}")
    with charts.styled():
        content = _from_folder(subject) | (_from_store(subject, store, placement, ks) if store else {})
        content["keys"] = _keys(content)
        for name, figure in content.items():
            if isinstance(figure, Figure):
                content[name] = _image(figure)
                if folder:
                    _save(figure, content["keys"].get(name), folder / name)
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {"percent": percent, "spread": spread, "figures": figures}
    page = templates.get_template("page.html").render(
        content, subject=subject, missing=missing, version=version("eigen-service")
    )
    with replacing(out) as partial:
        partial.write_text(page, "utf-8", "replace")


def _from_folder(subject: Subject) -> dict[str, Any]:
    shown, results = subject.entries[:MOST_MODELS], [entry.trained.result for entry in subject.entries]
    several, trials = subject.kind == "comparison", shown[0].trials
    return {
        "shown": shown,
        "scores": figures.scores_by_model(results) if several else figures.scores_by_split(results[0]),
        "curves": figures.curves(shown),
        "search": trials is not None and figures.search(shown),
        "settings": trials is not None and figures.settings(trials),
    }


def _from_store(subject: Subject, store: Store, placement: Placement, ks: Sequence[int]) -> dict[str, Any]:
    shown = [Findings(entry.trained, store, placement) for entry in subject.entries[:MOST_MODELS]]

    def each[T](find: Callable[[Findings], T | None]) -> dict[str, T]:
        """By the title of each panel. A page about one model needs none."""
        found = {one.name if subject.kind == "comparison" else "": find(one) for one in shown}
        return {title: thing for title, thing in found.items() if thing}

    graph, labels = store.graph, labels_of(store)
    names = list(map(str, range(graph.classes) if graph.class_names is None else graph.class_names))
    largest = sorted(np.argsort(-np.bincount(labels[labels >= 0]), kind="stable")[: len(charts.PALETTE)])
    coloured = dict(zip(largest, charts.PALETTE, strict=False))
    colours = [coloured.get(number, figures.GREY) for number in range(graph.classes)]
    legend = [(charts.label(names[number], 40), colour) for number, colour in coloured.items()]
    paired = len(shown) == 1 and graph.classes <= 12
    width = figures.WIDTH / 2 if paired else figures.WIDTH

    filters, confusion = each(Findings.filter), shown[0].confusion()
    scatters = each(lambda findings: findings.scatter(MOST_POINTS[subject.kind]))
    by_k = each(lambda findings: findings.retrained(ks) if ks else findings.truncated())
    return {
        "graph": graph,
        "paired": paired,
        "responses": filters and figures.responses(filters),
        "shares": next(iter(each(Findings.shares).values()), None),
        "parts": {part for found in filters.values() for part in found.best.parts},
        "against_k": by_k and figures.against_k(by_k, subject.entries[0].trained.result.metric),
        "by_k": by_k,
        "retrained": bool(ks),
        "confusion": confusion and figures.confusion(confusion, names, width),
        "most_classes": graph.classes > MOST_CLASSES and MOST_CLASSES,
        "scatters": scatters and figures.scatters(scatters, colours, width),
        "points": max((len(found.points) for found in scatters.values()), default=0),
        "classes": legend + [("other classes", figures.GREY)] * (graph.classes > len(legend)),
    }


def _keys(content: dict[str, Any]) -> dict[str, Key]:
    """By figure. The page has them as text beside it."""
    names, roles = [entry.name for entry in content["shown"]], list(figures.ROLES.items())
    models = list(zip(names, charts.PALETTE, strict=False)) if len(names) > 1 else []
    parts = [("whole filter", figures.BLUE), ("GPR part", figures.ORANGE)]
    return {
        "scores": roles,
        "against_k": roles,
        "curves": models,
        "search": models or list(figures.STATES.items()),
        "responses": parts if "GPR" in content.get("parts", ()) else [],
        "scatters": content.get("classes", []),
    }


def _save(figure: Figure, key: Key | None, stem: Path) -> None:
    if key:
        patches = [Patch(color=colour) for _, colour in key]
        figure.legend(patches, [name for name, _ in key], loc="outside lower center", ncols=4, frameon=False)
    for suffix in FIGURE_SUFFIXES:
        with replacing(stem.with_suffix(suffix)) as partial:
            partial.write_bytes(charts.render(figure, suffix[1:]))


def _image(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(charts.render(figure, "svg")).decode()
