"""A finished run, from its folder or from memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from eigen_storage.errors import InputError
from eigen_trainer.config.configuration import CONFIG, Config
from eigen_trainer.data.problem import Problem
from eigen_trainer.fitting.fit import FitSpec
from eigen_trainer.fitting.planning import fit_specs
from eigen_trainer.models.base import Model
from eigen_trainer.runs import checkpoints, folders
from eigen_trainer.runs.results import FitResult, RunResult

if TYPE_CHECKING:
    import pandas as pd


class CurvePoint(NamedTuple):
    """How one fit did after so many steps."""

    split: int
    seed: int
    epoch: int
    train_loss: float
    val_loss: float
    val_score: float


CURVES = "metrics.csv"
CURVE_COLUMNS = list(CurvePoint._fields)

Callback = Callable[[list[CurvePoint]], object]
BestModel = Callable[[Problem, FitSpec], Model]
"""Builds a fit's model as it was at its best epoch."""


@dataclass(frozen=True, eq=False)
class Trained:
    config: Config
    result: RunResult
    curves: pd.DataFrame
    best_model: BestModel

    @classmethod
    def read(cls, folder: Path) -> Trained:
        import pandas as pd

        result = RunResult.read(folder / folders.RESULT)
        try:
            curves = pd.read_csv(folder / CURVES, usecols=CURVE_COLUMNS)
        except ValueError as error:
            raise InputError(
                f"{folder / CURVES} is damaged. Delete {folders.RESULT} beside it, and repeat the run."
            ) from error
        return cls(Config.read(folder / CONFIG), result, curves, from_checkpoints(folder))

    def models(self, problem: Problem) -> Iterator[tuple[FitResult, Model]]:
        """Each fit that did not fail, with its model."""
        for spec, fit in zip(fit_specs(problem.store, self.config), self.result.fits, strict=True):
            if not fit.failure:
                yield fit, self.best_model(problem, spec)


def from_checkpoints(folder: Path) -> BestModel:
    return lambda problem, spec: checkpoints.Checkpoint.read(checkpoints.path_of(spec, folder)).best_model(
        problem
    )
