"""Classes and probabilities for every node, from a checkpoint."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from eigen_storage.errors import EigenError, InputError
from eigen_storage.records.graph import Graph
from eigen_storage.store import Store
from eigen_trainer.config.configuration import CONFIG, Config, read_table
from eigen_trainer.data.checks import check_k, data_fingerprint
from eigen_trainer.data.features import column_checksums, stored_features
from eigen_trainer.data.growth import Grown
from eigen_trainer.data.landmarks import Landmarks
from eigen_trainer.data.problem import Problem
from eigen_trainer.data.stores import with_splits
from eigen_trainer.fitting.loop import on_device
from eigen_trainer.models import is_same, model_type
from eigen_trainer.models.base import Model
from eigen_trainer.models.own import is_own
from eigen_trainer.ops.placement import Placement
from eigen_trainer.runs import checkpoints, folders
from eigen_trainer.runs.checkpoints import Checkpoint, Origin

if TYPE_CHECKING:
    import pyarrow as pa

log = logging.getLogger(__name__)


def choose_checkpoint(
    source: Path, split: int | None = None, unfinished: bool = False, model: str | None = None
) -> Checkpoint:
    """`source` is a checkpoint; or a run, sweep or comparison, which gives its best fit on validation.

    With `unfinished`, that may be the best so far. With `model`, it is one of that model.
    """
    if not source.exists():
        raise InputError(f"There is no run, sweep or checkpoint at {source}.")
    folder = source
    if (source / folders.RESULT).is_file():
        result = read_table(source / folders.RESULT)
        named = (row for row in result.get("models", ()) if model and is_same(row["model"], model))
        folder = source / str(next(named, result).get("run", ""))
    found = checkpoints.read_all(folder) if source.is_dir() else [Checkpoint.read(source)]
    usable = [each for each in found if each.status != "diverged"]
    stopped_early = (folder / folders.MANIFEST).is_file() and not (folder / folders.RESULT).is_file()
    if not unfinished and (stopped_early or any(each.status == "running" for each in found)):
        remedy = ", or pass `unfinished=True` to use its best weights so far" if usable else ""
        raise InputError(
            f"The training in {source} has not finished. Repeat its command to resume it{remedy}."
        )
    if not usable:
        raise InputError(f"{source} holds no trained model. Name the folder of a finished run or sweep.")
    if model and not is_same(trained := usable[0].spec.model, model):
        raise InputError(f"{source} holds no trained {model}. Its best model is {trained}.")
    if not (wanted := [each for each in usable if split in (None, each.spec.split)]):
        splits = ", ".join(map(str, sorted({each.spec.split for each in usable})))
        raise InputError(f"{source} has no model for split {split}. Choose from: {splits}.")
    return max(wanted, key=lambda each: each.val_score)


def predict(checkpoint: Checkpoint, store: Store | None, placement: Placement) -> pa.Table:
    """The store defaults to the one trained on."""
    store = store or checkpoint.origin.open()
    k = checkpoint.spec.settings.k or 0
    _check_inputs(checkpoint, store)
    check_k(store, k)
    log.info(f"Predicting with {checkpoint.path}, epoch {checkpoint.best_epoch}.")
    if checkpoint.origin.saw_node_order:
        log.warning(
            "Release 0.1.0 trained this model without node features, so its predictions may follow the order "
            "of the nodes. Train it again."
        )
    if checkpoint.origin.fingerprint == store.fingerprint:
        problem = Problem(checkpoint.origin.as_trained(store), placement, k, checkpoint.origin.classes)
    else:
        problem = _grown(checkpoint, store, placement, k)
    z = model_logits(problem, checkpoint.best_model(problem))
    return prediction_table(store.graph, checkpoint.origin.class_names, z)


def prediction_table(graph: Graph, class_names: list[str] | None, z: Tensor) -> pa.Table:
    """Columns id, class, and p_NAME for each class, from (n, C) logits."""
    import pyarrow as pa

    ids = np.arange(graph.nodes) if graph.ids is None else graph.ids
    names = pa.array(class_names or range(z.shape[1]))
    columns = {
        "id": ids if ids.dtype.kind in "iu" else ids.tolist(),
        "class": names.take(z.argmax(1).numpy()),
    }
    probabilities = zip(names.to_pylist(), z.softmax(1).T.contiguous().numpy(), strict=True)
    return pa.table(columns | {f"p_{name}": p for name, p in probabilities})


def model_logits(problem: Problem, model: Model) -> Tensor:
    """(n, C), on the host."""
    with on_device(problem):
        return model.predict().cpu()


def _grown(checkpoint: Checkpoint, store: Store, placement: Placement, k: int) -> Grown:
    then = checkpoint.origin
    another = f"{checkpoint.path} was trained on another graph ({then.graph})"
    if k and is_own(checkpoint.spec.model):
        raise InputError(
            f"{another}, and what it does with the spectrum may not carry over. Train on this one."
        )
    if (landmarks := checkpoint.landmarks() or _landmarks_again(checkpoint, placement)) is None:
        raise InputError(f"{another} by an earlier release, and that store is gone. Train on this one.")
    problem = Grown(store, placement, k, then.classes, landmarks)
    named = then.feature_names and store.graph.feature_names
    if model_type(checkpoint.spec.model).reads_features and not named and problem.has_moved_columns():
        raise _moved_columns(checkpoint, store)
    log.info(f"{store.path} has other nodes or edges than the graph that was trained on.")
    return problem


def _landmarks_again(checkpoint: Checkpoint, placement: Placement) -> Landmarks | None:
    """From the store that it names, if that still holds its graph."""
    with suppress(EigenError):
        if (store := checkpoint.origin.open()).fingerprint == checkpoint.origin.fingerprint:
            return Landmarks.of(Problem(store, placement, 0), with_keys=True)
    return None


def _check_inputs(checkpoint: Checkpoint, store: Store) -> None:
    then = checkpoint.origin
    if not model_type(checkpoint.spec.model).reads_features:
        if checkpoint.spec.settings.k and then.operator != store.spectrum.operator:
            raise InputError(
                f"{checkpoint.path} was trained with operator {then.operator}, but {store.path} has "
                f"{store.spectrum.operator}. Train on this store."
            )
        return
    now = Origin.of(store)
    if now.vectors and not then.vectors:
        raise InputError(f"{checkpoint.path} was trained with node features, and {store.path} has none.")
    if now.vectors != then.vectors:
        raise InputError(
            f"{checkpoint.path} was trained with eigenvectors as features, and those of {store.path} "
            "differ. Use the store it was trained on, or train on this one."
        )
    if (then.operator, then.features) != (now.operator, now.features):
        raise InputError(
            f"{checkpoint.path} was trained with operator {then.operator} and {then.features:,} features, "
            f"but {store.path} has {now.operator} and {now.features:,}. Train on this store."
        )
    if then.feature_names and now.feature_names:
        _check_names(checkpoint, store)
    elif not then.vectors:
        _check_values(checkpoint, store, now.columns)


def _check_names(checkpoint: Checkpoint, store: Store) -> None:
    """Case counts only where it tells two columns apart."""
    names = checkpoint.origin.feature_names
    for number, (old, new) in enumerate(zip(names, store.graph.feature_names, strict=True), 1):
        if old != new and (old.casefold() != new.casefold() or new in names):
            raise InputError(
                f"{checkpoint.path} was trained with {old!r} as feature {number}, where {store.path} has "
                f"{new!r}. Compute the store with the same columns in the same order."
            )


def _check_values(checkpoint: Checkpoint, store: Store, now: Sequence[int]) -> None:
    """Without names on both sides, only unchanged values show which column is which. New values are taken by
    position if neither side has names."""
    if (then := checkpoint.origin.columns or _columns_from_run(checkpoint, store)) == now:
        return
    if sorted(then) == sorted(now):
        raise _moved_columns(checkpoint, store)
    if checkpoint.origin.feature_names:
        raise InputError(
            f"{checkpoint.path} was trained with named feature columns, and those of {store.path} have no "
            "names to show their order. Compute the store from a table with the same headers."
        )
    if store.graph.feature_names:
        raise InputError(
            f"{checkpoint.path} has no names of feature columns to check the order of those in {store.path} "
            "against. Use the store it was trained on, or train on this one."
        )


def _moved_columns(checkpoint: Checkpoint, store: Store) -> InputError:
    return InputError(
        f"{store.path} has the feature columns that {checkpoint.path} was trained with in another order. "
        "Compute the store with them in the same order."
    )


def _columns_from_run(checkpoint: Checkpoint, store: Store) -> Sequence[int]:
    """Where a checkpoint has no checksums, its run's folder still recognises the data: in this store, or in
    the one that it names. Empty if it is in neither."""
    run = checkpoint.path.resolve().parent.parent
    for opened in (lambda: store, checkpoint.origin.open):
        with suppress(EigenError):
            data, protocol = (
                read_table(run / folders.MANIFEST).get("data"),
                Config.read(run / CONFIG).split_protocol,
            )
            if data_fingerprint(candidate := with_splits(opened(), protocol)) == data:
                return column_checksums(stored_features(candidate))
    return ()
