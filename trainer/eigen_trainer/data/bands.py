"""Which eigenpairs a filter may use, and where its bins end.

A filter must be a function of the eigenvalue. A cut or a bin edge inside an eigenspace would make
predictions depend on the basis that the solver happened to return, so neither is ever put there.
"""

from dataclasses import dataclass

import numpy as np

from eigen_storage.records.spectrum import End, Spectrum, eigenspaces, end_sizes


@dataclass(frozen=True, eq=False)
class Band:
    """Whole eigenspaces from one end of the spectrum, from the outside in."""

    columns: np.ndarray
    """(m,) positions in U, which is the top end's vectors followed by the bottom end's."""
    values: np.ndarray
    """(m,) eigenvalues, exactly equal within an eigenspace."""
    gaps: np.ndarray
    """Where each eigenspace starts, followed by m."""
    limits: tuple[float, float]
    """The lowest and the highest value that count as one of these eigenvalues."""

    @classmethod
    def of(cls, columns: np.ndarray, values: np.ndarray, gaps: np.ndarray, bound: float) -> Band:
        sizes = np.diff(gaps)
        space = np.repeat(np.arange(len(sizes)), sizes)
        limits = (values.min(initial=np.inf) - bound, values.max(initial=-np.inf) + bound)
        return cls(columns, (np.bincount(space, values) / sizes)[space], gaps, limits)

    def __len__(self) -> int:
        return len(self.columns)

    @property
    def ranks(self) -> np.ndarray:
        """(m,) from 1. An eigenspace has its middle one, so they are a function of the eigenvalue."""
        return np.repeat((self.gaps[:-1] + self.gaps[1:] + 1) / 2, np.diff(self.gaps))

    def bins(self, count: int) -> np.ndarray:
        """Each eigenvalue's bin: equal runs, with every edge moved to the nearest gap. Bins may be empty."""
        even = np.arange(1, count) * len(self) / count
        edges = self.gaps[np.abs(self.gaps - even[:, None]).argmin(axis=1)]
        return np.searchsorted(edges, np.arange(len(self)), side="right")

    def intervals(self, count: int) -> list[tuple[int, float, float]]:
        """Each bin that is not empty, and the values it spans. Neighbours meet in the middle of their gap."""
        if not len(self):
            return []
        order = np.argsort(self.values)
        values, bins = self.values[order], self.bins(count)[order]
        last = np.flatnonzero(np.diff(bins))
        edges = [self.limits[0], *(values[last] + values[last + 1]) / 2, self.limits[1]]
        return list(zip(bins[[*last, -1]].tolist(), edges, edges[1:], strict=False))


def bands(spectrum: Spectrum, k: int, offset: int) -> tuple[Band, ...]:
    """A band for each end, within `k` pairs per end, where U's bottom end starts at `offset`."""
    top, bottom = spectrum.top, spectrum.bottom
    nodes = top.vectors.shape[0]
    sizes = end_sizes(nodes, k)
    if len(spectrum.sides) == 1:
        return tuple(_inside_cut(end, min(k, nodes), 0) for end in spectrum.ends.values())
    if sum(sizes.values()) < nodes:
        return _inside_cut(top, sizes["top"], 0), _inside_cut(bottom, sizes["bottom"], offset)

    # The ends meet. Read the spectrum as one descending list, and let the top finish its last eigenspace.
    columns = np.r_[:offset, nodes - 1 : offset - 1 : -1]
    values = np.r_[top.values, bottom.values[::-1]]
    gaps = eigenspaces(values, bound := max(top.bound, bottom.bound))
    cut = gaps[np.searchsorted(gaps, offset)]
    return (
        Band.of(columns[:cut], values[:cut], gaps[gaps <= cut], bound),
        Band.of(columns[cut:][::-1], values[cut:][::-1], nodes - gaps[gaps >= cut][::-1], bound),
    )


def _inside_cut(end: End, count: int, offset: int) -> Band:
    """The first `count` pairs, less an eigenspace that goes on past them."""
    following = np.inf if end.next_value is None else end.next_value
    gaps = eigenspaces(np.append(end.values, following)[: count + 1], end.bound)[:-1]
    return Band.of(offset + np.arange(gaps[-1]), end.values[: gaps[-1]], gaps, end.bound)
