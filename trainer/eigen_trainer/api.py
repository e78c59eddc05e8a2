"""`fit`: a run, for callers in Python."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from torch.nn import Module

from eigen_storage.records.spectrum import Spectrum
from eigen_storage.system.files.folders import expand_home
from eigen_storage.system.torch_settings import torch_defaults
from eigen_trainer.config.choices import configure
from eigen_trainer.config.configuration import Config
from eigen_trainer.data.stores import as_store
from eigen_trainer.models.own import adopt
from eigen_trainer.ops.placement import Placement
from eigen_trainer.runs.predict import model_logits, prediction_table
from eigen_trainer.runs.results import RunResult
from eigen_trainer.runs.run import as_begun, prepare, run_in_memory, run_on
from eigen_trainer.runs.trained import Callback, Trained


@dataclass(frozen=True, eq=False, kw_only=True)
class Result(RunResult):
    """A run's scores, with its curves and predictions."""

    config: Config = field(repr=False)
    """With every default filled in."""
    curves: pd.DataFrame = field(repr=False)
    """A row for each fit and epoch: split, seed, epoch, train_loss, val_loss and val_score."""
    probabilities: np.ndarray = field(repr=False)
    """(fits, n, classes) at each fit's best epoch, in the order of `fits`. NaN where a fit failed."""
    predictions: pd.DataFrame = field(repr=False)
    """Those of the best fit on validation, as `trainer predict` writes them: id, class and p_CLASS."""


@torch_defaults()
def fit(
    data: Any,
    spectrum: Spectrum | None = None,
    *,
    model: str | type[Module] | None = None,
    preset: str | None = None,
    splits: Iterable[int] | int | None = None,
    split_protocol: Literal["published", "balanced"] = "published",
    seed: int = 0,
    repeats: int = 1,
    device: str = "auto",
    out: str | Path | None = None,
    callback: Callback | None = None,
    **settings: Any,
) -> Result:
    """Train a model on each split, as `trainer run` does, whatever the caller has set in torch.

    Args:
        data: A store, or its path or URL; or a PyG `Data` or a `Graph` with labels.
        spectrum: Both ends of the spectrum of a graph that is not in a store.
        model: A name, or a `torch.nn.Module` subclass of your own. By default the preset's best PP-GNN,
            or else "ppgnn-plus".
        preset: Named settings, which `settings` override.
        splits: Split numbers from 0. By default all.
        split_protocol: The graph's own splits, or twenty seeded, class-balanced 60/20/20 ones.
        seed: The first seed.
        repeats: How many seeds each split gets.
        device: "auto", "cpu", "cuda" or "cuda:N".
        out: A run folder, to resume from and for `trainer predict` and `trainer report`.
            Without it nothing is written.
        callback: Called at each look at the results, with a list of the rows of `curves` that are new, as
            named tuples.
        settings: The model's, such as `hidden=32`, `epochs=200` or `k=256`.

    Raises:
        EigenError: The input cannot be used, the job does not fit in memory, or every fit diverged.
    """
    numbers = None if splits is None else list(splits) if isinstance(splits, Iterable) else [splits]
    config = configure(
        {name: _plain(value) for name, value in settings.items()},
        preset,
        model=None if model is None else adopt(model),
        splits=numbers and list(map(_plain, numbers)),
        split_protocol=split_protocol,
        seed=_plain(seed),
        repeats=_plain(repeats),
    )
    store, placement = as_store(data, spectrum), Placement.named(str(device))
    config = as_begun(store, config, placement, [] if out is None else [expand_home(out)])
    problem, config = prepare(store, config, placement)
    if out is None:
        trained = run_in_memory(problem, config, callback)
    else:
        run_on(problem, config, folder := expand_home(out), callback)
        trained = Trained.read(folder)

    result, graph = trained.result, problem.graph
    probabilities = np.full((len(result.fits), graph.nodes, problem.classes), np.nan, np.float32)
    for each, network in trained.models(problem):
        z = model_logits(problem, network)
        probabilities[result.fits.index(each)] = z.softmax(1).numpy()
        if each is result.best_fit:
            names = None if graph.class_names is None else graph.class_names.tolist()
            predictions = prediction_table(graph, names, z).to_pandas()
    return Result(
        **vars(result),
        config=config,
        curves=trained.curves,
        probabilities=probabilities,
        predictions=predictions,
    )


def _plain(value: Any) -> Any:
    """A loop over an array yields NumPy's numbers, which JSON does not hold."""
    return value.item() if isinstance(value, np.generic) else value
