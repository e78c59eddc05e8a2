"""Seeded splits of a graph's labelled nodes. Split i is drawn with seed i."""

from collections.abc import Sequence

import numpy as np

from eigen_storage.records.graph import Splits


def per_class(labels: np.ndarray, train: int = 20, val: int = 30, count: int = 10) -> Splits:
    """So many nodes of each class for training and then validation, or all that it has. The rest test."""
    classes = [np.flatnonzero(labels == label) for label in np.unique(labels[labels >= 0])]
    return _draw(len(labels), classes, train, train + val, count)


def by_share(labels: np.ndarray, train: float = 0.48, val: float = 0.32, count: int = 10) -> Splits:
    """These shares of the labelled nodes for training and validation. The rest test."""
    labelled = np.flatnonzero(labels >= 0)
    return _draw(
        len(labels), [labelled], int(train * len(labelled)), int((train + val) * len(labelled)), count
    )


def stratified(labels: np.ndarray, count: int = 10) -> Splits:
    """60/20/20 of each class. A class's first node trains, its second validates and its third tests."""
    labelled = np.flatnonzero(labels >= 0)
    _, classes, sizes = np.unique(labels[labelled], return_inverse=True, return_counts=True)
    val, test = (sizes + 3) // 5, (sizes + 2) // 5
    shares = np.stack([sizes - val - test, val, test], axis=1)
    roles = np.repeat(np.tile(np.arange(3), len(sizes)), shares.ravel())  # class by class
    masks = np.zeros((3, count, len(labels)), bool)
    for seed in range(count):
        shuffled = np.random.default_rng(seed).permutation(len(labelled))
        by_class = shuffled[np.argsort(classes[shuffled], kind="stable")]
        masks[roles, seed, labelled[by_class]] = True
    return Splits(*masks)


def class_balanced(labels: np.ndarray, count: int = 20) -> Splits:
    """The 60/20/20 of GPR-GNN, BernNet and ClenshawGCN, for n labelled nodes in C classes.

    Each class gives round(0.6n/C) nodes for training, or all that it has. Of the others, round(0.2n) are
    drawn for validation regardless of class. The rest test.
    """
    labelled = np.flatnonzero(labels >= 0)
    classes = [np.flatnonzero(labels == label) for label in np.unique(labels[labelled])]
    each, val = round(0.6 * len(labelled) / len(classes)), round(0.2 * len(labelled))
    masks = np.zeros((3, count, len(labels)), bool)
    for seed in range(count):
        rng = np.random.default_rng(seed)
        train = np.concatenate([rng.permutation(members)[:each] for members in classes])
        others = rng.permutation(np.setdiff1d(labelled, train))
        for mask, members in zip(masks, (train, others[:val], others[val:]), strict=True):
            mask[seed, members] = True
    return Splits(*masks)


def _draw(nodes: int, groups: Sequence[np.ndarray], train_end: int, val_end: int, count: int) -> Splits:
    masks = np.zeros((3, count, nodes), bool)
    for seed in range(count):
        rng = np.random.default_rng(seed)
        for group in groups:
            for mask, members in zip(
                masks, np.split(rng.permutation(group), [train_end, val_end]), strict=True
            ):
                mask[seed, members] = True
    return Splits(*masks)
