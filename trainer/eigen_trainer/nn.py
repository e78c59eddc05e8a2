"""The piece-wise filter and the Clenshaw layers as plain modules, for models and loops of your own."""

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from eigen_storage.errors import InputError
from eigen_storage.records.graph import Graph, undirected
from eigen_storage.records.spectrum import Side, Spectrum
from eigen_storage.store import Store
from eigen_trainer.data.bands import bands
from eigen_trainer.models.clenshaw import ClenshawSettings
from eigen_trainer.models.piecewise import Pieces
from eigen_trainer.models.ppgnn import BinSettings
from eigen_trainer.ops.filters.clenshaw import ClenshawLayers
from eigen_trainer.ops.filters.shared import SharedEnd
from eigen_trainer.ops.placement import Placement
from eigen_trainer.ops.sparse import Sparse

__all__ = ["ClenshawConv", "PiecewiseFilter"]

type Connectivity = Tensor | np.ndarray | sp.sparray | sp.spmatrix


class PiecewiseFilter(nn.Module):
    """PP-GNN's bins: x ↦ U h(Λ) Uᵀx, where h is a polynomial of its own in each bin of eigenvalues.

    `k` pairs per end are used, by default all there are, less an eigenspace that the cut splits. `end` keeps
    only the "top" (low frequencies) or the "bottom". The coefficients start as PageRank weights for `alpha`.

    With `channels`, each of so many has a response of its own.

    All filters on one spectrum share its vectors, which on the CPU stay mapped from a store's files. They are
    no part of the `state_dict`.
    """

    def __init__(
        self,
        spectrum: Spectrum | Store,
        k: int | None = None,
        *,
        bins: int = 4,
        degree: int = 4,
        alpha: float = 0.5,
        end: Side | None = None,
        channels: int | None = None,
    ) -> None:
        super().__init__()
        spectrum = spectrum.spectrum if isinstance(spectrum, Store) else spectrum
        if not isinstance(spectrum, Spectrum):
            raise InputError(
                f"PiecewiseFilter takes a spectrum or an opened store, not {type(spectrum).__name__}."
            )
        if spectrum.operator == "laplacian":
            raise InputError("PiecewiseFilter needs eigenvalues from -1 to 1. Use the operator gcn or sym.")
        settings = BinSettings(k=k, bins=bins, degree=degree, alpha=alpha)
        if end not in (None, *spectrum.sides):
            raise InputError(f"end must be one of {', '.join(spectrum.sides)}, not {end!r}.")
        sides = [end] if end else spectrum.sides
        k, held = k or spectrum.k, spectrum.ends.values()
        if k > spectrum.k and sum(len(each.values) for each in held) < spectrum.top.vectors.shape[0]:
            raise InputError(f"k is {k}, but the spectrum holds {spectrum.k} pairs per end. Use a lower k.")
        if channels is not None:
            _check_channels(channels)
        band = dict(zip(spectrum.sides, bands(spectrum, k, min(k, len(spectrum.top.values))), strict=True))
        sizes = {side: min(k, len(each.values)) for side, each in spectrum.ends.items()}
        start, own = settings.start(degree, len(sides), bins), [band[side] for side in sides]
        self.pieces = Pieces(own, [1.0] * len(sides), start, sum(sizes.values()))
        if channels:
            self.pieces.gamma = nn.Parameter(start.repeat(channels, 1, 1, 1))
        self._ends, first, used = [], 0, np.concatenate([each.columns for each in own])
        for side, size in sizes.items():  # where the ends meet, a band may reach into the other one
            span = slice(first, first := first + size)
            if ((span.start <= used) & (used < span.stop)).any():
                self._ends.append((SharedEnd.of(spectrum, side, size), span))
        self.nodes, self.channels = spectrum.top.vectors.shape[0], channels
        self.to(torch.get_default_dtype())

    def forward(self, x: Tensor) -> Tensor:
        """(n, channels), or a batch of those, to the same shape."""
        if x.dim() < 2 or x.shape[-2:] != (self.nodes, self.channels or x.shape[-1]):
            shape = f"({self.nodes}, {self.channels or 'channels'})"
            raise InputError(f"x must have the shape {shape}, not {tuple(x.shape)}.")
        h = torch.atleast_2d(self.pieces()).T
        parts = [end.filtered(x, h[span]) for end, span in self._ends] or [0 * h.sum() * x]
        return sum(parts[1:], parts[0])

    def penalty(self) -> Tensor:
        """The knot penalty, to add to a loss: it grows with the steps between neighbouring bins."""
        return self.pieces.roughness().mean()

    def response(self, values: np.ndarray) -> np.ndarray:
        """h at these values, with a row for each of any `channels`. It is 0 outside the bins."""
        return self.pieces.at(np.asarray(values, np.float64))[0]


class ClenshawConv(nn.Module):
    """All `order` + 1 layers of ClenshawGCN, from H* to H_K, each (n, channels).

    `lam` is λ. ReLU and `dropout` follow all but the last two layers, unless `activation` is off. The authors
    train `alpha` by SGD with momentum, and the other parameters by Adam.
    """

    def __init__(
        self,
        channels: int,
        order: int = 8,
        *,
        lam: float = 1.0,
        dropout: float = 0.0,
        activation: bool = True,
    ) -> None:
        super().__init__()
        _check_channels(channels)
        ClenshawSettings(order=order, lam=lam, dropout=dropout)  # checks them
        self.channels, self.layers = channels, ClenshawLayers(channels, order, lam, dropout, activation)
        self._last: tuple[tuple, list[np.ndarray], Sparse] | None = None

    @property
    def alpha(self) -> nn.Parameter:
        return self.layers.alpha

    def forward(self, x: Tensor, edge_index: Connectivity, edge_weight: Tensor | None = None) -> Tensor:
        """`edge_index` is (2, edges), or a sparse adjacency matrix of torch's or SciPy's.

        The graph is taken as undirected, and normalised as the operator `gcn`. That is done anew only when
        it differs from the last call's.
        """
        like = self.alpha
        if x.shape[1:] != (self.channels,) or (x.dtype, x.device) != (like.dtype, like.device):
            raise InputError(
                f"x must be (nodes, {self.channels}) {like.dtype} on {like.device}, "
                f"not {tuple(x.shape)} {x.dtype} on {x.device}."
            )
        key, edges = (len(x), x.device, x.dtype), _listed(len(x), edge_index, edge_weight)
        if not (
            self._last
            and self._last[0] == key
            and all(map(np.array_equal, self._last[1], edges, strict=True))
        ):
            operator = _operator(len(x), *edges)
            with torch.inference_mode(False):  # or it could not serve a later training step
                placed = Sparse.of(operator, Placement(x.device, x.dtype), symmetric=True)
            self._last = (key, [each.copy() for each in edges], placed)
        if self.layers.dropout.active:  # so that its masks follow torch's generator, as a caller expects
            self.layers.dropout.seed()
        return self.layers(x, self._last[2])


def _check_channels(channels: int) -> None:
    if type(channels) is not int or channels < 1:
        raise InputError(f"channels must be a whole number from 1, not {channels!r}.")


def _listed(nodes: int, edges: Connectivity, weights: Tensor | None) -> list[np.ndarray]:
    """The edges' two ends as one array, and their weights."""
    if any(isinstance(each, Tensor) and each.requires_grad for each in (edges, weights)):
        raise InputError("Edge weights cannot be learned here. Detach them.")
    if not (sp.issparse(edges) or (isinstance(edges, Tensor) and edges.layout != torch.strided)):
        ends = _on_host(edges)
        return [ends, np.ones(ends.shape[1:]) if weights is None else _on_host(weights)]
    if tuple(edges.shape) != (nodes, nodes):
        raise InputError(f"x has {nodes} rows, but the adjacency matrix has the shape {tuple(edges.shape)}.")
    if weights is not None:
        raise InputError("An adjacency matrix holds its own weights. Leave edge_weight out.")
    if isinstance(edges, Tensor):
        coalesced = edges.to_sparse_coo().coalesce()
        ends, given = _on_host(coalesced.indices()), _on_host(coalesced.values())
    else:
        entries = sp.coo_array(edges, dtype=np.float64, copy=True)
        entries.sum_duplicates()
        ends, given = np.stack(entries.coords), entries.data
    return [ends[:, given != 0], given[given != 0]]


def _on_host(values: Tensor | np.ndarray) -> np.ndarray:
    if not isinstance(values, Tensor):
        return np.asarray(values)
    return (values.double() if values.is_floating_point() else values).numpy(force=True)


def _operator(nodes: int, ends: np.ndarray, weights: np.ndarray) -> sp.csr_array:
    if ends.ndim != 2 or len(ends) != 2 or ends.dtype.kind not in "iu":
        raise InputError(
            f"edge_index must be whole numbers of the shape (2, edges), not {ends.dtype} {ends.shape}."
        )
    if weights.shape != ends.shape[1:]:
        raise InputError(f"edge_weight must have the shape {ends.shape[1:]}, not {weights.shape}.")
    if (outside := ends[(ends < 0) | (ends >= nodes)]).size:
        raise InputError(f"edge_index names node {outside[0]}, but x has rows for nodes 0 to {nodes - 1}.")
    return Graph(undirected(nodes, ends[0], ends[1], weights)).operator("gcn")
