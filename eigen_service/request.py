"""What a caller asks for."""

from dataclasses import dataclass
from math import inf, isfinite
from numbers import Integral, Real
from typing import TYPE_CHECKING

from eigen_storage.errors import InputError

if TYPE_CHECKING:  # the command line imports this module before it answers --help
    from eigen_storage.records.graph import Operator
    from eigen_storage.records.spectrum import Sides

OPERATORS = ("gcn", "sym", "laplacian")
SOLVERS = ("auto", "block", "slepc", "arpack", "dense")
DEVICES = ("cpu", "auto", "cuda")


@dataclass(frozen=True)
class Request:
    """`k` pairs at each end of an operator's spectrum, and the means to find them."""

    k: int
    operator: Operator = "gcn"
    tol: float = 1e-5
    solver: str = "auto"
    device: str = "cpu"
    memory: int | None = None
    """Bytes for one process. None takes most of what the machine, container or Dask worker has."""
    ranks: int | None = None
    """MPI ranks for SLEPc. None runs it in this process."""
    launcher: str = "mpiexec"
    sides: Sides = ("top", "bottom")

    def __post_init__(self) -> None:
        for name, kind in (("k", Integral), ("memory", Real), ("ranks", Integral)):
            value = getattr(self, name)
            if value is None and name in ("memory", "ranks"):
                continue
            if not (isinstance(value, kind) and isfinite(value) and value > 0):  # type: ignore[operator]
                number = "a whole number" if kind is Integral else "a number"
                raise InputError(f"`{name}` must be {number} above 0, not {value!r}.")
        check_tolerance(self.tol)
        for name, choices in (("operator", OPERATORS), ("solver", SOLVERS), ("device", DEVICES)):
            if getattr(self, name) not in choices:
                raise InputError(
                    f"`{name}` must be one of {', '.join(choices)}, not {getattr(self, name)!r}."
                )
        if self.ranks and self.solver not in ("auto", "slepc"):
            raise InputError(f"`ranks` runs SLEPc, so it does not go with `solver={self.solver!r}`.")
        if self.device == "cuda" and self.first_solver != "block":
            raise InputError(f"Only the block solver runs on `device='cuda'`, not {self.first_solver}.")

    @property
    def first_solver(self) -> str:
        if self.solver == "auto":
            return "slepc" if self.ranks else "block"
        return self.solver


def check_tolerance(tol: float) -> None:
    from eigen_storage.records.spectrum import SMALLEST_BOUND

    if not (isinstance(tol, Real) and SMALLEST_BOUND <= tol < inf):
        raise InputError(
            f"`tol` must be a number from {SMALLEST_BOUND:g} up, the tightest that can be certified, "
            f"not {tol!r}."
        )
