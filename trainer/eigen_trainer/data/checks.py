"""Whether a store can be trained on. Nothing here needs torch, so a refusal comes at once."""

import numpy as np
import scipy.sparse as sp
import xxhash

from eigen_storage.errors import InputError
from eigen_storage.records.graph import Splits
from eigen_storage.store import Store
from eigen_trainer.data.features import has_features, stored_features

RANDOM_BASES = "-random-bases"
"""Ends the fingerprint of data without features. Folders and studies of release 0.1.0 lack it, and so their
scores, which may have come from the order of the nodes, are never resumed or read back."""


def check_operator(store: Store) -> None:
    """Bands, bins and filters take the values to lie in [-1, 1], with the low frequencies at the top."""
    if store.spectrum.operator == "laplacian":
        raise InputError(
            f"The models need the operator gcn or sym, but {store.path} has laplacian. Compute one of those."
        )


def labels_of(store: Store) -> np.ndarray:
    check_operator(store)
    if (labels := store.graph.labels) is None or labels.max() < 0:
        raise InputError(
            f"There are no labels to train on in {store.path}. Give them to "
            "`eigen-service compute --nodes`, in a column named label or with its `--label-column`."
        )
    return labels


def supervision(store: Store) -> tuple[np.ndarray, Splits]:
    """The store's labels and splits."""
    labels, splits = labels_of(store), store.graph.splits
    if splits is None or len(splits) == 0:
        raise InputError(f"There are no splits in {store.path}. Draw some with `split_protocol='balanced'`.")
    return labels, splits


def trainable_splits(store: Store, wanted: list[int] | None) -> list[int]:
    """The wanted splits, or all of them, once it is clear that each can be trained on."""
    labels, splits = supervision(store)
    chosen = list(range(len(splits))) if wanted is None else wanted
    for split in chosen:
        if split >= len(splits):
            raise InputError(f"There is no split {split}: {store.path} has splits 0 to {len(splits) - 1}.")
        for role, masks in (("training", splits.train), ("validation", splits.val)):
            if not (labels[masks[split]] >= 0).any():
                remedy = "Leave it out with `splits`" if len(splits) > 1 else "Mark some in the node table"
                raise InputError(
                    f"Split {split} has no labelled {role} nodes. {remedy}, or draw other splits with "
                    "`split_protocol='balanced'`."
                )
    return chosen


def holds(store: Store, k: int) -> bool:
    """A store with the whole spectrum serves any k."""
    spectrum = store.spectrum
    return k <= spectrum.k or sum(len(end.values) for end in spectrum.ends.values()) == store.graph.nodes


def check_k(store: Store, k: int) -> None:
    check_operator(store)
    if not holds(store, k):
        raise InputError(
            f"k is {k}, but {store.path} holds {store.spectrum.k} pairs per end. "
            "Use a lower k, or compute a larger store."
        )


def check_metric(store: Store, metric: str, split: int) -> None:
    labels, splits = supervision(store)
    if metric == "roc_auc" and store.graph.classes != 2:
        raise InputError(
            f"roc_auc needs 2 classes, and {store.path} has {store.graph.classes}. Use macro_f1."
        )
    if metric == "roc_auc" and not np.isin([0, 1], labels[splits.val[split]]).all():
        raise InputError(f"roc_auc needs both classes among split {split}'s validation nodes. Use macro_f1.")


def data_fingerprint(store: Store) -> str:
    """A hash of all that a run reads. The store's own fingerprint covers the edges only."""
    (labels, splits), x = supervision(store), stored_features(store)
    features = (x.indptr, x.indices, x.data) if isinstance(x, sp.csr_array) else (x,)
    digest = xxhash.xxh3_128(f"{store.fingerprint} {store.spectrum.operator}".encode())
    for array in (*features, labels, splits.train, splits.val, splits.test):
        digest.update(np.ascontiguousarray(array))  # type: ignore[arg-type]
    if (names := store.graph.class_names) is not None:  # checkpoints keep them, and predictions show them
        digest.update(repr(names.tolist()).encode())
    return digest.hexdigest() + ("" if has_features(store) else RANDOM_BASES)
